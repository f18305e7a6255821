"""An arena that kernels fill, with an allocation for each pool as its size becomes known."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from cuferry._backends.protocol import BLOCK_ALIGNMENT, Backend, Memory, Part
from cuferry._data.arena import Arena
from cuferry._data.selection import Selection
from cuferry._packing.plan.errors import rows_label
from cuferry._packing.storage.regions import NO_SEQUENCES, Contents, Region
from cuferry._schema.layouts import Layout, round_up
from cuferry._schema.scalars import CHAR

_EMPTY_LABEL = "an empty sequence"


class Pools:
    def __init__(
        self, backend: Backend, memory: Memory, layout: Layout, count: int, oversubscribe: bool
    ) -> None:
        self._arena, self._oversubscribe = Arena(backend, memory), oversubscribe
        nbytes, label = count * layout.size, rows_label(layout)
        end = round_up(nbytes + 1, BLOCK_ALIGNMENT)
        parts = [Part(0, nbytes, label), Part(end, 0, _EMPTY_LABEL)]
        self.rows = self._arena.allocate(end + 1, parts, oversubscribe=oversubscribe)
        self.empty = self.rows + end
        self.sequences: list[NDArray[np.int64]] = [NO_SEQUENCES]
        self._regions = [Region(self.rows, nbytes, layout, label)]

    def add(self, element: Layout | None, count: int, label: str, text: bool = False) -> int:
        """The address of a new pool."""
        if not (count and element):
            return self.empty
        nbytes = count * element.size
        # A byte more, so that a pointer to its end is not the start of another.
        address = self._arena.allocate(
            nbytes + 1, [Part(0, nbytes, label)], oversubscribe=self._oversubscribe
        )
        self._regions.append(Region(address, nbytes, element, label, text))
        return address

    def finish(self, shape: tuple[int, ...], hints: frozenset[str]) -> Selection:
        regions = [*self._regions, Region(self.empty, 0, CHAR, _EMPTY_LABEL)]
        self._arena.contents = Contents(regions, np.concatenate(self.sequences), hints)
        return Selection.packed(self._arena, regions[0].element, self.rows, shape, is_whole=True)
