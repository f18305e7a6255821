"""A Module's kernels are checked for unwritten spare room, and for races between streams."""

import copy
import functools
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import cuferry as cf

SOURCE = Path(__file__).with_name("module_checks.cu")
pytestmark = pytest.mark.filterwarnings("error::cuferry.KernelWarning")


def load(check):
    return cf.Module.from_file(SOURCE, check=check)


compiled = functools.cache(load)


@pytest.fixture
def module():
    cf.synchronize()
    return compiled("strict")


@pytest.fixture
def streams():
    return cf.Stream(), cf.Stream()


def peek(kernel, *arguments):
    """The value that it reads, or None if that is reported as unwritten."""
    out = cf.zeros(1, np.int32)
    try:
        kernel[1, 1](*arguments, out)
    except cf.KernelError as error:
        if "which nothing has written [uninitialised]" not in str(error):
            raise
        return None
    return int(out.download()[0])


def room(module, vector):
    return [peek(module.peek, vector, index) for index in range(vector.capacity)]


def room_of_row(module, rows, row, capacity=3):
    return [peek(module.peek_row, rows, row, index) for index in range(capacity)]


@pytest.mark.parametrize("space", ["device", "pinned", "managed"])
def test_a_vectors_room_is_unwritten_until_someone_appends(module, space):
    vector = cf.Vector(np.int32, capacity=3, memory=space)
    assert room(module, vector) == [None] * 3
    vector.append(0)
    module.push[1, 1](vector)
    assert room(module, vector) == [0, 9, None]
    vector.reserve(4)
    assert room(module, vector) == [0, 9, None, None]
    vector.extend(cf.upload(np.int32([1, 2, 3])))
    for same in vector, copy.deepcopy(vector), pickle.loads(pickle.dumps(vector)):
        assert room(module, same) == [0, 9, 1, 2, 3, None, None, None]
    vector.clear()
    vector.extend(np.int32([5]))
    assert room(module, vector) == [5, *[None] * 7]


def test_a_warning_comes_once_for_each_place():
    module, vector, out = load(True), cf.Vector(np.int32, capacity=2), cf.zeros(1, np.int32)
    with pytest.warns(cf.KernelWarning, match=r"checks.cu:\d+: peek.*a Vector's elem") as caught:
        module.peek[1, 1](vector, 1, out)
    module.peek[1, 1](vector, 0, out)
    assert len(caught) == 1


