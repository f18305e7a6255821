"""Whatever a kernel or a view writes into an arena, reading it gives an error or what is there."""

import ctypes

import pytest
from robustness.fuzzing import fuzz
from robustness.items import FORMATS, ITEM, Memory, assert_same, items_module, make_items, raw

import cuferry as cf
from cuferry._data import kernels

EXTREMES = [0, 1, 2, 3, 255, 2**31, 2**32, 2**47, 2**61, 2**62, 2**63 - 1, 2**63, -1, -8]


def scribble(random, memory, store):
    """Mostly near misses, since a random word is nearly always refused at once."""
    _, start, stop = random.choice(memory.pools)
    if random.random() < 0.9:
        address = random.choice(memory.items) + random.randrange(0, ITEM.size, 8)
    else:
        address = random.randrange(start, stop - 7, 8)
    old = ctypes.c_uint64.from_address(address).value
    nearest = max(item for item in memory.items if item <= address)
    column = (address - nearest) % ITEM.size
    word = random.choice(
        [
            random.choice(EXTREMES),
            random.randrange(8),
            random.getrandbits(64),
            old ^ 1 << random.randrange(64),
            old + random.choice([-1, 1]) * random.choice([1, 2, 4, 8, 16, ITEM.size]),
            random.choice([start, stop]) + random.choice([0, 0, 0, -8, -1, 1, 8]),
            random.choice(memory.items),
            ctypes.c_uint64.from_address(random.choice(memory.items) + column).value,
            id(memory),  # host memory that is not the array's
        ]
    )
    store(address, word % 2**64)


def download(random, array, memory, graph):
    try:
        rows = array.download()
    except cf.Error:
        assert graph is None or not memory.tidy
        raise
    assert graph is not None
    assert_same(rows, memory.rows, graph)


def download_column(random, array, memory, graph):
    name = random.choice(list(FORMATS))
    found = array[name].download()
    assert list(map(raw, found)) == [memory.member(row, name) for row in memory.rows]


def flat_values(random, array, memory, graph):
    name = random.choice(["samples", "counted", "grown", "bare"])
    found = array[name].values.download().tobytes()
    assert found == b"".join(memory.member(row, name) or b"" for row in memory.rows)


def view(random, array, memory, graph):
    index, name = random.randrange(3), random.choice(["tag", *FORMATS])
    item, address = array.view()[index], memory.rows[index]
    for _ in range(2):
        if item.link is not None and random.random() < 0.5:
            item, address = item.link, memory.member(address, "link")
        elif item.children:
            item, address = item.children[-1], memory.member(address, "children")[-1]
    found, expected = raw(getattr(item, name)), memory.member(address, name)
    assert found == expected or not (found or expected)


def update(random, array, memory, graph):
    before, gaps = memory.snapshot(), memory.between_pools()
    own = graph is not None and memory.tidy and random.random() < 0.5
    value = array.download() if own else make_items(items_module(str(array.device)))
    for row in value:
        row.tag = 77
    try:
        array.update(value)
    except cf.Error:
        assert memory.snapshot() == before
        raise
    assert memory.between_pools() == gaps
    if own:
        assert_same(value, memory.rows, memory.graph())


def compact(random, array, memory, graph):
    rows = array.compact().download()
    assert graph is not None
    assert_same(rows, memory.rows, graph)


def take(random, array, memory, graph):
    rows = array.take([0, 1, 2]).download()
    assert graph is not None
    assert_same(rows, memory.rows, graph)


def move(random, array, memory, graph):
    copy = array.to(memory=random.choice(["device", "pinned"]))
    ctypes.memset(memory.start, 0xEE, memory.stop - memory.start)
    rows = copy.download()
    if memory.tidy:  # numbers that are really pointers change when those are shifted
        assert graph is not None
        assert_same(rows, memory.rows, graph)


USES = [download, download_column, flat_values, view, update, compact, move]


@pytest.mark.parametrize("by_kernels", [False, True])
def test_a_scribbled_arena_gives_an_error_or_what_it_holds(device, seeds, by_kernels, monkeypatch):
    uses = [compact, take, move] if by_kernels else USES
    if by_kernels:
        monkeypatch.setattr(kernels, "SMALL_BYTES", 0)
    module = items_module(device)
    rows = make_items(module)

    def case(random):
        array = cf.upload(rows, memory="pinned")
        memory = Memory(array)

        def from_kernel(address, word):
            module.store[1, 1](array, address - memory.start, word)
            cf.synchronize()

        def from_host(address, word):
            ctypes.c_uint64.from_address(address).value = word

        for _ in range(random.choice([1, 1, 2, 4])):
            scribble(random, memory, random.choice([from_kernel, from_host]))
        use = random.choice(uses)
        try:
            use(random, array, memory, memory.graph())
        except (cf.DataError, cf.CapacityError):
            return use, "refused"
        return use, "right"

    assert len(fuzz(seeds(2000), case)) == 2 * len(uses)


@pytest.mark.parametrize("use", USES)
def test_an_undamaged_arena_passes_each_check(device, use):
    array = cf.upload(make_items(items_module(device)), memory="pinned")
    memory = Memory(array)
    assert len(graph := memory.graph()) == 6
    assert fuzz(range(1), lambda random: use(random, array, memory, graph))
