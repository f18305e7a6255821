"""The route through CPython's public API gives the bytes that its private layout gives."""

import sys
import sysconfig

import pytest
from module.support import run_python

PROGRAM = """
import hashlib, pickle
from dataclasses import dataclass
import numpy as np
from numpy.typing import NDArray
import cuferry as cf

@dataclass
class Item:
    number: int
    name: str
    values: NDArray[np.float32]
    lists: list[list[int]]
    link: "Item | None"

items = [
    Item(i << i % 50, "aé€😀"[: i % 5], np.ones(i % 3), [[i]] * (i % 4), None) for i in range(9000)
]
for i, item in enumerate(items):
    item.link = Item(i, "", [0.5], [], items[i * 7 % 9000]) if i % 2 else None
rows = cf.upload(items + [vars(item) for item in items[:5000]])
assert [row.name for row in rows.download()[:9000]] == [item.name for item in items]
print(hashlib.sha256(pickle.dumps(rows)).hexdigest())
"""


def output(monkeypatch, portable, *arguments):
    monkeypatch.setenv("CUFERRY_PORTABLE", portable)
    done = run_python(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_both_routes_give_the_same_bytes(monkeypatch):
    assert output(monkeypatch, "0", "-c", PROGRAM) == output(monkeypatch, "1", "-c", PROGRAM)


@pytest.mark.parametrize("portable", ["", "1"])
def test_info_says_which_route_is_in_use(monkeypatch, portable):
    is_tested = sys.version_info < (3, 15) and not sysconfig.get_config_var("ABIFLAGS")
    route = "direct" if is_tested and not portable else "portable"
    assert f"  route         {route}:" in output(monkeypatch, portable, "-m", "cuferry", "info")
