"""The small operations of a loop. Each sample is many calls, and then one wait for the device."""

import numpy as np

import cuferry as cf
from benchmarks.figures import Figure
from benchmarks.timing import check, median_time, on_gpu, require, wait

CALLS = 500
VALUES = np.arange(100, dtype=np.float32)


def time_calls(call, verify) -> float:
    def calls():
        for _ in range(CALLS):
            result = call()
        wait()
        return result

    return median_time(calls, lambda result: check(verify(result))) / CALLS


def with_cuferry():
    array, number = cf.zeros(100, np.float32), cf.upload(np.array(5, np.int32))
    kernel = cf.Module("__global__ void add(int* x) { *x += 0; }", check=False).add[1, 1]
    return [
        (lambda: cf.zeros(100, np.float32), lambda found: not found.download().any()),
        (lambda: array.update(VALUES), lambda _: (array.download() == VALUES).all()),
        (number.download, (5).__eq__),
        (lambda: kernel(number) or number.download(), (5).__eq__),
    ]


def with_cupy(cupy):
    array, number = cupy.zeros(100, np.float32), cupy.asarray(np.array(5, np.int32))
    kernel = cupy.RawKernel('extern "C" __global__ void add(int* x) { *x += 0; }', "add")
    return [
        (lambda: cupy.zeros(100, np.float32), lambda found: not found.get().any()),
        (lambda: array.set(VALUES), lambda _: (array.get() == VALUES).all()),
        (number.item, (5).__eq__),
        (lambda: kernel((1,), (1,), (number,)) or number.item(), (5).__eq__),
    ]


def run(rows: int):
    names = ["zeros of 100 floats", "update of 100 floats", "one number back"]
    names.append("a launch, then one number back")
    theirs = with_cupy(require("cupy")) if on_gpu() else [None] * len(names)
    for name, ours, peer in zip(names, with_cuferry(), theirs, strict=True):
        yield Figure(name, time_calls(*ours), *(("CuPy", time_calls(*peer)) if peer else ()))
