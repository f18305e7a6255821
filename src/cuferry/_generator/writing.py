"""Descriptions and twins, as a C++ header."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from cuferry._errors import ArgumentError
from cuferry._generator.lengths import bit_field
from cuferry._generator.rules import records_in
from cuferry._generator.shapes import (
    Array,
    Container,
    Member,
    Opaque,
    Pointer,
    Record,
    Shape,
    Unknown,
    Value,
    parts_of,
)
from cuferry._schema.names import CPP_KEYWORDS

_WIDTH, _INDENT = 100, "    "


def header(records: Sequence[Record], includes: Sequence[str], options: Sequence[str]) -> str:
    """`options` are those of the command, for the comment at the top."""
    writer = _Writer(records)
    sections = [
        "\n".join(["// Written by `cuferry generate`, with:", *(f"//   {o}" for o in options)])
        + "\n#pragma once",
        "#include <cuferry/describe.h>",
        "\n".join(f'#include "{path}"' for path in includes),
        *writer.twins(),
        "CUFERRY_BEGIN_DESCRIPTIONS",
        *map(writer.description, records),
        "CUFERRY_END_DESCRIPTIONS",
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _rules(shape: Shape, member: Member) -> list[str]:
    if isinstance(shape, Opaque):
        return ["cf::opaque"]
    if isinstance(shape, Value):
        return [] if shape.is_number else ["cf::plain"]
    own = [shape.rule] if isinstance(shape, Pointer) else []
    inner = [rules for part in parts_of(shape) if (rules := _rules(part, member))]
    if any(rules != inner[0] for rules in inner):
        raise ArgumentError(
            f"`{member.owner_key}.{member.name}` is a pair whose halves need different rules. Make "
            "it a struct."
        )
    return own + (inner[0] if inner else [])


def _embedded(shape: Shape) -> Iterator[Record]:
    """The structs that must be complete before a member of this type."""
    if isinstance(shape, Record):
        yield shape
    elif isinstance(shape, Array) or (
        isinstance(shape, Container) and shape.there in ("cf::optional", "std::pair")
    ):
        for part in parts_of(shape):
            yield from _embedded(part)


def _from_top(name: str) -> str:
    """Within a twin, its members and the names in `cf` would hide the user's."""

    def qualified(word: re.Match[str]) -> str:
        is_safe = word[0] in CPP_KEYWORDS or re.fullmatch(r"std|cf|cuferry_.*|_[A-Z_].*", word[0])
        return word[0] if is_safe else f"::{word[0]}"

    return re.sub(r"(?<![\w:])[^\W\d]\w*", qualified, name)


