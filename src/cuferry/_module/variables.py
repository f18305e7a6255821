"""The memory of a module's globals, and the arrays that their pointers keep alive."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from cuferry._backends.protocol import Backend, Program
from cuferry._compiler.model import GlobalInfo
from cuferry._data import copies
from cuferry._data.arena import Arena, forget_outgrown
from cuferry._data.borrowing import elements_of
from cuferry._data.download import download, movable_node
from cuferry._data.foreign import selection_of
from cuferry._data.live import assign_bits
from cuferry._data.ordering import Access, Work
from cuferry._data.placement import Destination, Upload
from cuferry._data.repointing import claim, note_written
from cuferry._data.selection import OnDevice, Selection
from cuferry._data.update import update
from cuferry._errors import ArgumentError, DataError
from cuferry._host.source import HostBytes
from cuferry._module import members
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.node import Kind
from cuferry._packing.plan.rules import require_same_meaning
from cuferry._packing.storage.regions import NO_SEQUENCES, Contents, Region
from cuferry._schema.layouts import POINTER_SIZE, Layout, Pointer, Span, Struct
from cuferry._schema.slots import code_slots_of, has_hidden_pointers, pointers_in, slots_of
from cuferry._schema.symbols import Symbols
from cuferry._schema.templates import template_of
from cuferry._schema.traversal import difference, holds_pointers, reachable


class Shared(Protocol):
    """The memory that every launch of a kernel may reach."""

    def add_to(self, work: Work) -> None: ...


class Variables:
    def __init__(
        self,
        infos: Sequence[GlobalInfo],
        program: Program,
        backend: Backend,
        symbols: Symbols | None,
    ) -> None:
        self.infos = {info.name: info for info in infos}
        self._program, self.backend = program, backend
        self.lock = threading.Lock()
        # One arena for all of them, since any kernel may use any, or swap their pointers.
        self.arena = Arena(backend, "device", program)
        self._own_hints = frozenset([symbols.hint] if symbols else [])
        self.set_hints(frozenset())
        self._located: dict[str, Selection] = {}
        self.targets: dict[range, set[Arena]] = {}  # by the addresses that were assigned
        self.assigned: set[str] = set()
        self.was_launched = False
        self.kept: set[Arena] = set()
        layouts = reachable(info.layout for info in infos)
        writable = any(isinstance(p, Pointer | Span) and not p.const for p in layouts)
        self._access_to_targets = Access.WRITE if writable else Access.READ
        # The loader sets pointers to literals and to functions, which no copy can follow.
        self.at_load: dict[str, NDArray[np.uint8]] = {}
        for info in infos:
            if not info.const and (slots_of(info.layout) or _holds_code(info.layout)):
                with contextlib.suppress(DataError):  # the compiler removed it
                    self.at_load[info.name] = copies.gather(self._locate(info)).reshape(-1).copy()

    def set_hints(self, hints: frozenset[str]) -> None:
        """For new values, whose pointers to code the next launch will check."""
        self.arena.contents = replace(self.arena.contents, hints=hints | self._own_hints)
        self.arena.symbols = None

    def add_to(self, work: Work) -> None:
        """As in CUDA, kernels on different streams may use the variables themselves at once."""
        self.was_launched = True
        work.use(self.arena, Access.READ, True, self._access_to_targets)

    def leads_into_module(self, info: GlobalInfo) -> bool:
        """Whether the variable may hold the address of this module's code or of its variables."""
        if (at_load := self.at_load.get(info.name)) is None:
            return False
        places = [place[0] for slot in slots_of(info.layout) for place in slot.places]
        is_set = any(at_load[at : at + POINTER_SIZE].any() for at in places)
        return is_set or _holds_code(info.layout)

    def keep(self, arenas: set[Arena]) -> None:
        with self.lock:
            forget_outgrown(self.kept)
            self.kept |= arenas
            self.arena.keep(arenas.union(*self.targets.values()))

    def read(self, info: GlobalInfo, steps: Sequence[str | int]) -> Any:
        with self.lock:
            if holds_pointers(info.layout):  # which may lead to the other variables
                self.locate_all()
            part = self._locate(info)
            for step in steps:
                holder = members.holder_of(part, step)
                if field := members.bit_field(holder, step):
                    return members.read_field(holder, field)
                part = members.part_of(holder, step)
            return download(part)

    def write(self, info: GlobalInfo, steps: Sequence[str | int], value: Any) -> None:
        with self.lock:
            if steps and holds_pointers(info.layout):
                self.locate_all()
            part = self._locate(info)
            for step in steps[:-1]:
                part = members.part_of(members.holder_of(part, step), step)
            if steps:
                self._assign_part(members.holder_of(part, steps[-1]), steps[-1], value)
            else:
                self._assign(part, value, [(0, info.layout.size)])
            self.assigned.add(info.name)

    def _assign_part(self, holder: Selection, step: str | int, value: Any) -> None:
        if field := members.bit_field(holder, step):
            holder.arena.wait(through_pointers=False)
            assign_bits(holder, field, value)
            return
        part = members.part_of(holder, step)
        if holder.arena is not self.arena:  # it lies in an array, which keeps its lengths
            update(part, value)
        elif isinstance(step, str) and holds_pointers(part.layout):
            changed, values = members.assignment(holder, holder.field_named(step), value)
            if any(member.bit_width for member in changed):
                raise ArgumentError(f"a bit-field counts {part.label}. Assign the whole struct.")
            struct = members.alone(holder, *changed, *map(holder.field_named, values))
            self._assign(struct, values, [(f.offset, f.layout.size) for f in changed])
        else:
            self._assign(part, value, [(0, part.layout.size)])

    def _assign(self, target: Selection, value: Any, spans: list[tuple[int, int]]) -> None:
        """Writes the bytes at these offsets and of these sizes. The first span has any pointers."""
        staged, targets = self._stage(target, value)
        self.arena.wait(through_pointers=False)
        staged.arena.wait(through_pointers=False)
        queue = self.backend.service_queue
        for offset, size in spans:
            self.backend.copy(target.address + offset, staged.address + offset, size, queue)
        queue.synchronize()
        hints = self.arena.contents.hints - {plan_for(target.layout).root.key}
        self.arena.contents = replace(
            self.arena.contents, hints=hints | staged.arena.contents.hints
        )
        if holds_pointers(target.layout):
            start = target.address + spans[0][0]
            self._retarget(range(start, start + spans[0][1]), targets)
        if self.arena.symbols and plan_for(target.layout).has_code:
            symbols = self.arena.symbols
            note_written([self.arena], plan_for(target.layout))
            for arena in self.arena.closure() if self.arena.in_foreign_graph else ():
                if arena.symbols is not symbols:  # that graph's replays go unseen
                    claim(arena, symbols, "a graph of another library")

    def _locate(self, info: GlobalInfo) -> Selection:
        if info.name not in self._located:
            size, address = info.layout.size, self._program.global_address(info)
            if address is None and info.initial is None:
                raise DataError(f"the compiler removed the unused global `{info.name}`.")
            if address is None:
                address = self.arena.allocate(size, [])
                self.backend.write(address, HostBytes.of(info.initial or b""), "device")
            known = self.arena.contents
            regions = [*known.regions, Region(address, size, info.layout, info.name)]
            whole = NO_SEQUENCES if isinstance(info.layout, Struct) else [[address, size]]
            self.arena.contents = Contents(
                regions, np.concatenate([known.sequences, whole]), known.hints
            )
            self._located[info.name] = Selection.packed(
                self.arena, info.layout, address, (), label=info.name
            )
        return self._located[info.name]

    def locate_all(self) -> dict[str, Selection]:
        """All but those that the compiler removed."""
        for info in self.infos.values():
            with contextlib.suppress(DataError):
                self._locate(info)
        return self._located

    def _stage(self, target: Selection, value: Any) -> tuple[Selection, set[Arena]]:
        """The new value in device memory of its own, and what must live as long as it is set."""
        node, to = movable_node(target.layout), Destination.beside(self.arena)
        points = node.kind == Kind.POINTER or template_of(target.layout) == "ndspan"
        is_pointed_to = points and not _is_one(value, target.layout)
        array = None if is_pointed_to else selection_of(value, to.backend, to.queue)
        if array is not None:
            try:
                require_same_meaning(target.layout, array.layout)
                if array.arena.backend is to.backend and array.is_contiguous and not node.has_code:
                    if elements_of(array, target.layout):
                        raise BadValue(
                            f"expected one `{target.layout.name}`, but got {array.describe()}."
                        )
                    return array, {array.arena} if node.has_pointers else set()
            except BadValue as bad:
                raise DataError(f"{target.label}: {bad.reason}") from None
            value = download(array, exact=True)
        upload = Upload(target.layout, to, name=target.label)
        upload.packer.add_one(value)
        staged = upload.place((), target.address)
        staged.arena.disown_rows()
        is_null = len(upload.packer.image.pools) == 1 and not staged.arena.kept
        return staged, set() if is_null else {staged.arena}

    def _retarget(self, written: range, targets: set[Arena]) -> None:
        """Lets go of replaced targets, unless a kernel has pointed another pointer at them."""
        places = [p for p in self.targets if written.start <= p.start and p.stop <= written.stop]
        replaced = set[Arena]().union(*map(self.targets.pop, places))
        self.targets[written] = targets
        for variable in self.locate_all().values() if replaced else ():
            for address, pointer in _pointers_in(variable):
                place = range(address, address + POINTER_SIZE)
                # One is enough, or repeated assignments would keep more and more.
                known = [*self.targets.get(place, ()), *replaced]
                holders = [arena for arena in known if _leads_into(pointer, arena)]
                if holders and address not in written:
                    best = max(holders, key=lambda a: pointer in a.contents.sequences[:, 0])
                    self.targets.setdefault(place, set()).add(best)
        self.arena.kept = self.kept.union(*self.targets.values())
        self.arena.share_with_graphs(self.arena)


def _holds_code(layout: Layout) -> bool:
    """Or may do so, where its type does not say."""
    return bool(code_slots_of(layout)) or has_hidden_pointers(layout)


def _is_one(value: Any, layout: Layout) -> bool:
    """Whether it is an `Array` of shape () of that type: the way to give a vector its capacity."""
    array = value._select() if isinstance(value, OnDevice) else None
    return array is not None and not array.shape and not difference(layout, array.layout)


def _pointers_in(variable: Selection) -> list[tuple[int, int]]:
    """The address and the value of each."""
    if not slots_of(variable.layout):
        return []
    found = pointers_in(variable.layout, copies.gather(variable).reshape(1, -1))
    return [(variable.address + at, int(word)) for at, words in found for word in words]


def _leads_into(pointer: int, arena: Arena) -> bool:
    regions = [region for kept in arena.closure() for region in kept.contents.regions]
    return pointer != 0 and any(0 <= pointer - r.address <= r.nbytes for r in regions)
