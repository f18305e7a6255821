"""`cuferry info`: the devices, the compilers and the cache, or what is wrong with each."""

from __future__ import annotations

import argparse
import platform
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from cuferry import __version__
from cuferry._backends import registry
from cuferry._compiler.cache import cache_directory
from cuferry._compiler.headers import cuda_include_dirs, own_include_dir
from cuferry._data.device import Device, default_device
from cuferry._errors import CompileError, Error
from cuferry._packing.cpython.batch import USES_PRIVATE_LAYOUT


def add_parser(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "info",
        help="show the devices, the compilers and the cache",
        description="Shows the devices, compilers and cache that cuferry finds on this machine, "
        "with a remedy for what is missing.",
        epilog="The exit status is 1 if the default device cannot be used, and otherwise 0.",
    )
    parser.add_argument(
        "--cmake-dir", action="store_true", help="print only the folder for CMake's find_package"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    if options.cmake_dir:
        print(Path(own_include_dir()).with_name("cmake"))
        return 0
    print(f"cuferry {__version__}, Python {platform.python_version()}, NumPy {np.__version__}")
    print("\nDevices")
    usable = _show("default", lambda: str(default_device()))
    for name in registry.names(with_gpus=_show("driver", registry.describe_driver)):
        _show(name, partial(_hardware, name))
    print("\nCompilers")
    _show("NVRTC", _nvrtc)
    _show("nvcc", _nvcc)
    _show("C++", _host_compiler)
    print("\nPacking")
    _show("route", _route)
    print("\nFiles")
    _show("headers", own_include_dir)
    _show("CUDA headers", lambda: ", ".join(cuda_include_dirs()))
    _show("cache", _cache)
    return 0 if usable else 1


def _show(name: str, ask: Callable[[], str]) -> bool:
    """One part's failure must not hide the others."""
    try:
        answer, works = ask(), True
    except (Error, OSError) as error:
        answer, works = f"unusable: {error}", False
    print(f"  {name:<12}  {answer}", flush=True)
    return works


def _hardware(device: str) -> str:
    return Device(device).description


def _nvrtc() -> str:
    from cuferry._compiler import nvrtc

    return f"{nvrtc.version()}, {nvrtc.library_path()}"


def _nvcc() -> str:
    from cuferry._compiler import nvcc

    if (path := nvcc.find_nvcc()) is None:
        raise CompileError(f"not found. For source with host code, {nvcc.INSTALL_REMEDY}.")
    return f"{nvcc.version(path)}, {path}"


def _host_compiler() -> str:
    from cuferry._backends.cpu.whole_program.toolkit import run_tool

    return f"{run_tool('g++', '--version').splitlines()[0]}, {shutil.which('g++')}"


def _route() -> str:
    if USES_PRIVATE_LAYOUT:
        return "direct: it reads CPython's private layout, on threads"
    return "portable: it reads objects through the public API, which is slower"


def _cache() -> str:
    sizes = [entry.stat().st_size for entry in cache_directory().glob("*.cuferry")]
    entries = f"{len(sizes)} {'entry' if len(sizes) == 1 else 'entries'}"
    return f"{cache_directory()} ({entries}, {sum(sizes) / 2**20:.1f} MiB)"
