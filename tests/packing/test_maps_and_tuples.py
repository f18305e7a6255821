"""`dict[K, V]` as cf::map, tuples, and comparisons of text."""

import enum
import pickle
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple, TypedDict

import numpy as np
import pytest
from module.support import raises
from numpy.typing import NDArray
from packing import templates
from packing.test_random_types import typed

import cuferry as cf

module = templates.module


class Side(enum.Enum):
    RIGHT = "r"
    LEFT = "l"


@dataclass
class Folder:
    entries: "dict[str, Folder]"


@dataclass
class Index:
    words: Mapping[str, list[tuple[int, str]]]
    sizes: dict[int, float]


@pytest.fixture
def catalogue(module):
    paths = {name: {"steps": [0] * len(name)} for name in ["é", "pear", "", "pea", "z", "pears"]}
    return cf.upload(module.types["Catalogue"](paths, {44: (9, [1.0]), 3: (1, []), 255: (2, [])}))


@pytest.mark.parametrize(("name", "count"), [("pear", 4), ("", 0), ("z", 1), ("pe", -1), ("ü", -1)])
def test_find_gives_the_value_or_null(module, catalogue, name, count):
    out = cf.zeros(4, np.int32)
    module.look_up[1, 1](catalogue, cf.upload(name), out)
    assert out.download().tolist() == [count, 1, 9, 0]


def test_a_map_comes_back_as_a_dict_in_the_order_of_its_keys(catalogue):
    back = catalogue.download()
    assert list(back.paths) == ["", "pea", "pear", "pears", "z", "é"]
    assert typed(back.numbered[44]) == typed((9, np.float32([1])))
    assert catalogue["numbered"].download().keys() == {3, 44, 255}
    assert catalogue["numbered"]["key"].download().tolist() == [3, 44, 255]


def test_a_map_is_a_parameter(module):
    out = cf.zeros((), np.float32)
    module.sum_values[1, 1](cf.upload({3: 0.5, -1: 4}, dict[np.int32, np.float32]), out)
    assert out == 3 * 0.5 - 4
    with raises(cf.ArgumentError, "whole map"):
        module.sum_values[1, 1](cf.upload([{3: 1}, {2: 1}], dict[np.int32, np.float32]).values, out)


def test_any_mapping_or_pairs_will_do(device):
    given = [OrderedDict(b=1, a=2), [("b", 1), ("a", 2)], {}]
    assert cf.upload(given, dict[str, int]).download() == [{"a": 2, "b": 1}] * 2 + [{}]
    back = cf.upload({Side.LEFT: 1, Side.RIGHT: 2}, dict[Side, int]).download()
    assert list(back.items()) == [(Side.RIGHT, 2), (Side.LEFT, 1)]


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ({1: 1, "a": 2}, ["[0].sizes", "int, str"]),
        ({1.5: 1}, ["[0].sizes[0].key", "integer"]),
        ({1: 1, 2: "x"}, ["[0].sizes[1].value", "number"]),
        ([(1, 1), (1, 2)], ["[0].sizes", "key 1 twice"]),
        ([1, 2], ["[0].sizes", "mapping"]),
        (None, ["[0].sizes", "None"]),
    ],
    ids=str,
)
def test_a_bad_map_is_named(device, sizes, words):
    with raises(cf.DataError, *words):
        cf.upload([Index({}, sizes)])


def test_keys_that_cannot_be_ordered_exactly_are_refused(module):
    with raises(cf.ArgumentError, "keys", "double"):
        cf.zeros(1, dict[float, int])
    with raises(cf.DataError, "by_float", "keys must be integers"):
        cf.upload(module.types["Unordered"]())


def test_a_key_that_a_kernel_repeats_is_an_error(module, catalogue):
    module.repeat_key[1, 1](catalogue)
    with raises(cf.DataError, "numbered", "key 3 twice"):
        catalogue.download()


def test_keys_that_a_kernel_leaves_out_of_order_are_an_error(module, catalogue):
    module.raise_key[1, 1](catalogue)
    with raises(cf.DataError, "numbered", "key 99 before 44"):
        catalogue.download()
    assert catalogue["numbered"].to_arrow()["key"].to_pylist() == [99, 44, 255]
    catalogue["numbered"].update({7: (0, []), 5: (0, []), 6: (0, [0.5])})
    assert list(catalogue.download().numbered) == [5, 6, 7]


