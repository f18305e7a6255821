"""cf::ndspan: an array that keeps its shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import ConversionError
from cuferry._schema.layouts import Layout, Pointer, Scalar, Struct
from cuferry._schema.logical.base import LogicalType
from cuferry._schema.scalars import dtype_of, leaves
from cuferry._schema.templates import components, template_of

_MOST_MADE_UP = 1 << 24  # empty lists, or repeats of one element, that a shape may ask for


def c_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1]
    for extent in shape[:0:-1]:
        strides.append(strides[-1] * extent)
    return tuple(strides[::-1])


class NdSpan(LogicalType):
    """Numbers come back as a NumPy array, and other elements as nested lists."""

    converts_uploads = converts_downloads = True

    def __init__(self, element: Layout, extents: tuple[int, ...]) -> None:
        self.extents, self.rank = extents, len(extents)  # 0 for one that may be any
        self.leaf, self.inner = leaves(element)
        holds_numbers = isinstance(self.leaf, Scalar) and getattr(element, "form", "") != "str"
        self.fills_in = not holds_numbers
        if vector := components(element):
            self.inner = (vector[1],)

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        match layout:
            case Struct(fields=[data, _, _]) if template_of(layout) == "ndspan":
                assert isinstance(data.layout, Pointer)
                assert data.layout.target
                return cls(data.layout.target, tuple(map(int, layout.logical[1:])))
        return None

    def bad_shape(self, shape: tuple[int, ...]) -> str:
        wanted = tuple(extent or None for extent in self.extents)
        return f"expected an array of shape {wanted}, but got {shape}."

    def to_storage(self, value: Any) -> Any:
        if isinstance(value, Sequence) and not isinstance(value, str | bytes | memoryview):
            value, shape = self._flattened(value)
        else:
            if not hasattr(type(value), "__dlpack__") and hasattr(value, "__array__"):
                value = np.asarray(value)
            if not hasattr(value, "shape"):
                found = "None" if value is None else f"a {type(value).__name__}"
                raise ConversionError(f"expected an array or nested lists, but got {found}.")
            shape = tuple(value.shape)
        outer, inner = shape[: self.rank], shape[self.rank :]
        if len(outer) < self.rank or (inner and inner != self.inner):
            raise ConversionError(self.bad_shape(shape))
        for wanted, extent in zip(self.extents, outer, strict=True):
            if wanted and wanted != extent:
                raise ConversionError(self.bad_shape(shape))
        if isinstance(value, np.ndarray):
            value = np.asarray(value) if isinstance(value, np.matrix) else value
            value = value.reshape(math.prod(outer), *inner)
        return value, outer, c_strides(outer)

    def _flattened(self, nested: Any) -> tuple[list[Any], tuple[int, ...]]:
        level, shape = [nested], list[int]()
        for wanted in self.extents:
            if not all(isinstance(row, list | tuple) or np.ndim(row) for row in level):
                raise ConversionError(self.bad_shape(tuple(shape)))
            if len(lengths := set(map(len, level))) > 1:
                raise ConversionError(
                    f"its rows must be of one length, but one has {min(lengths)} elements and "
                    f"another {max(lengths)}."
                )
            shape.append(lengths.pop() if lengths else wanted)
            level = [item for row in level for item in row]
        return level, tuple(shape)

    def from_storage(self, stored: Any) -> Any:
        data, shape, strides = stored[0], tuple(stored[1].tolist()), tuple(stored[2].tolist())
        self.check(data is not None, shape, strides)
        if self.fills_in:
            return []
        assert isinstance(self.leaf, Scalar)
        try:
            if 0 in shape:
                return np.empty(self.empty_shape(shape) + self.inner, dtype_of(self.leaf))
            if strides == c_strides(shape):
                return data.reshape(shape + self.inner)
            steps = [stride * data.strides[0] for stride in strides]
            return np.lib.stride_tricks.as_strided(
                data, shape + self.inner, (*steps, *data.strides[1:])
            )
        except (ValueError, OverflowError):
            raise ConversionError(f"its shape, {shape}, is too large for any array.") from None

    def check(self, has_data: bool, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        """The reader has checked the elements as far as the last, which is then the furthest."""
        if 0 not in shape and not has_data:
            raise ConversionError(f"it is null, but its shape is {shape}.")
        if 0 not in shape and min(strides) < 0:
            raise ConversionError(f"its strides are {strides}, and a stored one cannot go back.")

    def empty_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """One that is all zero bytes has the extents that its type fixes."""
        return shape if any(shape) else self.extents

    def fill_in(self, value: Any, stored: Any) -> None:
        data, shape = stored[0] or [], self.empty_shape(tuple(stored[1].tolist()))
        positions = self.positions(len(data), shape, stored[2].tolist())
        value += np.fromiter(data, object, len(data))[positions].tolist()

    def positions(self, count: int, shape: Sequence[int], strides: Sequence[int]) -> NDArray[Any]:
        """Where each element is among the `count` that are stored, as an array of that shape."""
        self.check(count > 0, tuple(shape), tuple(strides))
        if math.prod(filter(None, shape)) > max(count, _MOST_MADE_UP):
            raise ConversionError(f"its shape is {tuple(shape)}, but it has {count} elements.")
        axes = zip(np.indices(shape, sparse=True), strides, strict=True)
        return np.asarray(sum(index * stride for index, stride in axes))
