"""Brings the less common kinds of host value into the few forms that the walk reads."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuferry._packing.inputs import libraries
from cuferry._packing.inputs.columns import Column, has_nulls
from cuferry._packing.inputs.libraries import holds_python_objects, is_arrow, require_pyarrow
from cuferry._packing.plan.errors import BadValue, describe
from cuferry._packing.plan.node import Kind, Node
from cuferry._packing.plan.rules import (
    bad_count,
    bad_count_of_members,
    expected_struct,
    not_a_struct,
    require_fields,
)
from cuferry._schema.layouts import Layout
from cuferry._schema.logical.tables import TableRow
from cuferry._schema.templates import components


def is_one_struct(value: object) -> bool:
    """Whether a value that may be iterable is nevertheless one element."""
    return (
        isinstance(value, Mapping | np.void)
        or dataclasses.is_dataclass(value)
        or (isinstance(value, tuple) and hasattr(value, "_fields"))
        or (isinstance(value, np.ndarray) and value.ndim == 0)
        or (type(value) is not np.ndarray and libraries.is_one_struct(value))
    )


def is_labelled_row(node: Node, value: Any) -> bool:
    """Whether a pandas Series is one struct, as `frame.iloc[0]` is, rather than a column."""
    if node.kind != Kind.STRUCT or not libraries.is_a(value, "pandas", "Series"):
        return False
    needed = [member for member in node.members if not member.may_be_none]
    if not needed or not all(_label_of(member, value.index) for member in needed):
        return False
    # Its values may also be whole rows, under labels that happen to be the names of fields.
    first = needed[0]
    is_compound = first.kind in (Kind.STRUCT, Kind.POINTER)
    item = value[_label_of(first, value.index)]
    return not (isinstance(item, node.python_class) or (is_one_struct(item) and not is_compound))


def _label_of(member: Node, labels: Any) -> str | None:
    row = member.parent and member.parent.logical
    title = row.titles[member.c_name] if isinstance(row, TableRow) else member.c_name
    return next((key for key in (title, member.name) if key in labels), None)


def as_host_array(value: Any) -> NDArray[Any] | None:
    """`value` as an array, if it is one or offers one. A masked array stays masked."""
    if isinstance(value, np.ndarray):
        return value if is_masked(value) else np.asarray(value)
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    if str(getattr(value, "dtype", "")).startswith("torch."):
        return libraries.tensor_values(value)
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        return np.asarray(value.detach() if getattr(value, "requires_grad", False) else value)
    try:
        return None if isinstance(value, np.generic) else np.asarray(memoryview(value))
    except TypeError:
        return None


def is_masked(array: object) -> bool:
    module = sys.modules.get("numpy.ma")  # slow to import, and nothing is masked until it is
    return module is not None and isinstance(array, module.MaskedArray)


def as_numbers(array: NDArray[Any]) -> NDArray[Any] | None:
    """The array in a dtype that the compiled loops read; None if it does not hold numbers."""
    if is_masked(array):
        if np.ma.is_masked(array):
            raise BadValue("the array has masked values. Fill them, or make the type optional.")
        array = np.asarray(array)
    if array.dtype.type in (np.longdouble, np.clongdouble):
        raise BadValue("a GPU has no `long double`. Convert the array to float64 (`double`).")
    if array.dtype.kind not in "biufc" and array.dtype.name != "bfloat16":
        return None
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_column(element: Node, value: Any) -> Any:
    """Arrow data as a column that shares its buffers, and anything else as it is."""
    value = libraries.adapted(value, element.layout)
    if not is_arrow(value) or holds_python_objects(value):
        return value
    require_pyarrow()
    from cuferry._packing.inputs.arrow import read

    return read(value, element.layout).column


def as_sequence(element: Node, value: Any) -> Any:
    """A list, an array or a `Column` with the elements of `value`; None if it has none."""
    if is_labelled_row(element, value):
        return None
    value = as_column(element, value)
    return value if isinstance(value, Column) else _as_list_or_array(element, value)


def _as_list_or_array(element: Node, value: Any) -> Any:
    if isinstance(value, str) or is_one_struct(value):
        return None
    if isinstance(value, bytes) and not (element.dense and element.size == 1):
        return None
    array = as_host_array(value)
    if array is None:
        if isinstance(value, Set):
            raise BadValue("a set has no order. Give sorted(...) of it.")
        return list(value) if isinstance(value, Iterable) else None
    if array.ndim == 0:
        return None
    if array.dtype.kind in "OUT":
        return list(array.flat) if element.kind == Kind.NUMBER else array.tolist()
    if array.dtype.names:
        return array.reshape(-1)
    numbers = as_numbers(array) if element.dense else None
    if numbers is None:
        vector = components(element.layout)
        is_grid = vector and array.ndim > 2 and array.shape[-1] == vector[1]
        return array.reshape(-1, array.shape[-1]) if is_grid else array
    inner = len(element.shape)
    if numbers.size == 0:
        return []
    if numbers.ndim > inner and numbers.shape[numbers.ndim - inner :] == element.shape:
        return numbers.reshape(-1, *element.shape)
    return numbers


def as_fixed_array(node: Node, value: Any) -> Any:
    """The elements of a fixed array, as a list or an array."""
    elements: Any = None
    value = as_nested(value, node.element.layout)
    if not isinstance(value, Column):
        array = as_host_array(value) if node.dense else None
        elements = as_numbers(array) if array is not None and array.ndim else None
        if elements is None:
            is_holed = is_masked(value) and value.ndim
            elements = with_none(value) if is_holed else _as_list_or_array(node.element, value)
    if elements is None:
        raise BadValue(
            f"expected the elements of a `{node.layout.name}`, but got {describe(value)}."
        )
    if len(elements) > node.count:
        raise BadValue(bad_count(node, len(elements)))
    return elements


def with_none(array: NDArray[Any]) -> list[Any]:
    """As lists, with None for what is masked. Times keep their units, which `tolist` may drop."""
    if array.dtype.kind not in "Mm":
        return list(array.tolist())
    if array.ndim > 1:
        return list(map(with_none, array))
    return [None if time is np.ma.masked else time for time in array]


def as_nested(value: Any, element: Layout | None) -> Any:
    """For what is read by its axes: Arrow data as lists, where NumPy would make its nulls NaN."""
    value = libraries.adapted(value, element)
    if not is_arrow(value) or libraries.is_backed_by_numpy(value):
        return value
    require_pyarrow()
    from cuferry._packing.inputs.arrow import read

    column, chunks, *_ = read(value)
    is_table = libraries.labels_of(value) is not None and bool(chunks.type.num_fields)
    is_flat = is_table or not chunks.type.num_fields
    if is_flat and hasattr(value, "__array__") and not has_nulls(column):
        return value
    rows = chunks.to_pylist()
    return [list(row.values()) for row in rows] if is_table else rows


def as_mapping(node: Node, value: Any) -> dict[Any, Any] | None:
    """A struct's fields by name; None if they are the attributes of `value`."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.void | np.ndarray) and value.dtype.names and value.ndim == 0:
        fields = {name: value[name] for name in value.dtype.names}
        fields = node.logical.renamed(fields) if isinstance(node.logical, TableRow) else fields
        require_fields(node, fields)
        return fields
    if (items := _by_position(node, value)) is not None:
        return items
    if isinstance(value, tuple) and hasattr(value, "_fields") and hasattr(value, "_asdict"):
        # Not by attribute, since every tuple has a `count` and an `index`.
        fields = value._asdict()
        if missing := [m for m in node.members if m.name not in fields and not m.may_be_none]:
            raise BadValue(not_a_struct(node, value, missing[0]))
        return {m.name: fields[m.name] for m in node.members if m.name in fields}
    if (labels := libraries.labels_of(value)) is not None:
        return _by_label(node, value, labels)
    plain = (int, float, complex, str, bytes, list, np.generic, np.ndarray)
    if value is None or type(value) is tuple or isinstance(value, plain):
        raise BadValue(expected_struct(node, value) + ".")
    return None


