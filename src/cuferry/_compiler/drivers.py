"""Runs the compiler that a reflection was made with."""

from __future__ import annotations

import re

from cuferry._compiler import nvcc
from cuferry._compiler.model import Reflection
from cuferry._compiler.nvrtc import Nvrtc
from cuferry._compiler.sources import line_directive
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
    cubin = compiler_for(job, reflection).optimised_cubin(_units(reflection))
    _require_kernels(reflection, cubin, ".text.{}\0")
    return cubin


def build_ptx(job: Job, reflection: Reflection) -> list[bytes]:
    units = compiler_for(job, reflection).optimised_ptx(_units(reflection))
    _require_kernels(reflection, b"".join(units), ".entry {}(")
    # The compilers take a label such as "<source>" for a file in the working folder.
    return [re.sub(rb'(?m)^(\s*\.file\s+\d+ ").*/(<[^/\n]*>")', rb"\1\2", unit) for unit in units]


def _units(reflection: Reflection) -> list[tuple[Unit, list[str]]]:
    units = []
    for index, implied in enumerate(reflection.implied_headers):
        kernels = [kernel for kernel in reflection.kernels if kernel.source_index == index]
        text = reflection.epilogues[index].encode()
        unit = Unit(index, implied, text and line_directive("<cuferry>") + text)
        units.append((unit, [name for k in kernels for name in k.aliases]))
    return units


def _require_kernels(reflection: Reflection, product: bytes, pattern: str) -> None:
    for kernel in reflection.kernels:
        if pattern.format(kernel.symbol).encode() not in product:
            raise CompileError(
                f"{kernel.signature} is in the debug build but not in the optimised one. Make the "
                "module again if its source has changed."
            )
