"""Loops with the real PyTorch and CuPy: their graphs, ours, and launches with their arrays."""

import contextlib
import gc
import threading
from pathlib import Path

import numpy as np
import pytest
from data.gpu_libraries import CuPy, PyTorch
from module.loops import floats
from module.support import fetch, live_allocations, raises, reuse_freed_memory

import cuferry as cf

pytestmark = pytest.mark.gpu
SOURCE = Path(__file__).parents[1] / "module/loops.cu"


class CuPyGraphs(CuPy):
    non_blocking = True

    @contextlib.contextmanager
    def capturing(self):
        self.stream = self.cupy.cuda.Stream(non_blocking=self.non_blocking)
        self.cupy.cuda.Device().synchronize()
        with self.stream:
            self.stream.begin_capture()
            try:
                yield self.stream
            finally:
                self.graph = self.stream.end_capture()

    def replay(self):
        self.graph.launch()


class BlockingCuPyGraphs(CuPyGraphs):
    non_blocking = False


class PyTorchGraphs(PyTorch):
    @contextlib.contextmanager
    def capturing(self):
        self.graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(self.graph):
            yield self.torch.cuda.current_stream()

    def replay(self):
        self.graph.replay()


@pytest.fixture(autouse=True)
def on_the_gpu(monkeypatch, cpu_by_default):
    monkeypatch.setenv("CUFERRY_DEVICE", "cuda")


@pytest.fixture(params=[PyTorchGraphs, CuPyGraphs, BlockingCuPyGraphs])
def library(request):
    return request.param()


@pytest.fixture
def module():
    return cf.Module.from_file(SOURCE)


def test_launches_join_their_capture(module, library):
    theirs, ours = library.send(np.float32([1])), floats(0)
    gain = cf.upload({"factor": 2, "values": ours}, module.types["Gain"])
    theirs += 0  # which loads their kernel
    cf.synchronize()
    module.add[1, 1](ours, 1)
    with library.capturing() as stream:
        theirs += 1
        module.twice[1, 1](theirs)
        module.add_from[1, 1, 0, stream](ours, theirs)
        module.amplify[1, 1](gain)
        module.amplify[1, 1](gain)
    assert (library.read(theirs), fetch(ours)) == ([1], [1])
    library.replay()
    module.add[1, 1](ours, 1)
    library.replay()
    assert (fetch(ours), library.read(theirs)) == ([124], [10])


def test_their_graph_fills_our_tables_at_each_replay(module, library):
    values = floats(0, 0)
    with library.capturing():
        module.advance[1, 1]([values])
    library.replay()
    library.replay()
    assert fetch(values) == [2, 0]


def test_their_graph_keeps_our_arrays_until_it_is_destroyed(module, library):
    total = floats(0)
    before = live_allocations()
    step, row = floats(5), floats(2)
    with library.capturing():
        module.add_from[1, 1](total, step)
        module.add_rows[1, 1]([row], 1, total)
    del step, row
    reuse_freed_memory()
    library.replay()
    assert fetch(total) == [7]
    del library.graph
    for _ in range(100):  # the driver lets go in a thread of its own
        if live_allocations() == before:
            break
        threading.Event().wait(0.01)
    assert live_allocations() == before


def test_mistakes_frees_and_other_threads_leave_their_capture_valid(module, library):
    values, found = floats(1), []
    garbage = [
        floats(0),
        cf.upload([[1]], list[int], separate=True),
        cf.Stream(),
        cf.Module.from_file(SOURCE),
    ]
    module.twice[1, 1](garbage[0])
    library.take(garbage[0])
    with library.capturing():
        module.twice[1, 1](values)
        del garbage
        gc.collect()
        for refused in [values.download, cf.synchronize, lambda: floats(1), cf.Event().record]:
            with raises(cf.ArgumentError, "cannot be recorded"):
                refused()
        if not isinstance(library, BlockingCuPyGraphs):  # which shuts the default stream
            thread = threading.Thread(target=lambda: found.extend(fetch(floats(*range(77777)))))
            thread.start()
            thread.join()
            assert found == list(range(77777))
        cf.Module.from_file(SOURCE).twice[1, 1](values)
        module.add_rows[1, 1]([None], 1, values)
    library.replay()
    assert fetch(values) == [4]


