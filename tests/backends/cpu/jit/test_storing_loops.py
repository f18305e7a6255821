"""Loops that store give the interpreter's results and reports when lanes run them in turn."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest

import cuferry as cf

SOURCE = Path(__file__).with_name("rows.cu")
THREADS = 200
KERNELS = ["in_place", "mapped", "totals", "reads_ahead", "reads_back", "mixed_widths", "in_shared"]


@functools.cache
def loaded(setting):
    return cf.Module.from_file(SOURCE, check=False)


@pytest.fixture
def run(monkeypatch):
    """Returns the output, the totals and the error, which must not depend on the JIT."""

    def run_with(setting, name, starts, ends, given, is_aliased):
        monkeypatch.setenv("CUFERRY_JIT", setting)
        module, out, error = loaded(setting), cf.upload(given), ""
        columns = cf.Columns(start=starts, end=ends, total=np.ones(THREADS, np.uint32))
        spans = cf.upload(columns, module.types["Span"])
        try:
            module[name][1, THREADS](out, out if is_aliased else cf.upload(given), spans)
        except cf.KernelError as caught:
            error = re.sub("0x[0-9a-f]+", "", str(caught))
        return out.download(), spans["total"].download(), error

    def run(name, starts, ends, given, is_aliased=False):
        wanted = run_with("never", name, starts, ends, given, is_aliased)
        np.testing.assert_equal(run_with("always", name, starts, ends, given, is_aliased), wanted)
        return wanted

    return run


def rows(longer=None):
    counts = np.random.default_rng(0).integers(0, 30, THREADS)
    for row, count in (longer or {}).items():
        counts[row] = count
    ends = counts.cumsum()
    given = np.random.default_rng(1).integers(1, 2**32, ends[-1] + 1, np.uint32)
    return (ends - counts).astype(np.int32), ends.astype(np.int32), given


@pytest.mark.parametrize("longer", [{}, {7: 1_500_000}, {7: 600_000, 150: 700_000}])
def test_rows_of_any_length(run, longer):
    starts, ends, given = rows(longer)
    owners = np.repeat(np.arange(THREADS, dtype=np.uint32), ends - starts)
    for name, factor in [("in_place", 3), ("mapped", 1)]:
        out, _, _ = run(name, starts, ends, given)
        np.testing.assert_array_equal(out, [*(factor * given[:-1] + owners), given[-1]])
    _, totals, _ = run("totals", starts, ends, given)
    sums = np.append(0, given.cumsum(dtype=np.int64))
    np.testing.assert_array_equal(totals, (1 + sums[ends] - sums[starts]) % 2**32)


@pytest.mark.parametrize("is_aliased", [False, True])
@pytest.mark.parametrize("layout", ["in order", "shuffled", "one overlaps", "all overlap"])
@pytest.mark.parametrize("name", KERNELS)
def test_lanes_that_meet_stay_in_step(run, name, layout, is_aliased):
    starts, ends, given = rows({100: 9, 101: 9})
    if layout == "one overlaps":
        ends[100] += 1
    elif layout == "all overlap":
        starts, ends = starts // 2, starts // 2 + ends - starts
    if layout != "in order":
        order = np.random.default_rng(2).permutation(THREADS)
        starts, ends = starts[order], ends[order]
    assert run(name, starts, ends, given, is_aliased)[2] == ""


def test_the_later_pass_wins_where_rows_overlap(run):
    starts, ends, given = rows({100: 9, 101: 9})
    ends[100] += 1
    out, _, _ = run("mapped", starts, ends, given)
    assert out[starts[101]] == given[starts[101]] + 100


@pytest.mark.parametrize(("name", "words"), [("divided", "by zero"), ("strays", "writes 4 bytes")])
def test_the_earliest_pass_that_fails_is_reported(run, name, words):
    starts, ends, given = rows({20: 25, 150: 25})
    given[[starts[20] + 19, starts[150] + 10]] = 0
    out, _, error = run(name, starts, ends, given)
    lines = SOURCE.read_text().splitlines()
    [line] = (n for n, text in enumerate(lines, 1) if text.endswith(f"// {name}"))
    assert error.startswith(f"{SOURCE}:{line}")
    assert words in error
    assert "thread (150, 0, 0)" in error
    assert (out != given)[starts[150] : ends[150]].tolist() == [True] * 10 + [False] * 15


@pytest.mark.parametrize("check", [False, True])
def test_they_are_built_only_with_checks_off(check, builds, monkeypatch):
    monkeypatch.setenv("CUFERRY_JIT", "always")
    module = cf.Module.from_file(SOURCE, check=check)
    starts = np.arange(
        0, 80, 10, np.int32
    )  # too few lanes for straight code, and none is left alone
    columns = cf.Columns(start=starts, end=starts + 10, total=0 * starts)
    out = cf.zeros(80, np.uint32)
    module.in_place[1, 8](out, out, cf.upload(columns, module.types["Span"]))
    np.testing.assert_array_equal(out.download(), np.arange(80) // 10)
    assert bool(builds()) != check
