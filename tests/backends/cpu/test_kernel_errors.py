"""On the CPU, a kernel's mistake is an exception that says where it is, and Python goes on."""

import functools
from pathlib import Path

import numpy as np
import pytest

import cuferry as cf

SOURCE = Path(__file__).with_name("mistakes.cu")


@functools.cache
def compiled(check=True):
    return cf.Module.from_file(SOURCE, lengths={"Cell.neighbours": "count"}, check=check)


def place(name):
    lines = SOURCE.read_text().splitlines()
    [number] = (n for n, line in enumerate(lines, 1) if line.endswith(f"// {name}"))
    return f"{SOURCE}:{number}"


def failure(launch, *arguments):
    """The message of a launch that fails. The next launch must work."""
    with pytest.raises(cf.KernelError) as caught:
        launch(*arguments)
    values = cf.zeros(64, np.int32)
    compiled().fill[4, 16](values)
    assert values.download().tolist() == [7] * 64
    return str(caught.value)


@pytest.fixture
def out():
    return cf.zeros(1, np.int32)


def test_the_first_thread_past_the_end_is_named():
    message = failure(compiled().fill[64, 32], cf.zeros(1000, np.int32))
    assert message.startswith(f"{place('fill')}: fill(int* values), block (31, 0, 0), thread (8, 0")
    assert "writes 4 bytes just past the end of" in message
    assert "4,000 bytes" in message


def test_an_overrun_of_a_pool_names_its_field_and_the_callers(out):
    cells = cf.upload([{"neighbours": [1, 2]}, {"neighbours": [3]}], compiled().types["Cell"])
    message = failure(compiled().overrun_row[1, 1], cells, 1, out)
    assert message.startswith(place("fetch"))
    assert "Cell.neighbours" in message
    assert f"called from {place('overrun_row')}" in message


def test_separate_rows_show_an_overrun_of_one(out):
    rows, dtype = [{"neighbours": [1, 2]}, {"neighbours": [3]}], compiled().types["Cell"]
    compiled().overrun_row[1, 1](cf.upload(rows, dtype), 0, out)
    assert out.download()[0] == 3
    message = failure(compiled().overrun_row[1, 1], cf.upload(rows, dtype, separate=True), 0, out)
    assert "[out-of-bounds]" in message


def test_a_span_checks_its_index():
    message = failure(compiled().index_span[1, 1], cf.zeros(9, np.int32)[:3], 3)
    assert message.startswith(place("index_span"))
    assert "index 3 is outside a container of size 3" in message


def test_host_memory_is_off_limits(out):
    host = np.zeros(4, np.int32)
    assert "[host-pointer-on-device]" in failure(compiled().follow[1, 1], host.ctypes.data, out)


def test_a_collected_array_is_off_limits(out):
    address = cf.zeros(1, np.uint64)
    compiled().address_of[1, 1](cf.zeros(4, np.int32), address)
    assert "[use-after-free]" in failure(compiled().follow[1, 1], int(address.download()[0]), out)


@pytest.mark.parametrize(
    ("kernel", "before", "words"),
    [
        ("index_shared", [8], "past the end of the __shared__ variable `tile`"),
        ("index_shared", [-1], "before the __shared__ variable `tile`"),
        ("index_local", [4], "[out-of-bounds]"),
        ("use_deleted", [], "[use-after-free]"),
        ("free_foreign", [], "[bad-free]"),
    ],
)
def test_checks_cover_every_kind_of_memory(kernel, before, words, out):
    message = failure(compiled()[kernel][1, 1], *before, out)
    assert message.startswith(place(kernel))
    assert words in message


def test_a_misaligned_load_fails_as_on_a_gpu():
    values = cf.zeros(8, np.float32)
    assert "[misaligned]" in failure(compiled().load_wide[1, 1], values, values)


@pytest.mark.parametrize("check", [True, False])
class TestWithOrWithoutChecks:
    def test_null_pointer(self, check, out):
        message = failure(compiled(check).follow[1, 1], 0, out)
        assert message.startswith(place("follow"))
        assert "[null-pointer]" in message

    def test_assertion(self, check):
        message = failure(compiled(check).insist[3, 8], 5)
        assert message.startswith(place("insist"))
        assert "block (0, 0, 0), thread (5, 0, 0): assert(threadIdx.x < limit) failed" in message

    def test_division_by_zero(self, check, out):
        assert failure(compiled(check).divide[1, 1], 0, out).startswith(place("divide"))

    def test_large_local_array(self, check, out):
        message = failure(compiled(check).large_local[4, 2], out)
        assert message.startswith(place("large_local"))
        assert "[stack-overflow]" in message

    @pytest.mark.filterwarnings("ignore::cuferry.KernelWarning")  # it passes the limit first
    def test_deep_recursion(self, check, out):
        assert "[stack-overflow]" in failure(compiled(check).recurse[1, 1], 10**6, out)

    def test_exchange_that_can_never_complete(self, check, out):
        message = failure(compiled(check).shuffle_alone[2, 64], out)
        assert message.startswith(place("shuffle_alone"))
        assert "lanes 0xffffff00 of its mask 0xffffffff, which wait at __syncthreads()" in message

    def test_lanes_that_wait_at_different_barriers(self, check, out):
        message = failure(compiled(check).barrier_in_branch[2, 64], out)
        assert message.startswith(place("barrier_in_branch"))
        assert "block (0, 0, 0), thread (40, 0, 0)" in message
        assert f"the one on line {place('barrier_taken').split(':')[-1]} [barrier]" in message

    def test_a_thread_that_polls_lets_the_others_run(self, check, out):
        order = cf.zeros(70, np.int32)
        compiled(check).relay[1, 70](out, order)
        assert order.download().tolist() == list(reversed(range(70)))

    def test_so_does_one_that_polls_a_volatile_variable(self, check, out):
        compiled(check).poll_flag[1, 70](out)
        assert out.download()[0] == 70

    def test_a_slow_lane_is_waited_for_before_the_active_mask_is_taken(self, check):
        masks = cf.zeros(33, np.int32)
        compiled(check).converge_after_work[1, 32](masks, 2_000_000)
        assert masks.download()[:32].tolist() == [-1] * 32

    def test_lanes_keep_step_at_volatile_accesses(self, check):
        values = cf.upload(np.arange(32, dtype=np.int32))
        compiled(check).scan_in_step[1, 32](values)
        assert values.download().tolist() == np.arange(32).cumsum().tolist()

    def test_output_comes_in_the_order_of_the_blocks(self, check, capsys):
        compiled(check).greet[50, 2]()
        assert capsys.readouterr().out.split() == [f"{b}.{t}" for b in range(50) for t in (0, 1)]


@pytest.mark.large
def test_every_thread_runs_where_its_index_overflows_an_int():
    out = cf.zeros(32, np.uint32)
    compiled(check=False).count_near_overflow[2**31 // 1000 + 2, 1000](out)
    assert out.download().tolist() == [i % 1000 for i in range(2**31 - 16, 2**31 + 16)]
