"""Decimals of every width are exact, and a kernel sees their scaled integers."""

import io
import pickle
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from module.support import raises

import cuferry as cf

TYPES = [pa.decimal32(9, 2), pa.decimal64(18, 2), pa.decimal128(38, 2), pa.decimal256(76, 2)]
every_width = pytest.mark.parametrize("kind", TYPES, ids=str)


def extremes(kind):
    largest = "9" * (kind.precision - 2) + ".99"
    return [Decimal(text) for text in (largest, f"-{largest}", "-0.01", "0.00", "12.30")]


@every_width
def test_they_come_back_as_the_same_type(device, kind):
    values = extremes(kind)
    table = pa.table(
        {
            "plain": pa.array(values, kind),
            "nullable": pa.array([None, *values[1:]], kind),
            "lists": pa.array([values[:i] for i in range(5)], pa.list_(kind)),
            "pairs": pa.array([[v, v] for v in values], pa.list_(kind, 2)),
            "coded": pa.DictionaryArray.from_arrays([4, 0, 0, 1, 2], pa.array(values, kind)),
        }
    )
    for part in (table, table.slice(2), table.slice(0, 0), pa.concat_tables([table, table])):
        rows = cf.upload(part)
        for copy in (rows, rows.to(), rows.compact(), pickle.loads(pickle.dumps(rows))):
            found = copy.to_arrow()
            assert found.schema == part.schema
            assert found.to_pylist() == part.to_pylist()
        objects = rows.download()
        assert [row.lists for row in objects] == part["lists"].to_pylist()
        assert [str(row.plain) for row in objects] == list(map(str, part["plain"].to_pylist()))
        assert cf.upload(objects, rows.dtype).to_arrow().to_pylist() == part.to_pylist()


def test_parquet_makes_the_round_trip(device):
    file = io.BytesIO()
    pq.write_table(pa.table({str(k.bit_width): pa.array(extremes(k), k) for k in TYPES}), file)
    table = pq.read_table(file)
    assert cf.upload(table).to_arrow().equals(table, check_metadata=True)


@every_width
def test_a_kernel_sees_the_scaled_integer(device, kind):
    rows = cf.upload(pa.table({"price": pa.array([Decimal("12.34"), Decimal("-0.05")], kind)}))
    module = cf.Module(
        """
        __global__ void add_tax(Row* rows, long long* seen, double* real) {
            Row& row = rows[threadIdx.x];
            seen[threadIdx.x] = (long long)row.price;
            real[threadIdx.x] = (double)row.price;
            if (row.price < 0) row.price -= 100; else row.price += 100;
        }
        """,
        types=[rows.dtype],
    )
    seen, real = cf.zeros(2, np.int64), cf.zeros(2, np.float64)
    module.add_tax[1, 2](rows, seen, real)
    assert seen.download().tolist() == real.download().tolist() == [1234, -5]
    assert rows["price"].download() == [Decimal("13.34"), Decimal("-1.05")]


@pytest.mark.parametrize("source", [pa.decimal32(5, 1), pa.decimal256(50, 4)], ids=str)
@every_width
def test_another_width_or_scale_is_converted(device, kind, source):
    values = [Decimal("-1234.5"), Decimal("0.1"), None]
    column = cf.upload(pa.array([None] * 3, kind))
    column.update(pa.array(values, source))
    assert column.download() == values


def test_values_beyond_64_bits_change_scale(device):
    values = [Decimal(10**30 + 1), Decimal(-(10**30) - 1)]
    dtype = cf.upload(pa.array([], pa.decimal256(60, 20))).dtype
    assert cf.upload(pa.array(values, pa.decimal128(38, 0)), dtype).download() == values


