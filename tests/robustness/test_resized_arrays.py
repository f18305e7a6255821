"""Another thread resizes a NumPy array during its upload, and no freed memory is read."""

import contextlib
import threading

import numpy as np
import pytest

import cuferry as cf

SIZE = 5 << 20  # doubles; a block of this size is unmapped when it is freed
FORMS = {
    "array": lambda array: (array, np.float32),
    "rows": lambda array: ([np.ones(1), np.ones(1), array], None),
    "column": lambda array: (cf.Columns(x=array), np.dtype([("x", "f4")])),
    "ragged": lambda array: (cf.Ragged(array, [0, SIZE]), None),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_upload_has_the_values_or_an_error(device, form):
    for delay in (0, 0.0005, 0.002, 0.005):
        array = np.ones(SIZE)
        value, dtype = FORMS[form](array)

        def shrink(array=array):
            with contextlib.suppress(ValueError):  # NumPy's refusal, while the array is in use
                array.resize(4, refcheck=False)

        timer = threading.Timer(delay, shrink)
        timer.start()
        try:
            rows = cf.upload(value, dtype)
        except cf.DataError:
            rows = None
        timer.join()
        if rows is None:
            assert len(array) == 4
        else:
            found = rows["x"] if form == "column" else rows if form == "array" else rows.values
            assert (found.download() == 1).all()
        array.resize(8, refcheck=False)  # nothing holds it afterwards
