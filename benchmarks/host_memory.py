"""Extra host memory during an upload: the growth of peak resident memory in a new process."""

import resource
import sys
from pathlib import Path

import numpy as np

import cuferry as cf
from benchmarks.figures import Figure
from benchmarks.ragged import Workload
from benchmarks.timing import in_new_process, on_gpu, uploaded


def growth(source: str, rows: int) -> int:
    """From the present size to the peak of the whole process, so it can only overstate."""
    work = Workload(rows)
    value = work.objects if source == "dataclasses" else work.columns()
    cf.zeros(1, np.uint8)  # starting the device is no part of an upload
    cf.synchronize()
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    array = uploaded(value, work.Row)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    work.verify(array)
    result = 0 if on_gpu() else work.nbytes  # the CPU back end's device memory is host memory
    return max(peak - before - result, 0)


def run(rows: int):
    for source in ["columns", "dataclasses"]:
        used = in_new_process(__name__, source, rows)
        name = f"extra host memory, {source}"
        yield Figure(name, used, unit="bytes")


if __name__ == "__main__":
    print(growth(sys.argv[1], int(sys.argv[2])))
