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


def test_a_branch_that_one_compiler_cannot_read_is_no_obstacle():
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


@pytest.mark.parametrize("other", ["double", "int"])
@pytest.mark.parametrize(
    "use",
    [
        "__global__ void put(T value) {}",
        'extern "C" __global__ void put(int n, const T* const* rows) {}',
        "__global__ void put(cf::span<T> values) {}",
        "__device__ T put;",
    ],
)
def test_types_that_only_the_host_compiler_would_choose_are_refused(use, other):
    with raises(cf.CompileError, "put", "other types"):
        cf.Module(CHOICE.format(condition="defined(__GNUC__)", other=other) + use)


@pytest.mark.parametrize(
    "members",
    [
        ("float a; float b;", "float b; float a;"),
        ("float a;", "int a;"),
        ("float a[2];", "int a[2];"),
        ("struct { float* a; } inner; S* next;", "struct { double* a; } inner; S* next;"),
    ],
)
def test_members_that_only_the_host_compiler_would_choose_are_refused(members):
    struct = "struct S {{\n#ifdef __GNUC__\n{}\n#else\n{}\n#endif\n}};".format(*members)
    with raises(cf.CompileError, "put", "other types"):
        cf.Module(struct + "__global__ void put(const S* rows) {}")


def test_members_that_cannot_be_compared_are_no_obstacle():
    module = cf.Module("""
        struct Base { int hidden; };
        class Odd : public Base { int secret; public: float hidden; int bits : 3; int& other; };
        struct Twice : Base { double hidden; union { int i; float f; }; };
        __global__ void put(Odd* odd, Twice* twice, int* out) { *out = 1; }""")
    out = cf.zeros(1, np.int32)
    module.put[1, 1](None, None, out)
    assert fetch(out) == [1]
