"""The `cf::upload` line that would replace a shallow copy. The source is read loosely."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence

from cuferry._backends.cpu.symbols import Place
from cuferry._cli.causes import code_through

_STRUCT = re.compile(r"\b(typedef\s+)?(?:struct|class)\s*(\w*)[^{};()]*\{")
_INTEGER = re.compile(r"\b(?:int|unsigned|long|short|size_t|u?int\d+_t)\b([\w\s,=*]*);")
_COPY = re.compile(r"\bcudaMemcpy(?:Async)?\s*\([^,;]*,\s*(&?)\s*(\w+)(\.data\(\))?\s*,([^,;]*),")
_COUNTS = re.compile(r"(?i)^n(_|um|$)|count|size|len")
_SOURCES = (".cu", ".cpp", ".cc", ".cxx")


def remedy(mistake: Place, launches: Sequence[Place]) -> str:
    """Empty unless the line of the mistake uses a pointer that is a struct's member."""
    line = code_through(mistake).rpartition("\n")[2]
    host = code_through(launches[0]) if launches else ""
    files = [place.file for place in (mistake, *launches[:1])]
    found = [
        (file, name, body)
        for file in _with_headers(files)
        for name, body in _structs(code_through(Place(file, 1 << 30)))
        if any(re.search(rf"\b{pointer}\b", line) for _, pointer in _pointers(body))
    ]
    if not found:
        return ""
    copied = ((each, arguments) for each in found if (arguments := _copied(each[1], host)))
    (file, name, body), arguments = next(copied, (found[0], "data"))
    is_source = file.endswith(_SOURCES)
    header = f"{name.lower()}.h" if is_source else os.path.basename(file)
    output = f"{os.path.splitext(header)[0]}.ferry.h"
    lengths = [word for length in _lengths(name, body) for word in ("--length", length)]
    command = shlex.join(["cuferry", "generate", header, "--type", name, *lengths, "-o", output])
    first = f"Move `{name}` to {header}, run" if is_source else "Run"
    return (
        f" Or copy it all in one call: `auto there = cf::upload({arguments});`, and give the "
        f"kernel `there.data()`. {first} `{command}`, and include that file and "
        "<cuferry/cuferry.h>."
    )


def _with_headers(files: list[str]) -> list[str]:
    for file in files:  # which grows
        try:
            with open(file, errors="replace") as source:
                names = re.findall(r'(?m)^\s*#\s*include\s*"([^"\n]+)"', source.read())
        except OSError:
            continue
        paths = (os.path.normpath(os.path.join(os.path.dirname(file), name)) for name in names)
        files += [path for path in paths if path not in files]
    return list(dict.fromkeys(files))


def _structs(code: str) -> Iterator[tuple[str, str]]:
    """Each name, with the declarations that are directly in its braces."""
    for found in _STRUCT.finditer(code):
        depth, body = 1, ""
        for piece in re.finditer(r"([^{}]*)([{}])", code[found.end() :]):
            body += f"{piece[1]};" * (depth == 1)
            depth += 1 if piece[2] == "{" else -1
            if not depth:
                alias = re.match(r"\s*(\w+)", code[found.end() + piece.end() :])
                name = found[2] or (alias[1] if found[1] and alias else "")
                yield from [(name, re.sub(r"\([^()]*\)", "()", body))] * bool(name)
                break


def _pointers(body: str) -> list[tuple[str, str]]:
    """The last word of each one's type, and its name."""
    return [
        (found[1], name)
        for statement in body.split(";")
        if (found := re.search(r"(\w+)[\s>]*\*", statement))
        for name in re.findall(r"\*\s*(?:__restrict__\s+)?(\w+)\s*(?:[,=\[]|$)", statement)
    ]


def _lengths(name: str, body: str) -> list[str]:
    """With the one member that looks like a count, or else a word for the user to replace."""
    integers = [
        found[1]
        for names in _INTEGER.findall(body)
        for declarator in names.split(",")
        if "*" not in declarator and (found := re.search(r"(\w+)\s*(?:=|$)", declarator))
    ]
    counts = list(filter(_COUNTS.search, integers))
    count = counts[0] if len(counts) == 1 else "COUNT"
    return [f"{name}.{p}={count}" for target, p in _pointers(body) if target not in ("char", name)]


def _copied(name: str, host: str) -> str:
    """The arguments for what the program last copied of that type."""
    for takes_address, variable, is_range, size in reversed(_COPY.findall(host)):
        declared = rf"\b{name}\b([\s>&*]+|[^;(){{}}]*,\s*\*?\s*){variable}\b\s*(\[?)"
        if not (found := re.search(declared, host)):
            continue
        if takes_address or is_range or found[2]:
            return str(variable)
        count = re.sub(r"\*?\s*sizeof\s*\([^()]*\)\s*\*?", "", size).strip()
        return (
            f"{variable}, {count}"
            if count and "sizeof" in size
            else f"{variable}, {'1' if 'sizeof' in size else 'count'}"
        )
    return ""
