"""Narrows a long list of kept arenas to those that a few elements point into.

Finding out what all of them hold takes time for each, and a Vector may keep one for each element.
"""

from __future__ import annotations

import bisect
import weakref

import numpy as np

from cuferry._data import copies
from cuferry._data.arena import Arena
from cuferry._data.selection import Selection
from cuferry._schema.slots import slots_of

MANY = 32  # kept arenas


class _Index:
    """Where the regions of an arena's kept ones start. It holds none of them, and may be stale."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._arenas: dict[int, weakref.ref[Arena]] = {}
        self._listed: set[weakref.ref[Arena]] = set()

    def find(self, address: int, kept: set[Arena]) -> Arena | None:
        index = bisect.bisect(self._starts, address) - 1
        arena = self._arenas[self._starts[index]]() if index >= 0 else None
        return arena if arena is not None and arena in kept and _holds(arena, address) else None

    def extend(self, kept: set[Arena]) -> None:
        current = set(map(weakref.ref, list(kept)))
        if not self._listed <= current:
            self._starts, self._arenas, self._listed = [], {}, set()
        for reference in current - self._listed:
            arena = reference()
            for region in arena.contents.regions if arena is not None else ():
                if self._arenas.setdefault(region.address, reference) is reference:
                    self._starts.append(region.address)
        self._starts.sort()
        self._listed = current


# One is taken out while it is in use, since other threads may read the same array.
_indices: weakref.WeakKeyDictionary[Arena, _Index] = weakref.WeakKeyDictionary()


def _holds(arena: Arena, address: int) -> bool:
    return any(0 <= address - r.address <= r.nbytes for r in arena.contents.regions)


def arenas_near(selection: Selection) -> list[Arena] | None:
    """The selection's arena, those that its pointers lead into, and the few that those keep.

    None if that is no saving. Pointers beyond the first may still lead elsewhere.
    """
    arena = selection.arena
    if len(arena.kept) < MANY or selection.count * 8 > len(arena.kept):
        return None
    arena.wait(through_pointers=False)
    rows, index = copies.gather(selection), _indices.pop(arena, None) or _Index()
    offsets = [place[0] for slot in slots_of(selection.layout) for place in slot.places]
    pointers = {p for at in offsets for p in rows[:, at : at + 8].copy().view(np.int64).flat}
    found = {arena: None}
    try:
        for pointer in map(int, pointers - {0}):
            if _holds(arena, pointer):
                continue
            if (holder := index.find(pointer, arena.kept)) is None:
                index.extend(arena.kept)
            if (holder := holder or index.find(pointer, arena.kept)) is None:
                return None
            found[holder] = None
    finally:
        _indices[arena] = index
    near = list(found)
    for holder in near:
        for other in list(holder.kept) if len(holder.kept) < MANY else ():
            if other not in found:
                found[other] = None
                near.append(other)
    return None if any(other.outgrown for other in near[1:]) else near
