"""The check of `make lint` that imports run one way, on small packages that break each rule."""

from pathlib import Path

import pytest
from module.support import run_python

CHECK = Path(__file__).parents[2] / "tools/check_imports.py"


@pytest.fixture
def check(tmp_path):
    def run(files):
        for name, text in files.items():
            path = tmp_path / "cuferry" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        done = run_python(CHECK, tmp_path)
        assert "Traceback" not in done.stderr
        assert done.returncode == bool(done.stderr)
        return done.stderr

    return run


# Each leads from `a` to `b`, both in _host.
IMPORTS = {
    "import": ("a.py", "import cuferry._host.b"),
    "from": ("a.py", "from cuferry._host.b import x"),
    "from the package": ("a.py", "from cuferry._host import b as other"),
    "relative": ("a.py", "from . import b"),
    "in a function": ("a.py", "def f():\n    from .b import x"),
    "for types": ("a.py", "if TYPE_CHECKING:\n    from cuferry._host.b import x"),
    "by name": ("a.py", "importlib.import_module('cuferry._host.b')"),
    "stub": ("a.pyi", "from cuferry._host.b import x"),
    "cimport": ("a.pyx", "cimport cuferry._host.b as b"),
    "Cython's import": ("a.pyx", "cdef f():\n    from cuferry._host.b import x"),
    "declarations": ("a.pxd", "from cuferry._host cimport (  # (both)\n    c,\n    b,\n)"),
}


@pytest.mark.parametrize(("name", "text"), IMPORTS.values(), ids=IMPORTS)
def test_a_circle_through_any_form_of_import(check, name, text):
    assert check({f"_host/{name}": text, "_host/b.py": ""}) == ""
    report = check({"_host/b.py": "\nfrom cuferry._host.a import y"})
    assert "circle" in report
    assert "cuferry/_host/b.py:2 imports cuferry/_host/a" in report


def test_each_circle_of_headers_is_listed(check):
    report = check(
        {
            "_host/a.h": '#include "b.h"',
            "_host/b.h": '#include "cuferry/_host/c.h"',
            "_host/c.h": '#  include "../_host/a.h"',
            "include/cuferry/x.h": "#include <cuferry/y.h>",
            "include/cuferry/y.h": '#include "x.h"',
        }
    )
    assert report.count("circle") == 2
    assert "cuferry/_host/c.h:1 imports cuferry/_host/a.h" in report


@pytest.mark.parametrize(
    ("lower", "text", "higher"),
    [
        ("_schema/a.py", "import cuferry._data.b", "_data/b.py"),
        ("_host/a.pxd", 'cdef extern from "cuferry/_data/b.h":\n    int x', "_data/b.h"),
        ("_host/a.h", '#include "../_backends/b.h"', "_backends/b.h"),
        ("_packing/plan/a.pyx", "from ..storage.b cimport x", "_packing/storage/b.pxd"),
        ("_packing/columns/a.py", "from cuferry._packing import b", "_packing/b.py"),
        ("_module/a.py", "from cuferry import upload", "__init__.py"),
        ("dask.py", "import cuferry._cli.b", "_cli/b.py"),
    ],
)
def test_an_import_of_a_layer_that_is_not_below(check, lower, text, higher):
    report = check({lower: text, higher: ""})
    assert report.startswith(f"cuferry/{lower}:1 imports")
    assert "is not below" in report


@pytest.mark.parametrize("folder", ["_new", "_packing/new"])
def test_a_new_folder_must_be_given_a_place(check, folder):
    assert f"cuferry/{folder} has no place" in check({f"{folder}/a.py": ""})


def test_what_is_allowed(check):
    files = {
        "_packing/packer.py": "import os, cuferry._packing.plan.a, cuferry._host.b",
        "_packing/plan/a.pyx": '"""\nimport cuferry._packing.packer\n"""\nfrom .a cimport x',
        "_packing/plan/a.pxd": "# cimport cuferry._packing.packer\nfrom libc.stdint cimport *",
        "_host/b.py": "",
    }
    assert check(files) == ""
