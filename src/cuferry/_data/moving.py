"""Deep copies between devices and memory spaces, with no trip through Python objects."""

from __future__ import annotations

from dataclasses import replace

from cuferry._backends.protocol import BLOCK_ALIGNMENT, Backend, Memory, Part, Queue
from cuferry._data import copies, plain
from cuferry._data.arena import Arena
from cuferry._data.download import movable_node
from cuferry._data.following import pointee
from cuferry._data.selection import Selection
from cuferry._errors import DataError
from cuferry._host.source import HostBytes
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.node import Kind, Node
from cuferry._packing.storage.regions import Contents, Region
from cuferry._packing.storage.relocate import Relocation
from cuferry._schema.layouts import round_up

PIECE_BYTES = 32 << 20  # of host memory that a copy through the host takes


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
    _refuse_unmovable(movable_node(selection.layout))
    if not plan_for(selection.layout).root.has_pointers:
        return _move_flat(selection, backend, memory, oversubscribe, queue or backend.default_queue)
    source = selection.arena
    source.wait()
    contents = source.reachable_contents()
    for region in contents.regions:
        if region.nbytes:
            _refuse_unmovable(movable_node(region.element))
    first = source.contents.regions[0]
    rows = next(r for r in contents.regions if 0 <= first.address - r.address <= r.nbytes)
    contents = replace(contents, regions=[rows, *(r for r in contents.regions if r is not rows)])
    arena, relocation = copy_regions(source, contents, backend, memory, oversubscribe=oversubscribe)
    address = relocation.address(selection.address)
    return replace(selection, arena=arena, address=address, header=None)


def _refuse_unmovable(node: Node) -> None:
    if node.kind == Kind.OPAQUE:
        raise DataError(node.refusal)
    if node.kind != Kind.POINTER:
        for part in node.members or ([node.element] if node.element else []):
            _refuse_unmovable(part)


def _move_flat(
    source: Selection, backend: Backend, memory: Memory, oversubscribe: bool, queue: Queue
) -> Selection:
    """Elements that lead nowhere need only their own bytes."""
    target = plain.allocate(backend, memory, source.layout, source.shape, None, oversubscribe)
    arena, address, nbytes = target.arena, target.address, source.count * source.layout.size
    arena.contents.hints, target.key = source.arena.contents.hints, source.key
    if backend is source.arena.backend:
        copies.copy_elements(target, source, queue)
        return target
    source.arena.wait(through_pointers=False)
    if source.is_contiguous:
        _copy(source.arena, Region(source.address, nbytes, source.layout, ""), arena, address)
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
        parts, end = [], 0
        for region in regions:
            # Congruent addresses keep whatever alignment the elements had.
            offset = round_up(end, BLOCK_ALIGNMENT) + region.address % BLOCK_ALIGNMENT
            parts.append(Part(offset, region.nbytes, region.label))
            end = offset + region.nbytes + 1
        base = arena.allocate(end, parts, oversubscribe=oversubscribe)
        addresses = [base + part.offset for part in parts]
    relocation = Relocation(regions, addresses)
    # The staging path serves any space, which the arenas that `source` keeps need not share.
    through = Arena(source.backend, "device") if source.kept else source
    try:
        for region, address in zip(regions, addresses, strict=True):
            if plan_for(region.element).root.has_pointers:
                copy_shifting(through, region, arena, address, relocation, borrowing=separate)
            else:
                _copy(through, region, arena, address)
    finally:
        backend.service_queue.synchronize()
    arena.contents = relocation.contents(contents)
    return arena, relocation


def copy_shifting(
    source: Arena,
    region: Region,
    target: Arena,
    address: int,
    shift: Relocation,
    *,
    borrowing: bool,
) -> None:
    step = round_up(PIECE_BYTES, region.element.size)
    for first in range(0, region.nbytes, step):
        data = copies.read(source, region.address + first, min(step, region.nbytes - first))
        shift.shift_pointers(region, first, data, borrowing=borrowing)
        target.backend.write(address + first, HostBytes.of(data), target.memory)


def _copy(source: Arena, region: Region, target: Arena, address: int) -> None:
    """Within one device the copy is left on the service queue."""
    if source.backend is target.backend:
        target.backend.copy(address, region.address, region.nbytes, target.backend.service_queue)
    elif region.nbytes and source.backend.is_host:
        target.backend.write(address, HostBytes(region.address, region.nbytes), target.memory)
    elif region.nbytes and target.backend.is_host:
        source.backend.read(
            region.address, copies.host_bytes(address, region.nbytes), source.memory
        )
    else:
        for first in range(0, region.nbytes, PIECE_BYTES):
            data = copies.read(
                source, region.address + first, min(PIECE_BYTES, region.nbytes - first)
            )
            target.backend.write(address + first, HostBytes.of(data), target.memory)
