"""The steps from a source to a program, which `cuferry-nvcc` and `cuferry check` share."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cuferry._backends.cpu.whole_program.libraries import OPTIONAL, library_of
from cuferry._backends.cpu.whole_program.toolkit import HOST_HEADER, Toolkit, run_tool

HOST_LANGUAGES = {".c": "c", ".cc": "c++", ".cpp": "c++", ".cxx": "c++", ".C": "c++"}
BINARY = re.compile(r"\.(o|a|so[.\d]*)$")
MODELLED_ARCH = 90

# PyTorch pins older CUDA headers than the newest nvcc's.
MACROS = ("-DCUFERRY_CPU", "-DCUFERRY_CHECK", "-DCCCL_DISABLE_CTK_COMPATIBILITY_CHECK")
# Reports need the lines of every call. A program's own options come later, and win.
_HOST_FLAGS = (
    *("-O1", "-gdwarf-4", "-g1", "-fno-optimize-sibling-calls", "-fstack-clash-protection"),
    *("-fno-builtin-printf", "-fno-builtin-malloc", "-U_FORTIFY_SOURCE"),
)
# With either, g++ calls the runtime before each access. The first misses a direct use of a global
# variable, and the second a struct that is passed or returned by value.
_INSTRUMENTED = (
    *("-fsanitize=kernel-address", "--param=asan-instrumentation-with-call-threshold=0"),
    *("--param=asan-stack=0", "--param=asan-globals=0", "-fno-sanitize-address-use-after-scope"),
    "-U__SANITIZE_ADDRESS__",
)
_INSTRUMENTED_WITH_GLOBALS = (
    *("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", "-Wno-tsan"),
    "-U__SANITIZE_THREAD__",
)
_USES_DEVICE_VARIABLE = re.compile(r"cannot be directly (read|written) in a host function")


@dataclass(frozen=True)
class Result:
    status: int
    log: str


@dataclass(frozen=True)
class Compiler:
    """`scratch` is for temporary files. If it is named by a descriptor, nvcc must inherit that."""

    toolkit: Toolkit
    scratch: Path
    descriptors: Sequence[int] = ()
    folder: str | None = None  # to work in
    settings: Mapping[str, str] = field(default_factory=dict)  # of the environment

    def compile(self, arguments: Sequence[str], output: str, *, cuda: bool) -> Result:
        """`arguments` name one source, and ask for an object."""
        header = ["-include", HOST_HEADER] if cuda else []
        for checks in (_INSTRUMENTED, _INSTRUMENTED_WITH_GLOBALS):
            # Neither goes with another sanitizer, or with code that is made only at link time.
            last = ",".join(("-fno-lto", "-fno-sanitize=all", *checks))
            first = [*MACROS, *header, f"-Xcompiler={','.join(_HOST_FLAGS)}"]
            result = self.run([*first, *arguments, f"-Xcompiler={last}", "-o", output])
            if result.status or not _USES_DEVICE_VARIABLE.search(result.log):
                break
        if result.status == 0 and os.path.isfile(output):
            self._add_loader(output)
        return result

    def link(self, arguments: Sequence[str]) -> Result:
        folder = str(self.toolkit.root / "lib64").replace(",", r"\,")
        # A sanitizer's library would take the calls that are meant for our runtime.
        arguments = [*arguments, "-Xcompiler=-fno-sanitize=all"]
        result = self.run([f"-L{folder}", *arguments])
        # The toolkit does not know of headers that the program found by its own -I.
        missing = [name for name in undefined_in(result.log) if library_of(name, OPTIONAL)]
        if not (result.status and missing):
            return result
        loader = self.toolkit.loader_with(missing, self.scratch)
        return self.run([f"-L{folder}", str(loader), *arguments])

    def run(self, arguments: Sequence[str]) -> Result:
        done = subprocess.run(
            [self.toolkit.nvcc, *arguments],
            env=os.environ | {**self.settings, "LC_ALL": "C", "TMPDIR": str(self.scratch)},
            cwd=self.folder,
            pass_fds=self.descriptors,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        return Result(done.returncode, os.fsdecode(done.stdout))

    def _add_loader(self, output: str) -> None:
        names = (name for name in self.toolkit.supplied if name.startswith("__wrap_"))
        wraps = [f"--wrap={name.removeprefix('__wrap_')}" for name in names]
        plain = Path(os.path.realpath(self.scratch), "plain.o")
        output = os.path.realpath(output)
        shutil.move(output, plain)  # so that an object is never left without the loader
        _rename_string_functions(plain)
        run_tool("ld", "-r", *wraps, plain, self.toolkit.loader, "-o", output)


def _rename_string_functions(path: Path) -> None:
    """From C++20 on, a program has its own copies of these. They would replace the C++ library's,
    and so run their checks inside our runtime, which holds the checker's lock.
    """
    defined = run_tool("nm", "--defined-only", path).split()
    names = {name for name in defined if re.match("_ZNK?St7__cxx1112basic_string", name)}
    if names:
        table = path.with_suffix(".names")
        table.write_text("".join(f"{name} {name}.checked\n" for name in sorted(names)))
        run_tool("objcopy", f"--redefine-syms={table}", path)


def device_code_options(arch: str, *, debug: bool = False) -> list[str]:
    """For PTX alone, as plain text with its source lines."""
    return [f"-arch=compute_{arch}", "-no-compress", *([] if debug else ["-lineinfo"])]


def holds_cuda_headers(folder: str) -> bool:
    """Such a folder must be searched last: those in crt/ work only with their own nvcc."""
    return os.path.exists(os.path.join(folder, "crt/host_runtime.h"))


def undefined_in(log: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"undefined reference to `(.*)'", log)))
