"""With no dtype, the type comes from the data, and `to_arrow` restores Arrow's own."""

import datetime
import pickle
import uuid

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from module.support import fetch, raises

import cuferry as cf

LONG = "longer than the twelve bytes of a view"
DAY = datetime.datetime(2020, 2, 29, 12, 30)
PAIR = pa.struct([("a", pa.int16()), ("b c", pa.string())])
SAMPLES = [
    *[(pa.from_numpy_dtype(np.dtype(code)), [1, 0, 127]) for code in "bhiqBHIQefd"],
    (pa.bool_(), [True, False, True]),
    *[(k, ["", "é\0", LONG]) for k in (pa.string(), pa.large_string(), pa.string_view())],
    *[(k, [b"", b"\xff\0", b"x" * 13]) for k in (pa.binary(), pa.large_binary(), pa.binary_view())],
    (pa.binary(2), [b"ab", b"\0\0", b"\xffz"]),
    (pa.binary(0), [b"", b"", b""]),
    *[
        (kind(pa.int32()), [[1, 2], [], [3]])
        for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    ],
    (pa.list_(pa.field("element", pa.int8(), nullable=False)), [[1], [2], []]),
    (pa.list_(pa.list_(pa.string())), [[["a", None], None], [], [[LONG]]]),
    (pa.list_(pa.float32(), 2), [[1, 2], [3, 4], [5, 6]]),
    (pa.list_(pa.list_(pa.int8(), 1), 2), [[[1], [2]], [[3], None], [[None], [6]]]),
    (pa.list_(pa.string(), 2), [["a", "b"], ["", LONG], ["c", None]]),
    (pa.list_(pa.bool_(), 3), [[True, False, True]] * 3),
    (pa.list_(pa.int8(), 0), [[], [], []]),
    (pa.list_(pa.null()), [[None], [], [None, None]]),
    (PAIR, [{"a": 1, "b c": "x"}, {"a": None, "b c": ""}, {"a": 3, "b c": None}]),
    (pa.list_(PAIR), [[{"a": 1, "b c": "x"}, None], [], [{"a": 2, "b c": "y"}]]),
    (pa.struct([]), [{}, {}, {}]),
    (pa.map_(pa.string(), pa.int32(), True), [[("a", 1), ("b", None)], [], [("c", 3)]]),
    (pa.dictionary(pa.int8(), pa.string()), ["b", "a", "b"]),
    (pa.dictionary(pa.uint32(), pa.float64(), ordered=True), [2.5, 1.5, 2.5]),
    (pa.list_(pa.dictionary(pa.int16(), pa.string())), [["b", "a"], [], ["a", None]]),
    (pa.run_end_encoded(pa.int16(), pa.string()), ["a", "a", "b"]),
    (pa.timestamp("us", "Europe/Paris"), [DAY, DAY, 0]),
    *[(kind, [DAY.date()] * 3) for kind in (pa.date32(), pa.date64())],
    *[(kind, [DAY.time()] * 3) for kind in (pa.time32("s"), pa.time64("ns"))],
    (pa.duration("ms"), [1, -2, 3]),
    (pa.uuid(), [uuid.UUID(int=n).bytes for n in range(3)]),
    (pa.null(), [None] * 3),
]


def assert_round_trip(column):
    table = pa.table({"x": column})
    found = cf.upload(table).to_arrow()
    found.validate(full=True)
    assert found.schema == table.schema
    assert found.to_pylist() == table.to_pylist()


@pytest.mark.parametrize(("kind", "values"), SAMPLES, ids=[str(kind) for kind, _ in SAMPLES])
def test_each_type_makes_the_round_trip(device, kind, values):
    whole, holey = pa.array(values, kind), pa.array([*values * 3, None, *values], kind)
    chunks = pa.chunked_array([holey[2:], whole[:0], whole, holey[9:10]])
    for column in [whole, whole[1:], whole[:0], holey, holey[7:11], chunks]:
        assert_round_trip(column)
    alone = cf.upload(holey).to_arrow()
    assert (alone.type, alone.to_pylist()) == (holey.type, holey.to_pylist())


def declared(table):
    return " ".join(cf.declare(cf.upload(table).dtype).split())


def test_only_what_has_nulls_is_optional(device):
    table = pa.table({"a": [1, 2], "b": [1.5, None], "c": [[1], [None]], "d": [None, ["x"]]})
    assert (
        "struct Row { long long a; cf::optional<double> b; cf::span<cf::optional<long long>> c; "
        "cf::optional<cf::span<cf::span<char>>> d; };"
    ) in declared(table)
    assert "struct Row { long long a; double b; cf::span<long long> c;" in declared(table[:1])


def test_nested_structs_are_named_after_their_path(device):
    text = declared(pa.table({"jets": [[{"axis": {"x": 1.0}}]]}))
    assert "struct Row_jets_axis { double x; };" in text
    assert "struct Row { cf::span<Row_jets> jets; };" in text


def test_any_column_name_gets_a_member_and_comes_back(device):
    names = ["class", "class_", "a b", "a-b", "", "1st", "größe", "x", "x", "};#error\n", "Row"]
    table = pa.table([[number] for number in range(len(names))], names)
    rows = cf.upload(table)
    cf.Module("__global__ void use(Row* rows) { rows->a_b = rows->class_; }", types=[rows.dtype])
    assert list(fetch(rows)[0].values()) == list(range(len(names)))
    assert rows.to_arrow().equals(table)
    assert cf.upload(table, rows.dtype).to_arrow().equals(table)
    assert fetch(cf.upload(pa.table({"class": [7]}))) == [{"class_": 7}]


