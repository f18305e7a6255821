"""A module that is loaded into this process, and its kernels."""

from __future__ import annotations

import _ctypes
import ctypes
import functools
import weakref
from dataclasses import replace

from cuferry._backends import cubin
from cuferry._backends.cpu import modelled_gpu, runtime
from cuferry._backends.cpu.entries import exported_name
from cuferry._backends.cpu.loading import load_library
from cuferry._backends.protocol import Attributes, Extent, Queue
from cuferry._compiler import build
from cuferry._compiler.model import GlobalInfo, KernelInfo, Recipe, Reflection
from cuferry._errors import CompileError, Error


class CpuProgram:
    def __init__(self, image: bytes, recipe: Recipe, reflection: Reflection) -> None:
        self._image, self._recipe, self._reflection = image, recipe, reflection
        self._library = load_library(image)
        weakref.finalize(self, _ctypes.dlclose, self._library._handle).atexit = False

    def kernel(self, info: KernelInfo) -> CpuKernel:
        entry = self._look_up(info)
        if entry is None:
            raise CompileError(
                f"The CPU back end cannot launch {info.signature}, because code outside a "
                "function cannot name it. Give it a type declared at namespace scope."
            )
        return CpuKernel(self, info, entry)

    def global_address(self, info: GlobalInfo) -> int | None:
        return self._look_up(info)

    def resources(self, info: KernelInfo) -> cubin.Resources:
        """In the build that a GPU runs by default, which is compiled when it is first asked for."""
        code = build.cubin(replace(self._recipe, check=False), self._reflection, modelled_gpu.ARCH)
        return cubin.resources(code, info.symbol)

    def _look_up(self, info: KernelInfo | GlobalInfo) -> int | None:
        try:
            return ctypes.c_void_p.in_dll(self._library, exported_name(info)).value
        except ValueError:
            return None

    def explain(self, fault: bytes, kernel: KernelInfo) -> Error:
        from cuferry._backends.cpu.kernel_errors import kernel_error

        # The first member of the loader's record is the address that it added to the image's own.
        base = ctypes.c_size_t.from_address(self._library._handle).value
        return kernel_error(fault, kernel, self._image, base, self._recipe.check)


class CpuKernel:
    max_shared_bytes = runtime.MOST_SHARED_BYTES
    is_cooperative = False  # such a kernel does not compile here

    def __init__(self, program: CpuProgram, info: KernelInfo, entry: int) -> None:
        self._program, self._info, self._entry = program, info, entry
        size = max((each.offset + each.layout.size for each in info.parameters), default=0)
        self.max_threads = runtime.max_threads(entry, bytes(size))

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
        output, fault = runtime.launch(self._entry, grid, block, shared_bytes, parameters)
        if output:
            print(output.decode(errors="replace"), end="", flush=True)
        if fault:
            raise self._program.explain(fault, self._info)
