"""The stored format: old data opens anywhere, and damaged or newer data is a clear error."""

import io
import json
import pickle
import random
import zlib
from pathlib import Path

import numpy as np
import pytest
from data import pickled
from data.pickled import LENGTHS, TOTALS, check_cells, make_cells
from module.support import fetch, live_allocations, raises, run_python

import cuferry as cf

module = pickled.module

# `pickle.dumps(stored_objects(), 5)` by release 0.1.0. It is never written again.
FORMAT_1 = Path(__file__).with_name("format_1.pickle")
# The same, and then `linked_objects()`, in format 2. Nor is this one.
FORMAT_2 = Path(__file__).with_name("format_2.pickle")


def stored_objects():
    text = Path(__file__).with_name("pickled.cu").read_text()
    module = cf.Module(text, lengths=LENGTHS)
    module.globals["scale"] = 4
    vector = cf.Vector(module.types["Cell"], 5)
    vector.extend(make_cells(module))
    cells = cf.upload(make_cells(module), memory="pinned")
    optional = cf.upload([[1, None], []], list[np.int16 | None])
    return {
        "module": module,
        "cells": cells,
        "column": cells["neighbours"][::-1],
        "vector": vector,
        "optional": optional,
        "dtype": optional.dtype,
        "class": module.types["Flags"],
        "instances": make_cells(module),
    }


def linked_objects():
    module = cf.Module(Path(__file__).with_name("pickled.cu").read_text(), lengths=LENGTHS)
    cell, weights = cf.upload(module.types["Cell"]()), cf.upload([4, 5], np.float32)
    module.point_at[1, 1](cell.keep(weights), weights)
    module.globals["table"] = weights
    return weights[1:], module, cell


class OnlyRestore(pickle.Unpickler):
    def find_class(self, module, name):
        assert (module, name) == ("cuferry", "restore") or module.startswith("numpy")
        return super().find_class(module, name)


@pytest.mark.parametrize(
    "data",
    [FORMAT_1.read_bytes, FORMAT_2.read_bytes, lambda: pickle.dumps(stored_objects(), 5)],
    ids=["1", "2", "current"],
)
def test_stored_data_opens_through_one_public_name(data):
    found = OnlyRestore(io.BytesIO(data())).load()
    for cells in (found["cells"].download(), found["vector"].download(), found["instances"]):
        check_cells(cells)
    assert (found["cells"].memory, found["vector"].capacity) == ("pinned", 5)
    assert fetch(found["column"]) == [[2**40], [], [1, 2, 3]]
    assert fetch(found["optional"]) == [[1, None], []]
    assert fetch(cf.upload([[None, 2]], found["dtype"])) == [[None, 2]]
    assert found["class"](high=3).high == 3
    assert found["module"].globals["scale"] == 4
    found["module"].add_up.forall(3)(found["cells"], 3)
    assert fetch(found["cells"]["total"]) == TOTALS


def test_links_that_were_stored_in_format_2_open():
    with FORMAT_2.open("rb") as file:
        OnlyRestore(file).load()
        last, module, cell = OnlyRestore(file).load()
    last.update([6])
    assert fetch(cell["weights"]) == list(module.globals["table"]) == [4, 6]


def test_a_vector_of_format_1_still_grows():
    vector = pickle.loads(FORMAT_1.read_bytes())["vector"]
    vector.extend(vector.download())
    check_cells(vector.download()[:3])
    check_cells(vector.download()[3:])


def rewritten(value, edit):
    """Opens `value` as if it had been written with the description that `edit` leaves."""
    version, kind, text, checksums, *rest = value.__reduce_ex__(4)[1]
    edit(description := json.loads(text))
    text = json.dumps(description)
    checksums = (zlib.crc32(f"{kind}\n{text}".encode()), *checksums[1:])
    return cf.restore(version, kind, text, checksums, *rest)


def test_data_from_an_absent_device_opens_on_the_default(module, device):
    vector = cf.Vector(np.int8)
    for value in (cf.upload(make_cells(module)), vector, module):
        assert rewritten(value, lambda facts: facts.update(device="cuda:99")).device == device


