"""One launch. Numbers, and arrays that a parameter has accepted before, never leave C."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.string cimport memcpy, memset

from cuferry._data.ordering cimport TrackedMemory, Work
from cuferry._packing.plan.numbers cimport Number, number_of, store

from cuferry._data.array import Array
from cuferry._errors import ArgumentError, DataError, suggest
from cuferry._packing.plan.errors import BadValue
from cuferry._schema.layouts import Enum, Scalar


cdef class Slot:
    cdef object binding
    cdef Py_ssize_t offset, size
    cdef bint is_number
    cdef Number number

    def __cinit__(self, binding):
        self.binding, self.offset, self.size = binding, binding.parameter.offset, binding.layout.size
        self.is_number = isinstance(binding.layout, (Scalar, Enum))
        if self.is_number:
            self.number = number_of(binding.layout, None)


cdef class Launcher:
    """A loaded kernel and its parameters. `shared` is the memory that every launch may reach."""

    cdef object enqueue, shared
    cdef str signature
    cdef tuple slots
    cdef dict positions
    cdef Py_ssize_t nbytes

    def __cinit__(self, loaded, str signature, bindings, shared):
        self.enqueue, self.signature, self.shared = loaded.launch, signature, shared
        self.slots = tuple([Slot(binding) for binding in bindings])
        self.positions = {binding.name: index for index, binding in enumerate(bindings)}
        self.nbytes = max([b.parameter.offset + b.layout.size for b in bindings], default=0)

    cdef tuple in_order(self, tuple arguments, dict named):
        cdef Py_ssize_t count = len(self.slots)
        if len(arguments) > count:
            raise ArgumentError(f"{self.signature} takes {count} arguments, but got {len(arguments)}.")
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

    cdef bytes pack(self, tuple arguments, Work work, queue):
        cdef bytes block = PyBytes_FromStringAndSize(NULL, self.nbytes)
        cdef char* out = PyBytes_AS_STRING(block)
        cdef tuple accepted
        cdef bytes data
        cdef Slot slot
        cdef Py_ssize_t i
        memset(out, 0, self.nbytes)
        for i in range(len(self.slots)):
            slot, value = <Slot>self.slots[i], arguments[i]
            accepted = value._selection.accepted.get(slot.binding) if type(value) is Array else None
            if accepted is not None:
                data = <bytes>accepted[0]
                try:
                    work.use(<TrackedMemory>accepted[1], accepted[2], accepted[3], accepted[4])
                except DataError as error:
                    raise ArgumentError(f"{self.signature}: `{slot.binding.name}`: {error}") from None
            elif slot.is_number and store(value, &slot.number, out + slot.offset):
                continue
            else:
                data = self.bind(slot.binding, value, work, queue)
            memcpy(out + slot.offset, PyBytes_AS_STRING(data), min(len(data), slot.size))
        return block

    cdef bytes bind(self, binding, value, Work work, queue):
        try:
            return binding.bind(value, work, queue)
        except BadValue as bad:
            separator = " " if bad.reason.startswith(("needs", "takes", "refers")) else ": "
            reason = f"`{binding.name}`{separator}{bad.reason}"
        except (ArgumentError, DataError) as error:
            path, _, rest = str(error).partition(": ")
            is_path = path.startswith(binding.name) and " " not in path
            reason = f"`{path}`: {rest}" if is_path else f"`{binding.name}`: {error}"
        raise ArgumentError(f"{self.signature}: {reason}")


cdef class Launch:
    """A kernel with its grid. Call it with the kernel's arguments."""

    cdef Launcher launcher
    cdef object grid, block, shared_bytes, queue

    def __cinit__(self, Launcher launcher, grid, block, shared_bytes, queue):
        """A grid of None checks the arguments and launches nothing."""
        self.launcher, self.grid, self.block = launcher, grid, block
        self.shared_bytes, self.queue = shared_bytes, queue

    def __call__(self, /, *arguments, **named):
        cdef Launcher launcher = self.launcher
        cdef Work work = Work.__new__(Work)
        if named or len(arguments) != len(launcher.slots):
            arguments = launcher.in_order(arguments, named)
        parameters = launcher.pack(arguments, work, self.queue)
        if self.grid is None:
            return
        if launcher.shared is not None:
            launcher.shared.add_to(work)
        work.run(
            self.queue, launcher.enqueue,
            (self.grid, self.block, self.shared_bytes, self.queue, parameters),
        )

    def __repr__(self):
        return f"<cuferry launch of {self.launcher.signature}, grid {self.grid}, block {self.block}>"
