"""Streams and events, and the bookkeeping that keeps events off the launch path."""

from ctypes import byref, c_float, c_int, c_void_p
from weakref import WeakValueDictionary

cimport cython
from cpython.weakref cimport PyWeakref_NewRef
from libc.stdint cimport uintptr_t

from cuferry._backends.cuda.context cimport Context, Handle, Status, capture_implicit, not_ready

from cuferry._backends.cuda.driver import CU
from cuferry._errors import ArgumentError

cdef uintptr_t LEGACY = CU.STREAM_LEGACY


@cython.no_gc_clear  # __dealloc__ needs the context
cdef class Marker:
    def __dealloc__(self):
        # Not sooner, since another thread may still be waiting on the event.
        if self.event:
            self.context.return_event(self.event)

    cdef int try_to_record(self) except -1:
        """Fixes the marker at the end of its queue, unless it has its place already.

        False during the capture of a blocking stream, which any use of the legacy one invalidates.
        """
        cdef Status status
        cdef int capturing
        self.context.require_usable()
        if self.event or self.reached:
            return True
        if self.queue.lazy:
            status = self.context.native.capture_status(self.queue.stream, &capturing)
            if status.code == capture_implicit:
                return False
            self.context.check(status)
        if self.queue.open_marker is self:
            self.queue.open_marker = None
        cdef Handle event = self.context.take_event()
        with nogil:
            status = self.context.native.record(event, self.queue.stream)
        if status.code or self.event:  # another thread may have been quicker
            self.context.return_event(event)
        else:
            self.event = event
        self.context.check(status)
        return True

    cdef int record(self) except -1:
        if not self.try_to_record():
            raise ArgumentError(
                "this has to follow work on the default stream, which cannot be used while a "
                "blocking stream is being captured. Call cuferry.synchronize() before the capture, "
                "or capture a non-blocking stream."
            )
        return 0

    def hold(self, owner):
        cdef Held held = self.queue.held
        if held is None:
            held = Held.__new__(Held)
            held.queue, held.marker, held.owners = self.queue, self, []
            self.context.deferred.add((held,), list.clear, held.owners)
            self.queue.held = held
        held.marker = self
        held.owners.append(owner)

    def done(self):
        cdef Status status
        if self.try_to_record() and not self.reached:
            with nogil:
                status = self.context.native.query(self.event)
            if status.code != not_ready:
                self.context.check(status)
                self.reached = True
        return self.reached

    def wait(self):
        cdef Status status
        self.record()
        if not self.reached:
            with nogil:
                status = self.context.native.wait(self.event)
            self.context.check(status)
            self.reached = True
            self.context.deferred.collect()


@cython.final
cdef class Held:
    """What a queue's launches keep alive, as one cleanup, so that only one event is polled for all.

    It stands for the latest launch's marker, and takes no more once it has been asked about.
    """

    def done(self):
        return self.close().done()

    def wait(self):
        self.close().wait()

    cdef Marker close(self):
        if self.queue.held is self:
            self.queue.held = None
        return self.marker


@cython.final
@cython.no_gc_clear
cdef class Timestamp(Marker):
    """Its event keeps time, which the spare ones do not, so it is destroyed and not returned."""

    def __dealloc__(self):
        if self.event:
            self.context.deferred.add((), self.context.destroy_event, <uintptr_t>self.event)
            self.event = NULL

    def milliseconds_until(self, Timestamp later not None):
        events = [<uintptr_t>self.event, <uintptr_t>later.event]
        return self.context.get(c_float, "cuEventElapsedTime_v2", *events)


