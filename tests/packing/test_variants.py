"""`A | B` as cf::variant."""

import enum
import itertools
import pickle
import struct
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, List, TypedDict  # noqa: UP035

import numpy as np
import pyarrow as pa
import pytest
from data import linked_rows
from module.support import raises
from numpy.typing import NDArray
from packing import templates
from packing.test_random_types import typed

import cuferry as cf

module, by_kernels, only_kernels = (
    templates.module,
    linked_rows.by_kernels,
    linked_rows.only_kernels,
)

# Its bits are those of a pointer that an upload has yet to relocate.
LIKE_A_PLACE = struct.unpack("d", struct.pack("Q", 0x8001 << 48))[0]


@dataclass
class Leaf:
    value: int


@dataclass
class Twig(Leaf):
    pass


@dataclass
class Sum:
    left: "Leaf | cf.Ref[Sum]"
    right: "Leaf | cf.Ref[Sum]"


@dataclass
class Log:
    entry: int | Annotated[NDArray[np.int32], cf.Capacity(4)] | None


class Word(enum.StrEnum):
    YES = "y"


class Click(TypedDict):
    x: int
    y: int


class Key(TypedDict):
    x: int
    code: str


@pytest.fixture
def events(module):
    circle, path = module.types["Circle"](r=1.5), module.types["Path"](steps=[1, 8])
    return [module.types["Event"](value) for value in (4, 2.5, circle, "four", path, [5, 6])]


def measured(module, array):
    out = cf.zeros(len(array), float)
    module.measure[1, len(array)](array, out)
    return out.download().tolist()


def held(array):
    """The index of each variant."""
    return array.to_arrow().type_codes.to_pylist()


def test_a_kernel_visits_the_alternative_that_each_value_chose(module, events):
    assert measured(module, cf.upload(events)) == [-4, 2.5, 3, 4, 8, 6]


def test_a_kernel_may_choose_another_alternative(module, events):
    array = cf.upload(events)
    module.reassign[1, 1](array)
    values = array["value"].download()
    assert typed(values[:5]) == typed([7, 0.5, module.types["Circle"](3.0), "four", "four"])


def test_a_variant_is_passed_by_value_and_kept_in_a_global(module):
    out = cf.zeros(4, float)
    module.measure_one[1, 1](module.types["Circle"](r=4), out)
    assert out[0] == 8
    module.globals["prices"], module.globals["weights"] = {"pear": 3, "fig": 1}, [[1], [2]]
    module.globals["pair"] = 10, "abc"
    for value, size in [("words", 5), (LIKE_A_PLACE, LIKE_A_PLACE), ([1, 9], 9)]:
        module.globals["setting"] = value
        for each in (module, pickle.loads(pickle.dumps(module))):
            each.use_globals[1, 1](out)
            assert out.download().tolist() == [size, 3, 2, 13]
            assert np.array_equal(each.globals["setting"], value)
    assert module.globals["prices"] == {"fig": 1, "pear": 3}
    assert module.globals["weights"].tolist() == [[1], [2]]
    assert module.globals["weights[1][0]"] == 2
    module.globals["weights"] = weights = cf.upload(np.float32([[1], [2]]))
    weights.update(5)
    assert module.globals["weights"].tolist() == [[5], [5]]
    assert module.globals["pair"] == (10, "abc")
    module.globals["setting"] = module.types["Circle"](r=1)
    module.globals["setting.r"] = 6
    assert module.globals["setting"].r == 6


def test_the_order_written_is_kept_though_python_ignores_it(device):
    assert held(cf.upload([1, "a"], int | str)) == [0, 1]
    assert held(cf.upload([1, "a"], str | int)) == [1, 0]
    assert "cf::variant<Leaf, Sum*> left;" in cf.declare(Sum)
    assert "cf::optional<cf::variant<long long, cf::vector<int>>> entry;" in cf.declare(Log)


