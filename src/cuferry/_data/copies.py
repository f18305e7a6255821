"""Moves the bytes of evenly spaced elements, which need not lie back to back."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuferry._backends.protocol import Part, Queue
from cuferry._data.arena import Arena
from cuferry._data.ordering import Access, Work
from cuferry._data.selection import Selection
from cuferry._host import pages
from cuferry._host.source import HostBytes

Axes: TypeAlias = list[tuple[int, int]]  # the extent and the stride of each

SMALL_SPAN = 1 << 18  # bytes that cost less to read whole than to gather on the device first


def host_bytes(address: int, nbytes: int, owner: object = None) -> NDArray[np.uint8]:
    """Memory that the host can reach, as an array that keeps `owner` alive."""
    return np.asarray(_Span(address, nbytes, owner))


class _Span:
    def __init__(self, address: int, nbytes: int, owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (nbytes,),
            "data": (address or ctypes.addressof(_NOTHING), False),
        }


_NOTHING = ctypes.c_int()


def address_of(array: NDArray[Any]) -> int:
    return array.ctypes.data


def host_buffer(source: Arena, nbytes: int) -> NDArray[np.uint8]:
    return source.backend.host_buffer(nbytes) if source.memory == "device" else pages.empty(nbytes)


def read(arena: Arena, address: int, nbytes: int) -> NDArray[np.uint8]:
    """The caller has waited for the arena."""
    out = host_buffer(arena, nbytes)
    if nbytes:
        arena.backend.read(address, out, arena.memory)
    return out


def gather(selection: Selection, before: int = 0, width: int = 0) -> NDArray[np.uint8]:
    """A row of bytes for each element: its own, or `width` bytes from `before` its start.

    The caller has waited for the arena.
    """
    arena, width = selection.arena, width or selection.layout.size
    out = host_buffer(arena, selection.count * width).reshape(selection.count, width)
    for start, stride, blocks in _runs(selection, out):
        (count, size), start = blocks.shape, start - before
        span = (count - 1) * stride + size
        if count == 1:
            arena.backend.read(start, blocks[0], arena.memory)
        elif span <= SMALL_SPAN or stride <= size:
            blocks[:] = np.ndarray(blocks.shape, np.uint8, read(arena, start, span), 0, (stride, 1))
        else:
            temporary, packed = scratch(arena, blocks.size)
            _copy_now(arena, (packed, size), (start, stride), size, count)
            if blocks.flags.c_contiguous:
                arena.backend.read(packed, blocks.reshape(-1), temporary.memory)
            else:
                blocks[:] = read(temporary, packed, blocks.size).reshape(count, size)
    return out


def scatter(selection: Selection, rows: NDArray[np.uint8]) -> None:
    """Writes a row of bytes to each element. The caller has waited for the arena."""
    arena = selection.arena
    arena.cached_rows.clear()
    for start, stride, blocks in _runs(selection, rows):
        count, size = blocks.shape
        source = HostBytes.of(np.ascontiguousarray(blocks).reshape(-1))
        if count == 1 or stride == size:
            arena.backend.write(start, source, arena.memory)
        else:
            temporary, packed = scratch(arena, blocks.size)
            arena.backend.write(packed, source, temporary.memory)
            _copy_now(arena, (start, stride), (packed, size), size, count)


def copy_elements(target: Selection, source: Selection, queue: Queue) -> None:
    """Enqueues a copy of as many bytes between two places on one device."""
    nbytes = target.count * target.layout.size
    if not nbytes:
        return
    size, target_stride, source_stride = _common_runs(target, source)
    if min(target_stride, source_stride) < size:
        _copy_through_host(target, source)
        return
    copy = partial(
        target.arena.backend.copy,
        count=nbytes // size,
        target_stride=target_stride,
        source_stride=source_stride,
    )
    work = Work()
    work.use(source.arena, Access.READ)
    work.use(target.arena, Access.WRITE)
    work.run(queue, copy, (target.address, source.address, size, queue))


def is_one_copy(target: Selection, source: Selection) -> bool:
    """Whether `copy_elements` can do without the host."""
    size, *strides = _common_runs(target, source)
    return min(strides) >= size


def _common_runs(target: Selection, source: Selection) -> tuple[int, int, int]:
    """The bytes that lie back to back on both sides, and the stride of such runs on each."""
    ours, theirs = (_blocks(side, side.layout.size) for side in (target, source))
    size = min(ours[0], theirs[0])
    return size, _stride_of(size, *ours), _stride_of(size, *theirs)


def _copy_through_host(target: Selection, source: Selection) -> None:
    """For the reversed and the transposed, which a strided copy cannot express."""
    source.arena.wait(through_pointers=False)
    data = gather(source).reshape(target.count, -1)
    target.arena.wait(through_pointers=False)
    scatter(target, data)


def _blocks(selection: Selection, width: int) -> tuple[int, Axes]:
    """Joins elements that lie back to back: the bytes of such a block, and the blocks' axes."""
    axes = selection.axes()
    if axes and axes[-1][1] == width:
        width *= axes.pop()[0]
    return width, axes


def _stride_of(size: int, block_size: int, axes: Axes) -> int:
    """The distance between pieces of `size` bytes, or 0 if they are not evenly spaced."""
    if not axes:
        return size
    return axes[0][1] if len(axes) == 1 and block_size == size else 0


def _runs(
    selection: Selection, rows: NDArray[np.uint8]
) -> Iterator[tuple[int, int, NDArray[np.uint8]]]:
    """The start and stride of blocks at rising addresses, with the part of `rows` that they are.

    They run along the longest axis, since each run costs a transfer.
    """
    if not rows.size:
        return
    size, axes = _blocks(selection, rows.shape[1])
    if not axes:
        yield selection.address, size, rows.reshape(1, size)
        return
    extents = [extent for extent, _ in axes]
    longest = extents.index(max(extents))
    runs = np.moveaxis(rows.reshape(*extents, size), longest, -2)
    count, stride = axes.pop(longest)
    lowest = selection.address + min(0, (count - 1) * stride)
    for index in np.ndindex(runs.shape[:-2]):
        offset = sum(i * step for i, (_, step) in zip(index, axes, strict=True))
        yield lowest + offset, abs(stride), runs[index][:: -1 if stride < 0 else 1]


def scratch(like: Arena, nbytes: int) -> tuple[Arena, int]:
    arena = Arena(like.backend, "device")
    return arena, arena.allocate(nbytes, [Part(0, nbytes, "a temporary")])


def _copy_now(
    arena: Arena, target: tuple[int, int], source: tuple[int, int], size: int, count: int
) -> None:
    """Each side is an address and a stride."""
    backend = arena.backend
    strides = {"target_stride": target[1], "source_stride": source[1]}
    backend.copy(target[0], source[0], size, backend.service_queue, count=count, **strides)
    backend.service_queue.synchronize()
