"""Our arrays for other libraries, through DLPack and the CUDA array interface."""

from __future__ import annotations

from functools import partial
from typing import Any

from cuferry._backends import registry
from cuferry._backends.protocol import Memory, Queue
from cuferry._data import dlpack, libraries
from cuferry._data.arena import Arena
from cuferry._data.dlpack import CPU, CUDA, MANAGED, PINNED, TYPE_CODES
from cuferry._data.foreign import NO_ORDERING
from cuferry._data.moving import move
from cuferry._data.selection import Selection
from cuferry._errors import DeviceError
from cuferry._schema.layouts import Enum, Scalar
from cuferry._schema.scalars import dtype_of

_DEVICE_TYPES: dict[Memory, int] = {"device": CUDA, "managed": MANAGED, "pinned": PINNED}


def _numbers(selection: Selection) -> tuple[Selection, Scalar]:
    numbers = selection.flattened_to_leaves()
    scalar = numbers.layout.base if isinstance(numbers.layout, Enum) else numbers.layout
    if not isinstance(scalar, Scalar):
        raise BufferError(
            f"only numbers can be shared, and this is {selection.describe()}. Take a column, or "
            "its .values."
        )
    return numbers, scalar


def _misalignment(numbers: Selection) -> str | None:
    if any(step % numbers.layout.size for step in (numbers.address, *numbers.strides)):
        return f"these `{numbers.layout.name}` are not aligned as other libraries expect."
    return None


def dlpack_device(selection: Selection) -> tuple[int, int]:
    """DLPack numbers only a GPU's own memory."""
    gpu, kind = selection.arena.backend.ordinal, _DEVICE_TYPES[selection.arena.memory]
    return (CPU, 0) if gpu is None else (kind, gpu if kind == CUDA else 0)


def _copied_to(numbers: Selection, device: tuple[int, int]) -> Selection:
    (kind, number), own = device, numbers.arena.backend
    memory = next((name for name, known in _DEVICE_TYPES.items() if known == kind), None)
    if device == (CPU, 0):
        return move(numbers, registry.host(), "device", False)
    if memory is None or (number and kind != CUDA):
        raise BufferError(f"an Array cannot be shared on the DLPack device {device}.")
    try:
        backend = registry.gpu(number if kind == CUDA else own.ordinal or 0)
    except DeviceError as error:
        raise BufferError(str(error)) from None
    return move(numbers, backend, memory, False)


def export_dlpack(
    selection: Selection,
    stream: int | None,
    versioned: bool,
    device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    numbers, scalar = _numbers(selection)
    own = dlpack_device(numbers)
    device = own if device is None else (int(device[0]), int(device[1]))
    is_in_reach = device == own or (device == (CPU, 0) and own[0] != CUDA)
    if not is_in_reach and copy is False:
        raise BufferError(
            f"{selection.describe()} reaches the DLPack device {device} only as a copy. Leave out "
            "copy=False."
        )
    if is_copy := bool(copy) or not is_in_reach:
        numbers = _copied_to(numbers, device)
    if reason := _misalignment(numbers):
        raise BufferError(f"{reason} Share a copy: .compact().")
    if min(numbers.strides, default=0) < 0:  # PyTorch would abort the process
        raise BufferError("not every library takes a reversed array. Share a copy: .compact().")
    arena = numbers.arena
    if device[0] == CPU or (stream is None and device[0] != CUDA):  # the consumer may be the host
        arena.wait(through_pointers=False)
        arena.backend.open_to_host(arena.memory)
    elif stream != NO_ORDERING:
        hand_over(arena, arena.backend.foreign_queue(stream or 1, None))
    lend(arena)
    if numbers.count:
        steps = zip(numbers.shape, numbers.strides, strict=True)
        arena.backend.mark_written(
            numbers.address, sum((n - 1) * s for n, s in steps) + scalar.size
        )
    strides = tuple(stride // scalar.size for stride in numbers.strides)
    dtype = TYPE_CODES[scalar.kind], 8 * scalar.size
    address = numbers.address if numbers.count else 0
    return dlpack.export(
        arena, address, numbers.shape, strides, dtype, device, versioned, arena.read_only, is_copy
    )


def export_interface(selection: Selection) -> dict[str, Any]:
    if selection.arena.backend.ordinal is None:
        raise AttributeError("an array on the CPU has no __cuda_array_interface__")
    try:
        numbers, scalar = _numbers(selection)
    except BufferError as error:
        raise AttributeError(str(error)) from None
    if reason := _misalignment(numbers):
        raise AttributeError(f"{reason} Share a copy: .compact().")
    arena = numbers.arena
    hand_over(arena, arena.backend.default_queue)
    lend(arena)
    return {
        "version": 3,
        "shape": numbers.shape,
        "typestr": dtype_of(scalar).str,
        "data": (numbers.address if numbers.count else 0, arena.read_only),
        "strides": None if numbers.is_contiguous else numbers.strides,
        "stream": arena.backend.default_queue.handle,
    }


def hand_over(arena: Arena, queue: Queue) -> None:
    for marker in arena.pending():
        queue.wait_for(marker)


def lend(arena: Arena) -> None:
    """Notes that another library has a pointer into this memory."""
    arena.exported = True
    if not arena.partner:
        arena.partner = partial(libraries.consumer_queue, arena.backend)
