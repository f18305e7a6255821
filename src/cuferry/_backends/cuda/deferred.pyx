"""Clean-up that must wait for work on the device.

It is compiled so that Ctrl-C, which Python raises only between bytecodes, cannot lose a cleanup.
"""

cimport cython

import threading
from collections import deque

cdef enum:
    MOST_SEARCHED = 16  # of the latest clean-ups


def drain(items):
    """Takes items from a deque until none is left, while other threads may add and take too."""
    while items:
        yield items.popleft()


@cython.final
@cython.freelist(16)
cdef class Cleanup:
    pass


@cython.final
@cython.no_gc_clear  # destructors add clean-ups to the very end
cdef class Deferred:
    """Destructors only add clean-ups here, and later calls into the back end do them.

    So no destructor calls the driver or takes a lock, in a forked child or at exit least of all.
    """

    def __init__(self):
        self.new, self.ready = deque(), deque()
        # Under the queue of their last marker. A queue works in order, so only its head is polled.
        self.waiting = {}
        self.lock = threading.RLock()

    cpdef int add(self, pending, action, subject, key=None) except -1:
        """Keeps `subject` until `pending` is done, and then passes it to `action`, if any."""
        cdef Cleanup cleanup = Cleanup.__new__(Cleanup)
        cleanup.markers, cleanup.action = list(pending), action
        cleanup.subject, cleanup.key = subject, key
        (self.new if cleanup.markers else self.ready).append(cleanup)
        return 0

    cdef Cleanup take_back(self, key, queue):
        """Cancels a recent cleanup with this key, all of whose work is on `queue`."""
        cdef Cleanup cleanup
        cdef Py_ssize_t back
        if self.sorting:
            return None
        for back in range(1, min(len(self.new), MOST_SEARCHED) + 1):
            cleanup = self.new[-back]
            if cleanup.key != key or not cleanup.markers:
                continue
            for marker in cleanup.markers:
                if marker.queue is not queue:
                    break
            else:
                del self.new[-back]
                return cleanup
        return None

    cdef Cleanup take_only(self, key):
        """Cancels the one cleanup that there is, if it has this key and waits for nothing."""
        if len(self.ready) != 1 or self.new or self.waiting or (<Cleanup>self.ready[0]).key != key:
            return None
        return self.ready.pop()

    cpdef int collect(self) except -1:
        """Does the clean-ups whose markers are done. It waits for no work."""
        while self.new or self.waiting or self.ready:
            if self.new or self.waiting:
                with self.lock:
                    if self.sorting:  # a destructor has called back into the library
                        return 0
                    try:
                        self.sorting = True
                        self.sort()
                    finally:
                        self.sorting = False
            self.do_ready()
            if not (self.new or self.ready):  # dropping an owner may have released more
                break
        return 0

    def finish(self):
        """Waits for the markers of all the clean-ups so far, and does them."""
        cdef list markers = []
        self.collect()
        with self.lock:
            for line in list(self.waiting.values()):
                for cleanup in list(line):
                    markers += (<Cleanup>cleanup).markers
        for marker in markers:
            marker.wait()
        self.collect()

    cdef int do_ready(self) except -1:
        cdef Cleanup cleanup
        while self.ready:
            cleanup = self.ready.popleft()
            if cleanup.action is not None:
                cleanup.action(cleanup.subject)
            cleanup = None  # before the test, since its destructor may let another thread in
        return 0

    cdef int sort(self) except -1:
        # A cleanup leaves its line only after the poll, so that an error there loses nothing.
        cdef list markers
        for queue, line in list(self.waiting.items()):
            while line and (<Cleanup>line[0]).markers[-1].done():
                self.new.append(line.popleft())
            if not line:
                del self.waiting[queue]
        while self.new:
            markers = (<Cleanup>self.new[0]).markers
            while markers and markers[-1].done():
                markers.pop()
            line = self.waiting.setdefault(markers[-1].queue, deque()) if markers else self.ready
            line.append(self.new.popleft())
        return 0
