"""Fixed costs: a launch, a tiny upload, and a kernel's time over our layout."""

from pathlib import Path

import numpy as np

import cuferry as cf
from benchmarks import peers
from benchmarks.figures import Figure
from benchmarks.ragged import Workload
from benchmarks.timing import check, median_time, on_gpu, require, uploaded

SOURCE = Path(__file__).with_name("axpy.cu")
LAUNCHES, PASSES, SMALL_UPLOADS = 2000, 20, 200


def time_our_launch() -> float:
    kernel = cf.Module.from_file(SOURCE, check=False).axpy
    x = cf.upload(np.ones(32, np.float32))

    def launches():
        y = cf.zeros(32, np.float32)
        for _ in range(LAUNCHES):
            kernel[1, 32](y, x, 2.0, 32)
        cf.synchronize()
        return y

    return median_time(launches, lambda y: check(all(y.download() == 2 * LAUNCHES))) / LAUNCHES


def time_cupy_launch(cupy) -> float:
    kernel = cupy.RawKernel(SOURCE.read_text(), "axpy")
    x, a, n = cupy.asarray(np.ones(32, np.float32)), np.float32(2), np.int32(32)

    def launches():
        y = cupy.zeros(32, np.float32)
        for _ in range(LAUNCHES):
            kernel((1,), (32,), (y, x, a, n))
        cupy.cuda.runtime.deviceSynchronize()
        return y

    return median_time(launches, lambda y: check(all(y.get() == 2 * LAUNCHES))) / LAUNCHES


def time_kernel(work: Workload, kernel, *inputs: cf.Array) -> float:
    sums = cf.zeros(work.rows, np.uint64)
    launch = kernel.forall(work.rows, block=256)

    def passes():
        for _ in range(PASSES):
            launch(*inputs, sums, work.rows)
        cf.synchronize()

    return median_time(passes, lambda _: check(np.array_equal(sums.download(), work.sums))) / PASSES


def run(rows: int):
    work = Workload(rows)
    ours = time_kernel(work, work.module.sum_rows, uploaded(work.columns(), work.Row))
    flat = uploaded(work.values), uploaded(work.offsets)
    theirs = time_kernel(work, work.module.sum_segments, *flat)
    yield Figure("kernel over the rows", ours, "hand-written offsets", theirs)

    launch = time_our_launch()
    small = Workload(10)
    objects = small.objects
    upload = median_time(lambda: uploaded(objects), small.verify, batch=SMALL_UPLOADS)
    if not on_gpu():
        yield Figure("checked launch, four arguments", launch)
        yield Figure("upload of 10 rows", upload)
    cupy = require("cupy")

    theirs = time_cupy_launch(cupy)
    yield Figure("checked launch, four arguments", launch, "CuPy's RawKernel", theirs)
    theirs = median_time(
        lambda: peers.send(cupy, peers.flatten_arrays([row.values for row in objects])),
        small.verify_flat,
        batch=SMALL_UPLOADS,
    )
    yield Figure("upload of 10 rows", upload, "np.concatenate, CuPy", theirs)
