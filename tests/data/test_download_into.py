"""`download(out=)`, and the host buffers that other downloads reuse."""

import os

import numpy as np
import pytest
from data.tracks import make_tracks
from module.support import raises

import cuferry as cf


@pytest.mark.parametrize("count", [0, 1, 1000, 50_000, 2_000_000])
def test_out_is_filled_and_returned(device, memory, count):
    values, out = np.arange(count, dtype=np.float32), np.full(count, -1, np.float32)
    assert cf.upload(values, memory=memory).download(out=out) is out
    assert (out == values).all()


def test_either_side_may_have_any_strides(device):
    table = np.arange(24).reshape(4, 6)
    array, room = cf.upload(table), np.zeros((6, 8), np.int64)
    array.download(out=room.T[::2])
    assert (room.T[::2] == table).all()
    assert not room.T[1::2].any()
    assert (array[::-1, 1::2].download(out=np.empty((4, 3), np.int64)) == table[::-1, 1::2]).all()
    assert array[2, 3].download(out=np.empty((), np.int64)) == 15


def test_vector_types_columns_and_vectors(device):
    points = cf.upload([[1, 2, 3]], cf.float3)
    assert points.download(out=np.empty((1, 3), np.float32)).tolist() == [[1, 2, 3]]
    samples = cf.upload(make_tracks())["samples"].values
    assert samples.download(out=np.empty(4, samples.dtype)).tolist() == [1, 2, 3, 4]
    vector = cf.Vector(np.int8)
    vector.extend([5, 6])
    assert vector.download(out=np.empty(2, np.int8)).tolist() == [5, 6]


def test_out_may_be_a_view_of_the_same_memory(device):
    array = cf.upload(np.arange(3_000_000), memory="pinned")
    array[:-1].download(out=array.view()[1:])
    assert (array.download()[1:] == np.arange(2_999_999)).all()


@pytest.mark.parametrize(
    ("out", "mention"),
    [
        (np.zeros(3, np.float64), "float64"),
        (np.zeros(3, ">f4"), ">f4"),
        (np.zeros((3, 1), np.float32), "(3, 1)"),
        (np.broadcast_to(np.float32(0), 3), "read-only"),
        (np.ma.zeros(3, np.float32), "plain NumPy array"),
        ([0, 0, 0], "NumPy array"),
    ],
)
def test_an_unfit_out_is_refused_untouched(device, out, mention):
    with raises(cf.ArgumentError, mention):
        cf.upload([1, 2, 3], np.float32).download(out=out)
    assert not np.any(out)


def test_out_is_only_for_numbers(device):
    with raises(cf.ArgumentError, "numbers", "Track"):
        cf.upload(make_tracks()).download(out=np.zeros(3))


def test_a_result_stays_while_any_view_of_it_lives(device):
    arrays = [cf.upload(np.full(100_000, number)) for number in range(6)]
    arrays[0].download()
    tails = [array.download()[-2:] for array in arrays]
    assert [tail.tolist() for tail in tails] == [[number] * 2 for number in range(6)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_result_and_later_downloads_survive_a_fork(device):
    first, second = cf.upload(np.arange(100_000)), cf.upload(-np.arange(100_000))
    first.download()
    result, (reading, writing) = first.download(), os.pipe()
    if (child := os.fork()) == 0:
        os.close(writing)
        os.read(reading, 1)
        os._exit(int((result != np.arange(100_000)).any()))
    try:
        result[:] = 7
        assert (second.download(out=result) == -np.arange(100_000)).all()
    finally:
        os.close(writing)
        os.close(reading)
        status = os.waitpid(child, 0)[1]
    assert status == 0


def test_spare_host_buffers_are_counted_until_they_are_trimmed(device):
    array = cf.zeros(16 << 20, np.uint8)
    cf.trim()
    result = array.download()
    assert cf.memory_stats().host.pooled_bytes == 0
    del result
    stats = cf.memory_stats()
    assert stats.pooled_bytes >= stats.host.pooled_bytes >= 16 << 20
    cf.trim()
    assert cf.memory_stats().pooled_bytes == 0
