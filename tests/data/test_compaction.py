"""Copies that kernels make hold what the host's would, and refuse what it would."""

import numpy as np
import pytest
from data import linked_rows, tracks
from data.tracks import lengthened_tracks, make_tracks
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from module.support import fetch, live_allocations, plain, raises, reuse_freed_memory
from packing.random_types import records
from packing.test_random_types import typed

import cuferry as cf
from cuferry._data import adjacency, following, zeros

module, track_kernels = linked_rows.module, tracks.module
by_kernels, only_kernels = linked_rows.by_kernels, linked_rows.only_kernels
pytestmark = pytest.mark.usefixtures("by_kernels")

COPIES = {
    "compact": lambda array: array.compact(),
    "take": lambda array: array.take(np.arange(len(array))),
    "mask": lambda array: array[np.ones(len(array), bool)],
}
each_copy = pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)


@settings(max_examples=30, phases=[Phase.generate])
@given(record=records(), data=st.data())
def test_random_types(device, only_kernels, record, data):
    rows = data.draw(st.lists(record.values(), min_size=1, max_size=4))
    indices = data.draw(st.lists(st.integers(0, len(rows) - 1), max_size=5))
    array = cf.upload(rows, separate=data.draw(st.booleans()))
    expected = typed(array.download())
    copies = array.compact(), array.to(), array.take(indices), array["m0"][::-1].compact()
    column = typed(array["m0"][::-1].download())
    del array
    reuse_freed_memory()
    found = [typed(copy.download()) for copy in copies]
    assert found == [expected, expected, [expected[i] for i in indices], column]


def odd_rows(module):
    Odd = module.types["Odd"]
    return [
        Odd(1, [1, 2], name="né", bare=[0.5], rows=2, columns=3, matrix=np.arange(6)),
        Odd(2),
        Odd(3, [], name="", bare=[], rows=0, columns=5, matrix=[]),
        Odd(4, [7], name="last", bare=[1.5, 2.5], rows=1, columns=1, matrix=[9]),
    ]


@each_copy
def test_raw_pointers_of_every_kind_in_a_packed_struct(module, only_kernels, copy):
    rows = cf.upload(odd_rows(module))
    assert fetch(copy(copy(rows[::-1]))) == fetch(rows)[::-1]
    assert fetch(copy(rows["name"])) == ["né", None, "", "last"]
    assert fetch(copy(rows["bare"])) == [[0.5], None, [], [1.5, 2.5]]
    assert fetch(copy(rows[::3]["matrix"]).offsets) == [0, 6, 7]


@each_copy
def test_a_counted_column_with_nulls(module, copy):
    assert fetch(copy(cf.upload(odd_rows(module))["counted"])) == [[1, 2], None, [], [7]]


@each_copy
def test_a_kernel_can_use_the_copy(track_kernels, only_kernels, copy):
    found = copy(cf.upload(make_tracks()))
    track_kernels.lengthen.forall(3)(found)
    assert fetch(found) == plain(lengthened_tracks())


def test_spare_room_goes(module, only_kernels):
    Bag = module.types["Bag"]
    bags = cf.upload([Bag(values=[1]), Bag(values=[2, 3])], capacities={"values": 9, "hits": 9})
    module.set_count[1, 1](bags, 0, 3)
    module.push[1, 1](bags, 1, 5)
    packed = bags.compact()
    assert (fetch(packed["values"].values), fetch(packed["hits"])) == ([1, 0, 0, 2, 3], [[], [5]])
    module.push[1, 1](packed, 1, 6)
    with raises(cf.CapacityError, "room for 1"):
        packed.download()


def test_links_lead_to_the_chosen_rows_or_to_one_copy(module, only_kernels):
    Node = module.types["Node"]
    nodes = [Node(value) for value in range(5)]
    for node in nodes:
        node.left, node.right = nodes[(node.value + 1) % 5], nodes[4]
    taken = cf.upload(nodes).take([3, 1, 3])
    three, one, again = taken.download()
    four = three.left
    assert [node.value for node in (three, one, again, four, four.left)] == [3, 1, 3, 4, 0]
    assert one.left.left is three is not again
    assert four.left.left is one
    assert one.right is again.right is four.right is four
    assert taken.nbytes == 6 * 24


