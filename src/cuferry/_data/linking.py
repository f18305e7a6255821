"""Copies of arenas that point into each other, for pickle and `copy.deepcopy`.

Each object is copied with all that it reaches, and names each arena by its identity. Pickle and
`deepcopy` give one `Shared` for each identity, so objects that are opened together meet there.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cuferry._backends.protocol import Backend, Memory
from cuferry._data import relocating
from cuferry._data.arena import Arena
from cuferry._data.moving import rows_first
from cuferry._data.relocating import Move
from cuferry._data.vector_header import VectorHeader
from cuferry._packing.storage.regions import Contents, Region, merge
from cuferry._packing.storage.relocate import Relocation
from cuferry._schema.layouts import Span
from cuferry._schema.slots import code_slots_of, slots_of
from cuferry._schema.stored import Identity, Shared


@dataclass
class Unit:
    """What becomes one arena."""

    contents: Contents
    memory: Memory
    kept: list[int] = field(default_factory=list)  # other units
    identity: Identity | Shared | None = None
    is_vector: bool = False  # the `cf::vector` of a Vector, as opposed to its elements
    room: int = 0  # the bytes of its one region, if only their start is copied

    @property
    def regions(self) -> list[Region]:
        """With their full sizes."""
        regions = self.contents.regions
        return [regions[0]._replace(nbytes=self.room)] if self.room else regions


@dataclass
class Opened:
    """What a `Shared` holds."""

    arena: Arena | None = None
    is_linked: bool = False  # by pointers, from or to another arena
    waiting: list[Callable[[Arena], None]] = field(default_factory=list)


def opened(identity: Identity | Shared | None) -> Opened:
    if not isinstance(identity, Shared):  # `copy.copy` passes the identity itself
        return Opened()
    identity.value = found = identity.value or Opened()
    return found


def when_linked(identity: Identity | Shared | None, action: Callable[[Arena], None]) -> None:
    """Calls `action` with the arena's copy, now or later, if pointers tie that to another."""
    shared = opened(identity)
    if shared.arena is not None and shared.is_linked:
        action(shared.arena)
    else:
        shared.waiting.append(action)


def units_of(*roots: Arena) -> tuple[list[Unit], dict[Arena, int]]:
    """All that the roots reach, starting with them, and each arena's unit. It waits for them."""
    arenas = list(dict.fromkeys([*roots, *(a for root in roots for a in root.reachable())]))
    for arena in arenas:
        arena.wait(through_pointers=False)
        arena.refresh()
    groups = _overlapping(arenas)
    numbers = {arena: number for number, group in enumerate(groups) for arena in group}
    units = []
    for number, (first, *others) in enumerate(groups):
        kept = sorted({numbers[a] for arena in (first, *others) for a in arena.kept} - {number})
        unit = Unit(first.contents, first.memory, kept)
        if others:
            contents = merge(arena.contents for arena in (first, *others))
            unit.contents = replace(contents, regions=rows_first(first, contents.regions))
        else:
            unit.identity, unit.is_vector = first.identity, isinstance(first, VectorHeader)
        units.append(unit)
    return units, numbers


def _overlapping(arenas: list[Arena]) -> list[list[Arena]]:
    """Other libraries' arrays may be views of the same memory, which is copied once."""
    leaders = list(range(len(arenas)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    spans = sorted(
        (region.address, region.address + max(region.nbytes, 1), index)
        for index, arena in enumerate(arenas)
        for region in arena.contents.regions
    )
    end = last = 0
    for start, stop, index in spans:
        if start < end:
            low, high = sorted((leader(index), leader(last)))
            leaders[high] = low
        end, last = max(end, stop), index
    groups: dict[int, list[Arena]] = {}
    for index, arena in enumerate(arenas):
        groups.setdefault(leader(index), []).append(arena)
    return list(groups.values())


def rebuild(
    units: Sequence[Unit],
    backend: Backend,
    copy: Callable[[list[Move], Relocation], Any],
    given: tuple[Arena, list[int]] | None = None,
    in_heap: Callable[[int], bool] | None = None,
) -> tuple[list[Arena], Relocation]:
    """An arena for each unit: the one that was opened for its identity, or one that `copy` fills.

    `given` is an existing arena and addresses for the first unit, whose owner describes it.
    """
    shared = [opened(unit.identity) for unit in units]
    arenas, places, new = [], [], []
    for number, (unit, known) in enumerate(zip(units, shared, strict=True)):
        if given and not number:
            arena, addresses = given
        elif known.arena is not None and _fits(known.arena, unit, backend):
            arena, addresses = known.arena, [r.address for r in known.arena.contents.regions]
        else:
            arena, addresses = _allocate(unit, backend)
            new.append(number)
        arenas.append(arena)
        places.append(addresses)
    regions = [region for unit in units for region in unit.contents.regions]
    relocation = Relocation.of(regions, [at for addresses in places for at in addresses], in_heap)
    copy(
        [
            Move(region, arenas[number], address)
            for number in [0] * bool(given) + new
            for region, address in zip(units[number].contents.regions, places[number], strict=True)
        ],
        relocation,
    )
    for number in new:
        unit, arena = units[number], arenas[number]
        sequences = relocation.sequences(unit.contents.sequences)
        regions = relocating.placed(unit.regions, places[number])
        arena.contents = Contents(regions, sequences, unit.contents.hints)
        arena.kept = {arenas[other] for other in unit.kept}
    for number in new:
        if isinstance(header := arenas[number], VectorHeader):
            header.adopt_copy()
    for arena, known in zip(arenas, shared, strict=True):
        known.arena, known.is_linked = arena, known.is_linked or len(units) > 1
    for arena, known in zip(arenas, shared, strict=True):
        while known.is_linked and known.waiting:
            known.waiting.pop()(arena)
    return arenas, relocation


def _fits(arena: Arena, unit: Unit, backend: Backend) -> bool:
    """It may not if one Pickler was used again after the original changed."""
    sizes = [region.nbytes for region in arena.contents.regions]
    return arena.backend is backend and sizes == [region.nbytes for region in unit.regions]


def _allocate(unit: Unit, backend: Backend) -> tuple[Arena, list[int]]:
    if unit.is_vector:
        ((_, _, layout, *_),) = unit.regions
        assert isinstance(layout, Span)
        header = VectorHeader(backend, layout.element)
        return header, [header.select().address]
    arena = Arena(backend, unit.memory)
    addresses = relocating.allocate_for(arena, unit.regions)
    element = unit.regions[0].element if unit.room else None
    if element and (slots_of(element) or code_slots_of(element)):  # no stray pointers in spare room
        backend.zero(addresses[0], unit.room, backend.service_queue)
        backend.service_queue.synchronize()
    return arena, addresses
