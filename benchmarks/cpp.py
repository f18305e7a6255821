"""The C++ library beside C++ written by hand. With no GPU it runs through cuferry-nvcc."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.ragged import sizes_up_to
from benchmarks.timing import on_gpu
from cuferry._compiler.headers import own_include_dir
from cuferry._compiler.nvcc import find_nvcc

SOURCE = Path(__file__).with_suffix(".cu")


def real_nvcc() -> list[str]:
    nvcc = shutil.which("nvcc") or find_nvcc()
    return [nvcc, f"-L{Path(nvcc).parents[1] / 'lib'}", "-I", own_include_dir()]


def figures_of(compiler: list[str], rows: int):
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "cpp")
        subprocess.run([*compiler, "-O3", "-std=c++17", SOURCE, "-o", program], check=True)
        command = [program, *map(str, sizes_up_to(rows))]
        output = subprocess.check_output(
            command, env=os.environ | {"CUFERRY_CHECK": "0"}, text=True
        )
    lines = [line.split("\t") for line in output.splitlines()]
    ours = {(size, work): float(time) for size, work, route, time in lines if route == "cuferry"}
    for size, work, route, time in lines:
        if route != "cuferry":
            yield Figure(work, ours[size, work], route, float(time), rows=int(size))


def run(rows: int):
    compiler = real_nvcc() if on_gpu() else [sys.executable, "-m", "cuferry_nvcc"]
    yield from figures_of([*compiler, "-Xcompiler=-fopenmp"], rows)
