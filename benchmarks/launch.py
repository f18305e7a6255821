"""The cost of a launch with three arrays of each library, and a kernel's time over our layout.

PyTorch and CuPy are both in use throughout, so every launch of ours asks for both current streams.
"""

import statistics
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np

import cuferry as cf
from benchmarks.figures import Figure
from benchmarks.ragged import Workload
from benchmarks.timing import check, median_time, on_gpu, require, uploaded, wait

SOURCE = Path(__file__).with_name("axpy.cu")
LAUNCHES, ROUNDS, PASSES, N = 2000, 25, 20, 32
PEER = "CuPy's unchecked RawKernel"


def time_in_turn(routes: dict[str, Callable[[], None]]) -> dict[str, float]:
    """Median seconds per launch. The routes take turns, since they differ less than hosts drift."""
    times: dict[str, list[float]] = {name: [] for name in routes}
    for _ in range(1 + ROUNDS):
        for name, launches in routes.items():
            start = perf_counter()
            launches()
            wait()
            times[name].append(perf_counter() - start)
    return {name: statistics.median(each[1:]) / LAUNCHES for name, each in times.items()}


def ours(kernel: cf.Kernel, total, x, y, stream=None) -> Callable[[], None]:
    def launches():
        for _ in range(LAUNCHES):
            kernel[1, N](total, x, y, N)

    def on_stream():
        with stream:
            for _ in range(LAUNCHES):
                kernel[1, N, 0, stream](total, x, y, N)

    return launches if stream is None else on_stream


def with_forall(kernel: cf.Kernel, total, x, y) -> Callable[[], None]:
    def launches():
        for _ in range(LAUNCHES):
            kernel.forall(N, block=N)(total, x, y, N)

    return launches


def theirs(kernel, total, x, y, stream) -> Callable[[], None]:
    def launches():
        n = np.int32(N)
        with stream:
            for _ in range(LAUNCHES):
                kernel((1,), (N,), (total, x, y, n))

    return launches


def launch_figures():
    kernel = cf.Module.from_file(SOURCE, check=False).add_both
    start = [np.full(N, value, np.float32) for value in (0, 1, 2)]
    arrays = {"our arrays": [cf.upload(each) for each in start]}
    if not on_gpu():
        times = time_in_turn({"ours": ours(kernel, *arrays["our arrays"])})
        yield Figure("launch with our arrays", times["ours"])
    cupy, torch = require("cupy"), require("torch")
    raw, side = cupy.RawKernel(SOURCE.read_text(), "add_both"), cupy.cuda.Stream(non_blocking=True)
    arrays["PyTorch tensors"] = [torch.tensor(each, device="cuda") for each in start]
    for name in ["CuPy arrays", "CuPy arrays, on a side stream", "peer", "peer on the side"]:
        arrays[name] = [cupy.asarray(each) for each in start]
    routes = {
        name: (
            theirs(raw, *three, side if "side" in name else cupy.cuda.Stream.null)
            if name.startswith("peer")
            else ours(kernel, *three, side if "side" in name else None)
        )
        for name, three in arrays.items()
    }
    by_forall = arrays["our arrays, by forall"] = [cf.upload(each) for each in start]
    routes["our arrays, by forall"] = with_forall(kernel, *by_forall)
    wait()
    times = time_in_turn(routes)
    for name, (total, _, _) in arrays.items():
        check(bool((cupy.from_dlpack(total) == 3 * LAUNCHES * (1 + ROUNDS)).all()))
        if not name.startswith("peer"):
            peer = times["peer on the side" if "side" in name else "peer"]
            yield Figure(f"launch with {name}", times[name], PEER, peer)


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
    own = time_kernel(work, work.module.sum_rows, uploaded(work.columns(), work.Row))
    flat = uploaded(work.values), uploaded(work.offsets)
    by_hand = time_kernel(work, work.module.sum_segments, *flat)
    yield Figure("kernel over the rows", own, "hand-written offsets", by_hand)
    yield from launch_figures()
