"""What NVRTC and nvcc have in common."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from cuferry._compiler.headers import own_include_dir
from cuferry._compiler.model import Recipe
from cuferry._compiler.options import parse_options
from cuferry._compiler.path_aliases import usable_file, usable_name, with_real_paths
from cuferry._compiler.sources import unit_text
from cuferry._errors import CompileError

PRIVATE_INCLUDE_DIR = Path(__file__).parent / "include"

_PROBE_HEADER = str(PRIVATE_INCLUDE_DIR / "probe.h")
_EMISSION_HEADER = str(PRIVATE_INCLUDE_DIR / "emission.h")
_DEBUG_OPTIONS = {"-G", "--device-debug", "-lineinfo", "--generate-line-info"}


class Rejected(CompileError):
    """The compiler refused a unit. `log` is what it said, with no remedy yet."""

    def __init__(self, log: str) -> None:
        self.log = with_real_paths(log)
        super().__init__(self.log)


@dataclass(frozen=True)
class Unit:
    """One of a recipe's sources, with text to put after it."""

    index: int
    implied_headers: tuple[str, ...] = ()
    epilogue: bytes = b""
    may_be_unlinked: bool = False  # it may use functions that it only declares


@dataclass
class Job:
    """One build, and the paths that its result depends on."""

    recipe: Recipe
    arch: str
    dependencies: set[str] = field(default_factory=set)

    @property
    def include_dirs(self) -> list[str]:
        return [*self.recipe.include_dirs, own_include_dir()]

    @property
    def product(self) -> str:
        return "ptx" if self.arch.startswith("compute_") else "cubin"

    @property
    def relocatable(self) -> bool:
        return parse_options(self.recipe.options).relocatable or len(self.recipe.sources) > 1

    def text(self, unit: Unit, debug: bool) -> bytes:
        # The probes go first, out of reach of the source's macros.
        own = [_PROBE_HEADER] * debug + [_EMISSION_HEADER] * bool(unit.epilogue)
        headers = [*map(usable_file, own), *unit.implied_headers]
        source = self.recipe.sources[unit.index]
        return unit_text(self.recipe, source, headers, usable_name) + unit.epilogue

    def options(self, unit: Unit, debug: bool) -> list[str]:
        """The options that both compilers spell alike."""
        given = self.recipe.options
        # The seed keeps the symbols of anonymous namespaces the same from one compile to the next.
        options = [f"-arch={self.arch}", f"--frandom-seed={unit.index + 1}"]
        if not parse_options(given).standard:
            options.append("-std=c++17")
        if unit.may_be_unlinked and not self.relocatable:
            options.append("-rdc=true")
        if debug:
            if not {"-G", "--device-debug"}.intersection(given):
                options.append("-U__CUDACC_DEBUG__")  # as in the build that runs
            # Warnings are left to the build that runs, since probes cause some of their own.
            return [*options, "-G", "-w", *(o for o in given if o not in _DEBUG_OPTIONS)]
        if not _DEBUG_OPTIONS.intersection(given):
            options.append("-lineinfo")
        return [*options, *(["-DCUFERRY_CHECK"] if self.recipe.check else []), *given]


class Compiler(Protocol):
    """Its methods raise `Rejected`."""

    job: Job

    @property
    def name(self) -> Literal["nvrtc", "nvcc"]: ...

    @property
    def library_dirs(self) -> Collection[str]:
        """Where the headers that are not the user's lie. Known after a compile."""

    def debug_cubin(self, unit: Unit) -> bytes: ...

    def optimised_cubin(self, units: Sequence[tuple[Unit, Sequence[str]]]) -> bytes:
        """Takes each unit with the kernel templates to instantiate in it."""

    def optimised_ptx(self, units: Sequence[tuple[Unit, Sequence[str]]]) -> list[bytes]:
        """The same for a job whose architecture is virtual, and with no link."""
