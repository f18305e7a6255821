"""An array's pickle and `copy.deepcopy`, which keep its links to what is copied along with it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from cuferry._backends import registry
from cuferry._data import image, linking, reach, relocating
from cuferry._data.arena import Arena
from cuferry._data.following import pointee
from cuferry._data.linking import Unit
from cuferry._data.moving import move
from cuferry._data.selection import Selection
from cuferry._schema.slots import slots_of
from cuferry._schema.stored import Identity, Record, Shared

# Is given the copy. If that is of a part, it is given it again once its whole has been copied.
Receiver: TypeAlias = Callable[[Selection], None]


class _Place(NamedTuple):
    """Of a part within its arena."""

    region: int
    offset: int
    strides: tuple[int, ...]
    is_in_rows: bool


def _is_copied_alone(selection: Selection) -> bool:
    """Whether it is a part that is copied without the rest of its arena."""
    arena = selection.arena
    if selection.is_whole:
        return False
    if not (slots_of(selection.layout) and arena.kept):
        return True
    return not arena.was_told_to_keep and reach.pieces_for(selection) is not None


def _units_of(selection: Selection) -> list[Unit]:
    relocating.refuse_unmovable(selection.layout)
    arena = selection.arena
    if slots_of(selection.layout):
        return linking.units_of(arena)[0]
    arena.wait(through_pointers=False)
    return [Unit(arena.contents, arena.memory, identity=arena.identity)]


def _place_of(part: Selection) -> _Place | None:
    for number, region in enumerate(part.arena.contents.regions):
        if 0 <= (offset := part.address - region.address) <= region.nbytes:
            return _Place(number, offset, part.strides, part.in_rows)
    return None


def _deliver(
    found: Selection,
    follow: bool,
    receive: Receiver,
    identity: Identity | Shared | None = None,
    place: _Place | None = None,
) -> None:
    def rejoin(arena: Arena) -> None:
        assert place is not None
        address = arena.contents.regions[place.region].address + place.offset
        part = found.derive(arena=arena, address=address, strides=tuple(place.strides))
        part.in_rows = place.is_in_rows
        _deliver(part, follow, receive)

    receive(pointee(found) if follow else found)
    if place is not None:
        linking.when_linked(identity, rejoin)


def deep_copy(selection: Selection, memo: dict[int, Any], receive: Receiver) -> None:
    source, follow = selection.origin or selection, selection.origin is not None
    arena = source.arena
    if _is_copied_alone(source):
        found = move(source, arena.backend, arena.memory, False)
        _deliver(found, follow, receive, copy.deepcopy(arena.identity, memo), _place_of(source))
        return
    units = _units_of(source)
    for unit in units:
        relocating.refuse_unmovable_in(unit.contents.regions)
        unit.identity = copy.deepcopy(unit.identity, memo)
    fill = partial(relocating.copy_all, relocating.reader_of(arena))
    in_heap = arena.backend.in_kernel_heap
    arenas, relocation = linking.rebuild(units, arena.backend, fill, in_heap=in_heap)
    address = relocation.address(source.address)
    _deliver(replace(source, arena=arenas[0], address=address, header=None), follow, receive)


def store(selection: Selection) -> Record:
    """Waits for pending work. The record's buffers are a snapshot."""
    source = stored = selection.origin or selection
    arena, place = source.arena, None
    if _is_copied_alone(source):
        stored, place = move(source, registry.host(), "device", False), _place_of(source)
        units = [Unit(stored.arena.contents, arena.memory)]
    else:
        units = _units_of(source)
    record, relocation = image.store(units, stored.arena, [stored.layout])
    facts = {
        "device": arena.backend.name,
        "address": relocation.address(stored.address),
        "shape": stored.shape,
        "strides": stored.strides,
        "path": stored.label,
        "member": stored.key,
        "whole": stored.is_whole,
        "in_rows": stored.in_rows,
        "follow": selection.origin is not None,
        "part": place,
    }
    identities = [*record.identities, arena.identity] if place else record.identities
    return record._replace(facts=record.facts | facts, identities=identities)


def open_array(record: Record, receive: Receiver) -> None:
    facts = record.facts
    arenas, relocation = image.open_arenas(record, image.units_in(record))
    found = Selection(
        arenas[0],
        record.types[0],
        relocation.address(facts["address"]),
        tuple(facts["shape"]),
        tuple(facts["strides"]),
        label=facts["path"],
        key=facts["member"],
        is_whole=facts["whole"],
        in_rows=facts["in_rows"],
    )
    if place := facts.get("part"):
        _deliver(found, facts["follow"], receive, record.identities[-1], _Place(*place))
    else:
        _deliver(found, facts["follow"], receive)