@pytest.mark.parametrize(
    ("annotation", "values", "indices"),
    [
        (float | int | bool, [True, 1, 1.0, np.int8(1), np.float32(1)], [2, 1, 0, 1, 0]),
        (np.int8 | np.int32 | float, [5, 300, 2**40, np.int32(5)], [0, 1, 2, 1]),
        (int | float, [1, 2**63, 2**63 - 1, -(2**63), -(2**63) - 1, 2], [0, 1, 0, 0, 1, 0]),
        (int | np.uint64 | float, [2**63, 1, 2**64], [1, 0, 2]),
        (list[int] | list[float], [[1, 2**63], [1]], [1, 0]),
        (np.float16 | np.float32, [1e10, 0.1, 70000, np.float16(1)], [1, 1, 1, 0]),
        (np.float16 | cf.bfloat16, [1e10], [1]),
        (np.int8 | np.int64, np.array([1, 300], "i2"), [1, 1]),
        (np.int16 | np.uint16 | np.int32, pa.array([-200, 40000]), [2, 2]),
        (list[np.int8] | list[np.int32], pa.array([[1], [], [300]]), [1, 1, 1]),
        (NDArray[np.int8] | NDArray[np.int32], [np.int16([300]), np.int16([3])], [1, 0]),
        (float | Word, ["y", 1], [1, 0]),
        (float | tuple[int, int], [np.arange(2)], [1]),
        (np.float32 | str, [1, "1"], [0, 1]),
        (str | bytes, [b"a", "a"], [1, 0]),
        (str | Word, [Word.YES, "y", np.str_("y")], [1, 0, 0]),
        (list[int] | list[str] | list[float], [["a"], [1], [1, 0.5], []], [1, 0, 2, 0]),
        (list[int] | NDArray[np.int64], [np.arange(2), [0, 1]], [1, 0]),
        (NDArray[np.float64] | NDArray[np.float32], [np.ones(1, "f"), np.ones(1)], [1, 0]),
        (tuple[int, int] | tuple[int, str] | tuple[int], [(1,), (1, "a"), (1, 2)], [2, 1, 0]),
        (Leaf | Twig, [Twig(1), Leaf(1), {"value": 1}], [1, 0, 0]),
        (
            Click | Key | dict[str, int],
            [{"x": 1, "code": ""}, {"x": 1, "y": 2}, {"z": 1}],
            [1, 0, 2],
        ),
    ],
    ids=str,
)
def test_a_value_goes_to_the_alternative_that_suits_it_best(device, annotation, values, indices):
    assert held(cf.upload(values, annotation)) == indices


def test_a_number_that_python_would_confuse_comes_back_as_numpys(device):
    back = cf.upload([np.int8(1), np.int32(2)], np.int8 | np.int32).download()
    assert typed(back) == typed([1, np.int32(2)])


def test_a_copy_through_the_host_keeps_an_index_that_the_value_does_not_show(device):
    empty = pa.array([[]], pa.list_(pa.string()))
    union = pa.UnionArray.from_sparse(pa.array([1], pa.int8()), [pa.array([[1]]), empty])
    array = cf.upload(union)
    assert array.download() == [[]]
    assert held(array.compact()) == held(cf.upload(array, separate=True)) == [1]


def test_a_value_that_suits_no_alternative_is_named(device):
    @dataclass
    class Stranger:
        value: int

    with raises(cf.DataError, "[1].right", "cf::variant<Leaf, Sum*>", "Stranger"):
        cf.upload([Sum(Leaf(1), Leaf(2)), Sum(Leaf(1), Stranger(2))])
    with raises(cf.DataError, "[1]", "None", "optional"):
        cf.upload([1, None], int | str)
    with raises(cf.DataError, "[1][1]", "integer"):
        cf.upload(["a", [1, 2.5]], str | list[int])
    with raises(cf.DataError, "[1]", "an integer from", str(2**63)):
        cf.upload([1, 2**63], int | str)


def test_a_damaged_index_is_an_error_with_its_path(module, events):
    array = cf.upload(events, memory="pinned")
    module.damage_index[1, 1](array[3])
    reads = [array.download, array.to_arrow, array.to().download, lambda: array.update(events)]
    for read in [*reads, lambda: array.take([0, 1, 2, 3]).download()]:
        with raises(cf.DataError, "[3].value", "index is 9"):
            read()
    with raises(cf.DataError, "index is 9"):
        array.view()[3].value  # noqa: B018
    assert array[:2].download() == events[:2]


def test_a_pointer_in_an_alternative_is_checked(module, events):
    array = cf.upload(events)
    module.damage_pointer[1, 1](array[4])
    for read in (array.download, array.to):
        with raises(cf.DataError, "[4].value.steps"):
            read()


