"""What other libraries leave in a process or a source: their NVRTC, and their headers."""

import subprocess

import pytest
from module.support import raises, run_python

import cuferry as cf

pytestmark = pytest.mark.usefixtures("empty_cache")

COMPILE = """
import ctypes, sys
ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
import cuferry as cf
from cuferry._compiler import nvrtc, nvrtc_library
if sys.argv[2] == "missing":
    nvrtc_library._installed = lambda: None
print(cf.Module("__global__ void k(int n) {}").k.signature, nvrtc.version())
"""


@pytest.fixture
def nvrtc_12(tmp_path):
    """A stand-in that can only tell its version."""
    (tmp_path / "old.c").write_text(
        "int nvrtcVersion(int* a, int* b) { *a = 12; *b = 8; return 0; }"
    )
    command = ["gcc", "-shared", "-fPIC", "-Wl,-soname,libnvrtc.so.12", "-o", "libnvrtc.so.12"]
    subprocess.run([*command, "old.c"], cwd=tmp_path, check=True)
    return tmp_path / "libnvrtc.so.12"


def test_our_nvrtc_is_used_beside_an_older_one_that_is_loaded(nvrtc_12):
    done = run_python("-c", COMPILE, nvrtc_12, "installed")
    assert done.stdout.startswith("k(int n) 13."), done.stderr


def test_an_older_nvrtc_alone_is_an_error_that_names_both(nvrtc_12):
    done = run_python("-c", COMPILE, nvrtc_12, "missing")
    assert f"needs NVRTC 13, and found only NVRTC 12.8, {nvrtc_12}" in done.stderr


@pytest.mark.parametrize("choice", ["auto", "nvrtc"])
@pytest.mark.parametrize(
    ("header", "words"),
    [
        ("cupy/complex.cuh", ["CuPy", "<cuda/std/complex>"]),
        ("pycuda-complex.hpp", ["PyCUDA", "<cuda/std/complex>"]),
        ("torch/extension.h", ["PyTorch", "pointers"]),
    ],
)
def test_another_library_s_header_gets_advice_that_fits(choice, header, words):
    with raises(cf.CompileError, header, *words) as caught:
        cf.Module(f"#include <{header}>", compiler=choice)
    assert "your own" not in str(caught.value)
    assert "need nvcc" not in str(caught.value)
