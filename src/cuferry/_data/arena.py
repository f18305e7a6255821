"""Memory with an owner: what it holds, what it keeps alive, and the work pending on it."""

from __future__ import annotations

import bisect
import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, get_args

from numpy.typing import NDArray

from cuferry._backends.protocol import Memory, Queue
from cuferry._data import capturing
from cuferry._data.address_index import AddressIndex
from cuferry._data.allocations import Allocations
from cuferry._errors import ArgumentError
from cuferry._packing.storage.regions import Contents, Region, merge
from cuferry._schema.layouts import Layout
from cuferry._schema.stored import Identity
from cuferry._schema.symbols import Symbols

MEMORIES: tuple[Memory, ...] = get_args(Memory)
_HOST_ACCESS = "a download, or any other access to device data by the host,"

# Memory that Vectors have moved out of, for as long as something keeps it.
_outgrown: weakref.WeakSet[Arena] = weakref.WeakSet()


def check_memory(memory: object) -> Memory:
    for known in MEMORIES:
        if memory == known:
            return known
    raise ArgumentError(f'memory must be "device", "managed" or "pinned", not {memory!r}.')


class Arena(Allocations):
    """The allocations of one upload, or memory that `owner` holds."""

    kept: set[Arena]
    in_foreign_graph = False
    is_changeable = False  # whether the elements that it leads to may move or change in number
    was_told_to_keep = False
    symbols: Symbols | None = None  # of the module that can follow its pointers to code
    _index: AddressIndex[Arena] | None = None
    _merged: tuple[Sequence[Contents], Contents] = (), Contents()

    def allocate_rows(
        self,
        element: Layout,
        count: int,
        label: str,
        oversubscribe: bool = False,
        queue: Queue | None = None,
    ) -> int:
        """Uninitialised elements as the whole contents of an empty arena."""
        nbytes = count * element.size
        address = self.allocate(nbytes, ((0, nbytes, label),), False, oversubscribe, queue)
        self.describe_later(lambda: Contents([Region(address, nbytes, element, label)]))
        return address

    @functools.cached_property
    def identity(self) -> Identity:
        return Identity()

    def disown_rows(self) -> None:
        """Its rows were copied elsewhere, so from now on pointers may lead only to its pools."""
        self.contents = replace(self.contents, regions=self.contents.regions[1:])

    def reachable_contents(self, near: list[Arena] | None = None) -> Contents:
        """Everything that a pointer in this arena may lead to, or just the arenas of `near`."""
        arenas = near or self.reachable()
        for arena in arenas:
            arena.refresh()
        parts = [arena.contents for arena in arenas]
        if near:
            return merge(parts)
        known, merged = self._merged
        if len(known) != len(parts) or any(a is not b for a, b in zip(known, parts, strict=True)):
            merged = merge(parts)
            self._merged = parts, merged
        return merged

    def refresh(self) -> None:
        """Brings what is known of the contents up to date, if it `is_changeable`."""

    def keep(self, others: Iterable[Arena]) -> None:
        """Keeping a Vector again says that the pointers to its earlier memory are replaced."""
        forget_outgrown(self.kept)
        for other in others:
            self.add_kept(other)
        self.was_told_to_keep = True

    def share_with_graphs(self, other: Arena) -> None:
        """Another library's graph that uses this memory will reach `other` too, at any time."""
        for arena in other.closure() if self.in_foreign_graph else ():
            arena.in_foreign_graph = arena.exported = True
            arena.partner = arena.partner or self.partner

    def add_kept(self, other: Arena) -> None:
        if other is not self:
            self.kept.add(other)
            self.share_with_graphs(other)
            if self._index is not None:
                self._index.add(other)

    def kept_at(self, address: int) -> Arena | None:
        """The arena that holds the address, of those that this one keeps itself."""
        found = self._index and self._index.find(address)
        if found not in self.kept:  # `kept` may have been replaced
            self._index = index = AddressIndex(list(self.kept))
            found = index.find(address)
        return found

    def mark_outgrown(self) -> None:
        self.outgrown = True
        _outgrown.add(self)

    def holders(self, near: list[Arena] | None = None) -> Callable[[int], Arena]:
        """A look-up of the arena, this one or a kept one, that a checked pointer leads into."""
        if not self.kept:
            return lambda address: self
        everywhere = (
            (region.address, region.address + region.nbytes, arena)
            for arena in near or self.closure()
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

    def wait(self, near: list[Arena] | None = None, *, through_pointers: bool = True) -> None:
        """Returns when the host may read and write this memory."""
        capturing.refuse(_HOST_ACCESS, self.backend)
        with_others = not capturing.is_binding()  # whose streams may be capturing
        for arena in (near or self.closure()) if through_pointers else [self]:
            if arena.exported and with_others:
                arena.backend.synchronize()
            for marker in arena.pending():
                marker.wait()
            if arena.partner and with_others:
                arena.partner().mark().wait()

    def read_into(self, address: int, out: NDArray[Any]) -> None:
        """Waits for pending work, and fills the contiguous `out`."""
        capturing.refuse(_HOST_ACCESS, self.backend)
        if self.exported or self.partner:
            self.wait(through_pointers=False)
        self.backend.read(address, out, self.memory, self.pending())


def forget_outgrown(arenas: set[Arena]) -> None:
    fewer = list(_outgrown) if len(_outgrown) < len(arenas) else list(arenas)
    arenas.difference_update(arena for arena in fewer if arena.outgrown)