@each_copy
def test_a_wide_graph(module, only_kernels, copy):
    Node, random = module.types["Node"], np.random.default_rng(0)
    nodes, links = [Node(value) for value in range(20_000)], random.integers(0, 20_000, (20_000, 2))
    for node, (left, right) in zip(nodes, links.tolist(), strict=True):
        node.left, node.right = nodes[left], nodes[right]
    order = copy(cf.upload(nodes)[:3]).download()
    seen = {node.value: node for node in order}
    for node in order:
        assert [node.left.value, node.right.value] == links[node.value].tolist()
        for other in (node.left, node.right):
            if other.value not in seen:
                order.append(other)
            assert seen.setdefault(other.value, other) is other
    assert len(order) > 15_000


@each_copy
def test_pointers_into_a_sequence_follow_it(module, only_kernels, copy):
    Mesh, Face, Vertex = (module.types[name] for name in ("Mesh", "Face", "Vertex"))
    corners = [Vertex([i, 0, 0]) for i in range(4)]
    faces = [Face(corners[:3]), Face(corners[:0:-1])]
    (mesh,) = copy(cf.upload([Mesh(), Mesh(faces, corners)])[1:]).download()
    indices = {id(vertex): index for index, vertex in enumerate(mesh.vertices)}
    assert [[indices[id(c)] for c in face.corners] for face in mesh.faces] == [[0, 1, 2], [3, 2, 1]]


@each_copy
def test_a_tree_of_sequences(module, only_kernels, copy):
    Tree = module.types["Tree"]
    trees = [Tree(1, [Tree(2, [Tree(3, [])]), Tree(4, [])]), Tree(5, [Tree(6, [])])]
    found = copy(cf.upload(trees)[::-1])
    assert fetch(found) == plain(trees[::-1])
    assert fetch(found["children"].values["value"]) == [6, 2, 4]


def test_a_row_may_be_taken_twice_whatever_it_holds(module):
    Tree = module.types["Tree"]
    tree = Tree(1, [Tree(2, [Tree(3, [])])])
    assert fetch(cf.upload([tree]).take([0, 0])) == plain([tree, tree])


@each_copy
def test_a_sequence_that_holds_itself_has_no_compact_form(module, copy):
    Tree = module.types["Tree"]
    trees = cf.upload([Tree(1, [Tree(2, [])])])
    module.adopt_itself[1, 1](trees)
    with raises(cf.DataError, "lies within itself"):
        copy(trees)


def test_a_list_deeper_than_kernels_go(module):
    nodes = cf.zeros(5000, module.types["Node"])
    module.chain[1, 1](nodes, 5000)
    node, tail, again = nodes.take([0, 4000, 4000]).download()
    for value in range(4000):
        assert node.value == value
        node = node.left
    assert node is tail is not again
    assert again.left is tail.left
    assert nodes["left"].take([1]).download()[0].left.value == 3


@pytest.mark.parametrize("copy", [*COPIES.values(), cf.Array.to], ids=[*COPIES, "to"])
def test_a_stray_pointer_is_an_error_that_leaks_nothing(module, copy):
    Bag = module.types["Bag"]
    bags, other = cf.upload([Bag(values=[1]), Bag(values=[2])]), cf.upload([8], np.int32)
    module.point[1, 1](bags, 1, other)
    before = live_allocations()
    with raises(cf.DataError, "[1].values", ".keep(other)"):
        copy(bags)
    assert live_allocations() == before
    assert fetch(copy(bags.keep(other))["values"]) == [[1], [8]]


@each_copy
def test_lengths_are_checked(module, copy):
    Bag = module.types["Bag"]
    bags = cf.upload([Bag(values=[1]), Bag(values=[2])])
    module.set_count[1, 1](bags, 1, 2)
    with raises(cf.DataError, "[1].values", "only 1 elements remain"):
        copy(bags)
    assert fetch(bags.take([0])["values"]) == [[1]]
    for member, kernel in [("values", module.set_count), ("hits", module.push)]:
        bags = cf.zeros(2, Bag, capacities={member: [1, 5]})
        for _ in range(2):
            kernel[1, 1](bags, 0, 2)
        with raises(cf.CapacityError, f"[0].{member}", "at least 2"):
            copy(bags)


