"""Random types from the annotation table.

Each kind of type gives its annotation, a strategy for its values, C++ that adds every leaf of `x`
to a checksum and changes it, and the same in plain Python.
"""

import dataclasses
import enum
import itertools
import math
import typing
from dataclasses import dataclass, make_dataclass
from typing import Annotated, Optional

import attrs
import numpy as np
import pydantic
from hypothesis import strategies as st
from numpy.typing import NDArray

import cuferry as cf

MULTIPLIER = 1099511628211
HALVES = st.integers(-120, 120).map(lambda n: n / 2)  # exact in every float type, even after + 1
LONGEST = 3


class Checksum:
    value = 0

    def add(self, number):
        self.value = (self.value * MULTIPLIER + int(number)) % 2**64


class Colour(enum.IntEnum):
    RED = -3
    BLUE = 400


@dataclass
class Integer:
    annotation: type

    def values(self):
        limits = np.iinfo(self.annotation)
        return st.integers(limits.min, limits.max)

    def code(self, x):
        return f"add({x}); {x} = ~{x};"

    def visit(self, value, checksum):
        checksum.add(value)
        limits = np.iinfo(self.annotation)
        return limits.min + limits.max - value


@dataclass
class Real:
    annotation: type

    def values(self):
        return HALVES

    def code(self, x):
        return f"add(long(float({x}) * 2)); {x} = float({x}) + 1;"

    def visit(self, value, checksum):
        checksum.add(value * 2)
        return value + 1


@dataclass
class Complex:
    annotation: type

    def values(self):
        return st.builds(complex, HALVES, HALVES)

    def code(self, x):
        return f"add(long({x}.real() * 2)); add(long({x}.imag() * 2)); {x}.imag({x}.real() + 1);"

    def visit(self, value, checksum):
        checksum.add(value.real * 2)
        checksum.add(value.imag * 2)
        return complex(value.real, value.real + 1)


@dataclass
class Flag:
    annotation: type

    def values(self):
        return st.booleans()

    def code(self, x):
        return f"add({x}); {x} = !{x};"

    def visit(self, value, checksum):
        checksum.add(value)
        return not value


@dataclass
class Enumeration:
    annotation = Colour

    def values(self):
        return st.sampled_from(Colour)

    def code(self, x):
        return f"add(long({x})); {x} = {x} == Colour::RED ? Colour::BLUE : Colour::RED;"

    def visit(self, value, checksum):
        checksum.add(value)
        return Colour.BLUE if value is Colour.RED else Colour.RED


class Mood(enum.Enum):
    CALM = "calm"
    WILD = (1, 2)


@dataclass
class PlainEnumeration:
    annotation = Mood

    def values(self):
        return st.sampled_from(Mood)

    def code(self, x):
        return f"add(long({x})); {x} = {x} == Mood::CALM ? Mood::WILD : Mood::CALM;"

    def visit(self, value, checksum):
        checksum.add(list(Mood).index(value))
        return Mood.WILD if value is Mood.CALM else Mood.CALM


@dataclass
class CudaVector:
    annotation: object
    element: object
    size: int

    def values(self):
        return st.tuples(*[self.element.values()] * self.size)

    def code(self, x):
        return " ".join(self.element.code(f"{x}.{axis}") for axis in "xyzw"[: self.size])

    def visit(self, value, checksum):
        return np.array([self.element.visit(v, checksum) for v in value], self.element.annotation)


@dataclass
class Text:
    annotation: type

    def values(self):
        return (
            st.text("abzAé語🙂\0", max_size=9) if self.annotation is str else st.binary(max_size=9)
        )

    def code(self, x):
        change = "if (c >= 'a' && c <= 'z') c -= 32;"
        return f"add({x}.size()); for (auto& c : {x}) {{ add(c & 255); {change} }}"

    def visit(self, value, checksum):
        encoded = value.encode() if self.annotation is str else value
        for number in [len(encoded), *encoded]:
            checksum.add(number)
        return encoded.upper().decode() if self.annotation is str else encoded.upper()


