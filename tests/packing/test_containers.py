"""Each library's containers are read by the protocol that keeps their keys, nulls and digits."""

from dataclasses import dataclass, make_dataclass
from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from module.support import fetch, raises
from numpy.typing import NDArray

import cuferry as cf

BIG = 2**53 + 1  # no double holds it


@dataclass
class File:
    name: str
    size: int


@dataclass
class Labelled:
    id: int
    x: float


@dataclass
class Csr:
    data: NDArray[np.float32]
    indices: NDArray[np.int32]
    indptr: NDArray[np.int32]
    shape: cf.int2


@dataclass
class Holder:
    values: list[int | None]


# pandas.


@pytest.mark.parametrize("labels", [pd.RangeIndex(10, 40, 10), pd.RangeIndex(2, -1, -1), [5, 1, 3]])
def test_a_named_index_goes_to_its_field(device, labels):
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5]}, pd.Index(labels, name="id"))
    expected = list(map(Labelled, labels, frame.x))
    table = pa.Table.from_pandas(frame)
    for value in (frame, table, pa.Table.from_batches(table.to_batches(2))):
        assert cf.upload(value, Labelled).download() == expected
    pd.testing.assert_frame_equal(cf.upload(frame).to_arrow().to_pandas(), frame)


def test_a_range_index_goes_only_where_there_is_a_field(device):
    frame = pd.DataFrame({"size": [1, 2]}, pd.RangeIndex(2, name="id"))
    assert cf.upload(frame, File).download() == [File("", 1), File("", 2)]
    rows = cf.upload(pd.DataFrame({"x": [1, 2, 3]}, [7, 3, 4]))
    rows.update(pd.DataFrame({"x": [4, 5, 6]}))
    assert rows.to_arrow().to_pandas().index.tolist() == [0, 1, 2]


def test_a_series_as_a_row_gives_the_values_under_its_keys(device):
    frame = pd.DataFrame({"name": ["a", "b"], "size": [70, 80], "other": [0, 0]}, ["p", "q"])
    rows = [row for _, row in frame.iterrows()]
    assert cf.upload(rows, File).download() == [File("a", 70), File("b", 80)]
    one = cf.upload(rows[0], File)
    assert one.download() == File("a", 70)
    one.update(rows[1])
    assert one.download() == File("b", 80)
    with raises(cf.DataError, "[0]", "no `size`"):
        cf.upload([pd.Series({"name": "a"})], File)
    assert cf.upload(pd.Series([File("a", 1)], ["name"]), File).download() == [File("a", 1)]


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_table_as_one_struct_gives_its_columns(device, library):
    @dataclass
    class Arrays:
        size: list[int]
        shape: list[int]

    module = pytest.importorskip(library)
    table = getattr(module, "table", None) or module.DataFrame
    found = cf.upload([table({"size": [7, 8], "shape": [5, 6]})], Arrays).download()
    assert found == [Arrays([7, 8], [5, 6])]


