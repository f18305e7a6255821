"""Ways into and out of shared memory: asynchronous copies, their barriers, and `ldmatrix`."""

import numpy as np
import pytest
from module.support import module_fixture

import cuferry as cf

INSTANCES = ["with_barrier<4>", "with_barrier<16>"]
HASTY = "with_barrier<4, false>"
EARLY = ["ignores_its_barrier<4>", "ignores_its_barrier<16>"]
module = module_fixture(
    __file__, "staging.cu", instantiate=[*INSTANCES, HASTY, *EARLY], check="strict"
)
THREADS, TILES = 128, 6
on_cpu = pytest.mark.parametrize("device", ["cpu"], indirect=True)


def reverse(kernel, blocks=3, missing=0):
    values = np.arange(blocks * TILES * THREADS, dtype=np.int32)
    out = cf.zeros(len(values), np.int32)
    kernel[blocks, THREADS](cf.upload(values[missing:]), out)
    return out.download().reshape(-1, THREADS), values.reshape(-1, THREADS)[:, ::-1]


@pytest.mark.parametrize(
    "name",
    [
        "primitives",
        "groups",
        "cluster_of_one",
        *INSTANCES,
        "two_stages",
        "overlapped",
        "producer_and_consumers",
        "bulk_both_ways",
    ],
)
def test_correct_staging_gives_the_answer_and_no_report(module, name):
    np.testing.assert_array_equal(*reverse(module[name]))


@on_cpu
@pytest.mark.parametrize("name", [HASTY, "waits_after_the_barrier"])
def test_a_copy_that_no_barrier_parts_from_its_readers_is_a_race(module, name):
    with pytest.raises(cf.KernelError, match=r"\[race\]"):
        reverse(module[name])


@on_cpu
@pytest.mark.parametrize("name", ["waits_for_too_few", *EARLY])
def test_a_missing_wait_is_found(module, name):
    with pytest.raises(cf.KernelError, match=r"\[uninitialised\][\s\S]*Wait for the copy"):
        reverse(module[name])


@on_cpu
@pytest.mark.parametrize("name", ["primitives", "bulk_both_ways"])
def test_a_copy_from_beyond_an_array_is_found(module, name):
    with pytest.raises(cf.KernelError, match=r"\[out-of-bounds\]"):
        reverse(module[name], missing=4)


def test_bytes_that_are_not_read_become_zeros(module):
    source, out = np.arange(1, 17, dtype=np.uint8), cf.zeros(17 * 32, np.uint8)
    module.zero_fill[1, 17](cf.upload(source), out)
    wanted = [[*source * (source <= i), *source * (i % 2 == 0)] for i in range(17)]
    assert out.download().reshape(17, 32).tolist() == wanted


def test_a_barrier_expects_fewer_as_threads_leave(module):
    counts = cf.zeros(THREADS, np.int32)
    module.leaving[1, THREADS](counts)
    assert counts.download().tolist() == list(reversed(range(THREADS)))


def test_a_token_has_the_count_from_before_its_arrival(module):
    pending = cf.zeros(1, np.int32)
    module.arrive[1, 1](5, 2, True, pending)
    assert pending.download()[0] == 5


@on_cpu
def test_too_many_arrivals_are_a_mistake(module):
    with pytest.raises(cf.KernelError, match=r"more threads arrive .* \[barrier\]"):
        module.arrive[1, 1](2, 5, False, cf.zeros(1, np.int32))


@on_cpu
def test_a_barrier_that_waits_for_threads_that_returned_is_a_mistake(module):
    module.leave_early[2, 64](64)
    with pytest.raises(cf.KernelError, match=r"more threads or bytes than ever arrive \[barrier\]"):
        module.leave_early[2, 64](50)


def product_of_ones(module, halves, floats, offset=0):
    out = cf.zeros(16 * 20, np.float32)
    module.padded_product[1, 32](out[offset:], halves, floats)
    return out.download()[offset:][: 16 * floats].reshape(16, -1)[:, :16]


def test_wmma_takes_less_alignment_than_cuda_asks_for(module):
    assert (product_of_ones(module, 24, 18, 2) == 16).all()


@on_cpu
@pytest.mark.parametrize("arguments", [(17, 16), (20, 16), (16, 17), (16, 16, 1)])
def test_but_no_less_than_a_gpu_needs(module, arguments):
    with pytest.raises(cf.KernelError, match=r"\[misaligned\].\nStart a matrix at a multiple"):
        product_of_ones(module, *arguments)


def squares(module, threads):
    values = np.arange(256, dtype=np.uint16)
    loaded, out = cf.zeros(32 * 7, np.uint32), cf.zeros(256, np.uint16)
    module.squares[1, threads](cf.upload(values), loaded, out)
    held = loaded.download().reshape(32, 7).T.copy().view(np.uint16)
    return (array.reshape(-1, 8, 8) for array in (values, held, out.download()))


def test_small_matrices_are_loaded_transposed_and_stored(module):
    given, held, stored = squares(module, 32)
    transposed = given.transpose(0, 2, 1)
    np.testing.assert_array_equal(held, [*given, *transposed[:3]])
    np.testing.assert_array_equal(stored, transposed)


@on_cpu
def test_a_matrix_instruction_needs_a_whole_warp(module):
    with pytest.raises(cf.KernelError, match=r"all 32 lanes .* only 16 \[barrier\]"):
        squares(module, 16)
