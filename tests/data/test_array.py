"""One contract for an Array, in every memory space of every back end."""

import copy

import numpy as np
import pytest
from data import tracks as shared
from data.tracks import Point, Relay, Track, lengthened_tracks, make_tracks
from module.support import fetch, live_allocations, plain, raises, reuse_freed_memory

import cuferry as cf

module = shared.module


@pytest.fixture
def tracks(memory):
    return cf.upload(make_tracks(), memory=memory)


def test_an_array_describes_itself(device, memory):
    points = cf.upload([Point(1, 2)] * 3, memory=memory)
    assert (len(points), points.shape, points.nbytes, points.memory) == (3, (3,), 3 * 16, memory)
    assert points.dtype is Point
    assert str(points.device).startswith(device)
    assert "Point" in repr(points)


def test_one_struct_has_no_length(memory):
    point = cf.upload(Point(1, 2), memory=memory)
    assert (point.shape, point.download()) == ((), Point(1, 2))
    with pytest.raises(TypeError):
        len(point)


def test_the_element_type_is_inferred(memory):
    numbers = cf.upload(np.arange(3, dtype=np.int16), memory=memory)
    assert numbers.dtype == numbers.download().dtype == np.int16
    ragged = cf.upload([np.ones(2, np.float32), np.ones(0, np.float32)], memory=memory).download()
    assert [(row.dtype, len(row)) for row in ragged] == [(np.float32, 2), (np.float32, 0)]


@pytest.mark.parametrize("value", [[], [{"x": 1}], object()], ids=["empty", "mappings", "object"])
def test_a_type_that_cannot_be_inferred_is_asked_for(device, value):
    with raises(cf.Error, "dtype"):
        cf.upload(value)


def test_an_unknown_memory_space_is_refused(device):
    with raises(cf.ArgumentError, "shared", "pinned"):
        cf.zeros(1, int, memory="shared")


@pytest.mark.parametrize("shape", [5, 0, (), (2, 3)], ids=str)
def test_zeros_are_zero_even_in_used_memory(memory, shape):
    reuse_freed_memory(memory)
    zeros = cf.zeros(shape, np.float32, memory=memory)
    assert zeros.shape == np.zeros(shape).shape
    assert fetch(zeros) == np.zeros(shape).tolist()


def test_zero_structs_are_empty_and_null(memory):
    reuse_freed_memory(memory)
    expected = Track(0, Point(0, 0), [], [Point(0, 0)] * 2, "")
    assert fetch(cf.zeros(2, Track, lengths={"points": 2}, memory=memory)) == plain([expected] * 2)


def test_a_kernel_reaches_every_depth(module, tracks):
    module.lengthen.forall(3)(tracks)
    assert fetch(tracks) == plain(lengthened_tracks())


def test_a_download_is_a_copy(module, memory):
    relay = cf.upload(Relay([1]), memory=memory)
    before = relay.download()
    module.twice[1, 1](relay["target"], 1)
    assert (fetch(relay), plain(before)) == ({"target": [2]}, {"target": [1]})


def test_columns_rows_and_slices_select(tracks):
    expected = make_tracks()
    assert fetch(tracks["id"]) == [0, 1, 2]
    assert isinstance(tracks["id"].download(), np.ndarray)
    assert fetch(tracks["start"]["y"]) == [0.5, 1.5, 2.5]
    assert tracks["name"].download() == ["first", "", "third"]
    assert fetch(tracks["samples"]) == [[1, 2, 3], [], [4]]
    assert fetch(tracks["points"].values["x"]) == [1, 3, 5]
    assert (tracks[-1].shape, fetch(tracks[-1])) == ((), plain(expected[-1]))
    assert fetch(tracks[1]["leader"]["leader"]["id"]) == 9
    for window in [slice(1, 3), slice(None, -1), slice(2, 99), slice(2, 1)]:
        assert fetch(tracks[window]) == plain(expected[window])
        assert fetch(tracks["id"][window]) == fetch(tracks[window]["id"]) == [0, 1, 2][window]


def test_a_bad_index_or_field_is_an_error(tracks):
    for index in [3, -4]:
        with raises(IndexError, str(index)):
            tracks[index]
    with raises(KeyError, "smaples", "samples"):
        tracks["smaples"]


def test_selections_share_the_memory(module, tracks):
    module.lengthen.forall(1)(tracks[2:])
    assert fetch(tracks["samples"]) == [[1, 2, 3], [], [5]]
    samples = tracks[0]["samples"]
    assert samples.shape == (3,)
    module.twice[1, 2](samples[1:], 2)
    assert fetch(tracks["samples"]) == [[1, 4, 6], [], [5]]


def test_a_selection_keeps_the_whole_alive(memory):
    before = live_allocations()
    column = cf.upload(make_tracks(), memory=memory)[:1]["samples"]
    reuse_freed_memory(memory)
    assert fetch(column) == [[1, 2, 3]]
    del column
    assert live_allocations() == before