def test_only_the_pointers_that_are_held_are_relocated(module, events, only_kernels):
    rows = [*events, *map(module.types["Event"], [LIKE_A_PLACE, 0, -1])]
    array = cf.upload(rows, memory="pinned")
    array.view()[7].value = address = array.view()[5].value.ctypes.data
    copies = [array.to(), array.compact(), array.take(range(9)), pickle.loads(pickle.dumps(array))]
    del array
    for copy in copies:
        assert measured(module, copy) == [-4, 2.5, 3, 4, 8, 6, LIKE_A_PLACE, -address, 1]


def test_a_slice_of_a_large_array_takes_what_its_alternatives_reach(device):
    values = [i if i % 3 else "x" * 40 + str(i) for i in range(6000)]
    part = cf.upload(values, int | str)[3000:3006].to()
    assert part.download() == values[3000:3006]
    assert part.nbytes < 2000


def test_links_through_variants_keep_sharing_and_cycles(module, by_kernels):
    link = module.types["Link"]
    chain = [link(id=i, next=LIKE_A_PLACE) for i in range(300)]
    for each, following in itertools.pairwise(chain[:-1]):
        each.next = following
    chain[-2].next = chain[5]
    array = cf.upload([chain[0], chain[-1]])
    for copy in (array, array.to(), array.compact()):
        seen, (node, last) = [], copy.download()
        while len(seen) < 299:
            seen.append(node)
            node = node.next
        assert [each.id for each in seen] == list(range(299))
        assert node is seen[5]
        assert last.next == LIKE_A_PLACE


def test_a_tree_of_variants_comes_back(device):
    tree = Sum(Sum(Leaf(1), Leaf(2)), Leaf(3))
    assert cf.upload(tree).download() == tree


def test_a_variant_that_holds_itself_by_value_is_refused():
    @dataclass
    class Loop:
        inner: "int | Loop"

    with raises(cf.ArgumentError, "Loop contains itself"):
        cf.declare(Loop)


def test_update_changes_the_alternative_unless_pointers_would(device):
    array = cf.upload([1, 2.5, "abc"], int | float | str)
    array.update([0.5, 7, "xyz"])
    assert typed(array.download()) == typed([0.5, 7, "xyz"])
    with raises(cf.DataError, "[2]", "cf::span<char>", "long long"):
        array.update([1, 1, 1])
    assert typed(array.download()) == typed([0.5, 7, "xyz"])
    numbers = cf.zeros(2, int | float)
    numbers.update(1.5)
    assert numbers.to_numpy()[["index", "_1"]].tolist() == [(1, 1.5)] * 2


def test_zeros_hold_the_first_alternative_that_has_the_lengths(device):
    assert typed(cf.zeros(2, float | str).download()) == typed([0.0, 0.0])
    logs = cf.zeros(2, Log, lengths={"entry": [1, 2]}, capacities={"entry": 8})
    assert [log.entry.tolist() for log in logs.download()] == [[0], [0, 0]]
    assert logs.nbytes == 2 * 40 + 2 * 8 * 4


def test_a_column_of_one_type_goes_to_one_alternative(device):
    assert held(cf.upload(np.arange(2.0), int | float)) == [1, 1]
    ragged = cf.Ragged(np.arange(3), [0, 1, 3])
    assert cf.upload(ragged, str | list[int]).download() == [[0], [1, 2]]


def test_a_view_shows_the_alternative_that_is_held(module, events, host_visible_memory):
    array = cf.upload(events, memory=host_visible_memory)
    rows = array.view()
    rows[0].value, rows[2].value.r, rows[5].value[1] = 0.25, 10, 7
    assert rows[3].value == "four"
    assert measured(module, array) == [0.25, 2.5, 20, 4, 8, 7]


def test_pointers_into_a_vector_of_variants_move_with_it(device):
    inner = Sum(Leaf(1), Leaf(2))
    vector = cf.Vector(int | Sum)
    vector.extend([inner, 5, Sum(Leaf(0), inner)])
    vector.reserve(1000)
    first, _, last = vector.download()
    assert last.right is first


