"""Kernels that synchronise their grid."""

from pathlib import Path

import numpy as np
import pytest
from module.support import raises

import cuferry as cf
from cuferry._compiler.nvcc import find_nvcc

SOURCE = Path(__file__).with_name("cooperative.cu")
NEEDS_NVCC = pytest.mark.skipif(not find_nvcc(), reason="needs nvcc")
SYNCHRONISING = ["direct", "through_a_call", "through_a_pointer"]


@pytest.mark.parametrize("option", ["-DUSUAL", "-G", pytest.param("-rdc=true", marks=NEEDS_NVCC)])
def test_only_those_kernels_are_launched_cooperatively(fake, option):
    module = cf.Module.from_file(SOURCE, options=[option])
    for name in [*SYNCHRONISING, "only_its_block"]:
        module[name][2, 32](None, None)
    launches = [call[0] for call in fake.calls("cuLaunchKernel", "cuLaunchCooperativeKernel")]
    assert launches == ["cuLaunchCooperativeKernel"] * 3 + ["cuLaunchKernel"]


def test_a_grid_too_large_is_refused_and_a_graph_keeps_the_setting(fake):
    module = cf.Module.from_file(SOURCE)
    with raises(cf.ArgumentError, "direct", "holds 32 blocks", "got 33"):
        module.direct.forall(32 * 256 + 1)
    with cf.capture():
        module.direct[(16, 2), 256](None, None)
        module.only_its_block[1000, 256](None, None)
    assert len(fake.calls("cuGraphKernelNodeSetAttribute")) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("name", SYNCHRONISING)
@pytest.mark.parametrize("check", [False, True])
def test_the_largest_grid_sees_its_own_writes(name, check):
    kernel = cf.Module.from_file(SOURCE, device="cuda", check=check)[name]
    blocks = kernel.occupancy(256) * cf.Device("cuda").multiprocessors
    values, out = (cf.zeros(blocks * 256, np.int32, device="cuda") for _ in range(2))
    kernel[blocks, 256](values, out)
    np.testing.assert_array_equal(out.download(), np.arange(blocks * 256)[::-1])
    with raises(cf.ArgumentError, name, "resident"):
        kernel[blocks + 1, 256]
    with cf.capture(device="cuda") as graph:
        kernel[blocks, 256](values, out)
    graph.replay()
    np.testing.assert_array_equal(out.download(), 2 * np.arange(blocks * 256)[::-1])
