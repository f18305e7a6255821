from collections.abc import Iterable, Sequence
from typing import TypeAlias

_Findings: TypeAlias = list[tuple[bytes, bytes]]  # each one's key and record

MOST_SHARED_BYTES: int

def cores() -> int: ...
def allocate(nbytes: int, memory: str, parts: Iterable[tuple[int, int, str]]) -> int:
    """The address, or 0 if the system refuses."""

def release(address: int) -> None: ...
def in_heap(address: int) -> bool: ...
def heap_limit() -> int: ...
def set_heap_limit(nbytes: int) -> None: ...
def trim() -> None: ...
def zero(address: int, nbytes: int) -> None: ...
def copy_runs(
    target: int, source: int, width: int, count: int, target_stride: int, source_stride: int
) -> None: ...
def mark_spare(vectors: int, element: int, count: int, stride: int) -> None: ...
def mark_written(
    target: int,
    source: int,
    width: int,
    count: int = 1,
    target_stride: int = 0,
    source_stride: int = 0,
) -> None:
    """As far as the source is. One of 0 is all written."""

class Position:
    """The work that is sure to come before a point in a stream."""

    def finish(self) -> None:
        """The host has waited for it."""

def after_everything() -> Position: ...
def races_of_transfer(site: int, name: bytes, address: int, nbytes: int, write: bool) -> _Findings:
    """`site` comes back as the record's `trace`, or as the `launch` of a later one."""

class Stream:
    def position(self) -> Position: ...
    def wait(self, position: Position) -> None: ...
    def note_copy(
        self,
        site: int,
        name: bytes,
        target: int,
        source: int,
        width: int,
        count: int = 1,
        target_stride: int = 0,
        source_stride: int = 0,
    ) -> _Findings:
        """Its races. A source of 0 lies on the host."""

class Image:
    """Units of PTX, linked. What is no PTX is a RuntimeError."""

    def __init__(self, units: Sequence[bytes]) -> None: ...
    def kernel(self, unit: int, symbol: str) -> Kernel | None: ...
    def variable(self, unit: int, symbol: str) -> int | None: ...

class Kernel:
    @property
    def max_threads(self) -> int: ...
    def synchronises_grid(self) -> bool: ...
    def launch(
        self,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        shared_bytes: int,
        parameters: bytes,
        checked: bool,
        stack: int,
        is_users: bool,
        stream: Stream | None,
        site: int,
    ) -> tuple[bytes, bytes, _Findings, _Findings]:
        """What it printed, the record of its fault if any, its findings, and its stream's races."""
