"""A struct that is passed by value holds up the host only when a kernel may have written it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from backends.cuda.driving import until_blocked

import cuferry as cf

SOURCE = """
struct Step { int size; int* out; };
__global__ void advance(Step step) { *step.out += step.size; }
__global__ void halve(Step& step) { step.size /= 2; }
"""


@pytest.mark.parametrize("memory", ["device", "pinned"])
def test_only_the_first_launch_after_a_change_waits(fake, memory):
    module, stream = cf.Module(SOURCE), cf.Stream()
    step = cf.upload({"size": 8, "out": [0]}, module.types["Step"], memory=memory)
    advance, halve = module.advance[1, 1, 0, stream], module.halve[1, 1, 0, stream]
    step["size"].update(4)
    with ThreadPoolExecutor(1) as threads, fake.stalled(stream._queue):
        for _ in range(3):
            threads.submit(advance, step).result(timeout=60)
        halve(step)
        launch = threads.submit(advance, step)
        until_blocked(fake)
        assert not launch.done()
    launch.result()


def test_zeros_are_read_only_once_they_are_cleared(fake):
    module = cf.Module("struct Size { int n; }; __global__ void take(Size size) {}")
    stream = cf.Stream()
    with ThreadPoolExecutor(1) as threads, fake.stalled(stream._queue):
        size = cf.zeros((), module.types["Size"], stream=stream)
        launch = threads.submit(module.take[1, 1], size)
        until_blocked(fake)
        assert not launch.done()
    launch.result()
