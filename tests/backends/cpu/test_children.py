"""Kernels launch kernels."""

from pathlib import Path

import numpy as np
import pytest
from module.support import run_python

import cuferry as cf


@pytest.fixture(scope="module", params=["strict", False])
def module(request):
    source = Path(__file__).with_name("children.cu")
    return cf.Module.from_file(source, options=["-rdc=true"], device="cpu", check=request.param)


def zeros(count, dtype=np.int32):
    return cf.zeros(count, dtype, device="cpu")


def test_a_kernel_sorts_by_launching_itself(module):
    values = np.random.default_rng(1).integers(0, 200, 500, dtype=np.int32)
    there = cf.upload(values, device="cpu")
    module.sort_part[1, 1](there, len(values))
    assert there.download().tolist() == sorted(values)


def test_each_thread_launches_with_its_own_arguments(module):
    rows = zeros(120 * 16, np.float64)
    module.fill_rows[3, 40](rows)
    expected = [7 - own % 8 - row / 2 for row in range(120) for own in range(16)]
    assert rows.download().tolist() == expected


def test_a_child_ends_with_its_own_children_and_tail_launches_come_last(module):
    digits = zeros(1)
    module.in_order[1, 1](digits)
    assert digits.download()[0] == 123456


def test_a_chain_of_tail_launches_may_be_long(module):
    steps = zeros(1)
    module.count_down[1, 1](steps, 20_000)
    assert steps.download()[0] == 20_001


@pytest.mark.parametrize(
    ("count", "words"),
    [
        (5, r"`clear`, launched by clear_through_child\(.*thread \(4, 0, 0\).*\[out-of-bounds\]"),
        (0, r"`clear` is launched with a block of \(0, 1, 1\).*\[bad-launch\]"),
        (2048, "`clear` is launched with 2048 threads in a block"),
    ],
)
@pytest.mark.parametrize("module", ["strict"], indirect=True)
def test_a_childs_mistake_is_reported(module, count, words):
    with pytest.raises(cf.KernelError, match=words):
        module.clear_through_child[1, 1](zeros(4), count)


@pytest.mark.parametrize("module", ["strict"], indirect=True)
def test_a_child_cannot_use_its_parents_local_memory(module):
    with pytest.raises(cf.KernelError, match="local or shared memory of the one that launched it"):
        module.clear_own_variable[1, 1](zeros(1))


IN_ORDER = """
import sys
import numpy as np
import cuferry as cf

digits = cf.zeros(1, np.int32, device="cuda")
cf.Module.from_file(sys.argv[1], options=["-rdc=true"], device="cuda").in_order[1, 1](digits)
print(digits.download()[0])
"""


@pytest.mark.gpu
def test_a_gpu_runs_them_in_the_same_order():
    # In a process of its own, since such launches fix the size of the kernels' heap.
    done = run_python("-c", IN_ORDER, Path(__file__).with_name("children.cu"))
    assert done.stdout == "123456\n", done.stderr
