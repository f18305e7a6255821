"""Live host access to managed and pinned memory, with no copy."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cuferry._data import copies
from cuferry._data.arena import Arena
from cuferry._data.download import download, movable_node
from cuferry._data.following import Follower, held_by, with_axes
from cuferry._data.placement import Destination, value_bytes
from cuferry._data.selection import Selection
from cuferry._data.update import update
from cuferry._errors import ArgumentError, ConversionError, DataError, UnknownNameError
from cuferry._host.source import HostBytes
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.node import Form, Kind, Node
from cuferry._packing.reading.unpack import decode_member
from cuferry._schema.classes import same_value
from cuferry._schema.layouts import Field, Layout, Optional, Pointer, Struct
from cuferry._schema.logical.enums import Enumeration
from cuferry._schema.names import attribute_name
from cuferry._schema.templates import is_map, template_of


def view(selection: Selection) -> Any:
    _open(selection)
    selection.arena.wait()
    node = movable_node(selection.layout)
    if node.numeric and selection.origin is None:
        return _numbers(selection, node)
    return _live(selection.origin or selection, _FollowerCache())


def is_view(value: object) -> bool:
    return isinstance(value, RowsView | StructView | MapView)


def _open(selection: Selection) -> None:
    """Waits again at each access, so that a view from before a launch shows its results."""
    arena = selection.arena
    if arena.memory == "device":
        raise ArgumentError(
            f"the host cannot reach {selection.describe()}. Use .download(), or upload it with "
            'memory="managed" or memory="pinned".'
        )
    arena.wait(through_pointers=False)
    arena.backend.open_to_host(arena.memory)


def _numbers(selection: Selection, node: Node) -> Any:
    leaves = selection.flattened_to_leaves()
    if not leaves.count:
        return np.empty(leaves.shape, node.dtype)
    spans = [(n - 1) * step for n, step in zip(leaves.shape, leaves.strides, strict=True)]
    before = -sum(span for span in spans if span < 0)
    nbytes = sum(map(abs, spans)) + leaves.layout.size
    memory = copies.host_bytes(leaves.address - before, nbytes, selection.arena)
    selection.arena.backend.mark_written(leaves.address - before, nbytes)
    array = np.ndarray(leaves.shape, node.dtype, memory, before, leaves.strides)
    if selection.holds_keys:
        array.flags.writeable = False
    return array


class _FollowerCache:
    """What the views that came from one `view()` have learnt about where pointers may lead.

    Finding that out takes time for each allocation, and a Vector may have one for each element.
    """

    def __init__(self) -> None:
        self._followers: dict[tuple[Arena, str, Layout], Follower] = {}

    def follow(self, pointer: Selection) -> Any:
        source = pointer.column("data") if template_of(pointer.layout) else pointer
        key = pointer.arena, source.key, source.layout
        # It is taken out while in use, since other threads may share the view.
        if (follower := self._followers.pop(key, None)) is not None:
            with contextlib.suppress(DataError):  # the pointer may lead to memory kept since then
                found = self._target(follower, pointer)
                self._followers[key] = follower
                return found
        follower = Follower(source)
        found = self._target(follower, pointer)
        if not any(arena.is_changeable for arena in pointer.arena.closure()):
            self._followers[key] = follower
        return found

    def _target(self, follower: Follower, pointer: Selection) -> Any:
        if template_of(pointer.layout):
            target = with_axes(pointer, follower.pointee(pointer.column("data")))
            return _live(target, self) if target.address else download(pointer)
        target = follower.pointee(pointer)
        if is_map(pointer.layout):
            return MapView(target, self)
        if target.origin is not None and target.layout.name == "char":
            target.arena.wait(through_pointers=False)
            return follower.download(pointer)
        return _live(target, self)


def _live(selection: Selection, followers: _FollowerCache) -> Any:
    """Arrays and structs are live; numbers and strings, which Python cannot share, are read now."""
    if selection.origin is not None and not selection.address:
        return (
            [] if getattr(selection.origin.layout, "form", "") == "array" else download(selection)
        )
    node = plan_for(selection.layout).root
    _open(selection)
    if node.numeric and (selection.shape or node.shape):
        return _numbers(selection, node)
    if selection.shape:
        return RowsView(selection, followers)
    if node.kind == Kind.POINTER or template_of(selection.layout) == "ndspan":
        return followers.follow(selection)
    if node.kind == Kind.STRUCT:
        cls = TupleView if node.is_tuple else DictView if node.is_dict else StructView
        return cls(selection, followers)
    if node.kind == Kind.VARIANT:
        return _live(held_by(selection), followers)
    if node.kind == Kind.ARRAY and node.form != Form.AS_STR and not node.converts_downloads:
        return RowsView(selection.with_inner_axis(), followers)
    if isinstance(selection.layout, Optional):
        present = copies.host_bytes(selection.address + selection.layout.value.size, 1)[0]
        return (
            _live(selection.derive(layout=selection.layout.value), followers) if present else None
        )
    return download(selection)


def _assign(target: Selection, value: Any) -> None:
    """A pointer to one struct can be pointed elsewhere; anything else is overwritten in place."""
    _open(target)
    layout = target.layout
    is_link = (
        isinstance(layout, Pointer) and not layout.length and isinstance(layout.target, Struct)
    )
    if is_link and not target.shape and (value is None or isinstance(value, StructView)):
        linked = None if value is None else value._StructView__selection
        data, borrower = value_bytes(layout, linked, Destination.beside(target.arena), target.label)
        target.arena.kept |= borrower.kept - {target.arena}
        target.arena.share_with_graphs(target.arena)
        copies.host_bytes(target.address, layout.size)[:] = np.frombuffer(data, np.uint8)
    else:
        update(target, _snapshot(value))


def _snapshot(value: Any, exact: bool = True) -> Any:
    if isinstance(value, StructView):
        return download(value._StructView__selection, exact)
    return download(value._selection, exact) if isinstance(value, RowsView | MapView) else value


def _equal(view: object, other: object, kind: Any) -> Any:
    """A view equals what it would download as. Anything of another `kind` costs no download."""
    if not (is_view(other) or isinstance(other, kind)):
        return NotImplemented
    return same_value(_snapshot(view, exact=False), _snapshot(other, exact=False))


class RowsView(Sequence[Any]):
    """Live rows."""

    def __init__(self, selection: Selection, followers: _FollowerCache) -> None:
        self._selection, self._followers = selection, followers

    def __len__(self) -> int:
        return len(self._selection)

    def __getitem__(self, index: Any) -> Any:
        return _live(self._select(index), self._followers)

    def __setitem__(self, index: Any, value: Any) -> None:
        _assign(self._select(index), value)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> Any:
        return _equal(self, other, list | tuple)

    __hash__ = object.__hash__

    def _select(self, index: Any) -> Selection:
        if isinstance(index, str):
            return self._selection.column(index)
        return self._selection.index(index if isinstance(index, tuple) else (index,))

    def __repr__(self) -> str:
        return f"<live view of {self._selection.describe()}>"


class StructView:
    """A live struct, whose fields are its attributes. Two are equal if they are the same struct."""

    __slots__ = ("__followers", "__selection")  # mangled, so that they hide no field

    def __init__(self, selection: Selection, followers: _FollowerCache) -> None:
        object.__setattr__(self, "_StructView__selection", selection)
        object.__setattr__(self, "_StructView__followers", followers)

    def __getattr__(self, name: str) -> Any:
        selection: Selection = object.__getattribute__(self, "_StructView__selection")
        field = selection.field_named(name)
        if not field.bit_width:
            return _live(selection.column(name), self.__followers)
        _open(selection)
        return decode_member(_member(selection, field), selection.address + field.offset)

    def __setattr__(self, name: str, value: Any) -> None:
        selection = self.__selection
        field = selection.field_named(name)
        if field.bit_width:
            _open(selection)
            assign_bits(selection, field, value)
        else:
            _assign(selection.column(name), value)

    @property
    def __cuferry_layout__(self) -> Any:
        return self.__selection.layout

    def __dir__(self) -> list[str]:
        return [attribute_name(field.name) for field in self.__selection.layout.fields]

    def __eq__(self, other: object) -> Any:
        cls = plan_for(self.__selection.layout).root.python_class
        if isinstance(other, StructView):
            is_same = self.__identity() == other.__identity()
            if is_same or cls not in (tuple, dict):
                return is_same
        return _equal(self, other, tuple if issubclass(cls, tuple) else cls)

    def __hash__(self) -> int:
        return hash(self.__identity())

    def __identity(self) -> tuple[int, str]:
        return self.__selection.address, self.__selection.layout.name

    def __repr__(self) -> str:
        return f"<live {self.__selection.layout.name} at {self.__selection.address:#x}>"


class TupleView(StructView):
    """A live tuple or NamedTuple, whose items can be assigned."""

    __slots__ = ()

    def __len__(self) -> int:
        return len(self.__cuferry_layout__.fields)

    def __getitem__(self, index: int | slice) -> Any:
        chosen = self.__cuferry_layout__.fields[index]
        if isinstance(index, slice):
            return tuple(getattr(self, field.name) for field in chosen)
        return getattr(self, chosen.name)

    def __hash__(self) -> int:
        return hash(self[:]) if template_of(self.__cuferry_layout__) else super().__hash__()

    def __setitem__(self, index: int, value: Any) -> None:
        setattr(self, self.__cuferry_layout__.fields[index].name, value)


class DictView(StructView, Mapping[str, Any]):
    """A live TypedDict, whose fields are also its keys."""

    __slots__ = ()
    __setitem__ = StructView.__setattr__

    def __getitem__(self, name: str) -> Any:
        return self.__getattr__(name)

    def __len__(self) -> int:
        return len(self.__cuferry_layout__.fields)

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in self.__cuferry_layout__.fields)


class MapView(Mapping[Any, Any]):
    """A live map. Its values can be assigned, but it cannot gain or lose a key."""

    def __init__(self, entries: Selection, followers: _FollowerCache) -> None:
        self._selection = entries
        self._keys = RowsView(entries.column("key"), followers)
        self._values = RowsView(entries.column("value"), followers)
        self._enum = Enumeration.of(entries.field_named("key").layout)

    def __len__(self) -> int:
        return len(self._selection)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __getitem__(self, key: Any) -> Any:
        return self._values[self._position(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        if key not in self:
            raise UnknownNameError(f"a live map cannot gain the key {key!r}. Upload a new one.")
        self._values[self._position(key)] = value

    def __delitem__(self, key: Any) -> None:
        raise ArgumentError(f"a live map cannot lose the key {key!r}. Upload a new one.")

    def __eq__(self, other: object) -> Any:
        return _equal(self, other, Mapping)

    def items(self) -> Any:
        return list(zip(self._keys, self._values, strict=True))

    def values(self) -> Any:
        return self._values

    def _position(self, key: Any) -> int:
        stored = self._enum.to_storage if self._enum else lambda each: each
        with contextlib.suppress(TypeError, ConversionError):  # then it is of another type
            position = bisect.bisect_left(self._keys, stored(key), key=stored)
            if position < len(self) and stored(self._keys[position]) == stored(key):
                return position
        raise KeyError(key)

    def __repr__(self) -> str:
        return f"<live map of {len(self)} entries>"


def _member(struct: Selection, field: Field) -> Node:
    return next(m for m in plan_for(struct.layout).root.members if m.c_name == field.name)


def assign_bits(struct: Selection, field: Field, value: Any) -> None:
    """The caller has waited for the struct."""
    nbytes = -(-(field.bit_offset + field.bit_width) // 8)
    alone = Struct(struct.layout.name, struct.layout.size, 1, [field])
    data, _ = value_bytes(alone, {field.name: value}, Destination.beside(struct.arena), "")
    bits = int.from_bytes(data[field.offset : field.offset + nbytes], "little")
    mask = (2**field.bit_width - 1) << field.bit_offset
    arena, address = struct.arena, struct.address + field.offset
    merged = int.from_bytes(copies.read(arena, address, nbytes).tobytes(), "little") & ~mask | bits
    arena.cached_rows.clear()
    arena.backend.write(address, HostBytes.of(merged.to_bytes(nbytes, "little")), arena.memory)
