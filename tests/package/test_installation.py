"""The last commit, installed in each way into a clean environment. It needs a package index."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import cuferry as cf

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "src/cuferry"
NOT_INSTALLED = {".pyx", ".pxd", ".pyc", ".so"}


def needed_files(package):
    paths = (path for path in package.rglob("*") if path.is_file())
    return {path.relative_to(package) for path in paths if path.suffix not in NOT_INSTALLED}


def output_of(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_file_of_the_package_is_declared():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    data = [path for glob in settings["package-data"]["cuferry"] for path in PACKAGE.glob(glob)]
    code = [path for init in PACKAGE.rglob("__init__.py") for path in init.parent.glob("*.py")]
    assert {path.relative_to(PACKAGE) for path in data + code} == needed_files(PACKAGE)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """With the sdist, and the wheel that is built from it, in dist/."""
    clone = tmp_path_factory.mktemp("clone")
    output_of("git", "clone", ROOT, clone, cwd=ROOT)
    output_of(sys.executable, "-m", "build", cwd=clone)
    return clone


@pytest.mark.large
@pytest.mark.parametrize("source", ["*.whl", "*.tar.gz", "git"], ids=["wheel", "sdist", "git"])
def test_an_installation_runs_the_readmes_example(clone, tmp_path, monkeypatch, source):
    monkeypatch.setenv("CUFERRY_CACHE_DIR", str(tmp_path / "cache"))
    target = f"git+{clone.as_uri()}" if source == "git" else next(clone.glob(f"dist/{source}"))
    programs = tmp_path / "venv/bin"
    output_of(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    output_of(programs / "pip", "install", target, cwd=tmp_path)

    example = re.search(r"```python\n(.*?)```", (clone / "README.md").read_text(), re.DOTALL)[1]
    (tmp_path / "example.py").write_text(f"{example}\nprint(cells['total'].download().tolist())")
    assert output_of(programs / "python", "example.py", cwd=tmp_path).endswith("[6.0, 0.0]\n")
    assert cf.__version__ in output_of(programs / "cuferry", "--version", cwd=tmp_path)
    program = clone / "tests/cli/programs/correct/shallow_copy.cu"
    assert output_of(programs / "cuferry", "check", program, cwd=tmp_path) == "6\n"
    assert output_of(programs / "cuferry-nvcc", "-run", program, cwd=tmp_path) == "6\n"
    (installed,) = tmp_path.glob("venv/lib/*/site-packages/cuferry")
    assert needed_files(installed) == needed_files(clone / "src/cuferry")
