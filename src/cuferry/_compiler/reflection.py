"""Chooses the compiler, and gathers what it says of each source into one reflection."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import Literal

from cuferry._compiler import array_views, diagnostics, nvcc
from cuferry._compiler.debug_info import REFERENCE_TAGS, Symbol
from cuferry._compiler.discovery import Definitions, Discovery
from cuferry._compiler.drivers import compiler_for, nvcc_for
from cuferry._compiler.model import (
    FunctionInfo,
    GlobalInfo,
    KernelInfo,
    Parameter,
    Reflection,
    TableInfo,
)
from cuferry._compiler.names import demangle, readable, require_name, split_function
from cuferry._compiler.nvrtc import Nvrtc
from cuferry._compiler.toolchain import Compiler, Job, Rejected
from cuferry._compiler.translate import Translator, is_const
from cuferry._errors import CompileError
from cuferry._schema.layouts import Enum, Opaque, Struct

_VARYING_MACROS = ("CUFERRY_CHECK", "CUFERRY_CPU", "__CUDACC_RTC__")


def read_reflection(job: Job) -> Reflection:
    for name in job.recipe.instantiate:
        require_name(name, "Each entry of `instantiate`")
    if job.recipe.compiler == "nvcc":
        return _reflect(nvcc_for(job, 'compiler="nvcc"'))
    is_free = job.recipe.compiler == "auto"
    if job.relocatable:
        purpose = "Linking several files or relocatable device code"
        if not is_free:
            raise CompileError(f'{purpose} needs nvcc. Leave out compiler="nvrtc".')
        return _reflect(nvcc_for(job, purpose))

    for standard_stand_ins in (False, True):
        try:
            return _reflect(Nvrtc(job, standard_stand_ins))
        except Rejected as rejected:
            if not diagnostics.needs_nvcc(rejected.log):
                raise
            log = rejected.log
        if is_free and (path := nvcc.find_nvcc()):
            return _reflect(nvcc.Nvcc(job, path))
    missing = f", which was not found: {nvcc.INSTALL_REMEDY}"
    remedy = missing if is_free else ': leave out compiler="nvrtc"'
    if diagnostics.lacks_other_library(log):
        raise Rejected(log)
    raise diagnostics.compile_error(log, f"Host code and the standard library need nvcc{remedy}.")


def read_type(job: Job, reflection: Reflection, name: str) -> Struct | Enum | None:
    compiler = compiler_for(job, reflection)
    declared = None
    for index, implied in enumerate(reflection.implied_headers):
        defined = Discovery(compiler, index, implied).find_type(name)
        if entry := defined.named_types.get(name):
            layout = _translator(compiler, [defined]).layout(entry)
            if isinstance(layout, Struct | Enum):
                if layout.size:
                    return layout
                declared = layout
    return declared


def _reflect(compiler: Compiler) -> Reflection:
    sources = [
        Discovery(compiler, index).find_all() for index in range(len(compiler.job.recipe.sources))
    ]
    reached = {name for defined in sources for name in defined.reached_classes}
    for index, defined in enumerate(sources):
        if len(sources) > 1 and defined.adds_to(reached):
            sources[index] = Discovery(compiler, index).find_all(reached)
    _require_instances(compiler.job.recipe.instantiate, sources)
    translator = _translator(compiler, sources)
    # Templates and inline definitions appear in each source that uses them, and link as one.
    kernels: dict[str, KernelInfo] = {}
    variables: dict[str, GlobalInfo] = {}
    typedefs: dict[str, Struct | Enum] = {}
    for index, defined in enumerate(sources):
        for symbol in defined.kernels:
            kernels.setdefault(symbol.name, _kernel(translator, defined, index, symbol))
        for symbol in defined.variables:
            variables.setdefault(symbol.name, _global(translator, defined, index, symbol))
        for name, entry in defined.named_types.items():
            layout = translator.layout(entry)
            if isinstance(layout, Struct | Enum) and layout.name in translator.own_types:
                typedefs.setdefault(name, layout)
    tables = _tables(translator, sources)
    return Reflection(
        tuple(kernels.values()),
        tuple(variables.values()),
        {**typedefs, **translator.own_types},
        compiler.name,
        tuple(defined.implied_headers for defined in sources),
        isinstance(compiler, Nvrtc) and compiler.standard_stand_ins,
        tuple(m for m in _VARYING_MACROS if any(each.includes.mentions(m) for each in sources)),
        templates=tuple(dict.fromkeys(t for defined in sources for t in defined.templates)),
        tables=tuple(tables.values()),
        functions=tuple(_functions(translator, sources)),
        epilogues=tuple(_epilogue(defined, tables) for defined in sources),
    )


def _translator(compiler: Compiler, sources: Sequence[Definitions]) -> Translator:
    return Translator(
        compiler.library_dirs,
        (entry for defined in sources for entry in defined.last_round.answers.values()),
        {name: table for defined in sources for name, table in defined.tables.items()},
        [function for defined in sources for function in defined.functions],
    )


def _tables(translator: Translator, sources: Sequence[Definitions]) -> dict[str, TableInfo]:
    """Those whose functions some source defines."""
    symbols = {name for defined in sources for name in defined.last_round.image.symbols}
    found: dict[str, TableInfo] = {}
    for index, defined in enumerate(sources):
        for name, table in defined.tables.items():
            struct = translator.own_types.get(name)
            if isinstance(struct, Struct) and not struct.abstract and table.is_complete(symbols):
                points = tuple(map(table.point_for, struct.tables))
                found.setdefault(name, TableInfo(struct, _hidden(table.symbol, index), points))
    return found


def _functions(translator: Translator, sources: Sequence[Definitions]) -> Iterator[FunctionInfo]:
    for index, defined in enumerate(sources):
        for name, entry, variable, _ in defined.functions:
            yield FunctionInfo(name, translator.pointer_name(entry), _hidden(variable, index))


def _hidden(symbol: Symbol, index: int) -> GlobalInfo:
    layout = Opaque(symbol.name, symbol.size, 8, "the compiler made it")
    return GlobalInfo(symbol.name, symbol.name, layout, "device", True, None, index)


def _epilogue(defined: Definitions, tables: Container[str]) -> str:
    lines = [text for name, text in defined.constructions.items() if name in tables]
    return "".join(f"{line}\n" for line in [*lines, *(f.definition for f in defined.functions)])


def _require_instances(names: Sequence[str], sources: Sequence[Definitions]) -> None:
    kernels = {symbol.name for defined in sources for symbol in defined.kernels}
    for name in names:
        if not any(defined.last_round.instances.get(name) in kernels for defined in sources):
            logs = [s.refused_instances[name] for s in sources if name in s.refused_instances]
            found = f":\n{max(logs, key=len)}" if logs else ", since it is not a kernel."
            raise CompileError(f"`{name}` in `instantiate` cannot be instantiated{found}")


def _kernel(translator: Translator, defined: Definitions, index: int, symbol: Symbol) -> KernelInfo:
    name = readable(split_function(demangle(symbol.name))[0])
    declared = defined.kernels[symbol]
    offsets = defined.last_round.image.parameter_offsets(symbol)
    if len(declared) != len(offsets):
        raise CompileError(
            f"The compiler describes {len(declared)} of the {len(offsets)} parameters of `{name}`. "
            "Remove those that it does not use."
        )
    uses = Counter(label for label, _ in declared)  # the elements of a pack share its name
    parameters = []
    for (label, entry), offset in zip(declared, offsets, strict=True):
        outermost, layout = entry.unqualified(), translator.layout(entry)
        parameters.append(
            Parameter(
                label if uses[label] == 1 else "",
                layout,
                offset,
                f"{translator.spelling(entry)} {label}".rstrip(),
                is_reference=outermost is not None and outermost.tag in REFERENCE_TAGS,
                view=array_views.view_of(outermost, layout),
            )
        )
    aliases = tuple(
        alias for alias, target in defined.last_round.instances.items() if target == symbol.name
    )
    return KernelInfo(name, symbol.name, tuple(parameters), aliases, index)


def _global(translator: Translator, defined: Definitions, index: int, symbol: Symbol) -> GlobalInfo:
    entry = defined.variables[symbol]
    space: Literal["device", "constant", "managed"] = "device"
    if symbol.is_managed:
        space = "managed"
    elif symbol.section.startswith(".nv.constant"):
        space = "constant"
    const = is_const(entry)
    initial = defined.last_round.image.initial_bytes(symbol) if const else None
    name = readable(demangle(symbol.name))
    return GlobalInfo(name, symbol.name, translator.layout(entry), space, const, initial, index)
