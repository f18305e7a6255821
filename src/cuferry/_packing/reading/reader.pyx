"""Follows pointers in device memory. Kernels may have written anything, so each one is checked."""

cimport numpy as cnp
from cpython.ref cimport PyObject
from cython.operator cimport dereference, predecrement
from libc.stdint cimport int64_t, uint64_t, uintptr_t

from cuferry._packing.reading.adjacent cimport Adjacent, adjacent_rows
from cuferry._packing.plan.node cimport AS_STR, BY_ADDRESS, COUNTED, SINGLE, SPAN, STRUCT, VECTOR
from cuferry._host.tables cimport get_word

import numpy as np

from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.hierarchies import class_of_table
from cuferry._packing.plan.rules import bad_length
from cuferry._packing.storage.regions import INCOMPLETE, capacity_hint, stray_pointer
from cuferry._schema.traversal import offsets_within

cnp.import_array()

cdef enum:
    FETCH_COST = 1 << 17  # bytes that cross the bus in the time that a transfer takes to start
    GROWTH = 4            # of the read-ahead while access is sequential

AS_ITS_TABLE_SAYS = ", which its virtual table says that it is"


def unmeasured(Node node, member, is_ambiguous):
    cause = (
        "sequences of different lengths start there" if is_ambiguous
        else "it is not at the start of one uploaded sequence"
    )
    remedy = (
        f'Name its length: lengths={{"{member}": "n"}}.' if member
        else f"Declare it as `cf::span<{node.element.layout.name}>`, which carries its length."
    )
    return f"nothing says how many elements the pointer leads to, since {cause}. {remedy}"


