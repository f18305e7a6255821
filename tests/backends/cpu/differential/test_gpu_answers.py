"""The CPU gives a GPU's answers: bit for bit where PTX defines them, and else within its bounds."""

import numpy as np
import pytest
from backends.cpu.differential.answers import RECORDED, answers, differences, main


@pytest.mark.gpu
def test_the_gpu_that_is_present(monkeypatch):
    ours = answers("cpu")
    monkeypatch.setenv("CUFERRY_DEVICE", "cuda")
    assert differences(ours, answers("cuda")) == []


def test_the_gpu_that_was_recorded():
    with np.load(RECORDED) as theirs:
        assert differences(answers("cpu"), theirs) == []


def test_a_changed_answer_is_noticed(tmp_path):
    main(["--device", "cpu", "--output", str(tmp_path / "own.npz")])
    with np.load(tmp_path / "own.npz") as stored:
        changed = dict(stored)
    assert differences(answers("cpu"), changed) == []
    changed["exact"][0] = changed["exact"][0][:-1]
    changed["ex2.approx.f32 d, a;"] += 16
    changed["double sin(x)"] *= 1 + 1e-12
    wanted = ["add.rn.f32 d, a, b;", "ex2.approx.f32 d, a;", "double sin(x)"]
    assert differences(answers("cpu"), changed) == wanted
