"""`module.globals`: a module's `__device__`, `__constant__` and `__managed__` variables."""

from __future__ import annotations

import contextlib
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from cuferry._backends.protocol import Backend, Program
from cuferry._compiler.model import GlobalInfo
from cuferry._data import copies, image, linking
from cuferry._data.arena import Arena, forget_outgrown
from cuferry._data.array import arenas_of
from cuferry._data.borrowing import elements_of
from cuferry._data.download import download, movable_node
from cuferry._data.foreign import selection_of
from cuferry._data.live import assign_bits
from cuferry._data.ordering import Access, Work
from cuferry._data.placement import Destination, Upload
from cuferry._data.relocating import refuse_unmovable
from cuferry._data.selection import OnDevice, Selection
from cuferry._data.update import update
from cuferry._errors import ArgumentError, DataError, UnknownNameError, suggest
from cuferry._host.source import HostBytes
from cuferry._module import members
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.node import Kind
from cuferry._packing.storage.regions import NO_SEQUENCES, Contents, Region
from cuferry._packing.storage.relocate import Relocation
from cuferry._schema import stored
from cuferry._schema.layouts import POINTER_SIZE, Layout, Pointer, Span, Struct
from cuferry._schema.slots import slots_of
from cuferry._schema.traversal import difference, holds_pointers, reachable


