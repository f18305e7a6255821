"""Checks an argument against its parameter, and gives its bytes and the memory that it uses."""

from __future__ import annotations

import functools
import re
import struct
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cuferry._backends.protocol import Backend, Queue
from cuferry._compiler.model import Parameter
from cuferry._data import copies, libraries
from cuferry._data.borrowing import check_device, elements_of, pointer_to
from cuferry._data.following import is_vector, passed_as
from cuferry._data.foreign import selection_of
from cuferry._data.live import is_view
from cuferry._data.ordering import Access, Work
from cuferry._data.placement import Destination, value_bytes
from cuferry._data.repointing import for_module
from cuferry._data.selection import OnDevice, Selection
from cuferry._errors import warn
from cuferry._module.tables import Table
from cuferry._packing.inputs.libraries import is_a
from cuferry._packing.plan.errors import BadValue, describe
from cuferry._schema.layouts import Layout, Pointer, Span, Struct, is_function_pointer
from cuferry._schema.logical import other_meaning
from cuferry._schema.scalars import is_stored_as, leaves, scalar_of
from cuferry._schema.slots import code_slots_of
from cuferry._schema.symbols import Symbols
from cuferry._schema.templates import components, is_map
from cuferry._schema.traversal import (
    derived_targets,
    difference,
    holds_pointers,
    parts,
    reachable,
    refusal,
)

REMEMBERED_ROWS = 1024  # of one array, that were passed by value
REMEMBERED_PARAMETERS = 256  # that accepted one array, which may outlive any number of modules
_TEXTURES = "cupy.cuda.texture"


class Use(NamedTuple):
    """The arguments of `Work.use` after the arena."""

    access: Access
    through_pointers: bool
    beyond: Access


