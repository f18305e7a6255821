"""Making a module: its options, and errors that point at the user's own source."""

from dataclasses import dataclass

import numpy as np
import pytest
from module.support import fetch, raises
from numpy.typing import NDArray

import cuferry as cf

CELL = "struct Cell { int n; float* p; float x; };\n__global__ void touch(Cell* c) { c->n += 0; }"


@dataclass
class Declared:
    samples: NDArray[np.float32]


def test_defines_include_dirs_and_options_reach_the_compiler(device, tmp_path):
    folder = tmp_path / "my headers; é"
    folder.mkdir()
    source = '#include "base.h"\n__global__ void get(int* out) { *out = BASE + TENS + ONES; }'
    out = cf.zeros(1, np.int32)
    for base in [100, 200]:  # the cache must notice that the header changed
        (folder / "base.h").write_text(f"#define BASE {base}\n")
        module = cf.Module(
            source, include_dirs=[folder], defines={"TENS": 20}, options=["-DONES=3"]
        )
        module.get[1, 1](out)
        assert fetch(out) == [base + 23]


@pytest.mark.parametrize("standard", ["c++11", "c++14"])
def test_the_first_containers_serve_older_standards(device, standard):
    source = "__global__ void add(cf::vector<int>& v, cf::span<int> s) { v.push_back(s[0]); }"
    vector = cf.Vector(np.int32, capacity=2)
    cf.Module(source, options=[f"-std={standard}"]).add[1, 1](vector, cf.upload(np.int32([3])))
    assert vector.download().tolist() == [3]


def test_several_files_as_editors_save_them_make_one_module(device, tmp_path):
    (tmp_path / "five.h").write_text("#pragma once\nconstexpr int five = 5;\n")
    first, second = tmp_path / "first.cu", tmp_path / "second file.cu"
    first.write_bytes(
        b'\xef\xbb\xbf#include "five.h"\r\n__global__ void set(int* p) { *p = five; }\r\n// end'
    )
    second.write_bytes(b"// caf\xe9\n__global__ void twice(int* p) { *p *= 2; }")
    module, out = cf.Module.from_file([first, str(second)]), cf.zeros(1, np.int32)
    module.set[1, 1](out)
    module.twice[1, 1](out)
    assert fetch(out) == [10]


def test_a_compile_error_gives_the_users_file_and_line(device, tmp_path):
    path = tmp_path / "broken.cu"
    path.write_text("__global__ void k(Declared* d) {\n\n    d->samples[0] = missing;\n}\n")
    with raises(cf.CompileError, "missing") as caught:
        cf.Module.from_file(path, types=[Declared])
    assert caught.match(r"broken\.cu[(:]3\b")


def test_a_compile_error_counts_lines_from_the_start_of_the_string(device):
    with raises(cf.CompileError, "missing") as caught:
        cf.Module("\n__global__ void k(int* p) { *p = missing; }", types=[Declared])
    assert caught.match(r"[(:]2[):]")


def test_a_missing_file_is_named(device, tmp_path):
    with pytest.raises((cf.Error, FileNotFoundError), match=r"absent\.cu"):
        cf.Module.from_file(tmp_path / "absent.cu")


def test_an_unknown_template_is_named(device):
    with raises(cf.CompileError, "absent"):
        cf.Module(CELL, instantiate=["absent<int>"])


@pytest.mark.parametrize(
    ("key", "length", "mention"),
    [
        ("Cel.p", "n", "Cel"),
        ("Cell.absent", "n", "absent"),
        ("Cell.x", "n", "Cell.x"),
        ("Cell.p", "absent", "absent"),
        ("Cell.p", "x", "x"),
        ("Cell.p", "n +", "n +"),
        ("Cell.p", "abs(n)", "abs(n)"),
    ],
)
def test_a_bad_entry_in_lengths_is_named(device, key, length, mention):
    with raises(cf.ArgumentError, mention):
        cf.Module(CELL, lengths={key: length})


def test_data_made_for_one_module_works_with_another(device):
    first = cf.Module(CELL, lengths={"Cell.p": "n"})
    second = cf.Module(CELL + "\n__global__ void last(Cell* c) { c->x = c->p[c->n - 1]; }")
    cell = cf.upload(first.types["Cell"](p=[1, 2, 3]))
    second.last[1, 1](cell)
    assert fetch(cell) == {"n": 3, "p": [1, 2, 3], "x": 3}


def test_an_unknown_compiler_is_refused(device):
    with raises(cf.ArgumentError, "clang"):
        cf.Module(CELL, compiler="clang")


def test_a_misspelt_strict_is_refused(device):
    with raises(cf.ArgumentError, "Strict"):
        cf.Module(CELL, check="Strict")
