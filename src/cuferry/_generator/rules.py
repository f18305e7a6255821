"""Gives each pointer its rule, from the options or by default, and refuses what has none."""

from __future__ import annotations

import graphlib
import re
import shlex
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from cuferry._errors import ArgumentError, UnknownNameError, suggest
from cuferry._generator.lengths import Length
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

_TARGET = re.compile(r"([\w:<>,*&()\[\]'+\-. ]+)\. *(\w+)((?: *\[ *\w* *\])*) *")
_INDEX_NAMES = "ijkl"  # the library has four levels


@dataclass(eq=False)
class Option:
    """`--length S.p[i]=EXPR`, or `--shallow S.p` with no expression."""

    struct: str
    member: str
    indices: tuple[str, ...]
    expression: str | None
    shown: str
    is_used: bool = False

    @staticmethod
    def read(flag: str, text: str) -> Option:
        target, equals, expression = text.partition("=")
        found = _TARGET.fullmatch(target)
        if not found or bool(equals) != (flag == "--length"):
            form = "Struct.pointer=EXPRESSION" if flag == "--length" else "Struct.pointer"
            raise ArgumentError(f"{flag} takes the form {form}, but got {text!r}.")
        indices = tuple(re.findall(r"\[ *(\w*)", found[3]))
        if len(indices) > len(_INDEX_NAMES):
            raise ArgumentError(f"{flag} {target}: there may be {len(_INDEX_NAMES)} indices.")
        shown = f"{flag} {shlex.quote(text)}"
        return Option(found[1].strip(), found[2], indices, expression if equals else None, shown)


def _bare(name: str) -> str:
    return name.replace(" ", "").removeprefix("::")


def _spellings(key: str) -> tuple[str, str]:
    """A struct's name, and the same with no template arguments, which stands for any."""
    general, count = _bare(key), 1
    while count:
        general, count = re.subn(r"<[^<>]*>", "", general)
    return _bare(key), general


def _reaches_pointer(shape: Shape) -> bool:
    return isinstance(shape, Pointer) or any(map(_reaches_pointer, parts_of(shape)))


def _is_flat(shape: Shape) -> bool:
    """Whether its bytes are all there is to it."""
    if isinstance(shape, Record):
        return not shape.is_polymorphic and all(_is_flat(each.shape) for each in shape.members)
    if isinstance(shape, Pointer):
        return shape.rule == "cf::shallow" and shape.hold == "raw"
    if isinstance(shape, Container) and shape.there != "std::pair":
        return False
    return all(map(_is_flat, parts_of(shape)))


def _is_for_the_host(shape: Shape) -> bool:
    """Whether no option could make a class with virtual functions that holds it fit a device."""
    if isinstance(shape, Record):
        return bool(shape.refusal) or any(_is_for_the_host(each.shape) for each in shape.members)
    if isinstance(shape, Array):
        return _is_for_the_host(shape.element)
    is_smart = isinstance(shape, Pointer) and shape.hold != "raw"
    return is_smart or (isinstance(shape, Container) and shape.changes)


def records_in(shape: Shape) -> Iterator[Record]:
    if isinstance(shape, Record):
        yield shape
    for part in parts_of(shape):
        yield from records_in(part)


def _reached(roots: Iterable[Record], visit: Callable[[Record], None]) -> list[Record]:
    """`visit` sees each struct before its members are followed, and may change them."""
    reached = dict.fromkeys(roots)
    pending = deque(reached)
    while pending:
        record = pending.popleft()
        visit(record)
        found = (each for member in record.members for each in records_in(member.shape))
        for each in (*found, *record.derived):
            if each not in reached:
                reached[each] = None
                pending.append(each)
    return list(reached)


def apply_options(named: Mapping[str, Record], options: Sequence[Option]) -> list[Record]:
    """Changes the members in place. Returns the structs that a copy can reach, the named first."""
    return _Rules(named, options).apply()


