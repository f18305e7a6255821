"""Legal Python that changes or lies about a value while it is being packed."""

import contextlib
import dataclasses
import gc
import itertools
import sys
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from module.support import fetch
from numpy.typing import NDArray
from robustness.fuzzing import IS_SANITIZED

import cuferry as cf


@dataclass
class Row:
    samples: NDArray[np.int32]
    tag: int


@dataclass
class Tree:
    children: "list[Tree]"


@dataclass
class Link:
    tag: int
    following: "Link | None" = None


class Acting:
    """A row that runs `action` when its tag is read."""

    samples, following = (), None

    def __init__(self, action):
        self.action = action

    @property
    def tag(self):
        self.action()
        return -1


class ActingNumber(float):
    """A number that runs `action` when it is converted."""

    def __complex__(self):
        self.action()
        return 1 + 0j


class Lying(Sequence):
    def __init__(self, items, length):
        self.items, self.length = items, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.items[index]


def fresh_rows(count):
    return [Row(np.arange(i, i + 3, dtype=np.int32), i) for i in range(count)]


def expected_rows(count):
    return [{"samples": [i, i + 1, i + 2], "tag": i} for i in range(count)]


def litter():
    """Reuses freed memory, so that a dangling pointer reads rubbish."""
    return [np.full(size, -7, np.int32) for size in (3, 8, 1000) for _ in range(20)]


@pytest.mark.parametrize(
    "error", [ZeroDivisionError, KeyboardInterrupt, MemoryError, StopIteration]
)
def test_a_property_s_error_passes_through(error):
    def fail():
        raise error

    with pytest.raises(error):
        cf.upload([*fresh_rows(40), Acting(fail)], Row)
    assert fetch(cf.upload(fresh_rows(2))) == expected_rows(2)


@pytest.mark.parametrize("position", [0, 30, 98])
@pytest.mark.parametrize("change", [list.clear, list.pop, lambda rows: rows.extend(rows * 50)])
def test_a_list_that_changes_size_is_refused(position, change):
    rows = fresh_rows(100)
    rows[position] = Acting(lambda: (change(rows), litter()))
    with pytest.raises(cf.DataError, match="changed size"):
        cf.upload(rows, Row)


def test_rows_that_are_replaced_stay_alive_once_read():
    def replace():
        rows[:] = fresh_rows(100)
        litter()

    rows, expected = fresh_rows(100), expected_rows(100)
    rows[50], expected[50] = Acting(replace), {"samples": [], "tag": -1}
    assert fetch(cf.upload(rows, Row)) == expected


def test_a_list_that_is_emptied_while_it_waits_its_turn():
    inner = fresh_rows(50)
    with pytest.raises(cf.DataError, match=r"\[1\].*changed size"):
        cf.upload([[Acting(inner.clear)], inner], list[Row])


def test_a_list_of_numbers_that_empties_itself():
    numbers = [ActingNumber(1), *map(float, range(99))]
    numbers[0].action = numbers.clear
    for dtype in (list[float], Annotated[list[float], cf.Shape(100)]):
        with pytest.raises(cf.DataError, match="changed size"):
            cf.upload([numbers], dtype)
        numbers[:] = [ActingNumber(1), *map(float, range(99))]
        numbers[0].action = numbers.clear


def test_a_chain_that_is_cut_behind_the_walk():
    def cut():
        head.following = None
        litter()

    head = Link(0, Link(1, Link(2, Acting(cut))))
    last = cf.upload(head).download().following.following
    assert (last.tag, last.following) == (2, Link(-1))


def test_objects_made_on_the_fly_are_not_taken_for_each_other():
    class Countdown:
        def __init__(self, tag):
            self.tag = tag

        following = property(lambda self: Countdown(self.tag - 1) if self.tag else None)

    link, tags = cf.upload(Countdown(500), Link).download(), []
    while link and len(tags) < 600:
        tags.append(link.tag)
        link = link.following
    assert tags == list(range(500, -1, -1))


def set_attribute(name, value):
    def change(array):
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            setattr(array, name, value)

    return change


