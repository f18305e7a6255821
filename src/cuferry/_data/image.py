"""Arenas as relocatable images: their bytes, with each pointer as a place in the image."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from cuferry._backends.protocol import Backend
from cuferry._data import copies, linking, relocating
from cuferry._data.arena import Arena, check_memory
from cuferry._data.device import backend_of
from cuferry._data.linking import Unit
from cuferry._data.relocating import PIECE_BYTES, Move
from cuferry._data.repointing import make_portable
from cuferry._errors import DeviceError
from cuferry._host.source import HostBytes
from cuferry._packing.storage.regions import NO_SEQUENCES, Contents, Region
from cuferry._packing.storage.relocate import Relocation
from cuferry._schema.layouts import Layout, round_up
from cuferry._schema.slots import slots_of
from cuferry._schema.stored import Identity, Record
from cuferry._schema.symbols import without_modules

ORIGIN = 4096  # the address of an image's first byte, which keeps null apart

_moving_here = ContextVar("moving_here", default=False)


@contextlib.contextmanager
def opening_on_default_device() -> Iterator[None]:
    """Whatever is unpickled in this block forgets the device that it came from."""
    token = _moving_here.set(True)
    try:
        yield
    finally:
        _moving_here.reset(token)


def home_for(device: str) -> Backend:
    """Where something that was pickled on `device` opens."""
    if not _moving_here.get():
        # If the GPU is present but unusable, asking for the default says so in turn.
        with contextlib.suppress(DeviceError):
            return backend_of(device)
    return backend_of(None)


def store(
    units: Sequence[Unit],
    source: Arena,
    types: Sequence[Layout],
    omitted: Container[Region] = (),
) -> tuple[Record, Relocation]:
    """A snapshot of units that were waited for. `omitted` regions get a place past its end."""
    regions = [region for unit in units for region in unit.contents.regions]
    present = [region for region in regions if region not in omitted]
    relocating.refuse_unmovable_in(present)
    in_order = present + [region for region in regions if region in omitted]
    parts = relocating.lay_out(in_order)
    offsets = {id(region): part.offset for region, part in zip(in_order, parts, strict=True)}
    addresses = [ORIGIN + offsets[id(region)] for region in regions]
    relocation = Relocation.of(regions, addresses, source.backend.in_kernel_heap)
    size = max((part.offset + part.nbytes for part in parts[: len(present)]), default=0)
    data = np.zeros(size, np.uint8)
    # The staging path serves any space, and theirs may differ.
    through = source.memory if len(units) == 1 and not source.kept else "device"
    hints = {id(region): unit.contents.hints for unit in units for region in unit.contents.regions}
    for region, (offset, nbytes, _) in zip(present, parts, strict=False):
        piece = data[offset : offset + nbytes]
        source.backend.read(region.address, piece, through)
        relocation.shift_pointers(region, 0, piece, borrowing=False)
        make_portable(region, piece, hints[id(region)])

    elements = dict.fromkeys(region.element for region in regions)
    numbers = {element: number for number, element in enumerate(elements, len(types))}
    facts = {
        "device": source.backend.name,
        "regions": [
            (r.address, r.nbytes, numbers[r.element], r.label, bool(r.text))
            for r in relocating.placed(regions, addresses)
        ],
        "arenas": [_described(unit) for unit in units],
    }
    table = np.concatenate([NO_SEQUENCES, *(unit.contents.sequences for unit in units)])
    sequences = relocation.sequences(table).astype("<i8", order="C").reshape(-1).view(np.uint8)
    identities = [unit.identity or Identity() for unit in units]
    return Record(facts, [*types, *elements], [data, sequences], identities), relocation


def _described(unit: Unit) -> dict[str, Any]:
    return {
        "memory": unit.memory,
        "regions": len(unit.contents.regions),
        "sequences": len(unit.contents.sequences),
        "hints": sorted(without_modules(unit.contents.hints)),
        "kept": unit.kept,
        "vector": unit.is_vector,
        "room": unit.room,
    }


def units_in(record: Record) -> list[Unit]:
    facts, table = record.facts, record.buffers[1].view("<i8").reshape(-1, 2)
    regions = (
        Region(address, nbytes, record.types[number], label, text)
        for address, nbytes, number, label, text in facts["regions"]
    )
    if "arenas" not in facts:  # format 1 has one
        contents = Contents(list(regions), table, frozenset(facts["hints"]))
        return [Unit(contents, check_memory(facts["memory"]))]
    units = []
    for stored, identity in zip(facts["arenas"], record.identities, strict=False):
        own, table = np.split(table, [stored["sequences"]])
        own_regions = list(itertools.islice(regions, stored["regions"]))
        contents = Contents(own_regions, own.copy(), frozenset(stored["hints"]))
        memory = check_memory(stored["memory"])
        units.append(
            Unit(contents, memory, stored["kept"], identity, stored["vector"], stored["room"])
        )
    return units


def copier(record: Record) -> Callable[[list[Move], Relocation], None]:
    """What `linking.rebuild` fills the record's arenas with."""

    def copy(moves: list[Move], relocation: Relocation) -> None:
        for region, target, address in moves:
            stored = record.buffers[0][region.address - ORIGIN :][: region.nbytes]
            has_pointers = bool(slots_of(region.element))
            step = round_up(PIECE_BYTES, region.element.size) if has_pointers else len(stored) + 1
            for first in range(0, len(stored), step):
                piece = stored[first : first + step]
                if has_pointers:
                    piece = piece.copy()  # the buffer is the caller's, and may be opened again
                    relocation.shift_pointers(region, first, piece, borrowing=False)
                source = HostBytes(copies.address_of(piece), len(piece), piece)
                target.backend.write(address + first, source, target.memory)

    return copy


def open_arenas(record: Record, units: Sequence[Unit]) -> tuple[list[Arena], Relocation]:
    return linking.rebuild(units, home_for(record.facts["device"]), copier(record))