def _model(name, fields):
    """pydantic is not asked to validate, since it knows no NumPy types."""
    config = pydantic.ConfigDict(arbitrary_types_allowed=True, defer_build=True)
    return type(name, (pydantic.BaseModel,), {"__annotations__": fields, "model_config": config})


STYLES = {
    "dataclass": lambda name, fields: make_dataclass(name, fields.items()),
    "attrs": lambda name, fields: attrs.frozen(type(name, (), {"__annotations__": fields})),
    "pydantic": _model,
    "TypedDict": typing.TypedDict,
}


def fields_of(value):
    """By name, if it is a struct or a dict; else None."""
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, pydantic.BaseModel):
        return vars(value)
    return value if isinstance(value, dict) else None


@dataclass
class Record:
    name: str
    members: list
    style: str = "dataclass"

    def __post_init__(self):
        fields = {f"m{i}": member.annotation for i, member in enumerate(self.members)}
        self.annotation = STYLES[self.style](self.name, fields)
        self.make = getattr(self.annotation, "model_construct", self.annotation)

    def values(self):
        members = {f"m{i}": member.values() for i, member in enumerate(self.members)}
        return st.fixed_dictionaries(members).map(lambda fields: self.make(**fields))

    def code(self, x):
        return "\n".join(member.code(f"{x}.m{i}") for i, member in enumerate(self.members))

    def visit(self, value, checksum):
        fields, members = fields_of(value), enumerate(self.members)
        return self.make(**{f"m{i}": m.visit(fields[f"m{i}"], checksum) for i, m in members})


@dataclass
class Reference:
    target: Record

    @property
    def annotation(self):
        return cf.Ref[self.target.annotation]

    def values(self):
        return self.target.values()

    def code(self, x):
        return self.target.code(f"(*{x})")

    def visit(self, value, checksum):
        return self.target.visit(value, checksum)


@dataclass
class Maybe:
    """A pointer for a record and a cf::optional otherwise; C++ reads both alike."""

    inner: object

    @property
    def annotation(self):
        return Optional[self.inner.annotation]  # noqa: UP045

    def values(self):
        return self.inner.values() | st.none()

    def code(self, x):
        return f"add(bool({x})); if ({x}) {{ {self.inner.code(f'(*{x})')} }}"

    def visit(self, value, checksum):
        checksum.add(value is not None)
        return None if value is None else self.inner.visit(value, checksum)


@dataclass
class Run:
    """A span, a fixed array if it has a `shape`, or a vector if it has a `capacity`."""

    element: object
    is_array: bool
    shape: tuple = ()
    capacity: int = 0

    @property
    def annotation(self):
        run = (NDArray if self.is_array else list)[self.element.annotation]
        if self.shape:
            return Annotated[run, cf.Shape(*self.shape)]
        return Annotated[run, cf.Capacity(self.capacity)] if self.capacity else run

    def values(self):
        size = math.prod(self.shape)
        sizes = {"min_size": size, "max_size": size} if self.shape else {"max_size": LONGEST}
        return st.lists(self.element.values(), **sizes).map(self.assemble)

    def assemble(self, items):
        if self.is_array:
            return np.array(items, self.element.annotation).reshape(self.shape or -1)
        for extent in reversed(self.shape[1:]):
            items = [items[i : i + extent] for i in range(0, len(items), extent)]
        return items

    def code(self, x):
        text = "" if self.shape else f"add({x}.size()); "
        item = x
        for _ in self.shape or [None]:
            name = "v" * (len(item) + 1)  # longer than any name that it could hide
            text += f"for (auto& {name} : {item}) "
            item = name
        text += f"{{ {self.element.code(item)} }}"
        if self.grows:
            text += f" if (!{x}.empty() && {x}.size() < {self.capacity}) {x}.push_back({x}[0]);"
        return text

    @property
    def grows(self):
        return bool(self.capacity) and self.element in NUMBERS

    def visit(self, value, checksum):
        items = value.tolist() if self.is_array else value
        for _ in self.shape[1:]:
            items = list(itertools.chain.from_iterable(items))
        if not self.shape:
            checksum.add(len(items))
        items = [self.element.visit(item, checksum) for item in items]
        if self.grows and 0 < len(items) < self.capacity:
            items.append(items[0])
        return self.assemble(items)


