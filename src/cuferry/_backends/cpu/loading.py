"""Loads a shared library from its bytes, with no folder that must be writable or hold programs."""

from __future__ import annotations

import ctypes
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager

from cuferry._compiler.names import demangle
from cuferry._errors import CompileError, OutOfMemoryError

_MFD_CLOEXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)
_serial_numbers = itertools.count()


@contextmanager
def memory_file(content: bytes) -> Iterator[int]:
    """The descriptor of a file that lies in memory."""
    # Pythons that were built for an old C library, such as conda-forge's, lack `os.memfd_create`.
    descriptor = _libc.memfd_create(b"cuferry module", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OutOfMemoryError(f"The module cannot be loaded: {os.strerror(ctypes.get_errno())}.")
    with open(descriptor, "wb") as file:
        file.write(content)
        file.flush()
        yield descriptor


def load_library(image: bytes) -> ctypes.CDLL:
    """A new copy of the library, with globals of its own."""
    with memory_file(image) as descriptor:
        # The loader takes a path that it has seen before for the same library, and descriptors are
        # reused. So each load spells its path differently, with steps that lead nowhere.
        steps = "".join("./" if bit == "1" else "/" for bit in f"{next(_serial_numbers):b}")
        path = f"/proc/self/fd/{steps}{descriptor}"
        try:
            return ctypes.CDLL(path, os.RTLD_NOW)
        except OSError as error:
            reason = str(error).removeprefix(f"{path}: ")
            if symbol := reason.partition("undefined symbol: ")[2]:
                name = demangle(symbol)
                raise CompileError(f"The CPU back end has no `{name}` for kernels.") from None
            raise OutOfMemoryError(f"The module cannot be loaded: {reason}.") from None
