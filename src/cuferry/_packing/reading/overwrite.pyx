"""Works out the writes that give existing memory new values but leave its pointers alone."""

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from cuferry._packing.plan.node cimport ARRAY, NUMBER, OPAQUE, OPTIONAL, POINTER, STRUCT, VARIANT, Node
from cuferry._packing.reading.reader cimport Reader, Target, Window
from cuferry._host.tables cimport IdentityMap, Table, import_pages

import numpy as np

from cuferry._packing.plan.errors import BadValue, Run
from cuferry._packing.plan.rules import bad_index

import_pages()


cdef struct Pair:
    PyObject* node
    uint64_t old, new, owner
    int64_t count
    Py_ssize_t area
    bint single


cdef struct Patch:
    uint64_t target, source
    int64_t nbytes


def plan_overwrite(Reader old, rows, Reader new, Node new_node, uintptr_t new_rows):
    """Compares `rows` with as many packed in host memory, and raises if their shapes differ.

    `new_node` differs from the rows' only for a column of counted pointers, where it is a span.
    Returns a row for each write: the device address, the host address and the number of bytes.
    The host copy gets the device's pointers, so it is of no other use afterwards.
    """
    cdef Matcher matcher = Matcher(old, new)
    try:
        return matcher.match_all(rows, new_node, new_rows)
    except BadValue as bad:
        raise bad.error(lambda place: rows.run_at(place) or matcher.run_at(place)) from None