@dataclass
class Grid:
    """An N-D span. An extent of None may be any."""

    element: object
    extents: tuple

    @property
    def annotation(self):
        return Annotated[NDArray[self.element.annotation], cf.Shape(*self.extents)]

    def values(self):
        def of_shape(shape):
            items = st.lists(
                self.element.values(), min_size=math.prod(shape), max_size=math.prod(shape)
            )
            return items.map(lambda found: np.array(found, self.element.annotation).reshape(shape))

        extents = (st.integers(0, LONGEST) if n is None else st.just(n) for n in self.extents)
        return st.tuples(*extents).flatmap(of_shape)

    def code(self, x):
        names = [f"i{len(x)}_{axis}" for axis in range(len(self.extents))]
        sizes = "".join(f"add({x}.extent({axis})); " for axis in range(len(names)))
        loops = "".join(
            f"for (unsigned {i} = 0; {i} < {x}.extent({axis}); {i}++) "
            for axis, i in enumerate(names)
        )
        return f"{sizes}{loops}{{ {self.element.code(x + '(' + ', '.join(names) + ')')} }}"

    def visit(self, value, checksum):
        for extent in value.shape:
            checksum.add(extent)
        items = [self.element.visit(item, checksum) for item in value.reshape(-1).tolist()]
        return np.array(items, value.dtype).reshape(value.shape)


@dataclass
class Tuple:
    items: list

    @property
    def annotation(self):
        return tuple[*(item.annotation for item in self.items)]

    def values(self):
        return st.tuples(*(item.values() for item in self.items))

    def code(self, x):
        return " ".join(item.code(f"{x}._{i}") for i, item in enumerate(self.items))

    def visit(self, value, checksum):
        return tuple(kind.visit(v, checksum) for kind, v in zip(self.items, value, strict=True))


@dataclass
class Map:
    key: object
    value: object

    @property
    def annotation(self):
        return dict[self.key.annotation, self.value.annotation]

    def values(self):
        return st.dictionaries(self.key.values(), self.value.values(), max_size=LONGEST)

    def code(self, x):
        entry = "e" * (len(x) + 1)
        found = f"add({x}.find({entry}.key) == &{entry}.value);"
        inner = self.value.code(f"{entry}.value")
        return f"add({x}.size()); for (auto& {entry} : {x}) {{ {found} {inner} }}"

    def visit(self, value, checksum):
        checksum.add(len(value))
        changed = {}
        for key in sorted(value):
            checksum.add(True)
            changed[key] = self.value.visit(value[key], checksum)
        return changed


@dataclass
class OneOf:
    """A variant, whose alternatives' values are each of another class."""

    alternatives: dict  # by that class

    @property
    def annotation(self):
        return typing.Union[*(each.annotation for each in self.alternatives.values())]

    def values(self):
        return st.one_of(each.values() for each in self.alternatives.values())

    def code(self, x):
        name = "p" * (len(x) + 1)
        return f"add({x}.index()); " + " ".join(
            f"if (auto* {name} = cf::get_if<{i}>(&{x})) {{ {each.code(f'(*{name})')} }}"
            for i, each in enumerate(self.alternatives.values())
        )

    def visit(self, value, checksum):
        checksum.add(list(self.alternatives).index(type(value)))
        return self.alternatives[type(value)].visit(value, checksum)


