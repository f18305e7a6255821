"""A type, read once into a tree of nodes that the compiled loops follow."""

cimport cython
from cpython.object cimport PyTypeObject
from libc.stdint cimport int64_t

from cuferry._packing.plan.numbers cimport load_integer, number_of

import functools
import sys

from cuferry._errors import ArgumentError
from cuferry._schema import layouts
from cuferry._schema.classes import class_of
from cuferry._schema.lengths import counter_of
from cuferry._schema.limits import DEEPEST_NESTING, MOST_MEMBERS
from cuferry._schema.names import attribute_name
from cuferry._schema.scalars import dtype_of
from cuferry._schema.traversal import parts, reachable, refusal

cdef extern from *:
    bint __builtin_add_overflow(int64_t, int64_t, int64_t*) nogil
    bint __builtin_sub_overflow(int64_t, int64_t, int64_t*) nogil
    bint __builtin_mul_overflow(int64_t, int64_t, int64_t*) nogil

cdef enum:
    DEEPEST_EXPRESSION = 128  # more than lengths.LONGEST_EXPRESSION characters can need

FORMS = {"array": AS_ARRAY, "list": AS_LIST, "str": AS_STR, "bytes": AS_BYTES}


@cython.final
cdef class Node:
    """One member, element or root. A struct embedded twice has two nodes."""

    cdef bint evaluate_length(self, const char* pointer, int64_t* out) noexcept nogil:
        """False if the arithmetic overflows, divides by zero or comes out negative."""
        cdef int64_t[DEEPEST_EXPRESSION] stack
        cdef int64_t* top = &stack[0] - 1
        cdef int64_t right
        cdef Step* step
        cdef size_t i
        if self.steps.size() == 1 and self.steps[0].operation == c'f':
            return load_integer(pointer + self.steps[0].value, &self.steps[0].number, out) and out[0] >= 0
        for i in range(self.steps.size()):
            step = &self.steps[i]
            if step.operation == c'c' or step.operation == c'f':
                top += 1
                top[0] = step.value
                if step.operation == c'f' and not load_integer(pointer + step.value, &step.number, top):
                    return False
                continue
            right = top[0]
            top -= 1
            if not apply(step.operation, top, right):
                return False
        out[0] = top[0]
        return top[0] >= 0

    @property
    def bit_width(self):
        return self.number.bit_width

    def pointer_offsets(self):
        """Where the pointers lie within one element."""
        return self.pointers()[0]

    cdef const vector[int64_t]* pointers(self) except NULL:
        if self.has_pointers and self.all_pointers.empty():
            self.find_pointers()
        return &self.all_pointers

    cdef const vector[vector[int64_t]]* links(self) except NULL:
        """Those that may lead to one struct, grouped by its node, with the first node last."""
        self.pointers()
        return &self.pointers_by_struct

    cdef int find_pointers(self) except -1:
        cdef Node pointer
        found, by_struct = pointers_within(self), {}
        for offset, pointer in found:
            if pointer.extent < SPAN and pointer.element is not None and pointer.element.kind == STRUCT:
                by_struct.setdefault(pointer.element.index, []).append(offset)
        cdef vector[int64_t] offsets = [offset for offset, _ in found]
        cdef vector[vector[int64_t]] groups = [by_struct[i] for i in sorted(by_struct, reverse=True)]
        if self.all_pointers.empty():  # else another thread was quicker, and may be reading them
            self.all_pointers.swap(offsets)
            self.pointers_by_struct.swap(groups)
        return 0


cdef list pointers_within(Node node):
    """The offset and the node of each."""
    if not node.has_pointers:
        return []
    if node.kind == POINTER:
        return [(0, node)]
    if node.kind == STRUCT:
        return [(m.offset + at, pointer) for m in node.members for at, pointer in pointers_within(m)]
    inner = pointers_within(node.element)
    return [(i * node.element.size + at, pointer) for i in range(node.count) for at, pointer in inner]


cdef bint apply(char operation, int64_t* left, int64_t right) noexcept nogil:
    if operation == c'+':
        return not __builtin_add_overflow(left[0], right, left)
    if operation == c'-':
        return not __builtin_sub_overflow(left[0], right, left)
    if operation == c'*':
        return not __builtin_mul_overflow(left[0], right, left)
    if operation == c'<' or operation == c'>':
        if not 0 <= right < 63:
            return False
        if operation == c'<':
            return not __builtin_mul_overflow(left[0], <int64_t>1 << right, left)
        left[0] >>= right
        return True
    if right <= 0:
        return False
    left[0] = left[0] / right if operation == c'/' else left[0] % right
    return True


cdef bint shares_bytes(Node node):
    while node is not None and not node.in_union:
        node = node.parent
    return node is not None


@functools.lru_cache(maxsize=512)
def plan_for(layout):
    return Plan(layout)


