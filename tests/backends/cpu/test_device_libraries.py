"""NVIDIA's own libraries for kernels run as they are, and the checks find nothing in them."""

from pathlib import Path

import numpy as np
import pytest
from module.support import module_fixture

import cuferry as cf

GPU_TESTS = Path(__file__).parents[1] / "cuda"
SIZES = [8, 64]
GENERATORS = ["curandStatePhilox4_32_10_t", "curandStateXORWOW_t"]
INSTANCES = [*(f"tiles<{size}>" for size in SIZES), *(f"random<{name}>" for name in GENERATORS)]
module = module_fixture(__file__, "device_libraries.cu", instantiate=INSTANCES, check="strict")
cooperative = module_fixture(GPU_TESTS / "test_cooperative.py", "cooperative.cu", check="strict")
BLOCKS, THREADS = 3, 128
X = np.random.default_rng(5).integers(1, 1000, BLOCKS * THREADS, np.int32)
THREAD = np.arange(len(X))


def rows(kernel, count, values=X):
    out = cf.zeros(count * len(X), np.float64)
    kernel[BLOCKS, THREADS](cf.upload(values), out)
    return out.download().reshape(count, -1)


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        *((f"tiles<{size}>", THREAD // size) for size in SIZES),
        ("labeled", THREAD // 32 * 5 + X % 5),
    ],
)
def test_groups(module, name, groups):
    found = rows(module[name], 4)
    for group in set(groups):
        x = X[groups == group]
        wanted = np.broadcast_arrays(x.sum(), x.cumsum(), x[0], x.max() > 990)
        np.testing.assert_array_equal(found[:, groups == group], wanted)


@pytest.mark.parametrize("name", ["direct", "through_a_call", "through_a_pointer"])
def test_a_barrier_for_the_grid(cooperative, name):
    values, out = (cf.zeros(len(X), np.int32) for _ in range(2))
    cooperative[name][BLOCKS, THREADS](values, out)
    np.testing.assert_array_equal(out.download(), THREAD[::-1])


def test_cub(module):
    blocks, warps = X.reshape(-1, THREADS), X.reshape(-1, 32)
    wanted = [
        blocks[:, :100].sum(1, keepdims=True) * (np.arange(THREADS) == 0),
        blocks.cumsum(1),
        np.sort(blocks),
        warps.cumsum(1),
        warps[:, :7].sum(1, keepdims=True) * (np.arange(32) == 0),
    ]
    np.testing.assert_array_equal(rows(module.block_primitives, 5), [*map(np.ravel, wanted)])


def test_semaphores_latches_and_atomics(module):
    wanted = [[value] * len(X) for value in (X.sum(), X.max(), len(X) // 4, X[-1])]
    np.testing.assert_array_equal(rows(module.synchronisation, 4), wanted)


def test_complex_numbers_bits_128_bit_integers_allocation_and_time(module):
    def wanted(x):
        z, big = complex(x, 3), (x << 100) + 12345
        ones = (x ^ x + 1).bit_length() - 1
        swapped = int.from_bytes(x.to_bytes(4, "big"), "little")
        bits = 2 ** (x - 1).bit_length() + ones + swapped
        parts = -(big // (x + 7)), -(big % (x + 7)), int(x * 1e30) >> 70
        return (z.conjugate() / z).imag, bits, *map(float, parts), 0, 1

    found = rows(module.numbers, 7).T
    np.testing.assert_allclose(found, [*map(wanted, X.tolist())], rtol=1e-15, atol=1e-14)


@pytest.mark.parametrize("generator", GENERATORS)
def test_random_numbers(module, generator):
    first, *samples = rows(module[f"random<{generator}>"], 3, np.zeros(1, np.int32))
    assert len(set(first)) == len(X)
    if "Philox" in generator:
        assert first[0] == 0x6627E8D5  # Random123's known answer for a zero key and counter
    means, deviations = np.array([0.5, 0]), np.array([0.289, 1])
    assert np.all(np.abs(np.mean(samples, 1) - means) < 4 * deviations / len(X) ** 0.5)
    np.testing.assert_allclose(np.std(samples, 1), deviations, rtol=0.25)
