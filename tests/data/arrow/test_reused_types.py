"""A type that was inferred from one table knows its titles and units when it meets another."""

import datetime as dt
import io
import pickle
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from module.support import raises

import cuferry as cf

TITLES = ["a b", "a-b", "a_b", "a_b_2", "цена", "имя", "class", "class_", "1st", "", "x", "é", "e"]
UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
PAIRS = [("a b", "a-b"), ("цена", "имя"), ("a b", "a_b"), ("x", "y")]


@st.composite
def twin_columns(draw, rows, depth=0):
    """Two arrays of the same values, whose units and order of fields are drawn apart."""
    shape = draw(st.sampled_from(["int", "stamp", "duration", "decimal", "struct"][: 5 - depth]))
    if shape == "struct":
        return [table.to_struct_array().combine_chunks() for table in draw(twin_tables(rows, 1))]
    numbers = draw(st.lists(st.integers(-9999, 9999), min_size=rows, max_size=rows))
    mask = np.array(draw(st.lists(st.booleans(), min_size=rows, max_size=rows)))
    mask = mask if draw(st.booleans()) else None
    twins = []
    for _ in range(2):
        unit = draw(st.sampled_from(list(UNITS)))
        counts = np.array(numbers) * UNITS[unit]
        if shape == "decimal":
            width = draw(
                st.sampled_from([pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256])
            )
            values = [None if mask is not None and mask[i] else n for i, n in enumerate(numbers)]
            twins.append(pa.array(values, width(9, draw(st.integers(0, 5)))))
        elif shape == "int":
            twins.append(pa.array(numbers, draw(st.sampled_from(["int16", "int64"])), mask=mask))
        else:
            kind = pa.timestamp(unit) if shape == "stamp" else pa.duration(unit)
            twins.append(pa.array(counts, kind, mask=mask))
    return twins


@st.composite
def twin_tables(draw, rows=None, depth=0):
    rows = rows or draw(st.integers(1, 5))
    titles = draw(st.lists(st.sampled_from(TITLES), min_size=1, max_size=5, unique=True))
    columns = {title: draw(twin_columns(rows, depth)) for title in titles}
    return [
        pa.table({title: columns[title][0] for title in titles}),
        pa.table({title: columns[title][1] for title in draw(st.permutations(titles))}),
    ]


def bytes_of(rows):
    return rows.to_numpy().view(np.uint8).tobytes()


@settings(max_examples=max(100, settings().max_examples))
@given(twin_tables())
def test_any_order_and_unit_reaches_the_same_bytes(device, tables):
    first, twin = tables
    rows = cf.upload(first)
    assert rows.to_arrow().equals(first)
    assert bytes_of(cf.upload(twin, rows.dtype)) == bytes_of(rows)
    for value in (twin, pa.Table.from_batches(twin.to_batches(2)), cf.upload(twin)):
        updated = cf.zeros(len(rows), rows.dtype)
        updated.update(value)
        assert bytes_of(updated) == bytes_of(rows)


@pytest.mark.parametrize(("a", "b"), PAIRS)
def test_columns_match_by_their_real_names(device, a, b):
    first = pa.table({a: [[1], [2]], b: [[3], [4]]})
    swapped = pa.table({b: [[7], [8]], a: [[5], [6]]})
    rows = pickle.loads(pickle.dumps(cf.upload(first)))
    assert cf.upload(swapped, rows.dtype).to_arrow().to_pydict() == swapped.to_pydict()
    assert cf.Vector(rows.dtype).dtype is rows.dtype
    rows.update(swapped)
    assert rows.to_arrow().to_pydict() == swapped.to_pydict()
    alone = cf.upload(swapped.select([b]), rows.dtype)
    assert alone.to_arrow().to_pydict() == {a: [[], []], b: [[7], [8]]}


def test_a_column_with_only_the_same_safe_name_is_no_field(device):
    dtype = cf.upload(pa.table({"цена": [1]})).dtype
    with raises(cf.DataError, "no field `имя`", "цена"):
        cf.upload(pa.table({"имя": [1]}), dtype)
    assert cf.upload(pa.table({"column": [2]}), dtype).to_arrow().to_pydict() == {"цена": [2]}


def test_what_came_from_another_table_is_not_taken_by_its_bytes(device):
    rows = cf.upload(pa.table({"a b": [1], "a-b": [2]}))
    other = cf.upload(pa.table({"a-b": [20], "a b": [10]}))
    with raises(cf.DataError, "`a-b`", "to_arrow"):
        rows.update(other.download())
    with raises(cf.DataError, "`a-b`", "to_arrow"):
        cf.upload(other, rows.dtype)
    with raises(cf.DataError, "`a-b`", "to_arrow"):
        cf.Vector(rows.dtype).extend(other)


NOON = dt.datetime(2024, 3, 1, 12)
NOON_MS = 1709294400000