@pytest.mark.parametrize("separate", [False, True])
@pytest.mark.parametrize("count", [2, 5000], ids=["copied by the host", "copied by kernels"])
def test_a_members_spare_capacity_is_followed_through_copies(module, count, separate):
    given = [{"values": [1]}, {"values": []}] * (count // 2)
    options = {"capacities": {"values": 3}, "separate": separate and count == 2}
    rows = cf.upload(given, module.types["Row"], **options)
    module.push_row[1, 1](rows, 0)
    module.scribble_row[1, 1](rows, 1, 2)
    for same in rows, rows.to(), rows.to(memory="pinned"), rows[:2].to(), copy.deepcopy(rows):
        assert room_of_row(module, same, 0) == [1, 9, None]
        assert room_of_row(module, same, 1) == [None, None, 8]
    assert room_of_row(module, rows.take([0]), 0, 2) == [1, 9]


def test_spare_room_for_pointers_is_followed_too(module):
    tree = cf.upload([{"branches": [[1, 2]]}], module.types["Tree"], capacities={"branches": 2})
    assert [peek(module.peek_tree, tree.to(), index) for index in (0, 1)] == [2, None]


@pytest.mark.parametrize("place", [np.asarray, cf.upload])
def test_zeros_writes_only_the_elements(module, place):
    lengths = {"values": place(np.ones(9000, np.int64))}
    rows = cf.zeros(9000, module.types["Row"], lengths=lengths, capacities={"values": 3})
    assert room_of_row(module, rows, 8999) == [0, None, None]


@pytest.mark.parametrize(
    "fill",
    [
        lambda rows: rows.view()[0].values.fill(0),
        lambda rows: np.from_dlpack(rows["values"][0]).fill(0),
        lambda rows: rows["values"][0].update([0, 0, 0]),
    ],
    ids=["view", "export", "update"],
)
def test_the_host_may_fill_what_a_kernel_has_left_unwritten(module, fill):
    rows = cf.zeros(1, module.types["Row"], capacities={"values": 3}, memory="pinned")
    module.widen_row[1, 1](rows)
    assert room_of_row(module, rows, 0) == [None] * 3
    fill(rows)
    assert room_of_row(module, rows, 0) == [0] * 3


def test_a_module_with_no_checks_may_write_too(module):
    vector, unchecked = cf.Vector(np.int32, capacity=1), compiled(False)
    unchecked.push[1, 1](vector)
    assert room(module, vector) == [9]
    place = cf.zeros(1, np.uint64)
    module.allocate[1, 1]()
    assert peek(module.get_remembered) is None
    module.share_remembered[1, 1](place)
    unchecked.set_remembered[1, 1](place)
    assert peek(module.get_remembered) == 4


def test_two_streams_race_on_a_variable(streams):
    module, out = load(True), cf.zeros(1, np.int32)
    line = inspect.currentframe().f_lineno

    def race():
        for _ in range(3):
            module.set_total[1, 1, 0, streams[0]](3)
            module.get_total[1, 1, 0, streams[1]](out)

    with pytest.warns(cf.KernelWarning) as caught:
        race()
    [warning] = caught
    assert str(warning.message).splitlines()[:2] == [
        f"{__file__}:{line + 5}: kernel `get_total` reads 4 bytes at the start of the device "
        "variable `total` (4 bytes), which `set_total` may still be writing [stream-race].",
        f"  {__file__}:{line + 4}: that work was started here",
    ]
    assert out.download() == [3]


def races():
    return pytest.raises(cf.KernelError, match=r"\[stream-race\]")


def test_the_default_stream_does_not_wait_for_others(module, streams):
    module.set_total[1, 1, 0, streams[0]](1)
    with races():
        module.set_total[1, 1](2)


def test_a_replay_is_ordered_as_its_launches_are(module, streams):
    with cf.capture(streams[0]) as graph:
        module.set_total[1, 1](1)
    graph.replay()
    graph.replay()
    with races():
        graph.replay(streams[1])


class Foreign:
    def __init__(self, stream):
        self.__cuda_stream__ = stream.__cuda_stream__


@pytest.mark.parametrize(
    "order",
    [
        lambda module, first, second, out: cf.Event().record(first).wait(second),
        lambda module, first, second, out: cf.Event().record(first).synchronize(),
        lambda module, first, second, out: cf.Event().record(first).query(),
        lambda module, first, second, out: cf.Event().record(Foreign(first)).wait(second),
        lambda module, first, second, out: first.synchronize(),
        lambda module, first, second, out: cf.synchronize(),
        lambda module, first, second, out: module.globals["total"],
        lambda module, first, second, out: out.download(),
        lambda module, first, second, out: np.from_dlpack(out),
        lambda module, first, second, out: module.increment[1, 1, 0, second](out),
    ],
)
def test_each_way_to_order_two_streams(module, streams, order):
    out = cf.zeros(1, np.int32)
    module.get_total[1, 1, 0, streams[0]](out)
    order(module, *streams, out)
    module.set_total[1, 1, 0, streams[1]](6)
    assert module.globals["total"] == 6


def test_an_event_covers_only_earlier_work(module, streams):
    event = cf.Event().record(streams[0])
    module.set_total[1, 1, 0, streams[0]](1)
    event.wait(streams[1])
    with races():
        module.set_total[1, 1, 0, streams[1]](2)


def test_arrays_and_atomics_need_no_events(module, streams):
    module.globals["total"] = 0
    for turn in range(100):  # enough for addresses to be used again
        values = cf.zeros(1 << 16, np.int32, stream=streams[turn % 2])
        for stream in (*streams, None):
            module.increment[1, 4, 0, stream](values)
            module.count[1, 1, 0, stream]()
        values[:1].update([7])
        kept = values[:4].to()
        module.increment[1, 4, 0, streams[0]](values)
    assert (kept.download().tolist(), module.globals["total"]) == ([7, 3, 3, 3], 300)


@pytest.mark.usefixtures("streams")
def test_our_own_copies_are_never_reported():
    column = cf.upload(np.arange(6).reshape(3, 2))[:, 1]
    assert pickle.loads(pickle.dumps(column)).download().tolist() == [1, 3, 5]


def test_const_that_is_cast_away_races(module, streams):
    values = cf.zeros(4, np.int32)
    module.increment_const[1, 4, 0, streams[0]](values)
    with races():
        module.increment_const[1, 4, 0, streams[1]](values)


@pytest.mark.parametrize(
    "use",
    [
        lambda module, values: values.download(),
        lambda module, values: values.update([1, 2, 3, 4]),
        lambda module, values: values.to(),
        lambda module, values: module.increment[1, 4](values),
    ],
    ids=["download", "update", "to", "launch"],
)
def test_a_stored_pointer_is_ordered_only_with_keep(streams, use):
    module, values = load("strict"), cf.zeros(4, np.int32)
    module.remember[1, 1, 0, streams[0]](values)
    streams[0].synchronize()
    module.increment_remembered[1, 4, 0, streams[0]]()
    with races():
        use(module, values)
    cf.synchronize()
    module.globals.keep(values)
    module.increment_remembered[1, 4, 0, streams[0]]()
    use(module, values)


def test_streams_may_share_structs_but_not_their_members(module, streams):
    pairs = cf.zeros(500, module.types["Pair"])
    for _ in range(20):
        module.set_members[1, 500, 0, streams[0]](pairs, 0, 0)
        module.set_members[1, 500, 0, streams[1]](pairs, 1, 1)
    with pytest.raises(cf.KernelError, match="writes 4 bytes at offset 3,992 of"):
        module.set_members[1, 500, 0, streams[1]](pairs, 1, 0)


@pytest.mark.parametrize("check", ["strict", False])
@pytest.mark.parametrize("handle", [0, 1])
def test_a_module_can_have_no_texture(check, handle):
    with pytest.raises(cf.KernelError, match="textures only in whole programs") as caught:
        compiled(check).sample[1, 1](handle, cf.zeros(1, np.float32))
    assert str(caught.value).startswith(f"{SOURCE}:")
