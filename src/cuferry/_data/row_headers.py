"""Builds the pointers and lengths of rows on the device, from offsets that are already there."""

from __future__ import annotations

import functools
import struct
from pathlib import Path

import numpy as np

from cuferry._backends.protocol import Backend, LoadedKernel, Program, Queue
from cuferry._compiler import build
from cuferry._compiler.model import Recipe
from cuferry._data import copies
from cuferry._data.arena import Arena
from cuferry._data.borrowing import Borrower
from cuferry._data.device import backend_of
from cuferry._data.download import download
from cuferry._data.ordering import Access, Work
from cuferry._data.selection import Selection
from cuferry._packing.inputs.columns import BadRow
from cuferry._packing.inputs.device import DeviceHeaders
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.node import Extent
from cuferry._packing.plan.rules import bad_length, uncountable
from cuferry._packing.storage.image import Image
from cuferry._schema.layouts import Scalar

BLOCK = 256
MOST_BLOCKS = 1 << 16
_SIZE_WORDS = {Extent.SPAN: 1, Extent.VECTOR: 2}


@functools.cache
def _kernel(name: str) -> tuple[LoadedKernel, Program]:
    backend = backend_of(name)
    recipe = Recipe((str(Path(__file__).with_suffix(".cu")),), compiler="nvrtc")
    reflection = build.reflect(recipe, backend.arch)
    program = backend.load(recipe, reflection)
    return program.kernel(reflection.kernels[0]), program


class HeaderBuilder(Borrower):
    """The `DeviceValues` of one upload."""

    def __init__(self, backend: Backend, queue: Queue) -> None:
        super().__init__(backend, queue)
        self.headers: list[DeviceHeaders] = []

    def ends_of(self, offsets: Selection) -> tuple[int, int] | None:
        layout = offsets.layout
        if not (isinstance(layout, Scalar) and layout.kind in ("int", "uint")):
            return None
        if offsets.arena.backend is not self.backend or len(offsets.shape) != 1 or len(offsets) < 2:
            return None
        return download(offsets.index((0,))), download(offsets.index((-1,)))

    def build(self, arena: Arena, image: Image) -> None:
        """Once the rest of the rows is on its way. Waits, to raise a BadValue for bad offsets."""
        kernel, _ = _kernel(self.backend.name)
        status, failures = copies.scratch(arena, 8 * len(self.headers))

        def enqueue() -> None:
            self.backend.zero(failures, 8 * len(self.headers), self.queue)
            for number, headers in enumerate(self.headers):
                blocks = min(-(-(len(headers.offsets) - 1) // BLOCK), MOST_BLOCKS)
                parameters = _parameters(headers, image, failures + 8 * number)
                kernel.launch((blocks, 1, 1), (BLOCK, 1, 1), 0, self.queue, parameters)

        work = Work()
        for headers in self.headers:
            work.use(headers.offsets.arena, Access.READ)
        work.use(arena, Access.WRITE)
        work.use(status, Access.WRITE)
        work.run(self.queue, enqueue, ()).wait()
        found = copies.read(status, failures, 8 * len(self.headers)).view(np.int64)
        for headers, from_the_end in zip(self.headers, found.tolist(), strict=True):
            if from_the_end:
                raise _bad_value(headers, len(headers.offsets) - 1 - from_the_end, arena, image)


def _parameters(headers: DeviceHeaders, image: Image, failure: int) -> bytes:
    node, offsets, counter = headers.node, headers.offsets, headers.node.counter
    longest = min(np.iinfo(counter.dtype).max, 2**63 - 1) if counter else 2**63 - 1
    values = (
        *(image.address_of(headers.place), headers.stride, len(offsets) - 1),
        *(offsets.address, offsets.strides[0], offsets.layout.size, offsets.layout.kind == "int"),
        headers.base if headers.is_borrowed else image.address_of(headers.base),
        *(node.element.size, headers.low, headers.high, _SIZE_WORDS.get(node.extent, 0)),
        *((counter.offset - node.offset, counter.size) if counter else (0, 0)),
        *(longest, headers.fills_counter, failure),
    )
    return struct.pack(f"{len(values)}q", *values)


def _bad_value(headers: DeviceHeaders, row: int, arena: Arena, image: Image) -> BadValue:
    node, place = headers.node, headers.place + row * headers.stride
    start, stop = download(headers.offsets.index((slice(row, row + 2),))).tolist()
    if not (node.counter and headers.low <= start <= stop <= headers.high):
        reason = BadRow(row, start, stop, headers.low, headers.high).reason
    elif headers.fills_counter:
        reason = uncountable(node, stop - start)
    else:
        address = image.address_of(place) - node.offset + node.counter.offset
        given = download(Selection(arena, node.counter.layout, address, (), ()))
        reason = bad_length(node, given, stop - start)
    return BadValue(reason, node, place)
