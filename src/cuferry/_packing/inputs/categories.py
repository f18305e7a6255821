"""Arrow's categorical and text columns as numbers: their codes, or an enum's integers.

A column is named by its path: a dot and a title for each struct that it lies in.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cuferry._errors import ArgumentError, suggest
from cuferry._packing.inputs.columns import Flags, Lists, Nullable, Scaled, offsets_from
from cuferry._packing.plan.errors import BadValue
from cuferry._schema.layouts import Enum, Layout, Struct, Variant
from cuferry._schema.logical import logical_of
from cuferry._schema.logical.categories import Codes
from cuferry._schema.logical.enums import labels_of
from cuferry._schema.logical.tables import TableRow
from cuferry._schema.traversal import parts, reachable
from cuferry._schema.units import CODE

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


class Labels(NamedTuple):
    """What a column's values may be, and the number of each."""

    values: Any
    numbers: NDArray[Any] | None = None  # else their positions

    def apply_to(self, kind: Any) -> bool:
        """Plain integers are the numbers already."""
        if pa.types.is_dictionary(kind):
            return self.numbers is None or kind.value_type in _TEXT_TYPES
        if kind in _TEXT_TYPES:
            return self.values.type in _TEXT_TYPES
        return bool(kind == self.values.type) and not pa.types.is_integer(kind)

    def column(self, array: Any, path: str) -> Any:
        if not pa.types.is_dictionary(array.type):
            array = array.dictionary_encode()
        valid = array.indices.is_valid().to_numpy(zero_copy_only=False)
        indices, own = array.indices.fill_null(0).to_numpy(), array.dictionary
        if not len(own):
            return Nullable(Scaled(np.zeros(len(array), np.int8), CODE), np.zeros_like(valid))
        if indices.min() < 0 or indices.max() >= len(own):
            raise BadValue(f"an index lies outside its Arrow dictionary of {len(own)} values.")
        if not own.equals(self.values):
            positions = self._positions(own, path)[indices]
            if (unknown := valid & (positions < 0)).any():
                label = own[int(indices[unknown.argmax()])].as_py()
                raise BadValue(
                    f"{_named(path)} holds {label!r:.60}, which its type has no code for."
                )
            indices = positions
        numbers = Scaled(indices, CODE) if self.numbers is None else self.numbers[indices]
        return Nullable.of(numbers, None if valid.all() else valid)

    def _positions(self, own: Any, path: str) -> NDArray[np.int64]:
        import pyarrow.compute as pc  # slow to load

        try:
            found = pc.index_in(own.cast(self.values.type), self.values)
        except pa.ArrowException:
            raise BadValue(
                f"the categories of {_named(path)} are {own.type}, and cannot be matched with "
                f"those of its type, which are {self.values.type}."
            ) from None
        positions: NDArray[np.int64] = found.fill_null(-1).to_numpy()
        return positions


def enum_numbers(layout: Enum, text: Lists, mask: Flags | None) -> Any:
    """For strings that turn out to be for an enum only once a variant's alternative is chosen."""
    labels = _labels_of(layout)
    assert labels
    strings = as_strings(text.emptied_unless(mask))
    column = labels.column(strings if mask is None else strings.filter(mask), "")
    numbers = np.zeros(len(text), column.dtype)
    numbers[slice(None) if mask is None else mask] = column
    return numbers


def as_strings(text: Lists) -> Any:
    buffers = offsets_from(text.lengths()), np.ascontiguousarray(text.flattened())
    kind = pa.large_string() if text.content == "text" else pa.large_binary()
    return pa.Array.from_buffers(kind, len(text), [None, *map(pa.py_buffer, buffers)])


def _named(path: str) -> str:
    return f"the column `{path[1:]}`" if path else "the data"


def labels_of_data(chunks: Any, names: bool | Collection[str]) -> dict[str, Labels]:
    """For the categorical columns with these names, or for all."""
    found: dict[str, list[Any]] = {}
    for chunk in chunks.chunks or [pa.nulls(0, chunks.type)]:
        for path, dictionary in _dictionaries(chunk, ""):
            found.setdefault(path, []).append(dictionary)
    wanted = list(found) if names is True else [f".{name}" for name in names or ()]
    for path in wanted:
        if path not in found:
            others = suggest(path[1:], [each[1:] for each in found])
            raise ArgumentError(f"codes: there is no categorical column `{path[1:]}`. {others}")
    return {path: Labels(_united(found[path], path)) for path in wanted}


def _dictionaries(array: Any, path: str) -> Iterator[tuple[str, Any]]:
    kind = array.type
    if pa.types.is_dictionary(kind):
        yield path, array.dictionary
    elif pa.types.is_struct(kind):
        for index, field in enumerate(kind):
            yield from _dictionaries(array.field(index), f"{path}.{field.name}")
    elif kind.num_fields == 1 and hasattr(array, "values"):
        yield from _dictionaries(array.values, path)


def _united(dictionaries: list[Any], path: str) -> Any:
    """Chunks may each have their own."""
    if all(each.equals(dictionaries[0]) for each in dictionaries):
        return dictionaries[0]
    try:
        return pa.concat_arrays(dictionaries).unique()
    except pa.ArrowException:
        raise BadValue(f"the chunks of {_named(path)} have different categories.") from None


class Target(NamedTuple):
    """The column that is being read, and the member that it goes to if that may have labels."""

    path: str
    coded: dict[str, Labels]  # what `labels_of_data` gave
    layout: Layout | None

    @staticmethod
    def of(layout: Layout | None, coded: dict[str, Labels]) -> Target:
        return Target("", coded, _innermost(layout) if layout and _has_labels(layout) else None)

    def member(self, title: str) -> Target:
        layout = _by_title(self.layout).get(title) if isinstance(self.layout, Struct) else None
        return Target(f"{self.path}.{title}", self.coded, layout)

    def labels(self) -> Labels | None:
        return (self.layout and _labels_of(self.layout)) or self.coded.get(self.path)


@functools.lru_cache(maxsize=256)
def _has_labels(layout: Layout) -> bool:
    return any(_labels_of(part) for part in reachable([layout]))


def _innermost(layout: Layout) -> Layout:
    """What its sequences and optionals hold."""
    while not isinstance(layout, Struct | Variant) and parts(layout):
        (layout,) = parts(layout)
    return layout


@functools.lru_cache(maxsize=256)
def _by_title(struct: Struct) -> dict[str, Layout]:
    titles = row.titles if (row := TableRow.of(struct)) else {}
    return {titles.get(field.name, field.name): _innermost(field.layout) for field in struct.fields}


@functools.lru_cache(maxsize=256)
def _labels_of(layout: Layout) -> Labels | None:
    if isinstance(codes := logical_of(layout), Codes):
        return Labels(codes.categories)
    if not isinstance(layout, Enum):
        return None
    numbers = labels_of(layout)
    return Labels(pa.array(list(numbers), pa.large_string()), np.array(list(numbers.values())))
