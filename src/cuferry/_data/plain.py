"""The short way to arrays whose elements hold no pointers: no packer, and no waiting."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cuferry._backends.protocol import Backend, Memory, Queue
from cuferry._data.arena import Arena
from cuferry._data.ordering import Access, Work
from cuferry._data.selection import Selection, packed_strides
from cuferry._host.source import Source
from cuferry._packing.storage.regions import Contents, Region, rows_label
from cuferry._schema.layouts import Layout, Struct


def allocate(
    backend: Backend,
    memory: Memory,
    layout: Layout,
    shape: tuple[int, ...],
    queue: Queue | None = None,
    oversubscribe: bool = False,
) -> Selection:
    """Uninitialised elements. Work on `queue` may be pending on them, so fill them on that."""
    arena, size, label = Arena(backend, memory), layout.size, rows_label(layout)
    nbytes = math.prod(shape) * size
    address = arena.allocate(nbytes, ((0, nbytes, label),), False, oversubscribe, queue)
    arena.describe_later(functools.partial(_contents, address, nbytes, layout, label))
    return Selection(arena, layout, address, shape, packed_strides(shape, size), "", "", True)


def _contents(address: int, nbytes: int, layout: Layout, label: str) -> Contents:
    contents = Contents([Region(address, nbytes, layout, label)])
    if not isinstance(layout, Struct):
        # A pointer with no length that a kernel sets to its start then gives the whole of it.
        contents.sequences = np.array([[address, nbytes]], np.int64)
    return contents


def clear(target: Selection, queue: Queue) -> None:
    """Enqueues the zeroing of contiguous elements."""
    arena, nbytes = target.arena, math.prod(target.shape) * target.layout.size
    _enqueue(arena, queue, arena.backend.zero, (target.address, nbytes, queue))


def write(arena: Arena, address: int, source: Source, queue: Queue) -> None:
    """Writes after the arena's pending work. A small write is left on `queue`."""
    _enqueue(arena, queue, arena.backend.enqueue_write, (address, source, arena.memory, queue))


def write_new(arena: Arena, address: int, source: Source) -> None:
    """Fills memory that was allocated on the service queue, which waits for no user's work."""
    backend = arena.backend
    if arena.memory == "device" and backend.can_leave_pending(source):
        backend.enqueue_write(address, source, "device", backend.service_queue)
        arena.written = backend.service_queue.mark()
        return
    for marker in arena.pending():
        marker.wait()
    backend.write(address, source, arena.memory)


def _enqueue(
    arena: Arena, queue: Queue, call: Callable[..., object], arguments: tuple[Any, ...]
) -> None:
    work = Work()
    work.use(arena, _WRITE)
    work.run(queue, call, arguments)


_WRITE = Access.WRITE  # since looking up an enum's member is slow
