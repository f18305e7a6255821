"""`codes=`: a categorical column as its integers."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from module.support import raises

import cuferry as cf

SIZES = pd.Categorical(["large", "small", "large"], ["small", "medium", "large"], ordered=True)


@pytest.fixture
def frame():
    return pd.DataFrame({"size": SIZES, "year": pd.Categorical([2020, None, 1999])})


def test_codes_are_stored_and_categories_come_back(device, frame):
    array = pickle.loads(pickle.dumps(cf.upload(frame, codes=True)))
    assert "signed char size;" in cf.declare(array.dtype)
    assert array["size"].download().tolist() == SIZES.codes.tolist()
    assert array["year"].download() == [1, None, 0]
    pd.testing.assert_frame_equal(array.to_arrow().to_pandas(), frame)


def test_only_the_named_columns_are_coded(device, frame):
    array = cf.upload(frame, codes=["size"])
    assert array["year"].download() == [2020, None, 1999]
    assert cf.upload(frame)["size"].download() == list(SIZES)
    with raises(cf.ArgumentError, "no categorical column `sizes`", "size"):
        cf.upload(frame, codes=["sizes"])
    with raises(cf.ArgumentError, "codes"):
        cf.upload([1, 2], codes=True)


def polars_enum(column):
    pl = pytest.importorskip("polars")
    return pl.Series(list(column), dtype=pl.Enum(list(column.categories)))


@pytest.mark.parametrize("container", [pd.Categorical, pd.Series, polars_enum])
def test_a_column_alone_and_a_given_type(device, container):
    column = container(SIZES)
    array = cf.upload(column, codes=True)
    assert array.download().tolist() == [2, 0, 2]
    assert array.to_arrow().to_pylist() == list(SIZES)
    assert cf.upload(column, np.int32, codes=True).download().tolist() == [2, 0, 2]


def test_intervals_and_times_are_categories_too(device):
    times = pd.Categorical(pd.to_datetime(["2020-01-02", "2020-01-01"]))
    frame = pd.DataFrame({"bin": pd.cut([7, 1], [0, 5, 10]), "day": times})
    array = cf.upload(frame, codes=True)
    assert array.to_numpy().tolist() == [(1, 1), (0, 0)]
    assert array.to_arrow().to_pylist() == pa.table(frame).to_pylist()


def test_chunks_and_nested_columns_share_one_set_of_codes(device):
    kind = pa.list_(pa.dictionary(pa.int8(), pa.string()))
    chunks = pa.chunked_array([pa.array([["b", "a"]], kind), pa.array([["c", "a"]], kind)])
    array = cf.upload(chunks, codes=True)
    assert [list(row) for row in array.download()] == [[0, 1], [2, 1]]
    assert array.to_arrow().to_pylist() == chunks.to_pylist()


def test_later_data_is_matched_by_category(device, frame):
    array = cf.upload(frame, codes=True)
    other = pd.DataFrame(
        {"size": pd.Categorical(["medium", "large", "small"]), "year": pd.Categorical([1999] * 3)}
    )
    for given in (other, cf.upload(other, codes=True)):
        array.update(frame)
        array.update(given)
        assert [(row.size, row.year) for row in array.download()] == [(1, 0), (2, 0), (0, 0)]
    for labels in (["small", "medium", 2], pa.array(["small", "medium", "large"])):
        array["size"].update(labels)
        assert array["size"].download().tolist() == [0, 1, 2]
    for labels in (["huge"] * 3, pa.array(["huge"] * 3)):
        with raises(cf.DataError, "'huge'"):
            array["size"].update(labels)


def test_a_code_with_no_category_is_an_error_in_arrow(device, frame):
    array = cf.upload(frame, codes=True)
    array["size"].update([0, 3, 0])
    with raises(cf.DataError, "[1].size", "code is 3"):
        array.to_arrow()


@pytest.mark.parametrize(
    "given", [[1, 2], 1, np.array([1, 2]), pa.array([1, 2]), pd.Series([1, 2]), [np.int8(1)] * 2]
)
@pytest.mark.parametrize("categories", [[1, 2, 3], [0.5, 1.0, 2.0], [2, 1, 0]], ids=str)
def test_an_integer_is_refused_where_it_could_be_a_category(device, categories, given):
    array = cf.upload(pd.Categorical([2, 1], categories), codes=True)
    with raises(cf.DataError, "a category or a code"):
        array.update(given)
    assert array.to_arrow().to_pylist() == [2, 1]


def test_codes_of_numbers_survive_every_way_back(device):
    stars = pa.array([3, 1, 2, 3]).dictionary_encode()
    table = pa.table(
        {"one": stars[:2], "pair": pa.FixedSizeListArray.from_arrays(stars, 2), "name": ["a", "b"]}
    )
    rows = pickle.loads(pickle.dumps(cf.upload(table, codes=True)))
    assert rows["one"].download() == rows["one"].to_numpy().tolist() == [0, 1]
    rows.update(rows.download())
    for same in (rows.take([0, 1]), cf.upload(rows, separate=True), cf.upload(table, rows.dtype)):
        assert same.to_arrow().to_pylist() == table.to_pylist()
    rows["one"].update(pd.Categorical([2, 3]))
    assert rows["one"].to_arrow().to_pylist() == [2, 3]
    rows["one"].update(cf.upload(np.int32([1, 1])))
    assert rows["one"].to_arrow().to_pylist() == [1, 1]
    with raises(cf.DataError, "other categories"):
        rows["one"].update(cf.upload(pd.Categorical([1, 2]), codes=True).download())


def test_categories_that_are_their_own_codes_take_integers(device):
    array = cf.upload(pd.Categorical([0, 1, 2]), codes=True)
    array.update([2, 2, 0])
    assert array.to_arrow().to_pylist() == [2, 2, 0]
