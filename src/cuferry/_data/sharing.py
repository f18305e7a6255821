"""Our arrays for other libraries, through DLPack and the CUDA array interface."""

from __future__ import annotations

from functools import partial
from typing import Any

from cuferry._backends.protocol import Queue
from cuferry._data import dlpack, libraries
from cuferry._data.arena import Arena
from cuferry._data.dlpack import CPU, CUDA, MANAGED, PINNED, TYPE_CODES
from cuferry._data.foreign import NO_ORDERING
from cuferry._data.selection import Selection
from cuferry._schema.layouts import Enum, Scalar
from cuferry._schema.scalars import dtype_of


def _exportable(selection: Selection) -> tuple[Selection, Scalar]:
    numbers = selection.flattened_to_leaves()
    scalar = numbers.layout.base if isinstance(numbers.layout, Enum) else numbers.layout
    if not isinstance(scalar, Scalar):
        raise BufferError(
            f"only numbers can be shared, and this is {selection.describe()}. Take a column, or "
            "its .values."
        )
    if any(step % scalar.size for step in (numbers.address, *numbers.strides)):
        raise BufferError(
            f"these `{scalar.name}` are not aligned as other libraries expect. Share a copy: "
            ".compact()."
        )
    return numbers, scalar


def dlpack_device(selection: Selection) -> tuple[int, int]:
    arena = selection.arena
    if arena.backend.ordinal is None:
        return CPU, 0
    kind = {"device": CUDA, "managed": MANAGED, "pinned": PINNED}[arena.memory]
    return kind, 0 if kind == PINNED else arena.backend.ordinal


def export_dlpack(selection: Selection, stream: int | None, versioned: bool) -> object:
    numbers, scalar = _exportable(selection)
    if min(numbers.strides, default=0) < 0:  # PyTorch would abort the process
        raise BufferError("not every library takes a reversed array. Share a copy: .compact().")
    arena, device = numbers.arena, dlpack_device(numbers)
    if stream is None and device[0] != CUDA:  # the consumer may be the host
        arena.wait(through_pointers=False)
        arena.backend.open_to_host(arena.memory)
    elif stream != NO_ORDERING:
        _hand_over(arena, arena.backend.foreign_queue(stream or 1, None))
    _lend(arena)
    strides = tuple(stride // scalar.size for stride in numbers.strides)
    dtype = TYPE_CODES[scalar.kind], 8 * scalar.size
    return dlpack.export(
        arena, numbers.address, numbers.shape, strides, dtype, device, versioned, arena.read_only
    )


def export_interface(selection: Selection) -> dict[str, Any]:
    if selection.arena.backend.ordinal is None:
        raise AttributeError("an array on the CPU has no __cuda_array_interface__")
    try:
        numbers, scalar = _exportable(selection)
    except BufferError as error:
        raise AttributeError(str(error)) from None
    arena = numbers.arena
    _hand_over(arena, arena.backend.default_queue)
    _lend(arena)
    return {
        "version": 3,
        "shape": numbers.shape,
        "typestr": dtype_of(scalar).str,
        "data": (numbers.address if numbers.count else 0, arena.read_only),
        "strides": None if numbers.is_contiguous else numbers.strides,
        "stream": arena.backend.default_queue.handle,
    }


def _hand_over(arena: Arena, queue: Queue) -> None:
    for marker in arena.pending():
        queue.wait_for(marker)


def _lend(arena: Arena) -> None:
    """Notes that another library has a pointer into this memory."""
    arena.exported = True
    if not arena.partner:
        arena.partner = partial(libraries.consumer_queue, arena.backend)
