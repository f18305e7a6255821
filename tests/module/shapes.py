"""What the tests of classes with virtual functions share."""

from types import SimpleNamespace

import numpy as np
import pytest
from module.support import fetch, module_fixture

import cuferry as cf

LENGTHS = {"Polygon.parts": "count"}
module = module_fixture(__file__, "shapes.cu", lengths=LENGTHS)
other = module_fixture(__file__, "shapes.cu", lengths=LENGTHS, defines={"SCALE": 10})


@pytest.fixture
def t(module):
    return SimpleNamespace(**{name: module.types[name] for name in module.types})


def results(kernel, *arguments, count=1):
    out = cf.zeros(count, np.float32)
    kernel[1, 1](*arguments, out)
    return fetch(out)


def areas(module, shapes):
    return results(module.areas, shapes, count=len(shapes))
