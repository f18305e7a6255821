"""What to do about a program that nvcc refuses, where its own message does not say."""

from __future__ import annotations

import re
from fnmatch import fnmatch

from cuferry._backends.cpu.whole_program.libraries import OPTIONAL


def _attribute(name: str) -> str:
    return f"Ask cudaDeviceGetAttribute for cudaDevAttr{name}."


_FUNCTIONS = {
    "cudaThreadExit": "Call cudaDeviceReset.",
    "cudaThreadSynchronize": "Call cudaDeviceSynchronize.",
    **{
        f"cudaThread{name}": f"Call cudaDevice{name}."
        for name in ("SetLimit", "GetLimit", "SetCacheConfig", "GetCacheConfig")
    },
    "cudaLaunchCooperativeKernelMultiDevice": "Call cudaLaunchCooperativeKernel for each device.",
    **dict.fromkeys(
        ("cudaSetDoubleForDevice", "cudaSetDoubleForHost"), "Delete the call: it did nothing."
    ),
    **dict.fromkeys(
        ("cudaConfigureCall", "cudaSetupArgument", "cudaLaunch"), "Call cudaLaunchKernel."
    ),
    **dict.fromkeys(
        (
            *("texture", "cudaBindTexture", "cudaBindTexture2D", "cudaBindTextureToArray"),
            "cudaUnbindTexture",
        ),
        "Use a cudaTextureObject_t from cudaCreateTextureObject, and pass it to the kernel.",
    ),
    **dict.fromkeys(
        ("surface", "cudaBindSurfaceToArray"),
        "Use a cudaSurfaceObject_t from cudaCreateSurfaceObject, and pass it to the kernel.",
    ),
    **{
        f"__{name}": f"Call __{name}_sync, with the mask of the lanes that take part."
        for name in ("shfl", "shfl_up", "shfl_down", "shfl_xor", "ballot", "any", "all")
    },
}
_PROPERTIES = {
    "clockRate": _attribute("ClockRate"),
    "memoryClockRate": _attribute("MemoryClockRate"),
    "computeMode": _attribute("ComputeMode"),
    "kernelExecTimeoutEnabled": _attribute("KernelExecTimeout"),
    "singleToDoublePrecisionPerfRatio": _attribute("SingleToDoublePrecisionPerfRatio"),
    "deviceOverlap": "Test whether `asyncEngineCount` is above 0.",
    "maxTexture1DLinear": "Call cudaDeviceGetTexture1DLinearMaxWidth.",
    "cooperativeMultiDeviceLaunch": "No launch spans several devices now.",
}
_LIBRARY_NAMES = {
    "Sum": "Use cuda::std::plus<>.",
    "Max": "Use cuda::maximum<>.",
    "Min": "Use cuda::minimum<>.",
    "Equality": "Use cuda::std::equal_to<>.",
    **{
        f"{name}InputIterator": f"Use thrust::{name.lower()}_iterator."
        for name in ("Counting", "Constant", "Transform")
    },
    **dict.fromkeys(("unary_function", "binary_function"), "Drop that base class."),
    "identity": "Use cuda::std::identity.",
}
_REMOVED = (
    (
        r'identifier "(\w+)" is undefined|\'(\w+)\' was not declared|(\w+) is not a template',
        _FUNCTIONS,
    ),
    (r"cudaDeviceProp.* has no member (?:named )?[\"'](\w+)", _PROPERTIES),
    (r'namespace "(?:cub|thrust)" has no member (?:class )?"(\w+)"', _LIBRARY_NAMES),
)
_HEADERS = {
    "nvToolsExt*.h": "is gone from CUDA 13. Include it from nvtx3/ instead.",
    "helper_*.h": "is part of NVIDIA's cuda-samples, not of CUDA. Give -I their folder Common.",
}
_BY_MESSAGE = {
    r"error.*cudaMemLocation": "In CUDA 13, cudaMemPrefetchAsync and cudaMemAdvise take a "
    "cudaMemLocation, not a device's number: pass cudaMemLocation{cudaMemLocationTypeDevice, "
    "{device}}, and to cudaMemPrefetchAsync the flags 0 before the stream.",
    r"__host__ function.*\bstd::(?:__cxx11::)? ?(?:_Vector_base|vector|basic_string)\b": "Give the "
    "kernel a span, such as cf::span<T> from <cuferry/containers.h>, over a copy of the elements "
    "on the device. cf::upload from <cuferry/cuferry.h> makes that copy, or in Python cf.upload.",
    r'"cudaDeviceSynchronize" is undefined in device': "A kernel can no longer wait for what it "
    "launches. Put the rest of its work in a kernel that it launches into cudaStreamTailLaunch.",
    r'"atomicAdd\(double \*, double\)" has already been defined': "CUDA has this atomicAdd from "
    "compute capability 6.0 on. Delete the program's own.",
    r"'vote' without '\.sync'": "Replace __ballot, __any and __all with __ballot_sync, __any_sync "
    "and __all_sync, and give them the mask of the lanes that take part.",
    r"expected primary-expression before '<' token\n.*<<<": "Only CUDA files can launch kernels. "
    "Give this one the suffix .cu, or pass -x cu.",
}


def advice_on(log: str) -> list[str]:
    advice = [
        f"`{name}` is gone from CUDA 13. {table[name]}"
        for pattern, table in _REMOVED
        for found in re.finditer(pattern, log)
        if (name := found[found.lastindex or 0]) in table
    ]
    advice += [text for pattern, text in _BY_MESSAGE.items() if re.search(pattern, log)]
    for header in re.findall(r"fatal error: (\S+): No such file", log):
        advice += [f"{header} {text}" for glob, text in _HEADERS.items() if fnmatch(header, glob)]
        for library in OPTIONAL:
            if any(fnmatch(header, pattern) for pattern in library.headers.split()):
                advice.append(f"Get {header} with `pip install {library.package}`.")
    return list(dict.fromkeys(advice))
