"""How well a Python value suits a layout, where there is a choice of layouts."""

from __future__ import annotations

import datetime
import decimal
import numbers
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, assert_never

import numpy as np

from cuferry._schema.classes import class_of
from cuferry._schema.hints import literal_text
from cuferry._schema.layouts import (
    Enum,
    FixedArray,
    Layout,
    Opaque,
    Optional,
    Pointer,
    Scalar,
    Span,
    Struct,
    Variant,
    is_function_pointer,
)
from cuferry._schema.logical.enums import labels_of
from cuferry._schema.names import attribute_name
from cuferry._schema.scalars import dtype_of, leaves
from cuferry._schema.struct_classes import is_typed_dict
from cuferry._schema.templates import components, is_map, template_of

# What a container holds adds a fraction to its own grade.
NONE, POSSIBLE, CONVERTED, NATURAL, EXACT = 0.0, 1.0, 2.0, 3.0, 4.0

_DEEPEST = 4  # levels of containers that are looked into; it also ends a cycle
_PYTHON_NUMBERS = {
    bool: ("bool", 1),
    int: ("int", 8),
    float: ("float", 8),
    complex: ("complex", 16),
}
_RANKS = {"bool": 0, "char": 1, "int": 1, "uint": 1, "float": 2, "bfloat": 2, "complex": 3}
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def fit(layout: Layout, value: Any, depth: int = _DEEPEST) -> float:
    """With a depth of 0 it goes by the value's class alone."""
    match layout:
        case Scalar(logical=("decimal", *_)) | FixedArray(logical=("decimal", *_)):
            return EXACT if isinstance(value, decimal.Decimal) else POSSIBLE * (type(value) is int)
        case FixedArray(logical=("integer", *_)):
            return NATURAL * isinstance(value, numbers.Integral)
        case Scalar() if is_function_pointer(layout):
            is_named = isinstance(value, str) and (not depth or value in layout.logical[1:])
            return NATURAL * (is_named or value is None)
        case Scalar():
            return _number(layout, value, depth)
        case Enum():
            if type(value) in (str, np.str_):
                return CONVERTED * (not depth or value in labels_of(layout))
            is_stored = type(value) is int or isinstance(value, np.integer)
            return EXACT if type(value) is class_of(layout) else POSSIBLE * is_stored
        case Optional():
            return EXACT if value is None else fit(layout.value, value, depth)
        case Variant():
            return max(fit(each, value, depth) for each in layout.alternatives)
        case Struct():
            own = getattr(value, "__cuferry_layout__", None) if layout.tables else None
            is_sliced = own is not None and own.name != layout.name  # which is refused
            return min(_struct(layout, value, depth), POSSIBLE if is_sliced else EXACT)
        case Span(element=Struct(fields=[key, item])) if is_map(layout):
            if not isinstance(value, Mapping):
                return NONE
            parts = chain(zip(repeat(key.layout), value), zip(repeat(item.layout), value.values()))
            return _holding(NATURAL, parts, depth)
        case FixedArray() | Span():
            return _sequence(layout, layout.element, value, depth)
        case Pointer(target=target):
            if value is None or target is None:
                return NATURAL * (value is None)
            one = _struct(target, value, depth) if isinstance(target, Struct) else NONE
            return one or (NONE if layout.single else _sequence(layout, target, value, depth))
        case Opaque():
            return NONE
    assert_never(layout)


def _holding(grade: float, parts: Iterable[tuple[Layout, Any]], depth: int) -> float:
    """The grade of a container, given what it holds."""
    if not depth:
        return grade
    worst = min((fit(layout, item, depth - 1) for layout, item in parts), default=EXACT)
    return worst and grade + worst / (EXACT + 1)


def is_wide_int(value: object) -> bool:
    """A Python int that no `long long` holds."""
    return type(value) is int and not -(2**63) <= value < 2**63


def _number(layout: Scalar, value: Any, depth: int) -> float:
    if isinstance(value, _TIMES):
        return NATURAL * bool(layout.arrow_type)
    if isinstance(value, decimal.Decimal):  # an integer would get it scaled
        return CONVERTED * (_RANKS[layout.kind] == _RANKS["float"])
    if isinstance(value, np.generic):
        if value.dtype == dtype_of(layout):
            return EXACT
        value = float(value) if value.dtype.name == "bfloat16" else value  # it is no `Real`
    elif _PYTHON_NUMBERS.get(type(value)) == (layout.kind, layout.size):
        return NONE if depth and is_wide_int(value) else EXACT
    kinds = (bool | np.bool_, numbers.Integral, numbers.Real, numbers.Complex)
    rank = next((rank for rank, kind in enumerate(kinds) if isinstance(value, kind)), None)
    own = _RANKS[layout.kind]
    if rank is None or rank > own:
        return NONE
    if (
        depth
        and own == 1
        and not (span := np.iinfo(dtype_of(layout))).min <= int(value) <= span.max
    ):
        return NONE
    # Of several floats the widest suits best, since a narrower one may lose digits or overflow.
    width = (layout.size + (layout.kind == "bfloat")) / 1000 if own > 1 else 0
    return width + (NATURAL if rank == own else CONVERTED + 1 / (1 + own - rank))


def extremes(array: Any) -> tuple[Any, Any]:
    """Numbers of an array's type that fit wherever all of its own do."""
    if array.dtype.kind in "iu" and array.size:
        return array.min(), array.max()
    return (np.zeros((), array.dtype)[()],) * 2


def _is_array(value: Any) -> bool:
    """Any library's, on the host or on a device."""
    return hasattr(type(value), "shape") and not isinstance(value, np.generic)