class Plan:
    def __init__(self, layout):
        cdef Node node
        self.nodes = []
        self._elements = {}
        self._unlinked = []
        self.root = self._element(layout)
        while self._unlinked:
            node = self._unlinked.pop()
            node.element = self._element(parts(node.layout)[0])
            if node.form == AS_ARRAY and not node.element.numeric:
                node.form = AS_LIST
        self._mark_identities()
        self.pointers = [node for node in self.nodes if node.kind == POINTER and node.element]
        self.vectors = [node for node in self.pointers if node.extent == VECTOR]
        # Only such a pointer needs to know where each uploaded sequence starts.
        self.has_bare_pointers = any([node.extent == BY_ADDRESS for node in self.pointers])

    def _element(self, layout):
        if layout not in self._elements:
            self._elements[layout] = self._node(layout, None, None, 0)
        return self._elements[layout]

    def _node(self, layout, Node parent, field, int depth):
        if depth > DEEPEST_NESTING or len(self.nodes) >= MOST_MEMBERS:
            raise ArgumentError(
                f"`{layout.name}` is part of a type that is too large: the limits are "
                f"{DEEPEST_NESTING} levels of embedding and {MOST_MEMBERS} members in all."
            )
        cdef Node node = Node()
        node.layout, node.size, node.parent = layout, layout.size, parent
        node.index, node.alignment_bits = len(self.nodes), layout.alignment.bit_length() - 1
        node.key = layout.name if parent is None else parent.key
        node.refusal = refusal(layout)
        node.shape, node.leaves, node.count = (), 1, 1
        self.nodes.append(node)
        if field is not None:
            node.offset, node.c_name = field.offset, sys.intern(field.name)
            node.key = f"{parent.layout.name}.{field.name}"
            node.in_union = node.may_be_none = field.in_union

        if isinstance(layout, (layouts.Scalar, layouts.Enum)):
            node.kind, node.dense = NUMBER, True
            node.numeric = isinstance(layout, layouts.Scalar)
            node.number, node.dtype = number_of(layout, field), dtype_of(layout)
            if isinstance(layout, layouts.Enum):
                node.enum_members = {int(m): m for m in class_of(layout).__members__.values()}
        elif isinstance(layout, layouts.FixedArray):
            self._array(node, self._node(layout.element, node, None, depth + 1))
        elif isinstance(layout, layouts.Optional):
            node.kind, node.element = OPTIONAL, self._node(layout.value, node, None, depth + 1)
            node.has_pointers = node.element.has_pointers
        elif isinstance(layout, layouts.Struct):
            self._struct(node, [self._node(f.layout, node, f, depth + 1) for f in layout.fields])
        elif isinstance(layout, layouts.Opaque):
            node.kind = OPAQUE
        else:
            self._pointer(node)
        if node.in_union and node.has_pointers:
            node.kind, node.has_pointers = OPAQUE, False
            node.refusal = (
                f"`{node.key}` cannot be moved: in a union, nothing says whether a pointer is in "
                "use. Move it out of the union."
            )
        return node

    def _array(self, Node node, Node element):
        node.kind, node.element, node.count = ARRAY, element, node.layout.count
        node.has_pointers, node.dense = element.has_pointers, element.dense
        node.number, node.dtype, node.enum_members = element.number, element.dtype, element.enum_members
        node.shape, node.leaves = (node.count, *element.shape), node.count * element.leaves
        node.rank, node.form = element.rank + 1, FORMS[node.layout.form]
        if node.form == AS_STR and shares_bytes(node):
            node.form = AS_ARRAY  # another member's bytes need not be text
        if node.form == AS_ARRAY and not element.numeric:
            node.form = AS_LIST
        node.numeric = node.form == AS_ARRAY

    def _struct(self, Node node, members):
        cdef Node member
        cls = class_of(node.layout)
        node.kind, node.members, node.python_class = STRUCT, tuple(members), cls
        node.is_tuple = issubclass(cls, tuple)
        by_name = {member.c_name: member for member in members}
        reflected = hasattr(cls, "__cuferry_layout__")
        for member in members:
            member.name = sys.intern(attribute_name(member.c_name) if reflected else member.c_name)
            node.has_pointers |= member.has_pointers
            node.has_union |= member.in_union
            member.attribute = locate_attribute(<PyTypeObject*>cls, member.name)
            member.slot = member.attribute.slot
        node.counted = tuple([m for m in members if m.kind == POINTER and m.extent == COUNTED])
        for member in node.counted:
            if counter := counter_of(member.layout.length):
                member.counter = by_name[counter.name]
                member.counter.may_be_none = True

    def _pointer(self, Node node):
        cdef Step step
        layout = node.layout
        node.kind, node.has_pointers = POINTER, True
        if parts(layout):
            self._unlinked.append(node)
        if isinstance(layout, layouts.Span):
            node.extent, node.form = VECTOR if layout.growable else SPAN, FORMS[layout.form]
        elif layout.length is None:
            node.extent = SINGLE if layout.single else BY_ADDRESS
        else:
            node.extent, node.allows_null = COUNTED, layout.length.allows_null
            for item in layout.length.steps:
                if isinstance(item, layouts.Operand):
                    step = Step(c'f', item.distance, number_of(item.field.layout, item.field))
                elif isinstance(item, int):
                    step.operation, step.value = c'c', item
                else:
                    step.operation = ord(item)
                node.steps.push_back(step)

    def _mark_identities(self):
        """Identity matters for structs that are pointed to, or that could contain themselves."""
        cdef Node node
        referenced = {
            node.element.layout
            for node in self.nodes
            if node.kind == POINTER and node.element is not None and node.extent < SPAN
        }
        identities = {}
        for node in self.nodes:
            if node.kind == STRUCT:
                layout = node.layout
                if layout not in identities:
                    matters = layout in referenced or layout in reachable(parts(layout))
                    identities[layout] = node.index + 1 if matters else 0
                node.identity, node.referenced = identities[layout], layout in referenced
