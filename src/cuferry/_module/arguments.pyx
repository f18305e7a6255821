"""From a launch's arguments to its bytes. Numbers, and arrays like earlier ones, never leave C."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.weakref cimport PyWeakref_NewRef
from libc.string cimport memcpy, memset

from cuferry._data.libraries cimport Pattern
from cuferry._data.ordering cimport TrackedMemory
from cuferry._packing.plan.numbers cimport number_of, store

from cuferry._data.array import Array
from cuferry._errors import ArgumentError, DataError, suggest
from cuferry._packing.plan.errors import BadValue
from cuferry._schema.layouts import Enum, Scalar

cdef type ARRAY = Array


@cython.final
cdef class Slot:
    """A parameter, and the short routes that it has learnt."""

    def __cinit__(self, binding):
        self.binding = binding
        self.offset, self.size = binding.parameter.offset, binding.layout.size
        self.patterns, self.is_number = {}, isinstance(binding.layout, (Scalar, Enum)) and not binding.has_code
        if self.is_number:
            self.number = number_of(binding.layout, None)
        if binding.item is not None:
            self.item = Slot(binding.item)

    cdef int put(self, value, char* out, Work work, queue, path) except -1:
        """`path` is None, or where `value` lies in a list."""
        data = None
        try:
            if self.is_number and store(value, &self.number, out):
                return 0
            if type(value) is ARRAY:
                if self.recall(value, out, work):
                    return 0
            elif self.match(value, out, work):
                return 0
            if self.item is None or not isinstance(value, (list, tuple)):
                data = self.bind(value, work, queue)
        except (BadValue, ArgumentError, DataError) as error:
            raise Refusal(explained(error, self.binding.name, path or "")) from None
        if data is None:
            data = self.bind_list(tuple(value), work, queue, path or "")
        memcpy(out, PyBytes_AS_STRING(data), min(len(<bytes>data), self.size))
        return 0

    cdef bint recall(self, array, char* out, Work work) except -1:
        cdef Accepted accepted
        cdef tuple known
        if self.latest_array is None or self.latest_array() is not array:
            known = (<dict>array._selection.accepted).get(self.binding)
            if known is None:
                return False
            memcpy(accepted.words, PyBytes_AS_STRING(known[0]), self.size)
            accepted.arena, accepted.access = <PyObject*>known[1], known[2]
            accepted.through_pointers, accepted.beyond = known[3], known[4]
            self.latest_array, self.latest = PyWeakref_NewRef(array, None), accepted
        accepted = self.latest  # which another thread may change from here on
        memcpy(out, accepted.words, self.size)
        arena = <TrackedMemory>accepted.arena
        work.use(arena, accepted.access, accepted.through_pointers, accepted.beyond)
        return True

    cdef bint match(self, value, char* out, Work work) except -1:
        cdef uint64_t[2] words
        cdef Pattern pattern = self.patterns.get(type(value))
        if pattern is None:
            return False
        try:
            owner = pattern.match(value, words)
        except Exception:  # such as for a sparse tensor; the long route gives the reason
            return False
        if owner is None:
            return False
        work.borrow(owner, pattern.partner)
        memcpy(out, words, self.size)
        return True

    cdef bytes bind(self, value, Work work, queue):
        data = self.binding.bind(value, work, queue)
        if value is not None and (pattern := self.binding.pattern_of(value)) is not None:
            self.patterns[type(value)] = pattern
        return data

    cdef bytes bind_list(self, tuple values, Work work, queue, str path):
        cdef Py_ssize_t i, size = self.item.size
        cdef bytes table = PyBytes_FromStringAndSize(NULL, len(values) * size)
        for i in range(len(values)):
            place = PyBytes_AS_STRING(table) + i * size
            self.item.put(values[i], place, work, queue, f"{path}[{i}]")
        return self.binding.bind_table(table, work)


class Refusal(Exception):
    """Why an argument does not suit. `pack` adds the kernel's signature."""


cdef str explained(error, str name, str path):
    if isinstance(error, BadValue):
        separator = " " if error.reason.startswith(("needs", "takes", "refers")) else ": "
        return f"`{name}{path}`{separator}{error.reason}"
    member, _, rest = str(error).partition(": ")
    is_member = member.startswith(name) and " " not in member
    return f"`{member}`: {rest}" if is_member else f"`{name}{path}`: {error}"


@cython.final
cdef class Parameters:
    """All of one kernel's."""

    def __cinit__(self, str signature, bindings):
        self.signature, self.bindings = signature, tuple(bindings)
        self.slots = tuple([Slot(binding) for binding in bindings])
        self.positions = {binding.name: index for index, binding in enumerate(bindings)}
        self.nbytes = max([b.parameter.offset + b.layout.size for b in bindings], default=0)

    cdef tuple in_order(self, tuple arguments, dict named):
        cdef Py_ssize_t count = len(self.slots)
        if len(arguments) > count:
            raise ArgumentError(
                f"{self.signature} takes {count} arguments, but got {len(arguments)}."
            )
        names = list(self.positions)
        for name in named:
            if name not in self.positions:
                raise ArgumentError(
                    f"{self.signature} has no parameter `{name}`. {suggest(name, names)}"
                )
            if self.positions[name] < len(arguments):
                raise ArgumentError(f"{self.signature}: `{name}` was given twice.")
        if missing := [f"`{name}`" for name in names[len(arguments):] if name not in named]:
            raise ArgumentError(
                f"{self.signature} takes {count} arguments, but got {len(arguments) + len(named)}: "
                f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing."
            )
        return arguments + tuple([named[name] for name in names[len(arguments):]])

    cdef int pack(self, tuple arguments, char* out, Work work, queue) except -1:
        cdef Slot slot
        cdef Py_ssize_t i
        memset(out, 0, self.nbytes)
        try:
            for i in range(len(self.slots)):
                slot = <Slot>self.slots[i]
                slot.put(arguments[i], out + slot.offset, work, queue, None)
        except Refusal as refusal:
            raise ArgumentError(f"{self.signature}: {refusal}") from None
        return 0
