"""Every example runs, and the benchmarks run at a small size."""

import importlib.util
import json
import sys
import zlib
from pathlib import Path

import pytest
from module.support import run_python

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
NOT_ALONE = {"graph.py", "metis.py", "ray_tracer.py", "spaces.py"}
SCRIPTS = sorted(path for path in EXAMPLES.rglob("*.py") if path.name not in NOT_ALONE)
TAKE_MANAGED = [path for path in SCRIPTS if "host_visible_memory" in path.read_text()]

# Two triangles on the edge 2-3, a tail from 4 to 6, and the isolated nodes 5 and 7.
CLEAN = "7 6\n2 3\n1 3 4\n1 2 4\n2 3 6\n\n4\n\n"
NEIGHBOURS = [[1, 2], [0, 2, 3], [0, 1, 3], [1, 2, 5], [], [3]]


def output_of(*arguments):
    done = run_python(*arguments)
    assert done.returncode == 0, done.stderr
    assert "KernelWarning" not in done.stderr
    return done.stdout


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_an_example_checks_its_result_and_names_its_device(device, script):
    if script.stem.startswith("torch") and not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch")
    output = output_of(script)
    ran_on = "cpu" if script.stem == "managed_global" else device
    assert f"device: {ran_on}" in output
    assert "matches" in output
    assert device == "cpu" or "managed memory" not in output


@pytest.mark.gpu
@pytest.mark.managed
@pytest.mark.parametrize("script", TAKE_MANAGED, ids=lambda path: path.stem)
def test_an_example_uses_managed_memory_on_request(monkeypatch, script):
    monkeypatch.setenv("CUFERRY_DEVICE", "cuda")
    output = output_of(script, "--managed")
    assert "device: cuda" in output
    assert "pinned" not in output


def test_the_ray_tracer_writes_its_picture(device, tmp_path):
    output = output_of(EXAMPLES / "ray_tracer.py", tmp_path / "scene.png", "--height", 60)
    assert f"device: {device}" in output
    assert "matches NumPy" in output
    data = (tmp_path / "scene.png").read_bytes()
    assert data[1:4] == b"PNG"
    rows = zlib.decompress(data[data.index(b"IDAT") + 4 :])
    assert len(rows) == 60 * (1 + 90 * 3)
    assert list(rows[1:4]) == [round(255 * c ** (1 / 2.2)) for c in (0.55, 0.7, 0.95)]  # the sky


def test_the_power_grid_gives_the_published_figures(device, shared_data):
    output = output_of(EXAMPLES / "graph.py", shared_data / "power.graph")
    assert f"device: {device}" in output
    assert "triangles: 651\ndiameter: 46\n" in output


@pytest.mark.parametrize(
    ("text", "triangles", "diameter"), [(CLEAN, 2, 3), ("0 0\n", 0, 0)], ids=["small", "no nodes"]
)
def test_a_small_graph(device, tmp_path, text, triangles, diameter):
    (tmp_path / "small.graph").write_text(text)
    output = output_of(EXAMPLES / "graph.py", tmp_path / "small.graph")
    assert f"triangles: {triangles}\ndiameter: {diameter}\n" in output


@pytest.fixture
def metis(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    yield __import__("metis")
    del sys.modules["metis"]


def weighted(fmt, before, after):
    lines = [before + "".join(f" {n + 1}{after}" for n in row) for row in [*NEIGHBOURS, []]]
    return "\n".join([f"7 6 {fmt}", *lines]).encode()


SAVED = {
    "clean": CLEAN.encode(),
    "Windows": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "comments": b"% caf\xe9\n\n" + CLEAN.replace("\n1 3", "\n  % note\n1 3").encode() + b"% end",
    "spacing": CLEAN.replace(" ", " \t ").replace("\n", " \n ").encode(),
    "stripped end": CLEAN.strip().encode(),
    "padded end": CLEAN.encode() + b"\n\n\n",
    "unsorted": CLEAN.replace("1 3 4", "4 1 3").encode(),
    "no weights": weighted("000", "", ""),
    "edge weights": weighted("1", "", " 2.5"),
    "node weights": weighted("10", "3", ""),
    "everything": weighted("111 2", "1 2 3", " 4"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_graph_reads_the_same_however_it_was_saved(metis, tmp_path, form):
    (tmp_path / "saved.graph").write_bytes(SAVED[form])
    header, graph = metis.read_graph(tmp_path / "saved.graph")
    assert (header.nodes, header.edges) == (7, 6)
    assert graph in (NEIGHBOURS, [*NEIGHBOURS, []])


@pytest.mark.parametrize(
    ("content", "mention"),
    [
        (b"", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "line 1"),
        (b"2 1 2\n2\n1\n", "fmt"),
        (b"2 1\n2\nx\n", "line 3"),
        (b"2 1\n1\n0\n", "line 2"),
        (b"2 1\n3\n1\n", "from 1 to 2"),
        (b"2 1\n2 2\n1\n", "twice"),
        (b"3 1\n2\n3\n2\n", "line 3"),
        (b"3 2\n2\n1 3\n", "cut short"),
        (b"2 5\n2\n1\n", "5 edges"),
        (b"2 1\n2\n\n1\n", "line 4"),
        (b"2 1 1\n2 7\n1\n", "weight"),
        (b"2 0 10\n1\n", "2 nodes"),
    ],
)
def test_a_bad_graph_says_what_is_wrong(metis, tmp_path, content, mention):
    (tmp_path / "bad.graph").write_bytes(content)
    with pytest.raises(metis.FormatError, match=mention):
        metis.read_graph(tmp_path / "bad.graph")


@pytest.mark.parametrize("name", ["bad.graph", "absent.graph", "."])
def test_a_bad_file_gets_one_line_and_no_traceback(tmp_path, name):
    (tmp_path / "bad.graph").write_text("2 1\n2\nx\n")
    done = run_python(EXAMPLES / "graph.py", tmp_path / name)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(str(tmp_path))
    assert len(done.stderr.splitlines()) == 1


def test_the_benchmarks_verify_and_report(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.__main__ import DEFAULT, SLOW

    monkeypatch.chdir(ROOT)
    # Those for C++ take a minute to compile, and are in tests/cpp.
    families = [name for name in DEFAULT + SLOW if not name.startswith("cpp")]
    arguments = ["--json", "--rows", 300, "--threads", 2, "--only", *families]
    report = json.loads(output_of("-m", "benchmarks", *arguments))
    assert (report["machine"]["device"], report["machine"]["threads"]) == ("cpu", "2")
    silent = [name for name, family in report["families"].items() if not family["figures"]]
    assert silent == ["hand_written", "threads"]
