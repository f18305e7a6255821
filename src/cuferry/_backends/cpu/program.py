"""A module that is loaded into this process, and its kernels."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cuferry._backends import cubin
from cuferry._backends.cpu import modelled_gpu, runtime
from cuferry._backends.cpu.queues import CpuQueue, races
from cuferry._backends.protocol import Attributes, Extent, Limit, Queue
from cuferry._compiler import build
from cuferry._compiler.model import GlobalInfo, KernelInfo, Recipe, Reflection
from cuferry._errors import CompileError, KernelWarning, OutOfMemoryError, warn

_PACKAGE = f"{Path(__file__).parents[2]}{os.sep}"


@contextmanager
def _reading_ptx() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise CompileError(f"The CPU back end cannot load the module: {error}.") from None
    except MemoryError:
        raise OutOfMemoryError("The module's code and variables do not fit in memory.") from None


class CpuProgram:
    def __init__(self, recipe: Recipe, reflection: Reflection, limits: Mapping[Limit, int]) -> None:
        self.recipe, self.limits, self._reflection = recipe, limits, reflection
        units = build.ptx(recipe, reflection, modelled_gpu.ARCH)
        if reflection.ignores_macros:
            warn(
                "NVIDIA's compiler refuses the source's branch for CUFERRY_CPU, so the CPU runs "
                "the one for a GPU. Write that branch as device code, or remove it."
            )
        with _reading_ptx():
            self._image = runtime.Image(units)
        # Only a kernel that reads these registers can synchronise its grid.
        self._may_cooperate = any(b"%envreg" in unit for unit in units)
        self._reported: set[bytes] = set()
        # Our own kernels have no checks either, but never fill a vector's spare room.
        self.is_users = not all(str(source).startswith(_PACKAGE) for source in recipe.sources)

    def kernel(self, info: KernelInfo) -> CpuKernel:
        with _reading_ptx():
            native = self._image.kernel(info.source_index, info.symbol)
            assert native, "the build has checked that it has each kernel"
            return CpuKernel(self, info, native, self._may_cooperate and native.synchronises_grid())

    def global_address(self, info: GlobalInfo) -> int | None:
        return self._image.variable(info.source_index, info.symbol)

    def resources(self, info: KernelInfo) -> cubin.Resources:
        """In the build that a GPU runs by default, which is compiled when it is first asked for."""
        code = build.cubin(replace(self.recipe, check=False), self._reflection, modelled_gpu.ARCH)
        return cubin.resources(code, info.symbol)

    def report(self, info: KernelInfo, fault: bytes, findings: list[tuple[bytes, bytes]]) -> None:
        from cuferry._backends.cpu.kernel_errors import is_mistake, kernel_error

        for key, record in findings:
            if self.recipe.strict and not fault and is_mistake(record):
                raise kernel_error(record, info, checked=True)
            if key not in self._reported:
                self._reported.add(key)
                warn(str(kernel_error(record, info, checked=True)), KernelWarning)
        if fault:
            raise kernel_error(fault, info, self.recipe.check)


class CpuKernel:
    max_shared_bytes = runtime.MOST_SHARED_BYTES

    def __init__(
        self, program: CpuProgram, info: KernelInfo, native: runtime.Kernel, is_cooperative: bool
    ) -> None:
        self._program, self._info, self._native = program, info, native
        self.max_threads, self.is_cooperative = native.max_threads, is_cooperative

    @functools.cached_property
    def _resources(self) -> cubin.Resources:
        return self._program.resources(self._info)

    @property
    def attributes(self) -> Attributes:
        return modelled_gpu.attributes(self._resources)

    def occupancy(self, threads: int, shared_bytes: int) -> int:
        return modelled_gpu.occupancy(self._resources, threads, shared_bytes)

    def launch(
        self, grid: Extent, block: Extent, shared_bytes: int, queue: Queue, parameters: bytes
    ) -> None:
        assert isinstance(queue, CpuQueue)
        program, recipe = self._program, self._program.recipe
        stream = queue.checked_stream if recipe.check else None
        site = races.site(is_launch=True, is_strict=recipe.strict) if stream else 0
        output, fault, findings, unordered = self._native.launch(
            *(grid, block, shared_bytes, parameters, recipe.check, program.limits["stack"]),
            *(program.is_users, stream, site),
        )
        if output:
            print(output.decode(errors="replace"), end="", flush=True)
        if fault or findings:
            program.report(self._info, fault, findings)
        if unordered:
            races.report(unordered)