ARRAY_CHANGES = {
    "emptied": lambda array: array.resize(0, refcheck=False),
    "grown": lambda array: array.resize(100_000, refcheck=False),
    "reshaped": set_attribute("shape", (2, 2, -1)),
    "narrowed": set_attribute("dtype", np.int8),
    "widened": set_attribute("dtype", np.int64),
    "made_float": set_attribute("dtype", np.float32),
    "made_text": set_attribute("dtype", "S4"),
    "made_records": set_attribute("dtype", [("a", np.int32)]),
    "made_objects": lambda array: array.__setstate__(np.full(1000, None).__reduce__()[2]),
    "made_scalar": lambda array: array.__setstate__(np.array(1).__reduce__()[2]),
}
CHANGED_SAMPLES = r"\[0\]\.samples\[0\]: (the array changed|expected an integer)"


@pytest.mark.parametrize("change", ARRAY_CHANGES)
def test_an_array_that_changes_after_it_was_seen(device, change):
    samples = np.arange(1000, dtype=np.int32)
    rows = [Row(samples, 0), Acting(lambda: (ARRAY_CHANGES[change](samples), litter()))]
    if change == "reshaped":  # which leaves its numbers as they were
        assert fetch(cf.upload(rows, Row))[0]["samples"] == list(range(1000))
    else:
        with pytest.raises(cf.DataError, match=CHANGED_SAMPLES):
            cf.upload(rows, Row)


# NumPy's own views dangle once their base gives up its memory, and a column is read through one.
@pytest.mark.parametrize("change", ["reshaped", "narrowed", "widened", "made_text"])
@pytest.mark.parametrize("victim", ["values", "offsets"])
def test_a_column_that_changes_after_it_was_seen(device, victim, change):
    parts = {"values": np.arange(8, dtype=np.int32), "offsets": np.array([0, 2, 4, 8])}
    tag = ActingNumber(1)
    tag.action = lambda: ARRAY_CHANGES[change](parts[victim])
    cls = dataclasses.make_dataclass("Late", [("samples", NDArray[np.int32]), ("tag", float)])
    columns = cf.Columns(samples=cf.Ragged(**parts), tag=[tag] * 3)
    if victim == "offsets" or change == "reshaped":
        assert fetch(cf.upload(columns, cls)["samples"]) == [[0, 1], [2, 3], [4, 5, 6, 7]]
    else:
        with pytest.raises(cf.DataError, match=CHANGED_SAMPLES):
            cf.upload(columns, cls)


@pytest.mark.parametrize("offsets", [[0, 2, 900, 8], [0, 2, 4, 900], [-5, 2, 4, 8], [0, 4, 2, 8]])
def test_offsets_that_go_wrong_after_they_were_checked(offsets):
    given, tag = np.array([0, 2, 4, 8]), ActingNumber(1)
    tag.action = lambda: np.copyto(given, offsets)
    cls = dataclasses.make_dataclass("Late", [("samples", NDArray[np.int32]), ("tag", float)])
    with pytest.raises(cf.DataError, match="offsets"):
        cf.upload(cf.Columns(samples=cf.Ragged(np.arange(8), given), tag=[tag] * 3), cls)


@contextlib.contextmanager
def meanwhile(action):
    """Another thread repeats `action`, and takes the GIL as often as it can."""

    def repeat():
        while not done.is_set():
            action()

    done, interval = threading.Event(), sys.getswitchinterval()
    thread = threading.Thread(target=repeat)
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)


def resize_if_unused(row):
    with contextlib.suppress(ValueError):
        row.samples.resize(3000 - row.samples.size % 2 - 1, refcheck=True)
        row.samples[...] = 1


THREAD_CHANGES = {
    "freed": lambda row: setattr(row, "samples", np.ones(3000, np.int32)),
    "resized": resize_if_unused,
    "reshaped": lambda row: set_attribute("shape", (1,) * (row.samples.ndim % 20) + (-1,))(
        row.samples
    ),
    "retyped": lambda row: set_attribute("dtype", "u4" if row.samples.dtype == "i4" else "i4")(
        row.samples
    ),
}


