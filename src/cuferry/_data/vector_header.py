"""The `cf::vector` that kernels see of a `Vector`."""

from __future__ import annotations

import contextlib
import struct
import threading
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cuferry._backends.protocol import Backend
from cuferry._data import copies
from cuferry._data.arena import Arena
from cuferry._data.selection import Selection
from cuferry._errors import DataError
from cuferry._host.source import HostBytes
from cuferry._packing.plan.builder import plan_for
from cuferry._schema.layouts import Layout, Span, Struct

_WORDS = struct.Struct("=QQQ")  # its data, the appends so far, and its capacity


class VectorHeader(Arena):
    """It stays in one place while the elements move, so other arrays can point to it."""

    is_changeable = True

    def __init__(self, backend: Backend, element: Layout) -> None:
        super().__init__(backend, "device")
        self.lock, self.guard = threading.RLock(), threading.RLock()
        self._layout = Span(element, growable=True)
        self._address = self.allocate_rows(self._layout, 1, "a Vector")
        self._is_flat = not (isinstance(element, Struct) or plan_for(element).root.has_pointers)

    def select(self) -> Selection:
        return Selection.packed(self, self._layout, self._address, ())

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """Waits for the kernels that use the Vector, and holds back other threads' launches."""
        assert self.guard
        with self.lock, self.guard:
            self.wait(through_pointers=False)
            yield

    def publish(self, storage: Arena, wanted: int, capacity: int) -> None:
        """No kernel may be using it: it is new, or `changing`."""
        words = storage.contents.regions[0].address, wanted, capacity
        self.backend.write(self._address, HostBytes.of(_WORDS.pack(*words)), self.memory)
        self.kept, self._writes_seen = {storage}, self.row_writes
        self._storage, self._words = storage, words

    def mark_spare(self) -> None:
        """It takes time for all of the room, so it is not for each append."""
        self.backend.mark_spare(self._address, self._layout.element.size)

    def adopt_copy(self) -> None:
        """Takes its state from words that were copied into it, and from the one arena it keeps."""
        _, wanted, capacity = _WORDS.unpack(copies.read(self, self._address, _WORDS.size).tobytes())
        (storage,) = self.kept
        self.publish(storage, wanted, capacity)
        self.mark_spare()

    def appends(self) -> int:
        """How many there have been, refused ones included. Waits for kernels that may append."""
        if (writes := self.row_writes) != self._writes_seen or self.exported:
            self._words, self._writes_seen = self._read(), writes
        return self._words[1]

    def _read(self) -> tuple[int, int, int]:
        self.wait(through_pointers=False)
        data = copies.read(self, self._address, _WORDS.size).tobytes()
        address, wanted, capacity = _WORDS.unpack(data)
        if (address, capacity) != self._words[::2]:
            raise DataError(
                "a kernel assigned or swapped a Vector, whose memory stays its own. Call clear(), "
                "and swap the Vectors in Python instead."
            )
        return address, wanted, capacity

    def refresh(self) -> None:
        """A pointer with no length that leads to the first element gives all that there are now."""
        if not self._is_flat:
            return
        with self.lock:
            count = min(self.appends(), self._words[2])
            sequence = [[self._words[0], count * self._layout.element.size]]
            contents = self._storage.contents
            if contents.sequences.tolist() != sequence:
                self._storage.contents = replace(contents, sequences=np.array(sequence, np.int64))
