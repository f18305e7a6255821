"""The table of pointers that a list of arrays, or ragged rows, become for one launch."""

from __future__ import annotations

import struct
from pathlib import Path

from cuferry._backends.protocol import Backend, Part, Queue, Step
from cuferry._data import copies
from cuferry._data.arena import Arena
from cuferry._data.kernels import load
from cuferry._data.selection import Selection
from cuferry._host.source import HostBytes
from cuferry._schema.layouts import POINTER_SIZE, Layout

_BLOCK = 256


class Table(Arena):
    """What a kernel stores in it is not kept, so a graph fills it again before each launch."""

    _rows: Selection | None = None

    def __init__(self, backend: Backend, element: Layout, count: int, name: str) -> None:
        super().__init__(backend, "device")
        self.element, self.count, self._label = element, count, f"the pointers of {name}"
        self.pointers = bytearray()  # those of a list
        self.address = self._original = self.allocate_rows(element, count, self._label)

    def set_pointers(self, pointers: bytes) -> None:
        self.backend.write(self._original, HostBytes.of(pointers), "device")
        self.pointers = bytearray(pointers)

    def change(self, offset: int, entry: bytes) -> None:
        """For the replays from now on."""
        if not self.pointers.startswith(entry, offset):
            self.wait(through_pointers=False)
            self.backend.write(self._original + offset, HostBytes.of(entry), "device")
            self.pointers[offset : offset + len(entry)] = entry

    def set_rows(self, rows: Selection, queue: Queue) -> None:
        self._rows = rows.derive(layout=self.element)
        table = Selection.packed(self, self.element, self.address, (self.count,))
        copies.copy_elements(table, self._rows, queue)

    def refilling_steps(self, *, is_written: bool) -> list[Step]:
        """What a graph runs before the table's launch. Ask once."""
        if self._rows is not None:
            runs = list(self._rows.runs())
        elif is_written and (nbytes := len(self.pointers)):
            self._original = self.allocate(nbytes, [Part(0, nbytes, self._label)])
            self.set_pointers(bytes(self.pointers))
            runs = [(self._original, nbytes // POINTER_SIZE, POINTER_SIZE)]
        else:
            runs = []
        steps, target = [], self.address
        for source, count, stride in runs:
            kernels, _ = load(self.backend.name, Path(__file__).with_suffix(".cu"))
            grid, block = (-(-count // _BLOCK), 1, 1), (min(count, _BLOCK), 1, 1)
            parameters = struct.pack("4q", target, source, stride, count)
            steps.append(Step(kernels["fill_table"], grid, block, 0, parameters))
            target += count * POINTER_SIZE
        return steps