@pytest.mark.parametrize("change", THREAD_CHANGES)
def test_arrays_that_another_thread_changes(device, change):
    if change == "reshaped" and IS_SANITIZED:
        pytest.xfail("assigning `shape` frees the extents that a filling thread compares")
    rows = [Row(np.ones(3000, np.int32), i) for i in range(400)]  # enough to release the GIL
    victims = itertools.cycle(rows)
    extremes, refusals = [], []
    with meanwhile(lambda: THREAD_CHANGES[change](next(victims))):
        while len(extremes) < 15 and len(refusals) < 200:
            try:
                values = cf.upload(rows)["samples"].values.download()
                extremes.append((values.min(), values.max()))
            except cf.DataError as error:
                refusals.append(str(error))
    assert set(extremes) <= {(0, 1), (1, 1)}  # a resize adds a zero, which the thread then sets
    assert all("the array changed" in refusal for refusal in refusals)
    assert extremes
    assert set(cf.upload(rows)["samples"].values.download().tolist()) == {1}


@pytest.mark.parametrize("length", [0, 1, 2, 4, 1000])
def test_a_sequence_with_a_false_length_gives_what_it_yields(length):
    assert fetch(cf.upload(Lying([1, 2, 3], length), int)) == [1, 2, 3]
    assert fetch(cf.upload([Lying([1, 2, 3], length)], list[int])) == [[1, 2, 3]]
    fixed = Annotated[list[int], cf.Shape(3)]
    assert fetch(cf.upload([Lying([1, 2, 3], length)], fixed)) == [[1, 2, 3]]


@pytest.mark.parametrize("length", [0, 1, 2, 4, 1000])
def test_a_list_subclass_with_a_false_length(length):
    cls = type("Odd", (list,), {"__len__": lambda self: length})
    assert fetch(cf.upload(cls([1, 2, 3]), int)) == [1, 2, 3]
    assert fetch(cf.upload([cls([1, 2, 3])], list[int])) == [[1, 2, 3]]


@pytest.mark.parametrize("length", [1, 2, 4, 1000])
@pytest.mark.parametrize("dtype", [list[int], str, Annotated[list[int], cf.Capacity(4)]])
@pytest.mark.parametrize("liar", ["values", "offsets"])
def test_a_ragged_part_with_a_false_length(liar, dtype, length):
    parts = {"values": [65, 66, 67], "offsets": [0, 1, 3]}
    parts[liar] = Lying(parts[liar], length)
    if liar == "values" and length < 3:
        with pytest.raises(cf.DataError, match=f"0 to 3, but there are {length} values"):
            cf.upload(cf.Ragged(**parts), dtype)
    else:
        expected = ["A", "BC"] if dtype is str else [[65], [66, 67]]
        assert fetch(cf.upload(cf.Ragged(**parts), dtype)) == expected


@pytest.mark.parametrize("length", [1, 2, 4, 1000])
def test_a_column_with_a_false_length_is_refused(length):
    with pytest.raises(cf.DataError, match="rows"):
        cf.upload(cf.Columns(tag=Lying([1, 2, 3], length)), Row)


@pytest.mark.parametrize("lie", [{"__len__": lambda self: 99}, {"shape": (99,)}, {"size": 99}])
def test_an_array_subclass_that_lies(lie):
    array = np.arange(3).view(type("Odd", (np.ndarray,), lie))
    assert fetch(cf.upload(array, np.int32)) == [0, 1, 2]
    assert fetch(cf.upload([Row(array, 0)]))[0]["samples"] == [0, 1, 2]


@pytest.mark.parametrize("lie", [{"__len__": lambda self: 99}, {"reshape": lambda self, *_: self}])
def test_a_masked_array_subclass_that_lies(lie):
    array = np.ma.array([1, 2, 3]).view(type("Odd", (np.ma.MaskedArray,), lie))
    for dtype in (int, int | None):
        cls = dataclasses.make_dataclass("One", [("tag", dtype)])
        if "__len__" in lie:
            with pytest.raises(ValueError, match="99"):  # NumPy may be the first to notice
                cf.upload(cf.Columns(tag=array), cls)
        else:
            assert fetch(cf.upload(cf.Columns(tag=array), cls)["tag"]) == [1, 2, 3]


def test_a_number_that_converts_to_itself_forever():
    class Endless(np.float64):
        def item(self):
            return self

    assert fetch(cf.upload([Endless(2)], float)) == [2.0]


