"""A pickle whose dataclass has been edited since."""

import dataclasses
import pickle
import sys
import types
import warnings
from typing import Annotated, NamedTuple

import cloudpickle
import numpy as np
import pytest
from module.support import fetch, plain
from numpy.typing import NDArray

import cuferry as cf


@pytest.fixture
def define(monkeypatch):
    """Defines or edits a class in a module that pickle can find."""
    module = types.ModuleType("edited")
    monkeypatch.setitem(sys.modules, "edited", module)

    def define(name, make=dataclasses.make_dataclass, **fields):
        cls = make(name, list(fields.items()))
        cls.__module__ = "edited"
        setattr(module, name, cls)
        return cls

    return define


def fixed(extent):
    return Annotated[NDArray[np.int32], cf.Shape(extent)]


CHANGES = {
    "kind": (float, int, 2.5),
    "width": (int, np.int8, 300),
    "text": (int, str, 7),
    "optional": (int | None, int, None),
    "element": (list[float], list[int], [1.5]),
    "form": (bytes, list[np.uint8], b"ab"),
    "extent": (fixed(2), fixed(3), [1, 2]),
    "no C form": (int, object, 7),
}


@pytest.mark.parametrize("make", [dataclasses.make_dataclass, NamedTuple])
@pytest.mark.parametrize(("old", "new", "value"), CHANGES.values(), ids=CHANGES)
def test_a_field_whose_type_changed_is_named(device, define, make, old, new, value):
    data = pickle.dumps(cf.upload([define("Row", make, tag=int, mass=old)(1, value)]))
    edited = define("Row", make, tag=int, mass=new)
    with pytest.warns(UserWarning, match=r"Row has changed.*mass") as caught:
        rows = pickle.loads(data)
    assert "tag" not in str(caught[0].message)
    assert not isinstance(rows.download()[0], edited)
    assert fetch(rows) == [{"tag": 1, "mass": value}]


def test_a_change_behind_a_pointer_costs_only_that_class(define):
    inner = define("Inner", mass=float)
    data = pickle.dumps(cf.upload([define("Outer", parts=list[inner])([inner(0.5)])]))
    outer = define("Outer", parts=list[define("Inner", mass=int)])
    with pytest.warns(UserWarning, match=r"Inner has changed.*mass"):
        [row] = pickle.loads(data).download()
    assert type(row) is outer
    assert plain(row) == {"parts": [{"mass": 0.5}]}


def test_another_spelling_or_capacity_is_no_change(define):
    old = define("Row", tag=int, items=Annotated[list[int], cf.Capacity(2)])
    data = pickle.dumps(cf.upload([old(1, [2])]))
    new = define("Row", tag=np.int64, items=Annotated[list[int], cf.Capacity(9)])
    with warnings.catch_warnings(action="error"):
        assert pickle.loads(data).download() == [new(1, [2])]


def test_a_class_whose_annotations_named_locals_is_kept():
    def make():
        small = np.int8

        @dataclasses.dataclass
        class Row:
            tag: "small"

        return cloudpickle.dumps(cf.upload([Row(3)])), Row

    data, cls = make()
    with warnings.catch_warnings(action="error"):
        assert pickle.loads(data).download() == [cls(3)]
