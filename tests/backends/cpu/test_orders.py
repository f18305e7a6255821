"""The CPU runs threads of several blocks together, and every result stays a GPU's."""

import numpy as np
import pytest
from module.support import module_fixture

import cuferry as cf

INSTANCES = ["named<int, 1>", "named<long, 1>"]
module = module_fixture(__file__, "orders.cu", check=False, instantiate=INSTANCES)
SHAPES = [(1, 1, 5), (3, 5, 15), (7, 96, 100), (40, 33, 10_000), (300, 32, 28_800)]
on_the_cpu = pytest.mark.parametrize("device", ["cpu"], indirect=True)


@pytest.mark.parametrize("block", [(32, 8, 1), (3, 5, 2), (1, 1, 7)])
def test_each_thread_of_a_tile_runs_once(module, block):
    size = (700, 11, 5)
    out, expected = cf.zeros(np.prod(size), np.int32), np.zeros(size[::-1], np.int32)
    grid = tuple(-(-length // step) for length, step in zip(size, block, strict=True))
    module.tile[grid, block](out, *size)
    x = np.arange(2, 698)
    expected[:, 1:, x] = 100 * (x // block[0]) + x % block[0]
    assert out.download().tolist() == expected.ravel().tolist()


@pytest.mark.parametrize(
    "name",
    [
        *INSTANCES,
        "plain",
        "over_span",
        "in_bytes",
        "by_function",
        "by_pointer",
        "uneven",
        "from_far_below",
    ],
)
def test_a_strided_loop_visits_each_element_once(module, name):
    for blocks, threads, n in SHAPES:
        out = cf.zeros(n + 50, np.int32)
        module[name][blocks, threads](out, n)
        assert out.download().tolist() == [*range(1, n + 1), *[0] * 50]


@pytest.mark.parametrize(
    "name", ["in_variable", "by_reference", "in_object", "in_parameter", "in_memory", "in_shared"]
)
def test_a_thread_remembers_its_earlier_passes(module, name):
    counter = [{"calls": 0}] if name == "in_parameter" else []
    for blocks, threads, n in SHAPES:
        out = cf.zeros(n, np.int32)
        module[name][blocks, threads](out, n, *counter)
        assert out.download().tolist() == [i // (blocks * threads) for i in range(n)]


@pytest.mark.parametrize("name", ["breaks", "returns", "moves_counter", "moves_bound"])
def test_a_thread_that_leaves_its_loop_stays_out(module, name):
    values = -(np.random.default_rng(1).random((9, 40 * 33)) < 0.2).astype(np.int32)
    out = cf.upload(values.ravel())
    module[name][40, 33](out, values.size)
    expected = np.where(values.cumsum(axis=0) == 0, 1, values)
    assert out.download().tolist() == expected.ravel().tolist()


def test_lanes_still_meet_within_a_strided_loop(module):
    values = np.arange(64 * 32 * 3, dtype=np.int32)
    out = cf.upload(values)
    module.rotate_rows[64, 32](out, len(values))
    assert out.download().tolist() == np.roll(values.reshape(-1, 32), -1, axis=1).ravel().tolist()


@on_the_cpu
def test_a_fault_names_its_block_among_those_that_run_together(module):
    with pytest.raises(cf.KernelError, match=r"block \(77, 0, 0\)"):
        module.divide_by_block[1000, 4](cf.zeros(1000, np.int32), 77)
