"""`take`, masks and `compact`: new arrays of chosen rows and all that they reach."""

from __future__ import annotations

import contextlib
import copy
import math
from typing import Any

import numpy as np

from cuferry._data import copies, download, gathering, nearby, plain
from cuferry._data.arena import Arena
from cuferry._data.compaction import Compaction
from cuferry._data.foreign import selection_of
from cuferry._data.gathering import Choice
from cuferry._data.kernels import Integers, Job, NeedsHost, Runs, is_small
from cuferry._data.moving import move
from cuferry._data.placement import Destination
from cuferry._data.relocating import refuse_unmovable
from cuferry._data.repacking import pack_rows, repack
from cuferry._data.selection import OnDevice, Selection, as_integer
from cuferry._errors import ArgumentError, OutOfRangeError
from cuferry._host.source import HostBytes
from cuferry._packing.plan.errors import describe
from cuferry._schema.layouts import FixedArray, Pointer, Scalar, Struct
from cuferry._schema.limits import MOST_AXES
from cuferry._schema.logical import logical_of
from cuferry._schema.scalars import scalar_of
from cuferry._schema.slots import Integer, slots_of
from cuferry._schema.templates import template_of


def compact(selection: Selection) -> Selection:
    source = selection.origin or selection
    arena = source.arena
    if not download.movable_node(source.layout).has_pointers:
        return move(selection, arena.backend, arena.memory, False)
    near = nearby.arenas_near(source)
    contents = arena.reachable_contents(near)
    if source is selection and not is_small(sum(region.nbytes for region in contents.regions)):
        arena.wait(near)
        with contextlib.suppress(NeedsHost), Job(arena.backend) as job:
            choice = gathering.EVERYTHING
            rows = gathering.locate(job, source, choice, *download.window(source.layout))
            return Compaction(job, source, contents).run(choice, rows)
    return repack(selection, Destination.beside(arena), default_capacities=False)


def take(source: Selection, given: object) -> Selection:
    source = _with_rows(source)
    if not source.shape:
        raise ArgumentError("take chooses rows, and an Array of shape () has none.")
    indices = _on_device(given, source, is_mask=False)
    if len(indices.shape) + len(source.shape) - 1 > MOST_AXES:
        raise ArgumentError(f"take: the result would have more than {MOST_AXES} axes.")
    with _job_for(source) as job:
        return _choose(job, source, Choice(indices.shape, Integers.of(indices), 1), indices)


def mask(source: Selection, given: object) -> Selection:
    source = _with_rows(source)
    flags = _on_device(given, source, is_mask=True)
    if not flags.shape or flags.shape != source.shape[: len(flags.shape)]:
        raise OutOfRangeError(
            f"a mask of shape {flags.shape} does not fit an array of shape {source.shape}."
        )
    with _job_for(source) as job:
        count = flags.count
        offsets = job.reserve(count + 1)
        job.launch("load_mask", count, Integers.of(flags), count, offsets)
        job.scan(offsets, count)
        chosen = job.wait().total
        indices = job.reserve(chosen)
        job.launch("list_chosen", count, offsets, count, indices)
        choice = Choice((chosen,), Integers(indices, 8, Integer(0, 8)), len(flags.shape))
        return _choose(job, source, choice, None)


def _with_rows(source: Selection) -> Selection:
    is_one_array = not source.shape and isinstance(source.layout, FixedArray)
    return source.with_inner_axis() if is_one_array else source


def is_array(key: object) -> bool:
    """Whether an index is some array of them, as opposed to a name, an integer or a slice."""
    if isinstance(key, int | slice | tuple) or getattr(key, "shape", None) == ():
        return False
    if not hasattr(key, "__len__"):
        return False
    # A PyTorch tensor of one integer is an index, whatever its shape.
    is_index = not isinstance(key, OnDevice | np.ndarray) and as_integer(key) is not None
    return not (is_index and "bool" not in str(getattr(key, "dtype", "")))


def _on_device(given: Any, source: Selection, is_mask: bool) -> Selection:
    """Integers or bools, evenly spaced and ready for the source's device to read."""
    backend = source.arena.backend
    numbers = selection_of(given, backend, backend.default_queue)
    if numbers is None:
        try:
            host = np.asarray(given)
        except (TypeError, ValueError, RuntimeError):
            host = np.empty(1, object)
        if not host.size:
            host = np.empty(host.shape, bool if is_mask else np.int64)
        if host.dtype.kind == "O" and not is_mask and all(type(i) is int for i in host.flat):
            raise _out_of_range(max(host.flat, key=abs), source)
        if host.dtype.kind not in ("b" if is_mask else "iu") or _has_masked(given):
            raise _unfit(host if host.dtype.kind == "b" and not is_mask else given, is_mask)
        host = np.asarray(host, host.dtype.newbyteorder("="), "C")
        numbers = plain.allocate(backend, "device", scalar_of(host.dtype), host.shape)
        backend.write(numbers.address, HostBytes.of(host.reshape(-1)), "device")
        return numbers
    layout, kinds = numbers.layout, ("bool",) if is_mask else ("int", "uint", "char")
    if not (isinstance(layout, Scalar) and layout.kind in kinds) or logical_of(layout):
        raise _unfit(numbers, is_mask)
    if numbers.arena.backend is not backend or len(numbers.axes()) > 1:
        numbers = move(numbers.derive(), backend, "device", False)
    numbers.arena.wait(through_pointers=False)
    return numbers


