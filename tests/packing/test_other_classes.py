"""Objects of another class than their struct's lose no field unnoticed."""

import enum
import warnings
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import pandas as pd
import pytest
from module.support import raises

import cuferry as cf


@dataclass
class Shape:
    x: float


@dataclass
class Circle(Shape):
    radius: float


@dataclass
class Alike(Shape):
    pass


class Pair(NamedTuple):
    x: float
    radius: float


@dataclass
class Scene:
    first: Shape
    others: list[Shape]
    chosen: Shape | None


@pytest.mark.parametrize(
    "other",
    [Circle(1, 2), Pair(1, 2), SimpleNamespace(x=1, radius=2), pd.Series({"x": 1, "radius": 2})],
)
@pytest.mark.parametrize("row", [1, 5000])
def test_an_inferred_type_drops_no_fields(device, other, row):
    rows = [Shape(0)] * row + [other]
    with raises(cf.DataError, f"[{row}]: it is a {type(other).__name__}", "`radius`", "dtype="):
        cf.upload(rows)
    with warnings.catch_warnings(action="error"):
        assert cf.upload(rows, Shape).download()[-1] == Shape(1)


def test_other_classes_with_the_same_fields_are_taken(device):
    rows = [Shape(0), Alike(1), {"x": 2}, SimpleNamespace(x=3)]
    assert cf.upload(rows).download() == list(map(Shape, range(4)))


@pytest.mark.parametrize("member", ["first", "others", "chosen"])
def test_a_derived_object_in_a_member_warns(device, member):
    scene = Scene(Shape(0), [], None)
    setattr(scene, member, [Circle(1, 2)] * 3 if member == "others" else Circle(1, 2))
    with pytest.warns(UserWarning, match="Circle is stored as a Shape.*`radius`") as caught:
        cf.upload([scene, scene])
    assert [warning.filename for warning in caught] == [__file__]


def test_the_first_rows_class_gets_its_article(device):
    with raises(cf.DataError, "it is a Circle, but the first row is an Alike"):
        cf.upload([Alike(0), Circle(1, 2)])


def test_members_of_two_enums(device):
    Colour, Size = enum.IntEnum("Colour", "RED"), enum.IntEnum("Size", "SMALL")
    with raises(cf.DataError, "[1]: it is <Size.SMALL"):
        cf.upload([Colour.RED, Size.SMALL])


def test_a_cpp_struct_with_no_virtual_functions_is_sliced_with_a_warning(device):
    source = "struct A { int x; }; struct B : A { int y; }; struct C : B {}; struct H { A* a; };"
    a, b, c, holder = map(cf.Module(source).types.get, "ABCH")
    assert [issubclass(cls, b) for cls in (a, b, c, holder)] == [False, True, True, False]
    with pytest.warns(UserWarning, match="`y` will be dropped"):
        assert cf.upload(holder(c(1, 2))).download().a == a(1)
