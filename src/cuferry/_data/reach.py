"""Finds the bytes that a few elements of a large upload lead to, so that a copy can skip the rest.

It follows all pointers of a level at once. It may find too much but never too little, and gives up
on anything doubtful, for then the whole is copied and checked.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuferry._data import copies
from cuferry._data.arena import Arena
from cuferry._data.nearby import arenas_near
from cuferry._data.relocating import reader_of
from cuferry._data.selection import Selection
from cuferry._packing.storage.regions import Contents, Region, capacity_hint
from cuferry._schema.layouts import Struct
from cuferry._schema.slots import Integer, Slot, rows_holding, slots_of

Integers: TypeAlias = NDArray[np.int64]

SMALLEST_WHOLE = 16 << 10  # bytes; less is copied sooner than searched
_FEW_ELEMENTS, _SHARE = 4096, 8  # no search starts from more than both that many and that part
_FEW_LEVELS, _BYTES_PER_LEVEL = 256, 256 << 10  # a level takes as long as copying that much
_NEARBY, _LONGEST_READ = 64 << 10, 32 << 20
_ALIGNMENT = 16  # that kernels may rely on for vector loads
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: (left - np.fmod(left, right)) // right,
    "%": np.fmod,
    "<": operator.lshift,
    ">": operator.rshift,
}


class Pieces(NamedTuple):
    """Ranges of addresses."""

    starts: Integers
    stops: Integers

    @property
    def nbytes(self) -> int:
        return int((self.stops - self.starts).sum())

    def united(self, gap: int = 0) -> Pieces:
        """In order, and as one where they are at most `gap` apart."""
        order = np.argsort(self.starts, kind="stable")
        starts, stops = self.starts[order], np.maximum.accumulate(self.stops[order])
        is_break = starts[1:] > stops[:-1] + gap
        return Pieces(starts[np.append(True, is_break)], stops[np.append(is_break, True)])

    def each(self, step: int = 1) -> Integers:
        """Every `step`th address."""
        counts = (self.stops - self.starts) // step
        firsts = self.starts - step * (np.cumsum(counts) - counts)
        found: Integers = np.repeat(firsts, counts) + step * np.arange(counts.sum())
        return found


def _joined(parts: list[Pieces]) -> Pieces:
    return Pieces(*map(np.concatenate, zip(*parts, strict=True)))


def addresses_of(selection: Selection) -> Integers:
    addresses = np.array(selection.address, np.int64)
    for extent, stride in zip(selection.shape, selection.strides, strict=True):
        addresses = addresses[..., None] + stride * np.arange(extent)
    return addresses


def read(arena: Arena, pieces: Pieces) -> NDArray[np.uint8]:
    """The bytes of pieces that are in order, back to back."""
    starts, stops = pieces
    is_break = (starts[1:] > stops[:-1] + _NEARBY) | (np.diff(starts // _LONGEST_READ) > 0)
    breaks = (np.flatnonzero(is_break) + 1).tolist()
    out, filled = np.empty(pieces.nbytes, np.uint8), 0
    for first, last in zip([0, *breaks], [*breaks, len(starts)], strict=True):
        base = int(starts[first])
        data = copies.read(arena, base, int(stops[last - 1]) - base)
        for start, stop in (np.stack([starts[first:last], stops[first:last]], 1) - base).tolist():
            out[filled : filled + stop - start] = data[start:stop]
            filled += stop - start
    return out


class _Doubtful(Exception):
    pass


def pieces_for(
    selection: Selection, *, with_gaps: bool = False
) -> tuple[Contents, dict[Region, Pieces]] | None:
    """What was searched, and what was found there. None if the whole had better be copied.

    `with_gaps` counts the elements between those of a strided selection too. It waits for them all.
    """
    if selection.is_whole:
        return None
    arena, near = selection.arena, arenas_near(selection)
    for arenas in [near, None] if near else [None]:
        arena.wait(arenas)
        contents = arena.reachable_contents(arenas)
        search = _Search(contents, reader_of(arena), arenas is None)
        if pieces := _search(search, selection, contents, with_gaps):
            return contents, pieces
    return None


def _search(
    search: _Search, selection: Selection, contents: Contents, with_gaps: bool
) -> dict[Region, Pieces] | None:
    if search.most_bytes < SMALLEST_WHOLE // 2:
        return None
    try:
        (home,) = search.regions_at(np.array([selection.address]))
        region = contents.regions[home]
        if selection.count > max(_FEW_ELEMENTS, region.nbytes // region.element.size // _SHARE):
            return None
        starts = addresses_of(selection).reshape(-1)
        seeds = Pieces(starts, starts + selection.layout.size)
        if not selection.count:
            seeds = Pieces(*np.array([[selection.address]] * 2))
        return search.run(home, seeds.united(region.nbytes if with_gaps else 0))
    except _Doubtful:
        return None


class _Search:
    def __init__(self, contents: Contents, through: Arena, is_all: bool) -> None:
        self._contents, self._through = contents, through
        ends = [(r.address, r.address + r.nbytes) for r in contents.regions]
        self._starts, self._stops = np.array(ends, np.int64).T
        self.whole_bytes = int((self._stops - self._starts).sum())
        # Beyond this, the whole is not much more.
        self.most_bytes = self.whole_bytes // 2 if is_all else self.whole_bytes + SMALLEST_WHOLE
        self._visited: dict[int, set[int]] = {}

    def run(self, home: int, seeds: Pieces) -> dict[Region, Pieces]:
        found: dict[int, list[Pieces]] = {}
        level, nbytes = {home: [seeds]}, 0
        for _ in range(_FEW_LEVELS + self.whole_bytes // _BYTES_PER_LEVEL):
            following: dict[int, list[Pieces]] = {}
            for index, parts in level.items():
                pieces = self._whole_elements(index, _joined(parts))
                found.setdefault(index, []).append(pieces)
                if (nbytes := nbytes + pieces.nbytes) > self.most_bytes:
                    raise _Doubtful
                for other, targets in self._follow(index, pieces):
                    following.setdefault(other, []).append(targets)
            if not (level := following):
                regions = self._contents.regions
                return {regions[i]: _joined(found[i]).united() for i in sorted(found)}
        raise _Doubtful

    def regions_at(self, addresses: Integers) -> Integers:
        indices = np.searchsorted(self._starts, addresses, "right") - 1
        if ((indices < 0) | (addresses > self._stops[indices])).any():
            raise _Doubtful
        return indices

    def _whole_elements(self, index: int, pieces: Pieces) -> Pieces:
        start, nbytes, element, *_ = self._contents.regions[index]
        size = max(element.size, 1)
        step = size if slots_of(element) else math.lcm(size, _ALIGNMENT)
        low, high = (pieces.starts - start) // step, -((start - pieces.stops) // step)
        return Pieces(start + low * step, start + np.minimum(high * step, nbytes)).united()

    def _follow(self, index: int, pieces: Pieces) -> Iterator[tuple[int, Pieces]]:
        """What the elements that were not seen before lead to, by region."""
        element = self._contents.regions[index].element
        if not (slots := slots_of(element)):
            return
        visited = self._visited.setdefault(index, set())
        if not (fresh := set(pieces.each(element.size).tolist()) - visited):
            return
        visited |= fresh
        starts = np.fromiter(fresh, np.int64, len(fresh))
        rows = read(self._through, Pieces(starts, starts + element.size).united())
        rows = rows.reshape(-1, element.size)
        for slot in slots:
            for place in slot.places:
                offset, held = place[0], rows[rows_holding(place, rows)]
                if len(used := held[_load(held, offset, Integer(0, 8)) != 0]):
                    yield from self._targets(slot, used, offset)

    def _targets(
        self, slot: Slot, rows: NDArray[np.uint8], offset: int
    ) -> Iterator[tuple[int, Pieces]]:
        if slot.element is None:
            raise _Doubtful
        pointers, size = _load(rows, offset, Integer(0, 8)), max(slot.element.size, 1)
        indices = self.regions_at(pointers)
        limits = self._stops[indices]
        is_struct = isinstance(slot.element, Struct)
        counts = np.minimum(limits - pointers, int(is_struct))
        if slot.extent == "counted":
            counts = _evaluate((slot.capacity,) if slot.capacity else slot.length, rows, offset)
        if ((counts < 0) | (counts > (limits - pointers) // size)).any():
            raise _Doubtful
        targets = Pieces(pointers, pointers + counts * size)
        for index in np.unique(indices).tolist():
            region, here = self._contents.regions[index], indices == index
            pieces = Pieces(targets.starts[here], targets.stops[here])
            is_untyped = region.nbytes and not isinstance(region.element, Struct)
            has_derived = isinstance(slot.element, Struct) and slot.element.derived
            if is_untyped and has_derived:  # which may be larger
                raise _Doubtful
            has_room = slot.is_raw and capacity_hint(region.label) in self._contents.hints
            if region.nbytes and (has_room or slot.extent == "bare"):
                pieces = self._with_sequences(pieces, slot.extent == "bare" and not is_struct)
            yield index, Pieces(pieces.starts, pieces.stops + (size == 1))  # for a NUL

    def _with_sequences(self, pieces: Pieces, is_needed: bool) -> Pieces:
        """Widened to the uploaded sequences in which they start."""
        table = self._contents.sequences
        index = np.searchsorted(table[:, 0], pieces.starts, "right") - 1
        starts, nbytes = table[index].T if len(table) else np.zeros((2, len(index)), np.int64)
        holds = (index >= 0) & (pieces.starts <= starts + nbytes)
        if ((starts == pieces.starts) & (nbytes < 0)).any() or (is_needed and not holds.all()):
            raise _Doubtful
        stops = np.where(holds, np.maximum(starts + nbytes, pieces.stops), pieces.stops)
        return Pieces(np.where(holds, starts, pieces.starts), stops)


def sequences_within(table: Integers, pieces: Pieces) -> Integers:
    """The entries of a table in order that lie wholly in one of the pieces."""
    firsts, lasts = np.searchsorted(table[:, 0], pieces)
    entries = table[Pieces(firsts, lasts).each()]
    inside: Integers = entries[entries.sum(1) <= np.repeat(pieces.stops, lasts - firsts)]
    return inside


def _load(rows: NDArray[np.uint8], offset: int, field: Integer) -> Integers:
    if field.size > 8:
        raise _Doubtful
    words = np.zeros((len(rows), 8), np.uint8)
    words[:, : field.size] = rows[:, offset + field.distance :][:, : field.size]
    spare = 64 - (field.bit_width or 8 * field.size)
    bits = words.view(np.uint64)[:, 0] >> field.bit_offset << spare
    return ((bits.view(np.int64) if field.is_signed else bits) >> spare).view(np.int64)


def _evaluate(
    steps: tuple[Integer | int | str, ...], rows: NDArray[np.uint8], offset: int
) -> Integers:
    """Where the arithmetic fails, it fails again for whoever reads the copy."""
    stack: list[Integers] = []
    with np.errstate(all="ignore"):
        for step in steps:
            if isinstance(step, Integer):
                stack.append(_load(rows, offset, step))
            elif isinstance(step, int):
                stack.append(np.full(len(rows), step, np.int64))
            else:
                stack[-2:] = [_OPERATORS[step](*stack[-2:])]
    return stack[0]
