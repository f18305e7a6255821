"""The signature that is checked is the one that runs, whichever macros choose its types."""

import numpy as np
import pytest
from module.support import fetch, raises

import cuferry as cf

CHOICE = "#if {condition}\ntypedef float T;\n#else\ntypedef {other} T;\n#endif\n"
USES = """
struct Box { char tag; T value; };
__device__ T last;
extern "C" __global__ void put(T* out, T value, Box box) {
    out[0] = value;
    out[1] = last = box.value;
}
"""


def source(condition, other="double"):
    return CHOICE.format(condition=condition, other=other) + USES


def assert_runs_with(module, dtype):
    out = cf.zeros(2, dtype)
    module.put[1, 1](out, 1.5, {"value": 2.5})
    assert (fetch(out), module.globals["last"]) == ([1.5, 2.5], 2.5)
    with raises(cf.ArgumentError, "out"):
        module.put[1, 1](cf.zeros(2, np.float32 if dtype is np.float64 else np.float64), 1, {})


def test_the_macro_of_nvrtc(device):
    assert_runs_with(cf.Module(source("defined(__CUDACC_RTC__)")), np.float32)


@pytest.mark.parametrize("check", [False, True])
def test_the_macro_of_the_cpu(device, check):
    module = cf.Module(source("defined(CUFERRY_CPU)"), check=check)
    assert_runs_with(module, np.float32 if device == "cpu" else np.float64)


@pytest.mark.parametrize("check", [False, True])
def test_the_macro_of_checks(device, check):
    module = cf.Module(source("defined(CUFERRY_CHECK)"), check=check)
    assert_runs_with(module, np.float32 if check else np.float64)


def test_the_macro_of_debug_builds(device):
    assert_runs_with(cf.Module(source("defined(__CUDACC_DEBUG__)")), np.float64)


@pytest.mark.parametrize(
    "options", [["--pre-include=single.h"], ["-include", "single.h"], ["--pre-include", "{path}"]]
)
def test_a_header_that_an_option_includes(device, tmp_path, options):
    header = tmp_path / "single.h"
    options = [option.format(path=header) for option in options]
    for value, dtype in [(1, np.float32), (0, np.float64)]:
        header.write_text(f"#define SINGLE {value}")
        assert_runs_with(cf.Module(source("SINGLE"), options=options, include_dirs=tmp_path), dtype)


def test_a_type_that_is_asked_for_later():
    text = source("defined(CUFERRY_CPU)") + "template <int N> struct Many { T items[N]; };"
    assert cf.zeros(1, cf.Module(text).types["Many<3>"])["items"].download().dtype == np.float32


def test_a_branch_for_the_cpu_need_not_say_device():
    module = cf.Module("""
        #ifdef CUFERRY_CPU
        int on_host() { return 7; }
        #endif
        __global__ void put(int* out) {
        #ifdef CUFERRY_CPU
            out[0] = on_host();
        #endif
        #ifdef __CUDACC_RTC__
            asm("mov.u32 %0, 8;" : "=r"(out[1]));
        #else
            out[1] = 8;
        #endif
        }""")
    out = cf.zeros(2, np.int32)
    module.put[1, 1](out)
    assert fetch(out) == [7, 8]


def test_a_branch_that_is_no_device_code_gives_way_with_a_warning():
    source = """
        __global__ void put(int* out) {
        #ifdef CUFERRY_CPU
            try { *out = 1; } catch (...) {}
        #else
            *out = 2;
        #endif
        }"""
    with pytest.warns(UserWarning, match="branch for CUFERRY_CPU"):
        module = cf.Module(source)
    out = cf.zeros(1, np.int32)
    module.put[1, 1](out)
    assert fetch(out) == [2]


def test_the_macros_of_the_hosts_compiler_mean_nothing(device):
    assert_runs_with(cf.Module(source("defined(__GNUC__)")), np.float64)
