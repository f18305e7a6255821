"""What is known about packed memory: enough to check any pointer into it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuferry._schema.layouts import Layout
from cuferry._schema.traversal import holds_pointers

AMBIGUOUS = -1  # as a length: sequences of different lengths start at this address
# Added to a vector's count of appends when it grows after an overflow, so that the count stays
# past the capacity until the vector is cleared.
INCOMPLETE = 1 << 62
NO_SEQUENCES: NDArray[np.int64] = np.empty((0, 2), np.int64)


class Region(NamedTuple):
    """Elements of one type, back to back."""

    address: int
    nbytes: int
    element: Layout
    label: str
    text: bool = False  # it was filled from str


@dataclass
class Contents:
    regions: list[Region] = field(default_factory=list)
    # The address and the bytes of each sequence that a pointer with no length may lead to.
    sequences: NDArray[np.int64] = field(default_factory=lambda: NO_SEQUENCES)
    # Pointer members that were only given single structs, and char arrays that were given numbers.
    # With `capacity_hint`, counted pointers whose entries in `sequences` are their capacities.
    hints: frozenset[str] = frozenset()

    @property
    def is_one_sequence(self) -> bool:
        """Whether it is a flat array, whose length only stands in until a borrower gives one."""
        return (
            len(self.regions) == len(self.sequences) == 1
            and self.regions[0].address == self.sequences[0, 0]
            and not holds_pointers(self.regions[0].element)
        )


def stray_pointer(pointer: int, in_heap: Callable[[int], bool] | None) -> str:
    if in_heap and in_heap(pointer):
        return (
            f"the pointer {pointer:#x} leads outside this array's memory, to the heap of `new` and "
            "`malloc` in kernels, which the host cannot read. Have a kernel copy the elements "
            "into an array, such as cuferry.zeros(lengths=...) makes, or take the other columns."
        )
    return (
        f"the pointer {pointer:#x} leads outside this array's memory. If a kernel pointed it into "
        "another array, say so with .keep(other)."
    )


def capacity_hint(member: str) -> str:
    return f"room in {member}"


def merge(parts: Iterable[Contents]) -> Contents:
    """All of `parts`, with regions and sequences in order of address and none overlapping."""
    parts = list(parts)
    regions: list[Region] = []
    for region in sorted((r for part in parts for r in part.regions), key=lambda r: r[:2]):
        last = regions[-1] if regions else None
        # Borrowed arrays may be views of the same memory.
        if last and region.address < last.address + max(last.nbytes, 1):
            end = max(last.address + last.nbytes, region.address + region.nbytes)
            regions[-1] = last._replace(nbytes=end - last.address)
        else:
            regions.append(region)
    flat = [part.sequences for part in parts if part.is_one_sequence]
    sequences = _sorted([p.sequences for p in parts if len(p.sequences) and not p.is_one_sequence])
    if flat:
        whole = np.concatenate(flat)
        sequences = _sorted([sequences, whole[~np.isin(whole[:, 0], sequences[:, 0])]])
    return Contents(regions, sequences, frozenset().union(*(part.hints for part in parts)))


def _sorted(tables: list[NDArray[np.int64]]) -> NDArray[np.int64]:
    """One table with a row for each address."""
    sequences = tables[0] if len(tables) == 1 else np.concatenate([NO_SEQUENCES, *tables])
    if len(sequences) > 1 and (sequences[1:, 0] <= sequences[:-1, 0]).any():
        sequences = sequences[np.argsort(sequences[:, 0], kind="stable")]
        firsts = np.flatnonzero(np.append(True, sequences[1:, 0] != sequences[:-1, 0]))
        longest = np.maximum.reduceat(sequences[:, 1], firsts)
        agreed = longest == np.minimum.reduceat(sequences[:, 1], firsts)
        sequences = np.stack([sequences[firsts, 0], np.where(agreed, longest, AMBIGUOUS)], 1)
    return sequences
