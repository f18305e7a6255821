"""Runs the host's C++ compiler."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Sequence

from cuferry._errors import CompileError


def host_command() -> list[str]:
    """The compiler's path and any arguments that `CXX` gives it."""
    try:
        program, *arguments = shlex.split(os.environ.get("CXX", "")) or ["g++"]
    except ValueError as error:
        raise CompileError(f"CXX is not a command ({error}): set it to a g++.") from None
    path = shutil.which(program)
    if path is None:
        raise CompileError(
            f"Running kernels on the CPU needs a C++ compiler, and `{program}` was not found: "
            "install g++, or set CXX to its path."
        )
    return [path, *arguments]


def host_identity() -> str:
    """Changes with the compiler and its search path. For cache keys, so it starts no process."""
    command = host_command()
    status = os.stat(command[0])
    searched = [os.environ.get(name) for name in ("CPATH", "CPLUS_INCLUDE_PATH")]
    return f"{command} {status.st_size} {status.st_mtime_ns} {searched}"


def run_host_compiler(arguments: Sequence[str], directory: str) -> bytes:
    """What the compiler prints when it is run in `directory`."""
    import subprocess

    command = host_command()
    try:
        result = subprocess.run(
            [os.path.abspath(command[0]), *command[1:], *arguments],
            cwd=directory,
            env=os.environ | {"LC_ALL": "C", "TMPDIR": directory},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        raise CompileError(
            f"The C++ compiler {command[0]} cannot be run ({error.strerror}): set CXX to a g++."
        ) from None
    if result.returncode != 0:
        message = result.stderr.decode(errors="replace").strip()
        raise CompileError(message or f"{command[0]} failed with status {result.returncode}.")
    return result.stdout
