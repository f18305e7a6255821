"""C types as they lie in memory.

Every layout has `name` (its C++ spelling), `size` and `alignment`. Structs compare by identity,
since they may be recursive; all others compare by value.

`arrow_type` encodes the Arrow type that a layout was inferred from, where the C type does not imply
it: a time zone, the names of columns. It has no bearing on the bytes. Nor has `logical`, which
names a logical type and its parameters where nothing else in the layout shows it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

ScalarKind: TypeAlias = Literal["bool", "char", "int", "uint", "float", "bfloat", "complex"]

# What a run of elements comes back as. "array" falls back to a list for elements that are not
# numbers.
Form: TypeAlias = Literal["array", "list", "str", "bytes"]

Logical: TypeAlias = tuple[str | int, ...]

POINTER_SIZE = 8


class _Named:
    """Users meet a layout as the `dtype` of a column that has no Python type."""

    def __repr__(self) -> str:
        return f"<cuferry type {self.name}>"  # type: ignore[attr-defined]


@dataclass(frozen=True, repr=False)
class Scalar(_Named):
    """A number. Only plain `char` has the kind "char"; every complex spelling is "complex"."""

    name: str
    kind: ScalarKind
    size: int
    arrow_type: str = field(default="", repr=False)
    logical: Logical = ()

    @property
    def alignment(self) -> int:
        return self.size


@dataclass(frozen=True, repr=False)
class Enum(_Named):
    name: str
    base: Scalar
    members: tuple[tuple[str, int], ...]
    python_class: type | None = None

    @property
    def size(self) -> int:
        return self.base.size

    @property
    def alignment(self) -> int:
        return self.base.size


@dataclass(frozen=True, repr=False)
class FixedArray(_Named):
    """`T[count]`, nested for higher ranks, or one of CUDA's vector types such as `float3`."""

    element: Layout
    count: int
    form: Form = "array"
    vector_name: str = ""
    vector_alignment: int = 0
    arrow_type: str = field(default="", repr=False)
    logical: Logical = ()

    @property
    def name(self) -> str:
        if self.vector_name:
            return self.vector_name
        base, extents = split_extents(self)
        return f"{base.name}{extents}"

    @property
    def size(self) -> int:
        return self.element.size * self.count

    @property
    def alignment(self) -> int:
        return self.vector_alignment or self.element.alignment


@dataclass(frozen=True)
class Operand:
    """An integer field in a length, `distance` bytes after the pointer that it measures."""

    field: Field
    distance: int


@dataclass(frozen=True)
class Length:
    """How many elements a raw pointer leads to: arithmetic on its siblings, in postfix order."""

    text: str
    steps: tuple[Operand | int | str, ...]
    # The length says something about other members too, so it need not be zero for a null pointer.
    allows_null: bool = False


@dataclass(frozen=True, repr=False)
class Pointer(_Named):
    """A raw `T*`, or `void*` when `target` is None. `single` ones always lead to one struct."""

    target: Layout | None
    const: bool = False
    single: bool = False
    length: Length | None = None

    size = alignment = POINTER_SIZE

    @property
    def name(self) -> str:
        return f"{qualified(self.target.name if self.target else 'void', self.const)}*"


@dataclass(frozen=True, repr=False)
class Span(_Named):
    """`cf::span<T>`, a pointer and a size, or `cf::vector<T>`, which adds a capacity."""

    element: Layout
    const: bool = False
    form: Form = "array"
    growable: bool = False
    default_capacity: int = 0
    arrow_type: str = field(default="", repr=False)
    logical: Logical = ()

    alignment = POINTER_SIZE

    @property
    def name(self) -> str:
        if self.logical[:1] == ("map",):
            return self.element.name.replace("cf::map_entry<", "cf::map<", 1)
        template = "vector" if self.growable else "span"
        return f"cf::{template}<{qualified(self.element.name, self.const)}>"

    @property
    def size(self) -> int:
        return POINTER_SIZE * (3 if self.growable else 2)


@dataclass(frozen=True, repr=False)
class Optional(_Named):
    """`cf::optional<T>`: the value, then one byte that says whether it is there."""

    value: Layout

    @property
    def name(self) -> str:
        return f"cf::optional<{self.value.name}>"

    @property
    def size(self) -> int:
        return round_up(self.value.size + 1, self.alignment)

    @property
    def alignment(self) -> int:
        return self.value.alignment