def test_a_pointer_to_the_kernels_heap_gets_advice_that_fits(module):
    bag = cf.upload([module.types["Bag"](values=[1, 2])])
    module.allocate[1, 1](bag)
    for use in (cf.Array.download, cf.Array.to, cf.Array.compact, lambda a: a[0]["values"]):
        with raises(cf.DataError, "values", "`new` and `malloc`") as caught:
            use(bag)
        assert "keep" not in str(caught.value)
    module.release[1, 1](bag)
    if bag.device == "cpu":
        with raises(cf.KernelError, "a kernel allocated", "freed") as caught:
            module.read_first[1, 1](bag, cf.zeros(1, np.int32))
        assert "keep" not in str(caught.value)


@pytest.mark.parametrize("part", [np.s_[::-1], np.s_[::2, ::-3]], ids=str)
def test_to_gathers_any_strides(device, part):
    table = np.arange(3000.0).reshape(50, 60)
    assert np.array_equal(cf.upload(table)[part].to().download(), table[part])


def test_a_ragged_column_is_checked_where_it_lies(module, memory, monkeypatch):
    monkeypatch.setattr(adjacency, "is_worthwhile", lambda column: True)
    Bag = module.types["Bag"]
    bags = cf.upload([Bag(values=v) for v in ([], [1, 2], None, [3], [4, 5])], memory=memory)
    with monkeypatch.context() as patch:
        patch.setattr(following, "reader_for", lambda *_: pytest.fail("the host checked it"))
        column = bags["values"]
        assert (fetch(column.values), fetch(column.offsets)) == (
            [1, 2, 3, 4, 5],
            [0, 0, 2, 2, 3, 5],
        )
        assert (fetch(column[3:].values), column.offsets.memory) == ([3, 4, 5], memory)
    assert (fetch(column[:1].values), fetch(bags["hits"].offsets)) == ([], [0] * 6)
    module.set_count[1, 1](bags, 1, 1)
    for part in (column, column[:2:-1], cf.upload(["a", "b"])):
        with raises(cf.DataError, "back to back"):
            _ = part.values
    module.set_count[1, 1](bags, 4, 3)
    with raises(cf.DataError, "only 2 elements remain"):
        _ = column[3:].values


class TestZeros:
    @pytest.fixture
    def only_kernels(self, monkeypatch):
        monkeypatch.setattr(zeros, "Upload", lambda *_, **__: pytest.fail("the host laid it out"))

    def test_lengths_and_capacities_at_any_depth(self, module, memory, only_kernels):
        counts, rooms = (
            cf.upload([2, 0, 255], np.uint8),
            cf.upload(np.array([[3, 0], [1, 0], [0, 0]])),
        )
        bags = cf.zeros(
            3,
            module.types["Bag"],
            lengths={"values": counts, "hits": 1, "nested": counts[::-1]},
            capacities={"hits": rooms[:, 0]},
            memory=memory,
        )
        for _ in range(2):
            module.push[1, 1](bags, 0, 7)
        found = fetch(bags)
        assert [bag["values"] for bag in found] == [[0, 0], [], [0] * 255]
        assert [bag["count"] for bag in found] == [2, 0, 255]
        assert [bag["hits"] for bag in found] == [[0, 7, 7], [0], [0]]
        assert [bag["nested"] for bag in found] == [[[]] * 255, [], [[]] * 2]

    def test_sequences_of_structs_with_sequences(self, module, only_kernels):
        lengths = {
            "children": cf.upload([1, 2], int),
            "children.children": cf.upload([0, 2, 1], int),
        }
        trees = cf.zeros(2, module.types["Tree"], lengths=lengths)
        assert [[len(c.children) for c in t.children] for t in trees.download()] == [[0], [2, 1]]

    def test_rows_that_are_sequences(self, device, only_kernels):
        counts = np.arange(100_000) % 7
        rows = cf.zeros(len(counts), list[np.int16], lengths=cf.upload(counts))
        assert np.array_equal(np.diff(rows.offsets.download()), counts)
        assert not rows.values.download().any()

    @pytest.mark.parametrize(
        ("counts", "mention"),
        [([1, -1], "negative"), ([1, 256], "256"), ([1], "2 entries"), ([2**62] * 2, "too large")],
    )
    def test_bad_lengths(self, module, counts, mention):
        with raises(cf.DataError, mention):
            cf.zeros(2, module.types["Bag"], lengths={"values": cf.upload(counts, int)})
        with raises(cf.UnknownNameError, "value"):
            cf.zeros(2, module.types["Bag"], lengths={"value": cf.upload(counts, int)})
