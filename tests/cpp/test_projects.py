"""The CMake package, with the example as its user, and the benchmarks."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def cmake_dir(tmp_path, monkeypatch):
    """Also puts the commands on the PATH, as an installation would."""
    (tmp_path / "bin").mkdir()
    for name in ("cuferry", "cuferry-nvcc"):
        script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m {name.replace("-", "_")} "$@"\n'
        (tmp_path / "bin" / name).write_text(script)
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    return output_of("cuferry", "info", "--cmake-dir").removesuffix("\n")


@needs_cmake
def test_the_example_builds_and_follows_its_header(device, cmake_dir, tmp_path, monkeypatch):
    if device == "cuda" and not shutil.which("nvcc"):
        pytest.skip("needs a CUDA toolkit")
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/cpp", tmp_path / "my work"))
    monkeypatch.setenv("CUFERRY_CHECK", "strict")
    compiler = "cuferry-nvcc" if device == "cpu" else "nvcc"
    header = Path("mesh.h")
    for_debugging = "double total;\n#ifndef NDEBUG\nint visits;\n#endif\n"
    header.write_text(header.read_text().replace("double total;", for_debugging))
    options = [f"-DCMAKE_CUDA_COMPILER={compiler}", "-DCMAKE_BUILD_TYPE=Release"]
    output_of("cmake", "-Bbuild", f"-Dcuferry_DIR={cmake_dir}", *options)
    output_of("cmake", "--build", "build")
    assert output_of("build/mesh").endswith(", 0 cells wrong\n")
    assert "Generating" not in output_of("cmake", "--build", "build")

    header.write_text(header.read_text().replace("double total;", "double total, *more;"))
    again = subprocess.run(["cmake", "--build", "build"], capture_output=True, text=True)
    assert "`Cell.more` is a pointer with no length" in again.stdout + again.stderr


@needs_cmake
def test_the_headers_are_installed_and_found_with_no_python(cmake_dir, tmp_path):
    output_of("cmake", "-S", cmake_dir, "-B", tmp_path / "build")
    output_of("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "prefix")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(user NONE)\nfind_package(cuferry REQUIRED)\n"
        "get_target_property(folder cuferry::cuferry INTERFACE_INCLUDE_DIRECTORIES)\n"
        'message(STATUS "headers: ${folder}")\n'
    )
    output = output_of("cmake", "-Buser", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix", cwd=tmp_path)
    headers = tmp_path / "prefix/share/cuferry/include"
    assert f"headers: {headers}\n" in output
    assert (headers / "cuferry/internal/pipeline.h").is_file()


@pytest.mark.large
def test_the_benchmarks_verify_and_report(device):
    arguments = ["--json", "--rows", "5000", "--only", "cpp", "cpp_host"]
    report = json.loads(output_of(sys.executable, "-m", "benchmarks", *arguments, cwd=ROOT))
    peers = {figure["peer"] for figure in report["families"]["cpp"]["figures"]}
    assert peers == {"one thread", "threads and pinned buffers", "pinned copy"}
    assert report["families"]["cpp_host"]["figures"]
