"""Finds and starts back ends. Nothing else knows them by name.

A back end is imported when it is first asked for, so that a program pays only for those it uses.
"""

from __future__ import annotations

import functools
import os
import re
import sys
import threading
from collections.abc import Callable
from typing import get_args

from cuferry._backends.protocol import Backend, Memory
from cuferry._errors import ArgumentError

SETTING = "CUFERRY_DEVICE"

_started: dict[int | None, Backend] = {}  # by ordinal
_starting = threading.Lock()


def started() -> list[Backend]:
    return list(_started.values())


def host() -> Backend:
    """The back end whose memory is the host's own."""
    from cuferry._backends.cpu.backend import CpuBackend

    return _start(None, CpuBackend)


def gpu(ordinal: int) -> Backend:
    if (known := _started.get(ordinal)) is not None:
        return known
    from cuferry._backends.cuda.backend import CudaBackend

    return _start(ordinal, lambda: CudaBackend(ordinal))


def _start(ordinal: int | None, make: Callable[[], Backend]) -> Backend:
    with _starting:
        if ordinal not in _started:
            _started[ordinal] = make()
        return _started[ordinal]


@functools.lru_cache(maxsize=64)
def named(name: str, origin: str = "device") -> Backend:
    """`origin` is where the name came from, for the error."""
    match = re.fullmatch(r"cpu|cuda(?::([0-9]{1,4}))?", name.strip().lower())
    if not match:
        remedy = f' Write memory="{name}".' if name in get_args(Memory) else ""
        raise ArgumentError(
            f'{origin} must be "cpu", "cuda" or such as "cuda:1", not {name!r}.{remedy}'
        )
    return host() if match[0] == "cpu" else gpu(int(match[1] or 0))


def default() -> Backend:
    setting = os.environ.get(SETTING)
    return named(setting, SETTING) if setting else _first_present()


@functools.cache
def _first_present() -> Backend:
    if _gpu_count():
        return gpu(0)
    notice = (
        "cuferry: no GPU found, so kernels run on the CPU. CUFERRY_DEVICE=cpu hides this notice."
    )
    print(notice, file=sys.stderr)
    return host()


def names(*, with_gpus: bool = True) -> list[str]:
    """Of the devices that this process sees, none of which is started for it."""
    return [*(f"cuda:{ordinal}" for ordinal in range(_gpu_count() if with_gpus else 0)), "cpu"]


def describe_driver() -> str:
    """Raises if there is a GPU that cannot be used."""
    from cuferry._backends.cuda.driver import version

    return f"CUDA {version()}" if _gpu_count() else "no GPU found"


def _gpu_count() -> int:
    from cuferry._backends.cuda.driver import gpu_count

    return gpu_count()
