"""Bytes arrive whole, by the right route, without waiting for anyone's kernels."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from backends.cuda.driving import MIB, SPACES, allocate, get, noise, put, until_blocked

from cuferry._backends.cuda.backend import CudaBackend

COPIES = ("cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync")


@pytest.mark.parametrize("memory", SPACES)
def test_round_trips_touch_exactly_their_bytes(backend, memory):
    for size in (0, 1, 4097, MIB // 4, MIB // 4 + 1, MIB - 1, 2 * MIB, 5 * MIB + 3, 37 * MIB + 11):
        expected = np.zeros(size + 10, np.uint8)
        block = allocate(backend, expected.size, memory, exact=True)
        put(backend, block.address, expected, memory)
        expected[3:-7] = noise(size, seed=size)
        put(backend, block.address + 3, expected[3:-7], memory)
        out = np.full(size + 20, 9, np.uint8)
        backend.read(block.address, out[5:-5], memory)
        assert (out == np.concatenate([[9] * 5, expected, [9] * 5])).all()


def test_a_small_write_is_one_copy_and_one_wait(fake, backend):
    block = allocate(backend, 3000)
    put(backend, block.address, noise(1))
    fake.calls()
    put(backend, block.address, noise(3000))
    assert [call[0] for call in fake.calls()] == ["cuMemcpyHtoDAsync", "cuStreamSynchronize"]
    assert fake["pinned_bytes"] == 4 * MIB


@pytest.mark.parametrize("memory", ["managed", "pinned"])
def test_host_visible_memory_is_not_staged(fake, backend, memory):
    block = allocate(backend, 5 * MIB, memory)
    fake.calls()
    put(backend, block.address, noise(5 * MIB), memory)
    get(backend, block.address, 5 * MIB, memory)
    assert fake.calls() == []


def test_without_concurrent_access_the_host_keeps_off_managed_memory(fake):
    fake.set(concurrent=0)
    backend = CudaBackend(0)
    block = allocate(backend, 100, "managed")
    with fake.stalled(backend.default_queue):
        put(backend, block.address, noise(100), "managed")
        assert (get(backend, block.address, 100, "managed") == noise(100)).all()
        backend.open_to_host("pinned")
    assert [call[0] for call in fake.calls(*COPIES)] == list(COPIES)
    backend.open_to_host("managed")
    assert fake.calls("cuCtxSynchronize") == [("cuCtxSynchronize",)]


def test_transfers_wait_for_no_queue(fake, backend):
    data = noise(9 * MIB)
    with fake.stalled(backend.default_queue), fake.stalled(backend.new_queue()):
        backend.open_to_host("managed")
        block = allocate(backend, data.size)
        put(backend, block.address, data)
        backend.zero(block.address, 5, backend.service_queue)
        backend.service_queue.synchronize()
        assert (get(backend, block.address, data.size) == np.r_[[0] * 5, data[5:]]).all()


def test_a_transfer_keeps_to_one_stream(fake, backend):
    block = allocate(backend, 20 * MIB)
    put(backend, block.address, noise(20 * MIB))
    get(backend, block.address, 20 * MIB)
    assert len({call[-1] for call in fake.calls(*COPIES)}) == fake["streams"] == 1


def test_a_caller_waits_when_every_lane_is_taken(fake, backend):
    address = allocate(backend, 20).address
    with ThreadPoolExecutor(20) as threads:
        fake.set(frozen=1)
        writes = [threads.submit(put, backend, address + i, np.uint8([i])) for i in range(20)]
        until_blocked(fake, 16)
        fake.set(frozen=0)
        for write in writes:
            write.result()
    assert fake["pinned_bytes"] == 64 * MIB
    assert get(backend, address, 20).tolist() == list(range(20))


def test_many_callers_share_bounded_staging(fake, backend):
    def round_trip(seed):
        data = noise(3 * MIB + seed, seed)
        block = allocate(backend, data.size)
        put(backend, block.address, data)
        back = get(backend, block.address, data.size)
        backend.release(block, [backend.default_queue.mark()])
        return (back == data).all()

    with ThreadPoolExecutor(24) as threads:
        assert all(threads.map(round_trip, range(96)))
    assert fake["pinned_bytes"] <= 64 * MIB
    backend.trim()
    assert fake["device_bytes"] == 0


@pytest.mark.parametrize("max_pitch", [2**31 - 1, 8])
def test_strided_copies_between_all_spaces(fake, max_pitch):
    fake.set(max_pitch=max_pitch)
    backend = CudaBackend(0)
    queue, data = backend.service_queue, noise(50 * 24)
    expected = np.zeros((50, 7), np.uint8)
    expected[:, :5] = data.reshape(50, 24)[:, 2:7]
    for source_space in SPACES:
        for space in SPACES:
            source = allocate(backend, data.size, source_space).address
            target = allocate(backend, expected.size, space).address
            put(backend, source, data, source_space)
            backend.zero(target, expected.size, queue)
            backend.copy(target, source + 2, 5, queue, count=50, target_stride=7, source_stride=24)
            queue.synchronize()
            assert (get(backend, target, expected.size, space) == expected.ravel()).all()


def test_adjoining_runs_are_one_copy_and_no_runs_are_none(fake, backend):
    source, target = (allocate(backend, 400).address for _ in range(2))
    queue = backend.default_queue
    fake.calls()
    backend.copy(target, source, 4, queue, count=100, target_stride=4, source_stride=4)
    backend.copy(target, source, 4, queue, count=0, target_stride=4, source_stride=8)
    backend.zero(target, 0, queue)
    assert fake.calls() == [("cuMemcpyAsync", target, source, 400, 1)]
