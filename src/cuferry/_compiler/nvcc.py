"""nvcc: for source with host code or the standard library, and for several files together."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from cuferry._compiler.folders import absolute, scratch_by_descriptor, working_directory
from cuferry._compiler.includes import Includes
from cuferry._compiler.path_aliases import descriptors, usable_folder, with_real_paths
from cuferry._compiler.sources import source_directory
from cuferry._compiler.toolchain import Job, Rejected, Unit
from cuferry._errors import CompileError

INSTALL_REMEDY = "install it with `pip install 'cuferry[nvcc]'`, or put a CUDA toolkit on the PATH"
_LAMBDAS = "--extended-lambda"  # a program's own build gives it, so its source does not say


def find_nvcc() -> str | None:
    """The wheel's, or else the one on the PATH, or else an installed toolkit's."""
    from cuda.pathfinder import find_nvidia_binary_utility

    found: str | None = find_nvidia_binary_utility("nvcc")
    is_wheel = found is not None and Path(found).match("nvidia/*/bin/nvcc")
    return found if is_wheel else shutil.which("nvcc") or found


def version(path: str) -> str:
    with scratch_by_descriptor() as scratch:
        found = re.search(r"\bV([\d.]+)", _run(path, ["--version"], scratch))
    return found[1] if found else "unknown"


def toolkit_include_dirs() -> list[str]:
    """Where nvcc looks without being asked. A toolkit has headers that the wheels lack."""
    if (path := find_nvcc()) is None:
        return []
    try:
        with scratch_by_descriptor() as scratch:
            plan = _run(path, ["--dryrun", "-E", "-x", "cu", os.devnull], scratch)
    except CompileError:
        return []  # whoever needs this nvcc reports it
    return re.findall(r'(?m)^#\$ INCLUDES="-I([^"]+)"', plan)


class Nvcc:
    name: Literal["nvcc"] = "nvcc"

    def __init__(self, job: Job, path: str) -> None:
        self.job = job
        self.library_dirs: set[str] = set()
        self._path = path
        self._asked_for: list[str] = []
        job.dependencies.add(path)
        # nvcc reports the headers that it read, but not the places where it found none.
        for index in range(len(job.recipe.sources)):
            self.library_dirs.update(Includes(job, index).toolkit_dirs)

    def debug_cubin(self, unit: Unit) -> bytes:
        with scratch_by_descriptor() as scratch:
            return self._compile(unit, b"", scratch, debug=True).read_bytes()

    def optimised_cubin(self, units: Sequence[tuple[Unit, Sequence[str]]]) -> bytes:
        with scratch_by_descriptor() as scratch:
            cubins = [
                self._compile(unit, _instantiations(instances), scratch, debug=False)
                for unit, instances in units
            ]
            if not self.job.relocatable:
                return cubins[0].read_bytes()
            linked = scratch / "linked.cubin"
            link: list[str | Path] = [
                "-dlink",
                "-cubin",
                f"-arch={self.job.arch}",
                *cubins,
                "-o",
                linked,
            ]
            _run(self._path, link, scratch)
            return linked.read_bytes()

    def optimised_ptx(self, units: Sequence[tuple[Unit, Sequence[str]]]) -> list[bytes]:
        with scratch_by_descriptor() as scratch:
            return [
                self._compile(unit, _instantiations(instances), scratch, debug=False).read_bytes()
                for unit, instances in units
            ]

    def _compile(self, unit: Unit, instantiations: bytes, scratch: Path, debug: bool) -> Path:
        recipe = self.job.recipe
        source = recipe.sources[unit.index]
        kind = self.job.product
        text, flags, rule, product = (
            scratch / f"source{unit.index}.{suffix}" for suffix in ("cu", "flags", "d", kind)
        )
        text.write_bytes(self.job.text(unit, debug) + instantiations)
        # nvcc splits its arguments at commas and hands them to a shell. The host preprocessor
        # reads this file itself, so paths and macros arrive as they are.
        preprocessor = [
            *(
                [f"-iquote{usable_folder(directory)}"]
                if (directory := source_directory(source))
                else []
            ),
            *(f"-I{usable_folder(directory)}" for directory in self.job.include_dirs),
            *(f"-D{name}={value}" for name, value in recipe.defines),
        ]
        flags.write_bytes(
            b"\n".join(re.sub(rb"""[\s'"\\]""", rb"\\\g<0>", os.fsencode(f)) for f in preprocessor)
        )
        try:
            _run(
                self._path,
                [
                    *(f"-{kind}", "-o", product, "-MD", "-MF", rule, "-Xcompiler", f"@{flags}"),
                    *(["-rdc=true"] if len(recipe.sources) > 1 else []),
                    "-DCCCL_DISABLE_CTK_COMPATIBILITY_CHECK",  # PyTorch pins older CUDA headers
                    *self._asked_for,
                    *self.job.options(unit, debug),
                    # Symbols with internal linkage hash the main file's path, so it is a fixed one.
                    *("-include", text, "-x", "cu", os.devnull),
                ],
                scratch,
            )
        except Rejected as rejected:
            if f"requires {_LAMBDAS}" in rejected.log and not self._asked_for:
                self._asked_for = [_LAMBDAS]
                return self._compile(unit, instantiations, scratch, debug)
            raise Rejected(_without_scratch(rejected.log, scratch)) from None
        self._note_headers(os.fsdecode(rule.read_bytes()), scratch)
        return product

    def _note_headers(self, rule: str, scratch: Path) -> None:
        # nvcc writes one path on each line, and escapes only spaces.
        paths = [line.removesuffix("\\").strip().replace("\\ ", " ") for line in rule.splitlines()]
        for path in map(with_real_paths, paths[1:]):
            if not path.startswith((f"{scratch}/", os.devnull)):
                self.job.dependencies.add(absolute(path))
            if os.path.basename(path) == "cuda_runtime.h":
                self.library_dirs.add(os.path.dirname(path))


def _run(nvcc: str, arguments: Sequence[str | Path], scratch: Path) -> str:
    try:
        result = subprocess.run(
            [nvcc, *arguments],
            cwd=None if working_directory() else scratch,
            env=os.environ | {"TMPDIR": str(scratch)},
            pass_fds=[int(scratch.name), *descriptors()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise CompileError(f"Cannot run {nvcc}: {error.strerror}.") from None
    if result.returncode:
        raise Rejected(result.stdout or f"nvcc ended with status {result.returncode}.")
    return result.stdout


def _instantiations(names: Sequence[str]) -> bytes:
    lines = (
        f"static void* cuferry_instance_{i} = (void*)&{name};\n" for i, name in enumerate(names)
    )
    return "".join(lines).encode()


def _without_scratch(log: str, scratch: Path) -> str:
    log = re.sub(r"(?m)^In file included from <command-line>:\n|,\n +from <command-line>", "", log)
    return log.replace(f"{scratch}{os.sep}", "")
