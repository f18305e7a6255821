"""One GPU, as the rest of cuferry sees it."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuferry._backends import protocol
from cuferry._backends.cuda import driver, ring
from cuferry._backends.cuda.context import Context
from cuferry._backends.cuda.driver import CU, CUDA_MEMCPY2D, CUmemLocation, Failure, gpu_count
from cuferry._backends.cuda.graphs import Capture, Captures, Graph
from cuferry._backends.cuda.pool import Allocator
from cuferry._backends.cuda.program import Loader, Program
from cuferry._backends.cuda.queues import ForeignQueues, Queue
from cuferry._backends.cuda.results import Results
from cuferry._backends.cuda.staging import Staging
from cuferry._backends.protocol import Advice, Limit, Marker, Memory, Step
from cuferry._compiler.model import Recipe, Reflection
from cuferry._errors import ArgumentError, DeviceError
from cuferry._host.source import HostBytes, Source

_OLDEST_CAPABILITY = (7, 5)
_LIMITS: dict[Limit, CU] = {
    "stack": CU.LIMIT_STACK_SIZE,
    "heap": CU.LIMIT_MALLOC_HEAP_SIZE,
    "printf": CU.LIMIT_PRINTF_FIFO_SIZE,
}


class CudaBackend(Allocator):
    """See `protocol.Backend` for what each method promises."""

    is_host = False
    checks_by_default = False
    macros = ()

    def __init__(self, ordinal: int) -> None:
        self.name = f"cuda:{ordinal}"
        count = gpu_count()
        if not 0 <= ordinal < count:
            raise DeviceError(
                f"There is no {self.name}: this process sees {count} GPU{'s' * (count != 1)}. "
                f"Check nvidia-smi and CUDA_VISIBLE_DEVICES. {driver.USE_THE_CPU}"
            )
        device = driver.get(c_int, "cuDeviceGet", ordinal)

        def attribute(which: CU) -> int:
            return driver.get(c_int, "cuDeviceGetAttribute", which, device)

        model = ctypes.create_string_buffer(256)
        driver.call("cuDeviceGetName", model, len(model), device)
        major = attribute(CU.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        minor = attribute(CU.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        total_bytes = driver.get(c_size_t, "cuDeviceTotalMem_v2", device)
        self.arch = f"sm_{major}{minor}"
        self.description = f"{model.value.decode()}, {total_bytes / 2**30:.0f} GiB, {self.arch}"
        if (major, minor) < _OLDEST_CAPABILITY:
            raise DeviceError(
                f"{self.name} ({self.description}) is too old: CUDA 13 compiles only for sm_75 "
                f"and later. {driver.USE_THE_CPU}"
            )
        self.ordinal = ordinal
        self.multiprocessors = attribute(CU.DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        self._reaches_pageable = bool(attribute(CU.DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS))
        self._concurrent = bool(attribute(CU.DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS))
        block_shared_bytes = attribute(CU.DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        self._max_pitch = attribute(CU.DEVICE_ATTRIBUTE_MAX_PITCH)
        # Without concurrent access, touching managed memory while any kernel runs is a crash.
        self._host_reachable = {"pinned", "managed"} if self._concurrent else {"pinned"}

        self._context = Context(self.name, device)
        self._deferred = self._context.deferred
        self._staging = Staging(self._context)
        self._loader = Loader(self._context, self._staging, total_bytes, block_shared_bytes)
        self._ring, self._results = ring.Ring(self._context), Results(self._context)
        super().__init__(self._context, total_bytes)
        self.default_queue = Queue(self._context, CU.STREAM_LEGACY)
        self._foreign_queues = ForeignQueues(self.default_queue)
        self._captures = Captures(self._context)

    @functools.cached_property
    def service_queue(self) -> Queue:
        return self.new_queue()

    def new_queue(self) -> Queue:
        self._collect()
        stream = self._context.get(c_void_p, "cuStreamCreate", CU.STREAM_NON_BLOCKING)
        queue = Queue(self._context, stream)
        destroy = functools.partial(self._context.call, "cuStreamDestroy_v2")
        weakref.finalize(queue, self._deferred.add, (), destroy, stream)
        return queue

    def foreign_queue(self, handle: int, owner: object) -> Queue:
        return self._foreign_queues.find(handle, owner)

    def gpu_of(self, address: int) -> int | None:
        kind = c_int()
        about_kind = byref(kind), CU.POINTER_ATTRIBUTE_MEMORY_TYPE, address
        known = self._context.call(
            "cuPointerGetAttribute", *about_kind, tolerate=Failure.INVALID_VALUE
        )
        if not (known or self._reaches_pageable):
            raise ArgumentError(f"no GPU can reach the memory at {address:#x}. Was it freed?")
        if not known or kind.value == CU.MEMORYTYPE_HOST:
            return None
        ordinal = CU.POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return self._context.get(c_int, "cuPointerGetAttribute", ordinal, address)

    def limit(self, which: Limit) -> int:
        return self._context.get(c_size_t, "cuCtxGetLimit", _LIMITS[which])

    def set_limit(self, which: Limit, nbytes: int) -> None:
        if nbytes != self.limit(which) and not self._context.call(
            "cuCtxSetLimit", _LIMITS[which], nbytes, tolerate=Failure.INVALID_VALUE
        ):
            raise DeviceError(
                f'{self.name} refuses {nbytes:,} bytes for the limit "{which}". It is too large'
                + ("." if which == "stack" else f", or a kernel has used the {which} already.")
            )
        self._loader.heap_is_chosen |= which == "heap"

    def build_graph(self, steps: Sequence[Step]) -> Graph:
        self._collect()
        return Graph.of(self._context, steps)

    def begin_capture(self, queue: protocol.Queue) -> Capture | None:
        return None if queue is self.default_queue else self._captures.begin(queue)

    def join_capture(self, queue: protocol.Queue) -> Capture:
        return self._captures.join(queue)

    def is_capturing(self) -> bool:
        return self._context.is_capturing()

    def write(
        self,
        address: int,
        source: Source,
        memory: Memory,
        meanwhile: Callable[[], object] | None = None,
    ) -> None:
        if memory in self._host_reachable:
            self._context.require_usable()
            source.copy_to(address)
        else:
            self._staging.write(address, source, meanwhile)

    def enqueue_write(
        self, address: int, source: Source, memory: Memory, queue: protocol.Queue
    ) -> None:
        if source.nbytes <= ring.MOST_BYTES:
            self._ring.write(address, source, queue)
        else:
            queue.synchronize()
            self.write(address, source, memory)

    def read(
        self, address: int, out: NDArray[Any], memory: Memory, pending: Sequence[Marker] = ()
    ) -> None:
        if memory in self._host_reachable:
            self._context.require_usable()
            for marker in pending:
                marker.wait()
            HostBytes(address, out.nbytes).copy_to(out.ctypes.data)
        else:
            self._staging.read(address, out, pending)

    def host_buffer(self, nbytes: int) -> NDArray[np.uint8]:
        return self._results.empty(nbytes)

    def spare_host_bytes(self) -> int:
        return self._results.idle_bytes

    def is_pinned(self, host: int, nbytes: int) -> bool:
        return self._staging.is_pinned(host, nbytes)

    def in_kernel_heap(self, address: int) -> bool:
        """The driver knows every allocation but those."""
        return self._loader.uses_heap and not self._staging.is_known(address)

    def zero(self, address: int, nbytes: int, queue: protocol.Queue) -> None:
        self._staging.zero(address, nbytes, queue)

    def copy(
        self,
        target: int,
        source: int,
        width: int,
        queue: protocol.Queue,
        *,
        count: int = 1,
        target_stride: int = 0,
        source_stride: int = 0,
    ) -> None:
        if width == 0 or count == 0:
            return
        if count == 1 or width == target_stride == source_stride:
            self._context.call("cuMemcpyAsync", target, source, width * count, queue.handle)
            return
        runs = CUDA_MEMCPY2D(
            srcMemoryType=CU.MEMORYTYPE_UNIFIED,
            srcDevice=source,
            srcPitch=source_stride,
            dstMemoryType=CU.MEMORYTYPE_UNIFIED,
            dstDevice=target,
            dstPitch=target_stride,
            WidthInBytes=width,
            Height=count,
        )
        # Within a device, the driver may also refuse any pitch that it did not choose itself.
        if max(target_stride, source_stride) > self._max_pitch or not self._context.call(
            "cuMemcpy2DAsync_v2", byref(runs), queue.handle, tolerate=Failure.INVALID_VALUE
        ):
            for run in range(count):
                self.copy(target + run * target_stride, source + run * source_stride, width, queue)

    def mark_spare(self, vectors: int, element_bytes: int, count: int = 1, stride: int = 0) -> None:
        pass

    def mark_written(self, address: int, nbytes: int, like: int = 0) -> None:
        pass

    def open_to_host(self, memory: Memory) -> None:
        self._context.require_usable()
        if memory == "managed" and not self._concurrent:
            self.synchronize()

    def prefetch(
        self, address: int, nbytes: int, to: protocol.Backend | None, queue: protocol.Queue
    ) -> None:
        if nbytes and (location := self._location(to)):
            self._context.call("cuMemPrefetchAsync_v2", address, nbytes, location, 0, queue.handle)

    def advise(
        self,
        address: int,
        nbytes: int,
        advice: Advice,
        enable: bool,
        location: protocol.Backend | None,
    ) -> None:
        if nbytes and (place := self._location(location)):
            code = CU[f"MEM_ADVISE_{'SET' if enable else 'UNSET'}_{advice.upper()}"]
            self.pools["managed"].note_advice(address)
            self._context.call("cuMemAdvise_v2", address, nbytes, code, place)

    def load(self, recipe: Recipe, reflection: Reflection) -> Program:
        from cuferry._compiler import build

        self._collect()
        return self._loader.load(build.cubin(recipe, reflection, self.arch), recipe, reflection)

    def synchronize(self) -> None:
        self.default_queue.synchronize(whole_device=True)
        self._loader.unload_collected()
        for pool in self.pools.values():
            pool.shed()
        self._captures.after_synchronize()

    def pooled_bytes(self, memory: Memory) -> int:
        self._collect()
        return self.pools[memory].idle_bytes

    def trim(self) -> None:
        self._context.require_usable()
        self._captures.forget_finished()
        self._deferred.finish()
        self._loader.unload_collected()
        for pool in self.pools.values():
            pool.trim()
        self._ring.trim()
        self._results.trim()

    def _collect(self) -> None:
        self._context.require_usable()
        self._deferred.collect()

    def _location(self, where: protocol.Backend | None) -> CUmemLocation | None:
        """None if the driver cannot place managed memory there on request."""
        self._context.require_usable()
        if not self._concurrent:
            return None
        if not isinstance(where, CudaBackend):
            return CUmemLocation(CU.MEM_LOCATION_TYPE_HOST, 0)
        if not where._concurrent:
            return None
        return CUmemLocation(CU.MEM_LOCATION_TYPE_DEVICE, where.ordinal)
