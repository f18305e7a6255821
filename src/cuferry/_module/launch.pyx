"""One launch, from its grid to the back end or into a graph."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport PyObject

from cuferry._backends.launching cimport Grid, NativeLaunch
from cuferry._data cimport capturing
from cuferry._data.libraries cimport CurrentStreams, streams_of
from cuferry._data.ordering cimport Work
from cuferry._module.arguments cimport Parameters
from cuferry._module.grids cimport GridRules

from cuferry._backends.protocol import PER_THREAD_STREAM, Step
from cuferry._data.capturing import binding as binding_for_graph
from cuferry._data.device import queue_of
from cuferry._data.repointing import claim, lock_for
from cuferry._errors import ArgumentError
from cuferry._module.recording import BoundLaunch, recorder

cdef extern from "<alloca.h>":
    void* alloca(size_t nbytes)


@cython.final
cdef class Launcher:
    """A loaded kernel and its parameters. `shared` is the memory that every launch may reach."""

    cdef readonly GridRules rules
    cdef object loaded, backend, default_queue, shared, symbols
    cdef NativeLaunch native_launch
    cdef CurrentStreams streams
    cdef Work spare_work
    cdef str signature
    cdef Parameters parameters

    def __cinit__(self, loaded, backend, str signature, bindings, shared, symbols):
        self.loaded, self.signature, self.streams = loaded, signature, streams_of(backend)
        if (capsule := getattr(loaded, "native_launch", None)) is not None:
            self.native_launch = <NativeLaunch>PyCapsule_GetPointer(capsule, "native_launch")
        self.backend, self.default_queue, self.shared = backend, backend.default_queue, shared
        self.rules = GridRules(loaded, signature, backend.multiprocessors)
        self.parameters, self.symbols = Parameters(signature, bindings), symbols

    cdef Launch explicit(self, configuration):
        cdef Grid grid
        cdef Py_ssize_t count = len(<tuple>configuration) if type(configuration) is tuple else 0
        if not 2 <= count <= 4:
            raise ArgumentError(
                f"{self.signature}: write {self.signature.partition('(')[0]}[grid, block], "
                "optionally followed by the shared bytes and the stream, but got "
                f"[{configuration!r}]."
            )
        cdef tuple given = <tuple>configuration
        self.rules.explicit(given[0], given[1], given[2] if count > 2 else 0, &grid)
        return self.launch_of(&grid, given[3] if count > 3 else None)

    cdef Launch covering(self, extents, block, shared_bytes, stream):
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

    cdef int claim(self, Work work) except -1:
        """Points the objects that the launch can reach at this module's code."""
        for use in work.uses:
            if (<object>use.memory).symbols is not self.symbols:
                claim(<object>use.memory, self.symbols, self.signature)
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
    queue = <object>call.queue
    if launcher.native_launch:
        return launcher.native_launch(launcher.loaded, &launch.grid, queue, call.parameters)
    _, grid, block, shared_bytes, parameters = launch.step(call.parameters)
    launcher.loaded.launch(grid, block, shared_bytes, queue, parameters)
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
        cdef char* parameters = <char*>alloca(launcher.parameters.nbytes)  # at most 32 KiB
        queue = queue_of(self.stream, launcher.backend) if self.queue is None else self.queue
        if named or len(arguments) != len(launcher.parameters.slots):
            arguments = launcher.parameters.in_order(arguments, named)
        if launcher.is_capturing(queue):
            self.record(arguments, parameters, queue)
            return
        cdef Call call = Call(<PyObject*>self, <PyObject*>queue, parameters)
        cdef Work work = launcher.spare_work
        launcher.spare_work = None
        if work is None:
            work = Work.__new__(Work)
        if not self.bind(arguments, parameters, work, queue):
            pass
        elif launcher.symbols is None:
            work.submit(queue, enqueue, &call)
        else:
            with lock_for(launcher.backend):
                launcher.claim(work)
                work.submit(queue, enqueue, &call)
        work.clear()
        launcher.spare_work = work

    cdef bint bind(self, tuple arguments, char* parameters, Work work, queue) except -1:
        """False for an empty grid, whose arguments are only checked."""
        self.launcher.parameters.pack(arguments, parameters, work, queue)
        if not (self.grid.blocks[0] and self.grid.blocks[1] and self.grid.blocks[2]):
            return False
        if self.launcher.shared is not None:
            self.launcher.shared.add_to(work)
        return True

    cdef tuple step(self, char* parameters):
        return (
            self.launcher.loaded, tuple(self.grid.blocks), tuple(self.grid.threads),
            self.grid.shared_bytes, parameters[:self.launcher.parameters.nbytes],
        )

    cdef record(self, tuple arguments, char* parameters, queue):
        cdef Launcher launcher = self.launcher
        cdef Work work = Work()
        add, work.log = recorder(launcher.backend, queue, launcher.signature), []
        with binding_for_graph():
            if self.bind(arguments, parameters, work, launcher.backend.service_queue):
                step = Step(*self.step(parameters))
                bindings = launcher.parameters.bindings
                if launcher.symbols is not None:
                    with lock_for(launcher.backend):
                        launcher.claim(work)
                add(BoundLaunch(launcher.signature, step, work, bindings, arguments, launcher.symbols))

    def __repr__(self):
        grid, block = tuple(self.grid.blocks), tuple(self.grid.threads)
        return f"<cuferry launch of {self.launcher.signature}, grid {grid}, block {block}>"


cdef class Launchable:
    """The two forms of launch of a `Kernel`, whose `_launcher` it asks for once."""

    cdef Launcher launcher

    cdef Launcher loaded_launcher(self):
        if self.launcher is None:
            self.launcher = self._launcher
        return self.launcher

    def __getitem__(self, configuration):
        return self.loaded_launcher().explicit(configuration)

    @cython.binding(True)  # so that it has a signature
    def forall(self, n, *, block=None, shared_bytes=0, stream=None):
        """A launch of at least `n` threads, along up to three axes, x first. For 0, of nothing."""
        return self.loaded_launcher().covering(n, block, shared_bytes, stream)
