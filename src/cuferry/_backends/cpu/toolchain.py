"""The steps from CUDA source to machine code for the host, which modules and programs share."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cuferry._backends.cpu.translation.tokens import included_files
from cuferry._backends.cpu.wrappers import features_left_out, write_wrappers
from cuferry._compiler.folders import absolute
from cuferry._compiler.headers import cuda_include_dirs, own_include_dir
from cuferry._compiler.host import run_host_compiler
from cuferry._compiler.model import Recipe, SourceText
from cuferry._compiler.nvcc import toolkit_include_dirs
from cuferry._compiler.options import parse_options
from cuferry._compiler.sources import source_directory, unit_text
from cuferry._errors import CompileError

ARCH = "sm_90"

# CUDA code puns types freely, and a large frame must not step over the stack's guard.
CODE_FLAGS = (
    *(
        "-w",
        "-gdwarf-4",
        "-g1",
        "-fpermissive",
        "-fno-strict-aliasing",
        "-fno-math-errno",
        "-fcheck-new",
    ),
    *("-fstack-clash-protection", "-fno-stack-protector", "-fno-builtin-printf"),
    *("-fno-builtin-malloc", "-fno-optimize-sibling-calls", "-fno-plt"),
)
# With these, g++ keeps threadIdx out of memory, and splits a block's loop at each bounds test.
# A kernel's body is in several loops, and each needs the functions that it calls inlined.
FAST_FLAGS = (
    *("-O3", "-fno-tree-slp-vectorize", "--param=logical-op-non-short-circuit=0"),
    "--param=max-inline-insns-auto=200",
)
# The compiler calls the runtime before each access. No sanitizer library is involved.
CHECK_FLAGS = (
    *("-O1", "-fsanitize=kernel-address,object-size,alignment", "-fno-sanitize=null"),
    *("--param=asan-instrumentation-with-call-threshold=0", "--param=asan-stack=0"),
    *("--param=asan-globals=0", "-fno-sanitize-address-use-after-scope"),
)
# `native/kernel_calls.h` has the replacements.
_REPLACED = (
    *(f"__asan_{use}{size}_noabort" for use in ("load", "store") for size in (1, 2, 4, 8, 16, "N")),
    *("__asan_handle_no_return", "__asan_before_dynamic_init", "__asan_after_dynamic_init"),
    *("__ubsan_handle_type_mismatch_v1", "__assert_fail", "printf", "malloc", "free"),
    *(
        f"_Z{operator}{aligned}"  # new and delete
        for operator in ("nwm", "nam", "dlPv", "daPv", "dlPvm", "daPvm")
        for aligned in ("", "St11align_val_t")
    ),
)
_REPLACED_WHEN_CHECKING = ("memcpy", "memmove", "memset")
# What the compiler says of `cuferry/cpu/refused.h`, amid notes on our own templates.
_REFUSAL = re.compile(r"^(.+?:\d+):\d+: error: call to .* attribute error: (the CPU back .*)", re.M)


def link_flags(check: bool, also: Sequence[str] = ()) -> list[str]:
    names = (*_REPLACED, *(_REPLACED_WHEN_CHECKING if check else ()), *also)
    return [f"-Wl,--wrap={name}" for name in names]


def language_flag(recipe: Recipe) -> str:
    """The standard that the options ask for, but at least the one that our headers need."""
    asked = re.fullmatch(r"c\+\+(2\d)", parse_options(recipe.options).standard)
    return f"-std=gnu++{asked[1] if asked else 17}"


def _user_flags(recipe: Recipe) -> Iterator[str]:
    """The macros and paths of a recipe. Its other options mean something only to NVIDIA's tools."""
    options = parse_options(recipe.options)
    yield from (f"-I{absolute(path)}" for path in (*recipe.include_dirs, *options.include_dirs))
    yield from (f"-D{name}={value}" for name, value in recipe.defines)
    yield from options.macro_flags


def _pre_includes(recipe: Recipe) -> Iterator[str]:
    for name in parse_options(recipe.options).pre_includes:
        yield from ("-include", absolute(name) if os.path.isfile(name) else name)


