"""The module that the tests of loops share."""

import numpy as np
from module.support import module_fixture

import cuferry as cf

module = module_fixture(__file__, "loops.cu")
checked = module_fixture(__file__, "loops.cu", check=True)


def floats(*values):
    return cf.upload(values, np.float32)
