"""`upload`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from cuferry._backends.protocol import Memory
from cuferry._data.arena import check_memory
from cuferry._data.array import Array
from cuferry._data.device import DeviceLike, Stream, StreamLike, backend_of, queue_of
from cuferry._data.foreign import selection_of
from cuferry._data.inference import infer_layout, is_one_element, read_arrow
from cuferry._data.placement import Destination, Upload
from cuferry._data.repacking import upload_again
from cuferry._packing.inputs import containers
from cuferry._packing.inputs.columns import Column, Ragged
from cuferry._packing.inputs.libraries import is_arrow
from cuferry._packing.plan.node import Kind, Node
from cuferry._schema.annotations import layout_of
from cuferry._schema.layouts import Layout, Span


def destination(
    memory: object, device: DeviceLike | None, stream: object, oversubscribe: bool
) -> Destination:
    backend = (
        stream._backend if device is None and isinstance(stream, Stream) else backend_of(device)
    )
    return Destination(backend, check_memory(memory), queue_of(stream, backend), oversubscribe)


def upload(
    value: Any,
    dtype: Any = None,
    *,
    capacities: Any = None,
    memory: Memory = "device",
    device: DeviceLike | None = None,
    stream: StreamLike | None = None,
    separate: bool = False,
    oversubscribe: bool = False,
) -> Array:
    """Copies `value`, with all that it refers to, to a device.

    `dtype` is the type of one element. `capacities` gives vectors and counted pointers room to
    grow. `separate` puts every sequence in an allocation of its own, for memory checkers. Host data
    may be changed or freed as soon as this returns.
    """
    to = destination(memory, device, stream, oversubscribe)
    layout = None if dtype is None else layout_of(dtype)
    is_one = False
    if type(value) is not list:
        if is_arrow(value):
            value, layout = read_arrow(value, layout)
        elif (array := selection_of(value, to.backend, to.queue)) is not None:
            return Array(upload_again(array, layout, to, capacities, separate))
        is_one = is_one_element(value)
        if not (is_one or isinstance(value, list | tuple | Column)):
            numbers = containers.as_host_array(value)
            value = _in_order(value) if numbers is None else numbers
    job = Upload(layout or _infer(value, is_one, to), to, capacities=capacities, separate=separate)
    shape: tuple[int, ...] = ()
    if isinstance(value, np.ndarray) and not is_one:
        shape = _leading_shape(value, job.packer.plan.root)
        job.packer.add_rows(value.reshape(math.prod(shape), *value.shape[len(shape) :]))
    elif is_one:
        job.packer.add_one(value)
    else:
        shape = (job.packer.add_rows(value),)
    return Array(job.place(shape))


def _in_order(rows: Iterable[Any]) -> Any:
    return rows if isinstance(rows, set | frozenset) else list(rows)  # a set is refused later


def _infer(value: Any, is_one: bool, to: Destination) -> Layout:
    if not isinstance(value, Ragged):
        return infer_layout(value, is_one)
    flat = value.values
    if is_arrow(flat):
        flat, layout = read_arrow(flat, None)
        return Span(layout or infer_layout(flat, False))
    array = selection_of(flat, to.backend, to.queue)
    return Span(_infer(flat, False, to) if array is None else array.layout)


def _leading_shape(array: Any, element: Node) -> tuple[int, ...]:
    """The axes of a host array that count elements, as opposed to lying within one."""
    shape: tuple[int, ...] = array.shape
    if array.dtype.names or (array.dtype.kind in "OSUT" and element.kind == Kind.STRUCT):
        return shape
    inner = len(element.shape)
    if (
        element.dense
        and array.dtype.kind not in "SUT"
        and shape[len(shape) - inner :] == element.shape
    ):
        return shape[: len(shape) - inner]
    return shape[:1]
