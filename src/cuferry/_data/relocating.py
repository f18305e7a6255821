"""Copies regions to new addresses, on any device, and shifts the pointers in them."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from cuferry._backends.protocol import BLOCK_ALIGNMENT, Part
from cuferry._data import copies
from cuferry._data.arena import Arena
from cuferry._data.download import movable_node
from cuferry._data.kernels import Job, NeedsHost, is_small
from cuferry._errors import DataError
from cuferry._host.source import HostBytes
from cuferry._packing.plan.node import Kind, Node
from cuferry._packing.storage.regions import Region
from cuferry._packing.storage.relocate import Relocation
from cuferry._schema.layouts import Layout, round_up
from cuferry._schema.slots import slots_of

PIECE_BYTES = 32 << 20  # of host memory that a copy through the host takes


class Move(NamedTuple):
    region: Region
    target: Arena
    address: int


def refuse_unmovable(layout: Layout) -> None:
    def check(node: Node) -> None:
        if node.kind == Kind.OPAQUE:
            raise DataError(node.refusal)
        if node.kind != Kind.POINTER:
            for part in node.members or ([node.element] if node.element else []):
                check(part)

    check(movable_node(layout))


def refuse_unmovable_in(regions: Sequence[Region]) -> None:
    for element in {region.element for region in regions if region.nbytes}:
        refuse_unmovable(element)


def lay_out(regions: Sequence[Region]) -> list[Part]:
    """A byte apart, and at congruent addresses, which keep whatever alignment the elements had."""
    parts, end = [], 0
    for region in regions:
        offset = round_up(end, BLOCK_ALIGNMENT) + region.address % BLOCK_ALIGNMENT
        parts.append(Part(offset, region.nbytes, region.label))
        end = offset + region.nbytes + 1
    return parts


def allocate_for(arena: Arena, regions: Sequence[Region], oversubscribe: bool = False) -> list[int]:
    """Their addresses in one new block."""
    if not (parts := lay_out(regions)):
        return []
    base = arena.allocate(parts[-1].offset + parts[-1].nbytes + 1, parts, False, oversubscribe)
    return [base + part.offset for part in parts]


def placed(regions: Sequence[Region], addresses: Sequence[int]) -> list[Region]:
    return [r._replace(address=new) for r, new in zip(regions, addresses, strict=True)]


def reader_of(source: Arena) -> Arena:
    """What to read its closure through. The staging path serves any space, and they may differ."""
    return Arena(source.backend, "device") if source.kept else source


def copy_all(
    source: Arena, moves: Sequence[Move], relocation: Relocation, *, borrowing: bool = False
) -> None:
    """Returns when it is done. All targets are on one device."""
    if not moves:
        return
    backend = moves[0].target.backend
    by_kernel, by_host = [], []
    try:
        for move in moves:
            if not slots_of(move.region.element):
                copy_bytes(source, *move)
            elif backend is source.backend and not is_small(move.region.nbytes):
                by_kernel.append(move)
            else:
                by_host.append(move)
        if by_kernel and not _copy_by_kernel(source, by_kernel, relocation, borrowing):
            by_host += by_kernel
        for move in by_host:
            copy_shifting(source, *move, relocation, borrowing=borrowing)
    finally:
        backend.service_queue.synchronize()


def _copy_by_kernel(
    source: Arena, moves: list[Move], relocation: Relocation, borrowing: bool
) -> bool:
    """False if a pointer leads astray."""
    with contextlib.suppress(NeedsHost), Job(source.backend) as job:
        job.keep(moves)
        shifts = job.put(relocation.table), len(relocation.table)
        for region, target, address in moves:
            copy_bytes(source, region, target, address)
            size = region.element.size
            for slot in slots_of(region.element):
                pointers = job.pointers(address, size, region.nbytes // size, slot.places)
                job.launch(
                    "shift_pointers", pointers.items, pointers, shifts, borrowing, job.status
                )
        job.accepted()
        return True
    return False


def copy_shifting(
    source: Arena,
    region: Region,
    target: Arena,
    address: int,
    shift: Relocation,
    *,
    borrowing: bool,
) -> None:
    """Through the host."""
    step = round_up(PIECE_BYTES, region.element.size)
    for first in range(0, region.nbytes, step):
        data = copies.read(source, region.address + first, min(step, region.nbytes - first))
        shift.shift_pointers(region, first, data, borrowing=borrowing)
        target.backend.write(address + first, HostBytes.of(data), target.memory)
    if source.backend is target.backend:
        target.backend.mark_written(address, region.nbytes, like=region.address)


def copy_bytes(source: Arena, region: Region, target: Arena, address: int) -> None:
    """Within one device the copy is left on the service queue."""
    start, nbytes = region.address, region.nbytes
    if source.backend is target.backend:
        target.backend.copy(address, start, nbytes, target.backend.service_queue)
    elif nbytes and source.backend.is_host:
        target.backend.write(address, HostBytes(start, nbytes), target.memory)
    elif nbytes and target.backend.is_host:
        source.backend.read(start, copies.host_bytes(address, nbytes), source.memory)
    else:
        for first in range(0, nbytes, PIECE_BYTES):
            data = copies.read(source, start + first, min(PIECE_BYTES, nbytes - first))
            target.backend.write(address + first, HostBytes.of(data), target.memory)