class Globals(Mapping[str, Any]):
    """Reading waits for the module's kernels and gives a host copy; assigning uploads.

    A key is a variable's name, or a path to a part of it: `module.globals["params.dt"] = 0.5`.
    """

    def __init__(self, infos: Sequence[GlobalInfo], program: Program, backend: Backend) -> None:
        self._infos = {info.name: info for info in infos}
        self._program, self._backend = program, backend
        self._lock = threading.Lock()
        # One arena for all of them, since any kernel may use any, or swap their pointers.
        self._arena = Arena(backend, "device", program)
        self._located: dict[str, Selection] = {}
        self._targets: dict[range, set[Arena]] = {}  # by the addresses that were assigned
        self._assigned: set[str] = set()
        self._was_launched = False
        self._kept: set[Arena] = set()
        layouts = reachable(info.layout for info in infos)
        writable = any(isinstance(p, Pointer | Span) and not p.const for p in layouts)
        self._access_to_targets = Access.WRITE if writable else Access.READ

    def add_to(self, work: Work) -> None:
        """As in CUDA, kernels on different streams may use the variables themselves at once."""
        if not self._was_launched:
            self._was_launched = True
        work.use(self._arena, Access.READ, True, self._access_to_targets)

    def keep(self, other: object) -> None:
        """Says that kernels store pointers to `other` in the variables, as `Array.keep` does."""
        arenas = arenas_of(other, self._backend)
        with self._lock:
            forget_outgrown(self._kept)
            self._kept |= arenas
            self._arena.keep(arenas.union(*self._targets.values()))

    def __iter__(self) -> Iterator[str]:
        return iter(self._infos)

    def __len__(self) -> int:
        return len(self._infos)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._infos

    def __repr__(self) -> str:
        listed = ", ".join(f"{info.layout.name} {name}" for name, info in self._infos.items())
        return f"<cuferry globals: {listed or 'none'}>"

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("a module's globals cannot be pickled alone. Pickle the Module.")

    def __getitem__(self, path: str) -> Any:
        info, steps = self._parse(path)
        with self._lock:
            if holds_pointers(info.layout):  # which may lead to the other variables
                self._locate_all()
            part = self._locate(info)
            for step in steps:
                holder = members.holder_of(part, step)
                if field := members.bit_field(holder, step):
                    return members.read_field(holder, field)
                part = members.part_of(holder, step)
            return download(part)

    def __setitem__(self, path: str, value: Any) -> None:
        info, steps = self._parse(path)
        if info.const:
            raise ArgumentError(
                f"the global `{info.name}` is const, and the compiler has folded its value into "
                "the kernels. Remove the const, or set it with defines=."
            )
        with self._lock:
            if steps and holds_pointers(info.layout):
                self._locate_all()
            part = self._locate(info)
            for step in steps[:-1]:
                part = members.part_of(members.holder_of(part, step), step)
            if steps:
                self._assign_part(members.holder_of(part, steps[-1]), steps[-1], value)
            else:
                self._assign(part, value, [(0, info.layout.size)])
            self._assigned.add(info.name)

    def _assign_part(self, holder: Selection, step: str | int, value: Any) -> None:
        if field := members.bit_field(holder, step):
            holder.arena.wait(through_pointers=False)
            assign_bits(holder, field, value)
            return
        part = members.part_of(holder, step)
        if holder.arena is not self._arena:  # it lies in an array, which keeps its lengths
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
        self._arena.wait(through_pointers=False)
        staged.arena.wait(through_pointers=False)
        queue = self._backend.service_queue
        for offset, size in spans:
            self._backend.copy(target.address + offset, staged.address + offset, size, queue)
        queue.synchronize()
        hints = self._arena.contents.hints - {plan_for(target.layout).root.key}
        self._arena.contents = replace(
            self._arena.contents, hints=hints | staged.arena.contents.hints
        )
        if holds_pointers(target.layout):
            start = target.address + spans[0][0]
            self._retarget(range(start, start + spans[0][1]), targets)

    def __delitem__(self, name: str) -> NoReturn:
        raise ArgumentError(
            f"the global `{self._info(name).name}` is part of the module, and cannot be deleted. "
            "Assign None to a pointer to let go of its target."
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise ArgumentError(
                f'globals are set by key: module.globals["{name}"] = value, or for one member '
                f'module.globals["{name}.member"] = value.'
            )
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UnknownNameError(f'globals are read by key: module.globals["{name}"].')

    def _parse(self, path: str) -> tuple[GlobalInfo, list[str | int]]:
        name, steps = (path not in self and members.split(path)) or (path, [])
        return self._info(name), steps

    def _info(self, name: str) -> GlobalInfo:
        if name not in self:
            raise UnknownNameError(f"the module has no global `{name}`. {suggest(name, self)}")
        return self._infos[name]

    def _locate(self, info: GlobalInfo) -> Selection:
        if info.name not in self._located:
            size, address = info.layout.size, self._program.global_address(info)
            if address is None and info.initial is None:
                raise DataError(f"the compiler removed the unused global `{info.name}`.")
            if address is None:
                address = self._arena.allocate(size, [])
                self._backend.write(address, HostBytes.of(info.initial or b""), "device")
            known = self._arena.contents
            regions = [*known.regions, Region(address, size, info.layout, info.name)]
            whole = NO_SEQUENCES if isinstance(info.layout, Struct) else [[address, size]]
            self._arena.contents = Contents(
                regions, np.concatenate([known.sequences, whole]), known.hints
            )
            self._located[info.name] = Selection.packed(
                self._arena, info.layout, address, (), label=info.name
            )
        return self._located[info.name]

    def _locate_all(self) -> dict[str, Selection]:
        """All but those that the compiler removed."""
        for info in self._infos.values():
            with contextlib.suppress(DataError):
                self._locate(info)
        return self._located

    def _stage(self, target: Selection, value: Any) -> tuple[Selection, set[Arena]]:
        """The new value in device memory of its own, and what must live as long as it is set."""
        node, to = movable_node(target.layout), Destination.beside(self._arena)
        is_pointed_to = node.kind == Kind.POINTER and not _is_one(value, target.layout)
        array = None if is_pointed_to else selection_of(value, to.backend, to.queue)
        if array is not None:
            try:
                if array.arena.backend is to.backend and array.is_contiguous:
                    if elements_of(array, target.layout):
                        raise BadValue(
                            f"expected one `{target.layout.name}`, but got {array.describe()}."
                        )
                    return array, {array.arena} if node.has_pointers else set()
            except BadValue as bad:
                raise DataError(f"{target.label}: {bad.reason}") from None
            value = download(array)
        upload = Upload(target.layout, to, name=target.label)
        upload.packer.add_one(value)
        staged = upload.place((), target.address)
        staged.arena.disown_rows()
        is_null = len(upload.packer.image.pools) == 1 and not staged.arena.kept
        return staged, set() if is_null else {staged.arena}

    def _retarget(self, written: range, targets: set[Arena]) -> None:
        """Lets go of replaced targets, unless a kernel has pointed another pointer at them."""
        places = [p for p in self._targets if written.start <= p.start and p.stop <= written.stop]
        replaced = set[Arena]().union(*map(self._targets.pop, places))
        self._targets[written] = targets
        for variable in self._locate_all().values() if replaced else ():
            for address, pointer in _pointers_in(variable):
                place = range(address, address + POINTER_SIZE)
                # One is enough, or repeated assignments would keep more and more.
                known = [*self._targets.get(place, ()), *replaced]
                holders = [arena for arena in known if _leads_into(pointer, arena)]
                if holders and address not in written:
                    best = max(holders, key=lambda a: pointer in a.contents.sequences[:, 0])
                    self._targets.setdefault(place, set()).add(best)
        self._arena.kept = self._kept.union(*self._targets.values())
        self._arena.share_with_graphs(self._arena)

    # Pickling.

    def _store(self) -> stored.Record | None:
        """The values that may have changed since the module was loaded, and their targets."""
        with self._lock:
            if not (self._assigned or self._was_launched):
                return None
            variables = self._locate_all()
            units, numbers = linking.units_of(self._arena)
            units[0].identity = None
            regions = [region for unit in units for region in unit.contents.regions]
            known = Relocation.of(regions, [region.address for region in regions])
            omitted = set()
            for region in units[0].contents.regions:
                has_changed = self._was_launched or region.label in self._assigned
                if self._infos[region.label].const or not has_changed:
                    omitted.add(region)
                elif reason := _unmovable(variables[region.label], region, known):
                    omitted.add(region)
                    warnings.warn(
                        f"the global `{region.label}` will have its initial value in the copy of "
                        f"this module: {reason}",
                        stacklevel=2,
                    )
            record, relocation = image.store(units, self._arena, [], omitted)
            facts = {
                "kept": sorted(numbers[arena] for arena in self._kept),
                "targets": [
                    (
                        relocation.address(place.start),
                        len(place),
                        sorted(map(numbers.__getitem__, a)),
                    )
                    for place, a in self._targets.items()
                ],
                "changed": [r.label for r in units[0].contents.regions if r not in omitted],
            }
            return record._replace(facts=record.facts | facts)

    def _restore(self, record: stored.Record) -> None:
        facts, units = record.facts, image.units_in(record)
        with self._lock:
            variables, own = self._locate_all(), units[0].contents
            # Another device's compiler may have removed a variable that no kernel uses.
            regions = [region for region in own.regions if region.label in variables]
            for region in regions:
                if problem := difference(variables[region.label].layout, region.element):
                    raise DataError(f"the stored global `{region.label}` does not fit: {problem}.")
            units[0].contents = replace(own, regions=regions)
            given = self._arena, [variables[region.label].address for region in regions]
            arenas, relocation = linking.rebuild(units, self._backend, image.copier(record), given)
            self._arena.contents = replace(self._arena.contents, hints=own.hints)
            self._assigned.update(facts["changed"])
            self._kept = {arenas[number] for number in facts["kept"]}
            for stored_at, size, numbers in facts["targets"]:
                start = relocation.address(stored_at)
                self._targets[range(start, start + size)] = {arenas[number] for number in numbers}
            self._arena.kept = self._kept.union(*self._targets.values())


def _is_one(value: Any, layout: Layout) -> bool:
    """Whether it is an `Array` of shape () of that type: the way to give a vector its capacity."""
    array = value._select() if isinstance(value, OnDevice) else None
    return array is not None and not array.shape and not difference(layout, array.layout)


def _pointers_in(variable: Selection) -> list[tuple[int, int]]:
    """The address and the value of each."""
    offsets = [place[0] for slot in slots_of(variable.layout) for place in slot.places]
    data = copies.gather(variable).reshape(-1) if offsets else np.empty(0, np.uint8)
    return [(variable.address + at, int(data[at : at + 8].view(np.uint64)[0])) for at in offsets]


def _leads_into(pointer: int, arena: Arena) -> bool:
    regions = [region for kept in arena.closure() for region in kept.contents.regions]
    return pointer != 0 and any(0 <= pointer - r.address <= r.nbytes for r in regions)


def _unmovable(variable: Selection, region: Region, known: Relocation) -> str:
    """Why its value cannot be copied; empty if it can."""
    try:
        refuse_unmovable(variable.layout)
        if slots_of(variable.layout):
            known.shift_pointers(region, 0, copies.gather(variable).reshape(-1), borrowing=False)
    except DataError as error:
        return str(error)
    return ""
