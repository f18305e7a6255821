"""`upload`."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from cuferry._backends.protocol import Memory
from cuferry._data.arena import check_memory
from cuferry._data.array import Array
from cuferry._data.device import DeviceLike, Stream, StreamLike, backend_of, queue_of
from cuferry._data.foreign import selection_of
from cuferry._data.inference import Codes, fills_one, infer_layout, is_one_element, read_arrow
from cuferry._data.placement import Destination, Upload
from cuferry._data.plain import default_backend
from cuferry._data.repacking import upload_again
from cuferry._data.short_uploads import try_upload, usual_upload
from cuferry._errors import ArgumentError, DataError
from cuferry._packing.inputs import containers
from cuferry._packing.inputs.columns import Column
from cuferry._packing.inputs.libraries import adapted, is_a, is_arrow
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.errors import BadValue, describe
from cuferry._packing.plan.node import Kind, Node
from cuferry._schema.annotations import layout_of
from cuferry._schema.templates import components


def destination(
    memory: object, device: DeviceLike | None, stream: object, oversubscribe: bool
) -> Destination:
    if device is not None:
        backend = backend_of(device)
    else:
        backend = stream._backend if isinstance(stream, Stream) else default_backend()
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
    codes: Codes = False,
) -> Array:
    """Copies `value`, with all that it refers to, to a device.

    `dtype` is the type of one element. `capacities` gives vectors and counted pointers room to
    grow. `separate` puts every sequence in an allocation of its own, for memory checkers. `codes`
    stores all categorical columns, or those that it names, as their codes. Host data
    may be changed or freed as soon as this returns.
    """
    is_short = type(value) is not list and capacities is None and not separate and codes is False
    is_usual = device is None and stream is None and memory == "device"
    if is_short and is_usual and (rows := usual_upload(value, dtype)) is not None:
        return Array(rows)
    to = destination(memory, device, stream, oversubscribe)
    layout = None if dtype is None else layout_of(dtype)
    if codes is not False:
        value, codes = _with_categories(value, codes)
    if is_short and not is_usual:
        rows = try_upload(value, layout, to.backend, to.memory, oversubscribe)
        if rows is not None:
            return Array(rows)
    is_inferred, is_one = layout is None, False
    try:
        if type(value) is not list:
            value = adapted(value, layout)
            if layout and containers.is_labelled_row(plan_for(layout).root, value):
                is_one = True
            elif is_arrow(value):
                value, layout = read_arrow(value, layout, codes)
            elif (array := selection_of(value, to.backend, to.queue)) is not None:
                return Array(upload_again(array, layout, to, capacities, separate))
            is_one = is_one or is_one_element(value) or bool(layout and fills_one(value, layout))
            if not (is_one or isinstance(value, list | tuple | Column)):
                numbers = containers.as_host_array(value)
                value = _in_order(value) if numbers is None else numbers
        layout = layout or infer_layout(value, is_one, to)
    except BadValue as bad:
        raise DataError(bad.reason) from None
    job = Upload(layout, to, capacities=capacities, separate=separate, is_inferred=is_inferred)
    shape: tuple[int, ...] = ()
    if isinstance(value, np.ndarray) and not is_one:
        job.packer.classifier.guard(value)
        shape = _leading_shape(value, job.packer.plan.root)
        job.packer.add_rows(value.reshape(math.prod(shape), *value.shape[len(shape) :]))
    elif is_one:
        job.packer.add_one(value)
    else:
        shape = (job.packer.add_rows(value),)
    return Array(job.place(shape))


def _with_categories(value: Any, codes: Codes) -> tuple[Any, Codes]:
    if codes is not True and (
        not isinstance(codes, list | tuple | set | frozenset | str)
        or not all(isinstance(name, str) for name in codes)
    ):
        raise ArgumentError(f"codes is True, False or the names of columns, not {codes!r}.")
    if is_a(value, "pandas", "Categorical", "CategoricalIndex"):
        value = sys.modules["pandas"].Series(value)
    if not is_arrow(value):
        raise ArgumentError(f"codes is for tables and categorical columns, not {describe(value)}.")
    return value, [codes] if isinstance(codes, str) else codes


def _in_order(rows: Iterable[Any]) -> Any:
    return rows if isinstance(rows, set | frozenset) else list(rows)  # a set is refused later


def _leading_shape(array: Any, element: Node) -> tuple[int, ...]:
    """The axes of a host array that count elements, as opposed to lying within one."""
    shape: tuple[int, ...] = array.shape
    if array.dtype.names or (array.dtype.kind in "OSUT" and element.kind == Kind.STRUCT):
        return shape
    element = element.element if element.kind == Kind.OPTIONAL else element
    if (vector := components(element.layout)) and shape[-1:] == vector[1:]:
        return shape[:-1]
    inner = len(element.shape)
    if (
        element.dense
        and array.dtype.kind not in "SUT"
        and shape[len(shape) - inner :] == element.shape
    ):
        return shape[: len(shape) - inner]
    return shape[:1]
