"""`forall` along several axes, and what a kernel needs of a GPU."""

import math
from pathlib import Path

import numpy as np
import pytest
from module import loops
from module.support import fetch, raises

import cuferry as cf

module = loops.module
EXTENTS = [(5,), (1, 1), (33, 9), (1, 700), (700, 1), [17, 5, 3], (1, 1, 300), (2, 600_000)]


@pytest.mark.parametrize("extents", EXTENTS, ids=str)
def test_forall_has_one_thread_for_each_point(module, extents):
    visits = cf.zeros(math.prod(extents), np.int32)
    module.visit.forall(extents)(visits, *[*extents, 1, 1][:3])
    assert (visits.download() == 1).all()


@pytest.mark.parametrize(
    ("block", "expected"), [(None, [32, 2, 1]), ((8, 4), [8, 4, 1]), (np.int64(5), [5, 1, 1])]
)
def test_forall_takes_a_block_or_chooses_one_that_the_kernel_allows(module, block, expected):
    out = cf.zeros(3, np.uint32)
    module.narrow.forall((100, 100), block=block)(out)
    assert fetch(out) == expected


def test_an_extent_of_zero_launches_nothing(module):
    out = cf.zeros(3, np.uint32)
    module.narrow.forall((4, 0, 2**40))(out)
    assert fetch(out) == [0, 0, 0]


@pytest.mark.parametrize(
    "extents", [(), (1, 1, 1, 1), (4, -1), (4, 2.0), (1, 2**40), 2**70], ids=str
)
def test_impossible_extents_name_the_kernel(module, extents):
    with raises(cf.ArgumentError, "visit"):
        module.visit.forall(extents)


def test_attributes_are_those_of_the_source(module):
    tiled, plain, hungry = (
        module.tiled.attributes,
        module.twice.attributes,
        module.hungry.attributes,
    )
    assert (tiled.shared_bytes, tiled.local_bytes, tiled.max_threads) == (4000, 800, 128)
    assert (plain.shared_bytes, plain.local_bytes, plain.max_threads) == (0, 0, 1024)
    assert 0 < plain.registers <= 16
    assert hungry.registers >= 2 * 48
    assert hungry.max_threads * hungry.registers <= 65536


def test_occupancy_on_the_cpu_is_that_of_compute_capability_nine():
    """It has 2048 threads, 32 blocks and 228 KiB, of which each block costs 1 KiB more."""
    twice = cf.Module.from_file(Path(__file__).with_name("loops.cu"), device="cpu").twice
    assert [twice.occupancy(block) for block in (32, 256, (16, 16), 1024)] == [32, 8, 8, 2]
    assert [twice.occupancy(32, kib << 10) for kib in (56, 57, 227)] == [4, 3, 1]


def test_occupancy_refuses_what_a_launch_would(module):
    for arguments in [(256,), (0,), (32, 1 << 20), (1.0,)]:
        with raises(cf.ArgumentError, "tiled"):
            module.tiled.occupancy(*arguments)


@pytest.mark.gpu
def test_the_cpu_describes_what_such_a_gpu_reports():
    if "sm_90" not in cf.Device("cuda").description:
        pytest.skip("the CPU models sm_90")
    source = Path(__file__).with_name("loops.cu")
    model, real = (cf.Module.from_file(source, device=name).kernels for name in ("cpu", "cuda"))
    for ours, theirs in zip(model, real, strict=True):
        assert ours.attributes == theirs.attributes
        for block in range(1, theirs.attributes.max_threads + 1, 31):
            for shared in (0, 1, 7000, 50_000, 200_000):
                assert ours.occupancy(block, shared) == theirs.occupancy(block, shared)
