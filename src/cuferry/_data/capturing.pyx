"""Whether this thread's launches go into a graph, ours or another library's.

Anything else would run once, at once, and not at each replay, so it is refused meanwhile. The
exception is what binding a launch's arguments takes.
"""

from cuferry._data.libraries cimport capturing_queue

import threading

from cuferry._errors import ArgumentError

cdef object local = threading.local()
cdef int settings = 0  # in force, over all threads; while there is none, `local` is not looked at


cdef class Setting:
    """A context that gives this thread a value."""

    cdef str name
    cdef object value, before

    def __init__(self, name, value):
        self.name, self.value = name, value

    def __enter__(self):
        global settings
        self.before = getattr(local, self.name, None)
        setattr(local, self.name, self.value)
        settings += 1

    def __exit__(self, *failure):
        global settings
        setattr(local, self.name, self.before)
        settings -= 1


def recording_into(recording):
    return Setting("recording", recording)


def binding():
    return Setting("is_binding", True)


cpdef object own_recording():
    return getattr(local, "recording", None) if settings else None


cpdef bint is_binding() except -1:
    return settings and getattr(local, "is_binding", False)


cpdef int refuse(str what, backend) except -1:
    """Raises during a capture. With no back end, it looks only for our own."""
    if own_recording() is None and (backend is None or capturing_queue(backend) is None):
        return 0
    if is_binding():
        return 0
    raise ArgumentError(
        f"{what} cannot be recorded in a graph: a capture takes only launches. Do it before the "
        "capture, or between replays."
    )
