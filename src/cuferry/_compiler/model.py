"""What goes into the compiler, and what is learnt from it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # it loads NumPy, which cuferry-nvcc does without
    from cuferry._schema.layouts import Enum, Layout, Struct


@dataclass(frozen=True)
class SourceText:
    """Source given as a string. Messages place its first line at `line` of `filename`."""

    text: str
    filename: str = "<source>"
    line: int = 1


@dataclass(frozen=True)
class Recipe:
    """Everything that decides what a module's build gives."""

    sources: tuple[SourceText | str, ...]  # a plain string is a file's absolute path
    declarations: str = ""  # C++ that goes after cuferry/containers.h and before each source
    instantiate: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    options: tuple[str, ...] = ()
    compiler: Literal["auto", "nvrtc", "nvcc"] = "auto"
    check: bool = False  # defines CUFERRY_CHECK in the build that runs
    backend_macros: tuple[str, ...] = ()  # that the back end defines in the build that runs
    strict: bool = field(default=False, repr=False)  # it changes no build, and so no cache key

    @property
    def run_macros(self) -> tuple[str, ...]:
        return (*self.backend_macros, *(["CUFERRY_CHECK"] if self.check else []))


@dataclass(frozen=True)
class ArrayView:
    """A struct of a pointer, then the extents that are None here, then any strides."""

    extents: tuple[int | None, ...]
    # "flat" reads any contiguous array as one axis. The last two have strides, in elements.
    order: Literal["flat", "C", "F", "positive", "any"]


@dataclass(frozen=True)
class Parameter:
    """A kernel's parameter. A reference is a `Pointer` whose `is_reference` is set."""

    name: str  # empty where the source gives none
    layout: Layout
    offset: int  # within the kernel's block of parameters
    declaration: str  # as a person would write it: "const Cell* cells"
    is_reference: bool = False
    view: ArrayView | None = None


@dataclass(frozen=True)
class KernelInfo:
    name: str  # qualified, with template arguments: "ns::scale<float>"; overloads share it
    symbol: str
    parameters: tuple[Parameter, ...]
    aliases: tuple[str, ...] = ()  # the entries of `instantiate` that name it
    source_index: int = 0  # which of the recipe's sources defines it

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(p.declaration for p in self.parameters)})"


@dataclass(frozen=True)
class TemplateInfo:
    """A template kernel, as the source's text has it."""

    name: str  # qualified
    template_parameters: tuple[str, ...]  # such as "class T" and "int N = 4"
    parameters: tuple[str, ...]  # such as "const T* values"


@dataclass(frozen=True)
class GlobalInfo:
    name: str  # qualified
    symbol: str
    layout: Layout
    space: Literal["device", "constant", "managed"]
    const: bool
    # The value of a const global that the optimised build may have folded away.
    initial: bytes | None = None
    source_index: int = 0  # which of the recipe's sources defines it


@dataclass(frozen=True)
class TableInfo:
    """The virtual table of a class that is not abstract."""

    struct: Struct
    variable: GlobalInfo
    points: tuple[int, ...]  # for each of the struct's `tables`, how far into it that points


@dataclass(frozen=True)
class FunctionInfo:
    """A `__device__` function that a pointer may lead to."""

    name: str  # qualified; overloads share it
    pointer: str  # the name of the pointer's type
    variable: GlobalInfo  # which holds its address


@dataclass(frozen=True)
class Reflection:
    """A module's interface. Each one is made anew, so its structs may be changed in place."""

    kernels: tuple[KernelInfo, ...]
    globals: tuple[GlobalInfo, ...]
    types: dict[str, Struct | Enum]  # the user's own, by qualified name and by typedef
    compiler: Literal["nvrtc", "nvcc"]
    # For each source, the headers that it uses without including them, such as "cuda_fp16.h".
    implied_headers: tuple[tuple[str, ...], ...] = ()
    standard_stand_ins: bool = False  # NVRTC was given cuferry's versions of <cstdint> and the like
    # Those of the macros that differ between builds which the user's files mention.
    mentioned_macros: tuple[str, ...] = ()
    ignores_macros: bool = False  # the source does not compile with those that it mentions
    templates: tuple[TemplateInfo, ...] = ()
    tables: tuple[TableInfo, ...] = ()
    functions: tuple[FunctionInfo, ...] = ()
    epilogues: tuple[str, ...] = ()  # for each source, the C++ that makes the compiler emit those
