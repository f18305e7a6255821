"""Exports to NumPy, which takes what the host can reach."""

import ctypes
import struct

import numpy as np
import pytest
from data import tracks as shared
from data.tracks import Point, make_tracks
from module.support import fetch, live_allocations, reuse_freed_memory

import cuferry as cf

module = shared.module
IS_COPIED = 2


def test_scalars_columns_and_values_are_shared(host_visible_memory):
    tracks = cf.upload(make_tracks(), memory=host_visible_memory)
    np.from_dlpack(tracks["id"])[1] = 7
    np.from_dlpack(tracks["samples"].values)[3] = 8
    assert (fetch(tracks["id"]), fetch(tracks["samples"])) == ([0, 7, 2], [[1, 2, 3], [], [8]])
    assert np.from_dlpack(tracks[::2]["start"]["x"]).tolist() == [10, 30]


def test_a_reversed_array_is_shared_only_as_a_copy(host_visible_memory):
    backwards = cf.upload([1, 2, 3], memory=host_visible_memory)[::-1]
    with pytest.raises(BufferError, match="compact"):
        np.from_dlpack(backwards)
    assert np.from_dlpack(backwards.compact()).tolist() == [3, 2, 1]


def test_a_vector_type_becomes_a_last_axis(host_visible_memory):
    vectors = cf.upload([[1, 2, 3], [4, 5, 6]], cf.int3, memory=host_visible_memory)
    expected = np.int32([[1, 2, 3], [4, 5, 6]])
    np.testing.assert_array_equal(np.from_dlpack(vectors), expected, strict=True)


def test_an_export_waits_for_pending_work(module, host_visible_memory):
    values = cf.zeros(1, np.float32, memory=host_visible_memory)
    module.slow_write[1, 1, 0, cf.Stream()](values, 7)
    assert np.from_dlpack(values).tolist() == [7]


def test_a_copy_is_made_on_request(host_visible_memory):
    values = cf.upload([1], memory=host_visible_memory)
    np.from_dlpack(values, copy=True)[0] = 2
    assert fetch(values) == [1]


def test_the_memory_lives_as_long_as_its_consumer(host_visible_memory):
    before = live_allocations()
    taken = np.from_dlpack(cf.upload([1, 2], memory=host_visible_memory))
    untaken = cf.zeros(1, int).__dlpack__()
    reuse_freed_memory(host_visible_memory)
    assert (taken.tolist(), live_allocations()) == ([1, 2], before + 2)
    del taken, untaken
    assert live_allocations() == before


def test_structs_are_refused_with_the_remedy(device):
    points = cf.upload([Point(1, 2)])
    with pytest.raises(BufferError, match="Take a column"):
        points.__dlpack__()
    assert not hasattr(points, "__cuda_array_interface__")


def header_of(capsule):
    """A versioned capsule's flags and device, at their offsets in DLPack 1.x."""
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    flags, _, *device = struct.unpack("QQii", ctypes.string_at(address + 24, 24))
    return flags, tuple(device)


def test_the_host_shares_what_it_can_reach_and_copies_the_rest(module, device, memory):
    values = cf.zeros(1, np.float32, memory=memory)
    module.slow_write[1, 1, 0, cf.Stream()](values, 7)
    taken = np.from_dlpack(values, device="cpu")
    assert taken.tolist() == [7]
    taken[0] = 8
    is_shared = device == "cpu" or memory != "device"
    assert fetch(values) == [8 if is_shared else 7]
    capsule = values.__dlpack__(max_version=(1, 0), dl_device=(1, 0))
    assert header_of(capsule) == (0 if is_shared else IS_COPIED, (1, 0))


def test_a_copy_says_that_it_is_one_and_may_be_of_anything(host_visible_memory):
    backwards = cf.upload([1, 2, 3], memory=host_visible_memory)[::-1]
    assert np.from_dlpack(backwards, copy=True).tolist() == [3, 2, 1]
    capsule = backwards.__dlpack__(max_version=(1, 0), copy=True)
    assert header_of(capsule) == (IS_COPIED, backwards.__dlpack_device__())


def test_a_device_that_is_out_of_reach_is_a_buffer_error(device):
    values = cf.upload([1])
    for request in [{"dl_device": (4, 0)}, {"dl_device": (3, 0), "copy": False}]:
        with pytest.raises(BufferError, match="DLPack device"):
            values.__dlpack__(**request)
