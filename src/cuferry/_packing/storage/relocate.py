"""Shifts pointers when the bytes that they lead into are copied elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import DataError
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.errors import Run, path_to
from cuferry._packing.storage.regions import Region, stray_pointer
from cuferry._schema.slots import rows_holding, slots_of


class Relocation:
    def __init__(self, pieces: Any, in_heap: Callable[[int], bool] | None = None) -> None:
        """Each piece is a start, a stop and a new start. `in_heap` is for the words of an error."""
        table = np.array(pieces, np.int64).reshape(-1, 3)
        table[:, 2] -= table[:, 0]
        table = np.concatenate([[(0, -1, 0)], table[np.lexsort((table[:, 1], table[:, 0]))]])
        self.table: NDArray[np.int64] = table[1:]  # in order, and with the shifts
        self._starts, self._stops, self._shifts = table.T.copy()
        self._in_heap = in_heap

    @staticmethod
    def of(
        regions: Sequence[Region],
        addresses: Sequence[int],
        in_heap: Callable[[int], bool] | None = None,
    ) -> Relocation:
        pairs = zip(regions, addresses, strict=True)
        return Relocation([(r.address, r.address + r.nbytes, new) for r, new in pairs], in_heap)

    def _locate(self, pointers: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """The shift of each pointer, and whether it leads into a piece at all."""
        index = np.searchsorted(self._starts, pointers, "right") - 1
        known = (pointers > 0) & (pointers <= self._stops[index])
        return np.where(known, self._shifts[index], 0), known

    def addresses(self, old: NDArray[np.int64]) -> NDArray[np.int64]:
        return old + self._locate(old)[0]

    def address(self, old: int) -> int:
        return int(self.addresses(np.array([old]))[0])

    def sequences(self, old: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.stack([self.addresses(old[:, 0]), old[:, 1]], 1) if len(old) else old

    def shift_pointers(
        self, region: Region, first: int, data: NDArray[np.uint8], *, borrowing: bool
    ) -> None:
        """Changes `data`, a host copy of whole elements from byte `first` of `region`, in place.

        With `borrowing`, pointers that lead elsewhere stay as they are; otherwise they are errors.
        """
        size = region.element.size
        for slot in slots_of(region.element) if len(data) else ():
            rows = data[: len(data) // size * size].reshape(-1, size)
            for where in slot.places:
                offset, held = where[0], rows_holding(where, rows)
                pointers = np.ndarray((len(rows),), np.int64, data, offset, (size,))
                shifts, known = self._locate(pointers)
                if not isinstance(held, slice):
                    shifts, known = shifts * held, known | ~held
                if not borrowing and (lost := np.flatnonzero(~known & (pointers != 0))).size:
                    place = region.address + first + int(lost[0]) * size + offset
                    raise self._stray(region, place, int(pointers[lost[0]]) % 2**64)
                pointers += shifts

    def _stray(self, region: Region, place: int, pointer: int) -> DataError:
        element = plan_for(region.element).root
        run = Run(region.address, element, element.size, True, 0)
        path = path_to(None, place, lambda _: run)
        return DataError(f"{path} in {region.label}: {stray_pointer(pointer, self._in_heap)}")