def test_data_opens_on_its_own_device_where_that_is_present(device):
    assert pickle.loads(pickle.dumps(cf.upload([1], device="cpu"))).device == "cpu"


@pytest.mark.gpu
def test_data_from_a_gpu_opens_in_a_process_without_one(tmp_path, monkeypatch):
    monkeypatch.setenv("CUFERRY_DEVICE", "cuda")
    (tmp_path / "data").write_bytes(pickle.dumps(stored_objects()))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("CUFERRY_DEVICE")
    script = """if True:
        import pickle, sys
        found = pickle.load(open(sys.argv[1], "rb"))
        found["module"].add_up.forall(3)(found["cells"], 3)
        print(found["cells"].device, found["cells"]["total"].download().astype(int).tolist())
    """
    done = run_python("-c", script, tmp_path / "data")
    assert done.stdout == f"cpu {TOTALS}\n", done.stderr


def test_newer_data_says_to_upgrade():
    array = cf.upload([1.5])
    _, kind, *rest = array.__reduce_ex__(4)[1]
    with raises(cf.DataError, "format 3", "Upgrade"):
        cf.restore(3, kind, *rest)
    with raises(cf.DataError, "'matrix'", "Upgrade"):
        cf.restore(1, "matrix", *rest)
    for change in ({"endianness": "big"}, {"is": "Variant"}):
        with raises(cf.DataError, "newer", "Upgrade"):
            rewritten(array, lambda facts: facts["types"]["roots"][0].update(change))  # noqa: B023


def test_a_short_buffer_is_reported_with_its_size():
    buffers = []
    stream = pickle.dumps(cf.upload(np.zeros(100)), 5, buffer_callback=buffers.append)
    with raises(cf.DataError, "truncated", "800", "799"):
        pickle.loads(stream, buffers=[bytes(buffers[0])[:-1], buffers[1]])


def test_every_truncation_of_a_file_is_an_error():
    data = pickle.dumps(cf.upload(["some", "text"]), 5)
    for size in range(len(data)):
        with pytest.raises((pickle.UnpicklingError, EOFError)):
            pickle.loads(data[:size])


def damaged(value, rng):
    if isinstance(value, str) and value:
        data = damaged(value.encode(), rng)
        return data.decode("latin-1") if isinstance(data, bytes) else data
    if isinstance(value, bytes) and value and rng.random() < 0.95:
        data, at, count = bytearray(value), rng.randrange(len(value)), rng.choice([1, 1, 8, 300])
        edits = [
            (slice(at, at + 1), bytes([data[at] ^ 1 << rng.randrange(8)])),
            (slice(at, at + count), rng.randbytes(len(data[at : at + count]))),
            (slice(at, at + count), b""),
            (slice(at, at), rng.randbytes(count)),
            (slice(at, None), b""),
        ]
        where, replacement = rng.choice(edits)
        data[where] = replacement
        return bytes(data)
    if isinstance(value, int):
        return value ^ 1 << rng.randrange(33)
    if isinstance(value, tuple) and value and rng.random() < 0.97:
        at = rng.randrange(len(value))
        middle = (
            [damaged(value[at], rng)] if rng.random() < 0.9 else [value[at]] * rng.choice([0, 2])
        )
        return (*value[:at], *middle, *value[at + 1 :])
    return rng.choice([None, "", b"x", (0,), -1, 2.5])


@pytest.mark.parametrize("cases", [2000, pytest.param(100_000, marks=pytest.mark.large)])
def test_any_damage_is_a_data_error(cases):
    objects = stored_objects()
    names = ["module", "cells", "column", "vector", "optional"]
    calls = [objects[name].__reduce_ex__(4)[1] for name in names]
    rng, before = random.Random(cases), live_allocations()
    for _ in range(cases):
        call = parts = rng.choice(calls)
        while parts == call or not isinstance(parts, tuple) or len(parts) < 2:
            parts = damaged(call, rng)
        with pytest.raises(cf.DataError, match=r"damaged|Upgrade"):
            cf.restore(*parts)
    assert live_allocations() == before
