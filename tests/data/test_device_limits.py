"""`Device.limits`."""

import pytest
from module.support import raises, run_python

import cuferry as cf

ALLOCATES = """
import cuferry as cf

cf.Device().limits["heap"] = {heap}
module = cf.Module("__global__ void ask(bool* got) {{ *got = malloc(32 << 20) != nullptr; }}")
got = cf.zeros((), bool)
module.ask[1, 1](got)
print(got.download(), cf.Device().limits["heap"])
"""


@pytest.mark.parametrize(("heap", "enough"), [(8 << 20, False), (128 << 20, True)])
def test_the_heap_is_as_large_as_it_was_set(device, heap, enough):
    done = run_python("-c", ALLOCATES.format(heap=heap))
    assert done.stdout.split() == [str(enough), str(heap)], done.stderr


def test_the_other_limits_are_read_and_assigned(device):
    program = (
        "import cuferry as cf; cf.Device().limits.update(stack=4096, printf=4 << 20); "
        "limits = cf.Device().limits; print(*limits, limits['stack'], limits['printf'])"
    )
    assert run_python("-c", program).stdout == f"stack heap printf 4096 {4 << 20}\n"


def test_bad_names_and_sizes_change_nothing(device):
    limits = cf.Device().limits
    before = dict(limits)
    with raises(KeyError, "`stak`", "`stack`"):
        limits["stak"] = 1
    for size in [-1, 1.5, "1024", None, True, 1 << 30]:
        with raises(cf.ArgumentError, '"stack"', "bytes"):
            limits["stack"] = size
    with raises(cf.ArgumentError, "deleted"):
        del limits["heap"]
    assert (dict(limits), "other" in limits) == (before, False)
