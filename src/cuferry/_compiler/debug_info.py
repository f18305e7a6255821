"""A debug cubin's symbols and DWARF, in one form for NVRTC and nvcc of every version."""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.elf.elffile import ELFFile

RECORD_TAGS = ("structure_type", "class_type", "union_type")
QUALIFIER_TAGS = ("typedef", "const_type", "volatile_type", "restrict_type")
REFERENCE_TAGS = ("reference_type", "rvalue_reference_type")

# Bits of a symbol's st_other.
_MANAGED, _KERNEL = 0x04, 0x10
# Records of a kernel's .nv.info section. The second serves parameters beyond 4 KiB.
_PARAMETER_RECORDS = (0x17, 0x45)
_SIZED_RECORD = 4


@dataclass(frozen=True)
class Facts:
    """What DWARF leaves out about a struct or an enum, and a probe finds."""

    name: str  # qualified
    alignment: int
    trivially_copyable: bool
    signed: bool
    abstract: bool


class Member(NamedTuple):
    """A data member or a base class. An anonymous struct or union has no name."""

    name: str
    type: Entry
    bit_position: int
    bit_width: int
    is_base: bool
    # A virtual base has no fixed position. The virtual table holds it, this many bytes back.
    table_distance: int = 0

    @property
    def is_virtual_base(self) -> bool:
        """CUDA 13.0 may give one a fixed offset, and mark it only by its name."""
        return bool(self.table_distance) or self.name.startswith("__v_")


class Symbol(NamedTuple):
    name: str
    section: str
    offset: int
    size: int
    is_kernel: bool
    is_managed: bool

    @property
    def is_global_variable(self) -> bool:
        is_in_function = "_ZZ" in self.name
        return self.section.startswith((".nv.global", ".nv.constant")) and not is_in_function


class Entry:
    """A DWARF entry. An image gives one object for each, and reads it only when asked."""

    def __init__(self, image: DebugImage, die: Any) -> None:
        self._image, self._die = image, die
        self.tag: str = str(die.tag).removeprefix("DW_TAG_")
        self.name: str = self.attribute("name", b"").decode(errors="replace")
        self.size: int = self.attribute("byte_size", 0)
        self.facts: Facts | None = None

    def attribute(self, name: str, default: Any = None) -> Any:
        found = self._die.attributes.get(f"DW_AT_{name}")
        return default if found is None else found.value

    @cached_property
    def type(self) -> Entry | None:
        """What it has, names, qualifies or points to. None is `void`."""
        if "DW_AT_type" not in self._die.attributes:
            return None
        entry = self._image.entry(self._die.get_DIE_from_attribute("DW_AT_type"))
        return None if entry.tag == "unspecified_type" else entry

    @property
    def file(self) -> str:
        """Where it is declared; empty for what is built into the compiler."""
        index = self.attribute("decl_file", 0)
        return self._image.files[index - 1] if index else ""

    @property
    def is_struct_or_enum(self) -> bool:
        return self.tag in (*RECORD_TAGS, "enumeration_type")

    def children(self, tag: str) -> list[Entry]:
        return [child for child in self._children if child.tag == tag]

    def chain(self) -> Iterator[Entry]:
        """Itself, then each type that it wraps, as far as a struct, enum, number or function."""
        entry: Entry | None = self
        while entry:
            yield entry
            is_last = entry.tag in ("enumeration_type", "subroutine_type")
            entry = None if is_last else entry.type

    def unqualified(self) -> Entry | None:
        return next((entry for entry in self.chain() if entry.tag not in QUALIFIER_TAGS), None)

    @cached_property
    def members(self) -> list[Member]:
        members = []
        for child in self._children:
            if child.tag not in ("member", "inheritance") or child.type is None:
                continue
            is_base = child.tag == "inheritance" or child.name.startswith(("__b_", "__v_"))
            is_padding = child.name.startswith(("__nv_no_debug_dummy", "__dummy")) or (
                not child.name and child.attribute("bit_size") is not None
            )
            if is_padding:
                continue
            position, width = 8 * child._member_offset(), child.attribute("bit_size", 0)
            if width:  # DWARF 2 counts from the top of the storage unit
                position += 8 * child.size - child._signed("bit_offset") - width
            distance = child._table_distance()
            members.append(Member(child.name, child.type, position, width, is_base, distance))
        return members

    @property
    def bases(self) -> list[tuple[Member, Entry]]:
        return [(m, base) for m in self.members if m.is_base and (base := m.type.unqualified())]

    @cached_property
    def has_table(self) -> bool:
        """Whether it has virtual functions or a virtual base, or inherits them."""
        is_own = any(member.name == "__vptr" for member in self.members)
        return is_own or any(base.has_table for _, base in self.bases)

    @cached_property
    def _children(self) -> list[Entry]:
        return [self._image.entry(die) for die in self._die.iter_children()]

    def _member_offset(self) -> int:
        location = self.attribute("data_member_location", 0)
        return location if isinstance(location, int) else self._operand("DW_OP_plus_uconst")

    def _table_distance(self) -> int:
        is_fixed = isinstance(self.attribute("data_member_location", 0), int)
        return 0 if is_fixed else self._operand("DW_OP_constu")

    def _operand(self, operation: str) -> int:
        steps = self._image.expressions.parse_expr(self.attribute("data_member_location"))
        return next((int(step.args[0]) for step in steps if step.op_name == operation), 0)

    def _signed(self, name: str) -> int:
        """A packed bit-field that crosses its unit has a negative offset, stored as unsigned."""
        value: int = self.attribute(name, 0)
        return (value + 128) % 256 - 128


