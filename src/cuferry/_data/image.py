"""Arrays as relocatable images: their bytes, with each pointer as a place in the image."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from cuferry._backends import registry
from cuferry._backends.protocol import Backend, Part
from cuferry._data import copies
from cuferry._data.arena import Arena, check_memory
from cuferry._data.device import backend_of
from cuferry._data.following import pointee
from cuferry._data.moving import PIECE_BYTES, move
from cuferry._data.selection import Selection
from cuferry._errors import DeviceError
from cuferry._host.source import HostBytes
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.storage.regions import Contents, Region
from cuferry._packing.storage.relocate import Relocation
from cuferry._schema.layouts import round_up
from cuferry._schema.stored import Record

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


def store(selection: Selection, **more_facts: Any) -> Record:
    """Waits for pending work. The record's buffers are a snapshot."""
    source = selection.arena
    copy = move(selection.origin or selection, registry.host(), "device", False)
    ((block, nbytes),) = copy.arena.blocks
    data = copies.host_bytes(block.address, nbytes, copy.arena)
    regions = copy.arena.contents.regions
    offsets = [region.address - block.address for region in regions]
    relocation = Relocation(regions, [ORIGIN + offset for offset in offsets])
    end = 0
    for region, offset in zip(regions, offsets, strict=True):
        data[end:offset] = 0  # what the allocator left there is nobody else's business
        end = offset + region.nbytes
        if region.nbytes:
            relocation.shift_pointers(region, 0, data[offset:end], borrowing=False)
    contents = relocation.contents(copy.arena.contents)
    elements = {region.element: 0 for region in regions}
    numbers = {element: number for number, element in enumerate(elements, 1)}
    facts = {
        "device": source.backend.name,
        "memory": source.memory,
        "address": relocation.address(copy.address),
        "shape": copy.shape,
        "strides": copy.strides,
        "path": copy.label,
        "member": copy.key,
        "whole": copy.is_whole,
        "in_rows": copy.in_rows,
        "follow": selection.origin is not None,
        "regions": [
            (r.address, r.nbytes, numbers[r.element], r.label, bool(r.text))
            for r in contents.regions
        ],
        "hints": sorted(contents.hints),
    }
    sequences = contents.sequences.astype("<i8", order="C").reshape(-1).view(np.uint8)
    return Record(facts | more_facts, [copy.layout, *elements], [data[:end], sequences])


def open_array(record: Record) -> Selection:
    facts = record.facts
    arena = Arena(home_for(facts["device"]), check_memory(facts["memory"]))
    address = fill(arena, record).address(facts["address"])
    selection = Selection(
        arena,
        record.types[0],
        address,
        tuple(facts["shape"]),
        tuple(facts["strides"]),
        label=facts["path"],
        key=facts["member"],
        is_whole=facts["whole"],
        in_rows=facts["in_rows"],
    )
    return pointee(selection) if facts["follow"] else selection


def fill(arena: Arena, record: Record, rows_address: int = 0) -> Relocation:
    """Copies an image into an empty arena. With `rows_address`, its first region goes there."""
    data, sequences = record.buffers
    regions = [
        Region(address, nbytes, record.types[number], label, text)
        for address, nbytes, number, label, text in record.facts["regions"]
    ]
    owned = regions[1:] if rows_address else regions
    addresses = [rows_address] if rows_address else []
    if owned:
        start = owned[0].address // ORIGIN * ORIGIN  # which keeps every region's alignment
        parts = [Part(r.address - start, r.nbytes, r.label) for r in owned]
        base = arena.allocate(parts[-1].offset + parts[-1].nbytes + 1, parts)
        addresses += [base + part.offset for part in parts]
    relocation = Relocation(regions, addresses)
    for region, address in zip(regions, addresses, strict=True):
        stored = data[region.address - ORIGIN :][: region.nbytes]
        has_pointers = plan_for(region.element).root.has_pointers
        step = round_up(PIECE_BYTES, region.element.size) if has_pointers else len(stored) + 1
        for first in range(0, len(stored), step):
            piece = stored[first : first + step]
            if has_pointers:
                piece = piece.copy()  # the buffer is the caller's, and may be opened again
                relocation.shift_pointers(region, first, piece, borrowing=False)
            source = HostBytes(copies.address_of(piece), len(piece), piece)
            arena.backend.write(address + first, source, arena.memory)
    table = sequences.view("<i8").reshape(-1, 2)
    arena.contents = relocation.contents(Contents(regions, table, frozenset(record.facts["hints"])))
    return relocation
