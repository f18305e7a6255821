"""A module that is made again and again leaves nothing behind."""

import gc
import sys
import weakref
from pathlib import Path

import numpy as np
from module.support import fetch, live_allocations

import cuferry as cf

SOURCE = "__device__ int* kept; __global__ void add(int* total) { *total += *kept; }"


def test_not_even_in_an_array_that_outlives_it(device):
    total = cf.zeros(1, np.int32)

    def in_use_after(rounds):
        for _ in range(rounds):
            module = cf.Module(SOURCE)
            module.globals["kept"] = cf.upload([1], np.int32)
            module.add[1, 1](total)
        del module
        mappings = Path("/proc/self/maps").read_text
        return live_allocations(), sys.getallocatedblocks(), mappings().count("cuferry module")

    before, after = in_use_after(512), in_use_after(512)
    assert fetch(total) == [1024]
    assert (after[0], after[2]) == (before[0], before[2])
    assert after[1] - before[1] < 512


def test_its_enums_go_with_it():
    module = cf.Module("enum class Fleeting { only };")
    enum = module.types["Fleeting"]
    assert cf.Module("enum class Fleeting { only }; struct S {};").types["Fleeting"] is enum
    watched = weakref.ref(enum)
    del module, enum
    gc.collect()
    assert watched() is None
