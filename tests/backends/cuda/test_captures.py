"""Graphs and events on the fake driver, and launches inside other libraries' captures."""

import ctypes
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from backends.cuda import stand_ins
from backends.cuda.stand_ins import Library, RawStream
from module.support import fetch, live_allocations, raises
from numpy.typing import NDArray

import cuferry as cf

LIBRARIES = pytest.mark.parametrize("name", ["torch", "cupy"])
BLOCKING = pytest.mark.parametrize("blocking", [False, True])


@dataclass
class Row:
    values: NDArray[np.float32]


def load():
    source = """
    __global__ void scale(float* values) {}
    __global__ void take(Row row) {}
    __global__ void rows(float** rows) {}
    """
    return cf.Module(source, types=[Row])


def floats():
    return cf.zeros(1, np.float32)


def kernels_run(fake):
    cf.synchronize()
    return fake["kernels_run"]


def test_a_replay_is_one_call_and_its_graph_is_destroyed(fake):
    module, values = load(), floats()
    with cf.capture() as graph:
        for _ in range(5):
            module.scale[1, 1, 100_000](values)
    start = cf.Event().record()
    fake.calls()
    graph.replay()
    assert len(fake.calls("cuGraphLaunch", "cuLaunchKernel")) == 1
    assert start.elapsed_time(cf.Event().record()) == 5
    del graph, module
    assert (kernels_run(fake), fake["graphs"]) == (5, 0)


def test_timed_events_do_not_pile_up_and_are_not_reached_early(fake):
    stream, event = cf.Stream(), cf.Event()
    with fake.stalled(stream._queue):
        assert not event.record(stream).query()
    for _ in range(50):
        event.record(stream).synchronize()
    assert (event.query(), fake["events"]) == (True, 1)


def test_graphs_and_events_may_be_collected_as_part_of_a_cycle(fake):
    module, values = load(), floats()
    events = fake["events"]
    with cf.capture() as graph:
        module.scale[1, 1](values)
    cycle = [cf.Event().record(), graph]
    cycle.append(cycle)
    del cycle, graph
    gc.collect()
    cf.synchronize()
    assert (fake["events"], fake["graphs"]) == (events, 0)


def test_graphs_and_events_belong_to_one_device(fake):
    fake.set(gpus=2)
    module, values = load(), floats()
    with cf.capture(cf.Stream("cuda:1")), raises(cf.ArgumentError, 'device="cuda:0"'):
        module.scale[1, 1](values)
    with raises(cf.ArgumentError, "one device"):
        cf.Event().record().elapsed_time(cf.Event("cuda:1").record())


def test_a_failure_while_a_graph_is_built_leaks_nothing(fake):
    module, values = load(), floats()
    for call in ["cuGraphAddKernelNode", "cuGraphInstantiateWithFlags"]:
        fake.fail(call)
        with raises(cf.DeviceError, call), cf.capture():
            module.scale[1, 1](values)
        assert fake["graphs"] == 0


def test_a_fault_in_a_graph_names_its_kernels(fake):
    module, values = load(), floats()
    fake.set(next_kernel_fault=700)
    with cf.capture() as graph:
        module.scale[1, 1](values)
    graph.replay()
    with raises(cf.KernelError, "a graph of (scale)"):
        values.download()


@LIBRARIES
@BLOCKING
def test_launches_go_into_the_capture_of_the_current_stream(fake, name, blocking):
    library, module, ours, stream = Library(name), load(), floats(), RawStream(fake, blocking)
    theirs, row = library.array(np.float32([1])), cf.upload(Row(np.float32([1])))
    ragged, foreign = cf.upload([np.float32([1])]), stand_ins.WithDLPack(np.float32([1]))
    garbage = [floats() for _ in range(3)]
    cf.synchronize()
    module.scale[1, 1](garbage[0])
    garbage[1].__dlpack__()
    library.current = stream
    with stream.capturing() as graph:
        del garbage
        gc.collect()
        for _ in range(2):
            module.scale[1, 1](ours)
            module.scale[1, 1, 0, stream](theirs)
            module.scale[1, 1](foreign)
            module.take[1, 1](row)
            module.rows[1, 1]([ours, theirs])
            module.rows[1, 1](ragged)
    assert kernels_run(fake) == 1
    graph.launch()
    assert (fetch(ours), fake["kernels_run"]) == ([0], 13 + 4)  # which fill the tables
    module.scale[1, 1](theirs)
    assert kernels_run(fake) == 14 + 4


