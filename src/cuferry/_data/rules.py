"""What the kernels need to know in order to check a pointer: its slot's rule, and the regions."""

from __future__ import annotations

import bisect
import functools
from typing import Any, get_args

import numpy as np

from cuferry._data.kernels import NO_FIELD, Job, Pointers, word_for
from cuferry._packing.storage.regions import Contents, Region, capacity_hint
from cuferry._schema.layouts import Layout, Scalar, Struct
from cuferry._schema.slots import Extent, Integer, Slot, has_hidden_pointers
from cuferry._schema.traversal import offsets_within

_FEW = 16  # searches that take as long as reading the pointers
_SEARCH_COST = 256  # entries that are sent in the time that the host takes to find one


class Rules:
    def __init__(self, job: Job, contents: Contents, hints: frozenset[str]) -> None:
        """`contents` is merged."""
        self._job, self._contents, self._hints = job, contents, hints
        self._has_capacities = any(hint.startswith(capacity_hint("")) for hint in hints)
        self._regions: dict[Layout | None, tuple[int, int, int]] = {}

    def extent_of(self, slot: Slot) -> Extent:
        """A bare pointer to a struct leads to one, unless it may have been given a sequence."""
        if slot.extent != "bare" or not isinstance(slot.element, Struct):
            return slot.extent
        is_single = slot.key in self._hints or slot.element.size not in self._sizes_in_sequences
        return "single" if is_single else "bare"

    def rule_for(self, slot: Slot, pointers: Pointers | None = None) -> tuple[Any, ...]:
        """`Rule` in kernels.cu. With `pointers`, it may hold only for those."""
        extent, element = self.extent_of(slot), slot.element
        is_char = isinstance(element, Scalar) and element.kind == "char"
        needs_sequences = extent == "bare" or (slot.is_raw and self._has_capacities)
        if element not in self._regions:
            self._regions[element] = self._region_table(element)
        return (
            *(get_args(Extent).index(extent), slot.is_raw, slot.allows_null, slot.is_text),
            *(is_char, word_of(element), slot.capacity or NO_FIELD),
            *(self._job.put([_step(step) for step in slot.length]), len(slot.length)),
            self._regions[element],
            self._sequences_for(slot, pointers) if needs_sequences else (0, 0),
        )

    def _sequences_for(self, slot: Slot, pointers: Pointers | None) -> tuple[int, int]:
        """For a few pointers, only the entries that a search of the whole table would find."""
        table, job = self._contents.sequences, self._job
        if pointers is None or (pointers.items + _FEW) * _SEARCH_COST > len(table):
            return self._sequences
        count, offsets = pointers.items // len(slot.places), [at for at, *_ in slot.places]
        data = np.empty((count - 1) * pointers.stride + max(offsets) + 8, np.uint8)
        job.queue.synchronize()
        job.backend.read(pointers.rows, data, "device")
        columns = (np.ndarray((count,), np.int64, data, at, (pointers.stride,)) for at in offsets)
        found = {bisect.bisect(table[:, 0], address) - 1 for each in columns for address in each}
        entries = table[sorted(found - {-1})]
        return job.put(entries), len(entries)

    @functools.cached_property
    def _sequences(self) -> tuple[int, int]:
        return self._job.put(self._contents.sequences), len(self._contents.sequences)

    @functools.cached_property
    def _sizes_in_sequences(self) -> set[int]:
        regions, starts = self._contents.regions, self._contents.sequences[:, 0]
        ends = np.searchsorted(starts, [(r.address, r.address + r.nbytes) for r in regions])
        return {r.element.size for r, (low, high) in zip(regions, ends, strict=True) if low < high}

    def _region_table(self, element: Layout | None) -> tuple[int, int, int]:
        regions = self._contents.regions if element and not has_hidden_pointers(element) else []
        offsets, table = [0], []
        starts: dict[Layout, tuple[int, int, int]] = {}
        for region in regions:
            assert element is not None
            if region.element not in starts:
                starts[region.element] = 1, 0, 1
                if isinstance(element, Struct) and not isinstance(region.element, Scalar):
                    found = _offsets_within(region.element, element)
                    starts[region.element] = max(region.element.size, 1), len(offsets), len(found)
                    offsets += found
            table.append((*self._facts(region, element), *starts[region.element]))
        return self._job.put(table), len(table), self._job.put(offsets)

    def _facts(self, region: Region, element: Layout) -> tuple[int, ...]:
        size, own = region.element.size, max(element.size, 1)
        fits = size == own if isinstance(element, Struct) else size % own == 0
        has_capacities = capacity_hint(region.label) in self._hints
        return region.address, region.address + region.nbytes, region.text, has_capacities, fits


def word_of(element: Layout | None) -> int:
    return word_for(element.size) if element else 1


@functools.lru_cache(maxsize=512)
def _offsets_within(outer: Layout, struct: Struct) -> list[int]:
    found = offsets_within(outer, struct)
    assert isinstance(found, set)
    return sorted(found)


def _step(step: Integer | int | str) -> tuple[int, ...]:
    if isinstance(step, Integer):
        return ord("f"), *step
    return (ord("c"), *Integer(step, 0)) if isinstance(step, int) else (ord(step), *NO_FIELD)
