"""One launch. Numbers, and arrays that a parameter has accepted before, never leave C."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport PyObject
from cpython.weakref cimport PyWeakref_NewRef
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from cuferry._backends.launching cimport Grid, NativeLaunch
from cuferry._data cimport capturing
from cuferry._data.libraries cimport CurrentStreams, Pattern, streams_of
from cuferry._data.ordering cimport Access, TrackedMemory, Work
from cuferry._module.grids cimport GridRules
from cuferry._packing.plan.numbers cimport Number, number_of, store

from cuferry._backends.protocol import PER_THREAD_STREAM, Step
from cuferry._data.array import Array
from cuferry._data.capturing import binding as binding_for_graph
from cuferry._data.device import queue_of
from cuferry._errors import ArgumentError, DataError, suggest
from cuferry._module.recording import BoundLaunch, recorder
from cuferry._packing.plan.errors import BadValue
from cuferry._schema.layouts import Enum, Scalar

cdef extern from "<alloca.h>":
    void* alloca(size_t nbytes)

cdef type ARRAY = Array


# What a parameter needs of an array that it has accepted.
cdef struct Accepted:
    uint64_t words[2]
    PyObject* arena  # which the array keeps
    Access access, beyond
    bint through_pointers


@cython.final
cdef class Slot:
    """A parameter, and the short routes that it has learnt."""

    cdef object binding
    cdef Py_ssize_t offset, size
    cdef bint is_number
    cdef Number number
    cdef dict patterns  # by the class of another library's array
    cdef Slot item
    cdef object latest_array  # a weak reference
    cdef Accepted latest

    def __cinit__(self, binding):
        self.binding, self.offset, self.size = binding, binding.parameter.offset, binding.layout.size
        self.patterns, self.is_number = {}, isinstance(binding.layout, (Scalar, Enum))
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
            if self.recall(value, out, work) if type(value) is ARRAY else self.match(value, out, work):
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
        work.use(
            <TrackedMemory>accepted.arena, accepted.access, accepted.through_pointers, accepted.beyond
        )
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
            self.item.put(values[i], PyBytes_AS_STRING(table) + i * size, work, queue, f"{path}[{i}]")
        return self.binding.bind_table(table, work)


class Refusal(Exception):
    """Why an argument does not suit. The launcher adds the kernel's signature."""


cdef str explained(error, str name, str path):
    if isinstance(error, BadValue):
        separator = " " if error.reason.startswith(("needs", "takes", "refers")) else ": "
        return f"`{name}{path}`{separator}{error.reason}"
    member, _, rest = str(error).partition(": ")
    is_member = member.startswith(name) and " " not in member
    return f"`{member}`: {rest}" if is_member else f"`{name}{path}`: {error}"


@cython.final
cdef class Launcher:
    """A loaded kernel and its parameters. `shared` is the memory that every launch may reach."""

    cdef readonly GridRules rules
    cdef object loaded, backend, default_queue, shared
    cdef NativeLaunch native_launch
    cdef CurrentStreams streams
    cdef Work spare_work
    cdef str signature
    cdef tuple bindings, slots
    cdef dict positions
    cdef Py_ssize_t nbytes

    def __cinit__(self, loaded, backend, str signature, bindings, shared):
        self.loaded, self.signature, self.streams = loaded, signature, streams_of(backend)
        if (capsule := getattr(loaded, "native_launch", None)) is not None:
            self.native_launch = <NativeLaunch>PyCapsule_GetPointer(capsule, "native_launch")
        self.backend, self.default_queue, self.shared = backend, backend.default_queue, shared
        self.rules = GridRules(loaded, signature, backend.multiprocessors)
        self.bindings, self.slots = tuple(bindings), tuple([Slot(binding) for binding in bindings])
        self.positions = {binding.name: index for index, binding in enumerate(bindings)}
        self.nbytes = max([b.parameter.offset + b.layout.size for b in bindings], default=0)

    cdef Launch explicit(self, configuration):
        cdef Grid grid
        cdef Py_ssize_t count = len(<tuple>configuration) if type(configuration) is tuple else 0
        if not 2 <= count <= 4:
            raise ArgumentError(
                f"{self.signature}: write {self.signature.partition('(')[0]}[grid, block], "
                f"optionally followed by the shared bytes and the stream, but got [{configuration!r}]."
            )
        cdef tuple given = <tuple>configuration
        self.rules.explicit(given[0], given[1], given[2] if count > 2 else 0, &grid)
        return self.launch_of(&grid, given[3] if count > 3 else None)

    def covering(self, extents, block, shared_bytes, stream):
        cdef Grid grid
        self.rules.covering(extents, block, shared_bytes, &grid)
        return self.launch_of(&grid, stream)

    cdef Launch launch_of(self, const Grid* grid, stream):
        cdef Launch launch = Launch.__new__(Launch)
        launch.launcher, launch.grid, launch.stream = self, grid[0], stream
        if stream is None:
            launch.queue = self.default_queue
        elif (queue := queue_of(stream, self.backend)).handle != PER_THREAD_STREAM:
            launch.queue = queue
        return launch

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

    cdef bint is_capturing(self, queue) except -1:
        return (
            capturing.own_recording() is not None
            or (queue is not self.default_queue and queue.is_capturing())
            or self.streams.side_queue(True) is not None
        )


