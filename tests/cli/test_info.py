"""`cuferry info` says what it finds, and goes on when something is missing."""

import platform
import re
from pathlib import Path

import pytest
from module.support import run_python

import cuferry as cf


def info():
    done = run_python("-m", "cuferry", "info")
    assert "Traceback" not in done.stderr
    return done, dict(re.findall(r"^  (\S+(?: \S+)?)  +(.*)$", done.stdout, re.MULTILINE))


def test_devices_compilers_and_files(device, monkeypatch, tmp_path):
    monkeypatch.setenv("CUFERRY_CACHE_DIR", str(tmp_path))
    (tmp_path / "a.cuferry").write_bytes(bytes(3 << 19))
    done, lines = info()
    assert done.returncode == 0
    assert done.stdout.startswith(f"cuferry {cf.__version__}, Python {platform.python_version()}")
    assert lines["default"] == str(cf.Device(device))
    assert lines[lines["default"]] == cf.Device(device).description
    assert lines["NVRTC"].startswith("13.")
    assert Path(lines["headers"], "cuferry/containers.h").is_file()
    assert lines["cache"] == f"{tmp_path} (1 entry, 1.5 MiB)"


def test_a_missing_compiler_gets_its_remedy(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CUFERRY_CACHE_DIR", str(tmp_path / "absent"))
    done, lines = info()
    assert done.returncode == 0
    assert "need g++" in lines["C++"]
    assert "0 entries" in lines["cache"]


@pytest.mark.parametrize(
    ("setting", "message"), [("cuda:99", "There is no cuda:99"), ("gpu", "CUFERRY_DEVICE must be")]
)
def test_an_unusable_default_device_is_a_failure(monkeypatch, setting, message):
    monkeypatch.setenv("CUFERRY_DEVICE", setting)
    done, lines = info()
    assert done.returncode == 1
    assert message in lines["default"]
    assert "cache" in lines


@pytest.mark.parametrize("command", [[], ["info"], ["layout"]])
def test_help(command):
    done = run_python("-m", "cuferry", *command, "--help")
    assert done.returncode == 0
    assert "compiler" in done.stdout
