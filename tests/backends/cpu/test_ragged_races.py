"""Races between threads that each loop over a row, against a count of who used each element."""

import functools

import numpy as np
import pytest

import cuferry as cf

SOURCE = r"""
struct Row { int start, count, writes; };

template <class T>
__device__ void visit(T* data, const Row& row, int thread, T* seen) {
    T last{};
    for (int k = 0; k < row.count; k++) {
        if (row.writes) data[row.start + k] = T(thread % 251 + 1);
        else last += data[row.start + k];
    }
    seen[thread] = last;
}

template <class T>
__global__ void in_global(T* data, const Row* rows, T* seen) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    visit(data, rows[i], i, seen);
}

template <class T>
__global__ void in_shared(T* data, const Row* rows, T* seen) {
    __shared__ T tile[4096];
    for (int k = threadIdx.x; k < 4096; k += blockDim.x) tile[k] = data[k];
    __syncthreads();
    visit(tile, rows[threadIdx.x], threadIdx.x, seen);
    __syncthreads();
    for (int k = threadIdx.x; k < 4096; k += blockDim.x) data[k] = tile[k];
}

// Each thread reads its bound on every pass, and on its last, one of them changes a neighbour's.
__global__ void bounds(int* counts, int* out, int meddler) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int k = 0; k < counts[i]; k++) {
        out[8 * i + k] = k;
        if (i == meddler && k == 3) counts[i + 1] = 0;
    }
}

// One element of one row is never written.
__global__ void partly_written(const int* counts, float* sums, int skipped) {
    __shared__ float* heap;
    int i = threadIdx.x;
    if (i == 0) heap = new float[8 * blockDim.x];
    __syncthreads();
    float* row = heap + 8 * (i * 37 % blockDim.x);
    for (int k = 0; k < counts[i]; k++) {
        if (8 * i + k != skipped) row[k] = k;
    }
    __syncthreads();
    for (int k = 0; k < counts[i]; k++) sums[i] += row[k];
    __syncthreads();
    if (i == 0) delete[] heap;
}
"""
TYPES = {"unsigned char": np.uint8, "int": np.int32, "double": np.float64}


@functools.cache
def strict():
    names = [f"{kernel}<{each}>" for kernel in ("in_global", "in_shared") for each in TYPES]
    return cf.Module(SOURCE, instantiate=names, check="strict", device="cpu")


def on_cpu(*values):
    return [cf.upload(value, device="cpu") for value in values]


def random_rows(random, threads, is_shuffled):
    """Writers have rows of their own, and many readers share theirs."""
    counts = random.integers(0, 16, threads)
    starts, writes = counts.cumsum() - counts, random.random(threads) < 0.6
    readers = np.flatnonzero(~writes)
    like = random.choice(readers[: len(readers) // 4 + 1], len(readers))
    starts[readers], counts[readers] = starts[like], counts[like]
    rows = np.stack([starts, counts, writes], 1)
    return random.permutation(rows) if is_shuffled else rows


def expected_of(rows, size):
    """None if two threads use an element, and one of them writes."""
    uses, data = np.zeros(size, int), np.zeros(size, int)
    for thread, (start, count, writes) in enumerate(rows):
        uses[start : start + count] += 1
        data[start : start + count] += writes * (thread % 251 + 1)
    return None if (uses[data > 0] > 1).any() else data


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(
    ("kernel", "blocks"), [("in_global", 1), ("in_global", 40), ("in_shared", 1)]
)
def test_rows_race_just_when_they_overlap(kernel, blocks, name):
    random, verdicts, size = np.random.default_rng(blocks), set(), 4096 * blocks
    for trial in range(40):
        rows = random_rows(random, 200 * blocks, trial % 2)
        if trial % 4 > 1:
            rows[random.integers(len(rows)), 1] += 1
        columns = cf.Columns(start=rows[:, 0], count=rows[:, 1], writes=rows[:, 2])
        data, seen = on_cpu(np.zeros(size, TYPES[name]), np.zeros(len(rows), TYPES[name]))
        arguments = data, cf.upload(columns, strict().types["Row"], device="cpu"), seen
        launch, expected = strict()[f"{kernel}<{name}>"][blocks, 200], expected_of(rows, size)
        verdicts.add(expected is None)
        if expected is None:
            with pytest.raises(cf.KernelError, match=r"\[race\]"):
                launch(*arguments)
        else:
            launch(*arguments)
            assert np.array_equal(data.download(), expected)
    assert verdicts == {True, False}


@pytest.mark.parametrize("meddler", [2, 255, 1023])
def test_a_bound_that_is_read_again_still_races(meddler):
    counts = np.random.default_rng(0).integers(0, 9, 4096, np.int32)
    counts[meddler : meddler + 2] = 4, 8
    strict().bounds[16, 256](*on_cpu(counts, np.zeros(8 * 4096, np.int32)), -1)
    with pytest.raises(cf.KernelError, match=r"\[race\]"):
        strict().bounds[16, 256](*on_cpu(counts, np.zeros(8 * 4096, np.int32)), meddler)


def test_one_unwritten_element_among_rows():
    counts = np.random.default_rng(0).integers(0, 9, 256, np.int32)
    counts[100] = 6
    given, sums = on_cpu(counts, np.zeros(256, np.float32))
    strict().partly_written[1, 256](given, sums, -1)
    assert np.array_equal(sums.download(), counts * (counts - 1) / 2)
    with pytest.raises(cf.KernelError, match=r"thread \(100, .*\[uninitialised\]"):
        strict().partly_written[1, 256](given, sums, 8 * 100 + 4)
