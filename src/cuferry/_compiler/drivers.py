"""Runs the compiler that a reflection was made with."""

from __future__ import annotations

from cuferry._compiler import nvcc
from cuferry._compiler.model import Reflection
from cuferry._compiler.nvrtc import Nvrtc
from cuferry._compiler.toolchain import Compiler, Job, Unit
from cuferry._errors import CompileError


def nvcc_for(job: Job, purpose: str) -> nvcc.Nvcc:
    path = nvcc.find_nvcc()
    if path is None:
        raise CompileError(f"{purpose} needs nvcc, which was not found: {nvcc.INSTALL_REMEDY}.")
    return nvcc.Nvcc(job, path)


def compiler_for(job: Job, reflection: Reflection) -> Compiler:
    if reflection.compiler == "nvcc":
        return nvcc_for(job, "This source")
    return Nvrtc(job, reflection.standard_stand_ins)


def build_cubin(job: Job, reflection: Reflection) -> bytes:
    units = []
    for index, implied in enumerate(reflection.implied_headers):
        kernels = [kernel for kernel in reflection.kernels if kernel.source_index == index]
        units.append((Unit(index, implied), [name for k in kernels for name in k.aliases]))
    cubin = compiler_for(job, reflection).optimised_cubin(units)
    for kernel in reflection.kernels:
        if f".text.{kernel.symbol}\0".encode() not in cubin:
            raise CompileError(
                f"{kernel.signature} is in the debug build but not in the optimised one. Make the "
                "module again if its source has changed."
            )
    return cubin