@pytest.mark.parametrize(
    "make",
    [
        lambda values: pd.array(values, "Int64"),
        lambda values: pd.array(values, "int64[pyarrow]"),
        lambda values: pd.Index(values, "UInt64"),
        lambda values: pd.Series(values, dtype="Int64"),
        lambda values: pd.Categorical(values),
        lambda values: pd.CategoricalIndex(pd.Categorical(values)),
        lambda values: pytest.importorskip("polars").Series(values),
        lambda values: pa.array(values),
    ],
)
def test_nullable_integers_are_exact(device, make):
    column = make([BIG, None])
    assert cf.upload(column).download() == [BIG, None]
    assert cf.upload([Holder(column)]).download() == [Holder([BIG, None])]
    assert cf.upload(cf.Ragged(column, [0, 2])).download() == [[BIG, None]]
    pair = Annotated[list[int | None], cf.Shape(2)]
    assert cf.upload([column], pair).download() == [[BIG, None]]
    with raises(cf.DataError, "[1]"):
        cf.upload(column, float)
    with raises(cf.DataError, "[0][1]"):
        cf.upload([column], cf.double2)
    assert fetch(cf.upload(make([BIG, 1]))) == [BIG, 1]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.array([True, None], "boolean"), [True, None]),
        (pd.array([0.5, None], "Float32"), [0.5, None]),
        (pd.array(["a", None], "string"), ["a", None]),
        (pd.Index(["a", "b"]), ["a", "b"]),
        (pd.Categorical(["b", "a"]), ["b", "a"]),
        (pd.arrays.SparseArray([0, BIG]), [0, BIG]),
        (pd.Series(pd.arrays.SparseArray([0, BIG])), [0, BIG]),
        (pd.array(np.array([1, BIG]), np.int64), [1, BIG]),
        (pd.to_timedelta([1, None], "s").as_unit("ms"), [1000, None]),
        (pd.RangeIndex(2), [0, 1]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_pandas_columns(device, column, expected):
    assert fetch(cf.upload(column)) == expected


@pytest.mark.parametrize(
    "column",
    [
        pd.cut([1, 5, 9, 20], [0, 4, 10]),
        pd.qcut([1.0, 5, 9, 20], 2),
        pd.cut(pd.date_range("2024", periods=4), 2),
        pd.Categorical(pd.period_range("2024-01", periods=4, freq="M")),
        pd.Categorical(pd.date_range("2024", periods=4, tz="UTC")),
        pd.period_range("2024-01", periods=4, freq="D"),
        pd.interval_range(0, 4),
    ],
    ids=lambda column: str(column.dtype)[:12],
)
def test_intervals_and_periods_make_the_round_trip(device, column):
    table = pa.table(pd.DataFrame({"bin": column, "n": range(4)}))
    found = cf.upload(pd.DataFrame({"bin": column, "n": range(4)})).to_arrow()
    found.validate(full=True)
    assert found.to_pylist() == table.to_pylist()
    assert found.schema == table.schema
    assert found.equals(table)
    assert cf.upload(column).to_arrow().to_pylist() == table["bin"].to_pylist()


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"a": pd.arrays.SparseArray([0, 1])}),
        pd.DataFrame({"a": [1, "b"]}),
        pd.DataFrame({"a": [2**70]}),
        pd.DataFrame({"a": [1j]}),
        pd.DataFrame([[1, 2]], columns=["a", "a"]),
    ],
)
def test_a_frame_that_arrow_cannot_read(device, frame):
    with raises(cf.DataError, "Arrow cannot read a DataFrame"):
        cf.upload(frame)


def test_an_index_that_no_longer_matches_the_rows(device):
    table = pa.Table.from_pandas(pd.DataFrame({"x": [1.0, 2.0]}, pd.RangeIndex(2, name="id")))
    with raises(cf.DataError, "id", "no longer matches"):
        cf.upload(table.slice(1), Labelled)
    assert cf.upload(table.slice(1))["x"].download().tolist() == [2]


def test_pandas_objects_may_still_be_read_by_their_attributes(device):
    interval = make_dataclass("Interval", [("left", int), ("mid", float)])
    assert cf.upload(pd.interval_range(0, 1), interval).download() == [interval(0, 0.5)]
    month = make_dataclass("Month", [("year", int), ("month", int)])
    assert cf.upload(pd.period_range("2024-03", periods=1, freq="M"), month).download() == [
        month(2024, 3)
    ]
    column = make_dataclass("Column", [("name", str), ("values", list[int])])
    for labels in (None, ["p", "q"]):
        series = pd.Series([1, 2], labels, name="a")
        assert cf.upload([series], column).download() == [column("a", [1, 2])]
    rows = pd.Series([{"id": 1}, {"id": 2}], ["id", "x"])
    assert cf.upload(rows, Labelled)["id"].download().tolist() == [1, 2]
    assert np.isnan(cf.upload(pd.array([None], "Float64"), float).download()).all()


