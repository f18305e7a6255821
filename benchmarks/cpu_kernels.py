"""Kernels on the CPU back end, against plain C++ loops with OpenMP on as many threads.

If CUFERRY_BASELINE names a folder that holds another build of cuferry, they run on that too.
"""

import ctypes
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import cuferry as cf
from benchmarks.figures import Figure
from benchmarks.timing import in_new_process
from cuferry._backends.cpu.runtime import cores

SOURCE = Path(__file__).with_suffix(".cu").absolute()
REPEATS = 9
WARM_UP_SECONDS = 2  # for hot code to be compiled


def plain_loops():
    # Idle OpenMP threads would otherwise spin on the cores that the kernel is timed on.
    os.environ.update(OMP_NUM_THREADS=str(cores()), OMP_WAIT_POLICY="passive")
    with tempfile.TemporaryDirectory() as directory:
        flags = ["-O3", "-march=native", "-fopenmp", "-fPIC", "-shared", "-x", "c++"]
        subprocess.run(["g++", *flags, SOURCE, "-o", "loops.so"], cwd=directory, check=True)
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
    ragged = (n // 8192, 256), rows, cf.upload(columns, row_type, device="cpu"), len(rows)
    return {
        "saxpy": ((n // 256, 256), values, uploaded, n),
        "grid_stride": ((min(n // 256, 1024), 256), values, uploaded, n),
        "grid_stride_while": ((min(n // 256, 1024), 256), values, uploaded, n),
        "stencil": (((side // 32, side // 8), (32, 8)), values, uploaded, side),
        "ragged": ragged,
        "ragged_stores": ragged,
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


def load(check):
    return cf.Module.from_file(SOURCE, lengths={"Row.values": "count"}, check=check, device="cpu")


def measure(rows, verify=True):
    """For each workload, `timed` as a plain loop, without checks and with them."""
    side = 256 * math.ceil(math.sqrt(16 * rows) / 256)  # 4,096 for a million rows
    loops, unchecked, checked = plain_loops(), load(False), load(True)
    times = {}
    for name, (shape, host, uploaded, size) in workloads(side, checked.types["Row"]).items():
        expected = np.zeros(side * side, np.float32)
        outs = [cf.zeros(side * side, np.float32, device="cpu") for _ in range(2)]
        times[name] = timed(
            partial(loops[name], expected.ctypes, host.ctypes, size),
            partial(unchecked[name][shape], outs[0], uploaded, size),
            partial(checked[name][shape], outs[1], uploaded, size),
        )
        for out in outs if verify else ():
            # A GPU fuses products and sums, so a few points escape a step sooner or later.
            share = np.mean(out.download() != expected)
            assert share <= (1e-3 if name == "mandelbrot" else 0), name
    times["a cached Module"] = [(None, None), *timed(partial(load, False), partial(load, True))]
    return times


def run(rows: int):
    ours, theirs = measure(rows), {}
    if baseline := os.environ.get("CUFERRY_BASELINE"):
        os.environ["PYTHONPATH"] = baseline
        theirs = in_new_process(__name__, rows)
    for name, times in ours.items():
        for column, check in [(1, False), (2, True)]:
            for run, label in enumerate([", first run", ""]):
                figure = partial(Figure, f"{name}, check={check}{label}", times[column][run])
                yield figure("plain C++ loop", times[0][run])
                if theirs:
                    yield figure("baseline", theirs[name][column][run])


def timed(*calls):
    """The seconds that each call takes at first, and their median after the warm-up."""
    warm = time.perf_counter() + WARM_UP_SECONDS
    first = one_round(calls)
    while time.perf_counter() < warm:
        one_round(calls)
    later = zip(*(one_round(calls) for _ in range(REPEATS)), strict=True)
    return list(zip(first, map(statistics.median, later), strict=True))


def one_round(calls):
    """They run equally often, since some workloads add to their last result."""
    return [timeit.timeit(call, number=1) for call in calls]


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]), verify=False)))  # a baseline may be wrong
