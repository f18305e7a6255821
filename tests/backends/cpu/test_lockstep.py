"""Loops that read volatile memory: those that work keep their warp in step, and those that wait
let it go on.
"""

import numpy as np
import pytest

import cuferry as cf

SOURCE = r"""
// A warp for each row, in the style from before __syncwarp. Each pass reads the row's end again.
__global__ void row_sums(const int* offsets, const int* values, int* sums, int rows) {
    __shared__ volatile int partial[128], bounds[4][2];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    for (int row = 4 * blockIdx.x + warp; row < rows; row += 4 * gridDim.x) {
        if (lane < 2) bounds[warp][lane] = offsets[row + lane];
        int sum = 0;
        for (int k = bounds[warp][0] + lane; k < bounds[warp][1]; k += 32) sum += values[k];
        partial[threadIdx.x] = sum;
        for (int step = 16; step; step /= 2) {
            if (lane < step) partial[threadIdx.x] += partial[threadIdx.x + step];
        }
        if (lane == 0) sums[row] = partial[threadIdx.x];
    }
}

// Each thread waits for the one before it. If it `counts`, no two passes are alike.
__global__ void relay(int* out, int counts) {
    __shared__ volatile int turn;
    if (threadIdx.x == 0) turn = 0;
    __syncthreads();
    unsigned tries = 0;
    while (turn != threadIdx.x) tries += counts;
    out[threadIdx.x] = turn + (tries == ~0u);
    turn = threadIdx.x + 1;
}
"""


@pytest.mark.parametrize("options", [[], ["-G"]])
@pytest.mark.parametrize("check", ["strict", False])
def test_a_loop_that_rereads_its_bound_keeps_its_warp_in_step(check, options):
    module = cf.Module(SOURCE, check=check, options=options, device="cpu")
    counts = np.random.default_rng(0).integers(0, 700, 3000)
    counts[5] = 200_001
    offsets = np.concatenate([[0], counts.cumsum()]).astype(np.int32)
    given = [cf.upload(each, device="cpu") for each in (offsets, np.ones(offsets[-1], np.int32))]
    sums = cf.zeros(len(counts), np.int32, device="cpu")
    module.row_sums[2, 128](*given, sums, len(counts))
    assert np.array_equal(sums.download(), counts)


@pytest.mark.parametrize(("threads", "counts"), [(256, 0), (64, 1)])
def test_a_loop_that_waits_for_its_own_warp_lets_that_go_on(threads, counts):
    out = cf.zeros(threads, np.int32, device="cpu")
    cf.Module(SOURCE, device="cpu").relay[1, threads](out, counts)
    assert out.download().tolist() == list(range(threads))
