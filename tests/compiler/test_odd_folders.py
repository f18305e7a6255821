"""Folders with odd names, and ones that are gone or cannot be written."""

import os
import pickle
import shutil
import tempfile
from pathlib import Path

import pytest
from module.support import fetch, raises, run_python

import cuferry as cf

pytestmark = pytest.mark.usefixtures("empty_cache")

KERNEL = "struct Box { int value; }; __global__ void put(Box* out) { out->value = SEVEN; }"
NAMES = {
    "quotes": "a\"b'c",
    "shell": "$(x) `y`; *,#%&<>|",
    "backslash": "a\\b\\n",
    "unicode": "\u0434\u00e9\U0001f600",
    "not UTF-8": os.fsdecode(b"\xe9\xff"),
    "newline": "a\nb\tc",
}


def assert_works(module):
    out = cf.zeros(1, module.types["Box"])
    module.put[1, 1](out)
    assert fetch(out) == [{"value": 7}]


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_odd_characters_in_every_path(device, compiler, tmp_path, monkeypatch, name):
    folder = tmp_path / name
    (folder / "headers").mkdir(parents=True)
    (folder / "beside.h").write_text("#include <seven.h>\n" + KERNEL)
    (folder / "headers/seven.h").write_text("#define SEVEN 7")
    (folder / f"{name}.cu").write_text('#include "beside.h"\n__global__ void other() {}')
    monkeypatch.chdir(tmp_path if '"' in name else folder)
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setenv("CUFERRY_CACHE_DIR", str(folder / "cache"))
    assert_works(
        cf.Module.from_file(
            folder / f"{name}.cu", include_dirs=folder / "headers", compiler=compiler
        )
    )
    (folder / "beside.h").write_text("#error edited")
    with raises(cf.CompileError, "edited", "beside.h") as caught:
        cf.Module.from_file(
            folder / f"{name}.cu", include_dirs=folder / "headers", compiler=compiler
        )
    assert "/proc/" not in str(caught.value)


def test_a_quotation_mark_in_the_working_folder(compiler, tmp_path, monkeypatch):
    (tmp_path / 'a"b').mkdir()
    monkeypatch.chdir(tmp_path / 'a"b')
    with raises(cf.CompileError, "quotation mark", "Change to another folder"):
        cf.Module(KERNEL, defines={"SEVEN": 7}, compiler=compiler)


def test_cuferry_installed_below_odd_characters(tmp_path):
    site = tmp_path / NAMES["quotes"]
    shutil.copytree(Path(cf.__file__).parent, site / "cuferry")
    script = """if True:
        import sys
        sys.path.insert(0, sys.argv[1])
        import cuferry as cf
        assert cf.__file__.startswith(sys.argv[1])
        print(cf.Module("__global__ void put(cf::span<uint8_t> out) { out[0] = 1; }").put)
    """
    done = run_python("-c", script, site)
    assert "put(cf::span<unsigned char> out)" in done.stdout, done.stderr


@pytest.mark.parametrize("name", ["quotes", "shell"])
def test_checking_a_program_below_odd_characters(tmp_path, monkeypatch, name):
    folder = tmp_path / NAMES[name]
    folder.mkdir()
    (folder / "put.h").write_text("__global__ void put(int* out) { out[1] = 7; }")
    (folder / "main.cu").write_text(
        '#include "put.h"\nint main() { int* p; cudaMalloc(&p, 4); put<<<1, 1>>>(p); }'
    )
    monkeypatch.setenv("TMPDIR", str(folder))
    done = run_python("-m", "cuferry", "check", folder / "main.cu")
    assert done.returncode == 1, done.stderr
    assert "put.h:1" in done.stderr
    assert "nvcc does not work" not in done.stderr


@pytest.fixture
def deleted_folder(tmp_path, monkeypatch):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()


def test_a_deleted_working_folder(device, compiler, deleted_folder):
    assert_works(cf.Module(KERNEL, options=["-DSEVEN=7"], compiler=compiler))


def test_paths_within_a_deleted_working_folder(deleted_folder):
    for make in (
        lambda: cf.Module.from_file("kernel.cu"),
        lambda: cf.Module("", include_dirs="headers"),
        lambda: cf.Module("", options=["-Iheaders"]),
    ):
        with raises(cf.CompileError, "has been deleted"):
            make()


def test_a_bad_tmpdir_is_passed_over(device, compiler, monkeypatch):
    monkeypatch.setenv("TMPDIR", os.devnull)
    monkeypatch.setattr(tempfile, "tempdir", None)
    assert_works(cf.Module(KERNEL, defines={"SEVEN": 7}, compiler=compiler))


@pytest.mark.parametrize("compiler", ["nvcc"], indirect=True)
def test_no_writable_temporary_folder(compiler, tmp_path, monkeypatch):
    (tmp_path / "kernel.cu").write_text(KERNEL)
    stored = pickle.dumps(cf.Module.from_file(tmp_path / "kernel.cu", defines={"SEVEN": 7}))
    (tmp_path / "kernel.cu").unlink()
    monkeypatch.setattr(tempfile, "tempdir", os.devnull)
    assert_works(cf.Module(KERNEL, defines={"SEVEN": 7}, compiler="nvrtc"))
    for make in (lambda: cf.Module("", compiler="nvcc"), lambda: pickle.loads(stored)):
        with raises(cf.CompileError, "temporary files", "TMPDIR"):
            make()
