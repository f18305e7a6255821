"""A GPU's primary context: calls made inside it, and what their failures mean."""

import os
from ctypes import byref, c_void_p
from weakref import WeakSet

cimport cython
from cpython.time cimport monotonic
from libc.stdint cimport uintptr_t

from cuferry._backends.cuda import driver
from cuferry._errors import ArgumentError, DeviceError, KernelError, OutOfMemoryError

# A loop that only launches must still let go of what earlier launches held, but polling their
# events at every launch would double its cost.
cdef double SECONDS_BETWEEN_COLLECTIONS = 0.0005

cdef object contexts = WeakSet()


def _refuse_after_fork():
    cdef Context context
    for context in contexts:
        context.refusal = (DeviceError, driver.FORKED)


os.register_at_fork(after_in_child=_refuse_after_fork)


@cython.no_gc_clear  # a Marker that is collected with it still returns its event
cdef class Context:
    """The context is shared with the process's other libraries, so it is never released."""

    def __init__(self, str name, int device):
        cdef const char* missing = self.native.bind(<void*><uintptr_t>driver.library()._handle)
        if missing:
            raise DeviceError(f"The NVIDIA driver lacks {missing.decode()}. Reinstall it.")
        self.name = name
        self.device = device
        self.deferred = Deferred()
        self.launches = [None] * REMEMBERED_LAUNCHES
        self.spare_events = []
        self.captured = {}
        self.native.context = <Handle><uintptr_t>driver.get(
            c_void_p, "cuDevicePrimaryCtxRetain", device
        )
        contexts.add(self)

    cpdef int require_usable(self) except -1:
        """Raises after a fork or a kernel's fault."""
        if self.refusal is not None:
            raise self.refusal[0](self.refusal[1])
        return 0

    def call(self, str symbol, *arguments, tolerate=None):
        """Calls the driver without the GIL. False means that it failed with `tolerate`."""
        cdef Status status
        self.require_usable()
        function = driver.function(symbol)
        cdef bint entered = self.native.enter(status)
        self.check(status)
        cdef int mode = self.native.exchange_capture_mode()
        try:
            code = function(*arguments)
        finally:
            self.native.exchange_capture_mode(mode)
            if entered:
                self.native.leave(status)
        if code and code != tolerate:
            raise self._error(code, symbol)
        self.check(status)
        return not code

    def get(self, kind, str symbol, *arguments):
        """Like `call`, for a function whose first parameter receives a number of type `kind`."""
        result = kind()
        self.call(symbol, byref(result), *arguments)
        return result.value

    def destroy_event(self, event):
        self.call("cuEventDestroy_v2", event)

    def note_capture(self, queue):
        self.captured[queue.handle] = queue

    def is_capturing(self):
        """Whether a capture that was noted is still under way."""
        cdef int capturing = 0
        cdef Status status
        for handle in list(self.captured):
            self.require_usable()
            status = self.native.capture_status(<Handle><uintptr_t>handle, &capturing)
            if status.code or not capturing:
                self.captured.pop(handle, None)
        return bool(self.captured)

    def synchronize(self):
        if self.is_capturing():  # the driver would refuse too, and invalidate the capture
            raise ArgumentError(
                f"this has to wait for all of {self.name}, which is impossible while one of its "
                "streams is being captured. Do it before the capture, or after."
            )
        self.call("cuCtxSynchronize")

    def launch_graph(self, uintptr_t graph, uintptr_t stream, str name):
        cdef Status status
        self.before_launch()
        with nogil:
            status = self.native.launch_graph(<Handle>graph, <Handle>stream)
        self.check(status)
        self.remember_launch(name)

    cdef int before_launch(self) except -1:
        self.require_usable()
        if not (self.deferred.new or self.deferred.waiting or self.deferred.ready):
            return 0
        cdef double now = monotonic()
        if now >= self.next_collection:
            self.next_collection = now + SECONDS_BETWEEN_COLLECTIONS
            self.deferred.collect()
        return 0

    cdef int check(self, Status status) except -1:
        if status.code:
            raise self._error(status.code, status.call.decode())
        return 0

    def _error(self, code, symbol):
        failure = driver.explain(code, symbol)
        if code == driver.Failure.OUT_OF_MEMORY:
            return OutOfMemoryError(f"{self.name}: {failure}. Free memory, or call cuferry.trim().")
        if code not in driver.KERNEL_FAULTS:
            return DeviceError(f"{self.name}: {failure}.")
        oldest = self.launch_count % REMEMBERED_LAUNCHES
        names = [name for name in self.launches[oldest:] + self.launches[:oldest] if name]
        account = (
            f"{failure}. Recent launches, the latest last: {', '.join(names)}."
            if names
            else f"{failure}. cuferry has launched none, so it was another library's."
        )
        self.refusal = (
            KernelError,
            f"{self.name}: the CUDA context is lost, and only a new process can use the GPU. "
            f"A kernel failed earlier: {account}",
        )
        return KernelError(
            f"{self.name}: a kernel failed: {account} This process cannot use the GPU again. To "
            "find the line, run with CUFERRY_DEVICE=cpu or under compute-sanitizer."
        )

    cdef int remember_launch(self, str kernel) except -1:
        # Repeats are skipped, so that a loop over one kernel does not push out the others.
        if self.launches[(self.launch_count - 1) % REMEMBERED_LAUNCHES] is not kernel:
            self.launches[self.launch_count % REMEMBERED_LAUNCHES] = kernel
            self.launch_count += 1
        return 0

    cdef Handle take_event(self) except NULL:
        if self.spare_events:
            return <Handle><uintptr_t>self.spare_events.pop()
        return <Handle><uintptr_t>self.get(
            c_void_p, "cuEventCreate", driver.CU.EVENT_DISABLE_TIMING
        )

    cdef void return_event(self, Handle event) noexcept:
        self.spare_events.append(<uintptr_t>event)
