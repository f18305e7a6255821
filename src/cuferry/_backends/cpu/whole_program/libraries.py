"""NVIDIA's libraries. A program may link any, and is stopped at a function that we lack."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Library(NamedTuple):
    title: str
    prefix: str  # a pattern for the start of its functions' names
    files: str  # as after -l
    headers: str  # patterns
    package: str = ""  # that has the headers


RUNTIME = Library(
    "CUDA's runtime API",
    "cuda[A-Z]",
    "cudart cudadevrt culibos nvToolsExt nvtx3interop",
    "cuda_runtime_api.h cuda_profiler_api.h cuda_*_interop.h",
)
DRIVER = Library("CUDA's driver API", "cu[A-Z]", "cuda", "cuda.h cudaGL.h cudaProfiler.h")
OPTIONAL = (
    Library("cuBLAS", "cublas[A-Z]", "cublas cublasLt", "cublas*.h", "nvidia-cublas"),
    Library("cuFFT", "cufft[A-Z]", "cufft", "cufft*.h", "nvidia-cufft"),
    Library("cuRAND's host API", "curand[A-Z]", "curand", "curand*.h", "nvidia-curand"),
    Library("cuSPARSE", "cusparse[A-Z]", "cusparse", "cusparse*.h", "nvidia-cusparse"),
    Library("cuSOLVER", "cusolver[A-Z]", "cusolver", "cusolver*.h", "nvidia-cusolver"),
    Library("cuDNN", "cudnn[A-Z]", "cudnn", "cudnn*.h", "nvidia-cudnn-cu13"),
    Library("cuTENSOR", "cutensor[A-Z]", "cutensor", "cutensor*.h", "cutensor-cu13"),
    Library("NCCL", "nccl[A-Z]", "nccl", "nccl.h", "nvidia-nccl-cu13"),
    Library(
        "NPP",
        "npp[is]?[A-Z]",
        "nppc nppial nppicc nppidei nppif nppig nppim nppist nppisu nppitc npps",
        "npp*.h",
        "nvidia-npp",
    ),
    Library("nvJPEG", "nvjpeg[A-Z]", "nvjpeg", "nvjpeg.h", "nvidia-nvjpeg"),
    Library("NVRTC", "nvrtc[A-Z]", "nvrtc", "nvrtc.h", "nvidia-cuda-nvrtc"),
    Library("nvJitLink", "nvJitLink[A-Z]", "nvJitLink", "nvJitLink.h", "nvidia-nvjitlink"),
    Library("NVML", "nvml[A-Z]", "nvidia-ml", "nvml.h", "nvidia-nvml-dev"),
)
LIBRARIES = (RUNTIME, DRIVER, *OPTIONAL)


def library_of(function: str, among: Iterable[Library] = LIBRARIES) -> Library | None:
    return next((each for each in among if re.match(each.prefix, function)), None)


def declared_functions(include_dir: Path) -> set[str]:
    """The symbols that the headers there may make a program call, and some that are none."""
    found: set[str] = set()
    for library in LIBRARIES:
        headers = (path for glob in library.headers.split() for path in include_dir.glob(glob))
        text = "".join(header.read_text("latin-1") for header in headers)
        name = rf"{library.prefix}\w*"
        found.update(re.findall(rf"({name}) ?\(", text))
        found.update(re.findall(rf"{name}_v\d\w*", text))
        for suffix, function in re.findall(rf"_(PTDS|PTSZ)\(({name})\)", text):
            found.update((function, f"{function}_{suffix.lower()}"))
    return found