def test_axes_are_read_by_the_same_rules(device):
    grid, square = cf.zeros((2, 2), float), Annotated[NDArray[np.complex64], cf.Shape(2, 2)]
    holed = pd.DataFrame({"a": [1, None], "b": [3, 4]}, dtype="Int64")
    for value in (holed, pa.array([[1, 2], [None, 4]]), [pa.array([1, None])] * 2):
        with raises(cf.DataError, "None"):
            grid.update(value)
        with raises(cf.DataError, "None"):
            cf.upload([value], square)
    for value in ([{1, 2}] * 2, [{1: 0, 2: 0}] * 2):
        with raises(cf.DataError, "shape"):
            grid.update(value)
    grid.update([pa.array([1, 2]), pd.Series([3, 4], ["p", "q"])])
    assert fetch(grid) == [[1, 2], [3, 4]]
    assert fetch(cf.upload([pd.DataFrame([[1j, 2], [3, 4]])], square)) == [[[1j, 2], [3, 4]]]
    stream = pa.table({"id": [7], "x": [0.5]}).to_reader()
    found = cf.upload([stream], Annotated[list[Labelled], cf.Shape(1)])
    assert found.download() == [[Labelled(7, 0.5)]]
    points = cf.zeros(2, cf.float3)
    points.update(pd.Series([0, 0, 1.0], ["x", "y", "z"]))
    assert fetch(points) == [[0, 0, 1]] * 2


# Polars.


def test_polars_objects_are_refused(device):
    pl = pytest.importorskip("polars")
    column = pl.Series("things", [object(), 1], pl.Object)
    for value in (column, column.to_frame(), [Holder(column)], cf.Ragged(column, [0, 2])):
        with raises(cf.DataError, "`things`", "Object"):
            cf.upload(value)
    with raises(cf.DataError, "collect"):
        cf.upload(pl.LazyFrame({"a": [1]}))


def test_polars_own_types(device):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame(
        [
            pl.Series("enum", ["b", None], pl.Enum(["a", "b"])),
            pl.Series("category", ["b", "a"], pl.Categorical),
            pl.Series("decimal", ["1.25", None]).cast(pl.Decimal(20, 2)),
            pl.Series("array", [[1, 2], [3, 4]], pl.Array(pl.Int8, 2)),
            pl.Series("time", [1, 2]).cast(pl.Datetime("us", "UTC")),
            pl.Series("null", [None, None]),
        ]
    )
    assert pl.from_arrow(cf.upload(frame).to_arrow()).to_dicts() == frame.to_dicts()
    with raises(cf.DataError, "Arrow cannot read"):
        cf.upload(pl.Series([2**100], dtype=pl.Int128))


# SciPy, pydantic and NetworkX.


@pytest.mark.parametrize("name", ["csr_matrix", "csr_array"])
def test_a_sparse_matrix_is_one_struct(device, name):
    matrix = getattr(pytest.importorskip("scipy.sparse"), name)([[0, 1.5, 0], [2, 0, 3]])
    expected = [[1.5, 2, 3], [1, 0, 2], [0, 1, 3], [2, 3]]
    one = cf.upload(matrix, Csr)
    assert one.shape == ()
    assert [part.tolist() for part in vars(one.download()).values()] == expected
    assert cf.upload([matrix, matrix], Csr).shape == (2,)
    with raises(cf.DataError, name):
        cf.upload([matrix], list[Csr])
    with raises(cf.DataError, name):
        cf.upload(matrix, NDArray[np.float32])
    with raises(cf.DataError, "no `indices`"):
        cf.upload(matrix.tocoo(), Csr)


def test_a_pydantic_model_is_one_struct(device):
    model = pytest.importorskip("pydantic").create_model("Model", name=(str, ""), size=(int, 0))
    assert cf.upload(model(name="a", size=2), File).download() == File("a", 2)
    assert cf.upload([model(name="a", size=2)], File).download() == [File("a", 2)]


