"""The working folder, which may have been deleted, and temporary ones, which may be unwritable."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cuferry._errors import CompileError


def working_directory() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def absolute(path: str | os.PathLike[str]) -> str:
    try:
        return os.path.abspath(path)
    except FileNotFoundError:
        raise CompileError(
            f"{path} is relative to the working folder, which has been deleted. Give an absolute "
            "path, or change to another folder."
        ) from None


@contextmanager
def writing_temporary_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CompileError(
            f"The compiler's temporary files cannot be written ({error}). Set TMPDIR to a folder "
            "that is writable and has room."
        ) from None


@contextmanager
def scratch_directory() -> Iterator[str]:
    """A temporary folder for the files of one build."""
    from tempfile import TemporaryDirectory

    with writing_temporary_files(), TemporaryDirectory(prefix="cuferry-") as directory:
        yield directory


@contextmanager
def scratch_by_descriptor() -> Iterator[Path]:
    """nvcc hands paths to a shell, so the folder is named by a descriptor that nvcc inherits."""
    with scratch_directory() as directory:
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield Path(f"/proc/self/fd/{descriptor}")
        finally:
            os.close(descriptor)
