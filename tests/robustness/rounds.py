"""Rounds of upload, launch and download from 8 threads. Prints the memory in use before and after.

python rounds.py ROUNDS [--fake-driver] [--leak]
"""

import ctypes
import gc
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from driver_memory import DriverMemory

import cuferry as cf
from cuferry._backends.cuda import driver as cuda

THREADS = 8
WARM_UP_ROUNDS = 5000  # until the pools, and the CPU's quarantine of freed blocks, are full
SOURCE = """
__global__ void tally(Row* rows) {
    for (int sample : rows[threadIdx.x].samples) rows[threadIdx.x].total += sample;
}
"""


@dataclass
class Row:
    label: str
    samples: list[np.int32]
    total: int


def run_rounds(kernel, stream, numbers, kernels_run):
    for number in numbers:
        samples = [number] * (number % 50)
        rows = cf.upload([Row(str(number), samples, 0), Row("", [1], 1)], stream=stream)
        kernel[1, 2, 0, stream](rows)
        totals = (sum(samples), 2) if kernels_run else (0, 1)
        assert rows.download() == [Row(str(number), samples, totals[0]), Row("", [1], totals[1])]


def memory_in_use(held):
    """Pools are not trimmed first, since a pool that only grows is a leak too."""
    cf.synchronize()
    gc.collect()
    stats, resident_pages = cf.memory_stats(), Path("/proc/self/statm").read_text().split()[1]
    return {
        "allocations": stats.allocations,
        "pooled_bytes": stats.pooled_bytes,
        "gpu_bytes": held.bytes_in("gpu"),
        "pinned_bytes": held.bytes_in("pinned"),
        "host_bytes": int(resident_pages) * os.sysconf("SC_PAGE_SIZE"),
        "malloc_bytes": malloc_bytes(),
        "python_blocks": sys.getallocatedblocks(),
        "files": len(os.listdir("/proc/self/fd")),
    }


class MallocInfo(ctypes.Structure):
    _fields_ = [
        ("before", ctypes.c_size_t * 7),
        ("used", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    ]


def malloc_bytes():
    return ctypes.CFUNCTYPE(MallocInfo)(("mallinfo2", ctypes.CDLL(None)))().used


def leak(size):
    """Takes memory from the driver behind the back of cuferry's own statistics."""
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    cuda.get(ctypes.c_uint64, "cuMemAlloc_v2", size)
    assert driver.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0


if __name__ == "__main__":
    rounds, is_fake = int(sys.argv[1]), "--fake-driver" in sys.argv
    held = DriverMemory()
    if is_fake:
        fake = ctypes.CDLL("libcuda.so.1")
        fake.fake_set(b"logging", ctypes.c_long(0))
    kernel = cf.Module(SOURCE, types=[Row]).tally
    streams = [cf.Stream() if thread % 2 else None for thread in range(THREADS)]
    with ThreadPoolExecutor(THREADS) as threads:
        for numbers in range(WARM_UP_ROUNDS), range(rounds):
            jobs = [
                threads.submit(run_rounds, kernel, stream, numbers[thread::THREADS], not is_fake)
                for thread, stream in enumerate(streams)
            ]
            for job in jobs:
                job.result()
            if "--leak" in sys.argv:
                leak(1 << 20)
            print(json.dumps(memory_in_use(held)), flush=True)
    if is_fake:  # which serves this process alone, so it shows whether any call went uncounted
        assert held.bytes_in("gpu") == fake.fake_get(b"device_bytes") > 0
        assert held.bytes_in("pinned") == fake.fake_get(b"pinned_bytes")
