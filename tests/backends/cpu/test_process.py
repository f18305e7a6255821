"""The CPU back end as a guest in a process: threads, forks, limits and signals."""

import gc
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from module.support import run_python

import cuferry as cf

HERE = Path(__file__).parent


def scenario(name):
    return run_python(HERE / "scenarios.py", name)


def test_python_threads_launch_and_fail_independently():
    module = cf.Module.from_file(HERE / "mistakes.cu")

    def work(number):
        values = cf.zeros(4096 - number % 2, np.int32)
        try:
            module.fill[64, 64](values)
        except cf.KernelError as error:
            return "block (63, 0, 0), thread (63, 0, 0)" in str(error)
        return number % 2 == 0 and (values.download() == 7).all()

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(24)))


def test_a_collected_module_gives_back_its_variables():
    def size():
        gc.collect()
        cf.trim()
        return int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGESIZE")

    source = "__device__ char large[256 << 20]; __global__ void touch() { large[5] = 1; }"
    cf.Module(source).touch[1, 1]()
    before = size()
    for _ in range(4):
        cf.Module(source).touch[1, 1]()
    assert size() - before < 256 << 20


def test_modules_of_one_source_have_their_own_globals():
    modules = [cf.Module("__device__ int number;") for _ in range(9)]
    for number, module in enumerate(modules):
        module.globals["number"] = number
    assert [module.globals["number"] for module in modules] == list(range(9))


def test_a_forked_child_launches():
    assert scenario("fork").stdout == "0 True\n"


def test_it_works_under_an_address_space_cap():
    refusal, result = scenario("address_space_cap").stdout.splitlines()
    free = re.search(
        r"1,073,741,\d+ bytes of device memory on cpu: ([\d,]+) bytes are free", refusal
    )
    assert int(free[1].replace(",", "")) <= 400 << 20
    assert result == "True 127"


@pytest.mark.parametrize("limit", [1, 2])
def test_the_number_of_threads_can_be_limited(monkeypatch, limit):
    monkeypatch.setenv("CUFERRY_THREADS", str(limit))
    assert int(scenario("threads_used").stdout) == min(limit, len(os.sched_getaffinity(0)))


@pytest.mark.parametrize("how", ["computing", "polling"])
def test_ctrl_c_stops_a_kernel_that_loops(how):
    assert scenario(f"interrupt_{how}").stdout == "stopped True\n"


def test_other_signal_handlers_still_see_other_crashes():
    result = scenario("crash_outside_a_kernel")
    assert (result.stdout, result.returncode) == ("caught\n", -signal.SIGSEGV)
    assert result.stderr.count("Fatal Python error") == 1
