"""C++ types as the generator sees them. Unlike layouts, they know the standard containers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias


@dataclass(frozen=True)
class Value:
    """Bytes with no pointer. The library knows a number by itself, and must be told of the rest."""

    name: str
    is_number: bool = True
    is_integer: bool = False
    integer_members: tuple[str, ...] = ()  # of a vector type such as int2
    is_nested: bool = False  # and so perhaps private
    is_volatile: bool = False


@dataclass(frozen=True)
class Pointer:
    target: Shape
    const: bool
    hold: Literal["raw", "smart", "smart array"] = "raw"
    rule: str = ""  # as C++, once the options have been applied


@dataclass(frozen=True)
class Array:
    element: Shape
    count: int
    is_standard: bool = False


@dataclass(frozen=True)
class Container:
    """`there` is its template on the device."""

    there: Literal["cf::span", "cf::vector", "cf::optional", "cf::map", "std::pair"]
    elements: tuple[Shape, ...]
    changes: bool = True  # whatever it holds
    const: bool = False  # the elements
    is_vector: bool = False


@dataclass(frozen=True)
class Opaque:
    """A member that `--shallow` leaves as it is."""

    size: int
    shape: Shape


@dataclass(frozen=True)
class Unknown:
    """`reason` completes "the member ..."."""

    reason: str
    name: str = ""  # if a twin can hold it


@dataclass(frozen=True)
class Member:
    """`offset` is within `owner`, which declares it, and `position` is in bits from the whole."""

    name: str
    shape: Shape
    owner: str
    owner_key: str
    offset: int
    size: int
    position: int
    bit_width: int = 0
    unions: tuple[int, ...] = ()  # a number for each union around it
    anonymous: tuple[tuple[str, int], ...] = ()  # the keyword and number of each such scope


@dataclass(eq=False)
class Record:
    """A struct, class or union. `key` is its name in options, which an unnamed one has too."""

    name: str
    key: str
    size: int
    is_polymorphic: bool = False
    is_nested: bool = False  # and so perhaps private
    keyword: str = ""  # before the name, if a variable or function has that too
    alignment: int = 1
    refusal: str = ""
    members: list[Member] = field(default_factory=list)
    derived: list[Record] = field(default_factory=list)

    @property
    def spelling(self) -> str:
        return self.keyword + self.name


Shape: TypeAlias = Value | Pointer | Array | Container | Opaque | Unknown | Record


def parts_of(shape: Shape) -> tuple[Shape, ...]:
    """What a member's type is made of, as far as the next struct."""
    if isinstance(shape, Pointer):
        return () if shape.rule == "cf::shallow" else (shape.target,)
    if isinstance(shape, Array):
        return (shape.element,)
    return shape.elements if isinstance(shape, Container) else ()
