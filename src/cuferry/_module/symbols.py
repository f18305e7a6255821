"""Finds a loaded module's virtual tables and the addresses of its device functions."""

from __future__ import annotations

import numpy as np

from cuferry._backends.protocol import Backend, Program
from cuferry._compiler.model import Reflection
from cuferry._schema.layouts import Layout, Struct
from cuferry._schema.symbols import Function, Symbol, Symbols, Table
from cuferry._schema.traversal import is_code, reachable


def load_symbols(reflection: Reflection, program: Program, backend: Backend) -> Symbols | None:
    """None if no type of the module points to code, which keeps its launches free of checks."""
    roots: list[Layout] = [*reflection.types.values(), *(v.layout for v in reflection.globals)]
    roots += (parameter.layout for kernel in reflection.kernels for parameter in kernel.parameters)
    if not (coded := list(filter(is_code, reachable(roots)))):
        return None
    words: dict[Symbol, int] = {}
    for table in reflection.tables:
        if (address := program.global_address(table.variable)) is not None:
            for offset, point in zip(table.struct.tables, table.points, strict=True):
                words[Table(table.struct.name, offset)] = address + point
    for function in reflection.functions:
        if (address := program.global_address(function.variable)) is not None:
            backend.read(address, word := np.empty(1, np.uint64), "device")
            words.setdefault(Function(function.name, function.pointer), int(word[0]))
    structs = [layout for layout in coded if isinstance(layout, Struct)]
    symbols = Symbols(words, structs, program)
    for struct in structs:
        struct.symbols = symbols
    return symbols