def test_to_numpy_gives_records(memory):
    records = cf.upload([Point(1, 2.5), Point(3, 4.5)], memory=memory).to_numpy()
    assert records.dtype == np.dtype([("x", "i4"), ("y", "f8")], align=True)
    assert records.tolist() == [(1, 2.5), (3, 4.5)]


def test_to_numpy_refuses_pointers(tracks):
    with raises(cf.Error, "samples"):
        tracks.to_numpy()
    assert tracks["start"].to_numpy()["x"].tolist() == [10, 20, 30]


def test_update_overwrites_a_column_in_place(tracks):
    alias, expected = tracks[:], make_tracks()
    tracks["id"].update([7, 8, 9])
    tracks["samples"].update([[5, 6, 7], [], [8]])
    tracks[1]["start"].update(Point(-1, -2))
    for track, number, samples in zip(expected, [7, 8, 9], [[5, 6, 7], [], [8]], strict=True):
        track.id, track.samples = number, samples
    expected[1].start = Point(-1, -2)
    assert fetch(alias) == plain(expected)


def test_update_overwrites_whole_rows_in_place(memory):
    relays = cf.upload([Relay([1, 2]), Relay([3])], memory=memory)
    values = relays["target"].values
    relays.update([Relay([4, 5]), Relay([6])])
    assert fetch(values) == [4, 5, 6]
    relays.update(cf.Columns(target=cf.Ragged([7, 8, 9], [0, 2, 3])))
    assert fetch(values) == [7, 8, 9]


@pytest.mark.parametrize(
    "rows",
    [[[4, 5]], [[4], [5, 6]], [[4, 5], [6, 7]], [[4, 5], ["six"]]],
    ids=["fewer rows", "same total", "a longer row", "a bad value"],
)
def test_an_update_that_does_not_fit_changes_nothing(memory, rows):
    relays = cf.upload([Relay([1, 2]), Relay([3])], memory=memory)
    with raises(cf.DataError):
        relays.update([Relay(row) for row in rows])
    assert fetch(relays["target"]) == [[1, 2], [3]]


def test_to_copies_everything_between_spaces(module, tracks, host_visible_memory):
    there = tracks.to(memory=host_visible_memory)
    back = there.to(memory="device")
    assert (there.memory, back.memory) == (host_visible_memory, "device")
    module.lengthen.forall(3)(back)
    assert fetch(back) == plain(lengthened_tracks())
    assert fetch(there) == fetch(tracks) == plain(make_tracks())


def test_to_moves_pointers_between_back_ends(module, device, memory):
    on_cpu = cf.upload(make_tracks(), memory=memory).to("cpu")
    assert str(on_cpu.device) == "cpu"
    reuse_freed_memory(memory)
    back = on_cpu.to(device, memory)
    del on_cpu
    module.lengthen.forall(3)(back)
    rows = back.download()
    assert plain(rows) == plain(lengthened_tracks())
    assert rows[1].leader is rows[0]


def test_deepcopy_is_independent(module, tracks):
    duplicate = copy.deepcopy(tracks)
    module.lengthen.forall(3)(tracks)
    assert fetch(duplicate) == plain(make_tracks())


def test_memory_stats_count_each_space(memory):
    allocations = live_allocations()
    before = cf.memory_stats()
    array = cf.zeros(2**20, np.uint8, memory=memory)
    after = cf.memory_stats()
    assert after.allocations == allocations + 1
    assert after.bytes - before.bytes >= array.nbytes == 2**20
    for space in ["device", "managed", "pinned"]:
        added = getattr(after, space).allocations - getattr(before, space).allocations
        assert added == (space == memory)
    del array
    assert (live_allocations(), cf.memory_stats().bytes) == (allocations, before.bytes)


def test_trim_returns_pooled_memory_and_spares_the_rest(tracks, memory):
    cf.zeros(2**26, np.uint8, memory=memory)
    live_allocations()
    cf.trim()
    assert getattr(cf.memory_stats(), memory).pooled_bytes < 2**26
    assert fetch(tracks) == plain(make_tracks())


@pytest.mark.parametrize("count", [0, 1, 3, 4])
@pytest.mark.parametrize("value", [(0, 0, 1), [0, 0, 1], np.array([0, 0, 1])])
def test_update_gives_one_vector_to_every_row(device, count, value):
    rows = cf.zeros(count, np.dtype([("tag", "i1"), ("up", "f4", 3)]))
    rows["up"].update(value)
    assert rows["up"].download().tolist() == [[0, 0, 1]] * count
    grid = cf.zeros((2, count), cf.float3)
    grid.update(value)
    assert grid.download().tolist() == [[[0, 0, 1]] * count] * 2
    with raises(cf.DataError, "[2]"):
        cf.zeros(count, cf.uchar3).update((0, 0, -1))