cdef class Reader:
    """Reads memory as it is needed: ahead when access is in order, else no more than is asked."""

    def __init__(self, contents, fetch, column="", in_heap=None):
        """`contents` is merged; `fetch(address, nbytes)` gives those bytes as an array.

        `column` is the member that the rows are, as "Struct.member", if they are one.
        `in_heap(address)` says whether a kernel allocated it.
        """
        cdef Area area
        self.contents, self.fetch, self.hints = contents, fetch, set(contents.hints)
        self.buffers, self.struct_offsets, self.column = [], {}, column
        self.in_heap, self.classes = in_heap, {}
        self.sequence_table = np.ascontiguousarray(contents.sequences, np.int64)
        self.sequences = <Sequence*>(<cnp.ndarray>self.sequence_table).data
        self.sequence_count = len(self.sequence_table)
        any_capacities = any([hint.startswith(capacity_hint("")) for hint in self.hints])
        for region in contents.regions:
            area = Area(
                region.address, region.address + region.nbytes, region.element.size, region.text,
                any_capacities and (not region.nbytes or capacity_hint(region.label) in self.hints),
                Window(0, 0, NULL, NULL), 0, 0, NULL,
            )
            self.areas.push_back(area)
        self.windows.resize(self.areas.size())

    cdef Py_ssize_t area_at(self, uint64_t address) noexcept:
        """The area that holds the address or ends at it, or -1."""
        cdef Py_ssize_t middle, low = 0, high = self.areas.size()
        if high and self.areas[self.last_area].start <= address < self.areas[self.last_area].stop:
            return self.last_area
        while low < high:
            middle = (low + high) // 2
            if self.areas[middle].start <= address:
                low = middle + 1
            else:
                high = middle
        if low == 0 or address > self.areas[low - 1].stop:
            return -1
        self.last_area = low - 1
        return low - 1

    cdef Py_ssize_t sequence_at(self, uint64_t address) noexcept:
        """The last sequence that starts at or before the address, or -1."""
        cdef Py_ssize_t middle, low = 0, high = self.sequence_count
        middle = self.last_sequence + 1
        if middle < high and self.sequences[middle].address == address:
            low = high = middle + 1
        while low < high:
            middle = (low + high) // 2
            if self.sequences[middle].address <= address:
                low = middle + 1
            else:
                high = middle
        self.last_sequence = low - 1
        return low - 1

    cdef int follow(self, Node node, const char* at, uint64_t place, Target* target) except -1:
        """`at` is a host copy of the pointer at `place`. Returns 0 if it reads as None."""
        cdef uint64_t room
        target[0] = Target(
            get_word(at), 0, -1, node.extent == SINGLE, node.form == AS_STR, <PyObject*>node.element
        )
        if node.extent >= SPAN:
            room = get_word(at + 8)
            if node.extent == VECTOR and room > get_word(at + 16):
                self.note_overflow(node, place, room, get_word(at + 16))
                room = get_word(at + 16)
            target.count = min(room, <uint64_t>1 << 62)
        elif node.extent == COUNTED:
            if not target.address and node.allows_null:
                return 0
            if not node.evaluate_length(at, &target.count):
                raise BadValue(bad_length(node, None, 0), node, place)
        if not target.address:
            if target.count:
                raise BadValue(f"it is null, but its length is {target.count}.", node, place)
            return node.extent >= SPAN

        cdef Py_ssize_t area = self.area_at(target.address)
        if area >= 0 and node.extent < SPAN:
            target.text = self.areas[area].text and node.element is not None and node.element.size == 1
        if node.extent >= COUNTED and not target.count:
            return 1
        if area < 0:
            raise BadValue(stray_pointer(target.address, self.in_heap), node, place)
        if node.element is None:
            raise BadValue(
                "a `void*` does not say what it leads to. Download the other columns, or give the "
                "member a type.", node, place,
            )
        target.area = area
        if node.is_polymorphic and self.find_class(node, place, target):
            target.count, target.single = 1, True
        elif node.extent == SINGLE:
            target.count = 1
        elif node.extent == BY_ADDRESS:
            self.measure(node, place, target)
        elif node.extent == COUNTED and self.areas[area].has_capacities:
            self.limit_to_capacity(node, place, target)
        if not target.count:
            target.area = -1
            return 1
        cdef Node element = <Node>target.element
        if element.refusal:
            raise BadValue(element.refusal, node, place)
        cdef int64_t available = (self.areas[area].stop - target.address) // max(element.size, 1)
        if not available and element is not node.element:
            raise BadValue(
                f"its virtual table is that of a `{element.layout.name}`, which does not fit in "
                f"{self.contents.regions[area].label}. A kernel has overwritten it.", node, place,
            )
        if target.count > available:
            raise BadValue(
                f"its length is {target.count}, but only {available} elements remain in "
                f"{self.contents.regions[area].label}.", node, place,
            )
        if element.kind == STRUCT and not self.is_boundary(element, area, target.address):
            raise BadValue(
                f"the pointer leads into {self.contents.regions[area].label}, but not to the start "
                f"of a {element.layout.name}{AS_ITS_TABLE_SAYS * node.is_polymorphic}.", node, place,
            )
        return 1

    cdef bint find_class(self, Node node, uint64_t place, Target* target) except -1:
        """Whether the table says that it is of a derived class. The target is then all of that."""
        if self.areas[target.area].stop - target.address < 8:
            return False
        cdef Window* window = self.window(target.area, target.address, 8)
        key = node, get_word(window.data + (target.address - window.start))
        if (found := self.classes.get(key)) is None:
            try:
                found = self.classes[key] = class_of_table(node, key[1], self.hints)
            except BadValue as bad:
                raise BadValue(bad.reason, node, place) from None
        element, offset = <tuple>found
        if target.address - self.areas[target.area].start < <uint64_t>offset:
            raise BadValue(
                f"the virtual table that it leads to is that of a `{element.layout.name}`, which "
                "cannot lie there. A kernel has overwritten it.", node, place,
            )
        target.element, target.address = <PyObject*>element, target.address - <uint64_t>offset
        return element is not node.element

    cdef int note_overflow(self, Node node, uint64_t place, uint64_t wanted, uint64_t room) except -1:
        """Reading goes on, so that the error can name a capacity that serves every row."""
        wanted = wanted % INCOMPLETE or wanted
        if self.overflow is None or wanted > self.overflow.needed:
            self.overflow = BadValue(
                f"a kernel appended {wanted} elements to a sequence with room for {room}. Give it a "
                f"capacity of at least {wanted}.", node, place, wanted,
            )
        return 0

    cpdef int raise_overflow(self) except -1:
        overflow, self.overflow = self.overflow, None
        if overflow is not None:
            raise overflow
        return 0

    cdef int limit_to_capacity(self, Node node, uint64_t place, Target* target) except -1:
        """A length past the row's capacity would read the next row's values as its own."""
        cdef Py_ssize_t index = self.sequence_at(target.address)
        cdef int64_t room = -1
        if self.areas[target.area].start == self.areas[target.area].stop:
            room = 0
        elif index >= 0 and self.sequences[index].address == target.address and self.sequences[index].nbytes >= 0:
            room = self.sequences[index].nbytes // max(node.element.size, 1)
        if 0 <= room < target.count:
            self.note_overflow(node, place, target.count, room)
            target.count = room
        return 0

    cdef uint64_t plain_limit(self, Node node, Py_ssize_t area) noexcept:
        """Where an area ends; 0 if each row in it has a limit of its own."""
        return 0 if node.extent == COUNTED and self.areas[area].has_capacities else self.areas[area].stop

    cdef int measure(self, Node node, uint64_t place, Target* target) except -1:
        """Gives a pointer with no length the one that goes with its address."""
        cdef Area* area = &self.areas[target.area]
        cdef Py_ssize_t index = self.sequence_at(target.address)
        cdef int64_t nbytes = self.sequences[index].nbytes if index >= 0 else -1
        cdef int64_t into = <int64_t>(target.address - self.sequences[index].address) if index >= 0 else -1
        cdef bint is_struct = node.element.kind == STRUCT
        if area.start == area.stop:
            return 0
        if target.text and 0 <= into <= nbytes:
            target.count = nbytes - into
        elif (
            into == 0 and nbytes >= 0 and area.element_size % max(node.element.size, 1) == 0
            and not (is_struct and (area.element_size != node.element.size or node.key in self.hints))
        ):
            target.count = nbytes // node.element.size
        elif is_struct and not (into == 0 and nbytes < 0 and node.key not in self.hints):
            target.count, target.single = 1, True
        else:
            member = self.column if node.index == 0 else node.key if node.c_name else ""
            raise BadValue(unmeasured(node, member, into == 0 and nbytes < 0), node, place)
        return 0

    cdef bint is_boundary(self, Node element, Py_ssize_t index, uint64_t address) except -1:
        cdef Area* area = &self.areas[index]
        cdef int64_t offset = (address - area.start) % max(area.element_size, 1)
        if offset == 0 and area.fitting == <PyObject*>element:
            return True
        offsets = self.struct_offsets.get((index, element))
        if offsets is None:
            offsets = offsets_within(self.contents.regions[index].element, element.layout)
            self.struct_offsets[index, element] = offsets
        if offset == 0 and 0 in offsets:
            area.fitting = <PyObject*>element
        return offset in offsets

    cdef Window* window(self, Py_ssize_t index, uint64_t address, int64_t nbytes) except NULL:
        """A window that holds these bytes of an area. It is valid until the next call."""
        cdef Area* area = &self.areas[index]
        cdef uint64_t start = address, stop = address + nbytes
        if area.last.start <= start and stop <= area.last.stop:
            return &area.last
        found = self.windows[index].upper_bound(address)
        if found != self.windows[index].begin() and stop <= dereference(predecrement(found)).second.stop:
            area.last = dereference(found).second
            return &area.last

        if not area.fetches:
            self.fetched.push_back(index)
        area.fetches += 1
        if area.fetches * FETCH_COST >= <int64_t>(area.stop - area.start) and area.fetches > 1:
            start, stop = area.start, area.stop  # by now the whole is cheaper than more pieces
            self.windows[index].clear()
        elif area.fetches > 1 and area.last.start <= start <= area.last.stop + FETCH_COST:
            area.read_ahead = GROWTH * max(area.read_ahead, <int64_t>(area.last.stop - area.last.start), 256)
            stop = min(area.stop, max(stop, start + area.read_ahead))
        else:
            area.read_ahead = 0
        cdef cnp.ndarray buffer = self.fetch(start, stop - start)
        self.buffers.append(buffer)
        area.last = Window(start, stop, buffer.data, <PyObject*>buffer)
        self.windows[index][start] = area.last
        return &area.last

    def forget(self):
        """Drops what it has read, since the memory may have changed."""
        cdef Py_ssize_t index
        for index in self.fetched:
            self.windows[index].clear()
            self.areas[index].last, self.areas[index].fetches = Window(0, 0, NULL, NULL), 0
        self.fetched.clear()
        self.buffers, self.overflow = [], None

    def target(self, Node node, uintptr_t at, uint64_t place):
        """The address, count, singleness, textness and node of what a pointer leads to, or None."""
        cdef Target target
        cdef bint is_set = self.follow(node, <char*>at, place, &target)
        self.raise_overflow()
        found = target.address, target.count, target.single, target.text, <object>target.element
        return found if is_set else None

    def extents(self, Node node, rows):
        """For a column of pointers: where its values start, and the offsets of its rows.

        The start is None if the rows do not lie back to back.
        """
        cdef Target target
        cdef int64_t i = 0, total = 0, count = rows.count
        cdef int64_t host_stride = rows.host_stride, stride = rows.stride, size = node.element.size
        cdef char* at = <char*><uintptr_t>rows.host
        cdef uint64_t start = 0, place = rows.address
        cdef Py_ssize_t area = -1
        cdef bint packed = True
        cdef cnp.ndarray offsets = cnp.PyArray_EMPTY(1, [count + 1], cnp.NPY_INT64, 0)
        cdef int64_t* ends = <int64_t*>offsets.data + 1
        ends[-1] = 0
        while i < count:
            self.follow(node, at + i * host_stride, place + i * stride, &target)
            if target.count:
                if not total:
                    start, area = target.address, target.area
                packed &= target.address == start + total * size and target.area == area
                total += target.count
            ends[i] = total
            i += 1
            if total and packed:
                i += adjacent_rows(count - i, Adjacent(
                    <PyObject*>node, at + i * host_stride, host_stride, start + total * size,
                    self.plain_limit(node, area), total, <char*>(ends + i), True,
                ))
                total = ends[i - 1]
        self.raise_overflow()
        return start if packed else None, offsets
