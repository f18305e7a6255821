"""Launches the kernels of kernels.cu, whose structs the tuples here mirror."""

from __future__ import annotations

import enum
import functools
import struct
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from cuferry._backends.protocol import Backend, LoadedKernel, Part, Program
from cuferry._compiler import build
from cuferry._compiler.model import Recipe
from cuferry._data.arena import Arena
from cuferry._data.device import backend_of
from cuferry._data.selection import Selection
from cuferry._host.source import HostBytes
from cuferry._schema.layouts import Scalar
from cuferry._schema.scalars import dtype_of
from cuferry._schema.slots import Integer, Place

SMALL_BYTES = 64 << 10  # the host is done with less before a few kernels would be
NO_FIELD = Integer(0, 0)
_SOURCE = Path(__file__).with_suffix(".cu")
_BLOCK, _MOST_BLOCKS, _CHUNK = 256, 1 << 20, 64
_SCRATCH_BYTES = 64 << 10
# By device and thread. If Ctrl-C cuts a job's last wait short, its memory stays until the next's.
_unfinished: dict[tuple[str, int], list[Job]] = {}


class NeedsHost(Exception):
    """The kernels met a mistake or a rare form. The host's route reports or handles it."""


class Seen(enum.IntEnum):
    NULL = 1
    TEXT = 2
    NOT_TEXT = 4
    MISALIGNED = 8


class Status(NamedTuple):
    refused: int
    seen: int
    total: int
    start: int


class Pointers(NamedTuple):
    rows: int
    stride: int
    items: int
    places: int
    place_count: int
    flags: int


class Runs(NamedTuple):
    sources: int
    counts: int
    offsets: int
    items: int
    width: int
    size: int

    def part(self, first: int, items: int) -> Runs:
        sources, counts, offsets = (array + 8 * first for array in self[:3])
        return Runs(sources, counts, offsets, items, self.width, self.size)


class Integers(NamedTuple):
    first: int
    stride: int
    field: Integer

    @staticmethod
    def of(numbers: Selection) -> Integers:
        """They are evenly spaced."""
        assert isinstance(numbers.layout, Scalar)
        ((_, stride),) = numbers.axes() or [(1, 0)]
        is_signed = dtype_of(numbers.layout).kind == "i"
        return Integers(numbers.address, stride, Integer(0, numbers.layout.size, is_signed))


@functools.cache
def load(device: str, source: Path) -> tuple[dict[str, LoadedKernel], Program]:
    """Some of the library's own kernels, by name."""
    backend = backend_of(device)
    recipe = Recipe((str(source),), compiler="nvrtc")
    reflection = build.reflect(recipe, backend.arch)
    program = backend.load(recipe, reflection)
    return {info.name: program.kernel(info) for info in reflection.kernels}, program


def _flattened(values: Sequence[Any], words: list[int]) -> list[int]:
    for value in values:
        if isinstance(value, tuple):
            _flattened(value, words)
        else:
            words.append(value)
    return words


def is_small(nbytes: int) -> bool:
    return nbytes < SMALL_BYTES


def word_for(*numbers: int) -> int:
    """The widest unit of a copy whose sizes and addresses are these."""
    bits = functools.reduce(int.__or__, numbers, 16)
    return bits & -bits


class Job:
    """Launches on the service queue, and their scratch memory. Leaving it waits for them.

    The caller waits for what they read.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend, self.queue = backend, backend.service_queue
        self._owner = backend.name, threading.get_ident()
        self._kernels, _ = load(backend.name, _SOURCE)
        self._scratch, self._free, self._end = Arena(backend, "device"), 0, 0
        self._kept: list[object] = []
        self._tables: dict[bytes, int] = {}
        self.status = self.reserve(len(Status._fields))

    def __enter__(self) -> Self:
        _unfinished.setdefault(self._owner, []).append(self)
        self.backend.zero(self.status, 8 * len(Status._fields), self.queue)
        return self

    def __exit__(self, *error: object) -> None:
        self.queue.synchronize()
        _unfinished.pop(self._owner, None)

    def keep(self, memory: object) -> None:
        """For what launches write, in case its owner fails before they end."""
        self._kept.append(memory)

    def reserve(self, words: int) -> int:
        """The address of uninitialised scratch memory."""
        nbytes = 8 * max(words, 1)
        if nbytes > _SCRATCH_BYTES // 2:
            return self._scratch.allocate(nbytes, [Part(0, nbytes, "a temporary")])
        if self._free + nbytes > self._end:
            self._free = self.reserve(_SCRATCH_BYTES // 8)
            self._end = self._free + _SCRATCH_BYTES
        self._free += nbytes
        return self._free - nbytes

    def put(self, table: Any) -> int:
        """The address of a copy of these integers."""
        data = np.ascontiguousarray(table, np.int64).reshape(-1).view(np.uint8)
        key = data.tobytes() if data.nbytes <= _SCRATCH_BYTES else b""
        if not key or key not in self._tables:
            address = self._tables[key] = self.reserve(data.size // 8)
            self.backend.enqueue_write(address, HostBytes.of(data), "device", self.queue)
        return self._tables[key]

    def launch(self, kernel: str, threads: int, *arguments: Any) -> None:
        if threads:
            words, blocks = _flattened(arguments, []), min(-(-threads // _BLOCK), _MOST_BLOCKS)
            parameters = struct.pack(f"{len(words)}q", *words)
            self._kernels[kernel].launch((blocks, 1, 1), (_BLOCK, 1, 1), 0, self.queue, parameters)

    def wait(self) -> Status:
        """What the launches since the last call have found."""
        found = np.empty(len(Status._fields), np.int64)
        self.queue.synchronize()
        self.backend.read(self.status, found, "device")
        self.backend.zero(self.status, found.nbytes, self.queue)
        return Status(*found.tolist())

    def accepted(self) -> Status:
        if (status := self.wait()).refused:
            raise NeedsHost
        return status

    def pointers(self, rows: int, stride: int, count: int, places: Sequence[Place]) -> Pointers:
        flags = len(places[0]) - 1
        return Pointers(rows, stride, count * len(places), self.put(places), len(places), flags)

    def runs(self, items: int, size: int) -> Runs:
        sources, counts, offsets = (self.reserve(items + 1) for _ in range(3))
        return Runs(sources, counts, offsets, items, 0, size)

    def scan(self, values: int, count: int) -> None:
        """Turns counts into offsets, of which there is one more. The status gets the total."""
        chunks, starts = -(-count // _CHUNK), 0
        if chunks > 1:
            starts = self.reserve(chunks + 1)
            self.launch("sum_chunks", chunks, values, count, starts)
            self.scan(starts, chunks)
        self.launch("scan_chunks", chunks, values, count, starts, self.status)

    def copy(self, runs: Runs, target: int, elements: int, word: int) -> None:
        lanes, steps = 32, 16  # a warp takes neighbouring words
        nbytes = elements * runs.size
        threads = -(-nbytes // (word * lanes * steps)) * lanes
        self.launch("copy_runs", threads, runs, target, nbytes, word, lanes, steps)
