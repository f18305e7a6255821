"""A small job on a large structure takes little memory, and touches little of it."""

import copy
import pickle

import numpy as np
import pytest
from data import linked_rows
from data.tracks import Point, Track
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from module.support import fetch, plain, raises
from packing.random_types import records
from packing.test_random_types import typed

import cuferry as cf
from cuferry._data import reach
from cuferry._data.arena import Arena
from cuferry._data.kernels import Job

module = linked_rows.module

COPIES = {
    "to": cf.Array.to,
    "to the CPU": lambda array: array.to("cpu"),
    "deepcopy": copy.deepcopy,
    "upload": cf.upload,
    "pickle": lambda array: pickle.loads(pickle.dumps(array)),
}


def many_tracks(count=5000):
    tracks = [
        Track(i, Point(i, 0), np.arange(i % 90), [Point(1, i)], f"é{i}") for i in range(count)
    ]
    for index in range(0, count, 3):
        tracks[index].leader = tracks[(count - 1 - index) // 3 * 3 + 1]
    return tracks


def small_copy(make_copy, part, most=40_000):
    before = cf.memory_stats().bytes
    copied = make_copy(part)
    assert cf.memory_stats().bytes - before < most
    return copied


@pytest.mark.parametrize("make_copy", COPIES.values(), ids=COPIES)
def test_a_short_slice_is_copied_without_the_rest(device, make_copy):
    tracks = many_tracks()
    array = cf.upload(tracks)
    for part in (np.s_[2000:2010], np.s_[4999:4990:-2], np.s_[77], np.s_[9:9], np.s_[1::501]):
        assert fetch(small_copy(make_copy, array[part])) == plain(tracks[part])
    column = small_copy(make_copy, array["samples"][1:3])
    assert fetch(column.values) == [0, 0, 1]
    assert small_copy(make_copy, array[4000]["name"]).download() == "é4000"
    assert len(pickle.dumps(array[:3])) < 8000


def test_a_strided_slice_of_many_rows(device):
    offsets = np.arange(0, 1_000_001, 50)
    rows = cf.upload(cf.Ragged(np.arange(offsets[-1]), offsets))
    found = small_copy(cf.Array.to, rows[::100], 100_000).download()
    assert np.array_equal(found, np.arange(offsets[-1]).reshape(-1, 50)[::100])


@pytest.mark.parametrize("make_copy", COPIES.values(), ids=COPIES)
def test_a_slice_of_rows_that_borrow_their_values(device, make_copy):
    rows = cf.upload(cf.Ragged(cf.upload(np.arange(500_000)), np.arange(0, 500_001, 2)))
    assert fetch(small_copy(make_copy, rows[10:12])) == [[20, 21], [22, 23]]


def test_sharing_cycles_and_room_survive_in_a_slice(module):
    Line, Bag, Node = (module.types[name] for name in ("Line", "Bag", "Node"))
    lines = cf.upload([Line(np.full(20, i)) for i in range(5000)])
    module.share[1, 1](lines, 1, 4000)
    module.share[1, 1](lines, 2, 4000)
    pair = small_copy(cf.Array.to, lines[1:3])
    pair[0]["values"].update(7)
    assert fetch(pair["values"]) == [[7] * 20] * 2

    bags = small_copy(cf.Array.to, cf.zeros(5000, Bag, capacities={"values": 3, "hits": 1})[5:7])
    module.set_count[1, 1](bags, 0, 3)
    module.push[1, 1](bags, 1, 4)
    assert (fetch(bags["values"]), fetch(bags["hits"])) == ([[0, 0, 0], []], [[], [4]])
    module.set_count[1, 1](bags, 0, 4)
    with raises(cf.CapacityError, "room for 3"):
        bags.download()

    nodes = [Node(value) for value in range(9000)]
    nodes[0].left, nodes[8000].left, nodes[3].left = nodes[8000], nodes[3], nodes[0]
    first, _, third = small_copy(cf.Array.to, cf.upload(nodes)[0:6:2]).download()
    assert (first.left.left.value, third.value) == (3, 4)
    assert first.left.left.left is first


def test_raw_pointers_keep_their_lengths_in_a_slice(module):
    Odd = module.types["Odd"]
    rows = [
        Odd(
            1,
            [i],
            name=f"n{i}",
            bare=[i] * (i % 3),
            rows=2,
            columns=i % 3,
            matrix=[i] * (i % 3 * 2),
        )
        for i in range(3000)
    ]
    array = cf.upload(rows)
    assert fetch(small_copy(cf.Array.to, array[100:2000:301])) == fetch(array)[100:2000:301]


def test_a_slice_has_its_own_pointers_checked(module):
    Bag = module.types["Bag"]
    bags, other = cf.upload([Bag(values=[1])] * 5000), cf.zeros(1, np.int32)
    module.point[1, 1](bags, 3, other)
    module.set_count[1, 1](bags, 4999, 2)
    with raises(cf.DataError, "[3].values", ".keep(other)"):
        bags[2:5].to()
    module.point[1, 1](bags, 3, bags[0]["values"])
    with raises(cf.DataError, "remain"):
        bags[4998:].to().download()


@settings(max_examples=30, phases=[Phase.generate])
@given(record=records(), data=st.data())
def test_slices_of_random_types(device, monkeypatch, record, data):
    monkeypatch.setattr(reach, "SMALLEST_WHOLE", 0)
    rows = data.draw(st.lists(record.values(), min_size=1, max_size=3))
    array = cf.upload([copy.deepcopy(row) for row in rows * 12])
    part = array[data.draw(st.integers(0, 5)) :: data.draw(st.integers(1, 7))][:2]
    assert typed(part.to().download()) == typed(part.download())


@pytest.fixture
def waits(monkeypatch):
    """The arenas that are waited for, which are those whose contents are looked at."""
    found, wait = [], Arena.wait

    def noting(arena, near=None, *, through_pointers=True):
        found.extend((near or arena.closure()) if through_pointers else [arena])
        wait(arena, near, through_pointers=through_pointers)

    monkeypatch.setattr(Arena, "wait", noting)
    return found


def test_one_row_of_a_long_vector_is_read_alone(device, waits):
    tracks, vector = many_tracks(300), cf.Vector(Track)
    for track in tracks:
        vector.append(track)
    waits.clear()
    for index in (0, 150, 299):
        assert fetch(vector[index]) == plain(tracks[index])
        assert vector[index]["name"].download() == f"é{index}"
        assert fetch(vector[index]["start"]) == {"x": index, "y": 0}
        vector[index].update(tracks[index])
        for make_copy in (*COPIES.values(), cf.Array.compact):
            assert fetch(make_copy(vector[index])) == plain(tracks[index])
    assert len(set(waits)) < 100


def test_one_of_many_kept_arrays_is_read_alone(module, waits):
    bags = cf.upload([module.types["Bag"](values=[0])] * 200)
    for row in range(200):
        values = cf.upload([row], np.int32)
        module.point[1, 1](bags.keep(values), row, values)
        waits.clear()
        assert fetch(bags[row]["values"]) == [row]
        assert len(set(waits)) < 40


def test_links_beyond_the_nearest_arrays_are_still_followed(module):
    Node, vector = module.types["Node"], cf.Vector(module.types["Node"], 101)
    for value in range(100):
        vector.append(Node(value, Node(-value)))
    vector.append(Node(100, vector[7]))
    assert vector[100].download().left.left.value == -7


def test_keeping_more_does_not_rebuild_what_is_kept(device):
    holder = cf.zeros(1, list[int])
    kept = holder._selection.arena.kept
    for _ in range(100):
        holder.keep(cf.zeros(1, int))
    assert holder._selection.arena.kept is kept
    assert len(kept) == 100


def test_a_take_from_appended_rows_looks_only_at_their_pools(device, monkeypatch):
    vector, seen = cf.Vector(list[int]), set()
    for i in range(200):
        vector.append([i] * (i % 3))
    monkeypatch.setattr(Arena, "refresh", lambda arena: seen.add(arena))
    assert fetch(vector.take([5, -1, 3, 5])) == [[5, 5], [199], [], [5, 5]]
    assert len(seen) < 10


def test_a_take_of_bare_pointers_sends_only_their_lengths(device, monkeypatch):
    Bare = cf.Module("struct Bare { int tag; int* p; };").types["Bare"]
    offsets = np.cumsum(np.arange(20_001) % 3)
    rows = cf.upload(cf.Columns(p=cf.Ragged(np.arange(offsets[-1]), offsets)), Bare)
    sizes, put = [], Job.put
    monkeypatch.setattr(Job, "put", lambda job, table: sizes.append(len(table)) or put(job, table))
    monkeypatch.setattr("cuferry._data.taking.pack_rows", None)  # the host's way
    chosen = [19_999, 0, 2, 7]
    expected = [list(range(*offsets[i : i + 2])) for i in chosen]
    assert fetch(rows.take(chosen)["p"]) == expected
    assert fetch(rows[7:9].compact()["p"]) == [expected[-1], []]
    assert max(sizes) < 10
