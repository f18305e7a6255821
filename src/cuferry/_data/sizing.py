"""`zeros` whose lengths lie on the device. Kernels lay the sequences out, so none comes back."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from cuferry._data.foreign import selection_of
from cuferry._data.kernels import NO_FIELD, Integers, Job, NeedsHost, Pointers, is_small
from cuferry._data.placement import Destination
from cuferry._data.pools import Pools
from cuferry._data.selection import Selection
from cuferry._data.spare_room import mark_spare_room
from cuferry._packing.plan.builder import plan_for
from cuferry._schema.layouts import Layout, Scalar
from cuferry._schema.limits import MOST_BYTES
from cuferry._schema.slots import Integer, Slot, slots_of

Counts: TypeAlias = dict[tuple[str, ...], Selection | int]  # by path


def counts_on_device(given: Mapping[str, Any], to: Destination) -> Counts:
    """Raises NeedsHost unless each is one number, or a row of integers that kernels can read."""
    found: Counts = {}
    for path, value in given.items():
        counts = value if type(value) is int else selection_of(value, to.backend, to.queue)
        if not isinstance(path, str) or not _is_usable(counts, to):
            raise NeedsHost
        assert counts is not None
        found[tuple(filter(None, path.split(".")))] = counts
    if len(found) < len(given):
        raise NeedsHost
    return found


def _is_usable(counts: Selection | int | None, to: Destination) -> bool:
    if not isinstance(counts, Selection):
        return counts is not None and 0 <= counts < MOST_BYTES
    is_integers = isinstance(counts.layout, Scalar) and counts.layout.kind in ("int", "uint")
    return is_integers and counts.arena.backend is to.backend and len(counts.axes()) == 1


def zeros(
    layout: Layout, shape: tuple[int, ...], lengths: Counts, capacities: Counts, to: Destination
) -> Selection:
    arrays = [c for c in (*lengths.values(), *capacities.values()) if isinstance(c, Selection)]
    if not arrays or is_small(8 * sum(array.count for array in arrays)):
        raise NeedsHost
    if plan_for(layout).has_code:  # the packer writes virtual tables
        raise NeedsHost
    for array in arrays:
        array.arena.wait(through_pointers=False)
    lengths, capacities = dict(lengths), dict(capacities)
    pools = Pools(to.backend, to.memory, layout, math.prod(shape), to.oversubscribe)
    with Job(to.backend) as job:
        job.keep(pools)
        waiting = [(layout, pools.rows, math.prod(shape), tuple[str, ...]())]
        roomy: set[str] = set()  # a member has one capacity, wherever pointers lead to it
        for element, address, count, prefix in waiting:
            job.backend.zero(address, count * element.size, job.queue)
            for slot in slots_of(element) if count else ():
                path = prefix + slot.path
                if slot.key in roomy or (prefix and not slot.path and path in capacities):
                    raise NeedsHost
                if path in capacities:
                    roomy.add(slot.key)
                length = lengths.pop(path, None)
                room = capacities.pop(path, slot.default_capacity or None)
                if length is None and room is None:
                    continue
                rows = job.pointers(address, element.size, count, slot.places)
                pool, total = _add_pool(job, pools, slot, rows, length or 0, room)
                assert slot.element is not None
                if length is None:  # spare room is only zeros
                    job.backend.zero(pool, total * slot.element.size, job.queue)
                elif room is not None and slots_of(slot.element):
                    raise NeedsHost
                else:
                    waiting.append((slot.element, pool, total, path))
        if lengths or capacities:
            raise NeedsHost
    made = pools.finish(shape, frozenset())
    mark_spare_room(made.arena)
    return made


def _add_pool(
    job: Job,
    pools: Pools,
    slot: Slot,
    pointers: Pointers,
    length: Selection | int,
    room: Selection | int | None,
) -> tuple[int, int]:
    """Points one member of each element at its part of a new pool: its address and elements."""
    counter, is_plain = slot.counter, slot.places == (slot.places[0][:1],) and not slot.is_text
    if not (is_plain and slot.element and counter) or counter.bit_width:
        raise NeedsHost
    if room is not None and not slot.capacity:
        raise NeedsHost
    runs = job.runs(pointers.items, slot.element.size)
    longest = min(2 ** (8 * counter.size - counter.is_signed) - 1, MOST_BYTES)
    given = tuple(_integers(job, counts, runs.items) for counts in (length, room or 0))
    job.launch("load_lengths", runs.items, given, longest, runs, job.status)
    job.scan(runs.offsets, runs.items)
    total = job.accepted().total
    if total * runs.size >= MOST_BYTES:
        raise NeedsHost
    pool = pools.add(slot.element, total, slot.key)
    sizes = counter, slot.capacity or NO_FIELD, False
    job.launch("point_to_runs", runs.items, pointers, runs, pool, pools.empty, sizes, 0)
    return pool, total


def _integers(job: Job, counts: Selection | int, items: int) -> Integers:
    if isinstance(counts, int):
        return Integers(job.put(np.int64(counts)), 0, Integer(0, 8))
    if counts.count != items:
        raise NeedsHost
    return Integers.of(counts)
