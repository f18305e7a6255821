"""Finds and starts the CUDA driver, and declares the calls that are made from Python.

ctypes comes loaded with NumPy, while importing cuda.bindings would slow every start-up.
The calls that must be fast are declared in native.h. The tests compare both with cuda.h.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from enum import IntEnum
from typing import Any

from cuferry._errors import DeviceError

OLDEST_VERSION = 13000
FORKED = (
    "This process was forked after CUDA had started, so it cannot use the GPU. Start processes "
    'with `spawn`, as in multiprocessing.get_context("spawn").'
)
USE_THE_CPU = "Set CUFERRY_DEVICE=cpu to run without the GPU."


class CU(IntEnum):
    """Constants of cuda.h, without their prefix `CU_`."""

    DEVICE_ATTRIBUTE_MAX_PITCH = 11
    DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16
    DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
    DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
    DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS = 88
    DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS = 89
    DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97
    EVENT_DEFAULT = 0
    EVENT_DISABLE_TIMING = 2
    FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0
    FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1
    FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3
    FUNC_ATTRIBUTE_NUM_REGS = 4
    FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
    GRAPH_USER_OBJECT_MOVE = 1
    LAUNCH_ATTRIBUTE_COOPERATIVE = 2
    LIMIT_STACK_SIZE = 0
    LIMIT_PRINTF_FIFO_SIZE = 1
    LIMIT_MALLOC_HEAP_SIZE = 2
    MEM_ADVISE_SET_READ_MOSTLY = 1
    MEM_ADVISE_UNSET_READ_MOSTLY = 2
    MEM_ADVISE_SET_PREFERRED_LOCATION = 3
    MEM_ADVISE_UNSET_PREFERRED_LOCATION = 4
    MEM_ADVISE_SET_ACCESSED_BY = 5
    MEM_ADVISE_UNSET_ACCESSED_BY = 6
    MEM_ATTACH_GLOBAL = 1
    MEM_LOCATION_TYPE_DEVICE = 1
    MEM_LOCATION_TYPE_HOST = 2
    MEMHOSTALLOC_PORTABLE = 1
    MEMHOSTALLOC_DEVICEMAP = 2
    MEMHOSTREGISTER_PORTABLE = 1
    MEMORYTYPE_HOST = 1
    MEMORYTYPE_UNIFIED = 4
    POINTER_ATTRIBUTE_MEMORY_TYPE = 2
    POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9
    STREAM_CAPTURE_MODE_RELAXED = 2
    STREAM_CAPTURE_STATUS_ACTIVE = 1
    STREAM_LEGACY = 1
    STREAM_NON_BLOCKING = 1
    USER_OBJECT_NO_DESTRUCTOR_SYNC = 1


class Failure(IntEnum):
    """Results of cuda.h, without their prefix `CUDA_ERROR_`."""

    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    NOT_INITIALIZED = 3
    STUB_LIBRARY = 34
    NO_DEVICE = 100
    CONTAINED = 226
    NOT_FOUND = 500
    ILLEGAL_ADDRESS = 700
    LAUNCH_TIMEOUT = 702
    ASSERT = 710
    HARDWARE_STACK_ERROR = 714
    ILLEGAL_INSTRUCTION = 715
    MISALIGNED_ADDRESS = 716
    INVALID_ADDRESS_SPACE = 717
    INVALID_PC = 718
    LAUNCH_FAILED = 719
    TENSOR_MEMORY_LEAK = 721


# After one of these, every call in the process fails.
KERNEL_FAULTS = frozenset(
    {Failure.CONTAINED, *(code for code in Failure if code >= Failure.ILLEGAL_ADDRESS)}
)


class CUmemLocation(ctypes.Structure):
    _fields_ = (("type", c_int), ("id", c_int))


class CUDA_MEMCPY2D(ctypes.Structure):
    _fields_ = (
        ("srcXInBytes", c_size_t),
        ("srcY", c_size_t),
        ("srcMemoryType", c_int),
        ("srcHost", c_void_p),
        ("srcDevice", c_uint64),
        ("srcArray", c_void_p),
        ("srcPitch", c_size_t),
        ("dstXInBytes", c_size_t),
        ("dstY", c_size_t),
        ("dstMemoryType", c_int),
        ("dstHost", c_void_p),
        ("dstDevice", c_uint64),
        ("dstArray", c_void_p),
        ("dstPitch", c_size_t),
        ("WidthInBytes", c_size_t),
        ("Height", c_size_t),
    )


class CUDA_KERNEL_NODE_PARAMS(ctypes.Structure):
    _fields_ = (
        ("func", c_void_p),
        *((f"{extent}Dim{axis}", c_uint) for extent in ("grid", "block") for axis in "XYZ"),
        ("sharedMemBytes", c_uint),
        *((name, c_void_p) for name in ("kernelParams", "extra", "kern", "ctx")),
    )


class CUlaunchAttributeValue(ctypes.Union):
    _fields_ = (("cooperative", c_int), ("pad", c_uint64 * 8))


# By exported symbol, whose signature never changes from one driver to the next.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuDriverGetVersion": (c_void_p,),
    "cuGetErrorName": (c_int, c_void_p),
    "cuGetErrorString": (c_int, c_void_p),
    "cuDeviceGetCount": (c_void_p,),
    "cuDeviceGet": (c_void_p, c_int),
    "cuDeviceGetName": (c_void_p, c_int, c_int),
    "cuDeviceGetAttribute": (c_void_p, c_int, c_int),
    "cuDeviceTotalMem_v2": (c_void_p, c_int),
    "cuDevicePrimaryCtxRetain": (c_void_p, c_int),
    "cuCtxSynchronize": (),
    "cuCtxGetLimit": (c_void_p, c_int),
    "cuCtxSetLimit": (c_int, c_size_t),
    "cuStreamCreate": (c_void_p, c_uint),
    "cuStreamDestroy_v2": (c_void_p,),
    "cuStreamGetDevice": (c_void_p, c_void_p),
    "cuStreamBeginCapture_v2": (c_void_p, c_int),
    "cuStreamEndCapture": (c_void_p, c_void_p),
    "cuStreamGetCaptureInfo_v3": (c_void_p,) * 7,
    "cuEventCreate": (c_void_p, c_uint),
    "cuEventDestroy_v2": (c_void_p,),
    "cuEventElapsedTime_v2": (c_void_p, c_void_p, c_void_p),
    "cuGraphCreate": (c_void_p, c_uint),
    "cuGraphDestroy": (c_void_p,),
    "cuGraphAddKernelNode_v2": (c_void_p, c_void_p, c_void_p, c_size_t, c_void_p),
    "cuGraphKernelNodeSetAttribute": (c_void_p, c_int, c_void_p),
    "cuGraphInstantiateWithFlags": (c_void_p, c_void_p, c_uint64),
    "cuGraphExecDestroy": (c_void_p,),
    "cuGraphRetainUserObject": (c_void_p, c_void_p, c_uint, c_uint),
    "cuUserObjectCreate": (c_void_p, c_void_p, c_void_p, c_uint, c_uint),
    "cuPointerGetAttribute": (c_void_p, c_int, c_uint64),
    "cuMemGetInfo_v2": (c_void_p, c_void_p),
    "cuMemAlloc_v2": (c_void_p, c_size_t),
    "cuMemAllocManaged": (c_void_p, c_size_t, c_uint),
    "cuMemHostAlloc": (c_void_p, c_size_t, c_uint),
    "cuMemFree_v2": (c_uint64,),
    "cuMemFreeHost": (c_void_p,),
    "cuMemHostRegister_v2": (c_void_p, c_size_t, c_uint),
    "cuMemHostUnregister": (c_void_p,),
    "cuMemcpyAsync": (c_uint64, c_uint64, c_size_t, c_void_p),
    "cuMemcpy2DAsync_v2": (c_void_p, c_void_p),
    "cuMemPrefetchAsync_v2": (c_uint64, c_size_t, CUmemLocation, c_uint, c_void_p),
    "cuMemAdvise_v2": (c_uint64, c_size_t, c_int, CUmemLocation),
    "cuLibraryLoadData": (c_void_p, c_char_p, *(c_void_p, c_void_p, c_uint) * 2),
    "cuLibraryUnload": (c_void_p,),
    "cuLibraryGetKernel": (c_void_p, c_void_p, c_char_p),
    "cuLibraryGetGlobal": (c_void_p, c_void_p, c_void_p, c_char_p),
    "cuLibraryGetManaged": (c_void_p, c_void_p, c_void_p, c_char_p),
    "cuKernelGetFunction": (c_void_p, c_void_p),
    "cuFuncGetAttribute": (c_void_p, c_int, c_void_p),
    "cuFuncSetAttribute": (c_void_p, c_int, c_int),
    "cuOccupancyMaxActiveBlocksPerMultiprocessor": (c_void_p, c_void_p, c_int, c_size_t),
}

_started_in: int | None = None  # the process that started the driver


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


@functools.cache
def function(symbol: str) -> Callable[..., int]:
    """The driver's function. It releases the GIL and returns a status."""
    found = library()[symbol]
    found.argtypes = PROTOTYPES[symbol]
    return found


