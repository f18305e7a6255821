"""What an upload's value is when no `dtype` says: its element type, and one element or many."""

from __future__ import annotations

import enum
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import Any, TypeAlias, cast

import numpy as np

from cuferry._data.foreign import selection_of
from cuferry._data.placement import Destination
from cuferry._errors import ArgumentError, DataError
from cuferry._packing.inputs import containers
from cuferry._packing.inputs.columns import Column, Ragged
from cuferry._packing.inputs.libraries import (
    adapted,
    holds_python_objects,
    is_a,
    is_arrow,
    require_pyarrow,
)
from cuferry._packing.plan.errors import BadValue, describe
from cuferry._schema.annotations import layout_of
from cuferry._schema.fitting import fit
from cuferry._schema.layouts import Layout, Optional, Span, Struct
from cuferry._schema.logical.ndspans import NdSpan
from cuferry._schema.struct_classes import field_names, is_struct_class

SAMPLED_OBJECTS = 200

Codes: TypeAlias = bool | Collection[str]


def is_one_element(value: object) -> bool:
    if isinstance(value, Column):
        return False
    if isinstance(value, str | bytes | enum.Enum) or containers.is_one_struct(value):
        return True
    if isinstance(value, Iterable):
        return False
    return containers.as_host_array(value) is None


def fills_one(value: Any, layout: Layout) -> bool:
    """Whether a sequence that would be rows is just what one element of this type takes."""
    layout = layout.value if isinstance(layout, Optional) else layout
    if (ndspan := NdSpan.of(layout)) and hasattr(value, "shape"):
        kind = getattr(getattr(value, "dtype", None), "kind", "")
        return kind != "O" and len(value.shape) == ndspan.rank + len(ndspan.inner) * (kind != "V")
    is_tuple = isinstance(layout, Struct) or getattr(layout, "logical", ()) == ("tuple",)
    return is_tuple and type(value) is tuple and bool(value) and bool(fit(layout, value))


def read_arrow(
    value: object, layout: Layout | None, codes: Codes = False
) -> tuple[Any, Layout | None]:
    """Arrow data as a column, and its element type unless one is given."""
    if layout and holds_python_objects(value):
        return list(cast(Iterable[object], value)), layout
    require_pyarrow()
    from cuferry._data.arrow.schema import layout_for_data
    from cuferry._packing.inputs.arrow import read

    try:
        imported = read(value, layout, codes)
        return imported.column, layout or layout_for_data(imported)
    except BadValue as bad:
        if holds_python_objects(value):  # that Arrow has no form for, such as dataclasses
            return list(cast(Iterable[object], value)), None
        raise DataError(bad.reason) from None


def infer_layout(value: Any, is_one: bool, to: Destination) -> Layout:
    if isinstance(value, Ragged):
        return Span(_element_layout(value.values, to))
    samples = value
    if is_one or type(value) is not list:
        if is_one and isinstance(value, np.ndarray):
            return layout_of(value.dtype)
        if not is_one and not isinstance(value, list | tuple | Column):
            array = containers.as_host_array(value)
            if array is not None and array.dtype != object:
                return layout_of(array.dtype)
        samples = [value] if is_one else value if isinstance(value, Sequence | np.ndarray) else []
    if layout := _common_layout(samples, to):
        return layout
    raise ArgumentError(
        f"the element type of {describe(value)} cannot be inferred. Name it, as in "
        "cuferry.upload(value, dtype=Cell) or dtype=numpy.float32."
    )


def _element_layout(sequence: Any, to: Destination) -> Layout:
    if is_arrow(sequence := adapted(sequence)):
        sequence, layout = read_arrow(sequence, None)
        return layout or infer_layout(sequence, False, to)
    array = selection_of(sequence, to.backend, to.queue)
    return infer_layout(sequence, False, to) if array is None else array.layout


def _common_layout(samples: Any, to: Destination) -> Layout | None:
    if not len(samples):
        return None
    first = samples[0]
    if is_struct_class(type(first)):
        try:
            return layout_of(type(first))
        except ArgumentError:
            return layout_of(type(first), _classes_in(samples))
    if isinstance(first, enum.Enum):
        for row, member in enumerate(samples):
            if isinstance(member, enum.Enum) and type(member) is not type(first):
                raise DataError(
                    f"[{row}]: it is {describe(member)}, but the first row is {describe(first)}. "
                    "Give dtype=int to upload their values."
                )
        return layout_of(type(first))
    if is_a(first, "torch", "Tensor") and first.ndim and not first.is_nested:
        examples = {(row.dtype, row.device): row for row in samples if type(row) is type(first)}
        layouts = {_element_layout(row, to) for row in examples.values()}
        if len(layouts) > 1 and all(device.type == "cpu" for _, device in examples):
            return _common_layout([containers.as_host_array(r) for r in examples.values()], to)
        return Span(_element_layout(first, to))
    if isinstance(first, np.ndarray) and first.ndim:
        kinds = {(row.dtype, row.shape[1:]) for row in samples if isinstance(row, np.ndarray)}
        # An empty array is float64 unless someone said otherwise, so it has no vote.
        if len(kinds) > 1:
            kinds = {(r.dtype, r.shape[1:]) for r in samples if getattr(r, "size", 0)} or kinds
        common = _common_dtype([dtype for dtype, _ in kinds], samples)
        return None if common is None else Span(layout_of(common))
    if isinstance(first, np.void):
        return layout_of(first.dtype)
    classes = set(map(type, samples))
    if len(classes) == 1 and issubclass(
        type(first), np.generic | str | bytes | int | float | complex
    ):
        return layout_of(str if isinstance(first, str) else type(first))
    return layout_of(float) if classes == {int, float} else None


def _common_dtype(dtypes: list[np.dtype[Any]], rows: Any) -> np.dtype[Any] | None:
    try:
        common = np.result_type(*dtypes)
    except TypeError:
        return None
    if common.kind == "f" and all(dtype.kind in "biu" for dtype in dtypes):  # int64 and uint64
        ends = (end(row, initial=0) for row in rows for end in (np.min, np.max))
        return common if all(abs(int(end)) <= 2**53 for end in ends) else None
    return common


def _classes_in(samples: Sequence[Any]) -> list[type]:
    """Classes that are local to a function which has returned can be found only in the data."""
    found: dict[type, None] = {}
    queue = list(samples[:SAMPLED_OBJECTS])
    for item in queue:
        if is_struct_class(type(item)) or isinstance(item, enum.Enum):
            found[type(item)] = None
        if len(queue) > 100 * SAMPLED_OBJECTS:
            continue
        if isinstance(item, list | tuple | dict):
            queue += islice(item.values() if isinstance(item, dict) else item, SAMPLED_OBJECTS)
        else:
            queue += [getattr(item, name, None) for name in field_names(type(item)) or ()]
    return list(found)
