from collections.abc import Iterable

MOST_SHARED_BYTES: int

def cores() -> int: ...
def allocate(nbytes: int, memory: str, parts: Iterable[tuple[int, int, str]]) -> int:
    """The address, or 0 if the system refuses."""

def release(address: int) -> None: ...
def in_heap(address: int) -> bool: ...
def trim() -> None: ...
def zero(address: int, nbytes: int) -> None: ...
def copy_runs(
    target: int, source: int, width: int, count: int, target_stride: int, source_stride: int
) -> None: ...
def max_threads(entry: int, parameters: bytes) -> int: ...
def launch(
    entry: int,
    grid: tuple[int, int, int],
    block: tuple[int, int, int],
    shared_bytes: int,
    parameters: bytes,
) -> tuple[bytes, bytes]:
    """What the kernel printed, and the record of its fault; either may be empty."""
