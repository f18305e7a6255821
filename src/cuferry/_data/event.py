"""`Event`: a point in a stream, to wait for or to time."""

from __future__ import annotations

from typing import NoReturn

from cuferry._backends.protocol import Timestamp
from cuferry._data import capturing
from cuferry._data.device import Device, DeviceLike, StreamLike, backend_for, backend_of, queue_of
from cuferry._errors import ArgumentError
from cuferry._packing.plan.errors import describe


class Event:
    """As in CUDA, one that has not been recorded counts as reached."""

    __module__ = "cuferry"

    def __init__(self, device: DeviceLike | None = None) -> None:
        self._backend = backend_of(device)
        self._point: Timestamp | None = None

    @property
    def device(self) -> Device:
        return Device(self._backend.name)

    def record(self, stream: StreamLike | None = None) -> Event:
        """Puts it after the stream's work so far, wherever it was before, and returns it."""
        capturing.refuse("an Event", self._backend)
        self._point = queue_of(stream, self._backend).timestamp()
        return self

    def query(self) -> bool:
        """Whether it has been reached. It does not wait."""
        return self._point is None or self._point.done()

    def synchronize(self) -> None:
        """Waits until it is reached."""
        capturing.refuse("a wait for an Event", self._backend)
        if self._point is not None:
            self._point.wait()

    def wait(self, stream: StreamLike | None = None) -> None:
        """Makes later work on a stream, of any device, wait for it. The host does not wait."""
        backend = backend_for(stream, self._backend)
        capturing.refuse("a wait for an Event", backend)
        queue = queue_of(stream, backend)
        if self._point is not None:
            queue.wait_for(self._point)

    def elapsed_time(self, end: Event) -> float:
        """The milliseconds from this event to `end`. It waits for both."""
        if not isinstance(end, Event):
            raise ArgumentError(f"elapsed_time takes an Event, but got {describe(end)}.")
        if end._backend is not self._backend:
            raise ArgumentError(
                f"elapsed_time needs two events of one device, but got {self.device} and "
                f"{end.device}."
            )
        first, last = self._point, end._point
        if first is None or last is None:
            raise ArgumentError("elapsed_time needs two recorded events. Call record() on each.")
        capturing.refuse("a wait for an Event", self._backend)
        first.wait()
        last.wait()
        return first.milliseconds_until(last)

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("an Event belongs to its process, and cannot be pickled.")

    def __repr__(self) -> str:
        return f"<cuferry.Event on {self._backend.name}>"
