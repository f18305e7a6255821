"""Objects with virtual functions, by value and by pointer, within random containers."""

import copy
import dataclasses
import functools
import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st
from packing.random_types import KEYS, Checksum, Integer, Map, Maybe, OneOf, Run, Text, Tuple

import cuferry as cf
from cuferry._data import kernels

SOURCE = Path(__file__).with_name("hierarchy.cu").read_text()
KERNEL = """
template <class Row>
__global__ void visit(Row* rows, unsigned long* checksums) {{
    Sum add;
    auto& row = rows[threadIdx.x];
    {}
    checksums[threadIdx.x] = add.value;
}}
"""
NUMBERS = {"Tagged": 1, "Cat": 2, "Dog": 3, "Collar": 4, "Herd": 5}
DERIVED = {"Animal": ["Cat", "Dog", "Herd"], "Tagged": ["Tagged", "Dog", "Collar"]}
SMALL = st.integers(0, 99)


@functools.cache
def types_on(device):
    return cf.Module(SOURCE).types


def objects(types, names, depth=1):
    def of(name):
        fields = {field.name: SMALL for field in dataclasses.fields(types[name])}
        if name == "Dog":
            fields["tricks"] = st.lists(SMALL, max_size=2)
        if name == "Herd":
            animals = objects(types, DERIVED["Animal"][: 2 + depth], 0)
            fields["leader"] = SMALL | animals
            fields["members"] = st.dictionaries(SMALL, animals, max_size=2)
            fields["collar"] = st.none() | of("Collar")
        return st.builds(types[name], **fields)

    return st.one_of(map(of, names))


def visited(value, checksum):
    """What `visit` does, to an object or to one of its members."""
    if isinstance(value, dict):
        return {key: visited(value[key], checksum) for key in sorted(value)}
    if isinstance(value, list | np.ndarray):
        return [visited(item, checksum) for item in value]
    if dataclasses.is_dataclass(value):
        checksum.add(NUMBERS[type(value).__name__])
        order = ("tag", "legs", "size", "tricks", "leader", "members", "collar")
        names = [name for name in order if hasattr(value, name)]
        return type(value)(**{name: visited(getattr(value, name), checksum) for name in names})
    if value is not None:
        checksum.add(value)
        return value + 1
    return None


@dataclass
class Object:
    """By value, or behind a pointer to `base`."""

    types: object
    base: str
    names: list
    by_value: bool

    @property
    def annotation(self):
        return self.types[self.names[0]] if self.by_value else cf.Ref[self.types[self.base]]

    def values(self):
        return objects(self.types, self.names)

    def code(self, x):
        return f"Herd::visit_as<{self.base}>({'' if self.by_value else '*'}{x}, add);"

    def visit(self, value, checksum):
        return visited(value, checksum)


class Classes(OneOf):
    """A variant with a pointer that several classes go to."""

    def visit(self, value, checksum):
        key = type(value) if type(value) in self.alternatives else None
        checksum.add(list(self.alternatives).index(key))
        return self.alternatives[key].visit(value, checksum)


@st.composite
def kinds(draw, types):
    forms = ["variant", "map", "tuple", "optional", "vector", "fixed"]

    def an_object(by_value):
        base = draw(st.sampled_from(list(DERIVED)))
        names = [draw(st.sampled_from(DERIVED[base]))] if by_value else DERIVED[base]
        return Object(types, base, names, by_value)

    def inner(depth):
        form = draw(st.sampled_from([None, *forms])) if depth else None
        return kind(form, depth - 1) if form else an_object(draw(st.booleans()))

    def kind(form, depth):
        if form == "variant":
            held = an_object(by_value=True)
            others = {str: Text(str), list: Run(inner(depth), False), None: an_object(False)}
            return Classes({types[held.names[0]]: held} | others)
        if form == "map":
            return Map(draw(st.sampled_from(KEYS)), inner(depth))
        if form == "tuple":
            return Tuple([Integer(np.int8), inner(depth), an_object(by_value=True)])
        if form == "optional":
            return Maybe(kind(draw(st.sampled_from(forms[:3])), depth))
        sizes = {"shape": (2,)} if form == "fixed" else {"capacity": draw(st.integers(0, 3))}
        return Run(inner(depth), False, **sizes)

    return Tuple([kind(form, 1) for form in draw(st.permutations(forms))[:3]])


def plain(value):
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return type(value).__name__, {f.name: plain(getattr(value, f.name)) for f in fields}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list | tuple | np.ndarray) else value


@settings(phases=[Phase.generate])  # every step of shrinking would cost a compile
@given(data=st.data())
def test_every_copy_has_objects_that_can_be_called(device, data):
    kind = data.draw(kinds(types_on(device)))
    rows = data.draw(st.lists(kind.values(), min_size=2, max_size=3))
    source = KERNEL.format(kind.code("row"))
    note(source)
    module = cf.Module(SOURCE + source)  # not the one that the classes came from

    def check(array, values):
        assert plain(array.download()) == plain(values)
        checksums, out = [Checksum() for _ in values], cf.zeros(len(values), np.uint64)
        expected = list(map(kind.visit, values, checksums))
        module.visit[1, len(values)](array, out)
        assert out.download().tolist() == [checksum.value for checksum in checksums]
        assert plain(array.download()) == plain(expected)
        return expected

    array = cf.upload(rows, kind.annotation, separate=data.draw(st.booleans()))
    check(array.to(), rows)
    changed = check(array, rows)
    for small_bytes in (kernels.SMALL_BYTES, 0):  # on the host, then by kernels
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(kernels, "SMALL_BYTES", small_bytes)
            check(array.take([1, 0]), changed[1::-1])
            check(array[1:].to(memory="pinned"), changed[1:])
            check(array.compact(), changed)
    check(pickle.loads(pickle.dumps(array)), changed)
    check(copy.deepcopy(array), changed)
    vector = cf.Vector(kind.annotation)
    vector.extend(rows)
    vector.reserve(100)
    check(vector[:], rows)
    array.update(rows)
    check(array, rows)
    assert array.to(memory="pinned").view() == array.download()
    blank = cf.zeros(2, kind.annotation)
    assert plain(blank.take([1]).download()) == plain(blank.download()[1:])


def test_an_unrelated_object_is_not_taken_for_a_base(device):
    @dataclass
    class Stray:
        tag: int
        size: int

    dtype = cf.Ref[types_on(device)["Tagged"]]
    assert cf.upload([{"tag": 1}], dtype).download()[0].tag == 1
    with pytest.raises(cf.DataError, match=r"\[0\]: expected a `Tagged` .* but got a Stray"):
        cf.upload([Stray(1, 2)], dtype)
