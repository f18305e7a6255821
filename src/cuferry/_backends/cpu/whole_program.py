"""Builds a CUDA program, host code and all, into one that checks itself as it runs."""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from cuferry._backends.cpu import runtime
from cuferry._backends.cpu.symbols import is_library
from cuferry._backends.cpu.toolchain import CHECK_FLAGS, CODE_FLAGS, BuildDirectory, link_flags
from cuferry._backends.cpu.translation.host_side import device_variables, is_extern
from cuferry._backends.cpu.translation.merge import merge_passes
from cuferry._backends.cpu.translation.outline import outline, walk
from cuferry._backends.cpu.translation.rewrite import translate
from cuferry._backends.cpu.translation.tokens import Tokens, included_files
from cuferry._compiler.cache import cached
from cuferry._compiler.headers import cuda_include_dirs, own_include_dir
from cuferry._compiler.host import host_identity, run_host_compiler
from cuferry._compiler.model import Recipe
from cuferry._errors import CompileError

_HERE = Path(__file__).parent
_HOST_LANGUAGES = {".c": "c", ".cc": "c++", ".cpp": "c++", ".cxx": "c++", ".C": "c++"}
_REPLACED_ON_HOST = ("fread", "fwrite", "memcmp", "strlen", "strcpy")
# See native/program/thrust.h and host_objects.h.
_SECTIONS = """
SECTIONS {
    .thrust : {
        cuferry_thrust_start = .;
        *(.text._ZN6thrust*26device_ptr_memory_resource* .text._ZN6thrust*13device_malloc*)
        cuferry_thrust_allocators_end = .;
        *(.text._ZN6thrust* .text._ZNK6thrust*)
        cuferry_thrust_end = .;
    }
}
INSERT AFTER .text;
SECTIONS {
    .vtables : {
        *(.rodata._ZTVS* .rodata._ZTVNS* .rodata._ZTVN4cuda* .rodata._ZTVN6thrust*)
        cuferry_vtables_start = .;
        *(.rodata._ZTV*)
        cuferry_vtables_end = .;
    }
}
INSERT BEFORE .rodata;
"""


def is_cuda(path: str) -> bool:
    return Path(path).suffix not in _HOST_LANGUAGES


def build_program(recipe: Recipe, directory: Path) -> Path:
    """Returns the executable, which needs the rest of `directory`. Its addresses are fixed."""
    build_dir = BuildDirectory(str(directory), replace(recipe, check=True), host_code=True)
    paths = [str(source) for source in recipe.sources]
    with ThreadPoolExecutor(runtime.cores()) as pool:
        library = pool.submit(_runtime_library, directory)
        texts = {path: Tokens(_read(build_dir, path)) for path in filter(is_cuda, paths)}
        linked = any(map(_declares_extern_variable, texts.values()))
        # The runtime knows Thrust's functions by their addresses, so none may be inlined.
        thrust = any("/thrust/" in path for path in build_dir.inputs)
        flags = [*CODE_FLAGS, *CHECK_FLAGS, "-fno-pie", "-pipe"]
        flags += ["-ffunction-sections", "-fdata-sections"]
        flags += ["-fno-inline"] if thrust else []
        threads = [
            "-fopenmp" if any(p.endswith("/omp.h") for p in build_dir.inputs) else "-pthread"
        ]

        def compile_one(number: int, path: str) -> str:
            if path in texts:
                source = [
                    build_dir.write(f"{number}.ii", translate(texts[path], "run", linked=linked))
                ]
            else:
                source = build_dir.plain(path, _HOST_LANGUAGES[Path(path).suffix])
            build_dir.run(*flags, *threads, *source, "-c", "-o", f"{number}.o")
            return f"{number}.o"

        objects = list(pool.map(compile_one, range(len(paths)), paths))
        (directory / "runtime.so").write_bytes(library.result())
    try:
        build_dir.run(
            *("-no-pie", *threads, "-o", "program", *objects, str(directory / "runtime.so")),
            *("-T", build_dir.write("sections.ld", _SECTIONS), "-Wl,--gc-sections"),
            "-Wl,--export-dynamic-symbol=cuferry_thrust_*",
            "-Wl,--export-dynamic-symbol=cuferry_vtables_*",
            *link_flags(check=True, also=_REPLACED_ON_HOST),
        )
    except CompileError as error:
        raise _explain_link(str(error)) from None
    return directory / "program"


def _read(build_dir: BuildDirectory, path: str) -> str:
    host = build_dir.preprocess(path, device=False)
    own = [
        file for file in included_files(host) if Path(file).is_absolute() and not is_library(file)
    ]
    differs = any(b"__CUDA_ARCH__" in Path(file).read_bytes() for file in (path, *own))
    return merge_passes(host, build_dir.preprocess(path, device=True) if differs else host)


def _declares_extern_variable(tokens: Tokens) -> bool:
    items = (item for item in walk(outline(tokens, 0, tokens.end)) if item.kind == "other")
    return any(device_variables(tokens, item) and is_extern(tokens, item) for item in items)


def _runtime_library(directory: Path) -> bytes:
    def build() -> tuple[bytes, list[str]]:
        run_host_compiler(
            [
                *(
                    "-std=gnu++17",
                    "-O2",
                    "-w",
                    "-fPIC",
                    "-shared",
                    "-fvisibility-inlines-hidden",
                    "-pthread",
                ),
                *(f"-isystem{path}" for path in cuda_include_dirs()),
                *(str(_HERE / "native/program/runtime.cpp"), "-o", "fresh.so"),
                "-Wl,-Bsymbolic",  # the program's copies of templates are instrumented
            ],
            str(directory),
        )
        inputs = [*(_HERE / "native").rglob("*.*"), _HERE.parents[1] / "_host/thread_pool.h"]
        inputs += [Path(own_include_dir(), "cuferry/cpu/abi.h"), Path(__file__)]
        inputs += [Path(cuda_include_dirs()[0], "cuda_runtime_api.h")]
        return (directory / "fresh.so").read_bytes(), [str(path) for path in inputs]

    return cached(["checking runtime", str(_HERE), host_identity(), *cuda_include_dirs()], build)


def _explain_link(log: str) -> CompileError:
    missing = dict.fromkeys(re.findall(r"undefined reference to `(.*)'", log))
    if "main" in missing:
        return CompileError("The program has no `main`. Give all of its source files.")
    if theirs := [name for name in missing if re.match(r"cu[A-Za-z]*[A-Z]|nvtx|nccl", name)]:
        return CompileError(
            f"The program calls {', '.join(theirs)}, which `cuferry check` does not supply. It has "
            "the everyday runtime API, and none of CUDA's libraries."
        )
    if missing:
        return CompileError(
            f"No file defines {', '.join(missing)}. Give all of the program's source files."
        )
    return CompileError(log)
