"""Nothing holds on to an input, or lets go of it twice, and the cycle collector is not needed."""

import enum
import gc
import sys
import weakref
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from numpy.typing import NDArray

import cuferry as cf


class Colour(enum.IntEnum):
    RED = 1


class Pair(NamedTuple):
    first: float
    second: str


@dataclass(slots=True)
class Inner:
    numbers: list[int]


@dataclass
class Row:
    samples: NDArray[np.int32]
    label: str
    colour: Colour
    pair: Pair
    inners: list[Inner]
    corner: Annotated[NDArray[np.float32], cf.Shape(2)]
    grown: Annotated[list[int], cf.Capacity(3)]
    link: "Row | None"
    tag: np.int8


class Raising:
    def __getattr__(self, name):
        raise AttributeError(name) if name.startswith("_") else ZeroDivisionError


def make_rows():
    rows = [
        Row(
            np.arange(4), f"row {i}", Colour.RED, Pair(i + 0.5, f"pair {i}"), [Inner([1000 + i])],
            np.ones(2), [2000 + i], None, i,
        )
        for i in range(4)
    ]  # fmt: skip
    rows[0].link, rows[1].link = rows[2], rows.pop()
    return rows


def parts_of(value):
    """All that a value is made of, but for numbers that the whole interpreter shares."""
    found, stack = {}, [value]
    while stack:
        item = stack.pop()
        if item is None or (type(item) is int and item < 1000) or id(item) in found:
            continue
        found[id(item)] = item
        if isinstance(item, list | tuple):
            stack += item
        elif isinstance(item, dict):
            stack += item.values()
        elif isinstance(item, Row | Inner):  # vars() would change how it is read
            stack += [type(item), *(getattr(item, name) for name in item.__dataclass_fields__)]
        elif isinstance(item, SimpleNamespace | cf.Columns | cf.Ragged):
            stack += vars(item).values()
    return list(found.values())


def assert_holds_nothing(action, *values):
    parts = parts_of([*values, Row, Inner, Pair, Colour.RED, np.dtype(np.int32)])
    action()  # caches may keep a class
    gc.collect()
    gc.disable()
    try:
        cf.synchronize()
        before, allocations = list(map(sys.getrefcount, parts)), cf.memory_stats().allocations
        for _ in range(3):
            action()
        cf.synchronize()
        after, left = list(map(sys.getrefcount, parts)), cf.memory_stats().allocations
    finally:
        gc.enable()
    assert [(part, b - a) for part, a, b in zip(parts, before, after, strict=True) if a != b] == []
    assert left == allocations


def failing(call):
    def action():
        try:
            call()
        except (cf.Error, ZeroDivisionError):
            return
        pytest.fail("it was accepted")

    return action


def as_columns(rows):
    columns = {name: [getattr(row, name) for row in rows] for name in Row.__dataclass_fields__}
    samples = np.concatenate(columns["samples"])
    offsets = np.cumsum([0, *map(len, columns["samples"])])
    return cf.Columns(**columns | {"samples": cf.Ragged(samples, offsets)})


FORMS = {
    "instances": lambda rows: rows,
    "tuple": tuple,
    "mappings": lambda rows: [dict(vars(row)) for row in rows],
    "lookalikes": lambda rows: [SimpleNamespace(**vars(row)) for row in rows],
    "columns": as_columns,
}
FLAWS = {
    "number": lambda rows: setattr(rows[2], "tag", 1000),
    "number_in_array": lambda rows: rows[2].samples.fill(2**40),  # found only as it is sent
    "number_in_list": lambda rows: rows[2].inners[0].numbers.append(0.5),
    "text": lambda rows: setattr(rows[2], "label", "lone \ud800"),
    "shape": lambda rows: setattr(rows[2], "corner", np.ones(5)),
    "set": lambda rows: setattr(rows[2], "grown", {5000}),
    "no_struct": lambda rows: setattr(rows[2], "pair", 5000),
    "unknown_key": lambda rows: rows[2].inners.append({"numbres": []}),
    "standalone": lambda rows: setattr(rows[1].link, "tag", 1000),
    "property": lambda rows: rows[2].inners.append(Raising()),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("separate", [False, True])
def test_an_upload(device, form, separate):
    value = FORMS[form](make_rows())
    assert_holds_nothing(lambda: cf.upload(value, Row, separate=separate), value)


@pytest.mark.parametrize("form", ["instances", "mappings", "columns"])
@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize("call", ["upload", "update", "extend"])
def test_a_refused_value(call, flaw, form):
    rows = make_rows()
    FLAWS[flaw](rows)
    value = FORMS[form](rows)
    calls = {
        "upload": lambda: cf.upload(value, Row),
        "update": lambda: cf.upload(make_rows()).update(value),
        "extend": lambda: cf.Vector(Row).extend(value),
    }
    assert_holds_nothing(failing(calls[call]), value)


def test_an_object_that_is_stored_twice():
    rows = make_rows()
    rows.append(rows[2])
    assert_holds_nothing(failing(lambda: cf.upload(rows)), rows)


def test_an_upload_that_does_not_fit(device):
    rows = make_rows()
    assert_holds_nothing(failing(lambda: cf.upload(rows, capacities={"grown": 2**40})), rows)


def test_an_update(device):
    rows, column = make_rows(), np.arange(3)
    array = cf.upload(rows)
    assert_holds_nothing(lambda: array.update(rows), rows, array)
    assert_holds_nothing(lambda: array["tag"].update(column), column, array)
    rows[2].grown.append(5000)
    assert_holds_nothing(failing(lambda: array.update(rows)), rows, array)


@pytest.mark.parametrize("use", [cf.Array.download, cf.Array.compact, cf.Array.to])
def test_reading_an_array(device, use):
    assert_holds_nothing(lambda: use(cf.upload(make_rows())))


@pytest.mark.parametrize("use", [cf.Array.download, cf.Array.compact, lambda a: a["label"][2]])
@pytest.mark.parametrize("word", [2, 3, "vector"])
def test_reading_a_damaged_array(use, word):
    def action():
        array = cf.upload(make_rows(), memory="pinned")
        tags = array["tag"].view()
        # Each row's words, reached from its last member.
        back = (tags.strides[0] - 8) // 8
        words = np.lib.stride_tricks.as_strided(tags[2:], (back * 8 + 1,), (-1,))[:0:-1]
        words.view(np.int64)[-3 if word == "vector" else word] = 2**40
        if word == "vector" and use not in (cf.Array.download, cf.Array.compact):
            assert use(array).download() == make_rows()[2].label  # which lies elsewhere
        else:
            failing(lambda: use(array))()

    assert_holds_nothing(action)


def test_what_a_download_made_dies_with_its_last_reference():
    gc.disable()
    try:
        rows = cf.upload(make_rows()).download()
        watched = [weakref.ref(part) for part in (*rows, rows[1].link, rows[0].samples.base)]
        del rows
        assert [reference() for reference in watched] == [None] * len(watched)
    finally:
        gc.enable()


def test_a_borrowed_array_is_let_go_with_its_borrower(device):
    rows = make_rows()

    def action():
        rows[0].samples = cf.upload(np.arange(4, dtype=np.int32))
        cf.upload(rows).download()
        rows[0].samples = None

    rows[0].samples = None
    assert_holds_nothing(action, rows)
