"""Loading, launching, globals and unloading."""

import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from backends.cuda.driving import MIB, ONE, Loaded, allocate, get, put, until_blocked

import cuferry as cf
from cuferry._errors import DeviceError, KernelError


def test_the_driver_gets_the_extents_stream_and_each_parameter(fake, backend):
    queue = backend.new_queue()
    parameters = struct.pack("bPf", 9, 0xABCDEF00, 1.0)
    Loaded(backend).kernel("scale").launch((2, 3, 4), (5, 6, 7), 64, queue, parameters)
    assert fake.calls("cuLaunchKernel") == [
        ("cuLaunchKernel", "_Z5scalecPff", 2, 3, 4, 5, 6, 7, 64, queue.handle, *bits)
        for bits in [(9, 0xABCDEF00, 0x3F800000)]
    ]


def test_a_refused_launch_names_the_kernel_and_the_call(backend):
    kernel = Loaded(backend).kernel("nothing")
    with pytest.raises(DeviceError, match=r"nothing\[.*2048.*cuLaunchKernel.*INVALID_VALUE"):
        kernel.launch(ONE, (2048, 1, 1), 0, backend.default_queue, b"")


def test_large_shared_memory_is_requested_once_when_needed(fake, backend):
    fake.set(static_shared=1024)
    kernel = Loaded(backend).kernel("nothing")
    assert (kernel.max_threads, kernel.max_shared_bytes) == (1024, 226 * 1024)
    requests = []
    for kib in (40, 100, 226):
        kernel.launch(ONE, ONE, kib * 1024, backend.default_queue, b"")
        requests.append(len(fake.calls("cuFuncSetAttribute")))
    assert requests == [0, 1, 0]


def test_each_load_has_its_own_globals(backend):
    first, second = Loaded(backend), Loaded(backend)
    put(backend, first.address("counter"), np.int32([8]))
    assert get(backend, first.address("counter"), 1, dtype=np.int32) == 8
    assert get(backend, second.address("counter"), 1, dtype=np.int32) == 7
    assert get(backend, first.address("offsets"), 4, dtype=np.int32).tolist() == [1, 2, 3, 4]
    removed = replace(first.reflection.globals[0], symbol="removed")
    assert first.program.global_address(removed) is None


def test_a_managed_global_is_found_by_its_own_call(fake, backend):
    loaded = Loaded(backend, "managed.cu")
    assert get(backend, loaded.address("totals"), 2, "managed", np.uint64).tolist() == [5, 6]
    assert fake.calls("cuLibraryGetManaged", "cuLibraryGetGlobal") == [
        ("cuLibraryGetManaged", "totals")
    ]


def test_a_collected_program_is_unloaded_after_its_work(fake, backend):
    kernel, queue = Loaded(backend).kernel("nothing"), backend.new_queue()
    backend.synchronize()
    assert fake["libraries"] == 1
    with ThreadPoolExecutor(1) as threads, fake.stalled(queue):
        kernel.launch(ONE, ONE, 0, queue, b"")
        del kernel
        allocate(backend, 1)
        trimming = threads.submit(backend.trim)
        until_blocked(fake)
        assert fake["libraries"] == 1
    trimming.result()
    assert fake["libraries"] == 0
    backend.synchronize()


def test_loading_again_and_again_keeps_one_program(fake, backend):
    for _ in range(5):
        Loaded(backend)
    assert fake["libraries"] == 1


def test_a_bad_index_is_reported_once(fake, backend):
    loaded = Loaded(backend, check=True)
    kernel = loaded.kernel("poke")
    record = loaded.program.global_address(
        replace(loaded.reflection.globals[0], symbol="cuferry_fault")
    )
    fault = struct.pack("7Iqq", 1, 1, 0, 0, 2, 3, 4, -1, 4)
    put(backend, record, np.frombuffer(fault, np.uint8))
    with pytest.raises(
        KernelError, match=r"poke: index -1 .* size 4, in block \(1, 0, 0\), thread \(2, 3, 4\)"
    ):
        kernel.launch(ONE, ONE, 0, backend.default_queue, bytes(12))
    kernel.launch(ONE, ONE, 0, backend.default_queue, bytes(12))
    assert len(fake.calls("ran")) == 2


def test_the_heap_grows_only_for_a_program_that_uses_it(fake, backend):
    Loaded(backend)
    assert fake["heap"] == 8 * MIB
    Loaded(backend, "heap.cu")
    assert fake["heap"] == 128 * MIB


@pytest.mark.parametrize(("heap", "in_use"), [(16 * MIB, 0), (8 * MIB, 1)])
def test_a_heap_that_was_chosen_or_used_is_left_alone(fake, backend, heap, in_use):
    fake.set(heap=heap, heap_in_use=in_use)
    Loaded(backend, "heap.cu")
    assert fake["heap"] == heap


def test_an_instance_made_at_its_launch_gets_the_globals_around_it(fake):
    module = cf.Module(
        "__constant__ int step; __device__ long total;"
        "template <class T> __global__ void add(T* x) { total += *x * step; }"
    )
    module.globals["step"], values = 7, cf.zeros(1, np.int32)
    module.add[1, 1](values)
    fake.calls()
    module.add[1, 1](values)
    names = [call[0] for call in fake.calls() if call[0].startswith(("cuMemcpy", "cuLaunch"))]
    assert [name.startswith("cuLaunch") for name in names] == [False, False, True, False]
    assert (module.globals["step"], module.globals["total"]) == (7, 0)
