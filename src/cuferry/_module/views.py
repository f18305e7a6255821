"""Fills in a parameter that views an array, such as an mdspan, from a device array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cuferry._backends.protocol import Backend, Queue
from cuferry._compiler.model import Parameter
from cuferry._data.borrowing import check_device, elements_of, pointer_to
from cuferry._data.following import passed_as
from cuferry._data.foreign import selection_of
from cuferry._data.ordering import Access, Work
from cuferry._data.selection import OnDevice, Selection, packed_strides
from cuferry._module.binding import REMEMBERED_PARAMETERS, Binding
from cuferry._packing.plan.errors import BadValue
from cuferry._schema.layouts import Field, Pointer, Scalar, Struct
from cuferry._schema.scalars import dtype_of, leaves
from cuferry._schema.symbols import Symbols
from cuferry._schema.traversal import difference

_COPY = "Pass a contiguous copy, such as cuferry.upload(array) makes"


class ViewBinding(Binding):
    """It also takes what any struct takes: its members, or one that lies on the device."""

    def __init__(
        self, parameter: Parameter, position: int, backend: Backend, symbols: Symbols | None
    ) -> None:
        super().__init__(parameter, position, backend, symbols)
        assert parameter.view
        assert isinstance(self.layout, Struct)
        self._view, (data, *self._sizes) = parameter.view, self.layout.fields
        assert isinstance(data.layout, Pointer)
        assert data.layout.target
        self._pointer, self._item, self._const = data, data.layout.target, data.layout.const
        self._array_use = self._use(self._item, not self._const)

    def _is_struct(self, value: object) -> bool:
        if isinstance(value, OnDevice):
            return value._select_header() is None and not difference(
                self.layout, value._select().layout
            )
        return isinstance(value, dict) or hasattr(value, "__cuferry_layout__")

    def copied_from(self, value: object) -> Selection | None:
        if self._is_struct(value):
            return super().copied_from(value)
        return value._select_header() if isinstance(value, OnDevice) else None

    def vectors_within(self, value: object) -> list[Selection]:
        return super().vectors_within(value) if self._is_struct(value) else []

    def bind(self, value: Any, work: Work, queue: Queue) -> bytes:
        given = selection_of(value, self.backend, queue)
        if (known := given.accepted.get(self._view_key) if given is not None else None) is None:
            if self._is_struct(value):
                return super().bind(value, work, queue)
            if given is None:
                raise self._needs_array(value)
            array, use = passed_as(given, self._item), self._array_use
            if use.access == Access.WRITE and not (array.in_rows or use.through_pointers):
                use = use._replace(access=Access.WRITE_POOLS)
            known = self._filled_in(array), array.arena, *use
            if len(array.accepted) >= REMEMBERED_PARAMETERS:
                array.accepted.clear()
            array.accepted[self._view_key] = known
        data, *arena_and_use = known
        work.use(*arena_and_use)
        return bytes(data)

    @property
    def _view_key(self) -> object:
        """The launch's own short route looks under the binding, and has room for two words."""
        return self, "view"

    def _filled_in(self, array: Selection) -> bytes:
        check_device(array, self.backend)
        shape, strides = self._axes(array)
        first = Selection.packed(array.arena, self._item, array.address, (min(array.count, 1),))
        pointer_to(first, self._item, self._const, self.backend)
        self._check_meaning(array, self._item)
        pairs = zip(self._view.extents, shape, strict=True)
        lists = [[extent for fixed, extent in pairs if fixed is None]]
        lists += [strides] * (self._view.order in ("positive", "any"))
        reach = 1 + sum((n - 1) * abs(step) for n, step in zip(shape, strides, strict=True))
        data = bytearray(self.layout.size)
        data[self._pointer.offset : self._pointer.offset + 8] = array.address.to_bytes(8, "little")
        for field, numbers in zip(self._sizes, filter(None, lists), strict=True):
            _put(data, field, numbers, max(reach, *shape))
        return bytes(data)

    def _axes(self, array: Selection) -> tuple[tuple[int, ...], list[int]]:
        """The extents, and the strides in elements."""
        wanted, order, size = self._view.extents, self._view.order, self._item.size
        shape = elements_of(array, self._item)
        whole = array.flattened_to_leaves()
        rank, strides = len(shape), whole.strides[: len(shape)]
        found = f"the array has shape {array.shape} and strides of {array.strides} bytes"
        within = whole.derive(shape=whole.shape[rank:], strides=whole.strides[rank:])
        if not (array.is_contiguous if order == "flat" else within.is_contiguous):
            raise BadValue(f"expected contiguous elements, but {found}. {_COPY}.")
        if order == "flat":
            shape, strides = (math.prod(shape),), (size,)
        if len(shape) != len(wanted) or any(
            fixed not in (None, extent) for fixed, extent in zip(wanted, shape, strict=True)
        ):
            expected = ", ".join("any" if fixed is None else str(fixed) for fixed in wanted)
            raise BadValue(f"expected the shape ({expected}), but got {array.describe()}.")
        packed = (
            packed_strides(shape[::-1], size)[::-1] if order == "F" else packed_strides(shape, size)
        )
        # No step is taken along an axis of one element, or in an empty array.
        axes = zip(shape, strides, packed, strict=True)
        strides = tuple(
            own if n > 1 and array.count else max(usual, size) for n, own, usual in axes
        )
        if array.count and order in ("C", "F") and strides != packed:
            name = "C order (layout_right)" if order == "C" else "Fortran order (layout_left)"
            raise BadValue(f"expected {name}, but {found}. Declare it with layout_stride.")
        if any(stride % size for stride in strides):
            raise BadValue(
                f"expected strides of whole elements of {size} bytes, but {found}. {_COPY}."
            )
        if order == "positive" and min(strides, default=0) < 0:
            raise BadValue(
                f"an mdspan's strides cannot be negative, but {found}. {_COPY}, or take a "
                "cf::ndspan."
            )
        return shape, [stride // size for stride in strides]


def _put(data: bytearray, field: Field, numbers: Sequence[int], largest: int) -> None:
    index = leaves(field.layout)[0]
    assert isinstance(index, Scalar)
    if largest > np.iinfo(dtype := dtype_of(index)).max:
        raise BadValue(
            f"its index type, `{index.name}`, cannot count to {largest:,}. Use a wider one."
        )
    data[field.offset : field.offset + field.layout.size] = np.array(numbers, dtype).tobytes()
