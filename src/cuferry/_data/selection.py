"""Elements of one type in an arena: a whole array, a row, a slice or a column."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from cuferry._data.arena import Arena
from cuferry._errors import ArgumentError, DataError, OutOfRangeError, UnknownNameError, suggest
from cuferry._packing.plan.errors import describe
from cuferry._schema.layouts import Field, FixedArray, Layout, Opaque, Struct
from cuferry._schema.limits import MOST_AXES, MOST_ELEMENTS
from cuferry._schema.names import attribute_name
from cuferry._schema.scalars import leaves


def packed_strides(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    if len(shape) < 2:
        return (size,) * len(shape)
    return tuple(size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def as_integer(value: Any) -> int | None:
    """Every NumPy array has `__index__`, though only some can answer it."""
    try:
        return operator.index(value)
    except TypeError:
        return None


def _is_bool(item: object) -> bool:
    """PyTorch's would pass for 0 or 1."""
    return type(item) is not int and (
        type(item) is bool or "bool" in str(getattr(item, "dtype", ""))
    )


def _chosen(item: slice, extent: int) -> range:
    try:
        return range(*item.indices(extent))
    except (TypeError, ValueError):
        raise ArgumentError(
            f"a slice takes integers and a step other than 0, but got {item!r}."
        ) from None


