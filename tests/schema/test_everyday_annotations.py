"""The rest of `typing`, `collections`, attrs and pydantic: each works, or says why not."""

import enum
import pickle
from collections import Counter, OrderedDict, defaultdict
from collections.abc import MutableSequence
from dataclasses import InitVar, dataclass, make_dataclass
from typing import (
    Annotated,
    ClassVar,
    Final,
    Generic,
    Literal,
    LiteralString,
    NewType,
    Required,
    Self,
    TypedDict,
    TypeVar,
    Union,
)

import attrs
import numpy as np
import pyarrow as pa
import pydantic
import pytest
from module.support import raises
from numpy.typing import NDArray
from packing.test_random_types import typed
from typing_extensions import TypeAliasType

import cuferry as cf

T, U = TypeVar("T"), TypeVar("U")
Rows = TypeAliasType("Rows", list[tuple[T, U]], type_params=(U, T))
Label = TypeAliasType("Label", int | str | None)
Nested = TypeAliasType("Nested", Union[int, "Nested"])


class Bits(enum.IntFlag):
    A = 1
    B = 2


@dataclass
class Pair(Generic[T, U]):
    first: T
    rest: list[U]


@dataclass
class Swapped(Pair[U, T], Generic[T, U]):
    last: T


@dataclass
class Reading(Swapped[str, np.float32]):
    pass


class Box(pydantic.BaseModel, Generic[T]):
    item: T


class IntBox(Box[int]):
    pass


class Names(pydantic.RootModel[list[str]]):
    pass


class Checked(pydantic.BaseModel):
    count: pydantic.PositiveInt = pydantic.Field(alias="Count")
    weights: pydantic.conlist(pydantic.FiniteFloat, min_length=1)


@attrs.frozen
class Converted:
    _size: int = attrs.field(converter=lambda size: size + 1)


@dataclass(frozen=True, slots=True, kw_only=True)
class Link:
    value: Final[int]
    next: Self | None = None
    unit: ClassVar[str] = "m"
    scale: InitVar[int] = 1


class Press(TypedDict, total=False):
    kind: Required[Literal["press", "repeat"]]
    key: int


class Release(TypedDict):
    kind: Literal["release"]
    key: int


@pytest.mark.parametrize(
    ("annotation", "value", "declared"),
    [
        (Literal["a", "b"], "b", "cf::span<char>"),
        (Literal[1, 2] | Literal[3], 2, "long long"),
        (Literal[Bits.A], Bits.A, "Bits"),
        (Literal["auto"] | float, "auto", "cf::variant<cf::span<char>, double>"),
        (Literal[True, 1, None], 1, "cf::optional<cf::variant<bool, long long>>"),
        (LiteralString, "a", "cf::span<char>"),
        (OrderedDict[int, int], OrderedDict({1: 2}), "cf::map<long long, long long>"),
        (defaultdict[int, float], defaultdict(float, {1: 0.5}), "cf::map<long long, double>"),
        (Counter[str], Counter("aab"), "cf::map<cf::span<char>, long long>"),
        (MutableSequence[int], [1], "cf::span<long long>"),
        (NewType("Id", int), 3, "long long"),
        (Rows[bool, float], [(0.5, True)], "cf::span<cf::tuple<double, bool>>"),
        (Label | bool, None, "cf::optional<cf::variant<long long, cf::span<char>, bool>>"),
        (Annotated[int, ["unhashable"]], 3, "long long"),
        (Bits, Bits.A | Bits.B, "Bits"),
        (Reading, Reading(0.5, ["a"], "b"), "Reading"),
        (IntBox, IntBox(item=1), "IntBox"),
        (Names, Names(["a"]), "Names"),
        (Checked, Checked(Count=1, weights=[0.5]), "Checked"),
        (Converted, Converted(1), "Converted"),
        (Link, Link(value=1, next=Link(value=2)), "Link"),
    ],
)
def test_it_is_declared_and_comes_back(device, annotation, value, declared):
    assert f"    {declared} x;" in cf.declare(make_dataclass("Holder", [("x", annotation)]))
    (back,) = pickle.loads(pickle.dumps(cf.upload([(value,)], tuple[annotation]))).download()[0]
    assert (type(back), back) == (type(value), value)


def test_literals_tell_mappings_with_the_same_keys_apart(device):
    events = [{"kind": kind, "key": 1} for kind in ("release", "repeat", "press")]
    source = """__global__ void which(cf::variant<Press, Release>* events, int* out) {
        out[threadIdx.x] = events[threadIdx.x].index();
    }"""
    array, out = cf.upload(events, Press | Release), cf.zeros(3, np.int32)
    cf.Module(source, types=[Press, Release]).which[1, 3](array, out)
    assert out.download().tolist() == [1, 0, 0]
    assert typed(array.download()) == typed(events)


class Scroll(pydantic.BaseModel):
    kind: Literal["scroll"]
    by: list[float]


def test_literals_tell_the_rows_of_a_table_apart(device):
    def table(*rows):
        return pa.array(rows)  # a struct with the fields of all, and nulls

    dtype, scroll = Press | Release | cf.Ref[Scroll] | None, {"kind": "scroll", "by": [0.5]}
    rows = [{"kind": "release", "key": 1}, None, scroll, {"kind": "repeat", "key": 2}]
    array = cf.upload(table(*rows), dtype)
    assert array.download() == [rows[0], None, Scroll(**scroll), rows[3]]
    assert array[::3].to_arrow().type_codes.to_pylist() == [1, 0]
    with raises(cf.DataError, "[1]", "`kind` is that of no alternative"):
        cf.upload(table(scroll, {"kind": "drag"}), dtype)
    with raises(cf.DataError, "Scroll has no field `key`"):
        cf.upload(table(rows[0], scroll | {"key": 3}), dtype)


def test_a_dtype_may_be_any_of_numpys_strings(device):
    assert [cf.zeros(1, name).dtype for name in ("f4", "<i2", "d")] == ["f4", "i2", "f8"]


@pytest.mark.parametrize(
    ("annotation", "reason"),
    [
        (Pair[int, int], "class FloatPair(Pair[float])"),
        (Pair, "class FloatPair(Pair[float])"),
        (Box[int], "class FloatPair(Pair[float])"),
        (set[int], "no order"),
        (list, "Say what it holds"),
        (np.ndarray, "Say what it holds"),
        (NDArray[np.floating], "no fixed width"),
        (Nested, "contains itself"),
        (Literal[None], "no C form"),
    ],
    ids=str,
)
def test_it_is_refused_with_the_reason(device, annotation, reason):
    with raises(cf.ArgumentError, reason):
        cf.zeros(1, annotation)
