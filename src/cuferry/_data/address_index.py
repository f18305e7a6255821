"""Finds which of many arenas holds an address."""

from __future__ import annotations

import bisect
import weakref
from collections.abc import Iterable
from typing import Generic, TypeVar

from cuferry._data.allocations import Allocations

_Arena = TypeVar("_Arena", bound=Allocations)


def holds(arena: Allocations, address: int) -> bool:
    return any(0 <= address - r.address <= r.nbytes for r in arena.contents.regions)


class AddressIndex(Generic[_Arena]):
    """It keeps no arena alive. Threads may add and find at once."""

    def __init__(self, arenas: Iterable[_Arena]) -> None:
        self._arenas = {r.address: weakref.ref(a) for a in arenas for r in a.contents.regions}
        self._starts = sorted(self._arenas)

    def add(self, arena: _Arena) -> None:
        for region in arena.contents.regions:
            is_new = region.address not in self._arenas
            self._arenas[region.address] = weakref.ref(arena)
            if is_new:
                bisect.insort(self._starts, region.address)

    def find(self, address: int) -> _Arena | None:
        """It may miss one that lies within another, or where a freed one lay."""
        index = bisect.bisect(self._starts, address) - 1
        arena = self._arenas[self._starts[index]]() if index >= 0 else None
        return arena if arena is not None and holds(arena, address) else None
