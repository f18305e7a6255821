"""`module.globals`: a module's `__device__`, `__constant__` and `__managed__` variables."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from cuferry._backends.protocol import Backend, Program
from cuferry._compiler.model import GlobalInfo
from cuferry._data import copies
from cuferry._data.arena import Arena, forget_outgrown
from cuferry._data.array import arenas_of
from cuferry._data.borrowing import elements_of
from cuferry._data.download import download, movable_node
from cuferry._data.foreign import selection_of
from cuferry._data.ordering import Access, Work
from cuferry._data.placement import Destination, Upload
from cuferry._data.selection import OnDevice, Selection
from cuferry._errors import ArgumentError, DataError, UnknownNameError, suggest
from cuferry._host.source import HostBytes
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.node import Kind
from cuferry._packing.storage.regions import NO_SEQUENCES, Contents, Region
from cuferry._schema.layouts import Layout, Pointer, Span, Struct
from cuferry._schema.traversal import difference, holds_pointers, reachable


class Globals(Mapping[str, Any]):
    """Reading waits for the module's kernels and gives host data; assigning uploads."""

    def __init__(self, infos: Sequence[GlobalInfo], program: Program, backend: Backend) -> None:
        self._infos = {info.name: info for info in infos}
        self._program, self._backend = program, backend
        self._lock = threading.Lock()
        # One arena for all of them, since any kernel may use any, or swap their pointers.
        self._arena = Arena(backend, "device", program)
        self._located: dict[str, Selection] = {}
        self._targets: dict[str, set[Arena]] = {}  # by the name of each that has been assigned
        self._kept: set[Arena] = set()
        layouts = reachable(info.layout for info in infos)
        writable = any(isinstance(p, Pointer | Span) and not p.const for p in layouts)
        self._access_to_targets = Access.WRITE if writable else Access.READ

    def add_to(self, work: Work) -> None:
        """As in CUDA, kernels on different streams may use the variables themselves at once."""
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

    def __getitem__(self, name: str) -> Any:
        info = self._info(name)
        with self._lock:
            if holds_pointers(info.layout):  # which may lead to the other variables
                self._locate_all()
            return download(self._locate(info))

    def __setitem__(self, name: str, value: Any) -> None:
        info = self._info(name)
        if info.const:
            raise ArgumentError(
                f"the global `{name}` is const, and the compiler has folded its value into the "
                "kernels. Remove the const, or set it with defines=."
            )
        with self._lock:
            target = self._locate(info)
            stored, targets = self._stage(target, value)
            self._arena.wait(through_pointers=False)
            stored.arena.wait(through_pointers=False)
            queue = self._backend.service_queue
            self._backend.copy(target.address, stored.address, info.layout.size, queue)
            queue.synchronize()
            hints = self._arena.contents.hints - {plan_for(info.layout).root.key}
            self._arena.contents = replace(
                self._arena.contents, hints=hints | stored.arena.contents.hints
            )
            self._retarget(name, targets)

    def __delitem__(self, name: str) -> NoReturn:
        raise ArgumentError(
            f"the global `{self._info(name).name}` is part of the module, and cannot be deleted. "
            "Assign None to a pointer to let go of its target."
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise ArgumentError(f'globals are set by key: module.globals["{name}"] = value.')
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UnknownNameError(f'globals are read by key: module.globals["{name}"].')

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
        stored = upload.place((), target.address)
        stored.arena.disown_rows()
        is_null = len(upload.packer.image.pools) == 1 and not stored.arena.kept
        return stored, set() if is_null else {stored.arena}

    def _retarget(self, name: str, targets: set[Arena]) -> None:
        """Lets go of a replaced target, unless a kernel has pointed another global at it."""
        replaced = self._targets.pop(name, set())
        self._targets[name] = targets
        for other, variable in self._locate_all().items() if replaced else ():
            offsets = plan_for(variable.layout).root.pointer_offsets()
            if offsets and other != name:
                data = copies.gather(variable).reshape(-1)
                pointers = [int(data[at : at + 8].view(np.uint64)[0]) for at in offsets]
                if shared := {arena for arena in replaced if _leads_into(pointers, arena)}:
                    self._targets.setdefault(other, set()).update(shared)
        self._arena.kept = self._kept.union(*self._targets.values())


def _is_one(value: Any, layout: Layout) -> bool:
    """Whether it is an `Array` of shape () of that type: the way to give a vector its capacity."""
    array = value._select() if isinstance(value, OnDevice) else None
    return array is not None and not array.shape and not difference(layout, array.layout)


def _leads_into(pointers: list[int], arena: Arena) -> bool:
    regions = [region for kept in arena.closure() for region in kept.contents.regions]
    return any(0 <= p - region.address <= region.nbytes for p in pointers for region in regions)
