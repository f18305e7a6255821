"""Shifts pointers when the regions that they lead into are copied elsewhere."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import DataError
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.errors import Run, path_to
from cuferry._packing.storage.regions import Contents, Region


class Relocation:
    def __init__(self, regions: Sequence[Region], addresses: Sequence[int]) -> None:
        self._regions, self._addresses = regions, addresses
        pairs = zip(regions, addresses, strict=True)
        table = sorted((r.address, r.address + r.nbytes, new - r.address) for r, new in pairs)
        self._starts, self._stops, self._shifts = np.array(table, np.int64).T.copy()

    def _locate(self, pointers: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """The shift of each pointer, and whether it leads into a region at all."""
        index = np.searchsorted(self._starts, pointers, "right") - 1
        known = (index >= 0) & (pointers <= self._stops[index])
        return np.where(known, self._shifts[index], 0), known

    def address(self, old: int) -> int:
        return old + int(self._locate(np.array([old]))[0][0])

    def shift_pointers(
        self, region: Region, first: int, data: NDArray[np.uint8], *, borrowing: bool
    ) -> None:
        """Changes `data`, a host copy of whole elements from byte `first` of `region`, in place.

        With `borrowing`, pointers that lead elsewhere stay as they are; otherwise they are errors.
        """
        element = plan_for(region.element).root
        for offset in element.pointer_offsets():
            shape, strides = (len(data) // element.size,), (element.size,)
            pointers = np.ndarray(shape, np.int64, data, offset, strides)
            shifts, known = self._locate(pointers)
            if not borrowing and (lost := np.flatnonzero(~known & (pointers != 0))).size:
                run = Run(region.address, element, element.size, True, 0)
                place = region.address + first + int(lost[0]) * element.size + offset
                raise DataError(
                    f"{path_to(None, place, lambda _: run)} in {region.label}: the pointer "  # noqa: B023
                    f"{int(pointers[lost[0]]) % 2**64:#x} leads outside this array's memory. If a "
                    "kernel pointed it into another array, say so with .keep(other)."
                )
            pointers += shifts

    def contents(self, old: Contents) -> Contents:
        pairs = zip(self._regions, self._addresses, strict=True)
        sequences = old.sequences.copy()
        sequences[:, 0] += self._locate(sequences[:, 0])[0]
        return Contents([r._replace(address=new) for r, new in pairs], sequences, old.hints)
