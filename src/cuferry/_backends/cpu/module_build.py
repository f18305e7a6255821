"""Builds a module's sources into a shared library for the host."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from cuferry._backends.cpu import runtime
from cuferry._compiler.cache import cached
from cuferry._compiler.folders import scratch_directory, working_directory
from cuferry._compiler.headers import cuda_include_dirs
from cuferry._compiler.host import host_identity
from cuferry._compiler.model import Recipe, Reflection
from cuferry._errors import CompileError

_HERE = Path(__file__).parent
# Device variables are constant-initialised, so any initialiser is host code, which must not run.
_NO_INITIALISERS = "SECTIONS { /DISCARD/ : { *(.init_array*) } } INSERT BEFORE .text;"


def build_library(recipe: Recipe, reflection: Reflection) -> bytes:
    symbols = [each.symbol for infos in (reflection.kernels, reflection.globals) for each in infos]
    key = ["cpu module", repr(recipe), host_identity(), runtime.__file__, *cuda_include_dirs()]
    key += [working_directory() or ""] if recipe.options else []  # which may hold relative paths
    return cached([*key, *symbols], lambda: _build(recipe, reflection))


def _build(recipe: Recipe, reflection: Reflection) -> tuple[bytes, set[str]]:
    if reflection.compiler == "nvrtc" and "__CUDACC_RTC__" in reflection.mentioned_macros:
        # A branch for NVRTC may be beyond the host compiler. The other serves if its types agree.
        with suppress(CompileError):
            return _compile(recipe, reflection, as_nvrtc=True)
    return _compile(recipe, reflection, as_nvrtc=False)


def _compile(recipe: Recipe, reflection: Reflection, as_nvrtc: bool) -> tuple[bytes, set[str]]:
    from cuferry._backends.cpu.entries import disagreements, entries_text
    from cuferry._backends.cpu.toolchain import (
        ARCH,
        CHECK_FLAGS,
        CODE_FLAGS,
        FAST_FLAGS,
        BuildDirectory,
        link_flags,
    )
    from cuferry._backends.cpu.translation.outline import c_names, outline
    from cuferry._backends.cpu.translation.rewrite import translate
    from cuferry._backends.cpu.translation.tokens import Tokens
    from cuferry._compiler.includes import Includes
    from cuferry._compiler.toolchain import Job

    # The compiler reports the headers that it read, but not the places where it found none.
    job = Job(recipe, ARCH)
    for number in range(len(recipe.sources)):
        Includes(job, number)
    host_code = reflection.compiler == "nvcc"
    with scratch_directory() as directory:
        build_dir = BuildDirectory(directory, recipe, host_code=host_code)
        try:
            units = []
            for number, source in enumerate(recipe.sources):
                implied = reflection.implied_headers[number]
                tokens = Tokens(
                    build_dir.preprocess(source, implied, device=True, as_nvrtc=as_nvrtc)
                )
                names = dict(c_names(tokens, outline(tokens, 0, tokens.end)))
                entries = entries_text(reflection, number, names).encode().decode("latin-1")
                text = translate(tokens, "dropped" if host_code else "absent")
                units.append(build_dir.write(f"{number}.ii", f"{text}\n{entries}"))
            build_dir.run(
                *CODE_FLAGS,
                *(CHECK_FLAGS if recipe.check else FAST_FLAGS),
                *(["-fwhole-program"] if len(units) == 1 else []),
                *("-fPIC", "-fvisibility=hidden", "-fno-gnu-unique", "-fno-threadsafe-statics"),
                *("-ffunction-sections", "-fdata-sections", "-pipe", *units),
                *("-shared", "-o", "module.so", "-Wl,--gc-sections", "-Wl,-Bsymbolic"),
                *("-T", build_dir.write("module.ld", _NO_INITIALISERS)),
                *link_flags(recipe.check),
                runtime.__file__,
            )
        except CompileError as error:
            raise CompileError(
                disagreements(str(error))
                or f"The source does not compile for the CPU back end:\n{error}"
            ) from None
        ours = map(str, [*_HERE.rglob("*.py"), runtime.__file__])
        inputs = job.dependencies.union(build_dir.inputs, ours)
        return (build_dir.directory / "module.so").read_bytes(), inputs
