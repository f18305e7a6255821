"""What the tests of copies on a device share."""

import pytest
from module.support import module_fixture

from cuferry._data import kernels, taking

LENGTHS = {"Odd.counted": "count", "Odd.matrix": "rows * columns", "Bag.values": "count"}
module = module_fixture(__file__, "linked_rows.cu", lengths=LENGTHS)


@pytest.fixture
def by_kernels(monkeypatch):
    """Small arrays take the routes of large ones."""
    monkeypatch.setattr(kernels, "SMALL_BYTES", 0)


@pytest.fixture
def only_kernels(by_kernels, monkeypatch):
    """It fails the test if rows come to the host to be packed again."""
    for name in ("repack", "pack_rows"):
        monkeypatch.setattr(taking, name, lambda *_, **__: pytest.fail("it went through the host"))
