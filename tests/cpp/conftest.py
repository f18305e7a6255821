import shutil
import sys
from pathlib import Path

import pytest

from cuferry._compiler.headers import own_include_dir
from cuferry._compiler.nvcc import find_nvcc


@pytest.fixture(scope="session")
def compilers():
    """The command that builds a program for each device."""
    nvcc = shutil.which("nvcc") or find_nvcc()
    libraries = f"-L{Path(nvcc).parents[1] / 'lib'}"  # a wheel's nvcc does not know where they are
    return {
        "cpu": [sys.executable, "-m", "cuferry_nvcc"],
        "cuda": [nvcc, libraries, "-I", own_include_dir()],
    }