class BuildDirectory:
    """A directory in which the sources of one recipe are built."""

    def __init__(self, directory: str, recipe: Recipe, *, host_code: bool) -> None:
        self.directory = Path(directory)
        self.recipe = recipe
        self.host_code = host_code
        self.inputs: set[str] = set()
        self._left_out: list[str] = []
        self._last_resort = [
            f"-idirafter{d}" for d in (toolkit_include_dirs() if host_code else ())
        ]
        write_wrappers(self.directory / "wrappers")

    def run(self, *arguments: str) -> bytes:
        common = [language_flag(self.recipe), f"-fdebug-prefix-map={self.directory.resolve()}=."]
        try:
            return run_host_compiler([*common, *arguments], str(self.directory))
        except CompileError as error:
            if refusals := _REFUSAL.findall(str(error)):
                lines = (f"{place}: error: {what}" for place, what in refusals)
                raise CompileError("\n".join(dict.fromkeys(lines))) from None
            if self._left_out:
                cause = f"The CPU back end cannot run {' or '.join(self._left_out)}"
                raise CompileError(f"{cause}, which the source includes:\n{error}") from None
            raise

    def write(self, name: str, text: str) -> str:
        (self.directory / name).write_bytes(text.encode("latin-1"))
        return name

    def plain(self, source: str, language: str) -> list[str]:
        """The arguments for a file of host code, which nvcc too would hand to the host compiler."""
        system = [own_include_dir(), *cuda_include_dirs()]
        return [
            *("-U_FORTIFY_SOURCE", "-DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP"),
            *(f"-isystem{directory}" for directory in system),
            *self._last_resort,
            *(*_user_flags(self.recipe), "-x", language, source),
        ]

    def preprocess(
        self,
        source: SourceText | str,
        implied: Sequence[str] = (),
        *,
        device: bool,
        as_nvrtc: bool = False,
    ) -> str:
        """The source as nvcc's device or host pass sees it, a character for each byte."""
        recipe, own = self.recipe, own_include_dir()
        (self.directory / "unit").mkdir(exist_ok=True)
        (self.directory / "unit/source.cu").write_bytes(unit_text(recipe, source, implied))
        macros = ["CUFERRY_CPU", "__CUDACC__", "__CUDACC_VER_MAJOR__=13", "__CUDACC_VER_MINOR__=0"]
        macros += ["THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP"]
        macros += [f"__CUDA_ARCH__={ARCH.removeprefix('sm_')}0"] if device else []
        macros += ["CUFERRY_HOST_CODE", "__NVCC__"] if self.host_code else []
        macros += ["__CUDACC_RTC__"] if as_nvrtc else []
        macros += ["CUFERRY_ONE_FILE"] if len(recipe.sources) == 1 else []
        macros += ["CUFERRY_CHECK"] if recipe.check else []
        system = ["wrappers", f"{own}/cuferry/cpu/replacements", own, *cuda_include_dirs()]
        beside = source_directory(source)
        text = self.run(
            *("-E", "-w", "-fno-working-directory", "-ftrack-macro-expansion=0"),
            *("-U_FORTIFY_SOURCE", "-Ulinux", "-Uunix"),
            *(f"-D{macro}" for macro in macros),
            *(f"-isystem{directory}" for directory in system),
            *self._last_resort,
            *([f"-iquote{beside}"] if beside else []),
            *(flag for flag in _user_flags(recipe) if not _is_toolkit(flag)),
            *("-include", "cuferry/cpu/prelude.h", *_pre_includes(recipe)),
            *("-x", "c++", "unit/source.cu"),
        ).decode("latin-1")
        included = included_files(text)
        self._left_out += features_left_out(included, "wrappers")
        self.inputs.update(filter(os.path.isabs, included))
        if isinstance(source, str):
            self.inputs.add(source)
        return text


def _is_toolkit(flag: str) -> bool:
    """Whether it adds CUDA's own headers, which would then be found before our wrappers."""
    marks = ("cuda_runtime_api.h", "thrust/version.h")
    return flag.startswith("-I") and any(os.path.exists(f"{flag[2:]}/{mark}") for mark in marks)