@every_width
def test_what_does_not_fit_is_an_error(device, kind):
    rows = cf.upload(pa.table({"price": pa.array([1, 2], pa.int8()).cast(TYPES[2]).cast(kind)}))
    beyond = Decimal(10) ** (kind.precision - 2)
    for value, mention in [
        (pa.array([Decimal(1), Decimal("0.001")]), "[1].price: this decimal"),
        (pa.array([Decimal(1), beyond], pa.decimal256(76, 0)), "[1].price: it is beyond"),
        ([1, Decimal("0.001")], "[1].price: 0.001 would lose digits"),
        ([1, beyond], "[1].price: it is beyond"),
        ([1, Decimal("1e999999999")], "[1].price: it is beyond"),
        ([1, Decimal("NaN")], "[1].price: expected a Decimal"),
        ([1, 0.1], "[1].price: expected a Decimal"),
        (np.array([1, 2]), "values or scaled integers"),
    ]:
        with raises(cf.DataError, mention):
            rows.update(cf.Columns(price=value))
    assert rows["price"].download() == [1, 2]
    rows["price"].update(Decimal("0.5"))
    assert rows["price"].download() == [Decimal("0.50")] * 2


@every_width
def test_a_plain_member_gets_the_scaled_integer_or_the_value(device, kind):
    @dataclass
    class Sale:
        cents: np.int32
        amount: float

    column = pa.array([Decimal("12.34"), Decimal("-0.07")], kind)
    rows = cf.upload(pa.table({"cents": column, "amount": column}), Sale)
    assert rows.download() == [Sale(1234, 12.34), Sale(-7, -0.07)]
    if kind.precision > 9:
        with raises(cf.DataError, "[0].cents"):
            cf.upload(pa.table({"cents": pa.array(extremes(kind), kind)}), Sale)


def test_wide_integers_in_cpp(device):
    module = cf.Module(
        """
        #include <cuferry/int256.h>
        struct Wide { char tag; __int128 a; unsigned __int128 b; cf::int256 c; };
        __global__ void step(Wide* wide, __int128 by) { wide->a += by; wide->b++; wide->c -= by; }
        """
    )
    Wide = module.types["Wide"]
    wide = cf.upload(Wide(a=-(2**100), b=2**128 - 2, c=-(2**200)))
    module.step[1, 1](wide, 2**70)
    assert wide.download() == Wide(a=2**70 - 2**100, b=2**128 - 1, c=-(2**200) - 2**70)
    prices = pa.array([Decimal("-1.50")], pa.decimal128(10, 2))
    rows = cf.upload(cf.Columns(a=prices, b=np.array([2**63], np.uint64), c=np.array([-1])), Wide)
    assert rows.download() == [Wide(a=-150, b=2**63, c=-1)]
    assert cf.upload(rows.to_arrow(), Wide).download() == rows.download()
    with raises(cf.DataError, "b: it is beyond the range of `unsigned __int128`"):
        cf.upload(Wide(b=-1))


def test_decimal_objects_in_pandas_have_no_scaled_integer(device):
    frame = pd.DataFrame({"x": [Decimal("1.5"), Decimal(2)]})
    with raises(cf.DataError, "x: Decimal objects have no fixed scale"):
        cf.upload(frame, np.dtype([("x", "i8")]))
    assert cf.upload(frame, np.dtype([("x", "f8")]))["x"].download().tolist() == [1.5, 2]
    assert cf.upload(frame)["x"].download() == frame.x.tolist()


@every_width
def test_device_arrays_are_converted_as_their_data_would_be(device, kind):
    column = cf.upload(pa.array([0], kind))
    column.update(cf.upload(pa.array([5], pa.decimal64(9, 2))))
    assert column.download() == [5]
    with raises(cf.DataError, "values or scaled integers"):
        column.update(cf.upload(np.array([1])))
    with raises(cf.DataError, "cannot be made from lists"):
        column.update(pa.array([[1, 0]]))
    with raises(cf.DataError, "beyond the range"):
        cf.upload(pa.array([0], pa.decimal64(3, 2))).update(cf.upload(pa.array([1000], kind)))
