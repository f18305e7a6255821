"""The compiler layer's entry points. Each is cached on disk, and a hit loads no compiler."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from cuferry._compiler import model
from cuferry._compiler.cache import cached
from cuferry._compiler.folders import working_directory
from cuferry._compiler.model import Recipe, Reflection
from cuferry._compiler.toolchain import Job, Rejected
from cuferry._errors import CompileError
from cuferry._schema import descriptions, layouts
from cuferry._schema.layouts import Enum, Struct
from cuferry._schema.limits import DEEPEST_NESTING

# These decide which compilers and headers are found, or add to their options.
_ENVIRONMENT = (
    *("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH"),
    *("PATH", "CPATH", "CPLUS_INCLUDE_PATH"),
    *("NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"),
)


def reflect(recipe: Recipe, arch: str) -> Reflection:
    """The kernels, globals and types that a recipe's sources define in the build that runs."""
    return _reflect_as_run(recipe, arch)[1]


def _reflect_as_run(recipe: Recipe, arch: str) -> tuple[Recipe, Reflection]:
    """Also gives the recipe that the reflection was made from.

    Most sources mean the same in every build, so their builds share one reflection.
    """

    def build(job: Job) -> bytes:
        from cuferry._compiler.reflection import read_reflection

        return _dumps(read_reflection(job))

    def build_if_readable(job: Job) -> bytes:
        # A branch for the CPU may be host code, which NVIDIA's compilers refuse in a kernel.
        try:
            return build(job)
        except CompileError:
            return _dumps(None)

    common = replace(recipe, check=False, backend_macros=())
    reflection: Reflection = _loads(_cached(common, arch, build))
    if macros := [(m, "1") for m in recipe.run_macros if m in reflection.mentioned_macros]:
        exact = replace(common, defines=(*macros, *recipe.defines))
        if found := _loads(_cached(exact, arch, build_if_readable, "if readable")):
            return exact, found
        return common, replace(reflection, ignores_macros=True)
    return common, reflection


def reflect_type(recipe: Recipe, arch: str, name: str) -> Struct | Enum | None:
    """The struct or enum that `name` means at the end of the source, whether or not it is used.

    None if there is none, or if `name` is not a C++ name at all.
    """
    from cuferry._compiler.names import is_name

    def build(job: Job) -> bytes:
        from cuferry._compiler.reflection import read_type

        return _dumps(read_type(job, reflection, name))

    if not is_name(name):
        return None
    reflected, reflection = _reflect_as_run(recipe, arch)
    product = _cached(reflected, arch, build, "type", name)
    layout: Struct | Enum | None = _loads(product)
    return layout


def cubin(recipe: Recipe, reflection: Reflection, arch: str) -> bytes:
    """The optimised build, which holds each of the reflection's kernels under its symbol."""

    def build(job: Job) -> bytes:
        from cuferry._compiler.drivers import build_cubin

        return build_cubin(job, reflection)

    return _cached(recipe, arch, build, "cubin", *_choices(reflection))


def ptx(recipe: Recipe, reflection: Reflection, arch: str) -> list[bytes]:
    """The same build as PTX, with a unit for each source and the back end's macros defined."""

    def build(job: Job) -> bytes:
        from cuferry._compiler.drivers import build_ptx

        return b"\0".join(build_ptx(job, reflection))

    macros = recipe.backend_macros
    hidden = "".join(f"\n#undef {macro}" for macro in macros if reflection.ignores_macros)
    recipe = replace(
        recipe,
        defines=(*((macro, "1") for macro in macros), *recipe.defines),
        declarations=recipe.declarations + hidden,
    )
    virtual = arch.replace("sm_", "compute_")
    return _cached(recipe, virtual, build, "ptx", *_choices(reflection)).split(b"\0")


def _choices(reflection: Reflection) -> list[str]:
    choices = reflection.compiler, reflection.implied_headers, reflection.standard_stand_ins
    return [repr(choices), *reflection.epilogues, *(kernel.symbol for kernel in reflection.kernels)]


def _dumps(value: object) -> bytes:
    description, _ = descriptions.describe_types([value])
    return json.dumps(description, separators=(",", ":")).encode()


def _loads(product: bytes) -> Any:
    return descriptions.rebuild_types(json.loads(product), home=model)[0]


def _cached(recipe: Recipe, arch: str, build: Callable[[Job], bytes], *request: str) -> bytes:
    """The compiler's version is not in the key, since asking is slow: its file is a dependency."""

    def run() -> tuple[bytes, set[str]]:
        from cuferry._compiler.diagnostics import compile_error

        job = Job(recipe, arch)
        try:
            product = build(job)
        except Rejected as rejected:
            raise compile_error(rejected.log) from None
        except RecursionError:
            raise CompileError(
                "The source has a type that is nested too deeply to read. The limit for data is "
                f"{DEEPEST_NESTING} levels of members."
            ) from None
        own_code = [layouts.__file__, descriptions.__file__, *Path(__file__).parent.glob("*.py")]
        own_headers = Path(__file__).parent.rglob("*.h")
        return product, job.dependencies.union(map(str, [*own_code, *own_headers]))

    may_be_relative = recipe.options or not all(map(os.path.isabs, recipe.include_dirs))
    place = [__file__, sys.prefix, (may_be_relative and working_directory()) or ""]
    environment = [os.environ.get(name, "") for name in _ENVIRONMENT]
    return cached([repr(recipe), arch, *place, *environment, *request], run)
