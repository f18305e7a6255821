"""Rows given column by column."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import DataError
from cuferry._packing.plan.errors import BadValue, describe
from cuferry._packing.plan.node import Node
from cuferry._schema.units import Unit

Integers: TypeAlias = NDArray[np.signedinteger[Any]]  # contiguous, of 32 or 64 bits
Flags: TypeAlias = NDArray[np.bool_]
# A slice runs forwards, and indices are in range. Users' columns get only slices with no step.
Choice: TypeAlias = slice | Integers
Content: TypeAlias = Literal["items", "text", "bytes"]


def _length(column: Any, what: str, name: str = "") -> int:
    if (type(column) is np.ndarray and column.ndim) or isinstance(column, Column):
        return len(column)
    if isinstance(column, Sized) and not isinstance(column, str | Mapping):
        try:
            return len(column)
        except TypeError:  # an array with no axes
            pass
    what += f" `{name}`" if name else ""
    raise DataError(f"{what} must be an array or a sequence, but got {describe(column)}.")


class Column:
    """Rows in a form that a column program reads as it is."""

    def __len__(self) -> int:
        raise NotImplementedError

    def select(self, rows: Choice) -> Column:
        """Some of the rows. A slice copies no values."""
        raise NotImplementedError


class Columns(Column):
    """Rows of a struct, as one array, `Ragged` or `Columns` for each field.

    Fields that are left out become zero, and length fields are filled in.
    """

    __module__ = "cuferry"

    def __init__(self, /, **columns: Any) -> None:
        self.columns, self._rows = columns, -1 if columns else 0
        for name, column in columns.items():
            is_ragged = type(column) is Ragged  # which spares small uploads two calls
            rows = len(column.offsets) - 1 if is_ragged else _length(column, "the column", name)
            if rows != self._rows >= 0:
                found = ", ".join(
                    f"`{name}` has {_length(column, 'the column', name)}"
                    for name, column in columns.items()
                )
                raise DataError(f"all columns must have the same number of rows, but {found}.")
            self._rows = rows

    def __len__(self) -> int:
        return self._rows

    def __repr__(self) -> str:
        return f"<cuferry.Columns of {self._rows} rows: {', '.join(self.columns)}>"

    def select(self, rows: Choice) -> Columns:
        chosen = copy.copy(self)
        chosen.columns = {name: select(column, rows) for name, column in self.columns.items()}
        chosen._rows = count_of(rows, self._rows)
        return chosen


class Blank(Columns):
    """`rows` elements of any type, zero but for the given columns."""

    def __init__(self, rows: int, columns: Mapping[str, Any] | None = None) -> None:
        self.columns, self._rows = dict(columns or {}), rows


class Tensor(NamedTuple):
    """What one of Arrow's tensor types says of each row."""

    shape: tuple[int, ...]  # as it is stored; empty if each row has its own
    permutation: list[int]  # the stored axis that each axis is; empty if they are in order


class Table(Blank):
    """Columns under safe member names, in the order of `titles`, which may be any text."""

    holds_entries = False  # of a map, whose key and value go by position
    tensor: Tensor | None = None
    range_index: str | None = None  # the title of a column that pandas kept as a range

    def __init__(self, rows: int, columns: Mapping[str, Any], titles: tuple[str, ...]) -> None:
        super().__init__(rows, columns)
        self.titles = titles

    def is_optional(self, title: str) -> bool:
        """pandas' row labels go only where there is a field for them."""
        return title == self.range_index or title.startswith("__index_level_")


class Ragged(Column):
    """Rows of different lengths, in CSR form: row `i` is `values[offsets[i]:offsets[i + 1]]`.

    `values` may be `Columns` or `Ragged` again. Values on the device are borrowed, not copied.
    """

    __module__ = "cuferry"

    def __init__(self, values: Any, offsets: Any) -> None:
        if type(values) is not np.ndarray or not values.ndim:
            _length(values, "Ragged's values")
        if type(offsets) is not np.ndarray and isinstance(offsets, Sequence):
            offsets = list(offsets)  # its length must be the number that it yields
        if _length(offsets, "Ragged's offsets") == 0:
            raise DataError(
                "Ragged's offsets need one entry more than there are rows: [0] for none."
            )
        self.values, self.offsets = values, offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"<cuferry.Ragged of {len(self)} rows over {len(self.values)} values>"

    def select(self, rows: Choice) -> Ragged:
        start, stop = _bounds(rows, len(self))
        return Ragged(self.values, self.offsets[start : stop + 1])


