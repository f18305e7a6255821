"""The nodes of a plan, in a form that the compiled loops read with no call to Python."""

cimport cython
from cpython.object cimport PyTypeObject
from libc.stdint cimport int64_t

from cuferry._packing.cpython.attributes cimport locate_attribute
from cuferry._packing.plan.numbers cimport load_integer, number_of

from cuferry._schema.layouts import Operand

cdef extern from *:
    bint __builtin_add_overflow(int64_t, int64_t, int64_t*) nogil
    bint __builtin_sub_overflow(int64_t, int64_t, int64_t*) nogil
    bint __builtin_mul_overflow(int64_t, int64_t, int64_t*) nogil

cdef enum:
    DEEPEST_EXPRESSION = 128  # more than lengths.LONGEST_EXPRESSION characters can need


@cython.final
cdef class Node:
    """One member, element or root. A struct embedded twice has two nodes."""

    def set_number(self, layout, field):
        self.number = number_of(layout, field)

    def share_number(self, Node element):
        self.number = element.number

    def set_length(self, length):
        cdef Step step
        for item in length.steps:
            if isinstance(item, Operand):
                step = Step(c'f', item.distance, number_of(item.field.layout, item.field))
            elif isinstance(item, int):
                step.operation, step.value = c'c', item
            else:
                step.operation = ord(item)
            self.steps.push_back(step)

    def set_classes(self, classes):
        cdef Node element
        self.classes = tuple(classes)
        elements = [element for element, _ in self.classes]
        for element, offset in self.classes:
            if elements.count(element) == 1:
                self.choices.push_back(Choice(<PyObject*>element.python_class, element.index, offset))

    def add_table(self, word, place, *, bint is_own):
        cdef TableWord table
        table.word, table.place = word, place
        if is_own:
            self.own_tables.push_back(table)
        else:
            self.all_tables.push_back(table)

    def locate_in(self, cls):
        self.attribute = locate_attribute(<PyTypeObject*>cls, self.name)
        self.slot = self.attribute.slot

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
        """Where pointers may lie within one element."""
        cdef list always = self.pointers()[0]
        return always + [chosen[0] for chosen in <list>self.chosen_pointers]

    cdef const vector[int64_t]* pointers(self) except NULL:
        if self.has_pointers and not self.knows_pointers:
            self.find_pointers()
        return &self.all_pointers

    cdef const vector[vector[int64_t]]* links(self) except NULL:
        """Those that may lead to one struct, grouped by its node, with the first node last."""
        self.pointers()
        return &self.pointers_by_struct

    cdef int find_pointers(self) except -1:
        cdef Node pointer
        within, by_struct = pointers_within(self, 0, ()), {}
        found = [(offset, each) for offset, each, guards in within if not guards]
        cdef vector[vector[int64_t]] chosen = [(at, *guards) for at, _, guards in within if guards]
        for offset, pointer in found:
            if pointer.extent < SPAN and pointer.element is not None and pointer.element.kind == STRUCT:
                by_struct.setdefault(pointer.element.index, []).append(offset)
        cdef vector[int64_t] offsets = [offset for offset, _ in found]
        cdef vector[vector[int64_t]] groups = [by_struct[i] for i in sorted(by_struct, reverse=True)]
        if not self.knows_pointers:  # else another thread was quicker, and may be reading them
            self.knows_pointers = True
            self.chosen_pointers.swap(chosen)
            self.all_pointers.swap(offsets)
            self.pointers_by_struct.swap(groups)
        return 0


cdef list pointers_within(Node node, int64_t at, tuple guards):
    """The offset and the node of each, and the offset and value of each index that selects it."""
    if not node.has_pointers:
        return []
    if node.kind == POINTER:
        return [(at, node, guards)]
    elif node.kind == STRUCT:
        return [each for m in node.members for each in pointers_within(m, at + m.offset, guards)]
    elif node.kind in (ARRAY, OPTIONAL):
        return [
            each for i in range(node.count)
            for each in pointers_within(node.element, at + i * node.element.size, guards)
        ]
    elif node.kind == VARIANT:
        return [
            each for i, alternative in enumerate(node.members)
            for each in pointers_within(alternative, at, (*guards, at + node.index_offset, i))
        ]
    elif node.kind in (NUMBER, OPAQUE):
        return []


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
