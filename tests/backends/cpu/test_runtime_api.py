"""The runtime API that whole programs get with no GPU.

Each program in `runtime_api/` holds many scenarios, so that it is built only once. A scenario
checks its own results, and its comments say what must be reported, if anything:

    // error: KIND      at this line
    // warning: KIND    the same, and an error only under --strict
    // advice: KIND     a warning even then
    // launch: KIND     a warning in the kernel that this line launches
    // note: TEXT       of this line
    // says: TEXT       anywhere in the report
"""

import ctypes
import itertools
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cuda.pathfinder import load_nvidia_dynamic_lib

import cuferry._backends.cpu
from cuferry._cli.main import main

FOLDER = Path(__file__).with_name("runtime_api")


def scenarios():
    for path in sorted(FOLDER.glob("*.cu")):
        text = path.read_text()
        for found in re.finditer(r"(?ms)^SCENARIO\((\w+)\) \{$.*?^\}$", text):
            lines = enumerate(found[0].splitlines(), text.count("\n", 0, found.start()) + 1)
            marks = [
                (n, *mark) for n, line in lines for mark in re.findall(r"// (\w+): (.*)", line)
            ]
            yield path, found[1], marks, found[0]


def options_of(path):
    return re.findall(r"// option: (.*)", path.read_text())


@pytest.fixture
def check(capfd):
    def run(path, scenario, *options):
        status = main(["check", str(path), *options_of(path), *options, "--", scenario])
        return status, *capfd.readouterr()

    return run


CORRECT = [pytest.param(path, name, id=name) for path, name, marks, _ in scenarios() if not marks]
BROKEN = [pytest.param(path, name, marks, id=name) for path, name, marks, _ in scenarios() if marks]


@pytest.mark.parametrize(("path", "name"), CORRECT)
def test_a_correct_scenario_runs_in_silence(check, path, name):
    assert check(path, name, "--strict") == (0, "", "")


@pytest.mark.parametrize(("path", "name", "marks"), BROKEN)
def test_a_mistake_is_reported(check, path, name, marks):
    status, output, report = check(path, name)
    [(place, severity, kind)] = re.findall(r"(?m)^(.*): (error|warning): .* \[(.*)\]$", report)
    assert (status, output) == (int(severity == "error"), "")
    for line, mark, text in marks:
        here = f"{path.name}:{line}"
        if mark == "says":
            assert text in report
        elif mark == "note":
            assert f"{here}: note: {text}" in report
        else:
            assert (severity, kind) == ("error" if mark == "error" else "warning", text)
            assert f"{here}: note: launched" in report if mark == "launch" else place.endswith(here)


def test_strict_makes_a_stream_race_an_error(check):
    status, _, report = check(FOLDER / "ordering.cu", "two_streams_share_one_element", "--strict")
    assert status == 1
    assert re.match(r".*: error: .* \[stream-race\]\n", report)


def test_errors_have_the_names_and_texts_of_nvidias_runtime():
    ours = ctypes.CDLL(str(Path(cuferry._backends.cpu.__file__).with_name("libcuferry_runtime.so")))
    theirs = ctypes.CDLL(load_nvidia_dynamic_lib("cudart").abs_path)
    for library in ours, theirs:
        library.cudaGetErrorName.restype = library.cudaGetErrorString.restype = ctypes.c_char_p
    # Those of CUDA 13.0, which later versions keep.
    for code in [
        *range(10),
        13,
        21,
        26,
        27,
        98,
        101,
        400,
        600,
        700,
        720,
        800,
        *range(900, 912),
        54321,
    ]:
        assert ours.cudaGetErrorName(code) == theirs.cudaGetErrorName(code)
        assert ours.cudaGetErrorString(code) == theirs.cudaGetErrorString(code)


def sampled(texels, points, mode, linear, normalised):
    """By the formulas of the programming guide. Both have x first."""
    if not normalised and mode != "constant":
        mode = "edge"
    margin = 64
    padded = np.pad(texels, margin, mode)
    points = points * np.float32(texels.shape if normalised else 1)
    if not linear:
        return padded[tuple(np.floor(points).astype(int).T + margin)]
    lower, weights = np.divmod(np.floor((points.astype(float) - 0.5) * 256 + 0.5), 256)
    return sum(
        np.where(corner, weights / 256, 1 - weights / 256).prod(axis=1)
        * padded[tuple((lower + corner).astype(int).T + margin)]
        for corner in itertools.product([0, 1], repeat=texels.ndim)
    )


def test_textures_are_sampled_as_cuda_documents():
    random = np.random.default_rng(1)
    texels = random.uniform(-9, 9, 60).astype(np.float32)
    points = random.uniform(-3, 7, (256, 3)).astype(np.float32)
    points[:64] = np.round(points[:64] * 2) / 2
    given = " ".join(map(repr, [*texels.tolist(), *points.ravel().tolist()]))
    command = [
        sys.executable,
        "-m",
        "cuferry",
        "check",
        "--strict",
        FOLDER / "textures.cu",
        "--",
        "sweep",
    ]
    done = subprocess.run(
        command, input=given, capture_output=True, text=True, check=True, timeout=300
    )
    found = np.float32(done.stdout.split()).reshape(3, 16, 256)
    ways = list(itertools.product(["wrap", "edge", "symmetric", "constant"], [0, 1], [0, 1]))
    for count, shape in enumerate([(5,), (4, 5), (3, 4, 5)], 1):
        array = texels[: np.prod(shape)].reshape(shape).T
        expected = [sampled(array, points[:, :count], *way) for way in ways]
        np.testing.assert_allclose(found[count - 1], expected, atol=1e-6)


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs a toolkit's nvcc")
@pytest.mark.parametrize("stem", ["graphs", "launches", "per_thread", "textures"])
def test_the_correct_scenarios_hold_on_a_gpu(stem, tmp_path):
    source, program = FOLDER / f"{stem}.cu", tmp_path / "program"
    options = ["-std=c++17", "-arch=native", "--extended-lambda", *options_of(source)]
    subprocess.run(["nvcc", *options, source, "-o", program], check=True)
    for path, name, marks, text in scenarios():
        if path == source and not marks and not re.search("(?i)managed|not on a GPU", text):
            done = subprocess.run([program, name], capture_output=True, text=True, timeout=60)
            assert (name, done.returncode, done.stdout) == (name, 0, "")
