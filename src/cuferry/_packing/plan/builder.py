"""Reads a type, once, into the tree of nodes that packing and reading follow."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from itertools import chain
from typing import assert_never

from cuferry._errors import ArgumentError
from cuferry._packing.plan import rules
from cuferry._packing.plan.errors import rows_label
from cuferry._packing.plan.node import Extent, Form, Kind, Node
from cuferry._schema import layouts
from cuferry._schema.classes import class_of
from cuferry._schema.layouts import Field, Layout
from cuferry._schema.lengths import counter_of
from cuferry._schema.limits import DEEPEST_NESTING, MOST_MEMBERS
from cuferry._schema.logical import logical_of
from cuferry._schema.logical.text import Text
from cuferry._schema.names import attribute_name
from cuferry._schema.scalars import dtype_of
from cuferry._schema.slots import code_slots_of, guards_of
from cuferry._schema.struct_classes import blank_maker, is_typed_dict
from cuferry._schema.symbols import Symbols, Table, word_for
from cuferry._schema.templates import components, template_of
from cuferry._schema.traversal import derived_targets, is_code, parts, reachable, refusal

FORMS = {"array": Form.AS_ARRAY, "list": Form.AS_LIST, "str": Form.AS_STR, "bytes": Form.AS_BYTES}


@functools.lru_cache(maxsize=512)
def plan_for(layout: Layout) -> Plan:
    return Plan(layout)


class Plan:
    def __init__(self, layout: Layout) -> None:
        self.nodes: list[Node] = []
        self._members = 0
        self._elements: dict[Layout, Node] = {}
        self._unlinked: list[Node] = []
        self.root, self.label = self._element(layout), rows_label(layout)
        while self._unlinked:
            node = self._unlinked.pop()
            _set_element(node, self._element(parts(node.layout)[0]))
            if node.extent < Extent.SPAN and node.element.kind == Kind.STRUCT:
                node.set_classes([(node.element, 0), *self._derived(node.layout)])
        self._mark_identities()
        self.pointers = [node for node in self.nodes if node.kind == Kind.POINTER and node.element]
        self.vectors = [node for node in self.pointers if node.extent == Extent.VECTOR]
        # Only such a pointer needs to know where each uploaded sequence starts.
        self.has_bare_pointers = any(node.extent == Extent.BY_ADDRESS for node in self.pointers)
        self.has_code = any(node.has_code for node in self._elements.values())
        # The module whose kernels can use an upload as it is, if there is one.
        self.symbols = _common_symbols(self.nodes) if self.has_code else None

    def _element(self, layout: Layout) -> Node:
        if layout not in self._elements:
            node = self._elements[layout] = self._node(layout, None, None, 0)
            if node.has_code:
                _list_tables(node)
        return self._elements[layout]

    def _derived(self, pointer: layouts.Pointer) -> Iterator[tuple[Node, int]]:
        for struct in derived_targets(pointer):
            assert isinstance(pointer.target, layouts.Struct)
            for offset in () if struct.abstract else struct.offsets_of_base(pointer.target):
                yield self._element(struct), offset

    def _node(self, layout: Layout, parent: Node | None, field: Field | None, depth: int) -> Node:
        self._members += field is not None
        if depth > DEEPEST_NESTING or self._members > MOST_MEMBERS:
            raise ArgumentError(
                f"`{layout.name}` is part of a type that is too large: the limits are "
                f"{DEEPEST_NESTING} levels of embedding and {MOST_MEMBERS} members in all."
            )
        node = _placed(layout, parent, field)
        node.index = len(self.nodes)
        self.nodes.append(node)
        match layout:
            case layouts.Scalar() | layouts.Enum():
                node.kind, node.dtype = Kind.NUMBER, dtype_of(layout)
                node.dense = node.numeric = True
                node.set_number(layout, field)
            case layouts.FixedArray():
                _fill_array(node, self._node(layout.element, node, None, depth + 1))
            case layouts.Optional():
                node.kind = Kind.OPTIONAL
                node.element = self._node(layout.value, node, None, depth + 1)
                node.has_pointers = node.element.has_pointers
            case layouts.Variant():
                node.kind, node.index_offset = Kind.VARIANT, layout.index_offset
                self._members += len(layout.alternatives)
                node.members = tuple(self._node(a, node, None, depth + 1) for a in parts(layout))
                node.has_pointers = any(each.has_pointers for each in node.members)
            case layouts.Struct():
                _fill_struct(
                    node, [self._node(f.layout, node, f, depth + 1) for f in layout.fields]
                )
            case layouts.Pointer() | layouts.Span():
                _fill_pointer(node, layout)
                self._unlinked += [node] if parts(layout) else []
            case layouts.Opaque():
                node.kind = Kind.OPAQUE
            case _:
                assert_never(layout)
        node.dense &= node.logical is None or node.logical.takes_stored_numbers
        node.numeric &= not node.converts_downloads
        held = node.members or filter(None, [node.element])
        node.has_code = is_code(layout) or any(part.has_code for part in held)
        if node.in_union and (node.has_pointers or node.has_code):
            node.kind, node.has_pointers, node.has_code = Kind.OPAQUE, False, False
            node.converts_uploads = node.converts_downloads = False
            node.refusal = (
                f"`{node.key}` cannot be moved: in a union, nothing says whether a pointer is in "
                "use. Move it out of the union."
            )
        return node

    def _mark_identities(self) -> None:
        """Identity matters for structs that are pointed to, or that could contain themselves."""
        referenced = {element.layout for node in self.nodes for element, _ in node.classes or ()}
        identities: dict[Layout, int] = {}
        for node in self.nodes:
            if node.kind == Kind.STRUCT:
                layout = node.layout
                if layout not in identities:
                    matters = layout in referenced or layout in reachable(parts(layout))
                    identities[layout] = node.index + 1 if matters else 0
                node.identity, node.referenced = identities[layout], layout in referenced


def _placed(layout: Layout, parent: Node | None, field: Field | None) -> Node:
    """A node with what every kind has."""
    node = Node()
    node.layout, node.size, node.parent = layout, layout.size, parent
    node.alignment_bits = layout.alignment.bit_length() - 1
    node.key = layout.name if parent is None else parent.key
    node.refusal = refusal(layout)
    node.shape, node.leaves, node.count = (), 1, 1
    if parent and field:
        node.offset, node.c_name = field.offset, sys.intern(field.name)
        node.key = f"{parent.layout.name}.{field.name}"
        node.in_union = node.may_be_none = field.in_union
    if logical := logical_of(layout):
        node.logical, node.is_text = logical, isinstance(logical, Text)
        node.converts_uploads = logical.converts_uploads
        node.converts_downloads = logical.converts_downloads
        node.fills_in, node.is_function = logical.fills_in, layouts.is_function_pointer(layout)
    return node


def _list_tables(element: Node) -> None:
    """An empty optional gets its tables too, since an assignment in a kernel does not set them."""
    for slot in code_slots_of(element.layout):
        if isinstance(slot.layout, layouts.Struct):
            for place in slot.places:
                guards = [(at, index) for at, index in guards_of(place) if index is not None]
                word = word_for(slot.layout, slot.offset)
                element.add_table(word, [place[0], *chain(*guards)], is_own=False)


def _common_symbols(nodes: list[Node]) -> Symbols | None:
    if any(node.is_function for node in nodes):  # they are uploaded as tags
        return None
    classes = [n.layout for n in nodes if is_code(n.layout) and not n.layout.abstract]
    found = {each.symbols for each in classes}
    symbols: Symbols | None = found.pop() if len(found) == 1 else None
    return symbols if symbols and all(Table(c.name, 0) in symbols.words for c in classes) else None


def _set_element(node: Node, element: Node) -> None:
    node.element = element
    if node.form == Form.AS_ARRAY and not element.numeric:
        node.form = Form.AS_LIST
    node.takes_bytes, node.terminates_bytes = rules.takes_bytes(node), rules.terminates_bytes(node)


def _fill_array(node: Node, element: Node) -> None:
    node.kind, node.count, node.form = Kind.ARRAY, node.layout.count, FORMS[node.layout.form]
    node.has_pointers, node.dense, node.dtype = element.has_pointers, element.dense, element.dtype
    node.shape, node.leaves = (node.count, *element.shape), node.count * element.leaves
    node.rank, node.fewest = element.rank + 1, rules.fewest_elements(node.layout)
    node.share_number(element)
    if node.form == Form.AS_STR and _shares_bytes(node):
        node.form = Form.AS_ARRAY  # another member's bytes need not be text
    _set_element(node, element)
    node.numeric = node.form == Form.AS_ARRAY


def _shares_bytes(node: Node | None) -> bool:
    while node is not None and not node.in_union:
        node = node.parent
    return node is not None


def _fill_struct(node: Node, members: list[Node]) -> None:
    is_template, vector = bool(template_of(node.layout)), components(node.layout)
    cls = tuple if is_template else class_of(node.layout)
    node.make_blank, node.is_dict = blank_maker(cls), is_typed_dict(cls)
    cls = dict if node.is_dict else cls
    node.kind, node.members, node.python_class = Kind.STRUCT, tuple(members), cls
    node.is_tuple = issubclass(cls, tuple)
    node.by_position = is_template or (vector is not None and len(members) > 1)
    reflected = hasattr(cls, "__cuferry_layout__")
    for member in members:
        member.name = sys.intern(attribute_name(member.c_name) if reflected else member.c_name)
        node.has_pointers |= member.has_pointers
        node.has_union |= member.in_union
        member.locate_in(cls)
    for offset in node.layout.tables:
        node.add_table(word_for(node.layout, offset), [offset], is_own=True)
    by_name = {member.c_name: member for member in members}
    node.counted = tuple(
        m for m in members if m.kind == Kind.POINTER and m.extent == Extent.COUNTED
    )
    for member in node.counted:
        if counter := counter_of(member.layout.length):
            member.counter = by_name[counter.name]
            member.counter.may_be_none = True


def _fill_pointer(node: Node, layout: layouts.Pointer | layouts.Span) -> None:
    node.kind, node.has_pointers = Kind.POINTER, True
    if isinstance(layout, layouts.Span):
        node.extent = Extent.VECTOR if layout.growable else Extent.SPAN
        node.form, node.is_tuple = FORMS[layout.form], layout.logical == ("tuple",)
    elif layout.length is None:
        node.extent = Extent.SINGLE if layout.single else Extent.BY_ADDRESS
        node.is_polymorphic = layouts.is_polymorphic_pointer(layout)
    else:
        node.extent, node.allows_null = Extent.COUNTED, layout.length.allows_null
        node.set_length(layout.length)
