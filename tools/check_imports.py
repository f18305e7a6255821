"""Checks that imports run one way: python tools/check_imports.py [SOURCE_FOLDER]

It reads Python, stubs, Cython and C++, including imports inside functions and those for the type
checker alone. A module's .py, .pyi, .pyx and .pxd files count as one.
"""

from __future__ import annotations

import ast
import graphlib
import re
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

OWN_FILES = "the folder's own files"
# The parts of a folder, lowest first. Each may import those before it, but not those that share
# its entry.
LAYERS = {
    "cuferry": [
        "_errors | _vendor | include",
        "_host",
        "_schema",
        "_compiler",
        "_generator | _packing",
        "_backends",
        "_data",
        "_module",
        "dask",
        "__init__",
        "_cli",
        "__main__",
    ],
    "cuferry/_packing": [
        "cpython",
        "plan",
        "inputs",
        "storage",
        "reading",
        "objects",
        "columns",
        OWN_FILES,
    ],
}

PYTHON, CYTHON, CPP = (".py", ".pyi"), (".pyx", ".pxd"), (".h", ".cpp", ".cu", ".cuh")
INCLUDE_DIRS = (".", "cuferry/include")

_INCLUDE = re.compile(r'(?m)^[ \t]*(?:#[ \t]*include|cdef extern from)[ \t]*"?(<?)([^">\n]+)[">]')
_NOT_CODE = re.compile(r'"""(?s:.*?)"""|#.*')
_IMPORT = re.compile(r"(?m)^[ \t]*((?:from \S+ )?)c?import (\([^)]*\)|(?:\\\n|.)*)")


class Import(NamedTuple):
    """Files are named from the source folder, and modules have no suffix."""

    source: str
    target: str
    place: str


def problems(root: Path) -> list[str]:
    files = sorted(p for p in (root / "cuferry").rglob("*") if p.suffix in PYTHON + CYTHON + CPP)
    imports = [each for file in files for each in _imports(root, file)]
    unplaced = (each for file in files for each in _unplaced(_name(root, file)))
    return [*dict.fromkeys(unplaced), *_against_layers(imports), *_circles(imports)]


def _name(root: Path, file: Path) -> str:
    path = file.resolve().relative_to(root.resolve())
    return str(path if path.suffix in CPP else path.with_suffix(""))


def _imports(root: Path, file: Path) -> Iterator[Import]:
    text, source = file.read_text("utf-8"), _name(root, file)
    targets = [] if file.suffix in PYTHON else list(_headers(root, file, text))
    if file.suffix not in CPP:
        python = text if file.suffix in PYTHON else _as_python(text)
        targets += _modules(root, file, ast.parse(python, file))
    for line, target in targets:
        if (name := _name(root, target)) != source:
            yield Import(source, name, f"{file.relative_to(root)}:{line}")


def _headers(root: Path, file: Path, text: str) -> Iterator[tuple[int, Path]]:
    for match in _INCLUDE.finditer(text):
        folders = [*([] if match[1] else [file.parent]), *(root / each for each in INCLUDE_DIRS)]
        if found := [path for folder in folders if (path := folder / match[2]).is_file()]:
            yield text.count("\n", 0, match.start()) + 1, found[0]


def _as_python(cython: str) -> str:
    """Only its `import` and `cimport` statements, each on the line where it was."""
    code = _NOT_CODE.sub(lambda match: "\n" * match[0].count("\n"), cython)
    python = ""
    for match in _IMPORT.finditer(code):
        python += "\n" * (code.count("\n", 0, match.start()) - python.count("\n"))
        python += f"{match[1]}import {match[2]}"
    return python


def _modules(root: Path, file: Path, tree: ast.AST) -> Iterator[tuple[int, Path]]:
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                choices = [[_path(root, alias.name)] for alias in node.names]
            case ast.ImportFrom():
                base = _path(file.parents[node.level - 1] if node.level else root, node.module)
                choices = [[base / alias.name, base] for alias in node.names]
            case ast.Call(
                func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name))],
            ):
                choices = [[_path(root, name)]]
            case _:
                continue
        for paths in choices:
            if found := [module for path in paths for module in _files_of(path)]:
                yield node.lineno, found[0]


def _path(folder: Path, dotted: str | None) -> Path:
    return folder.joinpath(*(dotted or "").split("."))


def _files_of(module: Path) -> Iterator[Path]:
    files = [*(Path(f"{module}{suffix}") for suffix in PYTHON + CYTHON), module / "__init__.py"]
    return filter(Path.is_file, files)


def _parts(name: str) -> Iterator[tuple[str, str]]:
    """Each layered folder that holds a file, and the part of it that the file is in."""
    for folder, layers in LAYERS.items():
        if name.startswith(f"{folder}/"):
            part, deeper, _ = name.removeprefix(f"{folder}/").partition("/")
            yield folder, OWN_FILES if OWN_FILES in layers and not deeper else part


def _rank(folder: str, part: str) -> int | None:
    ranks = (rank for rank, layer in enumerate(LAYERS[folder]) if part in layer.split(" | "))
    return next(ranks, None)


def _unplaced(name: str) -> Iterator[str]:
    for folder, part in _parts(name):
        if _rank(folder, part) is None:
            yield f"{folder}/{part} has no place among the layers. Add it to LAYERS."


def _against_layers(imports: list[Import]) -> Iterator[str]:
    for each in dict.fromkeys(imports):
        targets = dict(_parts(each.target))
        for folder, part in _parts(each.source):
            target = targets.get(folder, part)
            ours, theirs = _rank(folder, part), _rank(folder, target)
            if part != target and ours is not None and theirs is not None and theirs >= ours:
                yield f"{each.place} imports {each.target}, which is not below {part}."


def _circles(imports: list[Import]) -> Iterator[str]:
    graph: dict[str, dict[str, str]] = {}
    for each in imports:
        graph.setdefault(each.source, {}).setdefault(each.target, each.place)
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            names = error.args[1][::-1]
        # Taking this circle out lets the next search find another.
        steps = pairwise(names)
        lines = [f"{graph[source].pop(target)} imports {target}" for source, target in steps]
        yield "\n  ".join(["These import each other in a circle:", *lines])


if __name__ == "__main__":
    found = problems(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "src")
    sys.exit("\n".join(found) or None)
