"""Each stated limit can be reached, and what lies beyond it is refused before memory is taken."""

import contextlib
import dataclasses
import functools
import resource
from typing import Annotated

import numpy as np
import pytest
from module.support import fetch, live_allocations, raises
from numpy.typing import NDArray
from robustness.test_length_expressions import struct_with_length

import cuferry as cf


@contextlib.contextmanager
def refused(error, *mentions):
    def peak_bytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10

    allocations, peak = live_allocations(), peak_bytes()
    with raises(error, *mentions):
        yield
    assert live_allocations() == allocations
    assert peak_bytes() - peak < 1 << 30


def repeated(wrap, innermost, levels):
    return functools.reduce(lambda inner, _: wrap(inner), range(levels), innermost)


def struct_of(*members):
    return dataclasses.make_dataclass("Level", list(zip("xy", members, strict=False)))


def fixed(*extents):
    return Annotated[NDArray[np.int8], cf.Shape(*extents)]


def ones(count):
    return np.broadcast_to(np.int8(1), (count,))


NESTINGS = {
    "structs": (struct_of, lambda value: {"x": value}),
    "records": (lambda inner: np.dtype([("x", inner)]), lambda value: {"x": value}),
    "lists": (lambda inner: list[inner], lambda value: [value]),
}


@pytest.mark.parametrize("kind", NESTINGS)
def test_a_type_may_be_nested_100_levels_deep(kind):
    wrap_type, wrap_value = NESTINGS[kind]
    rows = [repeated(wrap_value, 7, 100)]
    assert fetch(cf.upload(rows, repeated(wrap_type, int, 100))) == rows
    for levels in (101, 1100):
        with refused(cf.ArgumentError, "100 levels"):
            cf.zeros(1, repeated(wrap_type, int, levels))


def test_types_that_are_linked_by_reference_have_no_such_limit():
    rows = [{"x": {"x": None}}]
    assert (
        fetch(cf.upload(rows, repeated(lambda inner: struct_of(inner | None), int, 1100))) == rows
    )


def test_a_deep_type_in_cpp_is_refused():
    levels = "".join(f"struct L{i + 1} {{ L{i} x; }};" for i in range(400))
    with refused(cf.Error, "100 levels"):
        cf.zeros(1, cf.Module(f"struct L0 {{}}; {levels} __device__ L400 deep;").types["L400"])


def test_a_type_may_have_16000_members():
    def with_members(count):
        """With the outermost struct. One that is embedded twice counts twice."""
        half = (count - 1) // 2
        return (
            struct_of(*map(cached, filter(None, [half, count - 1 - half]))) if count > 1 else bool
        )

    cached = functools.cache(with_members)
    assert len(cf.zeros(1, cached(16_001)).download()) == 1
    for count in (16_002, 2**40):
        with refused(cf.ArgumentError, "16000 members"):
            cf.zeros(1, cached(count))


def test_a_fixed_array_and_an_array_may_each_have_32_axes():
    axes = (1,) * 32
    assert cf.zeros(axes, fixed(*axes)).download().shape == axes + axes
    for dtype in (fixed(*axes, 1), Annotated[list[fixed(*axes)], cf.Shape(1)]):
        with refused(cf.ArgumentError, "32 axes"):
            cf.zeros(1, dtype)
    with refused(cf.ArgumentError, "32 axes"):
        cf.zeros((*axes, 1), int)


TOO_LARGE_TYPES = {
    "extent": lambda: fixed(2**60),
    "product": lambda: fixed(2**32, 2**32),
    "struct": lambda: repeated(lambda inner: struct_of(inner, inner), int, 80),
    "capacity": lambda: Annotated[list[int], cf.Capacity(2**61)],
}


@pytest.mark.parametrize("case", TOO_LARGE_TYPES)
def test_a_type_that_no_memory_could_hold(case):
    with refused(cf.ArgumentError, "2**47"):
        cf.upload([[1]] * 16, TOO_LARGE_TYPES[case]())


