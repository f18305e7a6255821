"""What users call, down to the driver. The fake only logs kernels, so these move data."""

import copy
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from backends.cuda.driving import MIB, SPACES, until_blocked

import cuferry as cf

HERE = Path(__file__).parent


@dataclass
class Row:
    label: str
    samples: list[np.int32]
    weight: float


ROWS = [Row("first", [], 0.5), Row("", [1, 2, 3], 1.5), Row("é", [4], -2.0)]


@pytest.mark.parametrize("memory", SPACES)
def test_nested_data_moves_through_every_space(fake, memory):
    rows = cf.upload(ROWS, memory=memory)
    assert (str(rows.device), rows.download()) == ("cuda:0", ROWS)
    assert rows["weight"].download().tolist() == [0.5, 1.5, -2.0]
    assert rows["samples"].values.download().tolist() == [1, 2, 3, 4]
    for other in SPACES:
        assert rows.to(memory=other).download() == ROWS
    assert rows.to(device="cpu").to(device="cuda", memory=memory).download() == ROWS
    del rows
    cf.trim()
    assert fake["device_bytes"] == fake["managed_bytes"] == 0


@pytest.mark.parametrize("memory", SPACES)
def test_pickles_and_deep_copies_read_every_space(fake, memory):
    numbers, vector = cf.Vector(np.int32, memory=memory), cf.Vector(Row, memory=memory)
    numbers.extend([1, 2])
    vector.extend(ROWS)
    borrowing = cf.upload([Row("", cf.upload([7], np.int32), 0)], memory=memory)
    originals = numbers, vector, borrowing
    for copies in (pickle.loads(pickle.dumps(originals)), copy.deepcopy(originals)):
        found = [list(each.download()) for each in copies]
        assert found == [[1, 2], ROWS, [Row("", [7], 0)]]


def test_a_large_ragged_column_makes_the_round_trip(fake):
    offsets = np.cumsum(np.r_[0, np.arange(100_000) % 65])
    values = np.arange(offsets[-1], dtype=np.int32)
    rows = cf.upload(cf.Columns(samples=cf.Ragged(values, offsets)), Row)
    assert (rows["samples"].values.download() == values).all()
    assert (rows["samples"].offsets.download() == offsets).all()


def test_a_value_refused_in_mid_transfer_leaks_nothing(fake):
    values = np.zeros(3_000_000, np.int64)
    values[2_500_000] = 2**40
    with pytest.raises(cf.DataError, match=r"\[2500000\]"):
        cf.upload(values, np.int32)
    cf.trim()
    assert fake["device_bytes"] == 0
    assert cf.upload(values[:5], np.int32).download().tolist() == [0] * 5


@pytest.mark.parametrize("memory", ["managed", "pinned"])
def test_a_view_writes_in_place(fake, memory):
    rows = cf.upload(ROWS, memory=memory)
    fake.calls()
    rows.view()[1].samples[0] = 7
    assert not [call for call in fake.calls() if call[0].startswith("cuMemcpy")]
    assert rows.download()[1].samples == [7, 2, 3]


def test_a_view_waits_for_the_whole_device_without_concurrent_access(fake):
    fake.set(concurrent=0)
    values, unrelated = cf.upload(np.arange(3), memory="managed"), cf.Stream()
    with ThreadPoolExecutor(1) as threads, fake.stalled(unrelated._queue):
        view = threads.submit(values.view)
        until_blocked(fake)
    assert view.result().tolist() == [0, 1, 2]


def test_hints_cover_the_whole_structure(fake):
    rows = cf.upload(ROWS, memory="managed")
    rows.prefetch()
    rows.prefetch("host")
    there, back = fake.calls("cuMemPrefetchAsync")
    assert (there[3], back[3]) == ("device:0", "host")
    assert there[2] == back[2] >= rows.nbytes


def test_managed_memory_beyond_the_gpus_needs_consent(fake):
    fake.set(memory=16 * MIB)
    with pytest.raises(cf.OutOfMemoryError, match="oversubscribe=True"):
        cf.zeros(20 * MIB, np.uint8, memory="managed")
    assert len(cf.zeros(20 * MIB, np.uint8, memory="managed", oversubscribe=True)) == 20 * MIB


def test_a_managed_global_is_read_and_written(fake):
    module = cf.Module.from_file(HERE / "managed.cu")
    assert list(module.globals["totals"]) == [5, 6]
    module.globals["totals"] = [2**64 - 1, 0]
    assert list(module.globals["totals"]) == [2**64 - 1, 0]


def test_a_download_waits_for_a_launch_on_another_stream(fake):
    module, stream = cf.Module.from_file(HERE / "kernels.cu"), cf.Stream()
    used, unused = cf.zeros(4, np.float32), cf.zeros(4, np.float32)
    with ThreadPoolExecutor(1) as threads, fake.stalled(stream._queue):
        module.scale[1, 4, 0, stream](3, used, 1.0)
        assert not unused.download().any()
        download = threads.submit(used.download)
        until_blocked(fake)
    download.result()
    ((*_, handle, flag, _, factor),) = fake.calls("cuLaunchKernel")
    assert (handle, flag, factor) == (stream.__cuda_stream__()[1], 3, 0x3F800000)


def test_a_fault_reaches_the_download(fake):
    values = cf.zeros(4, np.int32)
    fake.set(next_kernel_fault=700)
    cf.Module.from_file(HERE / "kernels.cu").poke[2, 3](values, 1)
    with pytest.raises(cf.KernelError, match="poke"):
        values.download()
    with pytest.raises(cf.KernelError, match="context is lost"):
        cf.upload(ROWS)


def test_a_forked_child_is_told_to_spawn(fake):
    rows = cf.upload(ROWS)
    if (child := os.fork()) == 0:
        try:
            rows.download()
        except cf.DeviceError as error:
            os._exit("spawn" not in str(error))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert rows.download() == ROWS


def test_clearing_accessed_by_clears_it_wherever_it_was_set(fake):
    fake.set(gpus=2)
    values = cf.zeros(1, int, memory="managed")
    values.advise(accessed_by="host", preferred_location="host")
    values.advise(accessed_by="cuda:1")
    fake.calls()
    values.advise(accessed_by=False)
    cleared = {call[3:] for call in fake.calls("cuMemAdvise")}
    assert cleared == {("UNSET_ACCESSED_BY", place) for place in ("host", "device:0", "device:1")}


def test_a_limit_that_the_driver_refuses_says_why(fake):
    fake.set(heap_in_use=1)
    with pytest.raises(cf.DeviceError, match="has used the heap already"):
        cf.Device().limits["heap"] = 1 << 30