class BadRow(BadValue):
    """The offsets of one row make no sense."""

    def __init__(self, row: int, start: int, stop: int, low: int, high: int) -> None:
        super().__init__(
            f"offsets must never decrease, and must stay within {low} and {high}, but this row "
            f"runs from {start} to {stop}."
        )
        self.row = row


@dataclass(eq=False)
class Lists(Column):
    """Row `i` is `values[starts[i]:stops[i]]`, still unchecked. Rows may overlap or leave gaps."""

    values: Any
    starts: Integers
    stops: Integers
    offsets: Integers | None = None  # if each row starts where the one before it stops
    content: Content = "items"

    @staticmethod
    def from_offsets(values: Any, offsets: Integers, content: Content = "items") -> Lists:
        return Lists(values, offsets[:-1], offsets[1:], offsets, content)

    def __len__(self) -> int:
        return len(self.starts)

    def select(self, rows: Choice) -> Lists:
        if self.offsets is not None and _is_range(rows):
            start, stop = _bounds(rows, len(self))
            return Lists.from_offsets(self.values, self.offsets[start : stop + 1], self.content)
        starts, stops = (np.ascontiguousarray(ends[rows]) for ends in (self.starts, self.stops))
        return Lists(self.values, starts, stops, None, self.content)

    def emptied_unless(self, kept: Flags | None) -> Lists:
        """A null row may cover values, or have any offsets at all."""
        if kept is None or (
            self.offsets is not None and (kept | (self.starts == self.stops)).all()
        ):
            return self
        return Lists(self.values, self.starts * kept, self.stops * kept, None, self.content)

    def lengths(self) -> Integers:
        """Checks every row."""
        starts, stops, limit = self.starts, self.stops, len(self.values)
        if (wrong := (starts < 0) | (stops < starts) | (stops > limit)).any():
            row = int(wrong.argmax())
            raise BadRow(row, starts[row], stops[row], 0, limit)
        return stops - starts

    def flattened(self) -> Any:
        """The values of each row in turn."""
        lengths = self.lengths()
        if self.offsets is not None:
            return rows_between(self.values, int(self.offsets[0]), int(self.offsets[-1]))
        return select(self.values, indices_in(self.starts, lengths))


@dataclass(eq=False)
class Fixed(Column):
    """Rows of `width` values each."""

    values: Any
    width: int
    rows: int
    tensor: Tensor | None = None

    def __len__(self) -> int:
        return self.rows

    def select(self, rows: Choice) -> Fixed:
        if _is_range(rows):
            start, stop = _bounds(rows, self.rows)
            values = rows_between(self.values, start * self.width, stop * self.width)
        else:
            chosen = np.arange(*rows.indices(self.rows)) if isinstance(rows, slice) else rows
            starts = chosen.astype(np.int64)[:, None] * self.width
            values = select(self.values, (starts + np.arange(self.width)).reshape(-1))
        return Fixed(values, self.width, count_of(rows, self.rows), self.tensor)

    def as_lists(self) -> Lists:
        return Lists.from_offsets(self.values, np.arange(self.rows + 1) * self.width)


@dataclass(eq=False)
class Nullable(Column):
    """Where a row is not `valid`, what `values` has there means nothing."""

    values: Any  # never Nullable itself
    valid: Flags

    @staticmethod
    def of(values: Any, valid: Flags | None) -> Any:
        if valid is None:
            return values
        if isinstance(values, Nullable):
            return Nullable(values.values, values.valid & valid)
        return Nullable(values, valid)

    def __len__(self) -> int:
        return len(self.valid)

    def select(self, rows: Choice) -> Nullable:
        return Nullable(select(self.values, rows), self.valid[rows])


@dataclass(eq=False)
class Choices(Column):
    """Row `i` is that of `children[indices[i]]`, or with `offsets`, its row `offsets[i]`."""

    indices: NDArray[np.int8]
    children: list[Any]  # never Nullable
    offsets: Integers | None = None
    is_by_position: bool = False  # else each child goes to the alternative that suits it

    def __len__(self) -> int:
        return len(self.indices)

    def select(self, rows: Choice) -> Choices:
        if self.offsets is not None:
            return replace(self, indices=self.indices[rows], offsets=self.offsets[rows])
        children = [select(child, rows) for child in self.children]
        return replace(self, indices=self.indices[rows], children=children)

    def aligned(self, index: int) -> Any:
        """A child that some row has chosen, with a value for every row."""
        if self.offsets is None:
            return self.children[index]
        return select(self.children[index], self.offsets * (self.indices == index))