def test_a_checked_kernels_mistake_in_their_graph_is_reported_at_the_next_wait(library):
    checked, values = cf.Module.from_file(SOURCE, check=True), floats(0, 0)
    with library.capturing():
        checked.poke[1, 1](values, 2)
    library.replay()
    with raises(cf.KernelError, "poke", "index 2"):
        values.download()
    assert fetch(values) == [0, 0]


def test_our_graph_keeps_their_arrays_and_is_ordered_with_their_stream(module, library):
    total, step = library.send(np.float32([0])), library.send(np.float32([1]))
    with cf.capture() as graph:
        module.slow_write[1, 1](step, 3)
        module.add_from[1, 1](total, step)
        module.add_from[1, 1](total, library.send(np.float32([10])))
    others = [library.send(np.float32([99])) for _ in range(8)]
    with library.side_stream():
        for _ in range(2):
            total *= 2
            graph.replay()
        assert library.read(total) == [39]
    assert library.read(others[0]) == [99]


def test_our_capture_of_their_stream_records_their_work_too(module, library):
    values = library.send(np.float32([1]))
    values += 0
    cf.synchronize()
    with library.side_stream() as stream, cf.capture(stream) as graph:
        values += 1
        module.twice[1, 1](values)
    assert library.read(values) == [1]
    graph.replay()
    graph.replay()
    assert library.read(values) == [10]


def test_a_list_of_their_arrays_is_a_pointer_to_pointers(module, library):
    rows, total = [library.send(np.float32([n, 0])) for n in (1, 2, 4)], floats(0)
    module.add_rows[1, 1]([*rows, floats(8)], 4, total)
    module.add_spans[1, 1](rows, total)
    assert (fetch(total), library.read(rows[2])) == ([12], [-1, 0])
    with raises(cf.ArgumentError, "`rows[1]`", "`int`"):
        module.add_rows[1, 1]([rows[0], library.send(np.int32([1]))], 2, total)


def test_an_accepted_array_does_not_excuse_the_next(module, library):
    numbers, out = np.arange(6, dtype=np.float32).reshape(2, 3), floats(0)
    table = library.send(numbers)
    for good, count in [(table, 6), (table[1], 3), (table[:0], 0), (table[:1, 1:], 2)]:
        module.count[1, 1](good, out)
        assert fetch(out) == [count]
    for bad in [table.T, table[:, 0], library.send(numbers.astype("i4"))]:
        with raises(cf.ArgumentError, "`values`"):
            module.count[1, 1](bad, out)


def test_an_accepted_tensor_does_not_excuse_a_pending_negation_or_a_host_tensor(module):
    torch, out = PyTorch().torch, floats(0)
    good = torch.ones(2, device="cuda")
    for tensor in [good, torch.nn.Parameter(good), good.clone().requires_grad_() * 2] * 2:
        module.count[1, 1](tensor, out)
    negated = torch.tensor([2j], device="cuda").conj().imag
    for bad in [negated, good.cpu(), good.cpu().pin_memory(), good.to_sparse(), good.to("meta")]:
        with raises(cf.ArgumentError, "`values`"):
            module.count[1, 1](bad, out)


def test_each_threads_default_stream_is_its_own(module):
    per_thread, values = CuPy().cupy.cuda.Stream.ptds, floats(0)
    slow, twice = module.slow_write[1, 1, 0, per_thread], module.twice[1, 1, 0, per_thread]
    for launch, arguments in [(slow, (values, 7)), (twice, (values,)), (twice, (values,))]:
        thread = threading.Thread(target=launch, args=arguments)
        thread.start()
        thread.join()
    assert fetch(values) == [28]
    slow(values, 1)
    thread = threading.Thread(target=twice, args=(values,))
    thread.start()
    thread.join()
    assert fetch(values) == [2]


def test_pytorch_takes_pinned_memory_through_numpy():
    torch, values = PyTorch().torch, cf.upload([1, 2], memory="pinned")
    with pytest.raises((RuntimeError, BufferError)):
        torch.from_dlpack(values)
    torch.from_numpy(np.from_dlpack(values))[0] = 5
    assert fetch(values) == [5, 2]
