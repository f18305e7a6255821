"""With checks off, a large launch runs the lanes at an edge apart from the others."""

import functools
import random
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import cuferry as cf

SOURCE = Path(__file__).with_name("stencils.cu")
SHAPES = [
    (4096, 20, (32, 8)),
    (1025, 67, (16, 16)),
    (2050, 40, (1024, 1)),
    (333, 200, (100, 2)),
    (70_001, 3, (1, 1)),
]


@functools.cache
def loaded(setting):
    return cf.Module.from_file(SOURCE, check=False)


@pytest.fixture(params=["always", "never"])
def module(request, monkeypatch):
    monkeypatch.setenv("CUFERRY_JIT", request.param)
    return loaded(request.param)


def numbers(*shape):
    return np.random.default_rng(0).integers(1, 1000, shape, np.int32)


def cross(given, edges):
    edges[1:-1, 1:-1] = given[1:-1, :-2] + given[1:-1, 2:] + given[:-2, 1:-1] + given[2:, 1:-1]
    return edges


def box(given, radius, mode):
    windows = sliding_window_view(np.pad(given, radius, mode), (2 * radius + 1,) * 2)
    return windows.sum(axis=(2, 3))


STENCILS = {
    "interior": lambda given: cross(given, np.zeros_like(given)),
    "copied_edges": lambda given: cross(given, given.copy()),
    "clamped": lambda given: box(given, 1, "edge"),
    "padded": lambda given: box(given, 1, "constant"),
    "widely_padded": lambda given: box(given, 6, "constant"),
}


@pytest.mark.parametrize("name", STENCILS)
def test_each_cell_of_a_stencil_is_computed_once(module, name):
    for width, height, block in SHAPES:
        given, out = numbers(height, width), cf.zeros(height * width, np.int32)
        grid = -(-width // block[0]), -(-height // block[1])
        module[name][grid, block](out, cf.upload(given.ravel()), width, height)
        np.testing.assert_array_equal(out.download(), STENCILS[name](given).ravel())


def test_no_store_is_made_twice(module):
    size = 1 << 16
    given, out = numbers(size), cf.zeros(size, np.int32)
    module.counts_first[size // 256, 256](out, cf.upload(given), size, 3)
    shifted = [given[np.maximum(np.arange(size) - by, 0)] for by in range(3)]
    np.testing.assert_array_equal(out.download(), (given + np.cumsum(shifted, 0)).sum(0))


def race(module, rows):
    values = cf.upload(numbers(rows * 1000))
    module.races[(1, rows), 1024](values, 1000)
    return values.download()


def test_lanes_that_race_give_one_answer(monkeypatch):
    answers = set()
    for setting in ["always", "never"]:
        monkeypatch.setenv("CUFERRY_JIT", setting)
        answers |= {race(loaded(setting), 300).tobytes() for _ in range(3)}
    assert len(answers) == 1


def test_a_small_launch_stays_in_step(module):
    given, x = numbers(1000), np.arange(1000)
    wanted = 3 * given[np.maximum(x - 1, 0)] + given[np.minimum(x + 2, 999)]
    np.testing.assert_array_equal(race(module, 1), wanted)


@pytest.mark.parametrize(("zero", "block", "thread"), [(0, 0, 0), (1, 0, 2), (65_534, 255, 255)])
def test_a_fault_names_its_thread(module, zero, block, thread):
    given = numbers(1 << 16)
    given[zero] = 0
    with pytest.raises(cf.KernelError, match=rf"block \({block}, 0, 0\), thread \({thread}, 0"):
        module.divides[256, 256](cf.zeros(1 << 16, np.int32), cf.upload(given), 1 << 16)


def index(source, depth=2):
    if depth == 0 or source.random() < 0.3:
        name = source.choice(["x", "x", "x", "n - x", "2 * x", "y", "t", "k"])
        return f"({name} + {source.choice([0, 1, -1, -2, 5, -1023, -1024])})"
    inner, bound = index(source, depth - 1), source.choice(["0", "n - 1", "1024", "y"])
    return source.choice([f"min({inner}, {bound})", f"max({inner}, {bound})", inner])


def condition(source):
    kind, test = (
        source.choice(["int", "int", "unsigned", "long"]),
        source.choice(["<", ">=", "==", "!=", ">"]),
    )
    single = f"{kind}({index(source)}) {test} {source.choice(['0', '0', 'n - 2', 'y', 'x'])}"
    return (
        single
        if source.random() < 0.6
        else f"({single} {source.choice(['||', '&&'])} {condition(source)})"
    )


def statements(source, depth):
    def one():
        kind = source.randrange(8 if depth else 5)
        if kind < 4:
            value = source.choice([f"in[{index(source)}]", index(source), condition(source)])
            return f"sum = 3 * sum + ({value});"
        if kind == 4:
            return source.choice(["*out += sum;", f"if ({condition(source)}) return;"])
        if kind == 5:
            return f"for (int k = 0; k < n % 4 + 2; k++) {{ {statements(source, depth - 1)} }}"
        parts = condition(source), statements(source, depth - 1), statements(source, depth - 1)
        return "if ({}) {{ {} }} else {{ {} }}".format(*parts)

    return "\n".join(one() for _ in range(source.randint(1, 4)))


def kernel(number, source):
    return f"""
__global__ void kernel{number}(unsigned* out, const int* in, int n) {{
    int t = threadIdx.x, x = blockIdx.x * blockDim.x + t, y = blockIdx.y, k = 0;
    unsigned sum = 0;
    in += 20000, out += y * gridDim.x * blockDim.x + x;
    {statements(source, 2)}
    *out += sum + 1;
}}"""


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.large) for n in range(1, 20))]
)
def test_random_kernels_agree_with_teams_that_are_whole(seed, monkeypatch):
    source, given = random.Random(seed), cf.upload(numbers(40_000))
    text = "\n".join(kernel(number, source) for number in range(24))
    whole, cut = cf.Module(text, check=True), cf.Module(text, check=False)
    for number in range(24):
        blocks, block = [(128, 32), (3, 1024), (21, 100), (1, 256)][number % 4]
        outs = [cf.zeros(70 * blocks * block, np.uint32) for _ in range(2)]
        for module, out, setting in zip(
            [whole, cut], outs, ["never", "always" if number % 3 == 0 else "never"], strict=True
        ):
            monkeypatch.setenv("CUFERRY_JIT", setting)
            module[f"kernel{number}"][(blocks, 70), block](out, given, blocks * block - number % 5)
        np.testing.assert_array_equal(*(out.download() for out in outs), str(number))
