"""One input gives one answer, with checks or without, on any number of cores."""

import functools
from pathlib import Path

import numpy as np
import pytest

import cuferry as cf


@functools.cache
def compiled(check):
    return cf.Module.from_file(Path(__file__).with_name("repeatable.cu"), check=check)


def test_every_exchange_of_four_million_threads_is_right():
    peers = cf.zeros(16384 * 256, np.uint32)
    compiled(True).pair_up[16384, 256](peers)
    assert (peers.download().reshape(-1, 4) == [0x11111111 << k for k in range(4)]).all()


@pytest.mark.parametrize("name", ["sum_in_shared", "sum_in_global", "append"])
def test_the_order_of_atomics_never_varies(name, monkeypatch):
    values = cf.upload(np.random.default_rng(0).random(1_000_000, np.float32))
    answers = set()
    for check, threads in [(True, 1), (True, 64), (True, 64), (False, 64), (False, 1)]:
        monkeypatch.setenv("CUFERRY_THREADS", str(threads))
        out = cf.zeros(3000, np.float32)
        compiled(check)[name][3000, 256](out, values, len(values))
        assert out.download()[1] > 0
        answers.add(out.download().tobytes())
    assert len(answers) == 1