cdef struct Call:
    PyObject* launch
    PyObject* queue
    char* parameters


cdef int enqueue(void* context) except -1:
    cdef Call* call = <Call*>context
    cdef Launch launch = <Launch>call.launch
    cdef Launcher launcher = launch.launcher
    if launcher.native_launch:
        return launcher.native_launch(launcher.loaded, &launch.grid, <object>call.queue, call.parameters)
    _, grid, block, shared_bytes, parameters = launch.step(call.parameters)
    launcher.loaded.launch(grid, block, shared_bytes, <object>call.queue, parameters)
    return 0


@cython.final
@cython.freelist(4)
cdef class Launch:
    """A kernel with its grid. Call it with the kernel's arguments."""

    cdef Launcher launcher
    cdef Grid grid
    cdef object stream  # which keeps another library's alive
    cdef object queue  # None if it depends on the thread

    def __call__(self, /, *arguments, **named):
        cdef Launcher launcher = self.launcher
        cdef char* parameters = <char*>alloca(launcher.nbytes)  # at most 32 KiB
        queue = queue_of(self.stream, launcher.backend) if self.queue is None else self.queue
        if named or len(arguments) != len(launcher.slots):
            arguments = launcher.in_order(arguments, named)
        if launcher.is_capturing(queue):
            self.record(arguments, parameters, queue)
            return
        cdef Call call = Call(<PyObject*>self, <PyObject*>queue, parameters)
        cdef Work work = launcher.spare_work
        launcher.spare_work = None
        if work is None:
            work = Work.__new__(Work)
        if self.bind(arguments, parameters, work, queue):
            work.submit(queue, enqueue, &call)
        work.clear()
        launcher.spare_work = work

    cdef bint bind(self, tuple arguments, char* parameters, Work work, queue) except -1:
        """False for an empty grid, whose arguments are only checked."""
        self.launcher.pack(arguments, parameters, work, queue)
        if not (self.grid.blocks[0] and self.grid.blocks[1] and self.grid.blocks[2]):
            return False
        if self.launcher.shared is not None:
            self.launcher.shared.add_to(work)
        return True

    cdef tuple step(self, char* parameters):
        return (
            self.launcher.loaded, tuple(self.grid.blocks), tuple(self.grid.threads),
            self.grid.shared_bytes, parameters[:self.launcher.nbytes],
        )

    cdef record(self, tuple arguments, char* parameters, queue):
        cdef Launcher launcher = self.launcher
        cdef Work work = Work()
        add, work.log = recorder(launcher.backend, queue, launcher.signature), []
        with binding_for_graph():
            if self.bind(arguments, parameters, work, launcher.backend.service_queue):
                step = Step(*self.step(parameters))
                add(BoundLaunch(launcher.signature, step, work, launcher.bindings, arguments))

    def __repr__(self):
        grid, block = tuple(self.grid.blocks), tuple(self.grid.threads)
        return f"<cuferry launch of {self.launcher.signature}, grid {grid}, block {block}>"


cdef class Subscripts:
    """The `[grid, block]` of a `Kernel`, whose `_launcher` it asks for once."""

    cdef Launcher launcher

    def __getitem__(self, configuration):
        if self.launcher is None:
            self.launcher = self._launcher
        return self.launcher.explicit(configuration)
