"""Atomics on short, vector and 128-bit types."""

import ml_dtypes
import numpy as np
import pytest
from module.support import module_fixture

import cuferry as cf

module = module_fixture(__file__, "atomics.cu", check="strict")
BLOCKS, THREADS = 2, 96
TOTAL = BLOCKS * THREADS


@pytest.mark.parametrize(
    ("name", "dtype"), [("halves", np.float16), ("brains", ml_dtypes.bfloat16)]
)
def test_short_sums_are_rounded_each_time_and_keep_subnormals(module, name, dtype):
    tiny = ml_dtypes.finfo(dtype).smallest_subnormal
    steps, wanted = np.array([0.3, tiny, -17, 1], dtype), np.zeros(4, dtype)
    sums, seen = cf.zeros(4, np.uint16), cf.zeros(TOTAL, np.float32)
    module[name][BLOCKS, THREADS](sums, cf.upload(steps.view(np.uint16)), seen)
    for _ in range(TOTAL):
        wanted += steps
    np.testing.assert_array_equal(sums.download(), wanted.view(np.uint16))
    assert sorted(seen.download()) == list(range(TOTAL))


def test_each_element_of_a_vector_is_atomic(module):
    sums, seen = cf.zeros(6, np.float32), cf.zeros(TOTAL * 2, np.float32)
    module.vectors[BLOCKS, THREADS](sums, seen)
    assert sums.download().tolist() == [TOTAL * step for step in range(1, 7)]
    np.testing.assert_array_equal(
        np.sort(seen.download().reshape(-1, 2), axis=0), np.outer(range(TOTAL), [1, 4])
    )


def test_extremes_of_halves_pass_over_nans(module):
    values = np.random.default_rng(1).normal(size=(TOTAL, 4)).astype(np.float16)
    values[::7, 1] = np.nan
    found = cf.upload(np.full(8, np.nan, np.float16).view(np.uint16))
    module.extremes[BLOCKS, THREADS](found, cf.upload(values.view(np.uint16).ravel()))
    wanted = [*np.nanmin(values, axis=0), *np.nanmax(values, axis=0)]
    np.testing.assert_array_equal(found.download().view(np.float16), wanted)


def test_128_bits_are_swapped_as_one(module):
    words, seen = cf.zeros(4, np.uint64), cf.zeros(TOTAL * 2, np.uint64)
    module.long_words[BLOCKS, THREADS](words, seen)
    low, high, *last = words.download().tolist()
    assert high << 64 | low == TOTAL * (2**63 + 1)
    pairs = sorted([*seen.download().reshape(-1, 2).tolist(), last])
    assert pairs == [[i, 3 * i] for i in range(TOTAL + 1)]
