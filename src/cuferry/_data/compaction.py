"""A compact copy of chosen rows and all that they reach, made by kernels on their device.

Each pass takes one pointer member of the elements that were just copied: it checks and measures
what they lead to, sums the lengths, and copies the elements to a new pool. Sequences are copied
for each mention, so that they lie back to back. A struct that a pointer leads to is copied once,
and only when no sequence is left that might hold it.
"""

from __future__ import annotations

import collections
import math
from typing import NamedTuple

import numpy as np

from cuferry._data import gathering
from cuferry._data.download import standalone, window
from cuferry._data.forwarding import Forwarding
from cuferry._data.kernels import NO_FIELD, Job, NeedsHost, Pointers, Runs, Seen
from cuferry._data.pools import Pools
from cuferry._data.rules import Rules, word_of
from cuferry._data.selection import Selection
from cuferry._packing.storage.regions import Contents, capacity_hint
from cuferry._schema.layouts import Layout, Struct
from cuferry._schema.limits import MOST_BYTES
from cuferry._schema.slots import Slot, has_hidden_pointers, offsets_of, slots_of
from cuferry._schema.traversal import derived_targets, reachable

MOST_LEVELS = 100  # each costs a wait and an allocation, so the host takes what is deeper


class _Column(NamedTuple):
    """Pointers that still lead to the original."""

    slot: Slot
    pointers: Pointers
    # Where their copies lie, and in what form. These differ only if the type changes.
    new_slot: Slot
    new_pointers: Pointers


class _Group(NamedTuple):
    """Columns whose targets share a pool."""

    element: Layout | None
    key: str  # empty for pointers to single structs


