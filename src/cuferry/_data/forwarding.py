"""Where a compact copy has put each struct of one type, in a hash table on the device."""

from __future__ import annotations

from collections.abc import Sequence

from cuferry._data.kernels import Job, Pointers, Runs

_ENTRY_WORDS = 3


class Forwarding:
    def __init__(self, job: Job) -> None:
        self._job, self._entries, self._bits, self._claims = job, 0, 0, 0
        self._filled = 0  # no fewer than the entries in use

    def enter_copies(
        self, runs: Runs, copy: int, elements: int, offsets: Sequence[int], only_once: bool
    ) -> None:
        """Notes the structs that lie at `offsets` in copied elements. The first copy counts."""
        job, claims = self._job, elements * len(offsets)
        table = self._with_room(claims)
        self._filled += claims
        for settles in (False, True):
            where = runs, copy, elements, job.put(offsets), len(offsets)
            job.launch("enter_copies", claims, table, where, settles, only_once, job.status)

    def claim_singles(self, runs: Runs) -> None:
        """Empties the runs of pointers whose struct has a copy, or gets one through another."""
        table = self._with_room(runs.items)
        for settles in (False, True):
            self._job.launch("claim_singles", runs.items, table, runs, settles)

    def place_singles(self, runs: Runs, copy: int, elements: int) -> None:
        self._filled += elements
        self._job.launch("place_singles", runs.items, self._table, runs, copy)

    def point_to_singles(self, pointers: Pointers, runs: Runs) -> None:
        self._job.launch("point_to_singles", runs.items, pointers, runs, self._table)

    @property
    def _table(self) -> tuple[int, int, int]:
        return self._entries, self._bits, self._claims

    def _with_room(self, claims: int) -> tuple[int, int, int]:
        """It stays at most half full, so every search ends."""
        job, bits = self._job, (self._filled + claims).bit_length() + 1
        if bits > self._bits:
            old, count = self._entries, 1 << self._bits if self._entries else 0
            self._entries, self._bits = job.reserve(_ENTRY_WORDS << bits), bits
            job.backend.zero(self._entries, 8 * _ENTRY_WORDS << bits, job.queue)
            job.launch("rehash", count, old, count, self._table)
        table = self._table
        self._claims += claims
        return table
