"""DWARF types as layouts."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from cuferry._compiler import array_views, library_types
from cuferry._compiler.debug_info import QUALIFIER_TAGS, RECORD_TAGS, REFERENCE_TAGS, Entry, Member
from cuferry._compiler.emission import Function, signature_of
from cuferry._compiler.library_types import COMPLEX_TYPEDEFS, container_kind
from cuferry._compiler.names import demangle, last_component, readable
from cuferry._compiler.virtual_tables import Subobject, VirtualTable, subobjects
from cuferry._schema import templates
from cuferry._schema.annotations import arrange
from cuferry._schema.layouts import (
    Ancestor,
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
    Variant,
    function_pointer,
    qualified,
)

_INTEGER_NAMES = {1: "char", 2: "short", 4: "int", 8: "long"}

_ABSTRACT = (
    "it is abstract; give objects of the classes that derive from it, through a pointer such as "
    "cuferry.Ref[{}]"
)
_UNPLACED = (
    "only its virtual table says where its virtual bases lie, and the compiler emits none; give it "
    "a public `__device__` constructor, and define all its virtual functions"
)
_INCOMPLETE = "it is declared but not defined; include its definition"
_UNDESCRIBED = (
    "the compiler does not describe it; define it outside any function, with only members that "
    "device code supports"
)
_FLEXIBLE = "a flexible array member has no size; use a pointer or cf::span"


class Translator:
    """Gives one `Struct` for each C++ struct, however many sources define it."""

    def __init__(
        self,
        library_dirs: Collection[str],
        known: Iterable[Entry],
        tables: Mapping[str, VirtualTable],
        functions: Sequence[Function],
    ) -> None:
        """`known` supplies definitions for the structs that another source only declares."""
        self.own_types: dict[str, Struct | Enum] = {}
        self._library_dirs, self._tables, self._functions = library_dirs, tables, functions
        self._definitions = {_name(entry): entry for entry in known if entry.size}
        self._structs: dict[Hashable, Struct] = {}
        self._unfilled: deque[tuple[Struct, Entry]] = deque()

    def layout(self, entry: Entry) -> Layout:
        # Fields are filled from a work list, so a long chain of structs needs no deep stack.
        layout = self._layout(entry)
        while self._unfilled:
            struct, record = self._unfilled.popleft()
            bases = subobjects(record, self._tables.get(struct.name)) if record.has_table else []
            struct.fields = self._fields(record, [base for base in bases if base.is_virtual])
            if record.has_table:
                self._relate(struct, bases)
        return layout

    def _relate(self, struct: Struct, bases: list[Subobject]) -> None:
        offsets = {base.offset for base in bases if base.record.has_table}
        struct.tables = tuple(sorted({0, *filter(None, offsets)}))
        if any(base.offset is None for base in bases):
            struct.refusal = struct.refusal or _UNPLACED
        for record, offset, _ in bases:
            base = self._record(self._definitions.get(library_types.class_name(record), record))
            if isinstance(base, Struct):
                struct.ancestors += (Ancestor(base, offset),)
                if record.has_table and struct not in base.derived:
                    base.derived += (struct,)

    def pointer_name(self, function: Entry) -> str:
        """Of a pointer to the function, or to one of this type."""
        types = [function.type, *(p.type for p in function.children("formal_parameter"))]
        result, *parameters = (self._bare_spelling(t and t.unqualified()) for t in types)
        return f"{result} (*)({', '.join(parameters)})"

    def _bare_spelling(self, entry: Entry | None) -> str:
        """With no typedefs. It names a struct without reading it, since that may lead back here."""
        if entry is None:
            return "void"
        if entry.tag in QUALIFIER_TAGS:
            return qualified(self._bare_spelling(entry.type), entry.tag == "const_type")
        if entry.tag == "pointer_type" or entry.tag in REFERENCE_TAGS:
            return self._bare_spelling(entry.type) + "&*"[entry.tag == "pointer_type"]
        return _name(entry) if entry.is_struct_or_enum else self._layout(entry).name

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
            signature = signature_of(target)
            names = {f.name for f in self._functions if signature_of(f.entry) == signature}
            return function_pointer(self.pointer_name(target), sorted(names))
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
        if array_views.is_mdspan(record):
            return self._mdspan(name, record)
        return library_types.leaf_layout(record, self._library_dirs) or self._struct(name, record)

    def _container(self, record: Entry) -> Layout:
        kind = container_kind(record)
        held = [self._layout(entry) for _, entry in library_types.container_members(record)]
        layout = _container_of(kind, held, record.size)
        if layout and layout.size == record.size:
            return layout
        reason = "its element has no form on the host; wrap the element in a struct of plain data"
        if kind == "map":
            reason = "its keys must be integers or cf::span<char>, and its values plain data"
        return Opaque(f"cf::{readable(record.name)}", record.size, Pointer.alignment, reason)

    def _mdspan(self, name: str, record: Entry) -> Layout:
        members, short = array_views.mdspan_members(record, name), array_views.short_name(name)
        if members is None:
            return Opaque(short, record.size, Pointer.alignment, array_views.UNSUPPORTED)
        if name not in self._structs:
            fields = [Field(member, self._layout(entry), at) for member, entry, at in members]
            self._structs[name] = Struct(short, record.size, Pointer.alignment, fields)
        return self._structs[name]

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
                struct.abstract = record.facts.abstract
            self._unfilled.append((struct, record))
            self._list(struct, record)
        return self._structs[key]

    def _fields(self, record: Entry, shared: Iterable[Subobject] = ()) -> list[Field]:
        """`shared` are its virtual bases, which only the whole object can place."""
        found: list[tuple[str, Field]] = []  # each with the base that it comes from, if any
        placed = [
            Member("", b.record, 8 * b.offset, 0, True) for b in shared if b.offset is not None
        ]
        for member in [*placed, *(m for m in record.members if not m.table_distance)]:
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


def _container_of(kind: str, held: list[Layout], size: int) -> Layout | None:
    """`held` has the types of its `container_members`."""
    match kind, held:
        case "span" | "vector", [Pointer(target=element, const=const)] if element:
            return Span(element, const, _form(element), growable=kind == "vector")
        case "ndspan", [Pointer(target=element, const=const)] if element:
            return templates.ndspan(element, (None,) * (size // 16), const)
        case "map", [Pointer(target=Struct(fields=[key, _]) as entry)]:
            is_usable = templates.template_of(entry) and templates.is_key(key.layout)
            return templates.map_of(entry) if is_usable else None
        case _ if not all(part.size for part in held):
            return None
        case "optional", [value]:
            return Optional(value)
        case "variant", _:
            return Variant(tuple(held))
        case "tuple", _:
            return arrange(templates.tuple_of(held))
        case "map_entry", [key_type, value]:
            return arrange(templates.map_entry(key_type, value))
    return None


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
    if not record.facts:
        return _UNDESCRIBED
    return _ABSTRACT.format(record.facts.name) if record.facts.abstract else ""


def _base_names(record: Entry) -> list[str]:
    return [
        name
        for _, base in record.bases
        for name in (*_base_names(base), library_types.class_name(base))
    ]
