"""Headers that stand in front of NVIDIA's.

A user's code must see a CUDA compiler, for its `#ifdef __CUDA_ARCH__`. NVIDIA's headers must see
none, or they would turn to PTX.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cuferry._compiler.headers import cuda_include_dirs

_DEVICE_MACROS = ("__CUDACC__", "__CUDA_ARCH__", "__NVCC__", "__CUDACC_RTC__")
_HIDE = "".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in _DEVICE_MACROS)
_SHOW = "".join(f'#pragma pop_macro("{name}")\n' for name in _DEVICE_MACROS)

# These become empty, so that host code which uses them does not stop a file's kernels.
_LEFT_OUT = {
    "cub/": "CUB",
    "mma.h": "tensor cores",
    "cuda/ptx": "inline PTX",
    "cuda/barrier": "asynchronous barriers",
    "cuda_awbarrier": "asynchronous barriers",
    "cuda/pipeline": "asynchronous copies",
    "cuda_pipeline": "asynchronous copies",
    "curand_kernel.h": "cuRAND",
}
_EMPTY = "namespace cub {}\nnamespace nvcuda::wmma {}\n"
# Older programs name these, though nvcc needs no asking. The prelude has what they declare.
_BUILT_IN = re.compile(
    r"((device|math|common)_(\w+_)?functions|sm_\w+|device_launch_parameters)\.h"
)


def write_wrappers(directory: Path) -> None:
    headers = {header for root in cuda_include_dirs() for header in _public_headers(root)}
    headers.add("curand_kernel.h")
    for subdirectory in {os.path.dirname(header) for header in headers}:
        os.makedirs(directory / subdirectory, exist_ok=True)
    for header in headers:
        left_out = header.startswith(tuple(_LEFT_OUT)) or _BUILT_IN.fullmatch(header)
        text = _EMPTY if left_out else f"{_HIDE}#include_next <{header}>\n{_SHOW}"
        with open(f"{directory}/{header}", "wb", buffering=0) as file:
            file.write(os.fsencode(text))


def features_left_out(included: set[str], directory: str) -> list[str]:
    found = (
        feature
        for prefix, feature in _LEFT_OUT.items()
        if any(path.startswith(f"{directory}/{prefix}") for path in included)
    )
    return list(dict.fromkeys(found))


def _public_headers(root: str) -> Iterator[str]:
    for directory, subdirectories, names in os.walk(root):
        prefix = directory[len(root) :].strip("/")
        if not prefix:
            subdirectories[:] = set(subdirectories) & {"thrust", "cub", "cuda", "nv"}
        private = ("_", "detail", "agent", "dispatch", "specializations", "omp", "tbb")
        subdirectories[:] = [name for name in subdirectories if not name.startswith(private)]
        yield from (os.path.join(prefix, name) for name in names if not name.startswith("_"))
