"""The C++ library's cases, which are in programs/, on the CPU under `strict` and on a GPU."""

import functools
import os
import re
import subprocess
from pathlib import Path

import pytest
from cpp import random_structs

from cuferry._cli.main import main

PROGRAMS = Path(__file__).with_name("programs")
CASES = [
    name
    for path in sorted(PROGRAMS.glob("*_cases.cuh"))
    for name in re.findall(r"(?m)^CASE\((\w+)\)", path.read_text())
]
# The kind of memory does not matter to these, and some are slow.
ON_DEVICE_ONLY = re.compile("million|long_chain|any_order|failed_allocation")
WARNINGS = ["-Xcompiler=-Wall,-Wextra,-Werror", "-Werror=all-warnings"]


def build(compiler, folder, *options, seed=1):
    described = random_structs.write(folder, seed)
    output = folder / "random.ferry.h"
    assert main(["generate", str(folder / "random.h"), "-o", str(output), *described]) == 0
    command = [*compiler, *options, *WARNINGS, "--extended-lambda", "-I", folder]
    command += ["-Xptxas=-suppress-stack-size-warning"]  # the random cases recurse
    subprocess.run([*command, PROGRAMS / "main.cu", "-o", folder / "cases"], check=True)
    return folder / "cases"


def run(program, memory, case):
    # The checks make a million nodes take ten seconds, and see nothing that fewer do not show.
    environment = os.environ | {"CUFERRY_CHECK": "0" if "million" in case else "strict"}
    command = [program, memory, case]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (0, "passed\n", "")


@pytest.fixture(scope="module")
def program_for(compilers, tmp_path_factory):
    @functools.cache
    def program(device):
        options = ["-std=c++17", *(["-O2", "-arch=native"] if device == "cuda" else [])]
        return build(compilers[device], tmp_path_factory.mktemp(device), *options)

    return program


@pytest.mark.parametrize("case", CASES)
def test_a_case(program_for, device, memory, case):
    if memory != "device" and ON_DEVICE_ONLY.search(case):
        pytest.skip("device memory is enough")
    run(program_for(device), memory, case)


def test_two_files_share_one_compiled_library(compilers, device, tmp_path):
    files = [PROGRAMS / "first_file.cu", PROGRAMS / "second_file.cu"]
    options = ["-std=c++20", "-arch=native", "-O0", "-DCUFERRY_SEPARATE", *WARNINGS]
    subprocess.run([*compilers[device], *options, *files, "-o", tmp_path / "two"], check=True)
    environment = os.environ | {"CUFERRY_CHECK": "strict"}
    assert (
        subprocess.check_output(tmp_path / "two", env=environment, text=True, timeout=300)
        == "9\n18\n"
    )


@pytest.mark.large
@pytest.mark.parametrize("seed", [2, 3, 4])
def test_other_random_structs(compilers, device, tmp_path, monkeypatch, seed):
    monkeypatch.setenv("CUFERRY_TEST_GRAPHS", "300")
    program = build(compilers[device], tmp_path, "-arch=native", seed=seed)
    run(program, "device", "random_graphs_survive_a_round_trip")


@pytest.mark.large
def test_nvidias_nvcc_builds_the_cases_as_cpp20(compilers, tmp_path):
    assert build(compilers["cuda"], tmp_path, "-std=c++20", "-O3").exists()
