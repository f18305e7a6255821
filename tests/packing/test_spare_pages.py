"""Large host buffers are reused, which must never show in a result."""

import multiprocessing
import resource
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import cuferry as cf

COUNT = 2_000_000


@dataclass
class Padded:
    small: np.int8
    large: int


@dataclass
class Link:
    value: int
    following: "Link | None" = None


def soil_spare_pages():
    ones = cf.upload(np.full(COUNT, -1))
    assert all(result[-1] == -1 for result in [ones.download() for _ in range(6)])


def mapped_bytes():
    return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()


def test_a_result_stays_while_any_view_of_it_does(device):
    numbers = cf.upload(np.arange(COUNT))
    tail = numbers.download()[-5:]
    soil_spare_pages()
    cf.trim()
    assert tail.tolist() == list(range(COUNT - 5, COUNT))


@pytest.mark.parametrize("count", [COUNT // 3, COUNT + 1, 3 * COUNT])
def test_a_buffer_of_another_size_is_reused_whole(device, count):
    soil_spare_pages()
    found = cf.upload(np.arange(count)).download()
    assert np.array_equal(found, np.arange(count))
    assert found.flags.writeable


def test_old_bytes_do_not_reach_padding(device):
    rows = [Padded(1, i) for i in range(200_000)]
    soil_spare_pages()
    words = cf.upload(rows).to_numpy().view(np.int64).reshape(-1, 2)
    assert np.array_equal(words, [(1, i) for i in range(len(rows))])


def test_old_bytes_are_not_taken_for_identities(device):
    rows = [Link(0, Link(i)) for i in range(200_000)]
    soil_spare_pages()
    array = cf.upload(rows)
    soil_spare_pages()
    assert [row.following.value for row in array.download()] == list(range(len(rows)))


def test_results_of_ever_new_sizes_do_not_pile_up(device):
    numbers = cf.upload(np.arange(4 * COUNT))
    numbers.download()
    before = mapped_bytes()
    for count in range(COUNT, 4 * COUNT, COUNT // 10):
        assert numbers[:count].download()[-1] == count - 1
    assert mapped_bytes() - before < 2 * numbers.nbytes


def test_trim_returns_them():
    numbers = cf.upload(np.arange(4 * COUNT), device="cpu")
    cf.trim()
    numbers.download()
    before = mapped_bytes()
    cf.trim()
    assert before - mapped_bytes() >= numbers.nbytes


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_a_result(device):
    found = cf.upload(np.arange(COUNT)).download()
    processes = multiprocessing.get_context("fork")
    total = processes.Value("q")
    child = processes.Process(target=lambda: setattr(total, "value", found.sum()))
    child.start()
    child.join()
    assert total.value == COUNT * (COUNT - 1) // 2