cdef class Matcher:
    cdef Reader old, new
    cdef Table[Pair] pairs
    cdef Table[Patch] patches
    cdef IdentityMap old_identities, new_identities
    cdef Table[char] matched  # for each struct with an identity, by number

    def __cinit__(self, Reader old, Reader new):
        self.old, self.new = old, new

    cdef match_all(self, rows, Node new_node, uintptr_t new_rows):
        cdef Node node = rows.node
        cdef Pair pair
        cdef Window* window
        cdef int64_t i, offset, done = 0, host_stride = rows.host_stride, stride = rows.stride
        cdef uint64_t host = rows.host, address = rows.address
        cdef char* old
        cdef char* new
        for i in range(rows.count):
            old, new = <char*>host + i * host_stride, <char*>new_rows + i * new_node.size
            if node.kind == POINTER:
                self.match_pointer(node, old, address + i * stride, new_node, new)
            else:
                self.match(node, old, address + i * stride, new)
                self.write(address + i * stride, <uint64_t>new, node.size)
        while done < self.pairs.size():
            pair = self.pairs[done]
            done += 1
            node = <Node>pair.node
            window = self.old.window(pair.area, pair.old, pair.count * node.size)
            old = window.data + (pair.old - window.start)
            for i in range(pair.count):
                offset = i * node.size
                self.match(node, old + offset, pair.old + offset, <char*>pair.new + offset)
        self.old.raise_overflow()
        cdef Py_ssize_t nbytes = self.patches.size() * sizeof(Patch)
        return np.frombuffer((<char*>self.patches.data())[:nbytes], np.int64).reshape(-1, 3)

    cdef int write(self, uint64_t target, uint64_t source, int64_t nbytes) except -1:
        cdef Patch* last = &self.patches.back() if self.patches.size() else NULL
        if last and last.target + last.nbytes == target and last.source + last.nbytes == source:
            last.nbytes += nbytes
        elif nbytes:
            self.patches.push(Patch(target, source, nbytes))
        return 0

    cdef int64_t pair_up(self, Node node, uint64_t place, uint64_t new, uint64_t owner) except -1:
        """The number of a struct, which must go with the same one on the other side each time."""
        cdef int64_t number = self.matched.size()
        cdef int shift = node.alignment_bits
        cdef int64_t old_number = self.old_identities.number(place >> shift, node.identity, number)
        if old_number != self.new_identities.number(new >> shift, node.identity, number):
            raise BadValue(
                "update keeps the links as they are, but the new value shares its objects "
                "differently. Upload it instead.", None if owner else node, owner or place,
            )
        if old_number == number:
            self.matched.push(False)
        return old_number

    cdef int match(self, Node node, const char* old, uint64_t place, char* new) except -1:
        cdef Node member
        cdef int64_t i, step
        if not node.has_pointers:
            return 0
        if node.kind == POINTER:
            return self.match_pointer(node, old, place, node, new)
        elif node.kind == STRUCT:
            if node.identity:
                i = self.pair_up(node, place, <uint64_t>new, 0)
                if self.matched[i]:
                    return 0
                self.matched[i] = True
            for member in node.members:
                self.match(member, old + member.offset, place + member.offset, new + member.offset)
        elif node.kind == ARRAY:
            step = node.element.size
            for i in range(node.count):
                self.match(node.element, old + i * step, place + i * step, new + i * step)
        elif node.kind == OPTIONAL:
            if old[node.element.size] and new[node.element.size]:
                self.match(node.element, old, place, new)
            elif old[node.element.size] and holds_pointers(node.element, old):
                raise BadValue(disagreement("is set", "is None"), node, place)
            elif new[node.element.size] and holds_pointers(node.element, new):
                raise BadValue(disagreement("is None", "is not"), node, place)
        elif node.kind == VARIANT:
            self.match_variant(node, old, place, new)
        elif node.kind in (NUMBER, OPAQUE):
            pass
        return 0

    cdef int match_variant(self, Node node, const char* old, uint64_t place, char* new) except -1:
        cdef unsigned char before = old[node.index_offset], after = new[node.index_offset]
        if before >= len(node.members):
            raise BadValue(bad_index(node, before), node, place)
        cdef Node held = node.members[before], given = node.members[after]
        if held is given:
            return self.match(held, old, place, new)
        if held.has_pointers or given.has_pointers:
            raise BadValue(
                disagreement(f"holds `{held.layout.name}`", f"is `{given.layout.name}`"), node, place
            )
        return 0

    cdef int match_pointer(
        self, Node node, const char* old, uint64_t place, Node new_node, char* new
    ) except -1:
        cdef Target before, after
        cdef bint was_set = self.old.follow(node, old, place, &before)
        cdef bint is_set = self.new.follow(new_node, new, place, &after)
        if before.count != after.count:
            raise BadValue(
                disagreement(
                    f"has {before.count} elements" if was_set else "is null",
                    f"has {after.count}" if is_set else "is null",
                ),
                node, place,
            )
        cdef Node element = <Node>before.element
        if node.is_polymorphic and before.element != after.element:
            raise BadValue(
                f"it leads to a `{element.layout.name}`, and the new value is a "
                f"`{(<Node>after.element).layout.name}`. update() keeps every object's class; "
                "upload the value instead.", node, place,
            )
        memcpy(new, old, node.size)
        if not before.count:
            return 0
        cdef int64_t count = self.matched.size()
        if element.identity and before.count == 1:
            if self.pair_up(element, before.address, after.address, place) < count:
                return 0
        self.write(before.address, after.address, before.count * element.size)
        if element.has_pointers:
            self.pairs.push(Pair(
                <PyObject*>element, before.address, after.address, place, before.count,
                before.area, before.single,
            ))
        return 0

    def run_at(self, uint64_t place):
        cdef Pair* pair
        cdef Node node
        cdef int64_t i
        for i in range(self.pairs.size()):
            pair = &self.pairs[i]
            node = <Node>pair.node
            if pair.old <= place < pair.old + pair.count * node.size:
                return Run(pair.old, node, node.size, not pair.single, pair.owner)


cdef bint holds_pointers(Node node, const char* data) except -1:
    """Of a variant, only the alternative that is held counts."""
    if node.kind != VARIANT or <unsigned char>data[node.index_offset] >= len(node.members):
        return node.has_pointers
    return (<Node>node.members[data[node.index_offset]]).has_pointers


def disagreement(before, after):
    return (
        f"it {before}, and the new value {after}. update() keeps every length; upload the value "
        "instead."
    )


def apply_patches(patches, uintptr_t buffer, uint64_t address):
    """Copies each patch into a host copy, at `buffer`, of the memory from `address` on."""
    cdef bytes table = patches.tobytes()
    cdef const Patch* patch = <const Patch*><char*>table
    cdef Py_ssize_t i, count = len(patches)
    with nogil:
        for i in range(count):
            memcpy(<char*>buffer + (patch[i].target - address), <char*>patch[i].source, patch[i].nbytes)
