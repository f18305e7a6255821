"""Memory with an owner: what it holds, what it keeps alive, and the work pending on it."""

from __future__ import annotations

import bisect
import collections
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import get_args

from cuferry._backends import registry
from cuferry._backends.protocol import Backend, Block, Memory, Part
from cuferry._data.ordering import TrackedMemory
from cuferry._errors import ArgumentError
from cuferry._host import pages
from cuferry._packing.storage.regions import Contents, Region, merge
from cuferry._schema.layouts import Layout

MEMORIES: tuple[Memory, ...] = get_args(Memory)

# Changed by single dict and deque operations, which are safe in a destructor.
_live_blocks: dict[int, tuple[Memory, int]] = {}
_exported_and_dropped: collections.deque[tuple[Backend, list[Block]]] = collections.deque()
_NOTHING = Contents()
_block_numbers = itertools.count()


def check_memory(memory: object) -> Memory:
    for known in MEMORIES:
        if memory == known:
            return known
    raise ArgumentError(f'memory must be "device", "managed" or "pinned", not {memory!r}.')


class Arena(TrackedMemory):
    """The allocations of one upload, or memory that `owner` holds."""

    kept: set[Arena]
    is_changeable = False  # whether the elements that it leads to may move or change in number

    def __init__(self, backend: Backend, memory: Memory, owner: object = None) -> None:
        self.blocks: dict[int, tuple[Block, int]] = {}
        self.backend, self.memory, self.owner = backend, memory, owner
        self.contents = _NOTHING
        self.read_only = False
        self.exported = False  # other libraries may use it without our knowing
        # Host copies of rows by address and size, each with the `row_writes` that it reflects.
        self.cached_rows: dict[tuple[int, int], tuple[int, bytes]] = {}
        self._merged: tuple[list[Contents], Contents] = [], self.contents

    def allocate(
        self,
        nbytes: int,
        parts: Sequence[Part],
        *,
        exact: bool = False,
        oversubscribe: bool = False,
    ) -> int:
        if _exported_and_dropped:
            release_exported()
        nbytes = max(nbytes, 1)
        block = self.backend.allocate(
            nbytes, self.memory, parts, exact=exact, oversubscribe=oversubscribe
        )
        number = next(_block_numbers)
        self.blocks[number], _live_blocks[number] = (block, nbytes), (self.memory, nbytes)
        return block.address

    def allocate_rows(
        self, element: Layout, count: int, label: str, oversubscribe: bool = False
    ) -> int:
        """Uninitialised elements as the whole contents of an empty arena."""
        nbytes = count * element.size
        address = self.allocate(nbytes, [Part(0, nbytes, label)], oversubscribe=oversubscribe)
        self.contents = Contents([Region(address, nbytes, element, label)])
        return address

    def disown_rows(self) -> None:
        """Its rows were copied elsewhere, so from now on pointers may lead only to its pools."""
        self.contents = replace(self.contents, regions=self.contents.regions[1:])

    def __del__(
        self,
        # Bound now, since module globals may be gone when the interpreter exits.
        forget: Callable[[int], object] = _live_blocks.pop,
        postpone: Callable[[tuple[Backend, list[Block]]], None] = _exported_and_dropped.append,
    ) -> None:
        pending = self.pending()
        blocks = [block for block, _ in self.blocks.values()]
        for number in self.blocks:
            forget(number)
        if self.owner is not None and pending:
            self.backend.hold(self.owner, pending)
        if self.exported and blocks:
            postpone((self.backend, blocks))
            return
        for block in blocks:
            self.backend.release(block, pending)

    def reachable_contents(self) -> Contents:
        """Everything that a pointer in this arena may lead to."""
        arenas = self.reachable()
        for arena in arenas:
            arena.refresh()
        parts = [arena.contents for arena in arenas]
        known, merged = self._merged
        if len(known) != len(parts) or any(a is not b for a, b in zip(known, parts, strict=True)):
            merged = merge(parts)
            self._merged = parts, merged
        return merged

    def refresh(self) -> None:
        """Brings what is known of the contents up to date, if it `is_changeable`."""

    def keep(self, others: Iterable[Arena]) -> None:
        """Keeping a Vector again says that the pointers to its earlier memory are replaced."""
        self.kept = {arena for arena in self.kept if not arena.outgrown}.union(others) - {self}

    def holders(self) -> Callable[[int], Arena]:
        """A look-up of the arena, this one or a kept one, that a checked pointer leads into."""
        if not self.kept:
            return lambda address: self
        everywhere = (
            (region.address, region.address + region.nbytes, arena)
            for arena in self.closure()
            for region in arena.contents.regions
        )
        spans = [(0, 0, self)]
        for span in sorted(everywhere, key=itemgetter(0)):
            if span[1] > spans[-1][1]:  # borrowed arrays may lie within each other
                spans.append(span)

        def holder_of(address: int) -> Arena:
            _, stop, arena = spans[bisect.bisect(spans, address, key=itemgetter(0)) - 1]
            return arena if address < stop else self

        return holder_of

    def wait(self, *, through_pointers: bool = True) -> None:
        """Returns when the host may read and write this memory."""
        for arena in self.closure() if through_pointers else [self]:
            if arena.exported:
                arena.backend.synchronize()
            for marker in arena.pending():
                marker.wait()
            if arena.partner:
                arena.partner().mark().wait()


def release_exported() -> None:
    """Another library's kernels may still use exported memory, so its reuse waits for them all."""
    while _exported_and_dropped:
        try:
            backend, blocks = _exported_and_dropped.popleft()
        except IndexError:  # another thread took it
            return
        try:
            backend.synchronize()
        except BaseException:
            _exported_and_dropped.append((backend, blocks))
            raise
        for block in blocks:
            backend.release(block, ())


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


def memory_stats() -> MemoryStats:
    """The allocations that arrays and vectors hold now, over all devices."""
    live = _live_blocks.copy().values()

    def use(memories: Iterable[Memory]) -> tuple[int, int, int]:
        sizes = [nbytes for memory, nbytes in live if memory in memories]
        pooled = sum(b.pooled_bytes(memory) for b in registry.started() for memory in memories)
        return len(sizes), sum(sizes), pooled

    return MemoryStats(*use(MEMORIES), *(MemoryUse(*use([memory])) for memory in MEMORIES))


def trim() -> None:
    """Returns pooled memory to the system, after the work that is pending on it."""
    release_exported()
    pages.trim()
    for backend in registry.started():
        backend.trim()
