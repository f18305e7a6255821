"""Compiled code gives the interpreter's results and reports."""

import functools
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from backends.cpu.differential import forms
from backends.cpu.differential.answers import FORMS, results

import cuferry as cf

SOURCE = Path(__file__).with_name("kernels.cu")


def load(check):
    return cf.Module.from_file(SOURCE, lengths={"Row.values": "count"}, check=check)


@functools.cache
def loaded(setting, check):
    return load(check)


@pytest.fixture(params=["always", "never"])
def compiled(request, monkeypatch):
    monkeypatch.setenv("CUFERRY_JIT", request.param)
    return functools.partial(loaded, request.param)


@pytest.fixture(params=[False, True], ids=["unchecked", "checked"])
def module(request, compiled):
    return compiled(request.param)


def place(name):
    lines = SOURCE.read_text().splitlines()
    [number] = (n for n, line in enumerate(lines, 1) if line.endswith(f"// {name}"))
    return f"{SOURCE}:{number}"


def numbers(count):
    return np.random.default_rng(0).integers(0, 1000, count, np.int32)


@pytest.mark.parametrize("name", ["guarded", "strided", "backwards", "store_then_gather"])
def test_a_loop_over_an_array_covers_exactly_its_range(module, name):
    size = 700_001
    given = numbers(size)
    for block, start, end in [
        (256, 0, size),
        (1024, 70_001, 600_003),
        (100, 5, 9999),
        (1, 3, size),
    ]:
        grid = 300 if name == "strided" else -(-size // block)
        out, wanted = cf.zeros(size, np.int32), np.zeros(size, np.int32)
        module[name][grid, block](out, cf.upload(given), start, end)
        wanted[start:end] = (3 * given + np.arange(size))[start:end]
        np.testing.assert_array_equal(out.download(), wanted)


@pytest.mark.parametrize("share", [0.02, 0.5, 0.98])
def test_lanes_that_data_picks_touch_only_their_own_elements(module, share):
    size = 1 << 17
    given, picked = numbers(size), np.random.default_rng(1).random(size) < share
    out = cf.upload(given)
    module.picked[size // 256, 256](out, cf.upload(picked))
    np.testing.assert_array_equal(out.download(), np.where(picked, 3 * given + 1, given))


def test_members_of_structs_are_updated_in_order(module):
    size = 300_000
    force = numbers(size)
    particles = cf.zeros(size, module.types["Particle"])
    for _ in range(3):
        module.push.forall(size)(particles, cf.upload(force), size)
    for name, wanted in {"speed": 3 * force, "position": 6 * force, "age": 3, "unused": 0}.items():
        np.testing.assert_array_equal(particles[name].download(), wanted)


@pytest.mark.parametrize("block", [(32, 8), (8, 32), (1, 64), (20, 3)])
def test_two_dimensions(module, block):
    side = 777
    given = numbers(side * side)
    out = cf.zeros(side * side, np.int32)
    module.transpose[tuple(-(-side // n) for n in block), block](out, cf.upload(given), side)
    wanted = (given.reshape(side, side) + np.arange(side)).T
    np.testing.assert_array_equal(out.download(), wanted.ravel())


@pytest.mark.parametrize("by", [-8, -1, 0, 1, 8])
def test_lanes_that_race_stay_in_step(compiled, by):
    wanted = numbers(48)
    values = cf.upload(wanted)
    compiled(False).shift[1, 32](values, by)
    wanted[8 + by : 40 + by] = 2 * wanted[8:40]
    np.testing.assert_array_equal(values.download(), wanted)


@pytest.mark.parametrize("separate", [False, True])
def test_ragged_rows(module, separate):
    rows = [np.arange(n % 37 if n != 100 else 5000, dtype=np.float32) for n in numbers(2048)]
    out = cf.zeros(len(rows), np.float32)
    there = cf.upload([{"values": row} for row in rows], module.types["Row"], separate=separate)
    module.sums[8, 256](out, there)
    assert out.download().tolist() == [row.sum() for row in rows]


def row_totals(module, starts, values):
    out = cf.zeros(2048, np.int32)
    module.row_totals[8, 256](out, cf.upload(starts), cf.upload(values))
    return out.download()


def row_starts():
    return np.append(0, np.cumsum(numbers(2048) % 11)).astype(np.int32)


def test_rows_that_skip_some_of_their_loops(module):
    starts = row_starts()
    values = numbers(starts[-1])
    wanted = np.diff(np.append(0, values.cumsum())[starts])
    np.testing.assert_array_equal(row_totals(module, starts, values), wanted)


@pytest.mark.parametrize("missing", range(1, 6))
def test_an_overrun_by_any_load_of_an_unrolled_loop(compiled, missing):
    starts = row_starts()
    starts[-1] = starts[-2] + 9
    with pytest.raises(cf.KernelError, match=r"block \(7, 0, 0\), thread \(255, 0, 0\)") as caught:
        row_totals(compiled(True), starts, numbers(starts[-1] - missing))
    assert str(caught.value).startswith(place("row_totals"))
    assert "just past the end" in str(caught.value)


def test_an_overrun_by_the_test_before_a_loop(compiled):
    starts = row_starts()
    with pytest.raises(cf.KernelError, match=r"block \(7, 0, 0\), thread \(255, 0, 0\)") as caught:
        row_totals(compiled(True), starts[:-1], numbers(starts[-1]))
    assert str(caught.value).startswith(place("row_ends"))


@pytest.mark.parametrize("size", range(96, 100))
def test_an_overrun_by_any_store_of_an_unrolled_loop(compiled, size):
    given, out = numbers(200), cf.zeros(size, np.int32)
    with pytest.raises(cf.KernelError, match="writes 4 bytes just past the end") as caught:
        compiled(True).smooth[1, 1](out, cf.upload(given), 150)
    assert str(caught.value).startswith(place("smooth"))
    np.testing.assert_array_equal(out.download()[1:], np.convolve(given, [1, 1, 1])[2 : size + 1])


@pytest.mark.parametrize("by", [1, 2, 3, 10**9 + 7, 2**32, 2**63 - 1, 2**63, 2**64 - 5, 2**64 - 1])
def test_wide_division_by_one_divisor(module, by):
    given = [0, 1, by - 1, by, 2**63 - 1, 2**63, 2**64 - 1, -by % 2**64, 2**64 // by * by - 1]
    given += np.random.default_rng(0).integers(0, 2**64, 256 - len(given), np.uint64).tolist()

    def answers(value):
        a, b = (x - (x >> 63 << 64) for x in (value, by))
        quotient = int(Fraction(a, b))
        return [x % 2**64 for x in (quotient, a - quotient * b, *divmod(value, by))]

    out = cf.zeros(1024, np.uint64)
    module.divide[1, 256](out, cf.upload(np.array(given, np.uint64)), by)
    wanted = [[0] * 4 if n % 7 == 3 else answers(value) for n, value in enumerate(given)]
    assert out.download().reshape(-1, 4).tolist() == wanted


def test_one_clash_among_many_scattered_writes(compiled):
    size = 1 << 17
    places, out = (
        np.random.default_rng(0).permutation(size).astype(np.int32),
        cf.zeros(size, np.int32),
    )
    compiled(True).scatter[size // 256, 256](out, cf.upload(places))
    np.testing.assert_array_equal(out.download(), places.argsort())
    places[-1] = places[size // 2]
    with pytest.warns(cf.KernelWarning, match="race") as caught:
        compiled(True).scatter[size // 256, 256](out, cf.upload(places))
    assert str(caught[0].message).startswith(place("scatter"))


def test_loops_of_unequal_lengths(module):
    size = 40_000
    out = cf.zeros(256, np.int32)
    following = np.append(np.arange(1, size), -1).astype(np.int32)
    module.search[1, 256](out, cf.upload(following), 2)
    terms = 100 // (2 + following)
    np.testing.assert_array_equal(out.download(), terms[::-1].cumsum()[::-1][:256])


def test_a_thread_that_runs_alone(module):
    size = 2_000_000
    given = numbers(size) * 1000
    out = cf.zeros(size, np.int32)
    module.prefix[1, 1](out, cf.upload(given), size, size + 1000)
    np.testing.assert_array_equal(
        out.download(), (given // (size + 1000 - np.arange(size))).cumsum()
    )


def test_a_nan_is_canonical_wherever_its_bits_show(module):
    out = cf.zeros(128, np.float32)
    module.chain_of_nans[1, 64](out, cf.upload(np.full(64, 0xFFC12345, np.uint32).view(np.float32)))
    assert out.download().view(np.uint32).tolist() == [0x7FFFFFFF, 0x3F800000] * 64


def test_the_first_thread_past_an_end_is_named(compiled):
    with pytest.raises(cf.KernelError, match=r"block \(1000, 0, 0\), thread \(5, 0, 0\)") as caught:
        compiled(True).guarded[2000, 256](
            cf.zeros(512_000, np.int32), cf.zeros(256_005, np.int32), 0, 512_000
        )
    assert str(caught.value).startswith(place("guarded"))


def test_the_earliest_pass_of_a_loop_that_fails_is_reported(compiled):
    following = np.full(70, -1, np.int32)
    following[[3, 64, 65, 66, 40, 67]] = 64, 65, 66, 70, 67, 70
    with pytest.raises(cf.KernelError, match=r"thread \(40, 0, 0\)") as caught:
        compiled(True).search[1, 64](cf.zeros(64, np.int32), cf.upload(following), 2)
    assert str(caught.value).startswith(place("search"))


@pytest.mark.parametrize("size", [1000, 4_000_000])
def test_lanes_in_a_long_loop_stay_in_step(compiled, size):
    start = np.zeros(64, np.int32)
    start[5] = 100
    following = cf.upload(np.arange(1, size + 1, dtype=np.int32))
    with pytest.raises(cf.KernelError, match=r"thread \(5, 0, 0\)"):
        compiled(True).walk_then_overrun[1, 64](
            cf.zeros(64, np.int32), following, cf.upload(start), 0
        )


def test_the_last_lane_in_a_loop_joins_those_that_wait_behind_it(compiled):
    start = np.full(64, 999, np.int32)
    start[5] = 0
    following = cf.upload(np.append(np.arange(1, 1000), -1).astype(np.int32))
    with pytest.raises(cf.KernelError, match=r"thread \(0, 0, 0\)"):
        compiled(True).walk_then_overrun[1, 64](
            cf.zeros(64, np.int32), following, cf.upload(start), 64
        )


def test_atomics_around_a_loop_keep_their_order(monkeypatch):
    given, totals = cf.upload(np.random.default_rng(0).random(5000, np.float32)), set()
    for setting in ["never", "always"]:
        monkeypatch.setenv("CUFERRY_JIT", setting)
        total = cf.zeros((), np.float32)
        loaded(setting, False).tickets[4, 128](cf.zeros(1, np.int32), total, given, len(given))
        totals.add(float(total.download()))
    assert len(totals) == 1


def test_a_division_by_zero_in_a_loop_keeps_what_was_stored(module):
    out = cf.zeros(100, np.int32)
    with pytest.raises(cf.KernelError, match="by zero") as caught:
        module.prefix[1, 1](out, cf.upload(np.full(100, 60, np.int32)), 100, 50)
    assert str(caught.value).startswith(place("prefix"))
    assert out.download().tolist() == [*(60 // (50 - np.arange(50))).cumsum(), *[0] * 50]


def test_an_overrun_by_a_thread_that_runs_alone(compiled):
    with pytest.raises(cf.KernelError, match="writes 4 bytes just past the end"):
        compiled(True).prefix[1, 1](cf.zeros(99, np.int32), cf.zeros(100, np.int32), 100, 200)


@pytest.mark.parametrize("step", [7, pytest.param(1, marks=pytest.mark.large)])
def test_instructions(step, builds, monkeypatch):
    wanted, texts = results("cpu", "forms"), [*FORMS][::step]
    monkeypatch.setenv("CUFERRY_JIT", "always")
    found = forms.run([FORMS[text] for text in texts], check=False)
    assert builds() >= len(texts)
    assert [text for text in texts if not np.array_equal(found[text], wanted[text])] == []


def run_guarded(size, launches):
    out, module = cf.zeros(size, np.int32), load(False)
    for _ in range(launches):
        module.guarded.forall(size)(out, cf.zeros(size, np.int32), 0, size)
    np.testing.assert_array_equal(out.download(), np.arange(size))


def test_only_hot_code_is_built_and_only_once(builds, monkeypatch, tmp_path):
    (tmp_path / "a b").mkdir()
    run_guarded(10_000, 3)
    assert builds() == 0
    monkeypatch.setenv("TMPDIR", str(tmp_path / "a b"))
    run_guarded(1 << 22, 30)
    assert builds() == 1
    assert not any((tmp_path / "a b").iterdir())
    monkeypatch.setenv("CUFERRY_JIT", "never")
    run_guarded(1 << 22, 30)
    assert builds() == 1


def test_the_interpreter_goes_on_if_the_compiler_fails(builds, tmp_path, capfd, monkeypatch):
    load(False)
    wrapper = tmp_path / "g++"
    wrapper.write_text(wrapper.read_text().replace("exec", "echo broken >&2; exit 1 #"))
    run_guarded(1 << 22, 30)
    assert (builds(), capfd.readouterr().err) == (1, "")
    monkeypatch.setenv("CUFERRY_JIT", "always")
    with pytest.raises(cf.CompileError, match=r"g\+\+ failed"):
        run_guarded(1024, 1)


@pytest.mark.parametrize("body", ['PATH=${PATH#*:} exec g++ "$@"', "exit 1", None])
def test_cxx_is_tried_before_gxx(body, builds, tmp_path, monkeypatch):
    chosen, used = tmp_path / "chosen", tmp_path / "used"
    if body:
        chosen.write_text(f'#!/bin/sh\ntouch "{used}"\n{body}\n')
        chosen.chmod(0o755)
    load(False)
    monkeypatch.setenv("CXX", str(chosen))
    monkeypatch.setenv("CUFERRY_JIT", "always")
    run_guarded(1024, 1)
    assert used.exists() == bool(body)
    assert bool(builds()) == (body in ("exit 1", None))


def test_an_interrupted_build_is_tried_again(builds, tmp_path):
    load(False)
    wrapper = tmp_path / "g++"
    # Tests that run in the background inherit an ignored SIGINT.
    die = "exec env --default-signal=INT sh -c 'kill -INT $$'"
    interrupt = f'[ "$(wc -l < "{tmp_path}/log")" = 1 ] && {die}\nexec'
    wrapper.write_text(wrapper.read_text().replace("exec", interrupt))
    run_guarded(1 << 22, 60)
    assert builds() == 2