def test_what_a_kernel_sees(device):
    table = pa.table(
        {
            "when": pa.array([86_400], pa.timestamp("s")),
            "kind": pa.array(["cat"]).dictionary_encode(),
            "tags": pa.array([[("k", 2)]], pa.map_(pa.string(), pa.int8())),
        }
    )
    expected = {"when": 86_400, "kind": "cat", "tags": [{"key": "k", "value": 2}]}
    assert fetch(cf.upload(table)) == [expected]


def test_logical_types_survive_columns_copies_and_pickle(device):
    table = pa.table({"the day": pa.array([DAY], pa.timestamp("ms", "UTC"))}, metadata={"k": "v"})
    rows = cf.upload(table)
    assert rows["the_day"].to_arrow() == table[0].chunk(0)
    for copy in [rows.to(), rows.compact(), rows[:], pickle.loads(pickle.dumps(rows))]:
        assert copy.to_arrow().equals(table, check_metadata=True)


def test_categories_keep_their_order_and_gain_new_values(device):
    sizes = pa.DictionaryArray.from_arrays(pa.array([2, 0], pa.int8()), [30, 10, 20], ordered=True)
    array = cf.upload(sizes)
    assert array.to_arrow() == sizes
    array.update([5, 10])
    assert array.to_arrow().dictionary.to_pylist() == [30, 10, 20, 5]
    assert array.to_arrow().to_pylist() == [5, 10]


def test_a_dictionary_of_lists_gives_each_row_its_own(device):
    column = pa.DictionaryArray.from_arrays([1, 1, None, 0], pa.array([[1], [2, 3]]))
    assert_round_trip(column)
    assert fetch(cf.upload(column[:2]).values) == [2, 3, 2, 3]


def test_a_dictionary_of_an_extension_type_comes_back_decoded(device):
    column = pa.DictionaryArray.from_arrays([0, 0], pa.array([b"x" * 16], pa.uuid()))
    found = cf.upload(pa.table({"an id": column})).to_arrow()
    assert found.to_pydict() == {"an id": [[ord("x")] * 16] * 2}


def test_a_type_with_no_c_form_names_its_column(device):
    with raises(cf.DataError, "`order.price`", "interval", "Cast"):
        cf.upload(pa.table({"order": [{"price": pa.MonthDayNano([1, 2, 3])}]}))


@pytest.mark.parametrize("rows", [997, 9973])
def test_many_chunks_cross_many_transfers(device, rows):
    rng = np.random.default_rng(0)
    offsets = np.append(0, np.cumsum(rng.integers(0, 9, 200_000)))
    numbers = pa.array(rng.integers(0, 999, offsets[-1]), mask=rng.random(offsets[-1]) < 0.1)
    lists = pa.LargeListArray.from_arrays(offsets, numbers)
    whole = pa.table({"lists": lists, "words": numbers[:200_000].cast(pa.string())})
    assert cf.upload(pa.Table.from_batches(whole.to_batches(rows))).to_arrow().equals(whole)


LEAVES = [
    (pa.int8(), st.integers(-128, 127)),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.float32(), st.floats(width=32, allow_nan=False)),
    (pa.bool_(), st.booleans()),
    (pa.string(), st.text(max_size=4)),
    (pa.string_view(), st.text(max_size=16)),
    (pa.large_binary(), st.binary(max_size=4)),
    (pa.dictionary(pa.int32(), pa.string()), st.sampled_from(["", "a", "b"])),
    (pa.date32(), st.dates()),
    (pa.null(), st.none()),
]


@st.composite
def types_with_values(draw, depth=3):
    form = draw(st.sampled_from(["list", "fixed", "struct", "map", "leaf"][0 if depth else -1 :]))
    if form == "leaf":
        kind, values = draw(st.sampled_from(LEAVES))
    elif form == "struct":
        names = st.text("a _1", max_size=2)
        members = draw(st.dictionaries(names, types_with_values(depth - 1), min_size=1, max_size=3))
        kind = pa.struct({name: member[0] for name, member in members.items()})
        values = st.fixed_dictionaries({name: member[1] for name, member in members.items()})
    else:
        item, items = draw(types_with_values(depth - 1))
        if form == "map":
            entries = st.lists(st.tuples(st.text(max_size=2), items), max_size=3)
            kind, values = pa.map_(pa.string(), item), entries
        elif form == "fixed":
            kind, values = pa.list_(item, 2), st.lists(items, min_size=2, max_size=2)
        else:
            make = draw(st.sampled_from([pa.list_, pa.large_list, pa.list_view]))
            kind, values = make(item), st.lists(items, max_size=3)
    return kind, st.one_of(values, values, st.none()) if draw(st.booleans()) else values


@settings(max_examples=5 * settings().max_examples)
@given(st.data())
def test_random_types_make_the_round_trip(device, data):
    kind, values = data.draw(types_with_values())
    chunks = data.draw(st.lists(st.lists(values, max_size=10), min_size=1, max_size=3))
    starts = st.integers(0, 3)
    assert_round_trip(pa.chunked_array([pa.array(c, kind)[data.draw(starts) :] for c in chunks]))


def test_nesting_has_a_limit(device):
    column = pa.array([1, None])
    for _ in range(47):
        column = pa.StructArray.from_arrays([column], ["x"], mask=pa.array([False, True]))
    assert_round_trip(column)
    with raises(cf.DataError, "48 levels"):
        cf.upload(pa.table({"x": pa.ListArray.from_arrays([0, 2], column)}))
