"""Deep copies between devices and memory spaces, with no trip through Python objects."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cuferry._backends.protocol import Backend, Memory, Part, Queue
from cuferry._data import copies, gathering, plain, reach, relocating
from cuferry._data.arena import Arena
from cuferry._data.following import pointee
from cuferry._data.kernels import Job, Runs, is_small, word_for
from cuferry._data.reach import Pieces
from cuferry._data.relocating import Move
from cuferry._data.selection import Selection
from cuferry._host.source import HostBytes
from cuferry._packing.storage.regions import Contents, Region
from cuferry._packing.storage.relocate import Relocation
from cuferry._schema.slots import slots_of

_FEW_COPIES = 64  # beyond which one kernel, or one transfer, is quicker


def move(
    selection: Selection,
    backend: Backend,
    memory: Memory,
    oversubscribe: bool,
    queue: Queue | None = None,
) -> Selection:
    """A copy that can be left pending goes on `queue`; any other is complete on return."""
    if selection.origin is not None:
        return pointee(move(selection.origin, backend, memory, oversubscribe))
    relocating.refuse_unmovable(selection.layout)
    if not slots_of(selection.layout):
        return _move_flat(selection, backend, memory, oversubscribe, queue or backend.default_queue)
    source = selection.arena
    for with_gaps in (False, True):
        if (found := reach.pieces_for(selection, with_gaps=with_gaps)) is None:
            break
        copy = _move_pieces(selection, *found, Arena(backend, memory), oversubscribe)
        if copy is not None:
            return copy
    source.wait()
    contents = source.reachable_contents()
    relocating.refuse_unmovable_in(contents.regions)
    contents = replace(contents, regions=rows_first(source, contents.regions))
    arena, relocation = copy_regions(source, contents, backend, memory, oversubscribe=oversubscribe)
    address = relocation.address(selection.address)
    return replace(selection, arena=arena, address=address, header=None, holds_keys=False)


def rows_first(arena: Arena, regions: list[Region]) -> list[Region]:
    """Merged regions, starting with the one that holds the arena's rows."""
    first = arena.contents.regions[0].address
    rows = next(r for r in reversed(regions) if 0 <= first - r.address <= r.nbytes)
    return [rows, *(region for region in regions if region is not rows)]


def _move_flat(
    source: Selection, backend: Backend, memory: Memory, oversubscribe: bool, queue: Queue
) -> Selection:
    """Elements that lead nowhere need only their own bytes."""
    target = plain.allocate(backend, memory, source.layout, source.shape, None, oversubscribe)
    arena, nbytes = target.arena, source.count * source.layout.size
    arena.contents.hints, target.key = source.arena.contents.hints, source.key
    is_local = backend is source.arena.backend
    if is_local and (backend.is_host or is_small(nbytes) or copies.is_one_copy(target, source)):
        copies.copy_elements(target, source, queue)
        return target
    source.arena.wait(through_pointers=False)
    if is_local:
        with Job(backend) as job:
            job.keep(target)
            runs = gathering.locate(job, source, gathering.EVERYTHING)
            gathering.gather(job, source, runs, target.address)
    elif source.is_contiguous:
        region = Region(source.address, nbytes, source.layout, "")
        relocating.copy_bytes(source.arena, region, arena, target.address)
    else:
        copies.scatter(target, copies.gather(source))
    return target


def copy_regions(
    source: Arena,
    contents: Contents,
    backend: Backend,
    memory: Memory,
    *,
    separate: bool = False,
    oversubscribe: bool = False,
) -> tuple[Arena, Relocation]:
    """Copies regions into a new arena, and shifts the pointers in them. The rows come first.

    With `separate`, each region gets an allocation of its own, and borrowed memory stays borrowed.
    """
    arena, regions = Arena(backend, memory), contents.regions
    if separate:
        addresses = [
            arena.allocate(r.nbytes, [Part(0, r.nbytes, r.label)], exact=True) for r in regions
        ]
    else:
        addresses = relocating.allocate_for(arena, regions, oversubscribe)
    relocation = Relocation.of(regions, addresses, source.backend.in_kernel_heap)
    moves = [Move(r, arena, address) for r, address in zip(regions, addresses, strict=True)]
    relocating.copy_all(relocating.reader_of(source), moves, relocation, borrowing=separate)
    sequences = relocation.sequences(contents.sequences)
    arena.contents = Contents(relocating.placed(regions, addresses), sequences, contents.hints)
    return arena, relocation


def _move_pieces(
    selection: Selection,
    contents: Contents,
    reached: dict[Region, Pieces],
    arena: Arena,
    oversubscribe: bool,
) -> Selection | None:
    """Each region's pieces come to lie back to back. None if the elements would lie unevenly."""
    source = selection.arena
    rows = rows_first(source, contents.regions)[0]
    reached = {rows: Pieces(*np.array([[rows.address]] * 2))} | reached
    regions = [region._replace(nbytes=pieces.nbytes) for region, pieces in reached.items()]
    relocating.refuse_unmovable_in(regions)
    addresses = relocating.allocate_for(arena, regions, oversubscribe)
    table = [
        np.stack([*pieces, address + _offsets(pieces)[:-1]], 1)
        for pieces, address in zip(reached.values(), addresses, strict=True)
    ]
    relocation = Relocation(np.concatenate(table))
    if (copy := _relocated(selection, arena, relocation)) is None:
        return None
    through = relocating.reader_of(source)
    try:
        for region, pieces, address in zip(regions, reached.values(), addresses, strict=True):
            _copy_pieces(through, pieces, Move(region, arena, address), relocation)
    finally:
        arena.backend.service_queue.synchronize()
    tables = [reach.sequences_within(contents.sequences, pieces) for pieces in reached.values()]
    sequences = relocation.sequences(np.concatenate(tables))
    arena.contents = Contents(relocating.placed(regions, addresses), sequences, contents.hints)
    return copy


def _offsets(pieces: Pieces) -> reach.Integers:
    return np.cumsum(np.append(0, pieces.stops - pieces.starts))


def _relocated(selection: Selection, arena: Arena, relocation: Relocation) -> Selection | None:
    address = relocation.address(selection.address)
    strides = tuple(
        relocation.address(selection.address + stride) - address if extent > 1 else stride
        for extent, stride in zip(selection.shape, selection.strides, strict=True)
    )
    copy = replace(selection, arena=arena, address=address, strides=strides, header=None)
    expected = relocation.addresses(reach.addresses_of(selection).reshape(-1))
    return copy if np.array_equal(reach.addresses_of(copy).reshape(-1), expected) else None


def _copy_pieces(source: Arena, pieces: Pieces, move: Move, relocation: Relocation) -> None:
    region, target, address = move
    offsets, has_pointers = _offsets(pieces), bool(slots_of(region.element))
    if not has_pointers and len(pieces.starts) <= _FEW_COPIES:
        for start, stop, offset in np.stack([*pieces, offsets[:-1]], 1).tolist():
            piece = region._replace(address=start, nbytes=stop - start)
            relocating.copy_bytes(source, piece, target, address + offset)
    elif not has_pointers and source.backend is target.backend and not source.backend.is_host:
        with Job(source.backend) as job:
            word = word_for(address, int(np.bitwise_or.reduce(np.concatenate(pieces))))
            sources, count = job.put(pieces.starts), len(pieces.starts)
            runs = Runs(sources, 0, job.put(offsets // word), count, 0, word)
            job.copy(runs, address, region.nbytes // word, word)
    else:
        data = reach.read(source, pieces)
        relocation.shift_pointers(region, 0, data, borrowing=False)
        target.backend.write(address, HostBytes.of(data), target.memory)
