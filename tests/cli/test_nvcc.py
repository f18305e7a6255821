"""`cuferry-nvcc` takes nvcc's place, and what it builds runs on the CPU by itself."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cuferry._compiler.nvcc import find_nvcc

PROJECT = Path(__file__).with_name("project")
EXAMPLE = Path(__file__).parents[2] / "examples/cmake"
RACE = Path(__file__).with_name("programs") / "broken/count_without_atomic.cu"
needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")


@pytest.fixture(autouse=True)
def on_the_path(tmp_path, monkeypatch):
    """Works in a folder with an awkward name, with the command as an installation would have it."""
    command = tmp_path / "bin/cuferry-nvcc"
    command.parent.mkdir()
    command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m cuferry_nvcc "$@"\n')
    command.chmod(0o755)
    monkeypatch.setenv("PATH", f"{command.parent}:{os.environ['PATH']}")
    (tmp_path / "my work").mkdir()
    monkeypatch.chdir(tmp_path / "my work")


def run(command, *more, status=0, cwd=None, **variables):
    done = subprocess.run(
        [*shlex.split(command), *more],
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def toolkit():
    return run("cuferry-nvcc --print-toolkit").stdout.strip()


def test_make_rebuilds_only_what_changed():
    shutil.copytree(PROJECT, ".", dirs_exist_ok=True)
    make = f"make NVCC=cuferry-nvcc CUDA_HOME={toolkit()}"
    run(make)
    assert run("./program").stdout == "4 7\n"

    Path("factor.h").write_text("#define FACTOR 10\n")
    compiled = [line for line in run(make).stdout.splitlines() if " -dc " in line]
    assert [line.split()[-1] for line in compiled] == ["scale.cu"]
    assert run("./program").stdout == "11 21\n"

    report = run(shlex.quote(f"{os.getcwd()}/program"), "too-many", status=1, cwd="/").stderr
    assert "my work/apply.cc:5: error: kernel `scale_each` reads 4 bytes just past" in report
    assert "apply.cc:10: note: launched here" in report

    # Many a Makefile names NVIDIA's own library, and links with g++.
    theirs = next(
        Path(os.path.realpath(f"{toolkit()}/libexec/nvcc")).parents[1].rglob("libcudart_static.a")
    )
    run("g++ main.o linked.o libkernels.a -o other -lcudart_static", f"-L{theirs.parent}")
    assert run("./other").stdout == "11 21\n"


@needs_cmake
def test_cmake_links_a_shared_library_of_separate_files():
    run("cmake -B build -DCMAKE_CUDA_COMPILER=cuferry-nvcc -DCMAKE_BUILD_TYPE=Debug", PROJECT)
    run("cmake --build build")
    assert run("build/program").stdout == "4 7\n"
    output = run("ctest --test-dir build --output-on-failure", status=8).stdout
    assert "1 tests failed out of 2" in output
    assert "apply.cc:10: note: launched here" in output
    assert "Building" not in run("cmake --build build").stdout


@needs_cmake
def test_the_example_passes_ctest():
    run("cmake -B build -DCMAKE_CUDA_COMPILER=cuferry-nvcc", EXAMPLE)
    run("cmake --build build")
    output = run("ctest --test-dir build --output-on-failure", CUFERRY_CHECK="strict").stdout
    assert re.search("100% tests passed.* out of 2", output)


def test_the_toolkit_has_its_files_under_targets_too():
    [target] = Path(toolkit(), "targets").iterdir()
    Path("count.cpp").write_text(
        "#include <cuda_runtime.h>\nint main() { int n; cudaGetDeviceCount(&n); return n + 2; }\n"
    )
    run("g++ count.cpp -lcudart", f"-I{target}/include", f"-L{target}/lib")
    run("./a.out", status=3)


def test_the_environment_chooses_how_strict_a_program_is():
    run("cuferry-nvcc -G -o race", RACE)
    assert "warning: kernel `count_odd`" in run("./race").stderr
    assert "error: kernel `count_odd`" in run("./race", CUFERRY_CHECK="strict", status=1).stderr
    assert run("./race", CUFERRY_CHECK="0").stderr == ""
    assert "0, 1 or strict" in run("./race", CUFERRY_CHECK="yes", status=2).stderr


def test_a_cpp20_programs_own_string_functions_stay_out_of_the_runtime():
    Path("text.cu").write_text(
        "#include <string>\n"
        'int main(int, char** words) { std::string text; text = words[0]; text.insert(0, "a");\n'
        "  void* p; cudaMalloc(&p, 4); cudaFree(p); return text[0] != 'a'; }\n"
    )
    run("cuferry-nvcc -std=c++20 -O0 text.cu -o text")
    assert run("timeout 60 ./text").stderr == ""


def test_unoptimised_code_may_copy_padding():
    Path("padded.cu").write_text(
        "struct State { int words[3]; float extra[2]; double wide; };\n"
        "__global__ void set(State* s) { for (int i = 0; i < 3; i++) s->words[i] = i; }\n"
        "__global__ void get(State* s) { State own = s[threadIdx.x]; s->wide = own.words[2]; }\n"
        "int main() { State *s, host; cudaMalloc(&s, sizeof host); set<<<1, 1>>>(s);\n"
        "  get<<<1, 1>>>(s); cudaMemcpy(&host, s, sizeof host, cudaMemcpyDefault);\n"
        "  cudaFree(s); return host.wide; }\n"
    )
    assert run("cuferry-nvcc -G padded.cu -run", CUFERRY_CHECK="strict", status=2).stderr == ""


def test_padding_may_be_passed_to_many_calls():
    Path("calls.cu").write_text(
        "struct Body { double mass; float x, y, z; };\n"
        "__device__ __noinline__ float pull(Body a, int k) { return a.mass * a.x + k; }\n"
        "__global__ void set(Body* b) { b->mass = 2, b->x = b->y = b->z = 1; }\n"
        "__global__ void get(Body* b, int n) { Body own = b[threadIdx.x]; float sum = 0;\n"
        "#pragma unroll 32\n  for (int k = 0; k < n; k++) sum += pull(own, k);\n  b->x = sum; }\n"
        "int main() { Body *b, host; cudaMalloc(&b, sizeof host); set<<<1, 1>>>(b);\n"
        "  get<<<1, 1>>>(b, 3); cudaMemcpy(&host, b, sizeof host, cudaMemcpyDefault);\n"
        "  cudaFree(b); return host.x; }\n"
    )
    assert run("cuferry-nvcc calls.cu -run", CUFERRY_CHECK="strict", status=9).stderr == ""


@pytest.mark.parametrize(
    ("options", "arch"),
    [("-arch sm_52", 750), ("--gpu-architecture=sm_86", 860), ("-arch=sm_120", 900), ("", 900)],
)
def test_any_architecture_becomes_one_that_the_modelled_gpu_runs(options, arch):
    Path("arch.cu").write_text("int arch = __CUDA_ARCH__, cpu = CUFERRY_CPU;\n")
    assert f"int arch = {arch}, cpu = 1;" in run(f"cuferry-nvcc -E arch.cu {options}").stdout


def test_options_come_from_a_file_and_the_program_is_run():
    Path("my headers").mkdir()
    Path("my headers/base.h").write_text("constexpr int base = 40;\n")
    Path("a b.cu").write_text(
        "#include <cuda_profiler_api.h>\nint started = cudaProfilerStart();\n"
        '#include "base.h"\n__global__ void show(int n) { printf("%d\\n", base + MORE + n); }\n'
        "int main(int n, char**) { show<<<1, 1>>>(n); cudaStreamSynchronize(0); return 9; }\n"
    )
    options = '-I"my headers" -DMORE=2\r\n--default-stream per-thread -include cstdio\r\n'
    Path("options").write_text(options, "utf-8-sig")
    done = run("cuferry-nvcc --options-file options 'a b.cu' -run -run-args x,y", status=9)
    assert done.stdout == "45\n"
    assert "my\\ headers/base.h" in run("cuferry-nvcc -optf=options -M 'a b.cu'").stdout


def test_zeros_that_plain_host_code_writes_to_its_managed_memory_count():
    Path("add.cu").write_text(
        "__global__ void add(int* sum) { *sum += 5; }\n"
        "void launch(int* sum) { add<<<1, 1>>>(sum); cudaDeviceSynchronize(); }\n"
    )
    Path("main.cpp").write_text(
        "#include <cuda_runtime.h>\nvoid launch(int*);\n"
        "int main() { int* sum; cudaMallocManaged(&sum, 4); *sum = FIRST; launch(sum);\n"
        "  int found = *sum; cudaFree(sum); return found; }\n"
    )
    run(f"g++ -c -DFIRST=0 -I{toolkit()}/include main.cpp")
    assert run("cuferry-nvcc main.o add.cu -run", CUFERRY_CHECK="strict", status=5).stderr == ""

    Path("main.cpp").write_text(Path("main.cpp").read_text().replace("*sum = FIRST;", ""))
    assert "[uninitialised]" in run("cuferry-nvcc main.cpp add.cu -run", status=5).stderr


def test_what_a_kernel_launches_is_part_of_its_work():
    Path("child.cu").write_text(
        "__global__ void child(int* x) { x[threadIdx.x] = 7; }\n"
        "__global__ void parent(int* x, int n) { child<<<1, n>>>(x); }\n"
        "int main(int n, char**) { int* x; cudaMallocHost(&x, 8); parent<<<1, 1>>>(x, n);\n"
        "  if (n == 1) cudaDeviceSynchronize();\n  n = *x; cudaFreeHost(x); return n; }\n"
    )
    run("cuferry-nvcc -rdc=true --default-stream per-thread child.cu -lcudadevrt")
    assert run("./a.out", status=7).stderr == ""
    assert "[missing-sync]" in run("./a.out early", status=1).stderr
    report = run("./a.out too many", status=1).stderr
    assert report.startswith("child.cu:1: error: kernel `child` writes 4 bytes just past")
    assert "child.cu:3: note: the kernel that led to it was launched here" in report


def test_a_kernel_with_a_very_long_symbol_is_called_by_its_name():
    Path("long.cu").write_text(
        "namespace outer { template <int...> __global__ void clear(int* x) { *x = 0; } }\n"
        f"int main() {{ outer::clear<{str([*range(300)])[1:-1]}><<<1, 1>>>(nullptr); }}\n"
    )
    assert "error: kernel `clear` writes" in run("cuferry-nvcc long.cu -run", status=1).stderr


def test_a_library_is_opened_and_closed_by_a_program_that_knows_no_cuda():
    Path("plugin.cu").write_text(
        "__device__ int calls;\n__global__ void count() { calls++; }\n"
        'extern "C" int call() { int n; count<<<1, 1>>>(); cudaMemcpyFromSymbol(&n, calls, 4);\n'
        "return n; }\n"
    )
    run("cuferry-nvcc -shared -Xcompiler -fPIC,-fno-gnu-unique plugin.cu -o plugin.so")
    script = (
        "import ctypes, _ctypes\nfor _ in range(2):\n plugin = ctypes.CDLL('./plugin.so')\n"
        " print(plugin.call(), plugin.call()); _ctypes.dlclose(plugin._handle)"
    )
    assert run(shlex.quote(sys.executable), "-c", script).stdout == "1 2\n1 2\n"


def test_a_closed_library_links_and_is_named_at_its_first_call():
    Path("blas.h").write_text('extern "C" int cublasMadeUp(int);\n')
    Path("closed.cu").write_text(
        '#include <cuda.h>\n#include <cstdio>\n#include "blas.h"\nint main(int n, char**) {\n'
        '  puts("before");\n  if (n == 1) cuInit(0);\n  return cublasMadeUp(n);\n}\n'
    )
    run("cuferry-nvcc closed.cu -lcuda -lcublas -o closed")
    done = run("./closed", status=1)
    assert done.stdout == "before\n"
    assert done.stderr.startswith("closed.cu:6: error: the program calls cuInit of CUDA's driver")
    assert "calls cublasMadeUp of cuBLAS" in run("./closed blas", status=1).stderr


def test_a_refused_file_gets_nvccs_message_with_advice_and_leaves_no_object():
    Path("old.cu").write_text("int main() { cudaThreadExit(); }\n")
    message = run("cuferry-nvcc -c old.cu", status=2).stderr
    assert "old.cu(1): error" in message
    assert "fix: `cudaThreadExit` is gone from CUDA 13. Call cudaDeviceReset." in message
    assert os.listdir() == ["old.cu"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a.cu -o", "-o needs a value"),
        ("a.cu -Xcompiler -O2,-static", "leave out -static"),
        ("-optf absent", "Cannot read the options file absent"),
        ("-c '$(touch made).cu'", "nvcc hands paths to a shell"),
    ],
)
def test_a_bad_command_gets_a_message(words, message):
    assert message in run(f"cuferry-nvcc {words}", status=1).stderr
    assert os.listdir() == []


def test_it_starts_without_numpy_and_has_nvccs_version():
    done = run("cuferry-nvcc --version", PYTHONPROFILEIMPORTTIME="1")
    assert done.stdout == run(shlex.quote(find_nvcc()), "--version").stdout
    assert "cuferry._cli.nvcc" in done.stderr
    assert "numpy" not in done.stderr


def test_a_sanitizer_that_the_build_asks_for_is_left_out():
    run("cuferry-nvcc -Xcompiler -fsanitize=address -o program", RACE)
    assert "[race]" in run("./program", status=1, CUFERRY_CHECK="strict").stderr