def test_nvcc_visits_with_functions_of_either_side(device):
    source = """
    struct Device { template <class T> __device__ int operator()(T x) const { return 2 * x; } };
    int on_host(cf::variant<int, float> v) { return cf::visit([](auto x) { return int(x); }, v); }
    __global__ void k(cf::variant<int, float> v, int* out) {
        *out = cf::visit(Device(), v) + cf::visit([](auto x) { return int(x); }, v);
    }"""
    module, out = cf.Module(source, compiler="nvcc"), cf.zeros((), np.int32)
    for value, expected in [(2.5, 7), (3, 9)]:
        module.k[1, 1](value, out)
        assert out == expected


def test_an_optional_variant_is_used_as_a_plain_one(module):
    array = cf.upload([1, "a", None], int | str | None)
    module.fill_gaps[1, 3](array)
    assert array.download() == [2, "a", -1]
    for values in ([None, "b", 3], [4, "c", None]):
        array.update(values)
        assert array.download() == values
    for values in ([4, None, None], [4, "c", "d"]):
        with raises(cf.DataError, "None"):
            array.update(values)


def test_following_what_was_not_found_is_a_null_pointer(module, device):
    if device != "cpu":
        pytest.skip("a GPU would lose its context")
    event = cf.upload(module.types["Event"](4))
    with raises(cf.KernelError, "null pointer"):
        module.assume_circle[1, 1](event)
    for paths in ({}, {"a": {"steps": []}}):
        with raises(cf.KernelError, "null pointer"):
            module.assume_key[1, 1](cf.upload({"paths": paths}, module.types["Catalogue"]))


def test_a_function_is_an_alternative(module):
    rule, out = module.types["Rule"], cf.zeros(1, np.float32)
    rules = cf.upload([rule(3), rule("text"), rule((1, 2))])
    assert [each.action for each in rules.download()[:2]] == [3, "text"]
    assert rules[2].download().action.dtype == np.float64
    module.apply[1, 1](cf.upload(rule("halve")), out)
    assert out[0] == 2.5


def test_a_live_struct_goes_to_its_own_alternative(host_visible_memory):
    values = [Leaf(1), Twig(2), Leaf(3)]
    live = cf.upload(values, Leaf | Twig, memory=host_visible_memory).view()
    assert cf.upload(list(live), Twig | Leaf).download() == values


def test_an_alias_that_names_itself_is_told_to_be_a_struct(device):
    with raises(cf.ArgumentError, "`Json`", "dataclass"):
        cf.upload([1], int | List["Json"])  # noqa: F821, UP006


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


def sparse(indices, *children):
    return pa.UnionArray.from_sparse(pa.array(indices, pa.int8()), list(map(pa.array, children)))


def test_only_the_rows_that_a_child_holds_decide_where_it_goes(device):
    array = cf.upload(sparse([0, 1], [1, 2**40], ["", "a"]), np.int8 | np.int32 | str)
    assert (array.download(), held(array)) == ([1, "a"], [0, 2])


def test_arrows_strings_name_an_enum_within_a_variant(device):
    union = sparse([1, 0, 1], [0, 0.5, 0], ["red", "unused", "BLUE"])
    assert cf.upload(union, Colour | float).download() == [Colour.RED, 0.5, Colour.BLUE]
    assert cf.upload(pa.array(["y"]), Colour | Word).download() == [Word.YES]
    maps = pa.array([[("blue", 1), ("red", 2)]], pa.map_(pa.string(), pa.int8()))
    (back,) = cf.upload(maps, float | dict[Colour, int]).download()
    assert list(back.items()) == [(Colour.RED, 2), (Colour.BLUE, 1)]
    with raises(cf.DataError, "holds 'green'"):
        cf.upload(pa.array(["red", "green"]), Colour | float)


def test_one_value_of_another_variant_keeps_its_class(device):
    @dataclass
    class Stone:
        value: int

    array = cf.zeros((), Leaf | Stone)
    array.update(cf.upload(Stone(3), Stone | Leaf))
    assert array.download() == Stone(3)


@pytest.mark.parametrize("kind", [pa.decimal64(5, 2), pa.decimal128(20, 2)], ids=str)
def test_decimals_go_to_a_float_by_value(device, kind):
    assert cf.upload(pa.array([Decimal("1.50")], kind), int | float).download() == [1.5]