@pytest.mark.parametrize(
    "value",
    [
        pa.array([NOON], pa.timestamp("s")),
        pa.array([NOON], pa.timestamp("ns")).dictionary_encode(),
        pd.Series([NOON]),
        pd.DatetimeIndex([NOON]).tz_localize("UTC").tz_convert("Asia/Tokyo"),
        np.array([NOON], "datetime64[h]"),
        np.array([NOON], "datetime64[30m]"),
        [np.datetime64(NOON, "s")],
        [NOON],
        [NOON.replace(hour=14, tzinfo=dt.timezone(dt.timedelta(hours=2)))],
        [pd.Timestamp(NOON)],
        NOON,
        [NOON_MS],
        np.array([NOON_MS]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_time_in_any_form_takes_the_columns_unit(device, value):
    rows = cf.upload(pa.table({"at": pa.array([0], pa.timestamp("ms"))}))
    rows["at"].update(value)
    assert rows["at"].download().tolist() == [NOON_MS]


@pytest.mark.parametrize(
    ("kind", "value", "mention"),
    [
        (pa.timestamp("s"), pa.array([1000, 1500], pa.timestamp("ms")), "[1]: this time stamp"),
        (pa.timestamp("ns"), pa.array([0, 2**40], pa.timestamp("s")), "[1]: it is beyond"),
        (pa.date32(), [dt.date(2024, 3, 1), NOON], "[1]: this time stamp [us] would lose"),
        (pa.time32("s"), pa.array([0, 1], pa.time64("us")), "[1]: this time of day"),
        (pa.timestamp("s"), pa.array([1, 2], pa.duration("s")), "but got duration [s]"),
        (pa.timestamp("s"), np.array([0, "NaT"], "M8[s]"), "[1]: it is null"),
        (pa.timestamp("s"), [0, pd.NaT], "[1]: it is NaT"),
        (pa.duration("s"), np.array([1, 2], "m8[M]"), "no fixed length"),
    ],
)
def test_a_time_that_does_not_fit_is_an_error(device, kind, value, mention):
    column = cf.upload(pa.array([7, 8], kind))
    with raises(cf.DataError, mention):
        column.update(value)
    assert column.download().tolist() == [7, 8]


def test_units_are_converted_within_lists_and_not_under_nulls(device):
    dtype = cf.upload(pa.array([[1, None]], pa.list_(pa.timestamp("s")))).dtype
    hidden = pa.array([2000, 1], pa.timestamp("ms"), mask=np.array([False, True]))
    assert cf.upload(pa.ListArray.from_arrays([0, 2], hidden), dtype).download() == [[2, None]]
    assert cf.upload([np.array([1, "NaT"], "M8[m]")], dtype).download() == [[60, None]]
    dates = cf.upload(pa.array([1], pa.date32()), cf.upload(pa.array([], pa.timestamp("s"))).dtype)
    assert dates.download().tolist() == [86400]
    assert dates.dtype == np.int64


def test_periods_of_another_frequency_are_refused(device):
    rows = cf.upload(pd.DataFrame({"when": pd.period_range("2024-01", periods=2, freq="M")}))
    with raises(cf.DataError, "when", '"M"', '"D"'):
        rows.update(pd.DataFrame({"when": pd.period_range("2024-01", periods=2, freq="D")}))


@pytest.mark.parametrize("value", [np.timedelta64(5, "s"), np.datetime64(5, "ns")])
def test_a_time_is_no_plain_integer(device, value):
    with raises(cf.DataError, "[0]: expected an integer", type(value).__name__):
        cf.upload([value], np.int64)
    with raises(cf.DataError, "[0]: expected an integer"):
        cf.upload(np.array([value]), np.int64)


def test_a_map_keeps_its_names_and_takes_other_maps(device):
    kind = pa.map_(pa.string(), pa.int8())
    file = io.BytesIO()
    pq.write_table(pa.table({"tags": pa.array([[("a", 1)], []], kind)}), file)
    table = pq.read_table(file)
    assert table.schema[0].type.field(0).name == "tags"
    rows = cf.upload(table)
    assert rows.to_arrow().schema.equals(table.schema, check_metadata=True)
    renamed = pa.map_(pa.field("k", pa.string(), False), pa.field("v", pa.int8()))
    for value in (pa.array([[("b", 2)], []], renamed), [{"b": 2}, {}], [[("b", 2)], []]):
        found = cf.upload(cf.Columns(tags=value), rows.dtype).to_arrow()
        assert found["tags"].to_pylist() == [[("b", 2)], []]


def one_time(unit, **options):
    return cf.upload(pa.table({"at": pa.array([1], pa.timestamp(unit))}), **options)


def test_a_launch_warns_of_another_unit_and_a_global_refuses_it(device):
    rows = one_time("ms")
    module = cf.Module(
        """
        __device__ Row kept;
        __global__ void by_pointer(const Row* row) { kept = *row; }
        __global__ void by_value(Row row) { kept = row; }
        """,
        types=[rows.dtype],
    )
    for kernel, argument in [
        (module.by_pointer, one_time("s")),
        (module.by_value, one_time("s")[0]),
    ]:
        with pytest.warns(UserWarning, match=r"`row` .* \[s\], not time stamp \[ms\]"):
            kernel[1, 1](argument)
    with warnings.catch_warnings(action="error"):
        module.by_pointer[1, 1](one_time("ms"))
    with raises(cf.DataError, "kept", "[s]"):
        module.globals["kept"] = one_time("s")[0]


def test_views_and_single_values_keep_their_unit(device):
    rows = one_time("ms")
    with raises(cf.DataError, "[s]"):
        rows.update(one_time("s", memory="pinned").view())
    column = cf.upload(pa.array([0, 0], pa.timestamp("ms")))
    column.update(one_time("s")["at"][0])
    assert column.download().tolist() == [1000, 1000]
    pairs = cf.upload(pa.array([[0, None], None], pa.list_(pa.timestamp("ms"), 2)))
    pairs.update(np.ma.array(np.full((2, 2), 10**9, "M8[ns]"), mask=[[0, 1], [1, 0]]))
    assert pairs.download() == [[1000, None], [None, 1000]]


def test_titles_serve_as_keys_too(device):
    table = pa.table({"a b": [1], "a-b": [2]})
    dtype, swapped = cf.upload(table).dtype, table.select([1, 0])
    records = swapped.to_pandas().to_records(index=False)
    columns = cf.Columns(**swapped.to_pydict())
    for value in (swapped.to_pylist(), columns, records, [*records], [swapped.to_pandas().iloc[0]]):
        assert cf.upload(value, dtype).to_arrow().equals(table)
