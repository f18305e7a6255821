"""A module from the disk cache in a new process, up to the end of its first launch."""

import json
import statistics
import sys
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks.figures import Figure

SOURCE = Path(__file__).with_name("axpy.cu")
RUNS = 3


def start_cuferry():
    import cuferry as cf

    y, x = cf.zeros(32, np.float32), cf.upload(np.ones(32, np.float32))
    cf.synchronize()
    start = perf_counter()
    module = cf.Module(SOURCE.read_text())
    module.axpy[1, 32](y, x, 2.0, 32)
    cf.synchronize()
    return perf_counter() - start, y.download()


def start_cupy():
    import cupy

    y, x = cupy.zeros(32, np.float32), cupy.asarray(np.ones(32, np.float32))
    cupy.cuda.runtime.deviceSynchronize()
    start = perf_counter()
    module = cupy.RawModule(code=SOURCE.read_text())
    module.get_function("axpy")((1,), (32,), (y, x, np.float32(2), np.int32(32)))
    cupy.cuda.runtime.deviceSynchronize()
    return perf_counter() - start, y.get()


def run(rows: int):
    # Imported here, or the peer's process would import cuferry too.
    from benchmarks.timing import in_new_process, on_gpu, require

    def medians(library):
        in_new_process(__name__, library)  # fills the cache
        runs = [in_new_process(__name__, library) for _ in range(RUNS)]
        return [statistics.median(times) for times in zip(*runs, strict=True)]

    module, whole = medians("cuferry")
    if not on_gpu():
        yield Figure("cached module, new process", module)
    require("cupy")
    their_module, their_whole = medians("cupy")
    yield Figure("cached module, new process", module, "CuPy's RawModule", their_module)
    yield Figure("the same, from the import on", whole, "CuPy", their_whole)


if __name__ == "__main__":
    begin = perf_counter()
    seconds, result = {"cuferry": start_cuferry, "cupy": start_cupy}[sys.argv[1]]()
    print(json.dumps([seconds, perf_counter() - begin]))
    np.testing.assert_array_equal(result, 2)
