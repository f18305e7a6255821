"""A module that is loaded into this process, and its kernels."""

from __future__ import annotations

import _ctypes
import ctypes
import weakref

from cuferry._backends.cpu import runtime
from cuferry._backends.cpu.entries import exported_name
from cuferry._backends.cpu.loading import load_library
from cuferry._backends.protocol import Extent, Queue
from cuferry._compiler.model import GlobalInfo, KernelInfo
from cuferry._errors import CompileError, Error


class CpuProgram:
    def __init__(self, image: bytes, checked: bool) -> None:
        self._image, self._checked = image, checked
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

    def _look_up(self, info: KernelInfo | GlobalInfo) -> int | None:
        try:
            return ctypes.c_void_p.in_dll(self._library, exported_name(info)).value
        except ValueError:
            return None

    def explain(self, fault: bytes, kernel: KernelInfo) -> Error:
        from cuferry._backends.cpu.kernel_errors import kernel_error

        # The first member of the loader's record is the address that it added to the image's own.
        base = ctypes.c_size_t.from_address(self._library._handle).value
        return kernel_error(fault, kernel, self._image, base, self._checked)


class CpuKernel:
    max_shared_bytes = runtime.MOST_SHARED_BYTES

    def __init__(self, program: CpuProgram, info: KernelInfo, entry: int) -> None:
        self._program, self._info, self._entry = program, info, entry
        size = max((each.offset + each.layout.size for each in info.parameters), default=0)
        self.max_threads = runtime.max_threads(entry, bytes(size))

    def launch(
        self, grid: Extent, block: Extent, shared_bytes: int, queue: Queue, parameters: bytes
    ) -> None:
        output, fault = runtime.launch(self._entry, grid, block, shared_bytes, parameters)
        if output:
            print(output.decode(errors="replace"), end="", flush=True)
        if fault:
            raise self._program.explain(fault, self._info)