def _by_position(node: Node, value: Any) -> dict[str, Any] | None:
    """For a `cf::tuple` or a user's own vector that is given a sequence."""
    if node.python_class is tuple and isinstance(value, tuple):
        value = tuple(value)  # a NamedTuple's own names do not count
    if not (vector := components(node.layout)) and not node.by_position:
        return None
    if type(value) not in (tuple, list, np.ndarray):
        has_members = all(hasattr(value, member.name) for member in node.members)
        if has_members or isinstance(value, bytes) or libraries.labels_of(value) is not None:
            return None
        value = as_host_array(value)
    if value is None or not getattr(value, "ndim", 1):
        return None
    if len(value) != (vector[1] if vector else len(node.members)):
        raise BadValue(bad_count_of_members(node, len(value)))
    items = value if node.by_position else [value]
    return {member.name: item for member, item in zip(node.members, items, strict=True)}


def _by_label(node: Node, value: Any, labels: Any) -> dict[str, Any]:
    """A table may also give its attributes, such as `shape`, as may a Series that is no row."""
    is_row = (
        libraries.is_a(value, "pandas", "Series")
        and any(isinstance(label, str) for label in labels)
        and not any(member.name == "values" not in labels for member in node.members)
    )
    fields = {}
    for member in node.members:
        if key := _label_of(member, labels):
            fields[member.name] = None if libraries.is_missing(item := value[key]) else item
        elif not is_row and not member.may_be_none and hasattr(value, member.name):
            fields[member.name] = getattr(value, member.name)
        elif not member.may_be_none:
            raise BadValue(not_a_struct(node, value, member))
    return fields
