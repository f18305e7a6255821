"""Rewrites the pointers to virtual tables and functions in data, for a module or for a pickle.

Copies leave those words as they are. An arena's `symbols` say which module is known to be able to
follow them, and a launch by any other module rewrites them first, or is refused.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cuferry._backends.protocol import Backend
from cuferry._data import copies
from cuferry._data.arena import Arena
from cuferry._errors import ArgumentError, DataError
from cuferry._host.source import HostBytes
from cuferry._packing.plan.builder import Plan, plan_for
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.storage.regions import Region
from cuferry._schema.layouts import POINTER_SIZE, Layout, Struct
from cuferry._schema.slots import (
    CodeSlot,
    Place,
    code_slots_of,
    guards_of,
    rows_holding,
    slots_of,
)
from cuferry._schema.symbols import (
    Function,
    Symbol,
    Symbols,
    Table,
    family_of,
    symbol_at,
    tag_of,
    without_modules,
)
from cuferry._schema.traversal import difference

_locks: dict[str, threading.RLock] = {}
os.register_at_fork(after_in_child=_locks.clear)


def lock_for(backend: Backend) -> threading.RLock:
    """Held from a claim until its kernel is enqueued, so that no other module comes between."""
    return _locks.get(backend.name) or _locks.setdefault(backend.name, threading.RLock())


def holds_code(arena: Arena) -> bool:
    return any(code_slots_of(region.element) for region in arena.contents.regions)


def claim(arena: Arena, symbols: Symbols, kernel: str) -> None:
    """Makes the arena fit for this module's kernels. If it cannot, nothing is changed."""
    regions = [region for region in arena.contents.regions if region.nbytes]
    coded = [region for region in regions if code_slots_of(region.element)]
    pointing = [region for region in regions if _pointers_to_classes(region.element)]
    try:
        if coded or pointing:
            _claim(arena, symbols, coded, pointing)
    except BadValue as bad:
        raise ArgumentError(f"{kernel}: {bad.reason}") from None
    arena.symbols = symbols


def _claim(arena: Arena, symbols: Symbols, coded: list[Region], pointing: list[Region]) -> None:
    hints = arena.contents.hints
    own_hints = without_modules(hints) | {symbols.hint}
    is_foreign = arena.symbols is not None or not hints <= own_hints
    if arena.symbols is not None and arena.in_foreign_graph:
        raise BadValue(
            f"another library's graph uses {(coded or pointing)[0].label} with the code of another "
            "module. Pass a copy, such as .to() makes."
        )
    if coded or is_foreign:
        arena.wait(through_pointers=False)
    for region in pointing if is_foreign else ():
        _refuse_unseen_objects(arena, region)
    changed = []
    for region in coded:
        rows = _rows(arena, region)
        for_module = functools.partial(_word_in, symbols)
        if _rewrite(region.element, rows, hints, for_module, region.label * is_foreign):
            changed.append((region.address, rows.reshape(-1)))
    for address, data in changed:
        arena.backend.write(address, HostBytes.of(data), arena.memory)
    arena.cached_rows.clear()
    arena.contents = replace(arena.contents, hints=own_hints)


def note_written(arenas: Iterable[Arena], plan: Plan) -> None:
    """The host has written values of this plan into arenas that a module may have claimed."""
    for arena in arenas if plan.has_code else ():
        if (before := arena.symbols) is not plan.symbols:
            arena.symbols = None
            if before and arena.in_foreign_graph:  # whose replays go unseen
                claim(arena, before, "a graph of another library")


def for_module(layout: Layout, value: bytes, hints: frozenset[str], symbols: Symbols) -> bytes:
    """One value that is passed to a kernel. Raises a BadValue."""
    row = np.frombuffer(value, np.uint8).reshape(1, -1).copy()
    is_foreign = not hints <= without_modules(hints) | {symbols.hint}
    _rewrite(layout, row, hints, functools.partial(_word_in, symbols), "it" * is_foreign)
    return row.tobytes()


def make_portable(region: Region, data: NDArray[np.uint8], hints: frozenset[str]) -> None:
    """Puts tags into `data`, a host copy of the region."""
    if len(data) and code_slots_of(region.element):
        rows = data.reshape(-1, region.element.size)
        try:
            _rewrite(region.element, rows, hints, lambda symbol, _: tag_of(symbol), region.label)
        except BadValue as bad:
            raise DataError(bad.reason) from None