@dataclass(frozen=True, repr=False)
class Variant(_Named):
    """`cf::variant<A, B>`: a union of the alternatives, then one byte that says which is held."""

    alternatives: tuple[Layout, ...]
    arrow_type: str = field(default="", repr=False)

    @property
    def name(self) -> str:
        return f"cf::variant<{', '.join(each.name for each in self.alternatives)}>"

    @property
    def index_offset(self) -> int:
        return round_up(max(each.size for each in self.alternatives), self.alignment)

    @property
    def size(self) -> int:
        return self.index_offset + self.alignment

    @property
    def alignment(self) -> int:
        return max(each.alignment for each in self.alternatives)


@dataclass(frozen=True, repr=False)
class Opaque(_Named):
    """A type that the host cannot build or read. `reason` says why, and what to do instead."""

    name: str
    size: int
    alignment: int
    reason: str


@dataclass(frozen=True)
class Field:
    """A member. A bit-field has `bit_width` bits, from bit `bit_offset` (0 to 7) of its offset."""

    name: str
    layout: Layout
    offset: int
    bit_offset: int = 0
    bit_width: int = 0
    in_union: bool = False
    literals: tuple[str, ...] = ()  # of its `Literal`, which tell like structs apart in a variant


@dataclass(frozen=True)
class Ancestor:
    """A base class at any distance. An abstract class does not say where its virtual ones lie."""

    struct: Struct
    offset: int | None


@dataclass(eq=False, repr=False)
class Struct:
    """A struct, class or union.

    Members of base classes and of anonymous structs and unions are listed as its own. `refusal`
    says why the host cannot build or read one (an abstract or incomplete type), with the
    remedy; it is empty when it can.

    A class with virtual functions or a virtual base has `tables`, and only such a class lists its
    `ancestors` and what is `derived` from it.
    """

    name: str
    size: int = 0
    alignment: int = 1
    fields: list[Field] = field(default_factory=list)
    trivially_copyable: bool = True
    refusal: str = ""
    python_class: type | None = None
    bases: tuple[str, ...] = ()  # the names of its base classes, at any distance
    arrow_type: str = ""
    logical: Logical = ()
    tables: tuple[int, ...] = ()  # the offsets of its pointers to virtual tables
    abstract: bool = False
    ancestors: tuple[Ancestor, ...] = ()
    derived: tuple[Struct, ...] = ()  # at any distance
    symbols: Any = field(default=None, init=False)  # of the module that it came from; never stored

    def offsets_of_base(self, base: Struct) -> list[int]:
        """Several, if it inherits from `base` along several paths."""
        found = (a.offset for a in self.ancestors if a.struct.name == base.name)
        return [offset for offset in found if offset is not None]

    def __repr__(self) -> str:
        return f"<struct {self.name}, {self.size} bytes>"


Layout: TypeAlias = (
    Scalar | Enum | FixedArray | Pointer | Span | Optional | Variant | Opaque | Struct
)


def function_pointer(name: str, functions: Iterable[str]) -> Scalar:
    """A pointer of the type `name`, with the functions that it may be set to."""
    return Scalar(name, "uint", POINTER_SIZE, logical=("function", *functions))


def is_function_pointer(layout: Layout) -> bool:
    return isinstance(layout, Scalar) and layout.logical[:1] == ("function",)


def is_polymorphic_pointer(layout: Layout) -> bool:
    """Whether only the object's virtual table tells what it leads to."""
    if not isinstance(layout, Pointer) or layout.length:
        return False
    return isinstance(layout.target, Struct) and bool(layout.target.tables)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def qualified(name: str, const: bool) -> str:
    if not const:
        return name
    return f"{name} const" if name.endswith("*") else f"const {name}"


def split_extents(layout: Layout) -> tuple[Layout, str]:
    """`float[2][3]` as `float` and "[2][3]", since C puts a member's name between them."""
    extents = ""
    while isinstance(layout, FixedArray) and not layout.vector_name:
        extents += f"[{layout.count}]"
        layout = layout.element
    return layout, extents
