"""The CPU as a device. All work is done when the call that asks for it returns."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuferry._backends.cpu import runtime
from cuferry._backends.cpu.blocks import Allocator
from cuferry._backends.cpu.module_build import build_library
from cuferry._backends.cpu.program import CpuProgram
from cuferry._backends.protocol import Advice, Backend, Marker, Memory, Queue
from cuferry._compiler.model import Recipe, Reflection
from cuferry._host import pages
from cuferry._host.source import HostBytes, Source


class CpuQueue:
    """A queue that is always empty, and so is its own marker."""

    handle = 1

    @property
    def queue(self) -> CpuQueue:
        return self

    def mark(self) -> CpuQueue:
        return self

    def done(self) -> bool:
        return True

    def wait(self) -> None: ...

    def wait_for(self, marker: Marker) -> None: ...

    def synchronize(self) -> None: ...


class CpuBackend(Allocator):
    name = "cpu"
    ordinal = None
    is_host = True
    checks_by_default = True
    macros = ("CUFERRY_CPU",)
    arch = "sm_90"

    def __init__(self) -> None:
        self.default_queue = self.service_queue = CpuQueue()

    @property
    def description(self) -> str:
        return f"{os.uname().machine} CPU, {runtime.cores()} threads"

    def new_queue(self) -> CpuQueue:
        return CpuQueue()

    def foreign_queue(self, handle: int, owner: object) -> CpuQueue:
        return self.default_queue

    def write(self, address: int, source: Source, memory: Memory) -> None:
        source.copy_to(address)

    def enqueue_write(self, address: int, source: Source, memory: Memory, queue: Queue) -> None:
        source.copy_to(address)

    def read(
        self, address: int, out: NDArray[Any], memory: Memory, pending: Sequence[Marker] = ()
    ) -> None:
        HostBytes(address, out.nbytes).copy_to(out.ctypes.data)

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

    def open_to_host(self, memory: Memory) -> None: ...

    def prefetch(self, address: int, nbytes: int, to: Backend | None, queue: Queue) -> None: ...

    def advise(
        self, address: int, nbytes: int, advice: Advice, enable: bool, location: Backend | None
    ) -> None: ...

    def load(self, recipe: Recipe, reflection: Reflection) -> CpuProgram:
        return CpuProgram(build_library(recipe, reflection), recipe.check)

    def synchronize(self) -> None: ...

    def pooled_bytes(self, memory: Memory) -> int:
        return 0

    def trim(self) -> None:
        runtime.trim()