@pytest.mark.parametrize("name", ["Graph", "MultiDiGraph"])
def test_a_graph_says_how_to_give_nodes_and_edges(device, name):
    graph = getattr(pytest.importorskip("networkx"), name)([(1, 2), (2, 3)])
    for value, dtype in [(graph, None), (graph, int), ([graph], list[int])]:
        with raises(cf.DataError, "nodes", "edges"):
            cf.upload(value, dtype)
    with raises(cf.DataError, "nodes", "edges"):
        cf.zeros(3, int).update(graph)


# PyTorch.


def test_lists_of_tensors_and_nested_tensors_are_ragged(device):
    torch = pytest.importorskip("torch")
    rows = [torch.tensor([1.0, 2.0], requires_grad=True), torch.zeros(0), torch.tensor([3.0])]
    jagged = torch.nested.nested_tensor(rows, layout=torch.jagged)
    for value in (rows, jagged):
        found = cf.upload(value)
        assert fetch(found) == [[1, 2], [], [3]]
        assert found.values.dtype == np.float32
    assert fetch(cf.upload(jagged, list[float])) == [[1, 2], [], [3]]
    holes = torch.nested.narrow(
        torch.arange(6).reshape(2, 3), 1, torch.tensor([1, 0]), torch.tensor([1, 2]), torch.jagged
    )
    assert fetch(cf.upload(holes)) == [[1], [3, 4]]
    assert fetch(cf.upload([torch.tensor([1]), torch.tensor([0.5])])) == [[1], [0.5]]


def test_lazy_tensors_give_their_values(device):
    torch = pytest.importorskip("torch")
    conjugate = torch.tensor([1 + 2j]).conj()
    assert fetch(cf.upload(conjugate)) == [1 - 2j]
    assert fetch(cf.upload(conjugate.imag)) == [-2]


def test_tensors_that_are_no_arrays(device):
    torch = pytest.importorskip("torch")
    eye = torch.eye(2)
    for tensor in (eye.to_sparse(), eye.to(torch.float8_e4m3fn), eye.to("meta")):
        for value, dtype in [(tensor, None), ([tensor], list[float]), ([tensor], None)]:
            with raises(cf.Error, "Tensor"):
                cf.upload(value, dtype)


# NumPy.


def test_masked_values_are_nulls_or_errors(device):
    masked = np.ma.array([BIG, 2], mask=[False, True])
    assert cf.upload(masked, int | None).download() == [BIG, None]
    assert cf.upload([Holder(masked)]).download() == [Holder([BIG, None])]
    assert cf.upload(masked[None], int | None).download() == [[BIG, None]]
    assert cf.upload([masked], Annotated[list[int | None], cf.Shape(2)]).download() == [[BIG, None]]
    records = np.ma.array(np.zeros(1, [("id", "i8"), ("x", "f8")]), mask=[(False, True)])
    for value, dtype in [
        (masked, None),
        ([masked], None),
        ([masked], cf.longlong2),
        (list(masked), int),
        (records, Labelled),
        ([records[0]], Labelled),
        (cf.Ragged(np.zeros(5), np.ma.array([0, 2], mask=[False, True])), None),
    ]:
        with raises(cf.DataError):
            cf.upload(value, dtype)
    with raises(cf.DataError, "masked"):
        cf.zeros(2, list[int], lengths=np.ma.array([1, 2], mask=[False, True]))
    with raises(cf.DataError):
        cf.zeros((1, 2), int).update(masked[None])


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_is_its_array(device):
    matrix = np.matrix([[1, 2], [3, 4]])
    assert fetch(cf.upload(matrix.T)) == [[1, 3], [2, 4]]
    assert fetch(cf.upload(matrix, cf.int2)) == [[1, 2], [3, 4]]
    assert fetch(cf.upload([matrix])) == [[1, 2, 3, 4]]
    assert fetch(cf.upload([matrix], Annotated[NDArray[np.int8], cf.Shape(2, 2)])) == [
        [[1, 2], [3, 4]]
    ]


@pytest.mark.parametrize("first", [np.array([BIG], np.uint64), np.array([1], "M8[s]")])
def test_arrays_with_no_exact_common_type(device, first):
    with raises(cf.ArgumentError, "cannot be inferred"):
        cf.upload([first, np.array([-1])])
