"""DWARF types as layouts."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace

from cuferry._compiler import library_types
from cuferry._compiler.debug_info import QUALIFIER_TAGS, RECORD_TAGS, REFERENCE_TAGS, Entry
from cuferry._compiler.library_types import COMPLEX_TYPEDEFS, container_kind
from cuferry._compiler.names import demangle, last_component, readable
from cuferry._schema import templates
from cuferry._schema.layouts import (
    Enum,
    Field,
    FixedArray,
    Form,
    Layout,
    Opaque,
    Optional,
    Pointer,
    Scalar,
    Span,
    Struct,
    qualified,
)

_INTEGER_NAMES = {1: "char", 2: "short", 4: "int", 8: "long"}

_VIRTUAL = (
    "it has virtual functions or a virtual base, and only device code can set their table; "
    "construct it in a kernel, in storage from cuferry.zeros"
)
_INCOMPLETE = "it is declared but not defined; include its definition"
_UNDESCRIBED = (
    "the compiler does not describe it; define it outside any function, with only members that "
    "device code supports"
)
_FUNCTION = "the host cannot know a device function's address; pass an enum and switch on it"
_FLEXIBLE = "a flexible array member has no size; use a pointer or cf::span"


class Translator:
    """Gives one `Struct` for each C++ struct, however many sources define it."""

    def __init__(self, library_dirs: Collection[str], known: Iterable[Entry] = ()) -> None:
        """`known` supplies definitions for the structs that another source only declares."""
        self.own_types: dict[str, Struct | Enum] = {}
        self._library_dirs = library_dirs
        self._definitions = {_name(entry): entry for entry in known if entry.size}
        self._structs: dict[Hashable, Struct] = {}
        self._unfilled: deque[tuple[Struct, Entry]] = deque()

    def layout(self, entry: Entry) -> Layout:
        # Fields are filled from a work list, so a long chain of structs needs no deep stack.
        layout = self._layout(entry)
        while self._unfilled:
            struct, record = self._unfilled.popleft()
            struct.fields = self._fields(record)
        return layout

    def spelling(self, entry: Entry | None) -> str:
        """The type as its declaration has it, with typedefs kept."""
        if entry is None:
            return "void"
        if entry.tag == "typedef":
            return entry.name
        if entry.tag == "const_type":
            return qualified(self.spelling(entry.type), True)
        if entry.tag in QUALIFIER_TAGS:
            return self.spelling(entry.type)
        if entry.tag in REFERENCE_TAGS:
            return f"{self.spelling(entry.type)}&"
        if entry.tag == "pointer_type":
            return f"{self.spelling(entry.type)}*"
        return self.layout(entry).name

    def _layout(self, entry: Entry) -> Layout:
        while entry.tag in QUALIFIER_TAGS and entry.type:
            layout = self._complex_typedef(entry)
            if layout:
                return layout
            entry = entry.type
        if entry.tag == "base_type":
            return library_types.number(entry)
        if entry.tag == "pointer_type" or entry.tag in REFERENCE_TAGS:
            return self._pointer(entry)
        if entry.tag == "array_type":
            return self._array(entry)
        if entry.tag == "enumeration_type":
            return self._enum(entry)
        if entry.tag in RECORD_TAGS:
            return self._record(entry)
        name = "function" if entry.tag == "subroutine_type" else entry.name or entry.tag
        return Opaque(name, entry.size, 1, "it has no form on the host; use plain data")

    def _complex_typedef(self, entry: Entry) -> Scalar | None:
        if entry.name in COMPLEX_TYPEDEFS and self._is_library(entry):
            return Scalar(entry.name, "complex", COMPLEX_TYPEDEFS[entry.name])
        return None

    def _pointer(self, entry: Entry) -> Layout:
        target = entry.type and entry.type.unqualified()
        const = is_const(entry.type)
        if entry.type is None or target is None:
            return Pointer(None, const)
        if target.tag == "subroutine_type":
            return Opaque("function pointer", Pointer.size, Pointer.alignment, _FUNCTION)
        return Pointer(self._layout(entry.type), const)

    def _array(self, entry: Entry) -> Layout:
        assert entry.type is not None
        layout = self._layout(entry.type)
        for extent in reversed(entry.children("subrange_type")):
            count = extent.attribute("count", extent.attribute("upper_bound", -1) + 1)
            if count <= 0:
                return Opaque(f"{layout.name}[]", 0, layout.alignment, _FLEXIBLE)
            layout = FixedArray(layout, count, _form(layout))
        return layout

    def _enum(self, entry: Entry) -> Layout:
        name = _name(entry)
        values = [
            (last_component(demangle(child.name)), child.attribute("const_value"))
            for child in entry.children("enumerator")
        ]
        if entry.size not in _INTEGER_NAMES:
            return Opaque(
                name, entry.size, entry.size, "its base is too wide; use 64 bits or fewer"
            )
        signed = entry.facts.signed if entry.facts else any(value < 0 for _, value in values)
        base = _INTEGER_NAMES[entry.size]
        base = f"unsigned {base}" if not signed else "signed char" if base == "char" else base
        modulus = 1 << 8 * entry.size
        lowest = -modulus // 2 if signed else 0
        members = tuple((key, (value - lowest) % modulus + lowest) for key, value in values)
        enum = Enum(name, Scalar(base, "int" if signed else "uint", entry.size), members)
        self._list(enum, entry)
        return enum

    def _record(self, record: Entry) -> Layout:
        name = _name(record)
        if not record.size:
            record = self._definitions.get(name, record)
        if not record.size:
            return self._struct(name, record)
        if container_kind(record):
            return self._container(record)
        return library_types.leaf_layout(record, self._library_dirs) or self._struct(name, record)

    def _container(self, record: Entry) -> Layout:
        first = self._layout(record.members[0].type)
        kind = container_kind(record)
        if kind == "optional" and Optional(first).size == record.size:
            return Optional(first)
        if kind == "ndspan" and isinstance(first, Pointer) and first.target:
            rank = (record.size - Pointer.size) // 16
            return templates.ndspan(first.target, (None,) * rank, first.const)
        if kind in ("span", "vector") and isinstance(first, Pointer) and first.target:
            return Span(first.target, first.const, _form(first.target), growable=kind == "vector")
        reason = "its element has no form on the host; wrap the element in a struct of plain data"
        return Opaque(f"cf::{readable(record.name)}", record.size, Pointer.alignment, reason)

    def _struct(self, name: str, record: Entry) -> Struct:
        members = tuple(
            (m.name, m.bit_position, m.bit_width, *((e.tag, e.name) for e in m.type.chain()))
            for m in record.members
        )
        key = (name, record.size, members)
        if key not in self._structs:
            struct = self._structs[key] = Struct(name, record.size, refusal=_refusal(record))
            struct.bases = tuple(_base_names(record))
            if record.facts and record.size:
                struct.alignment = record.facts.alignment
                struct.trivially_copyable = record.facts.trivially_copyable
            self._unfilled.append((struct, record))
            self._list(struct, record)
        return self._structs[key]

    def _fields(self, record: Entry) -> list[Field]:
        found: list[tuple[str, Field]] = []  # each with the base that it comes from, if any
        for member in record.members:
            offset, bit_offset = divmod(member.bit_position, 8)
            inner = member.type.unqualified()
            if inner and (member.is_base or not member.name):
                base = library_types.plain_name(inner) if member.is_base else ""
                found += [(base, replace(f, offset=offset + f.offset)) for f in self._fields(inner)]
            elif member.name != "__vptr":
                layout = self._layout(member.type)
                found.append(("", Field(member.name, layout, offset, bit_offset, member.bit_width)))
        uses = Counter(field.name for _, field in found)
        fields = []
        for base, field in found:
            name = field.name
            if base and uses[name] > 1:  # hidden, or ambiguous between bases
                name = f"{base}_{name}"
                while name in uses:
                    name += "_"
                uses[name] = 1
            in_union = field.in_union or record.tag == "union_type"
            fields.append(replace(field, name=name, in_union=in_union))
        return fields

    def _is_library(self, entry: Entry) -> bool:
        return library_types.is_library(_name(entry), entry.file, self._library_dirs)

    def _list(self, layout: Struct | Enum, entry: Entry) -> None:
        if "{" not in layout.name and not self._is_library(entry):  # "{" marks an unnamed type
            self.own_types.setdefault(layout.name, layout)


def is_const(entry: Entry | None) -> bool:
    """Whether the type, or the element of an array, is const."""
    for wrapper in entry.chain() if entry else ():
        if wrapper.tag not in (*QUALIFIER_TAGS, "array_type") or wrapper.tag == "const_type":
            return wrapper.tag == "const_type"
    return False


def _name(entry: Entry) -> str:
    return entry.facts.name if entry.facts else readable(demangle(entry.name))


def _form(element: Layout) -> Form:
    return "str" if isinstance(element, Scalar) and element.kind == "char" else "array"


def _refusal(record: Entry) -> str:
    if not record.size:
        return _INCOMPLETE if record.facts else _UNDESCRIBED
    if _is_dynamic(record):
        return _VIRTUAL
    return "" if record.facts else _UNDESCRIBED


def _bases(record: Entry) -> list[Entry]:
    return [base for m in record.members if m.is_base and (base := m.type.unqualified())]


def _base_names(record: Entry) -> list[str]:
    return [name for base in _bases(record) for name in (*_base_names(base), _name(base))]


def _is_dynamic(record: Entry) -> bool:
    has_table = any(member.name == "__vptr" for member in record.members)
    return has_table or any(map(_is_dynamic, _bases(record)))
