"""Loads NVRTC 13 and calls it.

cuda.bindings would call whichever NVRTC is in the process already, such as that of a PyTorch for
CUDA 12, and its releases cannot be installed beside every PyTorch.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from importlib import metadata
from pathlib import Path

from cuferry._compiler.toolchain import Rejected
from cuferry._errors import CompileError

_MAJOR = 13
_REMEDY = f"Install it with `pip install 'nvidia-cuda-nvrtc=={_MAJOR}.*'`."


@functools.cache
def load() -> tuple[ctypes.CDLL, str]:
    """The library and its path."""
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        path = str(load_nvidia_dynamic_lib("nvrtc").abs_path)
    except DynamicLibNotFoundError:
        raise CompileError(f"NVRTC is missing. {_REMEDY}") from None
    library = ctypes.CDLL(path)
    major, minor = version_of(library)
    if major == _MAJOR:
        return library, path
    if own := _installed():
        # NVRTC opens its companion by name alone, which finds one that is loaded.
        for companion in own.parent.glob(f"libnvrtc-builtins.so.{_MAJOR}.*"):
            ctypes.CDLL(str(companion))
        return ctypes.CDLL(str(own)), str(own)
    raise CompileError(
        f"cuferry needs NVRTC {_MAJOR}, and found only NVRTC {major}.{minor}, {path}. {_REMEDY}"
    )


def _installed() -> Path | None:
    for package in metadata.distributions(name="nvidia-cuda-nvrtc"):
        for file in package.files or ():
            if file.name == f"libnvrtc.so.{_MAJOR}":
                return Path(file.locate())
    return None


def version_of(library: ctypes.CDLL) -> tuple[int, int]:
    major, minor = c_int(), c_int()
    library.nvrtcVersion(byref(major), byref(minor))
    return major.value, minor.value


def compile_unit(
    name: bytes,
    text: bytes,
    headers: Mapping[bytes, bytes],
    options: Sequence[str],
    instances: Sequence[str],
    product: str,
) -> bytes:
    """`product` is "cubin" or "ptx"."""
    program = c_void_p()
    bodies, names = _strings([*headers.values()]), _strings([*headers])
    _call("nvrtcCreateProgram", byref(program), text, name, len(headers), bodies, names)
    try:
        for instance in instances:
            _call("nvrtcAddNameExpression", program, instance.encode())
        encoded = _strings([os.fsencode(option) for option in options])
        if status := load()[0].nvrtcCompileProgram(program, len(options), encoded):
            log = _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise Rejected(log or _status_name(status))
        return _fetch(program, product.upper())
    finally:
        _call("nvrtcDestroyProgram", byref(program))


def _strings(items: Sequence[bytes]) -> ctypes.Array[c_char_p]:
    return (c_char_p * len(items))(*items)


def _call(function: str, *arguments: object) -> None:
    if status := getattr(load()[0], function)(*arguments):
        raise CompileError(f"{function} failed with {_status_name(status)}.")


def _status_name(status: int) -> str:
    describe = ctypes.CFUNCTYPE(c_char_p, c_int)(("nvrtcGetErrorString", load()[0]))
    return str(describe(status).decode())


def _fetch(program: c_void_p, product: str) -> bytes:
    size = c_size_t()
    _call(f"nvrtcGet{product}Size", program, byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    _call(f"nvrtcGet{product}", program, buffer)
    return buffer.raw