@BLOCKING
def test_a_launch_on_a_captured_stream_breaks_nothing(fake, blocking):
    module, stream, values = load(), RawStream(fake, blocking), floats()
    before = live_allocations()
    temporary = floats()
    with stream.capturing() as graph:
        module.scale[1, 1, 0, stream](values)
        module.scale[1, 1, 0, stream](temporary)
        del temporary
        for refused in [values.download, cf.synchronize, lambda: cf.Event().record(stream)]:
            with raises(cf.ArgumentError, "captured"):
                refused()
    assert live_allocations() == before + 1
    graph.launch()
    graph.destroy()
    assert (live_allocations(), fake["kernels_run"]) == (before, 2)


@LIBRARIES
def test_what_their_capture_cannot_record_leaves_it_valid(fake, name):
    library, module, values, stream = Library(name), load(), floats(), RawStream(fake)
    load()  # which waits to be unloaded
    library.current = stream
    with ThreadPoolExecutor(1) as threads, stream.capturing() as graph:
        for refused in [values.download, floats, cf.synchronize, cf.capture().__enter__]:
            with raises(cf.ArgumentError, "cannot be recorded"):
                refused()
        load().scale[1, 1](values)
        module.scale[1, 1](values)
        assert threads.submit(lambda: fetch(cf.upload([5]))).result() == [5]
    graph.launch()
    assert kernels_run(fake) == 2


def test_their_graph_follows_the_work_before_its_capture(fake):
    module, stream, values = load(), RawStream(fake), floats()
    module.scale[1, 1, 0, cf.Stream()](values)
    with stream.capturing():
        module.scale[1, 1, 0, stream](values)
        assert fake["kernels_run"] == 1


def test_what_their_graph_reaches_only_later_is_waited_for_too(fake):
    module = cf.Module(
        "__device__ float* target; __global__ void f(Row* row) { *target = 1; }", types=[Row]
    )
    stream, row, assigned, kept = RawStream(fake), cf.zeros(1, Row), floats(), floats()
    with stream.capturing() as graph:
        module.f[1, 1, 0, stream](row)
    module.globals["target"] = assigned
    row.keep(kept)
    for replays, array in enumerate([assigned, kept], 1):
        graph.launch()
        assert (fetch(array), fake["kernels_run"]) == ([0], replays)


def test_an_invalidated_capture_is_named_and_then_forgotten(fake):
    module, stream, values = load(), RawStream(fake), floats()
    with pytest.raises(AssertionError), stream.capturing():  # noqa: PT012
        fake.library.cuCtxSynchronize()
        with raises(cf.DeviceError, "invalidated"):
            module.scale[1, 1, 0, stream](values)
    module.scale[1, 1, 0, stream](values)
    assert kernels_run(fake) == 1


def test_our_capture_of_their_stream_records_their_work_too(fake):
    module, stream, values = load(), RawStream(fake), cf.upload(np.float32([5]))
    address = ctypes.c_uint64(values.__cuda_array_interface__["data"][0])
    with raises(cf.ArgumentError, "cannot be recorded"), cf.capture(stream):
        values.download()
    with cf.capture(stream) as graph:
        fake.library.cuMemsetD8Async(address, 0, ctypes.c_size_t(4), stream.pointer)
        module.scale[1, 1](values)
    assert (fetch(values), fake["kernels_run"]) == ([5], 0)
    graph.replay()
    assert (fetch(values), fake["kernels_run"]) == ([0], 1)
    del graph
    assert (kernels_run(fake), fake["graphs"]) == (1, 0)


@LIBRARIES
def test_our_graph_keeps_their_arrays_and_follows_their_stream(fake, name):
    library, module, ours = Library(name), load(), cf.Stream()
    first, second = (library.array(np.float32([1])) for _ in range(2))
    module.scale[1, 1](first)
    with cf.capture(ours) as graph:
        module.scale[1, 1](second)
    storage = weakref.ref(second.storage)
    del second
    with library.side_stream() as theirs, fake.stalled(theirs.ours._queue):
        graph.replay()
        assert not cf.Event().record(ours).query()
        del graph
        floats()
        assert storage() is not None
    cf.synchronize()
    assert storage() is None


def test_a_table_is_filled_by_a_kernel_of_the_graph(fake):
    module, values = load(), floats()
    with cf.capture() as graph:
        module.rows[1, 1]([values])
    before = kernels_run(fake)
    graph.replay()
    assert kernels_run(fake) - before == 2
