"""Lists long enough for threads to share the walk."""

import hashlib
import json
import pickle
import sys
import weakref
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated

import numpy as np
import pytest
from numpy.typing import NDArray

import cuferry as cf

ROWS = 70_000  # more than one batch
EDGES = [1, 1023, 1024, 2048, 4095, 8191, 8192, 40_000, 65_535, 65_536]  # of shares and batches


@dataclass
class Row:
    number: int
    weight: float
    name: str
    samples: NDArray[np.int32]
    extra: int | None


@dataclass
class Node:
    value: int
    left: "Node | None" = None
    right: "Node | None" = None


class Computed(Row):
    weight = property(lambda self: self.number / 4, lambda self, _: None)


def fields(i):
    return {
        "number": i if i % 1000 else np.int16(i // 1000),
        "weight": (i if i % 1000 else i // 1000) / 4,
        "name": f"row {i}" * (i % 3) + "é" * (i % 7 == 0),
        "samples": np.arange(i % 5, dtype=np.int32 if i % 11 else ">i2"),
        "extra": None if i % 2 else i,
    }


def plain(row):
    return {**row, "samples": list(row["samples"])}


KINDS = {
    "instances": lambda i: Row(**fields(i)),
    "dicts": fields,
    "parsed keys": lambda i: {json.loads(f'"{k}"'): v for k, v in fields(i).items()},
    "mixed": lambda i: [Row, dict, SimpleNamespace, Computed][i % 4](**fields(i)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_row_arrives(device, kind):
    rows = cf.upload([KINDS[kind](i) for i in range(ROWS)], Row).download()
    assert [plain(vars(row)) for row in rows] == [plain(fields(i)) for i in range(ROWS)]


@pytest.mark.parametrize("last", [1, "wrong"])
def test_shared_objects_keep_their_reference_counts(last):
    name, samples = "".join(["sha", "red"]), np.arange(3, dtype=np.int32)
    row = Row(1, 2.0, name, samples, 2**40)
    rows = [row] * ROWS + [Row(1, 2.0, name, samples, last)]
    before = list(map(sys.getrefcount, (name, samples, row)))
    if last == "wrong":
        with pytest.raises(cf.DataError, match=rf"\[{ROWS}\]\.extra"):
            cf.upload(rows)
    else:
        cf.upload(rows)
    assert list(map(sys.getrefcount, (name, samples, row))) == before


def test_objects_that_only_the_upload_held_are_freed():
    freed = []

    def rows():
        for i in range(ROWS):
            array = np.full(2, i, np.int32)
            weakref.finalize(array, freed.append, i)
            yield array

    uploaded = cf.upload(rows(), NDArray[np.int32])
    assert sorted(freed) == list(range(ROWS))
    assert uploaded.values.download().tolist() == np.repeat(np.arange(ROWS), 2).tolist()


def test_a_shared_object_that_only_the_upload_held_is_freed():
    freed = []

    def rows():
        for i in range(7):
            array = np.full(2, i, np.int32)
            weakref.finalize(array, freed.append, i)
            yield from [array] * (ROWS // 7)

    uploaded = cf.upload(rows(), NDArray[np.int32])
    assert sorted(freed) == list(range(7))
    assert np.array_equal(uploaded.values.download(), np.repeat(np.arange(7), 2 * ROWS // 7))


@pytest.mark.parametrize("edge", EDGES)
def test_one_unusual_row_among_like_ones_arrives(device, edge):
    rows = [Row(i, i / 2, f"é{i}", np.arange(i % 3, dtype=np.int32), i) for i in range(ROWS)]
    rows[edge] = SimpleNamespace(
        number=np.int8(5), weight=3, name="€" * 2000, samples=[7, 8], extra=None
    )
    found = cf.upload(rows).download()
    assert [plain(vars(row)) for row in found] == [plain(vars(row)) for row in rows]


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize(
    ("dtype", "right", "wrong", "path"),
    [
        (np.int8, 1, 300, ""),
        (str, "é", "\ud800", ""),
        (list[np.int8], [1, 2], [1, 300], r"\[1\]"),
    ],
)
def test_the_first_wrong_row_is_named(edge, dtype, right, wrong, path):
    rows = [right] * ROWS
    rows[edge] = rows[edge + 1500] = rows[-1] = wrong
    with pytest.raises(cf.DataError, match=rf"^\[{edge}\]{path}: "):
        cf.upload(rows, dtype)


def test_text_of_every_width_becomes_utf8(device):
    codes = [*range(1, 0xD800, 7), 0x7F, 0x80, 0x7FF, 0x800, 0xFFFF, 0x10000, 0x10FFFF, 0]
    texts = ["", *(chr(code) * (code % 9) + "a" + chr(code) for code in codes)]
    texts += [letter * count for letter in "é€😀" for count in [1023, 1024, 1025] * 300]
    assert cf.upload(texts, str).download() == texts  # several pieces, cut within characters


def test_lists_of_numbers_arrive_whatever_their_items_are(device):
    rows = [[i, 0.5, True][: i % 4] for i in range(ROWS)]
    for edge in EDGES:
        rows[edge] = [1, np.float32(2.5), 2**70]
    assert cf.upload(rows, list[float]).download() == rows


COUNTED = "struct Counted { int n; int* p; int* bare; }; __global__ void k(Counted*) {}"


@pytest.mark.parametrize("form", [list, np.array])
def test_lengths_are_filled_in_checked_and_remembered(device, form):
    counted = cf.Module(COUNTED, lengths={"Counted.p": "n"}).types["Counted"]
    lists = [[i] * (i % 3) for i in range(ROWS)]
    rows = [counted(p=form([*items, 1]), bare=form([1, *items])[1:]) for items in lists]
    for row in rows[20_000:50_000]:
        row.n = len(row.p)
    found = cf.upload(rows).download()
    assert [(row.n, list(row.p), list(row.bare)) for row in found] == [
        (len(items) + 1, [*items, 1], items) for items in lists
    ]
    rows[30_000].n = rows[32_000].n = 9
    with pytest.raises(cf.DataError, match=r"^\[30000\]\.p: "):
        cf.upload(rows)


@dataclass(eq=False)
class Leaf:
    value: int


@dataclass(eq=False)
class Fork:
    value: int
    leaf: Leaf | None
    left: "Fork | None"
    right: "Fork | None"


def forks():
    """A tree whose nodes share a few leaves of another type, with links back at the bottom."""
    leaves = [Leaf(i) for i in range(5000)]
    nodes = [Fork(i, leaves[i * i % 5000] if i % 5 else None, None, None) for i in range(ROWS)]
    for i, node in enumerate(nodes):
        node.left, node.right = nodes[(2 * i + 1) % ROWS], nodes[(2 * i + 2) % ROWS // (1 + i % 2)]
    return nodes


def test_objects_that_one_batch_refers_to_often_are_stored_once(device):
    nodes = forks()
    pairs, partners = [(nodes[0], cf.upload(nodes[0]).download())], {}
    for given, found in pairs:
        if given is None or given in partners:
            assert found is partners.get(given)
            continue
        partners[given] = found
        assert found.value == given.value
        if isinstance(given, Fork):
            pairs += [(getattr(given, n), getattr(found, n)) for n in ["leaf", "left", "right"]]
    assert len(set(partners.values())) == len(partners) > 20_000


def test_the_layout_does_not_depend_on_which_thread_is_first():
    root = forks()[0]

    def arena():
        image = pickle.dumps(cf.upload(root))
        return hashlib.sha256(image).digest()

    assert len({arena() for _ in range(10)}) == 1


@dataclass(eq=False)
class Bag:
    items: Annotated[NDArray[np.int32], cf.Capacity(1)]


@dataclass
class Pair:
    first: cf.Ref[Bag]
    second: cf.Ref[Bag]


def test_a_shared_object_is_visited_at_its_first_mention():
    bags = [Bag([i]) for i in range(5)]
    bags[1].items = ["wrong"]
    pairs = [Pair(bags[a], bags[b]) for a, b in [(0, 1), (2, 3), (1, 4)]]
    with pytest.raises(cf.DataError, match=r"^\[0\]\.second\.items"):
        cf.upload(pairs, cf.Ref[Pair])


def test_capacities_reach_the_same_objects_on_any_number_of_threads(device, monkeypatch):
    module = cf.Module(
        """__global__ void read(const Pair* pairs, int* rooms) {
            rooms[blockIdx.x] = pairs[blockIdx.x].second->items.capacity();
        }""",
        types=[Pair],
    )
    pairs = [Pair(Bag([]), Bag([])) for _ in range(10_000)]
    wanted, found = np.arange(2 * len(pairs)) % 251 + 1, []
    for threads in ["1", "2", "16"]:
        monkeypatch.setenv("CUFERRY_THREADS", threads)
        rooms = cf.zeros(len(pairs), np.int32)
        module.read[len(pairs), 1](cf.upload(pairs, capacities={"first.items": wanted}), rooms)
        found.append(rooms.download().tolist())
    assert found[0] == found[1] == found[2]
    assert set(found[0]) == set(wanted)


def test_a_wide_graph_keeps_its_shape(device):
    nodes = [Node(i) for i in range(ROWS)]
    for i, node in enumerate(nodes):
        node.left, node.right = nodes[(2 * i + 1) % ROWS], nodes[(2 * i + 2) % ROWS]
    found, waiting = {}, [cf.upload(nodes[0]).download()]
    while waiting:
        node = waiting.pop()
        if node.value not in found:
            found[node.value] = node
            waiting += [node.left, node.right]
    assert len(found) == ROWS
    for i, node in found.items():
        assert node.left is found[(2 * i + 1) % ROWS]
        assert node.right is found[(2 * i + 2) % ROWS]


def test_the_first_wrong_key_is_named():
    rows = [{"number": i} for i in range(ROWS)]
    rows[40_000]["nmber"] = rows[41_000]["other"] = 1
    with pytest.raises(cf.DataError, match=r"\[40000\]: Row has no field `nmber`"):
        cf.upload(rows, Row)


@dataclass(eq=False)
class Branch:
    value: int
    children: "list[Branch]"
    link: "Branch | None" = None


def test_references_follow_objects_that_later_turn_up_by_value(device):
    random = np.random.default_rng(1)
    branches = [Branch(i, []) for i in range(ROWS)]
    for i, target in enumerate(random.integers(ROWS, size=ROWS)):
        branches[i].link = branches[target]
        if i % 3:
            branches[random.integers(i)].children.append(branches[i])
    rows = [Branch(-1, [], branches[i]) for i in random.permutation(ROWS)]
    found = {row.link.value: row.link for row in cf.upload(rows).download()}
    for branch in branches:
        assert found[branch.value].link is found[branch.link.value]
        assert found[branch.value].children == [found[child.value] for child in branch.children]


def test_a_cycle_by_value_in_the_last_batch_is_found():
    rows = [Branch(i, [Branch(i, [])]) for i in range(ROWS)]
    rows[-1].children[0].children = [rows[-1]]
    with pytest.raises(cf.DataError, match=rf"\[{ROWS - 1}\]\.children.*within itself"):
        cf.upload(rows)


def test_bit_fields_and_unions_are_settled_for_each_row(device):
    source = "struct Bits { int small : 3; unsigned n : 5; union { int i; float f; }; float* p; };"
    bits = cf.Module(source + "__global__ void k(Bits*) {}", lengths={"Bits.p": "n"}).types["Bits"]
    rows = [{"small": i % 8 - 4, "p": [1] * (i % 4), "if"[i % 2]: i} for i in range(ROWS)]
    found = cf.upload(rows, bits).download()
    assert [(row.small, row.n, row.f if i % 2 else row.i) for i, row in enumerate(found)] == [
        (i % 8 - 4, i % 4, i) for i in range(ROWS)
    ]
    rows[40_000]["p"] = [1] * 32
    with pytest.raises(cf.DataError, match=r"\[40000\]\.p: its 32 elements.*`unsigned int : 5`"):
        cf.upload(rows, bits)


def test_a_wrong_number_in_the_middle_of_a_long_transfer_is_named(device):
    numbers = np.arange(20_000_000)
    numbers[12_345_678] = 2**40
    with pytest.raises(cf.DataError, match=r"^\[12345678\]: "):
        cf.upload(numbers, np.int32)
