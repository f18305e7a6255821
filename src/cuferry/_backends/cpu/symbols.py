"""Addresses in compiled code, as places in the user's source."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_PACKAGE = os.path.realpath(os.path.join(os.path.dirname(__file__), "../.."))
_SYSTEM_OR_GENERATED = re.compile(
    r"^/usr/include/|/include/c\+\+/|/lib/gcc/|^/dev/null|^\?|<generated>|\.cudafe1\.|/link\.stub$"
    r"|nvcc_internal_|__nv_nvrtc_builtin_header"
)
# A folder that has one of these holds NVIDIA's headers.
_LANDMARKS = ("cuda_runtime_api.h", "thrust/version.h", "curand_kernel.h")


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class LoadedFile(NamedTuple):
    """An executable or a library, from `start` to `end`. Its addresses count from `base`."""

    path: str
    base: int
    start: int
    end: int


class Frame(NamedTuple):
    function: str
    place: Place


class Places(NamedTuple):
    known: dict[int, list[Frame]]

    def frames(self, trace: Sequence[int]) -> list[Frame]:
        return [frame for at in trace for frame in self.known.get(at, ())]

    def of(self, trace: Sequence[int]) -> list[Place]:
        """The user's own lines in a trace of calls, innermost first, inlined ones included."""
        frames = self.frames(trace)
        # A launch calls a host function that has the kernel's name and line, and that a stub.
        callees = ["", *(frame.function for frame in frames)]
        own = (
            place
            for (function, place), callee in zip(frames, callees, strict=False)
            if place.line and "__device_stub_" not in function + callee
            if not is_library(place.file)
        )
        return list(dict.fromkeys(own))


def find_places(files: Iterable[LoadedFile], traces: Iterable[Sequence[int]]) -> Places:
    addresses = {at for trace in traces for at in trace}
    tool = shutil.which("addr2line") or shutil.which("addr2line", path=os.defpath)
    known: dict[int, list[Frame]] = {}
    for file in files:
        offsets = "\n".join(
            f"{at - file.base:x}" for at in addresses if file.start <= at < file.end
        )
        # The system's debug information is slow to read, and has none of the user's lines.
        if not offsets or tool is None or re.search(r"/lib(c|stdc\+\+|gomp)\.so|/ld-", file.path):
            continue
        done = subprocess.run(
            [tool, "-aife", file.path], input=offsets.encode(), capture_output=True
        )
        for offset, text in re.findall(
            r"(?m)^(0x\w+)\n((?:(?!0x).*\n)*)", os.fsdecode(done.stdout)
        ):
            frames = re.findall(r"(.*)\n(?:\./)*(.*):(?:(\d+)|\?)(?: \(.*\))?\n", text)
            known[file.base + int(offset, 16)] = [
                Frame(function, Place(path, int(line or 0))) for function, path, line in frames
            ]
    return Places(known)


def is_library(file: str) -> bool:
    if _SYSTEM_OR_GENERATED.search(file):
        return True
    if not os.path.isabs(file):
        return False
    return os.path.realpath(file).startswith(f"{_PACKAGE}/") or _is_nvidias(os.path.dirname(file))


@functools.cache
def _is_nvidias(folder: str) -> bool:
    if any(os.path.exists(f"{folder}/{landmark}") for landmark in _LANDMARKS):
        return True
    return os.path.dirname(folder) != folder and _is_nvidias(os.path.dirname(folder))
