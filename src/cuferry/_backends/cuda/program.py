"""A cubin on the GPU: its kernels, its globals and its record of bad indices."""

from __future__ import annotations

import struct
import threading
import weakref
from collections import deque
from ctypes import byref, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass, field

import numpy as np

from cuferry._backends.cubin import synchronising_grids
from cuferry._backends.cuda.context import Context
from cuferry._backends.cuda.deferred import drain
from cuferry._backends.cuda.driver import CU, Failure
from cuferry._backends.cuda.launch import Kernel
from cuferry._backends.cuda.staging import Staging
from cuferry._backends.protocol import Extent, LoadedKernel, Queue
from cuferry._compiler.model import GlobalInfo, KernelInfo, Recipe, Reflection
from cuferry._errors import KernelError
from cuferry._host.source import HostBytes

_FAULT = struct.Struct("I3I3IQQ")  # CuferryFault in containers.h
_DEFAULT_HEAP_BYTES = 8 << 20
_MOST_HEAP_BYTES = 1 << 30


@dataclass
class Loader:
    """The driver waits for running kernels when it loads or unloads code.

    So a program loads all its kernels at once, and a collected one stays until the next `load`,
    `synchronize` or `trim`. Launches and transfers never wait for either.
    """

    context: Context
    staging: Staging
    total_bytes: int
    block_shared_bytes: int
    collected: deque[int] = field(default_factory=deque)
    uses_heap: bool = False
    heap_is_chosen: bool = False

    def load(self, cubin: bytes, recipe: Recipe, reflection: Reflection) -> Program:
        if not self.context.is_capturing():
            self.unload_collected()
        if b"\0malloc\0" in cubin:  # its symbol, which `new` needs too
            if not self.heap_is_chosen:
                self._grow_heap()
            self.uses_heap = True
        return Program(self, cubin, reflection.kernels, recipe.check)

    def unload_collected(self) -> None:
        for library in drain(self.collected):
            try:  # any queue may still run its code or copy its globals
                self.context.synchronize()
            except BaseException:
                self.collected.append(library)
                raise
            self.context.call("cuLibraryUnload", library)

    def _grow_heap(self) -> None:
        """Enlarges the heap of in-kernel `new`, unless someone has chosen its size or used it."""
        limit = CU.LIMIT_MALLOC_HEAP_SIZE
        if self.context.get(c_size_t, "cuCtxGetLimit", limit) == _DEFAULT_HEAP_BYTES:
            wanted = min(self.total_bytes // 64, _MOST_HEAP_BYTES)
            self.context.call("cuCtxSetLimit", limit, wanted, tolerate=Failure.INVALID_VALUE)


class Program:
    def __init__(
        self, loader: Loader, cubin: bytes, kernels: tuple[KernelInfo, ...], check: bool
    ) -> None:
        self._loader = loader
        self._context = loader.context
        no_options = (None, None, 0)
        self._library = self._context.get(c_void_p, "cuLibraryLoadData", cubin, *no_options * 2)
        weakref.finalize(self, loader.collected.append, self._library)
        self._functions = {info.symbol: self._function(info.symbol) for info in kernels}
        self._cooperative = synchronising_grids(cubin, self._functions)
        record = self._variable("cuferry_fault") if check else None
        self._faults = None if record is None else FaultRecord(loader.staging, record)

    def kernel(self, info: KernelInfo) -> LoadedKernel:
        function, shared_bytes = self._functions[info.symbol], self._loader.block_shared_bytes
        is_cooperative = info.symbol in self._cooperative
        kernel = Kernel(self._context, function, info, shared_bytes, self, is_cooperative)
        return kernel if self._faults is None else CheckedKernel(kernel, self._faults)

    def global_address(self, info: GlobalInfo) -> int | None:
        return self._variable(info.symbol, managed=info.space == "managed")

    def _function(self, symbol: str) -> int:
        kernel = self._context.get(c_void_p, "cuLibraryGetKernel", self._library, symbol.encode())
        return self._context.get(c_void_p, "cuKernelGetFunction", kernel)

    def _variable(self, symbol: str, managed: bool = False) -> int | None:
        lookup = "cuLibraryGetManaged" if managed else "cuLibraryGetGlobal"
        address = c_uint64()
        found = self._context.call(
            lookup, byref(address), None, self._library, symbol.encode(), tolerate=Failure.NOT_FOUND
        )
        return address.value if found else None


class FaultRecord:
    """Where the kernels of one program note the first bad index into a cf:: container."""

    def __init__(self, staging: Staging, address: int) -> None:
        self.lock = threading.RLock()
        self._staging, self._address = staging, address

    def report(self, culprit: str) -> None:
        """Raises if there was one, and clears it. The caller has waited for the kernels."""
        record = np.empty(_FAULT.size, np.uint8)
        with self.lock:
            self._staging.read(self._address, record)
            raised, *place, index, size = _FAULT.unpack(record.tobytes())
            if not raised:
                return
            self._staging.write(self._address, HostBytes.of(bytes(_FAULT.size)))
        shown = index - 2**64 if index >= 2**63 else index
        raise KernelError(
            f"{culprit}: index {shown} is out of bounds for a container of size {size}, in "
            f"block {tuple(place[:3])}, thread {tuple(place[3:])}. Each thread with a bad index "
            "stopped there; the GPU is still usable. To find the line, run with CUFERRY_DEVICE=cpu."
        )


class CheckedKernel:
    """Waits for each launch, and reports its fault."""

    def __init__(self, kernel: Kernel, faults: FaultRecord) -> None:
        self.unchecked, self.faults = kernel, faults
        self.max_threads, self.max_shared_bytes = kernel.max_threads, kernel.max_shared_bytes
        self.attributes, self.is_cooperative = kernel.attributes, kernel.is_cooperative

    def occupancy(self, threads: int, shared_bytes: int) -> int:
        return self.unchecked.occupancy(threads, shared_bytes)

    def launch(
        self, grid: Extent, block: Extent, shared_bytes: int, queue: Queue, parameters: bytes
    ) -> None:
        with self.faults.lock:
            self.unchecked.launch(grid, block, shared_bytes, queue, parameters)
            queue.synchronize()
            self.faults.report(self.unchecked.name)
