"""`cuferry check` reports each broken program at its line, and leaves correct ones alone.

A broken program marks its mistake with `// error: kind`, and has a repaired twin of the same name
among the correct ones. Its `// says:` lines are words of the report, and its twin's `// prints:`
lines are the output.
"""

import codecs
import json
import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cuferry._cli.main import main
from cuferry._compiler.nvcc import find_nvcc

PROGRAMS = Path(__file__).with_name("programs")
BROKEN = sorted((PROGRAMS / "broken").glob("*.cu"))
CORRECT = sorted((PROGRAMS / "correct").glob("*.cu"))


@pytest.fixture
def check(capfd, monkeypatch, tmp_path):
    """Runs the command in a fresh directory, and gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(["check", *map(str, arguments)])
        return status, *capfd.readouterr()

    return run


def can_share_a_file(path):
    """Other headers, macros, and variables on the device would affect the other programs."""
    alone = (
        r"(?m)^#(?!include <(cstdio|vector)>|pragma unroll)|^__(device|constant|managed)__[^(]*[;=]"
    )
    text = path.read_text()
    return "int main() {" in text and not re.search(alone, text)


@pytest.fixture(scope="module")
def shared_program(tmp_path_factory):
    """Most of a small program's compile goes to CUDA's headers, so these share one."""
    folder, parts, calls = tmp_path_factory.mktemp("programs"), [], []
    for number, path in enumerate(filter(can_share_a_file, BROKEN + CORRECT)):
        body = re.sub("#include.*", "", path.read_text()).rstrip().removesuffix("}")
        parts.append(f'namespace p{number} {{\n#line 1 "{path}"\n{body} return 0; }} }}\n')
        calls.append(f'if (!strcmp(words[1], "{path}")) return p{number}::main();\n')
    (folder / "all.cu").write_text(
        f"#include <cstdio>\n#include <vector>\n{''.join(parts)}"
        f'#line 1 "<generated>"\nint main(int, char** words) {{ {"".join(calls)} abort(); }}\n'
    )
    command = [sys.executable, "-m", "cuferry_nvcc", "--extended-lambda", "all.cu", "-o", "all"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "all"


@pytest.fixture
def strictly(check, request):
    def run(path):
        if not can_share_a_file(path):
            return check(path, "--strict")
        command = [request.getfixturevalue("shared_program"), path]
        environment = os.environ | {"CUFERRY_CHECK": "strict"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        return done.returncode, done.stdout, done.stderr

    return run


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def behaviour(path):
    """The status and output that a correct program declares."""
    text = path.read_text()
    status = re.search(r"// status: (\d+)", text)
    return int(status[1]) if status else 0, "".join(re.findall(r"// prints: (.*\n)", text))


def mistake(path):
    lines = enumerate(path.read_text().splitlines(), 1)
    [found] = ((number, line.split()[-1]) for number, line in lines if "// error:" in line)
    return found


@pytest.mark.parametrize("path", BROKEN, ids=lambda path: path.stem)
def test_a_mistake_is_reported_at_its_line(strictly, path):
    line, kind = mistake(path)
    status, _, report = strictly(path)
    assert status == 1
    assert re.match(rf"{re.escape(str(path))}:{line}: error: .* \[{kind}\]\n", report)
    assert "\n  fix: " in report
    for words in re.findall("// says: (.*)", path.read_text()):
        assert words in report
    assert PROGRAMS / "correct" / path.name in CORRECT


@pytest.mark.parametrize("path", CORRECT, ids=lambda path: path.stem)
def test_a_correct_program_runs_in_silence(strictly, path):
    assert strictly(path) == (*behaviour(path), "")


def on_gpu(path):
    managed = re.search("(?i)managed|universal", path.read_text())
    return pytest.param(path, id=path.stem, marks=[pytest.mark.managed] if managed else [])


@pytest.mark.gpu
@pytest.mark.parametrize("path", list(map(on_gpu, CORRECT)))
def test_a_correct_program_prints_the_same_on_a_gpu(path, tmp_path):
    # A toolkit's nvcc knows where its libraries are, and a wheel's does not.
    nvcc, program = shutil.which("nvcc") or find_nvcc(), tmp_path / "program"
    options = ["-std=c++17", "-arch=native", "--extended-lambda", "-w"]
    libraries = f"-L{Path(nvcc).parents[1] / 'lib'}"
    subprocess.run([nvcc, *options, libraries, path, "-o", program], check=True)
    result = subprocess.run([program], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == behaviour(path)


def test_a_report_says_where_the_memory_came_from(check):
    path = PROGRAMS / "broken/freed_by_a_copy.cu"
    notes = re.findall(r":(\d+): note: (.*)", check(path)[2])
    lines = path.read_text().splitlines()
    assert [(re.search(r"<<<|cuda\w+", lines[int(n) - 1])[0], note) for n, note in notes] == [
        ("<<<", "launched here; the mistake is in block (0, 0, 0), thread (0, 0, 0)"),
        ("cudaMalloc", "the memory was allocated here"),
        ("cudaFree", "it was freed here"),
    ]


@pytest.mark.parametrize("folder", ["broken", "correct"])
def test_files_as_people_save_them(check, folder):
    original = PROGRAMS / folder / "shallow_copy.cu"
    text = original.read_bytes().replace(b"\n", b" // d\xe9j\xe0\r\n", 1).replace(b";\n", b";\r\n")
    path = Path("my programs, 2/caf\u00e9 $(x).cu")
    path.parent.mkdir()
    path.write_bytes(codecs.BOM_UTF8 + text)
    status, output, report = check(path)
    if folder == "correct":
        assert (status, output, report) == (0, "6\n", "")
    else:
        assert report.startswith(f"{path}:{mistake(original)[0]}: error: ")


def test_several_files_with_headers_macros_and_arguments(check):
    write("include/table.cuh", "__constant__ int table[SIZE];\nvoid first(int), second(int);\n")
    for name, index in ("first", 0), ("second", 1):
        write(
            f"{name}.cu",
            f'#include "table.cuh"\nstatic __global__ void show() {{ printf("%d ", table[0]); }}\n'
            f"void {name}(int n) {{ cudaMemcpyToSymbol(table, &n, 4, 4 * {index});\n"
            "show<<<1, 1>>>(); }",
        )
    write("number.c", "#include <stdlib.h>\nint number(char* new) { return atoi(new); }")
    write(
        "main.cpp",
        '#include <cuda_runtime.h>\nvoid first(int), second(int);\nextern "C" int number(char*);\n'
        "int main(int count, char** words) {\n"
        "  first(number(words[1])); second(1); cudaDeviceSynchronize(); return count; }",
    )
    files = ["main.cpp", "first.cu", "second.cu", "number.c"]
    assert check(*files, "-I", "include", "-DSIZE=2", "--", "7", "-I", "--") == (4, "7 0 ", "")


def test_files_share_a_variable_that_one_declares_extern(check):
    write("a.cu", "extern __device__ int shared[2];\n__global__ void set(int i) { shared[i] = 5; }")
    write(
        "b.cu",
        "extern __device__ int shared[2];\n__device__ int shared[2];\n__global__ void set(int);\n"
        "int main() { int two[2]; set<<<1, 1>>>(1); cudaMemcpyFromSymbol(two, shared, 8);\n"
        "return two[1]; }",
    )
    assert check("a.cu", "b.cu") == (5, "", "")


def test_libraries_objects_and_other_suffixes(check):
    write("lib, $x/five.c", "int five(void) { return 5; }")
    write("six.c", "int six(void) { return 6; }")
    subprocess.run(["gcc", "-shared", "-o", "libfive.so", "five.c"], cwd="lib, $x", check=True)
    subprocess.run(["gcc", "-c", "six.c"], check=True)
    write(
        "main.cc",
        '#include <omp.h>\nextern "C" { int five(), six(); }\n__global__ void k() {}\n'
        "int main() { int threads = 0; k<<<1, 1>>>();\n#pragma omp parallel num_threads(3)\n"
        "#pragma omp atomic\nthreads++;\nreturn five() * six() + threads; }",
    )
    assert check("-x", "cu", "main.cc", "six.o", "-Llib, $x", "-lfive", "-lcublas") == (33, "", "")


def test_only_a_changed_file_is_compiled_again(check, monkeypatch):
    write("include/number.h", "#define NUMBER 1")
    write("a.cpp", '#include "number.h"\nint number() { return NUMBER; }')
    write("b.cpp", "int number();\nint main() { return number(); }")
    assert check("a.cpp", "b.cpp", "-Iinclude")[0] == 1
    commands, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda c, **k: commands.append(c) or run(c, **k))
    for number, header in enumerate(["include/number.h", "number.h"], 2):
        write(header, f"#define NUMBER {number}")
        assert check("a.cpp", "b.cpp", "-Iinclude")[0] == number
    assert sum("-c" in command for command in commands) == 2


@pytest.mark.parametrize(
    "name", ["shift_in_place", "largest_never_set", "deep_recursion", "copy_on_another_stream"]
)
def test_the_newer_kinds_are_warnings_unless_strict(check, name):
    path = PROGRAMS / f"broken/{name}.cu"
    line, kind = mistake(path)
    status, output, report = check(path)
    assert (status, output.count("\n")) == (0, 1)
    assert re.findall(r":(\d+): warning: .* \[(.*)\]", report) == [(str(line), kind)]


def test_reports_are_written_as_sarif(check):
    source = (
        "__global__ void k(int* p) {\n  p[1] = p[0];\n  p[2] = 0; }\n"
        "int main() { int* p; cudaMalloc(&p, 8);\n  k<<<1, 1>>>(p); }"
    )
    assert check(write("my code/two.cu", source), "--sarif", "out.sarif")[0] == 1
    log = json.loads(Path("out.sarif").read_text())

    def line_of(location):
        assert location["physicalLocation"]["artifactLocation"]["uri"] == "my%20code/two.cu"
        return location["physicalLocation"]["region"]["startLine"]

    assert log["version"] == "2.1.0"
    assert [
        (each["ruleId"], each["level"], *map(line_of, each["locations"] + each["relatedLocations"]))
        for each in log["runs"][0]["results"]
    ] == [("uninitialised", "warning", 2, 5, 4), ("out-of-bounds", "error", 3, 5, 4)]


def test_an_index_that_overflowed_is_named(check):
    source = (
        "__global__ void k(char* image, int row, int width) { image[row * width] = 0; }\n"
        "int main() { char* p; cudaMalloc(&p, 64); k<<<1, 1>>>(p, 50000, 50000); }"
    )
    assert "overflowed `int`" in check(write("wide.cu", source))[2]


def test_a_containers_index_is_checked_on_the_host(check):
    source = (
        "#include <cuferry/containers.h>\nint main(int n, char**) {\n"
        "  int four[4] = {}; cf::span<int> two{four, 2};\n  return two[n + 1]; }"
    )
    status, _, report = check(write("x.cpp", source))
    assert status == 1
    assert report.startswith("x.cpp:4: error: index 2 is outside a container of size 2 [out-of")


def test_a_struct_returned_into_device_memory_is_found(check):
    source = (
        "__attribute__((noinline)) float3 make(int n) { return {1.f * n, 2, 3}; }\n"
        "int main(int n, char**) { float3* p; cudaMalloc(&p, 120);\n  p[n] = make(n); }"
    )
    assert check(write("x.cu", source))[2].startswith("x.cu:3: error: the host writes 12 bytes")


def test_a_relative_cpath_is_searched_from_the_working_folder(check, monkeypatch):
    monkeypatch.setenv("CPATH", "headers")
    source = Path(write("main.cu", "#include <status.h>\nint main() { return STATUS; }")).resolve()
    for status in 3, 4:
        write(f"{source.parent}/{status}/headers/status.h", f"#define STATUS {status}")
        monkeypatch.chdir(source.parent / str(status))
        assert check(str(source))[0] == status


def test_a_mistake_in_a_header_names_the_header_and_the_caller(check):
    write("get.cuh", "__device__ int get(int* p) {\n    return p[9];\n}\n")
    write(
        "main.cu",
        '#include "get.cuh"\n__global__ void k(int* p) { *p = get(p); }\n'
        "int main() { int* p; cudaMalloc(&p, 4); k<<<1, 1>>>(p); }",
    )
    report = check("main.cu")[2]
    assert report.startswith("get.cuh:2: error: kernel `k` reads 4 bytes at offset 36, past")
    assert "main.cu:2: note: called from here" in report


def test_leaks_and_lost_output_are_warnings(check):
    source = (
        '__global__ void hello() { printf("hello"); }\n'
        "int main() { void* p;\n  for (int i = 0; i < 3; i++) cudaMalloc(&p, 100);\n"
        "  hello<<<1, 1>>>(); return 7; }"
    )
    status, output, report = check(write("leak.cu", source))
    assert (status, output) == (7, "")
    assert "leak.cu:3: warning: 300 bytes of device memory in 3 allocations are never" in report
    assert re.search(r"leak.cu:4: warning: .*`hello`.* \[lost-output\]", report)


def test_the_host_overflowing_its_own_stack_is_explained(check, request):
    # NVRTC lifts this process's limit, which the program would inherit.
    limits = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, limits[1]))
    request.addfinalizer(lambda: resource.setrlimit(resource.RLIMIT_STACK, limits))
    source = "int main(int n, char**) {\n volatile char big[1 << 30]; big[n] = 1; return big[1]; }"
    status, _, report = check(write("big.cu", source))
    assert status == 1
    assert re.match(r"big.cu:1: error: the host needs more than .* \[stack-overflow\]", report)


@pytest.mark.parametrize(
    ("device_code", "words"),
    [
        ("*out = A().f();", "__host__ function"),
        ("std::vector<int> v(3); *out = v[0];", "cf.upload"),
        ("cuda::std::complex<long double> z(*out); *out = (z * z).real();", "Use `double`"),
    ],
)
def test_what_nvcc_refuses_is_refused_with_the_line(check, device_code, words):
    includes = (
        "#include <vector>\n#include <cuda/std/complex>\n" if "std" in device_code else "\n\n"
    )
    source = (
        f"{includes}struct A {{ int f() {{ return 1; }} }};\n"
        f"__global__ void k(int* out) {{ {device_code} }}\nint main() {{}}"
    )
    status, _, message = check(write("bad.cu", source))
    assert status == 2
    assert words in message
    assert "bad.cu(4)" in message or "long double" in device_code


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "is not a file"),
        ("int main() { return missing; }", "x.cu(1)"),
        ("__global__ void k() {}", "has no `main`"),
        ("int other();\nint main() { return other(); }", "No file defines other()"),
        ("int main() { cudaThreadSynchronize(); }", "Call cudaDeviceSynchronize"),
        ("int main() { return cudaDeviceProp().clockRate; }", "for cudaDevAttrClockRate"),
        ("int main() { cudaMemPrefetchAsync(nullptr, 4, 0); }", "take a cudaMemLocation"),
        ("#include <cutensor_absent.h>", "pip install cutensor"),
        ("__global__ void k() { cudaDeviceSynchronize(); }", "into cudaStreamTailLaunch"),
        ("__global__ void k(int* x) { *x = __ballot(*x); }", "with __ballot_sync"),
        ("__device__ double atomicAdd(double*, double) { return 0; }", "Delete the program's own"),
        (
            "#include <thrust/functional.h>\nstruct F : thrust::unary_function<int, int> {};",
            "Drop that base class",
        ),
        ("#include <helper_cuda.h>", "part of NVIDIA's cuda-samples"),
    ],
)
def test_a_program_that_cannot_be_built_gets_a_message(check, source, words):
    status, _, message = check(write("x.cu", source) if source else "x.cu")
    assert status == 2
    assert message.startswith("cuferry: ")
    assert words in message


def test_files_that_are_given_wrongly_get_advice(check):
    kernel = write("kernel.cu", "__global__ void step(int*) {}")
    text = '#include <cuda_runtime.h>\n#include "kernel.cu"\nint main() { step<<<1, 1>>>(0); }'
    assert "pass -x cu" in check(write("main.cpp", text))[2]
    assert "Several files define step(int*). Leave out" in check("-x", "cu", "main.cpp", kernel)[2]