@cython.final
cdef class Queue:
    """A stream, which `owner` keeps in being.

    Recording an event costs half as much as a launch. So launches on the default stream share one
    open marker, which is recorded when someone first needs it. Other streams record at once: their
    users want overlap, and another library's stream may be gone later.
    """

    def __init__(self, Context context, uintptr_t handle, owner=None):
        self.context = context
        self.stream = <Handle>handle
        self.owner = owner
        self.lazy = handle == LEGACY

    @property
    def handle(self):
        return <uintptr_t>self.stream

    cdef Marker new_marker(self):
        cdef Marker marker = Marker.__new__(Marker)
        marker.queue = self
        marker.context = self.context
        return marker

    cpdef bint is_capturing(self) except -1:
        cdef int capturing = 0
        if not self.lazy:  # the legacy stream cannot be captured
            self.context.require_usable()
            self.context.check(self.context.native.capture_status(self.stream, &capturing))
        return capturing != 0

    cdef int refuse_capturing(self) except -1:
        """An event that is recorded during a capture can never be asked about."""
        if self.is_capturing():
            raise ArgumentError(
                "this stream is being captured into a graph, so it takes only launches. Do this "
                "before the capture, or after."
            )
        return 0

    def timestamp(self):
        cdef Status status
        cdef Context context = self.context
        self.refuse_capturing()
        context.before_launch()
        cdef Timestamp stamp = Timestamp.__new__(Timestamp)
        stamp.queue, stamp.context = self, context
        stamp.event = <Handle><uintptr_t>context.get(c_void_p, "cuEventCreate", CU.EVENT_DEFAULT)
        with nogil:
            status = context.native.record(stamp.event, self.stream)
        context.check(status)
        return stamp

    def mark(self):
        if self.open_marker is not None:
            return self.open_marker
        cdef Marker marker = self.new_marker()
        if self.lazy:
            self.open_marker = marker
            return marker
        try:
            self.refuse_capturing()
            marker.record()
        except ArgumentError:
            raise
        except BaseException:
            # With no marker, the caller cannot keep the memory of its launch from being reused.
            if self.context.refusal is None:
                self.synchronize()
            raise
        return marker

    def wait_for(self, marker):
        cdef Status status
        if not isinstance(marker, Marker):  # the CPU's, which a stream cannot wait for
            marker.wait()
            return
        cdef Marker point = <Marker>marker
        if point.queue is self or point.follower is self or point.reached:
            return
        self.context.require_usable()
        if self.is_capturing():  # a graph cannot depend on work outside it
            # One that cannot be recorded is of the legacy stream, which a blocking one follows.
            if point.try_to_record():
                point.wait()
            return
        if self.open_marker is not None:  # earlier work must not seem to depend on `marker`
            self.open_marker.record()
        point.record()
        if point.event:
            with nogil:
                status = self.context.native.order(self.stream, point.event)
            self.context.check(status)
            point.follower = self

    def synchronize(self, bint whole_device=False):
        cdef Status status
        self.context.require_usable()
        self.refuse_capturing()
        cdef Marker covered = self.open_marker
        self.open_marker = None
        if whole_device:
            self.context.synchronize()
        else:
            with nogil:
                status = self.context.native.synchronize(self.stream)
            self.context.check(status)
        if covered is not None:
            covered.reached = True
        self.context.deferred.collect()


@cython.final
cdef class ForeignQueues:
    """Other libraries' streams, by the numbers that the driver gives them once and for all.

    A handle would not do: the driver reuses it, and the per-thread stream has one in all threads.
    """

    cdef Queue legacy
    cdef object known
    cdef object latest  # a weak reference, which saves a look-up in a loop
    cdef unsigned long long latest_number

    def __init__(self, Queue legacy):
        self.legacy, self.known = legacy, WeakValueDictionary()

    def find(self, uintptr_t handle, owner):
        cdef unsigned long long number = 0
        cdef int capturing = 0
        cdef Context context = self.legacy.context
        if handle <= LEGACY:
            return self.legacy
        context.require_usable()
        context.check(context.native.capture_status(<Handle>handle, &capturing))
        if capturing:  # asking for its number or its GPU would invalidate the capture
            return Queue(context, handle, owner)
        context.check(context.native.stream_id(<Handle>handle, &number))
        cdef bint is_latest = self.latest is not None and number == self.latest_number
        cdef Queue known = self.latest() if is_latest else self.known.get(number)
        if known is None or known.stream != <Handle>handle:
            device = c_int()
            context.call("cuStreamGetDevice", handle, byref(device))
            if device.value != context.device:
                raise ArgumentError(
                    f"Work on {context.name} needs a stream of that GPU, but got one of "
                    f"cuda:{device.value}. Make the stream on {context.name}."
                )
            known = self.known[number] = Queue(context, handle, owner)
        self.latest, self.latest_number = PyWeakref_NewRef(known, None), number
        if known.owner is None:
            known.owner = owner
        return known