@pytest.mark.parametrize(
    "assign",
    [
        lambda rows: rows[0]["sizes"]["key"].update([9, 1]),
        lambda rows: rows[0]["sizes"][0].update((9, 0.5)),
        lambda rows: rows[0]["sizes"][::-1].update([(1, 0.5), (2, 0.5)]),
        lambda rows: [rows["sizes"].values, rows["sizes"].values][1]["key"].update(0),
        lambda rows: rows[0]["words"]["key"].update(["b", "a"]),
        lambda rows: rows[0]["words"][0]["key"].update("z"),
        lambda rows: rows[0]["words"][0]["key"][0].update(122),
        lambda rows: rows["sizes"].values.view()[0].__setitem__(0, 9),
        lambda rows: rows["sizes"].update(cf.Ragged(cf.Columns(value=[1, 2]), [0, 2])),
    ],
)
def test_the_host_cannot_put_keys_out_of_order(memory, assign):
    value = [Index({"a": [], "b": []}, {1: 0.5, 2: 1.5})]
    rows = cf.upload(value, memory=memory)
    with pytest.raises(cf.Error, match=r"key|host cannot reach"):
        assign(rows)
    assert rows.download() == value


def test_values_and_copies_of_keys_can_be_assigned(host_visible_memory):
    rows = cf.upload([Index({"a": [(1, "x")]}, {1: 0.5, 2: 1.5})], memory=host_visible_memory)
    with pytest.raises(ValueError, match="read-only"):
        rows[0]["sizes"]["key"].view()[0] = 9
    rows["sizes"].values["value"].update([3, 4])
    rows[0]["words"][0]["value"]["_0"].update([7])
    rows[0]["sizes"]["key"].to().update([9, 1])
    rows[0]["words"]["key"].to().update(["z"])
    assert rows.download() == [Index({"a": [(7, "x")]}, {1: 3, 2: 4})]


def test_only_a_whole_map_is_borrowed(device):
    maps = cf.upload([{5: 1.0}, {3: 2.0}], dict[int, float])
    assert cf.upload([Index({}, maps[1])]).download()[0].sizes == {3: 2}
    with raises(cf.DataError, "[0].sizes", "whole map"):
        cf.upload([Index({}, maps.values)])


def test_maps_nest_to_any_depth_but_not_in_a_circle(module):
    deep = Folder({})
    for _ in range(2000):
        deep = Folder({"in": deep})
    back, depth = cf.upload(deep).download(), 0
    while back.entries:
        back, depth = back.entries["in"], depth + 1
    assert depth == 2000
    tree = module.types["Tree"]
    assert cf.upload(tree({1: tree({2: tree()})})).download() == tree({1: tree({2: tree({})})})
    deep.entries["self"] = deep
    with raises(cf.DataError, "lies within itself"):
        cf.upload(deep)


def test_columns_of_keys_and_values_are_sorted_row_by_row(device):
    def rows(keys, values):
        entries = cf.Ragged(cf.Columns(key=keys, value=values), [0, 2, 2, 4])
        return cf.upload(entries, dict[int, float])

    array = rows(np.array([5, 1, 0, 2]), np.arange(4.0))
    assert [list(row.items()) for row in array.download()] == [
        [(1, 1), (5, 0)],
        [],
        [(0, 2), (2, 3)],
    ]
    on_device = rows(cf.upload([1, 5, 0, 2]), cf.upload(np.arange(4.0)))
    assert on_device.download() == [{1: 0, 5: 1}, {}, {0: 2, 2: 3}]
    with raises(cf.DataError, "[2]", "twice"):
        rows(np.array([1, 5, 2, 2]), np.arange(4.0))
    with raises(cf.DataError, "[0]", "out of order"):
        rows([5, 1, 0, 2], [0, 1, 2, 3])


def test_bytes_are_sorted_as_the_chars_that_they_become(device):
    letters = cf.Module("struct Letters { cf::map<char, int> counts; };").types["Letters"]
    entries = cf.Columns(key=np.uint8([1, 200]), value=np.arange(2))
    (back,) = cf.upload(cf.Columns(counts=cf.Ragged(entries, [0, 2])), letters).download()
    assert list(back.counts.items()) == [(-56, 1), (1, 0)]


def test_update_and_views_change_the_values_of_a_map(host_visible_memory):
    array = cf.upload([Index({"b": [(1, "x")], "a": []}, {2: 0.5})], memory=host_visible_memory)
    array.update([Index({"a": [], "b": [(2, "y")]}, {2: 1.5})])
    row = array.view()[0]
    assert dict(row.sizes) == {2: 1.5}
    assert "c" not in row.words
    assert 1 not in row.words
    assert tuple(row.words["b"][0]) == (2, "y")
    row.sizes[2], row.words["b"][0][0] = 4, 7
    assert pickle.loads(pickle.dumps(array)).download() == [
        Index({"a": [], "b": [(7, "y")]}, {2: 4})
    ]
    with pytest.raises(KeyError, match="cannot gain the key 3"):
        row.sizes[3] = 1
    with pytest.raises(cf.ArgumentError, match="cannot lose the key 2"):
        del row.sizes[2]


