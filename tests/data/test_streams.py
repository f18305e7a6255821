"""An array knows its pending work. The slow kernels stall first, so a missing wait shows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from data import tracks as shared
from data.tracks import Relay, lengthened_tracks, make_tracks
from module.support import fetch, live_allocations, plain, raises, reuse_freed_memory

import cuferry as cf

module = shared.module


class Foreign:
    """A stream of another library."""

    def __init__(self):
        self.stream = cf.Stream()

    def __cuda_stream__(self):
        return self.stream.__cuda_stream__()


def one(value, memory="device"):
    return cf.upload([value], np.float32, memory=memory)


@pytest.mark.parametrize("stream", [cf.Stream, Foreign])
def test_download_waits_for_a_side_stream(module, memory, stream):
    target = one(0, memory)
    module.slow_write[1, 1, 0, stream()](target, 7)
    assert fetch(target) == [7]


def test_a_view_waits_for_a_side_stream(module, host_visible_memory):
    target = one(0, host_visible_memory)
    module.slow_write.forall(1, block=1, stream=cf.Stream())(target, 7)
    assert target.view()[0] == 7


@pytest.mark.parametrize("second", [cf.Stream, lambda: None], ids=["side", "default"])
def test_a_launch_waits_for_another_stream(module, second):
    target = one(0)
    module.slow_write[1, 1, 0, cf.Stream()](target[:1], 7)
    module.twice.forall(1, stream=second())(target, 1)
    assert fetch(target) == [14]


def test_a_copy_waits_for_a_writer(module, memory):
    target = one(0, memory)
    module.slow_write[1, 1, 0, cf.Stream()](target, 7)
    assert fetch(target.to("cpu")) == [7]


@pytest.mark.parametrize("writer", ["kernel", "update"])
def test_a_writer_waits_for_every_reader(module, memory, writer):
    source, copies = one(7, memory), [one(0), one(0)]
    for target in copies:
        module.slow_copy[1, 1, 0, cf.Stream()](source, target)
    if writer == "kernel":
        module.twice[1, 1, 0, cf.Stream()](source, 1)
    else:
        source.update([14])
    assert [fetch(array) for array in [*copies, source]] == [[7], [7], [14]]


def test_a_kernel_waits_for_an_upload_on_another_stream(module):
    values = cf.upload(np.ones(2**23, np.float32), stream=cf.Stream())
    module.twice[1, 1, 0, cf.Stream()](values[-1:], 1)
    assert fetch(values[-2:]) == [1, 2]


@pytest.mark.parametrize("route", ["member", "by value", "global"])
def test_work_that_arrives_through_a_pointer_is_waited_for(module, route):
    target, stream = one(0), cf.Stream()
    if route == "member":
        module.slow_write_through[1, 1, 0, stream](cf.upload(Relay(target)), 7)
    elif route == "by value":
        module.slow_write_by_value[1, 1, 0, stream](Relay(target), 7)
    else:
        module.globals["global_target"] = target
        module.slow_write_global[1, 1, 0, stream](7)
    assert fetch(target) == [7]


def test_replacing_a_global_waits_for_the_kernels_that_use_it(module):
    first, second = one(0), one(0)
    module.globals["global_target"] = first
    module.slow_write_global[1, 1, 0, cf.Stream()](7)
    module.globals["global_target"] = second
    assert (fetch(first), fetch(second)) == ([7], [0])


def test_a_vector_waits_before_it_counts_or_grows(module, memory):
    vector = cf.Vector(np.float32, 1, memory=memory)
    module.slow_push[1, 1, 0, cf.Stream()](vector, 7)
    vector.append(8)
    assert (len(vector), fetch(vector)) == (2, [7, 8])


def test_a_temporary_argument_outlives_its_kernel(module, memory):
    target, stream = one(0), cf.Stream()
    before = live_allocations()
    module.slow_copy[1, 1, 0, stream](one(7, memory), target)
    reuse_freed_memory(memory)
    assert fetch(target) == [7]
    assert live_allocations() == before


def test_memory_is_not_reused_under_a_pending_writer(module, memory):
    module.slow_write[1, 1, 0, cf.Stream()](one(0, memory), 7)
    fresh = [one(1, memory) for _ in range(8)]
    cf.synchronize()
    assert [fetch(array) for array in fresh] == [[1]] * 8


@pytest.mark.parametrize("waiter", ["stream", "library"])
def test_synchronize_waits(module, waiter):
    target, stream = one(0, "pinned"), cf.Stream()
    live = target.view()
    module.slow_write[1, 1, 0, stream](target, 7)
    (stream if waiter == "stream" else cf).synchronize()
    assert live[0] == 7


@pytest.mark.gpu
def test_independent_streams_overlap(module, device):
    if device == "cpu":
        pytest.skip("launches on the CPU are synchronous")
    module.globals["global_target"] = None  # all launches may write what an earlier test left here
    flag, seen, values = cf.upload([1], np.int32, memory="pinned"), cf.zeros(1, np.int32), one(1)
    first, second = cf.Stream(), cf.Stream()
    # Loading a kernel or a staging buffer may wait for the whole device: do that beforehand.
    module.wait_for[1, 1, 0, first](flag, seen)
    module.twice[1, 1, 0, second](values, 1)
    assert (fetch(seen), fetch(values)) == ([1], [2])

    live = flag.view()
    live[0] = 0
    module.wait_for[1, 1, 0, first](flag, seen)
    module.twice[1, 1, 0, second](values, 1)
    assert fetch(values) == [4]
    live[0] = 2
    assert fetch(seen) == [2], "the first kernel gave up before the second one's result arrived"


def test_what_is_no_stream_is_refused(module):
    with raises(cf.ArgumentError, "stream"):
        module.twice[1, 1, 0, "side"](one(1), 1)
    with raises(cf.ArgumentError, "stream"):
        cf.upload([1], int, stream="side")


def test_python_threads_share_a_module(module, memory):
    def work(number):
        stream = cf.Stream() if number % 2 else None
        tracks = cf.upload(make_tracks(), memory=memory, stream=stream)
        values = cf.upload(np.full(600_000, number, np.float32), memory=memory, stream=stream)
        module.lengthen.forall(3, stream=stream)(tracks)
        module.twice.forall(5, stream=stream)(values, 5)
        return fetch(tracks), values.download().sum(dtype=np.float64)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(16)))
    assert results == [(plain(lengthened_tracks()), 600_005 * number) for number in range(16)]


def test_python_threads_share_an_array(module):
    value = one(1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: module.twice[1, 1, 0, cf.Stream()](value, 1), range(40)))
    assert fetch(value) == [2.0**40]
