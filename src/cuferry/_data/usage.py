"""`memory_stats` and `trim`."""

from __future__ import annotations

from dataclasses import astuple, dataclass

from cuferry._backends import registry
from cuferry._backends.protocol import Memory
from cuferry._data import capturing
from cuferry._data.allocations import live_blocks, release_exported
from cuferry._data.arena import MEMORIES
from cuferry._host import pages


@dataclass(frozen=True)
class MemoryUse:
    allocations: int
    bytes: int
    pooled_bytes: int  # free, and kept for reuse


@dataclass(frozen=True)
class MemoryStats(MemoryUse):
    """The totals, and the same figures for each memory space."""

    device: MemoryUse
    managed: MemoryUse
    pinned: MemoryUse
    host: MemoryUse  # no array lives there, so it has only the spare buffers of transfers


def memory_stats() -> MemoryStats:
    """What arrays and vectors hold now, and what is kept for reuse, over all devices."""
    backends = registry.started()

    def use(memory: Memory) -> MemoryUse:
        return MemoryUse(*live_blocks(memory), sum(b.pooled_bytes(memory) for b in backends))

    spare = pages.spare_bytes() + sum(backend.spare_host_bytes() for backend in backends)
    parts = [*map(use, MEMORIES), MemoryUse(0, 0, spare)]
    allocations, nbytes, pooled = map(sum, zip(*map(astuple, parts), strict=True))
    return MemoryStats(allocations, nbytes, pooled, *parts)


def trim() -> None:
    """Returns pooled memory to the system, after the work that is pending on it."""
    for backend in registry.started():
        capturing.refuse("trim", backend)
    release_exported()
    for backend in registry.started():
        backend.trim()
    pages.trim()