def explain(status: int, symbol: str) -> str:
    """Such as "cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY (out of memory)"."""
    name, meaning = c_char_p(), c_char_p()
    function("cuGetErrorName")(status, byref(name))
    function("cuGetErrorString")(status, byref(meaning))
    known = name.value and meaning.value and b"%s (%s)" % (name.value, meaning.value)
    return f"{symbol.partition('_')[0]} failed with {known.decode() if known else status}"


def call(symbol: str, *arguments: object) -> None:
    """Makes a call that needs no context."""
    if status := function(symbol)(*arguments):
        raise _unusable(explain(status, symbol))


def get(kind: Any, symbol: str, *arguments: object) -> int:
    """Like `call`, for a function whose first parameter receives a number of type `kind`."""
    result = kind()
    call(symbol, byref(result), *arguments)
    return int(result.value)


def gpu_count() -> int:
    """Starts the driver. Zero where there is no driver or no GPU; an unusable GPU is an error."""
    global _started_in
    if _started_in not in (None, os.getpid()):
        raise DeviceError(FORKED)
    try:
        status = function("cuInit")(0)
    except OSError as error:
        return _count_without_driver(str(error))
    if status == Failure.STUB_LIBRARY:
        return _count_without_driver("libcuda.so.1 is the toolkit's stub")
    if status == Failure.NO_DEVICE:
        return 0
    if status == Failure.NOT_INITIALIZED:  # another library started it in the parent
        raise DeviceError(FORKED)
    if status:
        raise _unusable(explain(status, "cuInit"))
    _started_in = os.getpid()
    if get(c_int, "cuDriverGetVersion") < OLDEST_VERSION:
        raise DeviceError(
            f"cuferry needs CUDA 13, but the NVIDIA driver supports only {version()}: install "
            "driver 580 or later, or set CUFERRY_DEVICE=cpu."
        )
    return get(c_int, "cuDeviceGetCount")


def version() -> str:
    """The newest CUDA that the driver supports."""
    number = get(c_int, "cuDriverGetVersion")
    return f"{number // 1000}.{number % 1000 // 10}"


def _count_without_driver(reason: str) -> int:
    if os.path.exists("/dev/nvidiactl"):
        raise DeviceError(
            f"There is an NVIDIA GPU, but its driver's library does not load: {reason}. Put the "
            f"driver's libcuda.so.1 on the library path. {USE_THE_CPU}"
        )
    return 0


def _unusable(reason: str) -> DeviceError:
    return DeviceError(
        f"The GPU cannot be used: {reason}. See whether nvidia-smi works and the GPU is free; "
        f"after a driver update, reboot. {USE_THE_CPU}"
    )