def test_an_integer_that_lies_about_its_size():
    odd = type("Odd", (int,), {"bit_length": lambda self: 1})
    with pytest.raises((cf.DataError, OverflowError)):
        cf.upload([odd(2**70)], np.uint64)


class Shifty:
    """An index that is in range only the first time that it is asked."""

    def __init__(self, first, later):
        self.answers = itertools.chain([first], itertools.repeat(later))

    def __index__(self):
        return next(self.answers)


@pytest.mark.parametrize("later", [-5, 2**40, 2**70])
def test_an_index_is_asked_once(later):
    array = cf.upload(np.arange(5))
    assert array[Shifty(2, later)].download() == 2
    assert fetch(array[Shifty(2, later) :]) == [2, 3, 4]
    assert len(cf.zeros(Shifty(2, later), int)) == 2
    vector = cf.Vector(int, Shifty(2, later))
    assert vector.capacity == 2
    vector.reserve(Shifty(9, later))
    assert vector.capacity == 9


def test_keys_that_empty_their_mapping_when_compared():
    class Key(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            row.clear()
            litter()
            return False

    row = {}
    row.update({"samples": np.arange(3, dtype=np.int32), Key("tag"): 1})
    with pytest.raises(cf.DataError, match="a mapping changed size"):
        cf.upload([row], Row)


def test_a_mapping_that_lies_about_its_length():
    class Odd(Mapping):
        __getitem__, __iter__ = {"tag": 4}.__getitem__, {"tag": 4}.__iter__

        def __len__(self):
            return 50

    assert fetch(cf.upload([Odd()], Row)) == [{"samples": [], "tag": 4}]


def test_linked_objects_are_never_hashed_or_compared():
    def refuse(*_):
        raise AssertionError

    cls = type("Touchy", (Link,), {"__hash__": refuse, "__eq__": refuse, "__bool__": refuse})
    ring = cls(1)
    ring.following = cls(2, ring)
    copy = cf.upload(ring, Link).download()
    assert (copy.following.tag, copy.following.following is copy) == (2, True)


def test_finalizers_that_use_the_library_in_the_middle_of_a_walk():
    class Temporary(list):
        def __del__(self):
            results.append(fetch(cf.upload(fresh_rows(2))))
            gc.collect(0)

    class Lazy:
        tag, samples = 1, property(lambda self: Temporary([4, 5]))

    results = []
    assert fetch(cf.upload([Lazy()] * 30, Row)) == [{"samples": [4, 5], "tag": 1}] * 30
    assert results == [expected_rows(2)] * 30


def test_a_property_that_grows_the_vector_being_extended():
    vector = cf.Vector(Row)
    vector.extend([Acting(lambda: vector.extend(fresh_rows(20)))])
    assert fetch(vector) == [*expected_rows(20), {"samples": [], "tag": -1}]


def test_generators_are_read_once():
    rows = (Row((k for k in range(i, i + 3)), i) for i in range(50))
    assert fetch(cf.upload(rows, Row)) == expected_rows(50)
    shared = iter([1, 2])
    assert fetch(cf.upload([shared, shared], list[int])) == [[1, 2], [1, 2]]


def test_a_generator_that_raises():
    with pytest.raises(ZeroDivisionError):
        cf.upload([Row((1 // k for k in (1, 0)), 0)])


def test_a_list_that_contains_itself():
    loop = []
    loop.append(loop)
    for dtype in (int, list[int], list[list[list[int]]], Row, None):
        with pytest.raises(cf.Error):
            cf.upload(loop, dtype)


def test_an_array_that_contains_itself():
    loop = np.empty((), object)
    loop[()] = loop
    with pytest.raises(cf.DataError):
        cf.upload([loop], int)
    loop[()] = None


@pytest.mark.parametrize("wrap", [list, tuple, lambda items: np.array(items, object)])
@pytest.mark.parametrize("size", [1, 2, 1000])
def test_a_ring_that_is_stored_by_value(size, wrap):
    trees = [Tree([]) for _ in range(size)]
    for i, tree in enumerate(trees):
        tree.children = wrap([trees[i - 1]])
    with pytest.raises(cf.DataError, match="within itself"):
        cf.upload(trees[0])
