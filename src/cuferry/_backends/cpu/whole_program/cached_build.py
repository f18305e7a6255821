"""The build of `cuferry check`, which finds out for itself what options a program needs."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from cuferry._backends.cpu.whole_program.advice import advice_on
from cuferry._backends.cpu.whole_program.compiling import (
    BINARY,
    HOST_LANGUAGES,
    MODELLED_ARCH,
    Compiler,
    device_code_options,
    holds_cuda_headers,
    undefined_in,
)
from cuferry._backends.cpu.whole_program.toolkit import Toolkit, find_toolkit
from cuferry._compiler import diagnostics
from cuferry._compiler.cache import cache_directory, cached
from cuferry._compiler.folders import absolute
from cuferry._compiler.model import Recipe
from cuferry._compiler.path_aliases import descriptors, usable_folder, usable_name, with_real_paths
from cuferry._compiler.sources import line_directive, plain, unit_text
from cuferry._errors import CompileError

# The program's real build may use these, so none of what they allow is a mistake.
_PERMISSIVE = ("--extended-lambda", "--expt-relaxed-constexpr", "-Xcompiler=-fpermissive")
_IMPLIED_HEADERS = ("ctype.h", "math.h", "stdio.h", "stdlib.h", "string.h", "time.h", "new")
# nvcc only warns that it takes `long double` for `double`, or an extern variable for a new one.
_STRICTER = ("--diag-error=20208", "--diag-error=20044")
_RELOCATABLE, _OPENMP = "-rdc=true", "-Xcompiler=-fopenmp"
_NEEDS_LINKING = re.compile(
    r"treated as a static definition|Unresolved extern function|requires separate compilation"
    r"|previously declared here\n.*\bextern\b"
)
_SEARCH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_OPTION_VARIABLES = ("NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")


class Linking(NamedTuple):
    libraries: Sequence[str]
    library_dirs: Sequence[str]
    linker_options: Sequence[str]


class Compiled(NamedTuple):
    needs: list[str]  # options that all files must be compiled and linked with
    code: bytes


def build_program(recipe: Recipe, linking: Linking, scratch: Path, *, all_cuda: bool) -> Path:
    """Returns the executable. `scratch` is a folder that is named by a descriptor."""
    paths = [str(source) for source in recipe.sources]
    sources = [path for path in paths if not BINARY.search(path)]
    host_compiler = shutil.which(os.environ.get("CXX") or "g++")
    common = [f"-ccbin={host_compiler}"] if host_compiler else []
    compiler = Compiler(_toolkit(scratch), scratch, [int(scratch.name)], settings=_search_paths())
    build = _Build(compiler, recipe, all_cuda, common)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        while True:
            results = list(pool.map(build.compile, sources))
            if not (needs := {need for each in results for need in each.needs} - {*build.options}):
                break
            build = replace(build, options=[*build.options, *sorted(needs)])
    objects = [scratch / f"{number}.o" for number in range(len(results))]
    for path, result in zip(objects, results, strict=True):
        path.write_bytes(result.code)
    build.link(objects, [path for path in paths if path not in sources], linking)
    return scratch.resolve() / "program"


def _search_paths() -> dict[str, str]:
    """With absolute folders, since files are compiled in another."""
    given = {name: os.environ.get(name) for name in _SEARCH_VARIABLES}
    return {name: ":".join(map(absolute, path.split(":"))) for name, path in given.items() if path}


def _toolkit(scratch: Path) -> Toolkit:
    try:
        return find_toolkit(cache_directory())
    except OSError:
        return find_toolkit(scratch)


@dataclass(frozen=True)
class _Build:
    compiler: Compiler
    recipe: Recipe
    all_cuda: bool
    options: list[str]

    def compile(self, source: str) -> Compiled:
        language = "cu" if self.all_cuda else HOST_LANGUAGES.get(Path(source).suffix, "cu")
        key = [
            *("object", self.compiler.toolkit.identity, source, language, *self.options),
            repr(replace(self.recipe, sources=())),
            repr(self.compiler.settings),
            *(os.environ.get(name, "") for name in _OPTION_VARIABLES),
        ]
        needs, _, code = cached(key, lambda: self._compile(source, language)).partition(b"\n")
        return Compiled(json.loads(needs), code)

    def _compile(self, source: str, language: str) -> tuple[bytes, Iterable[str]]:
        seed = hashlib.sha256(os.fsencode(source)).hexdigest()[:16]
        folder = self.compiler.scratch / seed
        folder.mkdir(exist_ok=True)
        text, flags, rule, output = (folder / name for name in ("text", "flags", "rule", "code.o"))
        if language == "cu":
            text.write_bytes(unit_text(self.recipe, source, _IMPLIED_HEADERS, usable_name))
        else:
            text.write_bytes(line_directive(usable_name(source)) + plain(Path(source).read_bytes()))
        _write_options(flags, self._preprocessor_options(source))
        arguments = [
            *("-c", *self.options, *device_code_options(str(MODELLED_ARCH))),
            *(self.recipe.options if language != "c" else ()),
            *((*_PERMISSIVE, *_STRICTER, f"--frandom-seed={seed}") if language == "cu" else ()),
            *("-MD", "-MF", str(rule), "-Xcompiler", f"@{flags}"),
            *("-include", str(text), "-x", language, os.devnull),
        ]
        # nvcc would hand the working folder's path to a shell too.
        inherited = [*self.compiler.descriptors, *descriptors()]
        compiler = replace(self.compiler, scratch=folder, descriptors=inherited, folder="/")
        result = compiler.compile(arguments, str(output), cuda=language == "cu")
        read = [source, *(_dependencies(rule) if rule.exists() else ())]
        needs = [_OPENMP] if any(path.endswith("/omp.h") for path in read) else []
        if result.status and _RELOCATABLE not in self.options and _NEEDS_LINKING.search(result.log):
            needs.append(_RELOCATABLE)
        elif result.status:
            raise _refusal(with_real_paths(result.log))
        code = b"" if result.status else output.read_bytes()
        inputs = [*read, *self._hiding(source, read), shutil.which("gcc") or ""]
        return json.dumps(needs).encode() + b"\n" + code, inputs

    def _preprocessor_options(self, source: str) -> Iterator[str]:
        yield f"-iquote{usable_folder(os.path.dirname(source))}"
        for folder in self.recipe.include_dirs:
            yield ("-idirafter" if holds_cuda_headers(folder) else "-I") + usable_folder(folder)
        yield from (f"-D{name}={value}" for name, value in self.recipe.defines)

    def _hiding(self, source: str, read: list[str]) -> Iterator[str]:
        """Where a new header would be found in place of one that was read."""
        folders = [os.path.dirname(source), *self.recipe.include_dirs]
        for path in read:
            within = [path[len(each) + 1 :] for each in folders if path.startswith(f"{each}/")]
            for name in within or [os.path.basename(path)]:
                yield from (os.path.join(folder, name) for folder in folders)

    def link(self, objects: list[Path], binaries: list[str], linking: Linking) -> None:
        scratch = self.compiler.scratch
        shared = [path for path in binaries if not path.endswith((".o", ".a"))]
        folders = list(map(absolute, linking.library_dirs))

        def alias(path: str) -> str:
            name = hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
            link = scratch / f"{name}{Path(path).suffix if path in binaries else ''}"
            if not link.is_symlink():
                link.symlink_to(path)
            return str(link)

        searched = (f"-rpath={path}" for path in (*folders, *map(os.path.dirname, shared)))
        direct = ("--no-as-needed", *shared, *searched)
        _write_options(scratch / "link", (word for each in direct for word in ("-Xlinker", each)))
        result = self.compiler.link(
            [
                *(*self.options, *device_code_options(str(MODELLED_ARCH)), *map(str, objects)),
                *(alias(path) for path in binaries if path not in shared),
                *(f"-L{alias(folder)}" for folder in folders),
                *(f"-l{name}" for name in linking.libraries),
                *(f"-Xlinker={option}" for option in linking.linker_options),
                *("-Xcompiler", f"@{scratch}/link", "-o", str(scratch / "program")),
            ]
        )
        if result.status:
            raise _unlinked(result.log)


def _write_options(path: Path, options: Iterable[str]) -> None:
    """nvcc splits its arguments at commas and hands them to a shell. GNU tools read this file."""
    quoted = (re.sub(rb"""[\s'"\\]""", rb"\\\g<0>", os.fsencode(option)) for option in options)
    path.write_bytes(b"\n".join(quoted))


def _dependencies(rule: Path) -> list[str]:
    # nvcc writes one path on each line, and escapes only spaces.
    lines = os.fsdecode(rule.read_bytes()).splitlines()[1:]
    paths = (with_real_paths(line.removesuffix("\\").strip().replace("\\ ", " ")) for line in lines)
    return [path for path in paths if path.startswith("/") and not path.startswith("/proc/self/")]


def _refusal(log: str) -> CompileError:
    advice = advice_on(log)
    message = str(diagnostics.compile_error(log, *advice))
    return CompileError(
        f"nvcc refuses the program:\n{message.replace('in `include_dirs=`', 'with -I')}"
    )


def _unlinked(log: str) -> CompileError:
    missing = undefined_in(log)
    if "main" in missing:
        return CompileError("The program has no `main`. Give all of its source files.")
    if missing:
        return CompileError(
            f"No file defines {', '.join(missing)}. Give all of the program's source files, and "
            "its libraries with -l."
        )
    if twice := re.search(r"multiple definition of `(?!__device_stub)(.*?)'", log):
        return CompileError(
            f"Several files define {twice[1]}. Leave out any source that another one includes, and "
            "make a function in a header `inline`."
        )
    return CompileError(log.strip())
