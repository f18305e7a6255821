"""The CPU as a device. All work is done when the call that asks for it returns."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cuferry._backends.cpu import runtime
from cuferry._backends.cpu.module_build import build_library
from cuferry._backends.cpu.program import CpuProgram
from cuferry._backends.cpu.system_memory import free_bytes
from cuferry._backends.protocol import Advice, Backend, Block, Marker, Memory, Part, Queue
from cuferry._compiler.model import Recipe, Reflection
from cuferry._errors import OutOfMemoryError
from cuferry._host.source import HostBytes, Source

# Linux promises more memory than it has, and kills the process that comes to use it.
_ASK_FIRST_BYTES = 64 << 20


@dataclass(frozen=True, slots=True)
class CpuBlock:
    address: int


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


class CpuBackend:
    name = "cpu"
    ordinal = None
    is_host = True
    checks_by_default = True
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

    def allocate(
        self,
        nbytes: int,
        memory: Memory,
        parts: Sequence[Part],
        *,
        exact: bool = False,
        oversubscribe: bool = False,
    ) -> CpuBlock:
        fits = nbytes < _ASK_FIRST_BYTES or nbytes <= (2**56 if oversubscribe else free_bytes())
        if fits and (address := runtime.allocate(nbytes, memory, parts)):
            return CpuBlock(address)
        raise OutOfMemoryError(
            f"Cannot allocate {nbytes:,} bytes of {memory} memory on cpu: {free_bytes():,} bytes "
            "are free. Delete arrays that are no longer needed, or work on the data in parts."
        )

    def release(self, block: Block, pending: Sequence[Marker]) -> None:
        runtime.release(block.address)

    def hold(self, owner: object, pending: Sequence[Marker]) -> None: ...

    def write(self, address: int, source: Source, memory: Memory) -> None:
        source.copy_to(address)

    def read(self, address: int, out: NDArray[np.uint8], memory: Memory) -> None:
        HostBytes(address, out.nbytes).copy_to(out.ctypes.data)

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