class Binding:
    """What is known of one parameter before any launch."""

    def __init__(
        self, parameter: Parameter, position: int, backend: Backend, symbols: Symbols | None
    ) -> None:
        self.parameter, self.layout, self.backend = parameter, parameter.layout, backend
        self.name = parameter.name or f"#{position + 1}"
        layout, self._symbols = self.layout, symbols
        self.has_code = symbols is not None and bool(code_slots_of(layout))
        self.is_pointer = _is_pointer(layout)
        # The type of the array that is passed: what it points to, or the value itself.
        self.element = next(iter(parts(layout)), None) if self.is_pointer else layout
        self.use = self._use(self.element, self.is_pointer and not getattr(layout, "const", False))

    @staticmethod
    def _use(element: Layout | None, writes_elements: bool) -> Use:
        if element is None:
            access = Access.WRITE if writes_elements else Access.READ
            return Use(access, True, Access.WRITE)
        classes = [element, *getattr(element, "derived", ())]
        pointers = [p for p in reachable(classes) if isinstance(p, Pointer | Span)]
        written = [t for p in pointers if not p.const for t in (*parts(p), *derived_targets(p))]
        beyond = Access.WRITE if any(not pointer.const for pointer in pointers) else Access.READ
        embedded = set(reachable(classes, through_pointers=False))
        points_back = any(isinstance(part, Struct) and part in embedded for part in written)
        if writes_elements or points_back:
            return Use(Access.WRITE, bool(pointers), beyond)
        return Use(Access.WRITE_POOLS if beyond else Access.READ, bool(pointers), beyond)

    @functools.cached_property
    def item(self) -> Binding | None:
        """For a pointer to pointers, that of each array or function's name in a list."""
        if not (self.is_pointer and self.element):
            return None
        if not (_is_pointer(self.element) or is_function_pointer(self.element)):
            return None
        each = replace(self.parameter, layout=self.element, offset=0, is_reference=False)
        return (
            None if self.parameter.is_reference else Binding(each, 0, self.backend, self._symbols)
        )

    def bind_table(self, pointers: bytes, work: Work) -> bytes:
        """`pointers` are what `item` has made of a list's arrays."""
        assert self.element
        table = self._new_table(len(pointers) // self.element.size)
        table.set_pointers(pointers)
        work.use(table, self.use.access)
        return struct.pack("=QQ", table.address, table.count)[: self.layout.size]

    def pattern_of(self, value: object) -> object:
        """What recognises arrays that need no more checks than `value`, which was accepted."""
        if not self.is_pointer:
            return None
        inner, alignment = (
            (leaves(self.element)[1], self.element.alignment) if self.element else ((), 1)
        )
        if vector := components(self.element):
            inner = (vector[1],)
        return libraries.pattern_of(
            value, self.backend, inner, alignment, self.parameter.is_reference
        )

    def copied_from(self, value: object) -> Selection | None:
        """The device data that `bind` reads: a struct by value, or a vector's length."""
        if not isinstance(value, OnDevice) or is_vector(self.element):
            return None
        if not self.is_pointer:
            return value._select()
        header = value._select_header()
        return None if header is None or self._needs_table(value._select()) else header

    def vectors_within(self, value: object) -> list[Selection]:
        """The headers of vectors whose present elements `bind` uses, but for `copied_from`."""
        if isinstance(value, OnDevice):
            header = value._select_header() if self.is_pointer else None
            if header is None or not isinstance(self.element, Pointer):
                return []
            return [header] if self._needs_table(value._select()) else []
        if self.is_pointer or not holds_pointers(self.layout):
            return []
        to = Destination(self.backend, "device", self.backend.service_queue)
        return value_bytes(self.layout, value, to, self.name)[1].vectors

    def _needs_table(self, array: Selection) -> bool:
        return isinstance(self.element, Pointer) and isinstance(array.layout, Span)

    def bind(self, value: Any, work: Work, queue: Queue) -> bytes:
        """Raises a BadValue or a DataError if the value does not suit the parameter."""
        takes_vector = isinstance(value, OnDevice) and is_vector(self.element)
        header = value._select_header() if takes_vector else None
        array = selection_of(value, self.backend, queue) if header is None else header
        if self.is_pointer:
            return self._bind_pointer(value, array, work, queue)
        if is_a(value, _TEXTURES, "TextureObject", "SurfaceObject"):
            return self._bind_texture(value, work)
        self._refuse_by_value()
        if array is not None:
            return self._bind_stored_value(array, work)
        to = Destination(self.backend, "device", queue)
        data, borrower = value_bytes(self.layout, value, to, self.name)
        for arena in borrower.kept:
            work.use(arena, self.use.beyond, True, self.use.beyond)
        return self._repointed(data, frozenset())

    def _repointed(self, data: bytes, hints: frozenset[str]) -> bytes:
        if self._symbols is None or not self.has_code:
            return data
        return for_module(self.layout, data, hints, self._symbols)

    def _bind_pointer(self, value: Any, array: Selection | None, work: Work, queue: Queue) -> bytes:
        is_span = isinstance(self.layout, Span)
        if array is None and value is None and not (self.parameter.is_reference or is_span):
            return bytes(self.layout.size)
        if array is None:
            raise self._needs_array(value)
        array, const = passed_as(array, self.element), getattr(self.layout, "const", False)
        if is_vector(self.element) and not isinstance(array.layout, Span):
            raise BadValue(
                f"needs a cuferry.Vector, or a row's vector, but got {array.describe()}."
            )
        if is_map(self.layout) and not is_map((array.origin or array).layout):
            raise BadValue(f"needs one whole map, but got {array.describe()}.")
        if self._needs_table(array):
            return self._bind_rows(array, work, queue)
        address, count, _ = pointer_to(array, self.element, const, self.backend)
        self._check_meaning(array, self.element)
        if self.parameter.is_reference and count != 1:
            raise BadValue(
                f"refers to one element, but got {array.describe()}. Pass one: array[0]."
            )
        data = struct.pack("=QQ", address, count)[: self.layout.size]
        use = self.use
        if use.access == Access.WRITE and not (array.in_rows or use.through_pointers):
            use = use._replace(access=Access.WRITE_POOLS)
        if len(array.accepted) >= REMEMBERED_PARAMETERS:
            array.accepted.clear()
        array.accepted[self] = (data, array.arena, *use)
        work.use(array.arena, *use)
        return data

    def _needs_array(self, value: object) -> BadValue:
        if value is None or isinstance(value, int | float | complex):
            return BadValue(f"needs a device array, but got {describe(value)}.")
        if is_view(value):
            return BadValue("needs a device array, but got a view. Pass the array that it shows.")
        return BadValue(
            f"needs memory that the device can read, but got {describe(value)} on the host. "
            f"Pass cuferry.upload({self.name})."
        )

    def _bind_texture(self, value: Any, work: Work) -> bytes:
        """CuPy's object destroys the texture when it is collected, and keeps its memory alive."""
        kind = "Texture" if is_a(value, _TEXTURES, "TextureObject") else "Surface"
        is_other = re.search(rf"\bcuda(?!{kind})\w+Object_t\b", self.parameter.declaration)
        if is_other or not is_stored_as(self.layout, scalar_of(np.uint64)):
            raise BadValue(f"got a {kind}Object, which is for a `cuda{kind}Object_t`.")
        if self.backend.is_host:
            raise BadValue(
                f"got a {kind}Object, which lies on a GPU, but the module is on the CPU."
            )
        partner = libraries.partner_for(value, self.backend)
        assert partner is not None
        work.borrow(value, partner)
        return struct.pack("=Q", value.ptr)

    def _new_table(self, count: int) -> Table:
        assert self.element
        return Table(self.backend, self.element, count, self.name)

    def _bind_rows(self, rows: Selection, work: Work, queue: Queue) -> bytes:
        """For a `T**`, a table of the pointers that ragged rows hold beside their lengths."""
        wanted, found = self.element, rows.layout
        assert isinstance(wanted, Pointer)
        assert isinstance(found, Span)
        check_device(rows, self.backend)
        if wanted.target and difference(wanted.target, found.element):
            raise BadValue(
                f"expected rows of `{wanted.target.name}`, but got {rows.describe()}. Device "
                "arrays are never converted."
            )
        if found.const and not wanted.const:
            raise BadValue(f"expected rows that it may write, but got {rows.describe()}.")
        if self.parameter.is_reference:
            raise BadValue(f"refers to one bare pointer, but got {rows.describe()}.")
        table = self._new_table(rows.count)
        table.set_rows(rows, queue)
        work.use(table, self.use.access)
        beyond = self.use.beyond
        work.use(rows.arena, Access.WRITE_POOLS if beyond else Access.READ, True, beyond)
        return struct.pack("=QQ", table.address, table.count)[: self.layout.size]

    def _refuse_by_value(self) -> None:
        if reason := refusal(self.layout):
            raise BadValue(f"{reason} Objects that a kernel built can be passed by pointer.")
        for part in reachable([self.layout], through_pointers=False):
            if isinstance(part, Struct) and not (
                part.trivially_copyable or _is_copied_by_bits(part)
            ):
                raise BadValue(
                    f"`{part.name}` has a copy constructor or a destructor, which a launch cannot "
                    "run, so it cannot be passed by value. Take it by pointer or by reference."
                )
        if vector := _vector_within(self.layout):
            raise BadValue(
                f"the kernel would get a copy of {vector}, and appends to it would be lost. "
                f"Declare the parameter as `{self.layout.name}&`, and pass an uploaded one."
            )

    def _check_meaning(self, array: Selection, element: Layout | None) -> None:
        """Only a warning, since the kernel may not read that member, or may not mind."""
        if element and (problem := other_meaning(element, array.layout)):
            warn(
                f"`{self.name}` is passed as it is, but {problem}. To have it converted, upload "
                "its data with the dtype that the module was given."
            )

    def _bind_stored_value(self, array: Selection, work: Work) -> bytes:
        check_device(array, self.backend)
        if elements_of(array, self.layout) or not array.is_contiguous:
            raise BadValue(f"takes one `{self.layout.name}` by value, but got {array.describe()}.")
        self._check_meaning(array, self.element)
        if holds_pointers(self.layout):
            work.use(array.arena, *self.use)
        data = _read_value(array, self.layout.size)
        return self._repointed(data, array.arena.contents.hints) if self.has_code else data


def _is_pointer(layout: Layout) -> bool:
    return isinstance(layout, Pointer) or (isinstance(layout, Span) and not layout.growable)


def _vector_within(layout: Layout) -> str:
    """Names a `cf::vector` that is `layout` or is embedded in it; empty if there is none."""
    embedded = list(reachable([layout], through_pointers=False))
    for part in reversed(embedded):
        for field in part.fields if isinstance(part, Struct) else ():
            if any(map(is_vector, reachable([field.layout], through_pointers=False))):
                return f"the vector `{part.name}.{field.name}`"
    return "a vector" if any(map(is_vector, embedded)) else ""


def _is_copied_by_bits(struct: Struct) -> bool:
    """A virtual table, and CUDA's pairs of halves, bring a copy constructor that does only that."""
    members = reachable([struct], through_pointers=False)
    return any(
        member.name in ("__half2", "__nv_bfloat162") or getattr(member, "tables", ())
        for member in members
    )


def _read_value(array: Selection, nbytes: int) -> bytes:
    """Waits only if a kernel may have written these bytes since they were last read."""
    arena, key = array.arena, (array.address, nbytes)
    writes, (cached_at, data) = arena.row_writes, arena.cached_rows.get(key, (0, b""))
    is_tracked = array.in_rows and not arena.exported and arena.owner is None
    is_current = is_tracked and cached_at == writes
    if not is_current:
        arena.wait(through_pointers=False)
    if not (is_current and data and arena.memory == "device"):  # views change the other spaces
        data = copies.read(arena, *key).tobytes()
        if len(arena.cached_rows) >= REMEMBERED_ROWS:
            arena.cached_rows.clear()
        arena.cached_rows[key] = writes, data
    return bytes(data)
