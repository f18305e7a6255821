"""Puts packed values into an arena of their own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cuferry._backends.protocol import Backend, Memory, Queue
from cuferry._data import copies
from cuferry._data.arena import Arena
from cuferry._data.moving import copy_regions
from cuferry._data.row_headers import HeaderBuilder
from cuferry._data.selection import Selection, packed_strides
from cuferry._data.spare_room import mark_spare_room
from cuferry._errors import ArgumentError, DataError
from cuferry._packing.packer import Packer
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.storage.regions import Contents
from cuferry._schema.layouts import Layout, Struct, round_up
from cuferry._schema.limits import MOST_AXES


@dataclass(slots=True)
class Destination:
    backend: Backend
    memory: Memory
    queue: Queue
    oversubscribe: bool = False

    @staticmethod
    def beside(arena: Arena) -> Destination:
        return Destination(arena.backend, arena.memory, arena.backend.default_queue)


class Upload:
    """Give `packer` the value, then call `place`."""

    def __init__(self, layout: Layout, destination: Destination, **options: Any) -> None:
        self.layout, self.destination = layout, destination
        self.borrower = HeaderBuilder(destination.backend, destination.queue)
        self.packer = Packer(layout, self.borrower, **options)

    def place(self, shape: tuple[int, ...], rows_address: int = 0) -> Selection:
        """With `rows_address`, references to the rows lead there, and the caller copies them."""
        if len(shape) > MOST_AXES:
            raise ArgumentError(
                f"an Array may have {MOST_AXES} axes, but this one would have {len(shape)}."
            )
        packer, image, to = self.packer, self.packer.image, self.destination
        arena, size = Arena(to.backend, to.memory), image.arena_bytes
        address = arena.allocate(size, image.parts(), False, to.oversubscribe)
        arena.contents = self._send(arena, address, size, rows_address)
        arena.kept = self.borrower.kept
        for column in packer.device_columns:
            target = Selection(
                arena, column.element, column.place, (len(column.array),), (column.stride,)
            )
            copies.copy_elements(target, column.array, to.queue)
        if self.borrower.headers:
            try:
                self.borrower.build(arena, packer.image)
            except BadValue as bad:
                raise packer.explained(bad) from None
        if packer.plan.vectors:
            mark_spare_room(arena)
        if packer.separate:
            arena = self._separated(arena)
            address = arena.contents.regions[0].address
        if not isinstance(self.layout, Struct) and not packer.plan.root.has_pointers:
            # A pointer with no length that a kernel sets to its start then gives the whole of it.
            arena.contents.sequences = np.array([arena.contents.regions[0][:2]], np.int64)
        if packer.plan.symbols:
            arena.symbols = packer.plan.symbols
        strides = packed_strides(shape, self.layout.size)
        return Selection(arena, self.layout, address, shape, strides, "", "", True)

    def write_rows(self, target: Selection) -> None:
        """Writes rows that hold no pointers straight to memory that has no pending work."""
        arena = target.arena
        contents = self._send(arena, target.address, target.count * self.layout.size)
        arena.contents = replace(arena.contents, hints=arena.contents.hints | contents.hints)

    def _send(self, arena: Arena, address: int, size: int, rows_address: int = 0) -> Contents:
        backend, image = self.destination.backend, self.packer.image
        if image.blank_bytes:
            backend.zero(address + image.nbytes, size - image.nbytes, backend.service_queue)
        try:
            return self.packer.send(
                lambda source, meanwhile: backend.write(address, source, arena.memory, meanwhile),
                address,
                rows_address,
            )
        finally:
            if image.blank_bytes:
                backend.service_queue.synchronize()

    def _separated(self, whole: Arena) -> Arena:
        contents = replace(whole.contents, regions=self.packer.separate_regions())
        whole.wait(through_pointers=False)
        to = self.destination
        arena, _ = copy_regions(whole, contents, to.backend, to.memory, separate=True)
        arena.kept = whole.kept
        return arena

    def in_host_memory(self) -> tuple[Any, int, Contents]:
        """A host buffer with the whole arena, its address and its contents."""
        packer = self.packer
        if self.borrower.headers:
            raise DataError("here a Ragged needs its offsets on the host. Download them first.")
        buffer = np.zeros(packer.image.arena_bytes + 64, np.uint8)
        address = round_up(copies.address_of(buffer), 64)
        return buffer, address, packer.send(lambda source, _: source.copy_to(address), address)


def value_bytes(
    layout: Layout, value: object, to: Destination, name: str
) -> tuple[bytes, HeaderBuilder]:
    """One value whose pointers are all device arrays or None, and what it borrows."""
    upload = Upload(layout, to, name=name, default_capacities=False)
    upload.packer.add_one(value)
    if member := upload.packer.member_with_host_data():
        raise DataError(
            f"{name}: {member} was given host data, and a value that is passed directly can point "
            "only to device arrays. Pass cuferry.upload(...) of the whole, or of that member."
        )
    # Its empty sequences, the only ones that could lead into this arena, are never followed.
    buffer, address, _ = upload.in_host_memory()
    return bytes(copies.host_bytes(address, layout.size, buffer)), upload.borrower