def test_tuples_come_back_as_tuples(device):
    class Pair(NamedTuple):
        a: int
        b: str

    rows = cf.upload([(1, "a"), [2, "b"], Pair(3, "c")], tuple[int, str])
    assert typed(rows.download()) == typed([(1, "a"), (2, "b"), (3, "c")])
    assert rows["_0"].download().tolist() == [1, 2, 3]
    assert cf.upload([(1,), (2,)], tuple[int]).download() == [(1,), (2,)]
    assert cf.upload([(1, 2), None], tuple[int, int] | None).download() == [(1, 2), None]
    assert cf.upload([((1,), ()), ()], tuple[tuple[int, ...], ...]).download() == [((1,), ()), ()]
    assert cf.upload(np.eye(2), tuple[float, float]).download() == [(1, 0), (0, 1)]


def test_a_tuple_that_is_one_element_is_not_rows(device):
    assert cf.upload((1, "a"), tuple[int, str]).shape == ()
    assert cf.upload(((1, "a"), (2, "b")), tuple[int, str]).shape == (2,)


def test_a_bad_tuple_is_named(device):
    with raises(cf.DataError, "[1]", "takes 2 items, but got 3"):
        cf.upload([(1, "a"), (1, "a", 2)], tuple[int, str])
    with raises(cf.DataError, "[0]._1"):
        cf.upload([(1, 2)], tuple[int, str])
    with raises(cf.DataError, "[0]", "expected a tuple"):
        cf.upload([1], tuple[int, str])
    with raises(cf.ArgumentError, "16 items"):
        cf.zeros(1, tuple[*[int] * 17])


@pytest.mark.parametrize(
    ("a", "b"), [("pear", "pear"), ("pear", "pea"), ("", ""), ("pear\0", "pear")]
)
def test_text_compares_by_its_bytes(module, a, b):
    out = cf.zeros(4, bool)
    module.compare[1, 1](cf.upload(a), cf.upload(b), out)
    assert out.download().tolist() == [a == b, a != b, a == "pear", b != "pear"]


def test_str_shows_the_ends_of_a_map(device):
    row = (dict.fromkeys(range(100), "a"), [[1, 2]], 0.5)
    grid = Annotated[NDArray[np.int8], cf.Shape(None, 2)]
    array = cf.upload(row, tuple[dict[int, str], grid, int | float])
    ends = "{0: 'a', 1: 'a', 2: 'a', ..., 97: 'a', 98: 'a', 99: 'a'}"
    assert (str(array), str(array["_0"])) == (f"({ends}, [[1, 2]], 0.5)", ends)


class Span(NamedTuple):
    low: int
    count: int


class Options(TypedDict):
    values: list[str]
    depth: int


@dataclass
class Mixed:
    pair: tuple[int, str, Span]
    names: tuple[str, ...]
    table: dict[str, list[tuple[int, float]]]
    arrays: dict[int, list[int]]
    options: Options
    either: int | tuple[int, int] | None
    grid: Annotated[list[str], cf.Shape(None, 1)]


MIXED = Mixed(
    (1, "a", Span(2, 3)),
    ("x", "y"),
    {"k": [(1, 0.5)], "l": []},
    {4: [5, 6]},
    {"values": ["v"], "depth": 2},
    (7, 8),
    [["p"], ["q"]],
)


@pytest.mark.parametrize("name", vars(MIXED))
def test_a_view_behaves_as_the_value_that_it_shows(host_visible_memory, name):
    first, second = cf.upload([MIXED, MIXED], memory=host_visible_memory).view()
    live, value = getattr(first, name), getattr(MIXED, name)
    blank = getattr(cf.zeros((), Mixed, memory=host_visible_memory).view(), name)
    assert live == value == live == getattr(second, name)
    assert blank != live
    assert blank != value
    assert live != None  # noqa: E711
    assert (len(live), [*live]) == (len(value), [*value])
    assert all(item in live for item in value)
    assert "absent" not in live
    assert 99 not in live
    assert live == getattr(cf.upload([{name: live}], Mixed).download()[0], name)


def test_views_unpack_slice_and_look_up(host_visible_memory):
    row, twin = cf.upload([MIXED, MIXED], memory=host_visible_memory).view()
    number, _, (low, count) = row.pair
    assert (number, low, count, row.pair[-1].count, row.pair[:2]) == (1, 2, 3, 3, (1, "a"))
    assert row.pair != list(MIXED.pair)
    assert {(7, 8): "found"}[row.either] == "found"
    assert {**row.options} == MIXED.options
    assert (row.options.get("depth"), row.options.get("width")) == (2, None)
    assert row.pair[2] == Span(2, 3)
    assert row != twin
    assert cf.zeros((), Mixed, memory=host_visible_memory).view().names == ()
