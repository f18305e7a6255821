"""NVRTC: fast and always installed, but for device code only."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from cuferry._compiler import nvrtc_library
from cuferry._compiler.folders import scratch_directory
from cuferry._compiler.headers import cuda_include_dirs
from cuferry._compiler.includes import Includes
from cuferry._compiler.path_aliases import usable_file, usable_folder, usable_name
from cuferry._compiler.sources import line_directive, plain
from cuferry._compiler.toolchain import PRIVATE_INCLUDE_DIR, Job, Unit

# A directory that does not exist, so that the working directory is not searched for headers.
_UNIT_NAME = b"/<cuferry>/unit.cu"

_STAND_INS = {
    spelling: str(PRIVATE_INCLUDE_DIR / "standard" / f"{stand_in}.h")
    for stand_in, headers in {
        "stdint": ["stdint", "inttypes"],
        "limits": ["limits"],
        "float": ["float"],
        "math": ["math"],
        "stdlib": ["stdlib", "stdio", "string", "stddef", "assert", "stdbool"],
    }.items()
    for header in headers
    for spelling in (f"{header}.h", f"c{header}")
}
# Many kernel files include the driver's API out of habit, and NVRTC would refuse its functions.
_STAND_INS["cuda.h"] = _STAND_INS["stdlib.h"]


def library_path() -> str:
    return nvrtc_library.load()[1]


def version() -> str:
    return "{}.{}".format(*nvrtc_library.version_of(nvrtc_library.load()[0]))


class Nvrtc:
    name: Literal["nvrtc"] = "nvrtc"

    def __init__(self, job: Job, standard_stand_ins: bool) -> None:
        self.job = job
        self.standard_stand_ins = standard_stand_ins
        self._includes = Includes(job, 0)
        self.library_dirs = [*cuda_include_dirs(), *self._includes.toolkit_dirs]
        job.dependencies.add(library_path())

    def debug_cubin(self, unit: Unit) -> bytes:
        return self._compile(unit, (), debug=True)

    def optimised_cubin(self, units: Sequence[tuple[Unit, Sequence[str]]]) -> bytes:
        [(unit, instances)] = units
        return self._compile(unit, instances, debug=False)

    def optimised_ptx(self, units: Sequence[tuple[Unit, Sequence[str]]]) -> list[bytes]:
        return [self._compile(unit, names, debug=False).rstrip(b"\0") for unit, names in units]

    def _compile(self, unit: Unit, instances: Sequence[str], debug: bool) -> bytes:
        implied = tuple(
            usable_file(_STAND_INS.get(header, header)) for header in unit.implied_headers
        )
        text = self.job.text(replace(unit, implied_headers=implied), debug)
        options = [
            *(
                f"--include-path={usable_folder(path)}"
                for path in [*self._includes.directories, *self.library_dirs]
            ),
            *(f"--define-macro={name}={value}" for name, value in self.job.recipe.defines),
            "--device-int128",
            "--no-cache",  # its own cache starts the driver, which a later fork could not use
            # A branch for the CPU may leave out `__device__`.
            *(["-default-device"] if "CUFERRY_CPU" in dict(self.job.recipe.defines) else []),
            *self.job.options(unit, debug),
        ]
        stand_ins = _STAND_INS if self.standard_stand_ins else {}
        headers = self._includes.headers
        if all(plain(header) == header.replace(b"\r\n", b"\n") for header in headers.values()):
            return _run(text, options, stand_ins, instances, self.job.product)
        # NVRTC misreads a byte order mark and old Mac line ends, so it is shown plain copies.
        with scratch_directory() as root:
            for path, header in headers.items():
                copy = Path(root + path)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(line_directive(usable_name(path)) + plain(header))
            for directory in self._includes.directories:
                os.makedirs(root + directory, exist_ok=True)
            copies = [f"--include-path={root}{path}" for path in self._includes.directories]
            return _run(text, [*copies, *options], stand_ins, instances, self.job.product)


def _run(
    text: bytes,
    options: Sequence[str],
    stand_ins: dict[str, str],
    instances: Sequence[str],
    product: str,
) -> bytes:
    headers = {
        name.encode(): b'#include "%b"\n' % os.fsencode(usable_file(path))
        for name, path in stand_ins.items()
    }
    return nvrtc_library.compile_unit(_UNIT_NAME, text, headers, options, instances, product)
