import os
import shutil

import pytest


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Returns the number of times that the JIT has run g++."""
    log, wrapper = tmp_path / "log", tmp_path / "g++"
    log.touch()
    wrapper.write_text(
        f'#!/bin/sh\ncase "$*" in *jit/prelude.h*) echo >> "{log}";; esac\n'
        f'PATH=${{PATH#*"{tmp_path}":}}\n'  # or ccache's g++ would run this again
        f'exec "{shutil.which("g++")}" "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CXX", raising=False)
    return lambda: len(log.read_text())
