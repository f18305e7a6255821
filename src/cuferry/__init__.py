"""Deep copy for CUDA: nested, ragged and linked data to a kernel and back, in one call."""

from typing import TYPE_CHECKING, Any

from cuferry._compiler.headers import own_include_dir as get_include
from cuferry._data.array import Array
from cuferry._data.creation import upload
from cuferry._data.device import Device, Stream, default_device, synchronize
from cuferry._data.event import Event
from cuferry._data.usage import memory_stats, trim
from cuferry._data.vector import Vector
from cuferry._data.zeros import zeros
from cuferry._errors import (
    ArgumentError,
    CapacityError,
    CompileError,
    DataError,
    DeviceError,
    Error,
    KernelError,
    KernelWarning,
    OutOfMemoryError,
    OutOfRangeError,
    UnknownNameError,
)
from cuferry._module.graph import Graph, capture
from cuferry._module.kernel import Kernel
from cuferry._module.module import Module
from cuferry._packing.inputs.columns import Columns, Ragged
from cuferry._schema.annotations import Capacity, Ref, Shape
from cuferry._schema.declarations import declare
from cuferry._schema.stored import restore
from cuferry._schema.vectors import (
    char2,
    char3,
    char4,
    double2,
    double3,
    double4,
    float2,
    float3,
    float4,
    int2,
    int3,
    int4,
    long2,
    long3,
    long4,
    longlong2,
    longlong3,
    longlong4,
    short2,
    short3,
    short4,
    uchar2,
    uchar3,
    uchar4,
    uint2,
    uint3,
    uint4,
    ulong2,
    ulong3,
    ulong4,
    ulonglong2,
    ulonglong3,
    ulonglong4,
    ushort2,
    ushort3,
    ushort4,
)

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "Array",
    "Capacity",
    "CapacityError",
    "Columns",
    "CompileError",
    "DataError",
    "Device",
    "DeviceError",
    "Error",
    "Event",
    "Graph",
    "Kernel",
    "KernelError",
    "KernelWarning",
    "Module",
    "OutOfMemoryError",
    "OutOfRangeError",
    "Ragged",
    "Ref",
    "Shape",
    "Stream",
    "UnknownNameError",
    "Vector",
    "bfloat16",
    "capture",
    "char2",
    "char3",
    "char4",
    "declare",
    "default_device",
    "double2",
    "double3",
    "double4",
    "float2",
    "float3",
    "float4",
    "get_include",
    "int2",
    "int3",
    "int4",
    "long2",
    "long3",
    "long4",
    "longlong2",
    "longlong3",
    "longlong4",
    "memory_stats",
    "restore",
    "short2",
    "short3",
    "short4",
    "synchronize",
    "trim",
    "uchar2",
    "uchar3",
    "uchar4",
    "uint2",
    "uint3",
    "uint4",
    "ulong2",
    "ulong3",
    "ulong4",
    "ulonglong2",
    "ulonglong3",
    "ulonglong4",
    "upload",
    "ushort2",
    "ushort3",
    "ushort4",
    "zeros",
]

if TYPE_CHECKING:
    bfloat16: Any
else:

    def __getattr__(name: str) -> Any:
        """What is slow to load waits until it is used."""
        from importlib import import_module

        if name == "bfloat16":
            return import_module("ml_dtypes").bfloat16
        if name == "dask":
            return import_module("cuferry.dask")
        raise AttributeError(f"module 'cuferry' has no attribute {name!r}")
