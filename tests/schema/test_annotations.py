"""Each annotation gives its C++ type, and comes back as its Python type."""

import enum
import subprocess
from dataclasses import dataclass, make_dataclass
from typing import Annotated, Any, get_args

import numpy as np
import pytest
from module.support import fetch, module_fixture, plain, raises
from numpy.typing import NDArray

import cuferry as cf


class Colour(enum.IntEnum):
    RED = -1
    GREEN = 5


@dataclass
class Leaf:
    value: np.int32


@dataclass
class Numbers:
    flag: bool
    i8: np.int8
    u16: np.uint16
    whole: int
    half: np.float16
    brain: cf.bfloat16
    single: np.float32
    real: float
    wave: complex
    point: cf.float3
    quad: cf.int4
    colour: Colour


@dataclass
class Containers:
    embedded: Leaf
    reference: cf.Ref[Leaf]
    nullable: Leaf | None
    array: NDArray[np.float32]
    deep: list[list[np.int32]]
    leaves: list[Leaf]
    references: list[cf.Ref[Leaf]]
    text: str
    blob: bytes
    maybe: float | None
    maybe_leaf_count: int | None
    maybe_text: str | None
    matrix: Annotated[NDArray[np.float32], cf.Shape(2, 3)]
    pair: Annotated[list[Leaf], cf.Shape(2)]
    grown: Annotated[list[np.int32], cf.Capacity(6)]


module = module_fixture(__file__, "annotated.cu", types=[Numbers, Containers])


def numbers():
    return Numbers(
        True, -7, 65535, -(2**40), 1.5, -2.5, 0.25, 0.1, 3 - 4j, (1, 2, 3), [4, 5, 6, 7], Colour(5)
    )


def containers():
    return Containers(
        embedded=Leaf(1),
        reference=Leaf(2),
        nullable=None,
        array=np.array([1, 2], np.float32),
        deep=[[1, 2, 3], [], [4, 5]],
        leaves=[Leaf(3), Leaf(4)],
        references=[Leaf(50)],
        text="naïve",
        blob=b"\xff\xff\0z",
        maybe=None,
        maybe_leaf_count=0,
        maybe_text="abc",
        matrix=np.arange(6).reshape(2, 3),
        pair=[Leaf(6), Leaf(7)],
        grown=[9],
    )


def test_a_kernel_reads_every_kind_of_number(module):
    out = cf.Vector(float, 20)
    module.read_numbers[1, 1](cf.upload(numbers()), out)
    assert fetch(out) == [1, -7, 65535, -(2**40), 1.5, -2.5, 0.25, 0.1, 3, -4, 3, 7, 1]


def test_numbers_come_back_as_python_numbers(device):
    back = cf.upload(numbers()).download()
    assert plain(back) == plain(numbers())
    assert [type(value) for value in vars(back).values()] == [
        *[bool, int, int, int, float, float, float, float, complex],
        *[np.ndarray, np.ndarray, Colour],
    ]
    assert (back.point.dtype, back.quad.dtype) == (np.float32, np.int32)


def test_containers_come_back_as_they_were_annotated(device):
    back = cf.upload(containers()).download()
    assert plain(back) == plain(containers())
    assert [type(value) for value in vars(back).values()] == [
        *[Leaf, Leaf, type(None), np.ndarray, list, list, list, str, bytes],
        *[type(None), int, str, np.ndarray, list, list],
    ]
    assert (back.array.dtype, back.matrix.shape) == (np.float32, (2, 3))


def test_a_kernel_changes_every_kind_of_container(module, memory):
    array = cf.upload(containers(), memory=memory)
    module.change_containers[1, 1](array)

    expected = containers()
    expected.embedded.value, expected.reference.value = 2, 3
    expected.array *= 2
    expected.deep[2][1] = 3
    expected.leaves[1].value = 50
    expected.text, expected.blob = "Naïve", bytes([len("naïve".encode()), 0]) + b"\0z"
    expected.matrix[1, 0] = -1
    expected.pair[1].value = 10
    expected.maybe_leaf_count = 3
    expected.grown = [9, 6]
    assert fetch(array) == plain(expected)


@pytest.mark.parametrize(
    ("dtype", "rows"),
    [
        (str, ["", "a", "日本語 🙂", "nul\0inside"]),
        (bytes, [b"", b"\0\xff"]),
        (int | None, [0, None, -3]),
        (str | None, ["", None]),
        (list[float] | None, [None, [], [1.5]]),
        (list[str | None], [["a", None], []]),
        (list[list[list[np.int8]]], [[], [[]], [[[1], []], [[2, 3]]]]),
        (cf.Ref[Leaf], [Leaf(1)]),
        (Leaf | None, [None, Leaf(1)]),
        (Colour, [Colour.RED, Colour.GREEN]),
        (cf.double2, [[1.0, 2.0], [3.0, 4.0]]),
        (Annotated[list[str], cf.Shape(1, 2)], [[["a", "bc"]]]),
        (Annotated[NDArray[np.int16], cf.Shape(2, 1, 2)], [[[[1, 2]], [[3, 4]]]]),
    ],
    ids=str,
)
def test_any_annotation_serves_as_the_element_type(device, dtype, rows):
    assert fetch(cf.upload(rows, dtype)) == plain(rows)


def test_ref_is_an_annotated_alias():
    assert get_args(cf.Ref[Leaf])[0] is Leaf


def test_the_module_offers_the_given_classes(module):
    assert module.types["Numbers"] is Numbers


def test_declarations_compile_as_a_header_of_another_build(tmp_path):
    (tmp_path / "types.h").write_text(cf.declare(Containers))
    (tmp_path / "main.cpp").write_text(
        '#include "types.h"\n'
        f"static_assert(sizeof(Leaf) == {np.dtype(np.int32).itemsize});\n"
        "float first(Containers& c) { return c.array[0] + c.leaves[0].value; }\n"
    )
    command = ["g++", "-std=c++17", "-fsyntax-only", "-I", cf.get_include(), tmp_path / "main.cpp"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "annotation",
    [dict[float, int], set[int], list, tuple, Any, object, int | set, np.longdouble, "NoSuchClass"],
    ids=str,
)
def test_an_annotation_with_no_c_form_names_its_field(annotation):
    with raises(cf.ArgumentError, "awkward"):
        cf.declare(make_dataclass("Holder", [("fine", int), ("awkward", annotation)]))


@pytest.mark.parametrize("name", ["new", "double", "template", "default"])
def test_a_field_named_like_a_keyword_is_refused(name):
    with raises(cf.ArgumentError, name):
        cf.declare(make_dataclass("Holder", [(name, int)]))


@dataclass
class Endless:
    again: "Endless"


def test_a_struct_cannot_embed_itself():
    with raises(cf.ArgumentError, "Endless"):
        cf.declare(Endless)