def _rows(arena: Arena, region: Region) -> NDArray[np.uint8]:
    return copies.read(arena, region.address, region.nbytes).reshape(-1, region.element.size)


def _column(rows: NDArray[np.uint8], place: Place) -> NDArray[np.uint64]:
    return rows[:, place[0] : place[0] + POINTER_SIZE].view(np.uint64)[:, 0]


def _in_use(rows: NDArray[np.uint8], place: Place) -> NDArray[np.bool_]:
    used: NDArray[np.bool_] = _column(rows, place) != 0
    for offset, index in guards_of(place):
        used &= rows[:, offset] != 0 if index is None else rows[:, offset] == index
    return used


def _rewrite(
    layout: Layout,
    rows: NDArray[np.uint8],
    hints: frozenset[str],
    translate: Callable[[Symbol, CodeSlot], int],
    label: str,
) -> bool:
    """Whether any word changed. With a `label`, one that stands for nothing known is refused."""
    has_changed = False
    for slot in code_slots_of(layout):
        _learn_tags(slot.layout)
        for place in slot.places:
            column, held = _column(rows, place), rows_holding(place, rows)
            words = column[held].copy()
            new = words.copy()
            for word in np.unique(words[:1] if (words == words[:1]).all() else words).tolist():
                if (symbol := symbol_at(word, hints) if word else None) is not None:
                    new[words == word] = translate(symbol, slot)
                elif label and word and (wrong := _in_use(rows, place) & (column == word)).any():
                    raise BadValue(_unknown(slot, label, int(wrong.argmax()), word))
            if not np.array_equal(new, words):
                column[held], has_changed = new, True
    return has_changed


@functools.lru_cache(maxsize=512)
def _learn_tags(layout: Layout) -> None:
    """Data may come from a pickle, and this process may not have made its tags yet."""
    plan_for(layout)
    for struct in family_of(layout).values() if isinstance(layout, Struct) else ():
        for offset in struct.tables:
            tag_of(Table(struct.name, offset))


def _unknown(slot: CodeSlot, label: str, row: int, word: int) -> str:
    what = "virtual table" if isinstance(slot.layout, Struct) else "function"
    return (
        f"{slot.key}, in element {row} of {label}, points to {word:#x}, which is no {what} with a "
        "name. It cannot leave the module whose kernel wrote it."
    )


def _word_in(symbols: Symbols, symbol: Symbol, slot: CodeSlot) -> int:
    word, name = symbols.words.get(symbol), symbol.name
    if isinstance(symbol, Function):
        if word is None:
            raise BadValue(
                f"{slot.key} points to the function `{name}`, and this module has none of that "
                "name and type."
            )
        return word
    theirs = symbols.structs.get(name)
    ours = family_of(slot.layout).get(name) if isinstance(slot.layout, Struct) else None
    if theirs is None:
        raise BadValue(
            f"the data holds a `{name}`, and this module has no such class, so its virtual "
            "functions would be another module's. Define the class in this one too."
        )
    if ours and (problem := difference(theirs, ours)):
        raise BadValue(f"the data holds a `{name}` that is not this module's: {problem}.")
    if word is None:
        raise BadValue(
            f"the data holds a `{name}`, and the compiler emitted no virtual table for it. Define "
            "all its virtual functions, give it a public `__device__` constructor, and let a "
            "kernel's parameter or a global lead to it or to a base."
        )
    return word


@functools.lru_cache(maxsize=512)
def _pointers_to_classes(layout: Layout) -> list[Place]:
    slots = (s for s in slots_of(layout) if isinstance(s.element, Struct) and s.element.tables)
    return [place for slot in slots for place in slot.places]


def _refuse_unseen_objects(arena: Arena, region: Region) -> None:
    """Objects on the kernels' heap, or in plain bytes, cannot be found and rewritten."""
    regions = arena.reachable_contents().regions
    known = [r for r in regions if code_slots_of(r.element) or not r.nbytes]
    starts, stops = np.array([(0, 0), *((r.address, r.address + r.nbytes) for r in known)]).T
    rows = _rows(arena, region)
    for place in _pointers_to_classes(region.element):
        pointers = _column(rows, place)[_in_use(rows, place)].view(np.int64)
        if (pointers > stops[np.searchsorted(starts, pointers, "right") - 1]).any():
            raise BadValue(
                f"{region.label} points to objects that a kernel of another module constructed, "
                "and their virtual functions are that module's. Construct them in this one."
            )
