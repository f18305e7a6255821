"""Narrows a long list of kept arenas to those that a few elements point into.

Finding out what all of them hold takes time for each, and a Vector may keep one for each element.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from cuferry._data import copies
from cuferry._data.address_index import holds
from cuferry._data.arena import Arena
from cuferry._data.selection import Selection
from cuferry._schema.slots import pointers_in

MANY = 32  # kept arenas


def arenas_near(selection: Selection) -> list[Arena] | None:
    """The selection's arena, those that its pointers lead into, and the few that those keep.

    None if that is no saving. Pointers beyond the first may still lead elsewhere.
    """
    if not is_worthwhile(selection.arena, selection.count):
        return None
    selection.arena.wait(through_pointers=False)
    return arenas_behind(selection, copies.gather(selection))


def is_worthwhile(arena: Arena, count: int) -> bool:
    return len(arena.kept) >= max(MANY, count * 8)


def arenas_behind(selection: Selection, rows: NDArray[np.uint8]) -> list[Arena] | None:
    """`arenas_near`, for some of the selection's elements. `rows` has their bytes."""
    arena = selection.arena
    pointers = {p for _, words in pointers_in(selection.layout, rows) for p in words}
    found = {arena: None}
    for pointer in map(int, pointers - {0}):
        if (holder := arena if holds(arena, pointer) else arena.kept_at(pointer)) is None:
            return None
        found[holder] = None
    near = list(found)
    for holder in near:
        for other in list(holder.kept) if len(holder.kept) < MANY else ():
            if other not in found:
                found[other] = None
                near.append(other)
    return None if any(other.outgrown for other in near[1:]) else near