@dataclass(slots=True, eq=False)
class Selection:
    arena: Arena
    layout: Layout
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    label: str = ""  # the fields that were taken, for paths: ".inner.values"
    key: str = ""  # the last of them as "Struct.member"
    is_whole: bool = False
    in_rows: bool = True  # as opposed to the pools that the rows point to
    holds_keys: bool = False  # of a map, whose order the host must not change
    # The pointer that led here, if that reads as something else than these elements: a str, None.
    origin: Selection | None = None
    # The cf::vector whose elements these are at present.
    header: Selection | None = None
    # What each parameter that has accepted it needs, so that the next launch need not check again.
    accepted: dict[object, tuple[Any, ...]] = field(default_factory=dict, init=False)

    @staticmethod
    def packed(
        arena: Arena, layout: Layout, address: int, shape: tuple[int, ...], **more: Any
    ) -> Selection:
        return Selection(arena, layout, address, shape, packed_strides(shape, layout.size), **more)

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __reduce__(self) -> NoReturn:
        """Only a live view brings one to pickle or deepcopy."""
        raise ArgumentError("a view cannot be pickled or copied. Use the array that it shows.")

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        packed = packed_strides(self.shape, self.layout.size)
        if packed == self.strides:
            return True
        pairs = zip(self.shape, self.strides, packed, strict=True)
        return not self.count or all(extent == 1 or a == b for extent, a, b in pairs)

    def derive(self, **changes: Any) -> Selection:
        part = Selection(
            self.arena, self.layout, self.address, self.shape, self.strides, self.label, self.key
        )
        part.in_rows, part.holds_keys = self.in_rows, self.holds_keys
        for name, value in changes.items():
            setattr(part, name, value)
        return part

    def axes(self) -> list[tuple[int, int]]:
        """The extents and strides of the fewest axes that give the same elements in order."""
        axes: list[tuple[int, int]] = []
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if axes and axes[-1][1] == extent * stride:
                extent *= axes.pop()[0]
            if extent != 1:
                axes.append((extent, stride))
        return axes

    def runs(self) -> Iterator[tuple[int, int, int]]:
        """The address, count and stride of evenly spaced elements, which together are all."""
        *axes, (count, stride) = self.axes() or [(1, self.layout.size)]
        starts = [self.address] if self.count else []
        for extent, step in axes:
            starts = [start + i * step for start in starts for i in range(extent)]
        return ((start, count, stride) for start in starts)

    def flattened_to_leaves(self) -> Selection:
        """With the axes of fixed arrays and vector types as its own."""
        leaf, inner = leaves(self.layout)
        strides = self.strides + packed_strides(inner, leaf.size)
        return self.derive(layout=leaf, shape=self.shape + inner, strides=strides)

    def field_named(self, name: str) -> Field:
        struct = self.layout
        if not isinstance(struct, Struct):
            raise UnknownNameError(f"`{struct.name}` is not a struct, so it has no field `{name}`.")
        for member in struct.fields:
            if name in (member.name, attribute_name(member.name)):
                return member
        others = suggest(name, (member.name for member in struct.fields))
        raise UnknownNameError(f"{struct.name} has no field `{name}`. {others}")

    def column(self, name: str) -> Selection:
        member = self.field_named(name)
        key = f"{self.layout.name}.{member.name}"
        if member.bit_width:
            raise ArgumentError(f"the bit-field {key} has no address. Download the rows instead.")
        assert isinstance(self.layout, Struct)
        for other in self.layout.fields:
            # The compiler's own offsets are wrong in a struct that holds one.
            if isinstance(other.layout, Opaque) and "long double" in other.layout.name:
                raise DataError(f"{key} cannot be reached: {other.layout.reason}")
        address, label = self.address + member.offset, f"{self.label}.{member.name}"
        part = self.derive(layout=member.layout, address=address, label=label, key=key)
        part.holds_keys &= member.name == "key"
        return part

    def index(self, indices: tuple[Any, ...]) -> Selection:
        """Integers and slices, one for each leading axis."""
        selection = self
        while len(indices) > len(selection.shape) and isinstance(selection.layout, FixedArray):
            selection = selection.with_inner_axis()
        if len(indices) > len(selection.shape):
            raise OutOfRangeError(
                f"an array of shape {self.shape} cannot take {len(indices)} indices."
            )
        address, shape, strides = selection.address, [], []
        for item, extent, stride in zip(indices, selection.shape, selection.strides, strict=False):
            if isinstance(item, slice):
                chosen = _chosen(item, extent)
                address += chosen.start * stride if chosen else 0
                shape.append(len(chosen))
                strides.append(stride * chosen.step)
                continue
            if (position := as_integer(item)) is None or _is_bool(item):
                raise ArgumentError(
                    f"an index is a name, an integer or a slice, not {describe(item)}."
                )
            if not -extent <= position < extent:
                raise OutOfRangeError(f"the index {position} is outside {extent} elements.")
            address += position % extent * stride
        return selection.derive(
            address=address,
            shape=(*shape, *selection.shape[len(indices) :]),
            strides=(*strides, *selection.strides[len(indices) :]),
        )

    def reshaped(self, given: Sequence[Any]) -> Selection:
        """One extent may be -1, for whatever fits."""
        extents = [-2 if _is_bool(n) or (i := as_integer(n)) is None else i for n in given]
        if min(extents, default=0) < -1 or extents.count(-1) > 1 or len(extents) > MOST_AXES:
            raise ArgumentError(
                f"a shape is up to {MOST_AXES} counts, of which one may be -1, but got {given!r}."
            )
        known = abs(math.prod(extents))
        shape = tuple(self.count // known if n == -1 and known else n for n in extents)
        if -1 in shape or math.prod(shape) != self.count or max(shape, default=0) >= MOST_ELEMENTS:
            raise ArgumentError(f"an array of shape {self.shape} cannot take the shape {given!r}.")
        if not self.is_contiguous:
            raise ArgumentError(
                f"only contiguous elements can be reshaped, and these have shape {self.shape} and "
                f"strides of {self.strides} bytes. Reshape a copy: array.compact()."
            )
        strides = packed_strides(shape, self.layout.size)
        return self.derive(shape=shape, strides=strides, is_whole=self.is_whole)

    def with_inner_axis(self) -> Selection:
        assert isinstance(self.layout, FixedArray)
        element, count = self.layout.element, self.layout.count
        shape, strides = (*self.shape, count), (*self.strides, element.size)
        return self.derive(layout=element, shape=shape, strides=strides)

    def describe(self) -> str:
        place = f"{self.arena.memory} memory on {self.arena.backend.name}"
        return f"an array of `{self.layout.name}` with shape {self.shape} in {place}"


class OnDevice:
    """What passes as a device array without any conversion: an `Array` or a `Vector`."""

    __slots__ = ()

    def _select(self) -> Selection:
        raise NotImplementedError

    def _select_header(self) -> Selection | None:
        """The `cf::vector` itself, if it is one. Unlike its elements, that takes no waiting."""
        return None

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise ArgumentError(
            f"device data is not assigned by index. Write array[{key!r}].update(value)."
        )

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise ArgumentError("device data does not turn into host data unasked. Call .download().")

    def __contains__(self, value: object) -> NoReturn:
        raise ArgumentError("`in` does not search device data. Call .download() first.")
