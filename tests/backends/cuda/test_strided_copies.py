"""The number of transfers does not grow with the number of rows."""

import numpy as np
import pytest

import cuferry as cf


def test_a_narrow_slice_of_many_rows_takes_few_driver_calls(fake):
    expected = np.arange(300_000, dtype=np.float32).reshape(-1, 3)
    table = cf.upload(expected)
    for key in [np.s_[:, :2], np.s_[::-1, ::2]]:
        fake.calls()
        table[key].update(-expected[key])
        expected[key] *= -1
        np.testing.assert_array_equal(table[key].to().download(), expected[key])
        assert len(fake.calls()) < 300
    np.testing.assert_array_equal(table.download(), expected)


@pytest.mark.parametrize("refusal", [{"max_pitch": 64}, {"pitch_step": 512}], ids=str)
def test_a_pitch_that_the_driver_refuses_is_copied_all_the_same(fake, refusal):
    fake.set(**refusal)
    expected = np.arange(7 * 33, dtype=np.float32).reshape(7, 33)
    table = cf.upload(expected)
    table[:, 3].update(-expected[:, 3])
    expected[:, 3] *= -1
    np.testing.assert_array_equal(table[:, 2:5].to().download(), expected[:, 2:5])


@pytest.mark.gpu
def test_a_pitch_beyond_the_gpus_limit():
    table = cf.zeros((2, 2**31 + 3), np.uint8, device="cuda")
    table[:, 5].update([7, 8])
    assert table[:, 4:6].to().download().tolist() == [[0, 7], [0, 8]]