def _alignment(record: Record, member: Member) -> str:
    """An array keeps what `alignas` may have given it, which a kernel's vector loads rely on."""
    alignment = math.gcd(record.alignment, member.position // 8, 256)
    return f"alignas({alignment}) " * (isinstance(member.shape, Array) and alignment > 8)


class _Writer:
    def __init__(self, records: Sequence[Record]) -> None:
        self._records = records
        self._twinned: set[Record] = set()
        self._aliases: dict[str, str] = {}
        while more := {r for r in records if r not in self._twinned and self._changing(r)}:
            self._twinned |= more
        for record in records:
            if record in self._twinned:
                self._require_twin(record)

    def _changing(self, record: Record) -> list[Member]:
        return [member for member in record.members if self._changes(member.shape)]

    def _changes(self, shape: Shape) -> bool:
        """Whether its type on the device is another."""
        if isinstance(shape, Record):
            return shape in self._twinned
        is_smart = isinstance(shape, Pointer) and shape.hold != "raw"
        is_standard = isinstance(shape, Container) and shape.changes
        return is_smart or is_standard or any(map(self._changes, parts_of(shape)))

    def _require_twin(self, record: Record) -> None:
        cause = f"`{record.key}.{self._changing(record)[0].name}` reaches a standard container"
        if record.is_polymorphic:
            raise ArgumentError(
                f"{cause} or smart pointer, which the class's virtual functions could not use on "
                "the device. Make it a cf::span or a raw pointer."
            )
        if fields := [member.name for member in record.members if member.bit_width]:
            raise ArgumentError(
                f"{cause} or smart pointer, so the device gets a twin, which cannot have the "
                f"bit-field `{fields[0]}`. Move the bit-fields into a struct of their own."
            )

    def _name(self, shape: Record | Value) -> str:
        """Outside a description, a nested type is named through an alias in case it is private."""
        if not shape.is_nested:
            return _from_top(shape.spelling if isinstance(shape, Record) else shape.name)
        if shape.name not in self._aliases:
            alias = re.sub(
                r"[\W_]+", "_", f"cuferry_{shape.name.replace('cf::member_type', '')}"
            ).strip("_")
            while alias in self._aliases.values():
                alias += "_"
            self._aliases[shape.name] = alias
        return self._aliases[shape.name]

    def _twin(self, record: Record) -> str:
        """As it is named outside a twin."""
        return f"cf::twin<{self._name(record) if record.is_nested else record.spelling}>"

    def _declaration(self, shape: Shape, inner: str = "", const: bool = False) -> str:
        """The type on the device, around the declarator `inner`."""
        if isinstance(shape, Pointer):
            inner = (
                f"*{' const' * const} {inner}".rstrip()
                if const or inner[:1] not in "*["
                else f"*{inner}"
            )
            if isinstance(shape.target, Unknown):
                return self._declaration(Value("void"), inner, shape.const)
            target = self._as_it_is(shape.target) if shape.rule == "cf::shallow" else shape.target
            return self._declaration(target, inner, shape.const)
        if isinstance(shape, Array) and (not shape.is_standard or self._changes(shape)):
            inner = f"({inner})" if inner.startswith("*") else inner
            return self._declaration(shape.element, f"{inner}[{shape.count}]", const)
        if isinstance(shape, Opaque):
            kept = self._as_it_is(shape.shape)
            if kept == Value("void"):
                return f"alignas(8) unsigned char {inner}[{shape.size}]"
            return self._declaration(kept, inner)
        if isinstance(shape, Array):
            name = f"std::array<{self._declaration(shape.element)}, {shape.count}>"
        elif isinstance(shape, Container):
            elements = (self._declaration(each, "", shape.const) for each in shape.elements)
            name = f"{shape.there}<{', '.join(elements)}>"
        elif isinstance(shape, Record):
            name = _from_top(self._twin(shape)) if shape in self._twinned else self._name(shape)
        elif isinstance(shape, Value):
            name = "volatile " * shape.is_volatile + self._name(shape)
        else:
            name = "void"
        return f"{'const ' * const}{name}{' ' * (inner[:1] not in '*[')}{inner}"

    def _as_it_is(self, shape: Shape) -> Shape:
        """The host's type, or `void` for one that device code cannot use."""
        if isinstance(shape, Unknown) and shape.name:
            return Value(shape.name)
        if isinstance(shape, Record):
            return Value(self._name(shape))
        if isinstance(shape, Pointer) and shape.hold == "raw":
            return Pointer(shape.target, shape.const, rule="cf::shallow")
        return shape if isinstance(shape, Value) else Value("void")

    def twins(self) -> list[str]:
        ordered: dict[Record, None] = {}

        def add(record: Record) -> None:
            if record in self._twinned and record not in ordered:
                for inner in (each for m in record.members for each in _embedded(m.shape)):
                    add(inner)
                ordered[record] = None

        for record in self._records:
            add(record)
        early: dict[Record, None] = {}  # those that are named before they are defined
        places = {record: place for place, record in enumerate(ordered)}
        for record, place in places.items():
            named = (each for m in record.members for each in records_in(m.shape))
            early |= dict.fromkeys(each for each in named if places.get(each, -1) > place)
        bodies = [
            "\n".join(
                [f"template <>\nstruct {self._twin(r)} {{", *self._body(r, r.members, 0), "};"]
            )
            for r in ordered
        ]
        aliases = (
            f"template struct cf::name<struct {alias}_tag, {name}>;\n"
            f"using {alias} = cf::named<{alias}_tag>::type;"
            for name, alias in self._aliases.items()
        )
        forward = (f"template <>\nstruct {self._twin(record)};" for record in early)
        return ["\n".join(aliases), "\n".join(forward), *bodies]

    def _body(self, record: Record, members: Sequence[Member], depth: int) -> Iterator[str]:
        indent = _INDENT * (depth + 1)
        for scope, group in groupby(members, lambda member: member.anonymous[depth : depth + 1]):
            if scope:
                yield f"{indent}{scope[0][0]} {{"
                yield from self._body(record, list(group), depth + 1)
                yield f"{indent}}};"
            else:
                for member in group:
                    declaration = self._declaration(member.shape, _twin_name(record, member))
                    yield f"{indent}{_alignment(record, member)}{declaration};"

    def description(self, record: Record) -> str:
        entries = [self._entry(record, member) for member in record.members]
        if record.derived:
            entries.append(_wrapped("cf::derived<", [each.spelling for each in record.derived]))
        opening = f"template struct cf::describe<{record.spelling}, {record.size}"
        return f",\n{_INDENT}".join([opening, *entries]) + ">;"

    def _entry(self, record: Record, member: Member) -> str:
        if member.bit_width:
            return f"{bit_field(member)} /* {member.name} */"
        # A macro would split the type at its comma.
        offset_of = "__builtin_offsetof" if "," in member.owner else "offsetof"
        owner = record.spelling if member.owner == record.name else member.owner
        parts = [
            f"&{member.owner}::{member.name}",
            f"cf::at<{offset_of}({owner}, {member.name}), {member.offset}, {member.size}>",
        ]
        if record in self._twinned:
            parts.append(f"cf::as<&{self._twin(record)}::{_twin_name(record, member)}>")
        return _wrapped("cf::member<", parts + _rules(member.shape, member))


def _twin_name(record: Record, member: Member) -> str:
    """A base's member that another hides gets the base's name in front."""
    last = next(each for each in reversed(record.members) if each.name == member.name)
    return member.name if last is member else re.sub(r"\W+", "_", f"{member.owner}_{member.name}")


def _wrapped(opening: str, parts: Sequence[str]) -> str:
    lines = [_INDENT + opening + parts[0]]
    for part in parts[1:]:
        if len(lines[-1]) + len(part) + len(", >>;") <= _WIDTH:
            lines[-1] += f", {part}"
        else:
            lines[-1] += ","
            lines.append(" " * len(_INDENT + opening) + part)
    return "\n".join(lines).lstrip() + ">"
