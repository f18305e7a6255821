"""What loops rely on: reuse in stream order, queued writes, and copies with no staging."""

import os
from pathlib import Path

import numpy as np
import pytest
from backends.cuda.driving import MIB, allocate, get, noise, put

import cuferry as cf
from cuferry._backends.cuda.results import Results
from cuferry._data.copies import host_bytes
from cuferry._host.source import HostBytes


def names(fake):
    return [call[0] for call in fake.calls()]


def test_a_block_goes_straight_to_more_work_on_the_same_queue(fake, backend):
    queue, other = backend.default_queue, backend.new_queue()
    first = allocate(backend, 5000)
    with fake.stalled(queue):
        backend.release(first, [marker := queue.mark()])
        again = allocate(backend, 5000, queue=queue)
        assert (again.address, again.pending) == (first.address, marker)
        backend.release(again, [marker])
        elsewhere = allocate(backend, 5000, queue=other)
        assert elsewhere.address != first.address
        backend.release(elsewhere, [other.mark(), queue.mark()])
        assert allocate(backend, 5000, queue=queue).address not in (
            first.address,
            elsewhere.address,
        )


def test_zeros_in_a_loop_is_one_call_each(fake):
    for _ in range(3):
        array = cf.zeros(100, np.float32)
    fake.calls()
    for _ in range(3):
        array = cf.zeros(100, np.float32)
    assert names(fake) == ["cuMemsetD8Async"] * 3
    assert not array.download().any()


def test_one_number_after_work_on_the_default_stream_is_one_round_trip(fake):
    cf.zeros((), np.int32).download()
    number = cf.zeros((), np.int32)
    fake.calls()
    assert number.download() == 0
    assert names(fake) == ["cuMemcpyDtoHAsync", "cuStreamSynchronize"]


def test_a_small_update_waits_on_the_device_and_not_on_the_host(fake):
    module, stream = cf.Module.from_file(Path(__file__).with_name("kernels.cu")), cf.Stream()
    array, values = cf.zeros(4, np.float32), np.float32([1, 2, 3, 4])
    with fake.stalled(stream._queue):
        module.scale[1, 4, 0, stream](3, array, 1.0)
        array.update(values)
        values[:] = 0
        array[2:].update(0.5)
        with pytest.raises(cf.DataError):
            array.update(1e300)
    assert array.download().tolist() == [1, 2, 0.5, 0.5]
    assert fake.calls("cuStreamWaitEvent")


def test_queued_writes_wait_for_nothing_and_free_their_source(fake, backend):
    address, queue, data = allocate(backend, 1000).address, backend.new_queue(), np.zeros(1, "u1")
    with fake.stalled(queue):
        for index in range(1000):
            data[0] = index % 251
            backend.enqueue_write(address + index, HostBytes.of(data), "device", queue)
    queue.synchronize()
    assert get(backend, address, 1000).tolist() == [index % 251 for index in range(1000)]


@pytest.mark.parametrize("size", [300_000, 3 * MIB])
def test_queued_writes_of_any_amount_take_bounded_memory(fake, backend, size):
    address, queues = allocate(backend, 30 * size).address, [backend.default_queue] * 2
    queues.append(backend.new_queue())
    data = noise(30 * size)
    put(backend, address, data[::-1].copy())
    before = fake["pinned_bytes"]
    for index, piece in enumerate(data.reshape(30, size)):
        backend.enqueue_write(
            address + index * size, HostBytes.of(piece), "device", queues[index % 3]
        )
    backend.synchronize()
    assert fake["pinned_bytes"] - before <= 4 * MIB
    assert (get(backend, address, data.size) == data).all()


def test_pinned_bytes_are_not_staged(fake, backend):
    host, address = allocate(backend, 9 * MIB, "pinned").address, allocate(backend, 9 * MIB).address
    pinned = host_bytes(host, 9 * MIB)
    assert backend.is_pinned(host, 9 * MIB)
    assert not backend.is_pinned(host + 1, 9 * MIB)
    assert not backend.is_pinned(address, 1)
    pinned[:] = noise(9 * MIB)
    put(backend, address, pinned)
    pinned[:] = 0
    backend.read(address, pinned, "device")
    assert len(fake.calls("cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync")) == 2
    assert (pinned == noise(9 * MIB)).all()


def test_results_are_pinned_only_once_they_are_dropped_and_reused(fake):
    array = cf.upload(noise(5 * MIB))
    kept = [array.download() for _ in range(3)]
    assert fake["registered_bytes"] == 0
    kept.pop()
    assert cf.memory_stats().host.pooled_bytes >= 5 * MIB
    fake.calls()
    kept.append(array.download())
    assert len(fake.calls("cuMemcpyDtoHAsync")) == 1
    assert all((result == noise(5 * MIB)).all() for result in kept)
    assert len({result.ctypes.data for result in kept}) == 3
    kept.clear()
    cf.trim()
    assert fake["registered_bytes"] == cf.memory_stats().pooled_bytes == 0


def test_pinned_results_keep_to_their_limit(fake, backend):
    results, kept = Results(backend._context, 4 * MIB), []
    for size in [MIB // 8, MIB // 2, 3 * MIB, *[MIB] * 6]:
        results.empty(size)
        kept += [results.empty(size)] * (size == MIB)
        assert fake["registered_bytes"] <= 4 * MIB
    assert [backend.is_pinned(a.ctypes.data, MIB) for a in kept] == [True] * 4 + [False] * 2


def test_results_are_pageable_where_the_driver_cannot_pin_them(fake):
    array = cf.upload(noise(MIB))
    array.download()
    fake.fail("cuMemHostRegister")
    assert (array.download() == noise(MIB)).all()
    assert fake["registered_bytes"] == 0


def test_results_are_unpinned_before_a_fork(fake):
    array = cf.upload(noise(MIB))
    array.download()
    result = array.download()
    assert fake["registered_bytes"] == MIB
    if (child := os.fork()) == 0:
        os._exit(int((result != noise(MIB)).any()))
    assert os.waitpid(child, 0)[1] == fake["registered_bytes"] == 0
