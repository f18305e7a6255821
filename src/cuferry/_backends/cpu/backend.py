"""The CPU as a device. All work is done when the call that asks for it returns."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuferry._backends.cpu import modelled_gpu, runtime
from cuferry._backends.cpu.blocks import Allocator
from cuferry._backends.cpu.program import CpuProgram
from cuferry._backends.cpu.queues import CpuQueue, races
from cuferry._backends.protocol import (
    MOST_ENQUEUED_BYTES,
    Advice,
    Backend,
    Capture,
    Limit,
    Marker,
    Memory,
    Queue,
    Step,
)
from cuferry._compiler.model import Recipe, Reflection
from cuferry._host import pages
from cuferry._host.source import HostBytes, Source


@dataclass(frozen=True)
class CpuGraph:
    steps: tuple[Step, ...]

    def launch(self, queue: Queue) -> None:
        for kernel, grid, block, shared_bytes, parameters in self.steps:
            kernel.launch(grid, block, shared_bytes, queue, parameters)


def _note_copy(queue: Queue, name: bytes, target: int, source: int, *runs: int) -> None:
    """Tells the checks. `runs` is the width, and then perhaps the count and both strides."""
    assert isinstance(queue, CpuQueue)
    runtime.mark_written(target, source, *runs)
    if stream := queue.checked_stream:
        races.report(stream.note_copy(races.site(), name, target, source, *runs))


class CpuBackend(Allocator):
    name = "cpu"
    ordinal = None
    is_host = True
    checks_by_default = True
    macros = ("CUFERRY_CPU",)
    arch = modelled_gpu.ARCH
    multiprocessors = modelled_gpu.MULTIPROCESSORS

    def __init__(self) -> None:
        self.default_queue, self.service_queue = CpuQueue(), CpuQueue()
        self._foreign_queue = CpuQueue(is_foreign=True)
        # A GPU's defaults. The CPU warns past the first, and prints all output.
        self._limits: dict[Limit, int] = {"stack": 1024, "printf": 1 << 20}

    @property
    def description(self) -> str:
        return f"{os.uname().machine} CPU, {runtime.cores()} threads"

    def new_queue(self) -> CpuQueue:
        races.is_on = True
        return CpuQueue()

    def foreign_queue(self, handle: int, owner: object) -> CpuQueue:
        return self._foreign_queue

    def gpu_of(self, address: int) -> None:
        return None

    def limit(self, which: Limit) -> int:
        return runtime.heap_limit() if which == "heap" else self._limits[which]

    def set_limit(self, which: Limit, nbytes: int) -> None:
        if which == "heap":
            runtime.set_heap_limit(nbytes)
        else:
            self._limits[which] = nbytes

    def build_graph(self, steps: Sequence[Step]) -> CpuGraph:
        return CpuGraph(tuple(steps))

    def begin_capture(self, queue: Queue) -> None:
        return None

    def join_capture(self, queue: Queue) -> Capture:
        raise AssertionError("no queue of the CPU is ever capturing")

    def is_capturing(self) -> bool:
        return False

    def write(
        self,
        address: int,
        source: Source,
        memory: Memory,
        meanwhile: Callable[[], object] | None = None,
    ) -> None:
        source.copy_to(address)
        runtime.mark_written(address, 0, source.nbytes)
        if races.is_on:
            found = runtime.races_of_transfer(
                races.site(), b"transfer", address, source.nbytes, True
            )
            races.report(found)

    def enqueue_write(self, address: int, source: Source, memory: Memory, queue: Queue) -> None:
        if source.nbytes > MOST_ENQUEUED_BYTES:
            queue.synchronize()
            self.write(address, source, memory)
        else:
            source.copy_to(address)
            _note_copy(queue, b"transfer", address, 0, source.nbytes)

    def read(
        self, address: int, out: NDArray[Any], memory: Memory, pending: Sequence[Marker] = ()
    ) -> None:
        HostBytes(address, out.nbytes).copy_to(out.ctypes.data)
        if races.is_on:
            for marker in pending:
                marker.wait()
            found = runtime.races_of_transfer(races.site(), b"transfer", address, out.nbytes, False)
            races.report(found)

    def host_buffer(self, nbytes: int) -> NDArray[np.uint8]:
        return pages.empty(nbytes)

    def spare_host_bytes(self) -> int:
        return 0

    def is_pinned(self, host: int, nbytes: int) -> bool:
        return False

    def in_kernel_heap(self, address: int) -> bool:
        return runtime.in_heap(address)

    def zero(self, address: int, nbytes: int, queue: Queue) -> None:
        runtime.zero(address, nbytes)
        _note_copy(queue, b"fill", address, 0, nbytes)

    def copy(
        self,
        target: int,
        source: int,
        width: int,
        queue: Queue,
        *,
        count: int = 1,
        target_stride: int = 0,
        source_stride: int = 0,
    ) -> None:
        if count == 1 and abs(target - source) >= width:
            HostBytes(source, width).copy_to(target)
        else:
            runtime.copy_runs(target, source, width, count, target_stride, source_stride)
        _note_copy(queue, b"copy", target, source, width, count, target_stride, source_stride)

    def mark_spare(self, vectors: int, element_bytes: int, count: int = 1, stride: int = 0) -> None:
        runtime.mark_spare(vectors, element_bytes, count, stride)

    def mark_written(self, address: int, nbytes: int, like: int = 0) -> None:
        runtime.mark_written(address, like, nbytes)

    def open_to_host(self, memory: Memory) -> None: ...

    def prefetch(self, address: int, nbytes: int, to: Backend | None, queue: Queue) -> None: ...

    def advise(
        self, address: int, nbytes: int, advice: Advice, enable: bool, location: Backend | None
    ) -> None: ...

    def load(self, recipe: Recipe, reflection: Reflection) -> CpuProgram:
        self.synchronize()  # as a GPU's driver does
        return CpuProgram(recipe, reflection, self._limits)

    def synchronize(self) -> None:
        runtime.after_everything().finish()

    def pooled_bytes(self, memory: Memory) -> int:
        return 0

    def trim(self) -> None:
        runtime.trim()