class Compaction:
    def __init__(self, job: Job, source: Selection, contents: Contents) -> None:
        """The caller has waited for `contents`, which `source` leads to."""
        # The kernels copy one type for each pointer, and only its table tells an object's class.
        if has_hidden_pointers(source.layout) or any(
            map(derived_targets, reachable([source.layout]))
        ):
            raise NeedsHost
        self._job, self._source, self._layout = job, source, standalone(source.layout)
        self._hints = set(contents.hints)
        if source.key in contents.hints:  # a column is known by its type from now on
            self._hints.add(source.layout.name)
        self._rules = Rules(job, contents, frozenset(self._hints))
        self._waiting: dict[_Group, list[_Column]] = {}
        self._recursive, referenced = self._identities()
        self._forwarding = {struct: Forwarding(job) for struct in (*referenced, *self._recursive)}

    def run(self, choice: gathering.Choice, rows: Runs) -> Selection:
        """`rows` are those of `gathering.locate`, for the window of the source's layout."""
        shape, arena = choice.shape_from(self._source), self._source.arena
        self._pools = Pools(arena.backend, arena.memory, self._layout, math.prod(shape), False)
        self._job.keep(self._pools)
        self._copy_rows(rows, math.prod(shape))
        levels = collections.Counter[_Group]()
        while self._waiting:
            group = next((group for group in self._waiting if group.key), None)
            # A larger struct may hold a smaller one.
            group = group or max(self._waiting, key=lambda g: g.element.size if g.element else 0)
            levels[group] += 1
            if levels[group] > MOST_LEVELS:
                raise NeedsHost
            self._copy_targets(group, self._waiting.pop(group))
        self._job.accepted()
        hints = (hint for hint in self._hints if not hint.startswith(capacity_hint("")))
        return self._pools.finish(shape, frozenset(hints))

    def _identities(self) -> tuple[set[Layout], set[Layout]]:
        """The structs that may hold themselves in sequences, and those that are pointed to."""
        holds: dict[Layout, list[Layout]] = {}
        referenced: set[Layout] = set()
        stack = [self._source.layout]
        while stack:
            if (layout := stack.pop()) not in holds:
                holds[layout] = []
                for slot in slots_of(layout):
                    if slot.element:
                        is_single = self._rules.extent_of(slot) == "single"
                        (referenced.add if is_single else holds[layout].append)(slot.element)
                        stack.append(slot.element)
        return {s for s in holds if isinstance(s, Struct) and _reaches(holds, s)}, referenced

    def _copy_rows(self, rows: Runs, count: int) -> None:
        job, source, copy = self._job, self._source, self._pools.rows
        if self._layout is source.layout:
            gathering.gather(job, source, rows, copy)
            self._copied(self._layout, rows, copy, count, is_rows=True)
        elif count:  # a counted pointer, which becomes a span
            before, width = window(source.layout)
            windows = job.reserve(-(-count * width // 8) + 1) + 15 & -16
            gathering.gather(job, source, rows, windows, before)
            (old,), (new,) = slots_of(source.layout), slots_of(self._layout)
            self._waiting[_Group(old.element, old.key)] = [
                _Column(
                    *(old, job.pointers(windows + before, width, count, old.places)),
                    *(new, job.pointers(copy, self._layout.size, count, new.places)),
                )
            ]

    def _copied(
        self,
        element: Layout,
        runs: Runs,
        copy: int,
        count: int,
        *,
        is_rows: bool = False,
        is_single: bool = False,
    ) -> None:
        """Notes the structs in new elements, and lists their pointers for later passes."""
        if not count:
            return
        for struct, forwarding in self._forwarding.items():
            if not (is_single and struct is element) and (offsets := offsets_of(struct, element)):
                # Else a cycle through sequences would be copied without end.
                only_once = struct in self._recursive and not is_rows
                forwarding.enter_copies(runs, copy, count, offsets, only_once)
        for slot in slots_of(element):
            pointers = self._job.pointers(copy, element.size, count, slot.places)
            is_single = self._rules.extent_of(slot) == "single"
            if is_single and slot.extent == "bare":
                self._hints.add(slot.key)
            group = _Group(slot.element, "" if is_single else slot.key)
            self._waiting.setdefault(group, []).append(_Column(slot, pointers, slot, pointers))

    def _copy_targets(self, group: _Group, columns: list[_Column]) -> None:
        job, element = self._job, group.element
        runs = job.runs(sum(c.pointers.items for c in columns), element.size if element else 0)
        parts, first = [], 0
        for column in columns:
            parts.append(part := runs.part(first, column.pointers.items))
            rule = self._rules.rule_for(column.slot, column.pointers)
            job.launch("measure", part.items, column.pointers, rule, part, job.status)
            first += part.items
        forwarding = self._forwarding[element] if element and not group.key else None
        if forwarding:
            forwarding.claim_singles(runs)
        job.scan(runs.offsets, runs.items)
        _, seen, total, _ = job.accepted()

        slot, is_text = columns[0].slot, bool(seen & Seen.TEXT)
        becomes_span = columns[0].new_slot is not slot
        is_mixed = is_text and seen & Seen.NOT_TEXT
        if is_mixed or (becomes_span and (seen & Seen.NULL or is_text)):
            raise NeedsHost
        if total * runs.size >= MOST_BYTES:
            raise NeedsHost
        copy = self._pools.add(element, total, slot.key, is_text)
        job.copy(runs, copy, total, 1 if seen & Seen.MISALIGNED else word_of(element))
        if forwarding:
            forwarding.place_singles(runs, copy, total)
        for column, part in zip(columns, parts, strict=True):
            if forwarding:
                forwarding.point_to_singles(column.pointers, part)
            else:
                self._point(column, part, copy, is_text)
        if element:
            self._copied(element, runs, copy, total, is_single=bool(forwarding))

    def _point(self, column: _Column, runs: Runs, copy: int, is_text: bool) -> None:
        job, slot = self._job, column.new_slot
        table = job.reserve(2 * runs.items) if slot.extent == "bare" else 0
        counter = None if slot.is_raw else slot.counter  # a raw pointer's was copied with its row
        sizes = counter or NO_FIELD, slot.capacity or NO_FIELD, is_text
        where = column.new_pointers, runs, copy, self._pools.empty
        job.launch("point_to_runs", runs.items, where, sizes, table)
        if table:
            sequences = np.empty((runs.items, 2), np.int64)
            job.queue.synchronize()
            job.backend.read(table, sequences, "device")
            self._pools.sequences.append(sequences[sequences[:, 0] != 0])


def _reaches(holds: dict[Layout, list[Layout]], struct: Layout) -> bool:
    """Whether a path through `holds` leads from the struct back to it."""
    seen: set[Layout] = set()
    stack = list(holds[struct])
    while stack:
        if (layout := stack.pop()) not in seen:
            seen.add(layout)
            stack += holds[layout]
    return struct in seen
