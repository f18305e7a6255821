"""Uploads against a C++ program with threads and kept pinned buffers, from its own data."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.figures import Figure, Skipped
from benchmarks.ragged import Workload, sizes_up_to
from benchmarks.timing import on_gpu


def run(rows: int):
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not (nvcc and on_gpu()):
        raise Skipped("needs a GPU and nvcc")
    workloads = [Workload(count) for count in sizes_up_to(rows)]
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "hand_written"), Path(__file__).with_suffix(".cu")
        options = ["-O3", "-std=c++17", "-Xcompiler=-fopenmp"]
        subprocess.run([nvcc, *options, source, "-o", program], check=True)
        counts = "\n".join(" ".join(map(str, work.counts.tolist())) for work in workloads)
        lines = subprocess.check_output([program], input=counts, text=True).splitlines()
    for work, line in zip(workloads, lines, strict=True):
        columns, vectors = map(float, line.split())
        yield Figure("upload from columns", work.time_columns(), "C++", columns, rows=work.rows)
        ours = work.time_rows(work.objects)
        yield Figure("upload from dataclasses", ours, "C++, from vectors", vectors, rows=work.rows)
