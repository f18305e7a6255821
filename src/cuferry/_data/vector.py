"""`Vector`: a `cf::vector<T>` that both the host and kernels can append to."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any, SupportsIndex

from numpy.typing import NDArray

from cuferry._backends.protocol import Memory
from cuferry._data import copies, download, image, linking, live
from cuferry._data.arena import Arena
from cuferry._data.array import Array, arenas_of
from cuferry._data.creation import destination
from cuferry._data.device import Device, DeviceLike
from cuferry._data.placement import Destination, Upload
from cuferry._data.relocating import copy_shifting
from cuferry._data.repointing import note_written
from cuferry._data.scalars import Comparable
from cuferry._data.selection import Selection, as_integer
from cuferry._data.vector_header import VectorHeader
from cuferry._errors import ArgumentError, CapacityError, DataError
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.storage.regions import INCOMPLETE, Contents
from cuferry._packing.storage.relocate import Relocation
from cuferry._schema import stored
from cuferry._schema.annotations import layout_of
from cuferry._schema.classes import dtype_for
from cuferry._schema.limits import MOST_ELEMENTS

_FIRST_CAPACITY = 8


class Vector(Comparable):
    """A growable array. A kernel takes it as `cf::vector<T>&`, `cf::span<T>` or `T*`.

    It grows only from the host: in a kernel, an append past the capacity is counted and refused.
    """

    __module__ = "cuferry"

    def __init__(
        self,
        dtype: Any,
        capacity: int = 0,
        *,
        memory: Memory = "device",
        device: DeviceLike | None = None,
        oversubscribe: bool = False,
    ) -> None:
        self._layout = layout_of(dtype)
        self._node = download.movable_node(self._layout)
        self._to = destination(memory, device, None, oversubscribe)
        self._capacity = _count(capacity)
        self._pools: set[Arena] = set()  # of the elements' pointers
        self._storage = self._allocate(self._capacity)
        self._set_header(VectorHeader(self._to.backend, self._layout), 0)

    def _set_header(self, header: VectorHeader, wanted: int) -> None:
        self._header, self._lock, self._header_selection = header, header.lock, header.select()
        self._publish(wanted)
        header.mark_spare()

    @property
    def dtype(self) -> Any:
        return dtype_for(self._layout)

    @property
    def capacity(self) -> int:
        return self._capacity

    @property
    def memory(self) -> Memory:
        return self._to.memory

    @property
    def device(self) -> Device:
        return Device(self._to.backend.name)

    def __len__(self) -> int:
        """Waits for kernels that may append."""
        with self._lock:
            wanted = self._header.appends()
            if wanted <= self._capacity:
                return wanted
        needed = wanted % INCOMPLETE
        raise CapacityError(
            f"kernels appended {needed} elements to a Vector that had no room for them all. "
            f"Call clear() and reserve({needed}), and launch again.",
            needed,
        )

    def __sizeof__(self) -> int:
        """Its room, and what its elements own. Schedulers such as Dask's go by it."""
        arenas = [self._storage, *self._pools]
        return sum(region.nbytes for arena in arenas for region in arena.contents.regions)

    def __repr__(self) -> str:
        return (
            f"<cuferry.Vector of {self._layout.name}, capacity {self._capacity}, "
            f"in {self.memory} memory on {self.device}>"
        )

    def download(self, out: NDArray[Any] | None = None) -> Any:
        """What it holds now: a NumPy array of numbers, or a list."""
        return Array(self._select()).download(out)

    def view(self) -> Any:
        """Live access to what it holds now. After growth, an older view shows the old copy."""
        return live.view(self._select())

    def __getitem__(self, key: Any) -> Array:
        return Array(self._select())[key]

    def take(self, indices: Any) -> Array:
        return Array(self._select()).take(indices)

    def append(self, value: Any) -> None:
        self.extend([value])

    def extend(self, values: Any) -> None:
        """Appends rows in any form that `upload` takes. If one does not fit, none is added."""
        upload = Upload(self._layout, self._to)
        count = upload.packer.add_rows(values)
        with self._header.changing():
            size = len(self)
            if size + count > self._capacity:
                if self._storage in upload.borrower.kept:
                    raise DataError(
                        "the new elements point into this Vector, which has to move to take them. "
                        f"Call reserve({size + count}) before selecting what they point to."
                    )
                self._grow(max(size + count, 2 * self._capacity, _FIRST_CAPACITY))
            self._storage.wait(through_pointers=False)
            self._storage.cached_rows.clear()
            slots = self._slots(size, count)
            if self._node.has_pointers or upload.packer.device_columns:
                rows = upload.place((count,), slots.address)
                copies.copy_elements(slots, rows, self._to.queue)
                self._adopt(rows.arena)
            elif count:
                upload.write_rows(slots)
            note_written([self._storage], upload.packer.plan)
            self._publish(size + count)

    def reserve(self, capacity: int) -> None:
        """Makes room for at least `capacity` elements."""
        capacity = _count(capacity)
        with self._lock:
            if capacity > self._capacity:
                with self._header.changing():
                    self._grow(capacity)

    def clear(self) -> None:
        """Empties it, and forgets an overflow. The capacity stays."""
        with self._header.changing():
            old = self._storage
            if self._pools:  # views may still lead to the old elements' pools
                self._storage = self._allocate(self._capacity)
                self._storage.kept, self._pools = old.kept - self._pools, set()
            self._publish(0)
            self._header.mark_spare()
            if old is not self._storage:
                old.mark_outgrown()

    def keep(self, other: object) -> Vector:
        """Says that kernels append pointers to `other`, as `Array.keep` does. Returns itself."""
        with self._lock:
            self._storage.keep(arenas_of(other, self._to.backend))
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> stored.Reduction:
        return stored.reduction("vector", self._record(), protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Vector:
        record = self._record()
        return _open(record._replace(identities=copy.deepcopy(record.identities, memo)))

    def _record(self) -> stored.Record:
        """An overflow is stored too, so that the copy does not pass for complete."""
        with self._lock:
            wanted, size = self._header.appends(), self._layout.size
            units, numbers = linking.units_of(self._storage, self._header)
            elements = units[0]
            used = elements.regions[0]._replace(nbytes=min(wanted, self._capacity) * size)
            elements.contents = replace(elements.contents, regions=[used])
            elements.room = self._capacity * size
            record, _ = image.store(units, self._storage, [self._layout])
            facts = {
                "capacity": self._capacity,
                "needed": wanted % INCOMPLETE,
                "overflowed": wanted > self._capacity,
                "pools": sorted(numbers[pool] for pool in self._pools),
            }
            return record._replace(facts=record.facts | facts)

    def _select(self) -> Selection:
        with self._lock:
            elements = self._slots(0, len(self))
            elements.header = self._header_selection
            return elements

    def _select_header(self) -> Selection:
        return self._header_selection

    def _slots(self, first: int, count: int) -> Selection:
        address = self._storage.contents.regions[0].address + first * self._layout.size
        return Selection.packed(self._storage, self._layout, address, (count,))

    def _publish(self, wanted: int) -> None:
        self._header.publish(self._storage, wanted, self._capacity)

    def _allocate(self, capacity: int, *, zeroed: bool = False) -> Arena:
        to, nbytes = self._to, capacity * self._layout.size
        arena = Arena(to.backend, to.memory)
        label = "a Vector's elements"
        address = arena.allocate_rows(self._layout, capacity, label, to.oversubscribe)
        # Spare room must not hold stray pointers.
        if zeroed or self._node.has_pointers or self._node.has_code:
            to.backend.zero(address, nbytes, to.backend.service_queue)
            to.backend.service_queue.synchronize()
        return arena

    def _adopt(self, arena: Arena) -> None:
        """Keeps the pools of new elements, whose rows now lie in the storage."""
        arena.disown_rows()
        if self._node.has_pointers:
            self._pools.add(arena)
            self._storage.add_kept(arena)
        if not arena.contents.hints <= (known := self._storage.contents).hints:
            self._storage.contents = replace(known, hints=known.hints | arena.contents.hints)

    def _grow(self, capacity: int) -> None:
        """Moves to new storage. Views and kernels that use the old one keep it alive."""
        wanted = self._header.appends()
        # Then kernels see it as full, and the host as incomplete, however much room there is now.
        overflowed = wanted > self._capacity
        old, new = self._storage, self._allocate(capacity, zeroed=overflowed)
        old.wait()
        size = min(wanted, self._capacity)
        used = old.contents.regions[0]._replace(nbytes=size * self._layout.size)
        address, backend = new.contents.regions[0].address, new.backend
        inward = [pool for pool in self._pools if old in pool.kept]
        is_referenced = any(node.referenced for node in plan_for(self._layout).nodes)
        if self._node.identity or is_referenced or inward:  # pointers may lead into elements
            shift = Relocation.of([used], [address])
            copy_shifting(old, used, new, address, shift, borrowing=True)
            for pool in self._pools:
                for region in pool.contents.regions:
                    copy_shifting(pool, region, pool, region.address, shift, borrowing=True)
        else:
            backend.copy(address, used.address, used.nbytes, backend.service_queue)
            backend.service_queue.synchronize()
        for pool in inward:
            pool.kept = pool.kept - {old} | {new}
        new.kept, new.contents.hints = set(old.kept), old.contents.hints
        self._storage, self._capacity = new, capacity
        self._publish(wanted | INCOMPLETE if overflowed else wanted)
        self._header.mark_spare()
        old.mark_outgrown()


def _open(record: stored.Record) -> Vector:
    facts, layout, units = record.facts, record.types[0], image.units_in(record)
    if "pools" not in facts:  # format 1 has one arena, and no header
        whole = units[0].contents
        (rows, *pools), sequences, hints = whole.regions, whole.sequences, whole.hints
        room, memory = facts["capacity"] * layout.size, units[0].memory
        units = [
            linking.Unit(Contents([rows], hints=hints), memory, [1] if pools else [], room=room),
            linking.Unit(Contents(pools, sequences, hints), memory),
        ]
    (storage, *others), _ = image.open_arenas(record, units)
    vector = Vector.__new__(Vector)
    vector._layout, vector._node = layout, download.movable_node(layout)
    vector._to, vector._storage = Destination.beside(storage), storage
    vector._capacity = facts["capacity"]
    vector._pools = {others[number - 1] for number in facts.get("pools", units[0].kept)}
    header = others[0] if "pools" in facts else VectorHeader(storage.backend, layout)
    assert isinstance(header, VectorHeader)
    vector._set_header(header, facts["needed"] + INCOMPLETE * facts["overflowed"])
    return vector


stored.opens("vector")(_open)


def _count(capacity: Any) -> int:
    if (count := as_integer(capacity)) is None or not 0 <= count < MOST_ELEMENTS:
        raise ArgumentError(f"a capacity is a count of elements, but got {capacity!r}.")
    return count