def _array(element: Layout, value: Any, axes: int, grade: float, depth: int) -> float:
    """An array with `axes` axes of `element`."""
    leaf, inner = leaves(element)
    name = str(getattr(value, "dtype", "")).removeprefix("torch.")
    if not depth or not isinstance(leaf, Scalar) or name not in np.sctypeDict or name == "object":
        return grade if not depth else POSSIBLE
    grade = grade if len(value.shape) == axes + len(inner) else POSSIBLE
    is_on_host = type(value) is np.ndarray or getattr(value, "is_cpu", False)
    is_read = is_on_host and "int" in name and np.dtype(name) != dtype_of(leaf)
    numbers = np.asarray(value) if is_read else np.zeros(0, name)
    return _holding(grade, zip(repeat(leaf), extremes(numbers)), depth)


def _sequence(
    layout: FixedArray | Span | Pointer, element: Layout, value: Any, depth: int
) -> float:
    form = getattr(layout, "form", "array")
    is_text = isinstance(element, Scalar) and element.kind == "char"
    room = layout.count if isinstance(layout, FixedArray) and depth else None
    if isinstance(value, str):
        if not is_text or (room is not None and len(value.encode(errors="replace")) >= room):
            return NONE
        is_exact = type(value) is str and not isinstance(layout, FixedArray)
        return EXACT if is_exact else NATURAL
    if isinstance(value, bytes):
        return EXACT if form == "bytes" else POSSIBLE * (element.size == 1)
    if not (_is_array(value) or isinstance(value, list | tuple | range)):
        return NONE
    if form in ("str", "bytes") or hasattr(value, "_fields"):  # a NamedTuple is a struct
        return NONE
    count = (value.shape or (0,))[0] if _is_array(value) else len(value)
    if room is not None and (count > room or (count < room and getattr(layout, "vector_name", ""))):
        return NONE
    natural = tuple if getattr(layout, "logical", ()) == ("tuple",) else list
    if room not in (None, count) or is_text:
        grade = POSSIBLE
    elif form == "array" and isinstance(leaves(element)[0], Scalar):
        grade = NATURAL if _is_array(value) else CONVERTED
    else:
        grade = NATURAL if isinstance(value, natural) else CONVERTED
    if _is_array(value):
        return _array(element, value, 1, grade, depth)
    return _holding(grade, ((element, item) for item in value), depth)


def is_live_struct(value: Any) -> bool:
    """The views of all structs are of one class, so each states its own layout."""
    return isinstance(getattr(type(value), "__cuferry_layout__", None), property)


def _struct(layout: Struct, value: Any, depth: int) -> float:
    members = [field.layout for field in layout.fields]
    if template_of(layout) == "ndspan":
        return _ndspan(layout, value, depth)
    if is_live_struct(value):
        own_layout = value.__cuferry_layout__
        return NATURAL * (not depth or layout.name in (own_layout.name, *own_layout.bases))
    if template_of(layout):
        if _is_array(value):
            return _numbers_for(members, value, POSSIBLE, depth)
        if not isinstance(value, tuple | list) or (depth and len(value) != len(members)):
            return NONE
        grade = NATURAL if type(value) is tuple else POSSIBLE
        return _holding(grade, zip(members, value, strict=False), depth)
    cls, own = type(value), layout.python_class
    if isinstance(value, Mapping):
        by_name = {n: f.layout for f in layout.fields for n in (f.name, attribute_name(f.name))}
        if depth and not value.keys() <= by_name.keys():
            return NONE
        grade = NATURAL if is_typed_dict(own) else CONVERTED
        grade -= bool(depth) and len(value) < len(members)
        tags = (f for f in layout.fields if f.literals and f.name in value)
        if depth and any(literal_text(value[f.name]) not in f.literals for f in tags):
            grade = POSSIBLE / 2
        return _holding(grade, ((by_name[name], item) for name, item in value.items()), depth)
    if cls is own:
        return EXACT
    # An object of an unrelated class is not taken for its attributes, which several may share.
    names = [base.__name__ for base in cls.__mro__]
    if layout.name in names:
        return NATURAL + 1 / (2 + names.index(layout.name))
    if layout.name in getattr(getattr(cls, "__cuferry_layout__", None), "bases", ()):
        return NATURAL + 1 / 4 - 1 / (4 + len(layout.bases))  # the nearest base has the most
    if not (vector := components(layout)):
        return NONE
    if _is_array(value):
        return _numbers_for([vector[0]] * vector[1], value, CONVERTED, depth)
    if cls not in (tuple, list) or (depth and len(value) != vector[1]):
        return NONE
    return _holding(CONVERTED, zip(repeat(vector[0]), value), depth)


def _numbers_for(members: Sequence[Layout], array: Any, grade: float, depth: int) -> float:
    """An array with an item for each member."""
    if depth and tuple(array.shape) != (len(members),):
        return NONE
    return min(_array(member, array, 1, grade, depth) for member in members)


def _ndspan(layout: Struct, value: Any, depth: int) -> float:
    data, (_, *extents) = layout.fields[0].layout, layout.logical
    assert isinstance(data, Pointer)
    assert data.target
    if _is_array(value):
        pairs = zip(extents, value.shape, strict=False)
        if depth and (len(value.shape) < len(extents) or any(a and a != b for a, b in pairs)):
            return NONE
        return _array(data.target, value, len(extents), NATURAL, depth)
    nested = data.target
    for _ in extents:
        nested = Span(nested)
    return min(fit(nested, value, depth), CONVERTED) * isinstance(value, list | tuple)