@dataclass(eq=False)
class Scaled(Column):
    """Integers that count a unit: times or decimals."""

    counts: NDArray[Any]
    unit: Unit

    def __len__(self) -> int:
        return len(self.counts)

    def select(self, rows: Choice) -> Scaled:
        return Scaled(self.counts[rows], self.unit)


@dataclass(eq=False)
class Lost(Column):
    """The labels of a pandas range, in a table that has lost rows since."""

    rows: int

    def __len__(self) -> int:
        return self.rows

    def select(self, rows: Choice) -> Lost:
        return Lost(count_of(rows, self.rows))


class Chunked(Column):
    """The rows of each chunk in turn."""

    def __init__(self, chunks: Sequence[Any]) -> None:
        self.chunks, self.bounds = chunks, offsets_from([len(chunk) for chunk in chunks])

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def select(self, rows: Choice) -> Column:
        start, stop = _bounds(rows, len(self))
        if start == stop:
            return Blank(0)
        first, last = np.searchsorted(self.bounds, [start + 1, stop]).tolist()
        parts = zip(self.chunks[first - 1 : last], self.bounds[first - 1 :].tolist(), strict=False)
        return Chunked(
            [rows_between(c, max(0, start - at), min(len(c), stop - at)) for c, at in parts]
        )


@dataclass(eq=False)
class Spaced(Column):
    """Zeros, but for `lengths[i]` of `values` from `starts[i]` on, which lie at `slots[i]`."""

    values: Any
    starts: Integers
    lengths: Integers
    slots: NDArray[np.int64]  # and where the zeros after the last end

    def __len__(self) -> int:
        return int(self.slots[-1])


def unsuitable(node: Node, column: Any) -> BadValue:
    match column:
        case Lists(content="text" | "bytes"):
            found = "strings" if column.content == "text" else "binary data"
        case Lists() | Fixed():
            found = "lists"
        case Choices():
            found = "a union"
        case Lost():
            found = "a pandas index that no longer matches the rows. Store it with index=True"
        case Scaled():
            found = column.unit.name
        case Table():
            found = f"structs ({', '.join(column.titles)})"
        case _:
            found = describe(column)
    return BadValue(f"a column of `{node.layout.name}` cannot be made from {found}.")


def inner_columns(column: Any) -> list[Any]:
    if isinstance(column, Columns):
        return list(column.columns.values())
    if isinstance(column, Chunked):
        return list(column.chunks)
    if isinstance(column, Choices):
        return column.children
    return [column.values] if isinstance(column, Lists | Fixed | Nullable) else []


def has_nulls(column: Any) -> bool:
    """At any depth, whether or not a row reaches them."""
    return isinstance(column, Nullable) or any(map(has_nulls, inner_columns(column)))


def select(column: Any, rows: Choice) -> Any:
    return column.select(rows) if isinstance(column, Column) else column[rows]


def rows_between(column: Any, start: int, stop: int) -> Any:
    return column if start == 0 and stop == len(column) else select(column, slice(start, stop))


def count_of(rows: Choice, total: int) -> int:
    return len(range(*rows.indices(total)) if isinstance(rows, slice) else rows)


def _is_range(rows: Choice) -> bool:
    return isinstance(rows, slice) and rows.step in (None, 1)


def _bounds(rows: Choice, total: int) -> tuple[int, int]:
    assert isinstance(rows, slice)
    return rows.indices(total)[:2]


def both(first: Flags | None, second: Flags) -> Flags:
    """None stands for all rows."""
    return second if first is None else first & second


def indices_in(starts: Integers, lengths: Integers) -> NDArray[np.int64]:
    """The index of every value of rows with these starts and lengths."""
    offsets = offsets_from(lengths)
    indices: NDArray[np.int64] = np.repeat(starts - offsets[:-1], lengths)
    indices += np.arange(len(indices))
    return indices


def offsets_from(lengths: Any) -> Any:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
