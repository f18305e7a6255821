"""Kernels on the CPU back end, against plain C++ loops (OpenMP, -O3) on as many threads."""

import ctypes
import math
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import cuferry as cf
from benchmarks.figures import Figure
from cuferry._backends.cpu.runtime import cores
from cuferry._compiler.host import run_host_compiler

SOURCE = Path(__file__).with_suffix(".cu").absolute()
REPEATS = 15


def plain_loops():
    # Idle OpenMP threads would otherwise spin on the cores that the kernel is timed on.
    os.environ.update(OMP_NUM_THREADS=str(cores()), OMP_WAIT_POLICY="passive")
    with tempfile.TemporaryDirectory() as directory:
        flags = ["-O3", "-fopenmp", "-fPIC", "-shared", "-x", "c++", "-o", "loops.so"]
        run_host_compiler([*flags, str(SOURCE)], directory)
        return ctypes.CDLL(f"{directory}/loops.so")


def workloads(side, row_type):
    """For each: the grid and block, the input on the host and on the device, and the size."""
    random, n = np.random.default_rng(0), side * side
    values = random.integers(0, 100, n).astype(np.float32)
    uploaded = cf.upload(values, device="cpu")
    counts = random.integers(0, 32, n // 32)
    offsets = np.concatenate([[0], counts.cumsum()])
    rows = np.zeros(len(counts), np.dtype([("count", "u4"), ("values", "u8")], align=True))
    rows["count"], rows["values"] = counts, values.ctypes.data + 4 * offsets[:-1]
    columns = cf.Columns(values=cf.Ragged(values[: offsets[-1]], offsets))
    return {
        "saxpy": ((n // 256, 256), values, uploaded, n),
        "grid_stride": ((min(n // 256, 1024), 256), values, uploaded, n),
        "grid_stride_while": ((min(n // 256, 1024), 256), values, uploaded, n),
        "stencil": (((side // 32, side // 8), (32, 8)), values, uploaded, side),
        "ragged": ((n // 8192, 256), rows, cf.upload(columns, row_type, device="cpu"), len(rows)),
        "mandelbrot": ((n // 4096, 256), values, uploaded, n // 16),
        "structs": ((n // 1024, 256), values, uploaded, n // 4),
        "scatter": ((n // 4096, 256), values, uploaded, n // 16),
        "collatz": ((n // 65536, 256), values, uploaded, n // 256),
        "histogram": ((n // 4096, 256), values, uploaded, n // 16),
        "one_thread": ((1, 1), values, uploaded, n // 256),
        "shuffles": ((n // 4096, 256), values, uploaded, n // 16),
        "matrix_product": (((side // 256,) * 2, (16, 16)), values, uploaded, side // 16),
        "reduction": ((n // 4096, 256), values, uploaded, n // 16),
    }


def run(rows: int):
    side = 256 * math.ceil(math.sqrt(16 * rows) / 256)  # 4,096 for a million rows
    loops = plain_loops()
    unchecked, checked = (
        cf.Module.from_file(SOURCE, lengths={"Row.values": "count"}, check=check, device="cpu")
        for check in (False, True)
    )
    for name, (shape, host, uploaded, size) in workloads(side, checked.types["Row"]).items():
        expected = np.zeros(side * side, np.float32)
        outs = [cf.zeros(side * side, np.float32, device="cpu") for _ in range(2)]
        loop, fast, safe = median_times(
            partial(loops[name], expected.ctypes, host.ctypes, size),
            partial(unchecked[name][shape], outs[0], uploaded, size),
            partial(checked[name][shape], outs[1], uploaded, size),
        )
        for out in outs:
            np.testing.assert_array_equal(out.download(), expected)
        yield Figure(f"{name}, check=False", fast, "plain C++ loop", loop)
        yield Figure(f"{name}, check=True", safe, "plain C++ loop", loop)


def median_times(*calls):
    """In turns and equally often, since some workloads add to their last result."""
    times = [[] for _ in calls]
    for _ in range(1 + REPEATS):
        for call, taken in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]