class _Rules:
    def __init__(self, named: Mapping[str, Record], options: Sequence[Option]) -> None:
        self._named, self._options = named, options
        self._problems: list[str] = []
        self._counted_by: dict[str, set[str]] = {}
        self._keys: dict[str, str] = {}  # by each name that a struct goes by
        _reached(named.values(), self._add_names)
        # The name that --type gave may be a typedef's.
        self._keys |= {_bare(name): _bare(record.key) for name, record in named.items()}
        self._struct_of = {option: self._find_struct(option) for option in options}

    def _add_names(self, record: Record) -> None:
        for key in {record.key, *(member.owner_key for member in record.members)}:
            self._keys |= {name: name for name in _spellings(key)}

    def _find_struct(self, option: Option) -> str:
        """Namespaces and outer classes may be left out, if that leaves one struct."""
        name = _bare(option.struct)
        if name in self._keys or option.struct.startswith("::"):
            return self._keys.get(name, name)
        pattern = re.sub(r"(?<=[<,])", r"(?:\\w+::)*", re.escape(name))
        keys = {k for known, k in self._keys.items() if re.fullmatch(f"(.+::)?{pattern}", known)}
        found = sorted(k for k in keys if k == _spellings(k)[1] or _spellings(k)[1] not in keys)
        if len(found) > 1:
            choices = " or ".join(f"`{key}`" for key in found)
            raise ArgumentError(f"{option.shown}: `{option.struct}` may be {choices}. Name one.")
        return found[0] if found else name

    def apply(self) -> list[Record]:
        reached = _reached(self._named.values(), self._fill)
        self._require_use(reached)
        for record in reached:
            self._problems += (
                f"`{m.owner_key}.{m.name}` is in a union, so nothing says whether its pointers are "
                f"in use. Add {_option('--shallow', m)} to copy it as it is."
                for m in record.members
                if m.unions and not _is_flat(m.shape)
            )
        if self._problems:
            raise ArgumentError("\n".join(dict.fromkeys(self._problems)))
        return reached

    def _fill(self, record: Record) -> None:
        if record.refusal:
            self._problems.append(f"`{record.key}` {record.refusal}, which cuferry cannot copy.")
        # Such a class must not keep the rest of its hierarchy from the device.
        record.derived = [each for each in record.derived if not _is_for_the_host(each)]
        self._counted_by = {}
        record.members = [replace(m, shape=self._member(record, m)) for m in record.members]
        try:
            graphlib.TopologicalSorter(self._counted_by).prepare()
        except graphlib.CycleError as circle:
            name = circle.args[1][0]
            raise ArgumentError(f"--length: `{record.key}.{name}` is counted by itself.") from None

    def _given(self, record: Record, member: Member) -> list[Option]:
        """Those for the struct itself come before those for the base that declares the member."""
        return [
            each
            for key in dict.fromkeys([*_spellings(record.key), *_spellings(member.owner_key)])
            for each in self._options
            if each.member == member.name and self._struct_of[each] == key
        ]

    def _member(self, record: Record, member: Member) -> Shape:
        given = self._given(record, member)
        whole = [each for each in given if each.expression is None and not each.indices]
        if member.shape == Unknown("is a reference"):
            self._problems.append(
                f"`{member.owner_key}.{member.name}` is a reference. Make it a pointer."
            )
        elif whole and not _reaches_pointer(member.shape):
            whole[0].is_used = True
            return Opaque(member.size, member.shape)
        elif member.unions and not whole and _reaches_pointer(member.shape):
            return member.shape  # it is refused with the unions
        else:
            return self._shape(member.shape, record, member, 0, is_first=True)
        return member.shape

    def _shape(
        self, shape: Shape, record: Record, member: Member, depth: int, is_first: bool
    ) -> Shape:
        """`depth` counts the indices that lead here, and `is_first` that no pointer does."""
        if isinstance(shape, Unknown):
            self._problems.append(
                f"`{member.owner_key}.{member.name}` {shape.reason}. Add "
                f"{_option('--shallow', member)} to copy it as it is."
            )
        elif isinstance(shape, Array):
            element = self._shape(shape.element, record, member, depth + 1, is_first)
            return replace(shape, element=element)
        elif isinstance(shape, Container):
            depth += shape.there not in ("cf::optional", "std::pair")
            parts = (self._shape(each, record, member, depth, is_first) for each in shape.elements)
            return replace(shape, elements=tuple(parts))
        elif isinstance(shape, Pointer):
            rule = self._rule(shape, record, member, depth, is_first)
            if rule in ("", "cf::shallow"):
                return replace(shape, rule=rule)
            is_one = rule == "cf::one"
            is_first = is_first and is_one and shape.hold == "smart"
            target = self._shape(shape.target, record, member, depth + (not is_one), is_first)
            return replace(shape, target=target, rule=rule)
        return shape

    def _rule(
        self, pointer: Pointer, record: Record, member: Member, depth: int, is_first: bool
    ) -> str:
        # A length for a smart pointer to one pointer, or to a container of them, is for those.
        passes_on = pointer.hold == "smart" and _reaches_pointer(pointer.target)
        fitting = [
            each
            for each in self._given(record, member)
            if (len(each.indices) == depth or (is_first and not each.indices))
            and (each.expression is None or not passes_on)
        ]
        for option in fitting[:1]:
            key = self._struct_of[option]
            if rivals := [each for each in fitting[1:] if self._struct_of[each] == key]:
                raise ArgumentError(f"{option.shown} and {rivals[0].shown} are for one pointer.")
            for each in fitting:
                each.is_used = True
            if option.expression is None:
                return "cf::shallow"
            length = Length(record, option.expression, option.indices, option.shown)
            if is_first:
                self._counted_by[member.name] = {each.name for each in length.arrays}
            for array in length.arrays:
                given = [each.expression for each in self._given(record, array)]
                if isinstance(array.shape, Pointer) and not any(given):
                    raise ArgumentError(f"{option.shown}: `{array.name}` needs a --length too.")
            return length.rule
        target = pointer.target
        if pointer.hold == "raw" and isinstance(target, Value) and target.name == "char":
            return "cf::text"
        is_struct = isinstance(target, Record | Container) or (
            isinstance(target, Value) and not target.is_number
        )
        if pointer.hold == "smart" or (pointer.hold == "raw" and is_struct):
            return "cf::one"
        name, levels = f"`{member.owner_key}.{member.name}`", 0 if is_first else depth
        shallow = f"{_option('--shallow', member, levels)} to copy the pointer as it is"
        if isinstance(target, Unknown):
            self._problems.append(f"{name} {target.reason}. Add {shallow}.")
        else:
            what = "is a pointer" if is_first and not depth else "holds pointers"
            counted = _option("--length", member, levels, "=COUNT")
            self._problems.append(f"{name} {what} with no length. Add {counted}, or {shallow}.")
        return ""

    def _require_use(self, records: list[Record]) -> None:
        for option in (each for each in self._options if not each.is_used):
            key = self._struct_of[option]
            members = [
                m
                for r in records
                for m in r.members
                if key in (*_spellings(r.key), *_spellings(m.owner_key))
            ]
            if not members:
                others = suggest(option.struct, (record.key for record in records))
                raise UnknownNameError(
                    f"{option.shown}: no --type reaches a struct `{option.struct}`. {others}"
                )
            if option.member not in (names := [member.name for member in members]):
                others = suggest(option.member, names)
                raise UnknownNameError(
                    f"{option.shown}: {option.struct} has no member `{option.member}`. {others}"
                )
            if not self._problems:  # which may have hidden its pointer
                raise ArgumentError(f"{option.shown}: there is no pointer there that takes it.")


def _option(flag: str, member: Member, levels: int = 0, rest: str = "") -> str:
    indices = "".join(f"[{name}]" for name in _INDEX_NAMES[:levels])
    return f"{flag} {shlex.quote(f'{member.owner_key}.{member.name}{indices}{rest}')}"
