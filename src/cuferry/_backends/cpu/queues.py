"""The CPU's streams. Work is done at once, but is checked against the order that a GPU promises."""

from __future__ import annotations

import sys
import time
from typing import NamedTuple

from cuferry._backends.cpu import runtime
from cuferry._backends.protocol import Marker, Timestamp
from cuferry._errors import KernelWarning, warn


class Site(NamedTuple):
    """The user's call that started some work."""

    file: str
    line: int
    is_launch: bool
    is_strict: bool


class Races:
    """Reports work on different streams that uses the same bytes in no order.

    It costs nothing until the program makes a stream, which sets `is_on`.
    """

    def __init__(self) -> None:
        self.is_on = False
        self._numbers: dict[Site, int] = {}
        self._sites: dict[int, Site] = {}
        self._reported: set[bytes] = set()

    def site(self, *, is_launch: bool = False, is_strict: bool = False) -> int:
        """A number for the call in progress, which the engine keeps with the work."""
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("cuferry."):
            frame = frame.f_back
        site = Site(frame.f_code.co_filename, frame.f_lineno, is_launch, is_strict)
        number = self._numbers.setdefault(site, id(site))
        self._sites[number] = site
        return number

    def report(self, findings: list[tuple[bytes, bytes]]) -> None:
        """A race is an error if either side is a kernel of a strict module."""
        for key, record in findings:
            if key in self._reported:
                continue
            from cuferry._backends.cpu.faults import Fault
            from cuferry._backends.cpu.kernel_errors import stream_race

            fault = Fault.read(record)
            later, earlier = self._sites[fault.trace[0]], self._sites[fault.launch[0]]
            # Between its own copies, cuferry may rely on the CPU doing each at once.
            if not (later.is_launch or earlier.is_launch):
                continue
            error = stream_race(fault, *(f"{site.file}:{site.line}" for site in (later, earlier)))
            if later.is_strict or earlier.is_strict:
                raise error
            self._reported.add(key)
            warn(str(error), KernelWarning)


races = Races()


class CpuMarker:
    """It is always reached. Asking is how the host learns so, and counts as a wait."""

    def __init__(self, queue: CpuQueue, position: runtime.Position | None) -> None:
        self.queue, self.position = queue, position

    def done(self) -> bool:
        self.wait()
        return True

    def wait(self) -> None:
        if self.position:
            self.position.finish()

    def hold(self, owner: object) -> None: ...


class CpuTimestamp(CpuMarker):
    def __init__(self, queue: CpuQueue, position: runtime.Position | None) -> None:
        super().__init__(queue, position)
        self._seconds = time.perf_counter()

    def milliseconds_until(self, later: Timestamp) -> float:
        assert isinstance(later, CpuTimestamp)
        return 1000 * (later._seconds - self._seconds)


class CpuQueue:
    """What orders another library's stream cannot be seen, so that one counts as the host."""

    handle = 1

    def __init__(self, *, is_foreign: bool = False) -> None:
        self._stream = None if is_foreign else runtime.Stream()
        self._start: CpuMarker | None = None

    @property
    def checked_stream(self) -> runtime.Stream | None:
        """Where its work is noted, if anywhere."""
        return self._stream if races.is_on else None

    def _position(self) -> runtime.Position:
        return self._stream.position() if self._stream else runtime.after_everything()

    def mark(self) -> CpuMarker:
        if races.is_on:
            return CpuMarker(self, self._position())
        self._start = start = self._start or CpuMarker(self, None)
        return start

    def timestamp(self) -> CpuTimestamp:
        return CpuTimestamp(self, self._position())

    def wait_for(self, marker: Marker) -> None:
        if not (self._stream and isinstance(marker, CpuMarker)):
            marker.wait()
        elif marker.position:
            self._stream.wait(marker.position)

    def is_capturing(self) -> bool:
        return False

    def synchronize(self) -> None:
        if races.is_on:
            self._position().finish()