NUMBERS = [
    *map(Integer, [np.int8, np.int16, np.int32, np.int64]),
    *map(Integer, [np.uint8, np.uint16, np.uint32, np.uint64]),
    *map(Real, [np.float16, np.float32, np.float64]),
    *map(Complex, [np.complex64, np.complex128]),
    Flag(np.bool_),
]
LEAVES = [
    *NUMBERS,
    Integer(int),
    Real(float),
    Real(cf.bfloat16),
    Complex(complex),
    Flag(bool),
    Enumeration(),
    PlainEnumeration(),
    CudaVector(cf.float3, Real(np.float32), 3),
    CudaVector(cf.double2, Real(np.float64), 2),
    CudaVector(cf.int4, Integer(np.int32), 4),
    CudaVector(cf.uchar3, Integer(np.uint8), 3),
    Text(str),
    Text(bytes),
]
FORMS = ["leaf", "record", "reference", "nullable", "optional", "span", "fixed", "vector"]
FORMS += ["grid", "tuple", "map", "variant"]
KEYS = [Text(str), Integer(int), Integer(np.uint8), Integer(np.int16)]
SIMPLE_ALTERNATIVES = {
    int: Integer(np.int64),
    float: Real(np.float32),
    bool: Flag(bool),
    str: Text(str),
    bytes: Text(bytes),
    Mood: PlainEnumeration(),
}


@st.composite
def records(draw, depth=3):
    """A struct with a member of every form, in any order, each random inside."""
    names = (f"S{number}" for number in itertools.count())

    def any_kind(depth, forms=FORMS):
        return kind(draw(st.sampled_from(forms)) if depth else "leaf", depth)

    def some_kinds(depth):
        return [any_kind(depth) for _ in range(draw(st.integers(1, 3)))]

    def alternative(cls, depth):
        if cls in (Record, Reference):
            record = Record(next(names), some_kinds(depth - 1))
            return record.annotation, record if cls is Record else Reference(record)
        if cls is list:
            return list, Run(any_kind(depth - 1), False, capacity=draw(st.integers(0, 1)))
        forms = {dict: "map", tuple: "tuple", np.ndarray: "grid"}
        return cls, SIMPLE_ALTERNATIVES.get(cls) or kind(forms[cls], depth)

    def kind(form, depth):
        if form == "leaf":
            return draw(st.sampled_from(LEAVES))
        if form == "record":
            return Record(next(names), some_kinds(depth - 1), draw(st.sampled_from(list(STYLES))))
        if form == "tuple":
            return Tuple(some_kinds(depth - 1))
        if form == "map":
            return Map(draw(st.sampled_from(KEYS)), any_kind(depth - 1))
        if form == "grid":
            extents = draw(st.sampled_from([(None,), (None, 2), (None, None), (2, None, None)]))
            return Grid(draw(st.sampled_from(NUMBERS)), extents)
        if form == "variant":
            # In one order always, since `typing` caches unions whatever their order.
            classes = [*SIMPLE_ALTERNATIVES, list, dict, tuple, np.ndarray, Record, Reference]
            chosen = draw(st.sets(st.integers(0, len(classes) - 1), min_size=2, max_size=4))
            return OneOf(dict(alternative(classes[i], depth) for i in sorted(chosen)))
        if form in ("reference", "nullable"):
            return (Reference if form == "reference" else Maybe)(kind("record", depth))
        if form == "optional":
            return Maybe(any_kind(depth - 1, ["leaf", "span", "fixed", "vector", *FORMS[-4:]]))
        is_array = draw(st.integers(0, 2)) == 2
        element = draw(st.sampled_from(NUMBERS)) if is_array else any_kind(depth - 1)
        if form == "fixed":
            return Run(element, is_array, shape=draw(st.sampled_from([(2,), (1,), (1, 2), (2, 2)])))
        return Run(element, is_array, capacity=draw(st.integers(1, 4)) if form == "vector" else 0)

    return Record(next(names), [kind(form, depth) for form in draw(st.permutations(FORMS))])


def kernel_source(record):
    return f"""
__global__ void visit({record.name}* rows, unsigned long* checksums) {{
    unsigned long checksum = 0;
    auto add = [&](unsigned long number) {{ checksum = checksum * {MULTIPLIER}ul + number; }};
    auto& row = rows[threadIdx.x];
{record.code("row")}
    checksums[threadIdx.x] = checksum;
}}
"""
