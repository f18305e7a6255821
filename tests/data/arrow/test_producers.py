"""Whatever has Arrow's C interfaces can be uploaded."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
from module.support import fetch, raises

import cuferry as cf

ROWS = [{"id": 1, "word": "one", "values": [0.5]}, {"id": 2, "word": None, "values": []}]
TABLE = pa.Table.from_pylist(ROWS)


@dataclass
class Item:
    id: np.int32
    word: str | None
    values: list[float]


class OnlyArray:
    def __arrow_c_array__(self, requested_schema=None):
        return TABLE.to_batches()[0].__arrow_c_array__(requested_schema)


class OnlyStream:
    def __arrow_c_stream__(self, requested_schema=None):
        return pa.Table.from_batches(TABLE.to_batches(1)).__arrow_c_stream__(requested_schema)


PRODUCERS = {
    "batch": lambda: TABLE.to_batches()[0],
    "reader": lambda: TABLE.to_reader(1),
    "structs": TABLE.to_struct_array,
    "array interface": OnlyArray,
    "stream interface": OnlyStream,
    "polars": lambda: pytest.importorskip("polars").DataFrame(ROWS),
    "pandas": lambda: pytest.importorskip("pandas").DataFrame(ROWS),
    "awkward": lambda: pytest.importorskip("awkward").Array(ROWS),
}


@pytest.mark.parametrize("dtype", [None, Item])
@pytest.mark.parametrize("producer", PRODUCERS)
def test_rows_from_each_producer(device, producer, dtype):
    rows = cf.upload(PRODUCERS[producer](), dtype)
    assert fetch(rows) == rows.to_arrow().to_pylist() == ROWS


def test_a_stream_that_fails_is_an_error(device):
    def batches():
        yield TABLE.to_batches()[0]
        raise pa.ArrowInvalid("the file ends early")

    with raises(cf.DataError, "ends early"):
        cf.upload(pa.RecordBatchReader.from_batches(TABLE.schema, batches()))


def test_polars_types_make_the_round_trip(device):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame(
        {
            "size": pl.Series(["large", None, "small"], dtype=pl.Enum(["small", "large"])),
            "kind": pl.Series(["b", "a", "b"], dtype=pl.Categorical),
            "point": pl.Series([[1, 2], None, [3, 4]], dtype=pl.Array(pl.Float32, 2)),
            "day": pl.Series([1, 2, None], dtype=pl.Date),
            "nothing": [None] * 3,
        }
    )
    found = pl.DataFrame(cf.upload(frame).to_arrow())
    assert (found.schema, found.to_dicts()) == (frame.schema, frame.to_dicts())
    assert fetch(cf.upload(frame["kind"])) == ["b", "a", "b"]


def test_a_filtered_pandas_frame_keeps_or_ignores_its_labels(device):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(ROWS * 2).iloc[[0, 1, 3]]
    assert fetch(cf.upload(frame, Item)) == [*ROWS, ROWS[1]]
    assert cf.upload(frame).to_arrow().to_pandas().index.tolist() == [0, 1, 3]


def test_pandas_columns(device):
    pd = pytest.importorskip("pandas")
    np.testing.assert_array_equal(cf.upload(pd.Series([1, np.nan])).download(), [1, np.nan])
    assert fetch(cf.upload(pd.Series([1, None], dtype="Int8"))) == [1, None]
    assert fetch(cf.upload(pd.Series([[1], [2, 3]]))) == [[1], [2, 3]]
    assert fetch(cf.upload(pd.Series([Item(**row) for row in ROWS]))) == ROWS
    assert fetch(cf.upload(cf.Columns(**pd.DataFrame(ROWS)), Item)) == ROWS


def test_an_awkward_array_that_was_masked_and_reordered(device):
    ak = pytest.importorskip("awkward")
    jagged = ak.Array([[1, 2], [], [3], [4, 5, 6]])
    chosen = ak.mask(jagged[[3, 0, 2]], [True, False, True])[:, 1:]
    assert fetch(cf.upload(chosen)) == [[5, 6], None, []]


class Offers:
    """Another library's data, with one of Arrow's protocols alone."""

    @staticmethod
    def only(method, source):
        return type("Offers", (), {method: lambda self, *a, **k: getattr(source, method)(*a)})()


@pytest.mark.parametrize(
    "method", ["__arrow_c_stream__", "__arrow_c_array__", "__arrow_c_device_array__"]
)
def test_each_protocol_gives_the_values_and_the_metadata(device, method):
    batch = pa.record_batch({"a": [1, None], "b": ["x", "y"]}, metadata={"unit": "m"})
    found = cf.upload(Offers.only(method, batch)).to_arrow()
    assert found.equals(pa.table(batch), check_metadata=True)
    column = pa.chunked_array([[1, None]]) if "stream" in method else pa.array([1, None])
    assert cf.upload(Offers.only(method, column)).download() == [1, None]


def test_several_chunks_from_nanoarrow(device):
    nanoarrow = pytest.importorskip("nanoarrow")
    assert cf.upload(nanoarrow.Array(pa.chunked_array([[1], [None, 3]]))).download() == [1, None, 3]
    table = pa.concat_tables([pa.table({"a": [[1], []]}, metadata={"unit": "m"})] * 2)
    assert cf.upload(nanoarrow.Array(table)).to_arrow().equals(table, check_metadata=True)