class DebugImage:
    """One translation unit, compiled with debug information."""

    def __init__(self, cubin: bytes) -> None:
        self._elf = ELFFile(io.BytesIO(cubin))
        self._sections = {section.name: section for section in self._elf.iter_sections()}
        self._entries: dict[int, Entry] = {}
        self.files: list[str] = []
        self.definitions: list[tuple[Symbol, Entry]] = []  # of functions and variables
        if ".debug_info" not in self._sections:
            return
        dwarf = self._elf.get_dwarf_info(relocate_dwarf_sections=False)
        unit = next(dwarf.iter_CUs())
        self.expressions = DWARFExprParser(unit.structs)
        if ".debug_line" in self._sections:
            header = dwarf.line_program_for_CU(unit).header
            directories = [b"", *header["include_directory"]]
            paths = (os.path.join(directories[f.dir_index], f.name) for f in header["file_entry"])
            self.files = [os.path.normpath(os.fsdecode(path)) for path in paths]
        symbols = dict(self.symbols)
        for die in unit.get_top_DIE().iter_children():
            linkage = die.attributes.get("DW_AT_MIPS_linkage_name")
            if linkage and (symbol := symbols.pop(linkage.value.decode(), None)):
                self.definitions.append((symbol, self.entry(die)))

    def entry(self, die: Any) -> Entry:
        if die.offset not in self._entries:
            self._entries[die.offset] = Entry(self, die)
        return self._entries[die.offset]

    def parameter_offsets(self, kernel: Symbol) -> list[int]:
        """Where the driver puts each parameter. Over-aligned ones do not follow C's rule."""
        data, position, offsets = self._sections[f".nv.info.{kernel.name}"].data(), 0, {}
        while position < len(data):
            form, kind, size = struct.unpack_from("<BBH", data, position)
            if kind in _PARAMETER_RECORDS:
                _, ordinal, offset = struct.unpack_from("<IHH", data, position + 4)
                offsets[ordinal] = offset
            position += 4 + (size if form == _SIZED_RECORD else 0)
        return [offsets[ordinal] for ordinal in range(len(offsets))]

    def initial_bytes(self, variable: Symbol) -> bytes | None:
        """None if the value holds addresses, which only loading decides."""
        return None if self.addresses_in(variable) else self.stored_bytes(variable)

    def stored_bytes(self, variable: Symbol) -> bytes:
        data = self._sections[variable.section].data()
        return bytes(data[variable.offset : variable.offset + variable.size])

    def addresses_in(self, variable: Symbol) -> list[tuple[str, int]]:
        """The symbols that a variable's initial value points into, and how far."""
        found, data = [], b""
        for prefix in (".rel", ".rela"):
            section = self._sections.get(prefix + variable.section)
            for relocation in () if section is None else section.iter_relocations():
                if 0 <= (at := relocation["r_offset"] - variable.offset) < variable.size:
                    data = data or self.stored_bytes(variable)
                    stored = int.from_bytes(data[at : at + 8], "little")
                    offset = relocation.entry.get("r_addend", stored)
                    found.append((self._symbols[relocation["r_info_sym"]].name, offset))
        return found

    @cached_property
    def symbols(self) -> dict[str, Symbol]:
        """Those that it defines."""
        has_table = ".symtab" in self._sections
        return {s.name: s for s in (self._symbols if has_table else ()) if s.section}

    @cached_property
    def _symbols(self) -> list[Symbol]:
        table = self._sections[".symtab"]
        sections = [section.name for section in self._elf.iter_sections()]
        symbols = []
        # pyelftools drops the bits of st_other that NVIDIA uses.
        for name, _, other, index, offset, size in struct.iter_unpack("<IBBHQQ", table.data()):
            section = sections[index] if index < len(sections) else ""
            flags = bool(other & _KERNEL), bool(other & _MANAGED)
            symbols.append(
                Symbol(table.stringtable.get_string(name), section, offset, size, *flags)
            )
        return symbols
