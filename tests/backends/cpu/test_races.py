"""Races, unwritten memory and deep stacks: warnings by default, and errors under `strict`."""

import functools
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import cuferry as cf

SOURCE = Path(__file__).with_name("races.cu")
REMEDIES = {
    "between_warps": "__syncthreads()",
    "within_a_warp": "__syncwarp()",
    "too_narrow_a_mask": "__syncwarp()",
    "overwritten_too_soon": "__syncthreads()",
    "between_blocks": "two launches",
    "members": "__syncthreads()",
    "parts_of_a_word": "two launches",
    "read_beside_atomics": "atomic",
    "too_narrow_a_scope": "scope",
    "different_values": "own element",
    "lock": "__threadfence()",
    "last_block": "__threadfence()",
    "message": "__threadfence()",
    "passed_on": "__threadfence()",
    "equal_tiles": "__syncthreads()",
    "cleared_by_all": "__syncthreads()",
    "guard": "atomic",
    "length_of_a_list": "__syncthreads()",
    "one_narrow_scope": "scope",
    "volatile_under_a_lock": "`volatile`",
    "fence_then_barrier": "__threadfence()",
}
UNWRITTEN = {"shared_never_written": "`tile`", "heap_never_written": "a kernel allocated"}


def load(check):
    names = [f"{name}<{fixed}>" for name in REMEDIES | UNWRITTEN for fixed in ("true", "false")]
    return cf.Module.from_file(SOURCE, instantiate=names, check=check)


strict = functools.cache(lambda: load("strict"))


def places(name):
    lines = enumerate(SOURCE.read_text().splitlines(), 1)
    return {f"{SOURCE}:{n}" for n, line in lines if re.search(rf"// {name}(: other)?$", line)}


def launch(module, name):
    out = cf.zeros(1024, np.int32)
    module[name][4, 64](out)
    return out.download()


@pytest.mark.parametrize("name", REMEDIES | UNWRITTEN)
def test_a_correct_kernel_raises_no_alarm(name):
    assert launch(strict(), f"{name}<true>").any()


@pytest.mark.parametrize("name", REMEDIES)
def test_a_race_gives_both_lines_both_threads_and_the_remedy(name):
    with pytest.raises(cf.KernelError, match=r"\[race\]") as caught:
        launch(strict(), f"{name}<false>")
    *facts, remedy = str(caught.value).splitlines()
    lines = {line.strip().removeprefix("called from ").split(": ")[0] for line in facts}
    assert lines == places(name)
    assert len(set(re.findall(r"block \(.*?\), thread \(.*?\)", str(caught.value)))) == 2
    assert re.search("`tile`|an array of int", facts[0])
    assert REMEDIES[name] in remedy


@pytest.mark.parametrize("name", UNWRITTEN)
def test_a_read_of_what_nothing_wrote(name):
    with pytest.raises(cf.KernelError, match=rf"{UNWRITTEN[name]}.*\[uninitialised\]") as caught:
        launch(strict(), f"{name}<false>")
    assert {str(caught.value).split(": ")[0]} == places(name)


def test_a_debug_build_may_start_its_own_atomic_from_a_plain_read():
    module = cf.Module.from_file(SOURCE, instantiate="guard<true>", options="-G", check="strict")
    assert launch(module, "guard<true>").view(np.float32)[0] == 2


def test_copying_padding_is_no_mistake():
    out = cf.zeros(64, strict().types["Padded"])
    strict().copy_with_padding[1, 64](out)
    assert out["value"].download().tolist() == list(range(63, -1, -1))


def test_passing_padding_is_no_mistake():
    out = cf.zeros(64, np.int32)
    strict().pass_with_padding[1, 64](out)
    assert out.download().tolist() == list(range(64, 0, -1))


def test_computing_with_an_unset_member_and_dropping_the_result_is_no_mistake():
    out = cf.zeros(64, np.int32)
    strict().choose_after_computing[1, 64](out)
    assert out.download().tolist() == [2 * i * (i % 2) for i in range(63, -1, -1)]


def test_a_lock_loses_no_update():
    assert launch(strict(), "lock<true>")[:2].tolist() == [0, 256]


def test_by_default_it_warns_once_at_the_launch_and_goes_on():
    module = load(None)
    with pytest.warns(cf.KernelWarning, match=r"\[race\]") as caught:
        results = [launch(module, "between_warps<false>") for _ in range(3)]
    assert [warning.filename for warning in caught] == [__file__]
    assert all(result[:256].all() for result in results)


def test_without_checks_it_says_nothing():
    with warnings.catch_warnings(action="error"):
        assert launch(load(False), "different_values<false>")[0] in range(256)


def test_a_pickled_module_stays_strict():
    with pytest.raises(cf.KernelError, match=r"\[race\]"):
        launch(pickle.loads(pickle.dumps(strict())), "different_values<false>")


def test_the_stack_has_the_limit_in_force(monkeypatch):
    out = cf.zeros(1, np.int32)
    strict().recurse[1, 1](out, 5)
    strict().large_frame[1, 1](out, 2000)
    with pytest.raises(
        cf.KernelError, match=r'(?s)1,024 bytes.*\[stack-limit\].*limits\["stack"\]'
    ):
        strict().recurse[1, 1](out, 100)
    monkeypatch.setitem(cf.Device("cpu").limits, "stack", 16384)
    strict().recurse[1, 1](out, 100)
    assert out.download()[0] == 5050


@pytest.mark.parametrize("at", [64, 100_000, -100_000, 2**28])
def test_a_far_overrun_of_shared_memory_is_out_of_bounds(at):
    with pytest.raises(cf.KernelError, match=r"`tile`.*\[out-of-bounds\]"):
        strict().far_in_shared[1, 1](cf.zeros(1, np.int32), at)


def test_past_the_cap_on_shadow_memory_it_says_what_is_not_checked():
    pages = 36 << 10  # each takes 32 KiB of shadow
    out = cf.zeros((pages, 4096), np.int8)
    with pytest.warns(cf.KernelWarning, match="races were not looked for.*1024 MiB"):
        strict().dot_pages[pages // 256, 256](out)
    assert out[pages - 1].download()[45] == 15
    cf.trim()
