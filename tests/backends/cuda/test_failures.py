"""A kernel's fault, and the failure of each driver call in turn."""

import ctypes
import gc
import itertools

import pytest
from backends.cuda.driving import MIB, ONE, SPACES, Loaded, allocate, get, noise, put

from cuferry._backends.cuda.backend import CudaBackend
from cuferry._errors import DeviceError, Error, KernelError

ILLEGAL_ADDRESS = 700
# When one of these fails, nothing can return what it was given.
GIVING_BACK = {"cuMemFree", "cuMemFreeHost", "cuStreamDestroy", "cuLibraryUnload"}
DATA = noise(MIB + 1)


def test_a_fault_names_recent_launches_and_later_calls_say_so(fake, backend):
    loaded, queue = Loaded(backend), backend.default_queue
    block, nothing = allocate(backend, 8, "pinned"), loaded.kernel("nothing")
    fake.set(next_kernel_fault=ILLEGAL_ADDRESS)
    loaded.kernel("poke").launch(ONE, ONE, 0, queue, bytes(12))
    for _ in range(100):
        nothing.launch(ONE, ONE, 0, queue, b"")
    with pytest.raises(KernelError, match=r"cuEventSynchronize.*ILLEGAL_ADDRESS.*poke, nothing\."):
        queue.mark().wait()
    fake.calls()
    for use in (
        backend.synchronize,
        backend.trim,
        backend.new_queue,
        lambda: allocate(backend, 8),
        lambda: get(backend, block.address, 8, "pinned"),
        lambda: nothing.launch(ONE, ONE, 0, queue, b""),
    ):
        with pytest.raises(KernelError, match=r"context is lost.*poke"):
            use()
    backend.release(block, [queue.mark()])
    assert fake.calls() == []


def test_a_failed_mark_leaves_no_work_untracked(fake, backend):
    queue = backend.new_queue()
    Loaded(backend).kernel("nothing").launch(ONE, ONE, 0, queue, b"")
    fake.fail("cuEventCreate")
    with pytest.raises(DeviceError, match="cuEventCreate"):
        queue.mark()
    assert len(fake.calls("ran")) == 1


@pytest.mark.parametrize("call", ["cuCtxGetCurrent", "cuCtxPushCurrent", "cuCtxPopCurrent"])
def test_a_failure_to_switch_context_is_named(fake, backend, call):
    address = allocate(backend, 8).address
    for use in (backend.synchronize, lambda: put(backend, address, DATA[:8])):
        use()
        fake.fail(call)
        with pytest.raises(DeviceError, match=call):
            use()
        fake.library.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))


def use_everything(backend):
    blocks, default = [], backend.default_queue
    try:
        for memory in SPACES:
            blocks.append(allocate(backend, DATA.size, memory))
        device, managed, pinned = (block.address for block in blocks)
        queue = backend.new_queue()
        put(backend, device, DATA)
        loaded = Loaded(backend, check=True)
        loaded.kernel("nothing").launch(ONE, ONE, 100_000, queue, b"")
        backend.zero(managed, 64, queue)
        backend.prefetch(managed, 64, backend, queue)
        backend.advise(managed, 64, "read_mostly", True, None)
        default.wait_for(queue.mark())
        backend.copy(pinned, device, 4, default, count=2, target_stride=4, source_stride=8)
        assert (get(backend, device, DATA.size) == DATA).all()
    finally:
        for block in blocks:
            backend.release(block, [default.mark()])
    del queue, loaded
    backend.trim()


def test_each_call_may_fail_without_a_leak_and_the_next_works(fake):
    def alive():
        return [fake[kind] for kind in ("allocations", "streams", "libraries")]

    def growth(since):
        gc.collect()
        backend.trim()
        return [now - then for now, then in zip(alive(), since, strict=True)]

    before, backend = alive(), CudaBackend(0)
    use_everything(backend)
    staging = growth(before)  # which a back end keeps
    gc.freeze()
    failed_calls = set()
    for nth in itertools.count(1):
        before, backend, message = alive(), CudaBackend(0), None
        fake.fail(nth=nth)
        try:
            use_everything(backend)
        except Error as error:
            message = str(error)
        fake.fail(nth=0)
        if not (failures := fake.calls("failed")):
            break
        call = failures[0][1]
        failed_calls.add(call)
        assert f"{call} failed with CUDA_ERROR_UNKNOWN" in message
        use_everything(backend)
        assert growth(before) == staging or call in GIVING_BACK
    assert failed_calls > {"cuMemHostAlloc", "cuMemcpyDtoHAsync", "cuLaunchKernel", *GIVING_BACK}


@pytest.mark.parametrize("call", ["cuMemcpyHtoDAsync", "cuEventRecord", "cuEventSynchronize"])
def test_a_failure_within_a_long_write_stops_every_thread(fake, backend, call):
    data = noise(70 * MIB)
    block = allocate(backend, data.size)
    fake.fail(call, nth=5)
    with pytest.raises(Error, match=f"{call} failed"):
        put(backend, block.address, data)
    put(backend, block.address, data)
    assert (get(backend, block.address, data.size) == data).all()
