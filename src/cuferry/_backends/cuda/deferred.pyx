"""Clean-up that must wait for work on the device.

It is compiled so that Ctrl-C, which Python raises only between bytecodes, cannot lose a chore.
"""

cimport cython

import threading
from collections import deque

cdef enum:
    MOST_SEARCHED = 16  # of the latest chores


def drain(items):
    """Takes items from a deque until none is left, while other threads may add and take too."""
    while items:
        yield items.popleft()


@cython.final
@cython.freelist(16)
cdef class Chore:
    pass


@cython.final
@cython.no_gc_clear  # destructors add chores to the very end
cdef class Deferred:
    """Destructors only add chores here, and later calls into the back end do them.

    So no destructor calls the driver or takes a lock, in a forked child or at exit least of all.
    """

    def __init__(self):
        self.new, self.ready = deque(), deque()
        # Under the queue of their last marker. A queue works in order, so only its head is polled.
        self.waiting = {}
        self.lock = threading.RLock()

    cpdef int add(self, pending, action, subject, key=None) except -1:
        """Keeps `subject` until `pending` is done, and then passes it to `action`, if any."""
        cdef Chore chore = Chore.__new__(Chore)
        chore.markers, chore.action, chore.subject, chore.key = list(pending), action, subject, key
        (self.new if chore.markers else self.ready).append(chore)
        return 0

    cdef Chore take_back(self, key, queue):
        """Cancels a recent chore with this key, all of whose work is on `queue`."""
        cdef Chore chore
        cdef Py_ssize_t back
        if self.sorting:
            return None
        for back in range(1, min(len(self.new), MOST_SEARCHED) + 1):
            chore = self.new[-back]
            if chore.key != key or not chore.markers:
                continue
            for marker in chore.markers:
                if marker.queue is not queue:
                    break
            else:
                del self.new[-back]
                return chore
        return None

    cpdef int collect(self) except -1:
        """Does the chores whose markers are done. It waits for no work."""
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
        """Waits for the markers of all the chores so far, and does them."""
        cdef list markers = []
        self.collect()
        with self.lock:
            for line in list(self.waiting.values()):
                for chore in list(line):
                    markers += (<Chore>chore).markers
        for marker in markers:
            marker.wait()
        self.collect()

    cdef int do_ready(self) except -1:
        cdef Chore chore
        while self.ready:
            chore = self.ready.popleft()
            if chore.action is not None:
                chore.action(chore.subject)
            chore = None  # before the test, since its destructor may let another thread in
        return 0

    cdef int sort(self) except -1:
        # A chore leaves its line only after the poll, so that an error there loses nothing.
        cdef list markers
        for queue, line in list(self.waiting.items()):
            while line and (<Chore>line[0]).markers[-1].done():
                self.new.append(line.popleft())
            if not line:
                del self.waiting[queue]
        while self.new:
            markers = (<Chore>self.new[0]).markers
            while markers and markers[-1].done():
                markers.pop()
            line = self.waiting.setdefault(markers[-1].queue, deque()) if markers else self.ready
            line.append(self.new.popleft())
        return 0