def _has_masked(given: object) -> bool:
    return isinstance(given, np.ndarray) and bool(np.any(getattr(given, "mask", False)))


def _unfit(given: object, is_mask: bool) -> ArgumentError:
    found = given.describe() if isinstance(given, Selection) else describe(given)
    if is_mask:
        return ArgumentError(
            f"an index is a name, an integer or a slice, or a mask of bools, not {found}. To "
            "choose rows by their positions, use .take(indices)."
        )
    remedy = " For a mask, write array[mask]." if "bool" in found else ""
    return ArgumentError(f"take expects integers with none missing, but got {found}.{remedy}")


def _out_of_range(index: int, source: Selection, where: str = "") -> OutOfRangeError:
    return OutOfRangeError(f"take: the index {index}{where} is outside {len(source)} elements.")


def _job_for(source: Selection) -> Job:
    node = download.movable_node(source.layout)
    if not node.has_pointers:
        refuse_unmovable(source.layout)
    source.arena.wait(through_pointers=False)
    return Job(source.arena.backend)


def _choose(job: Job, source: Selection, choice: Choice, indices: Selection | None) -> Selection:
    arena, shape = source.arena, choice.shape_from(source)
    rows = gathering.locate(job, source, choice, *download.window(source.layout))
    if indices is not None and (from_the_end := job.wait().refused):
        position = np.unravel_index(indices.count - from_the_end, indices.shape)
        index = download.download(indices.index(position))
        where = f", at {list(map(int, position))}," if position else ""
        raise _out_of_range(index, source, where)
    if not slots_of(source.layout):
        result = plain.allocate(arena.backend, arena.memory, source.layout, shape)
        result.arena.contents.hints, result.key = arena.contents.hints, source.key
        job.keep(result)
        gathering.gather(job, source, rows, result.address)
        return result
    count = math.prod(shape)
    found = _arenas_near(job, source, rows, count)
    for near in [found, None] if found else [None]:
        arena.wait(near)
        with contextlib.suppress(NeedsHost):
            return Compaction(job, source, arena.reachable_contents(near)).run(choice, rows)
    values = _download(job, source, rows, count)
    to = Destination.beside(arena)
    return pack_rows(source.layout, values, shape, to, default_capacities=False)


def _arenas_near(job: Job, source: Selection, rows: Runs, count: int) -> list[Arena] | None:
    if not nearby.is_worthwhile(source.arena, count):
        return None
    before, width = download.window(source.layout)
    temporary, address = copies.scratch(source.arena, count * width)
    job.keep(temporary)
    gathering.gather(job, source, rows, address, before)
    job.queue.synchronize()
    chosen = copies.read(temporary, address, count * width).reshape(count, width)
    return nearby.arenas_behind(source, chosen[:, before:])


def _download(job: Job, source: Selection, rows: Runs, count: int) -> list[Any]:
    """The chosen elements as Python values."""
    layout, (before, width) = source.layout, download.window(source.layout)
    if not isinstance(layout, Struct) or template_of(layout):
        temporary, address = copies.scratch(source.arena, count * width)
        job.keep(temporary)
        gathering.gather(job, source, rows, address, before)
        job.queue.synchronize()
        temporary.kept = {source.arena}
        gathered = Selection(
            temporary, layout, address + before, (count,), (width,), key=source.key
        )
        return download.elements(gathered, exact=True)
    # Structs are read where they lie, since others may point at them.
    starts = np.empty(rows.items, np.int64)
    job.queue.synchronize()
    job.backend.read(rows.sources, starts, "device")
    addresses = (starts[:, None] + layout.size * np.arange(rows.width)).reshape(-1)
    temporary, address = copies.scratch(source.arena, addresses.nbytes)
    job.backend.write(address, HostBytes.of(addresses.view(np.uint8)), "device")
    temporary.kept = {source.arena}
    values = download.elements(
        Selection.packed(temporary, Pointer(layout, single=True), address, (count,)), exact=True
    )
    is_first = np.zeros(count, bool)
    is_first[np.unique(addresses, return_index=True)[1]] = True
    return [row if first else copy.copy(row) for row, first in zip(values, is_first, strict=True)]