ROOMY = Annotated[list[fixed(2**20)], cf.Capacity(2**44)]
# In most of these the number of bytes is small modulo 2**64.
TOO_MUCH_DATA = {
    "at_the_limit": lambda: cf.upload(ones(2**47)),
    "below_the_limit": lambda: cf.zeros(2**46, np.int8),
    "in_all": lambda: cf.upload([ones(2**46)] * 3),
    "converted": lambda: cf.upload(ones(2**61 + 1), np.int64),
    "member": lambda: cf.upload([ones(2**61 + 1)], list[np.int64]),
    "later_member": lambda: cf.upload([ones(1), ones(2**61 + 1)], list[np.int64]),
    "column": lambda: cf.upload(cf.Columns(x=ones(2**61 + 1)), struct_of(int)),
    "ragged": lambda: cf.upload(cf.Ragged(ones(2**61 + 1), [0, 2**61 + 1]), list[int]),
    "list": lambda: cf.upload([[1]] * 2**18, fixed(2**46)),
    "later_list": lambda: cf.upload([[{}], [{}] * 2**22], list[struct_of(fixed(2**42))]),
    "zeros": lambda: cf.zeros(2**44, fixed(2**20)),
    "lengths": lambda: cf.zeros(1, list[fixed(2**20)], lengths=2**44),
    "capacity_of_zeros": lambda: cf.zeros(1, ROOMY),
    "capacity_of_rows": lambda: cf.upload([[]], ROOMY),
    "vector": lambda: cf.Vector(fixed(2**20), 2**44),
}


@pytest.mark.parametrize("case", TOO_MUCH_DATA)
def test_data_that_no_memory_could_hold(device, case):
    with refused((cf.OutOfMemoryError, cf.DataError)):
        TOO_MUCH_DATA[case]()
    assert fetch(cf.upload([1])) == [1]


def test_a_length_may_have_200_characters():
    deepest = "a*(" * 49 + "a+10" + ")" * 49
    assert len(deepest) == 200
    rows = cf.upload([{"a": 1, "p": bytes(11)}], struct_with_length(deepest))
    assert fetch(rows["p"]) == [[0] * 11]
    for text in (deepest.replace("10", "100"), "(" * 10**6):
        with refused(cf.ArgumentError, "200 characters"):
            struct_with_length(text)


def test_parameters_may_take_32764_bytes(device):
    source = """struct Bytes { unsigned char at[COUNT]; };
        __global__ void last(int* out, Bytes bytes) { *out = bytes.at[COUNT - 1]; }"""
    out, values = cf.zeros(1, np.int32), np.arange(32_756) % 251
    cf.Module(source, defines={"COUNT": len(values)}).last[1, 1](out, {"at": values})
    assert fetch(out) == [values[-1]]
    with refused(cf.CompileError, "32764 bytes"):
        cf.Module(source, defines={"COUNT": len(values) + 1})


@pytest.mark.parametrize(("member", "value"), [(int, 7), (list[int], [7]), (int | None, None)])
def test_one_struct_may_have_all_16000_members(member, value):
    row = {f"m{i}": value for i in range(16_000)}
    fields = [(name, member) for name in row]
    wide = dataclasses.make_dataclass("Wide", fields, init=False, repr=False, eq=False)
    assert fetch(cf.upload([row], wide)) == [row]


def test_a_type_in_cpp_may_be_nested_exactly_100_levels_deep():
    levels = "".join(f"struct L{i + 1} {{ L{i} x; }};" for i in range(1, 101))
    types = cf.Module(f"struct L1 {{ int x; }}; {levels}").types
    assert fetch(cf.zeros(1, types["L100"])) == [repeated(lambda value: {"x": value}, 0, 100)]
    with refused(cf.ArgumentError, "100 levels"):
        cf.zeros(1, types["L101"])


def test_an_element_may_take_one_byte_less_than_2_to_the_47():
    assert cf.zeros(0, fixed(2**47 - 1)).download().shape == (0, 2**47 - 1)
    with refused(cf.ArgumentError, "2**47"):
        cf.zeros(0, fixed(2**46, 2))
