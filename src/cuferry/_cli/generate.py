"""`cuferry generate`: describes a header's structs to the C++ library."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path

from cuferry._cli.compile_options import add_compile_options, recipe_from
from cuferry._compiler.model import SourceText
from cuferry._errors import ArgumentError


def add_parser(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "generate",
        help="describe a header's structs, for cf::upload in C++",
        description="Writes the descriptions that cf::upload needs, for each type and all that it "
        "reaches. The headers stay as they are. No GPU is needed.",
        epilog="With no --length, a pointer to a struct leads to one, and a char* is a C string.",
    )
    parser.add_argument("headers", nargs="+", metavar="HEADER", help="where the types are defined")
    for flag, name, metavar, purpose in [
        ("--type", "types", "TYPE", "a struct to upload, such as Cell or 'ns::Grid<float>'"),
        ("--length", "lengths", "S.p=EXPR", "count a pointer: Cell.ids=n, 'M.rows[i]=sizes[i]'"),
        ("--shallow", "shallow", "S.p", "copy a pointer or member as it is"),
    ]:
        parser.add_argument(
            flag,
            dest=name,
            action="append",
            default=[],
            required=flag == "--type",
            metavar=metavar,
            help=purpose,
        )
    parser.add_argument("-o", "--output", metavar="FILE", help="write here, not to standard output")
    parser.add_argument("--depfile", metavar="FILE", help="list the headers read, as a Make rule")
    add_compile_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from cuferry._compiler.names import require_name
    from cuferry._generator.reading import read_types
    from cuferry._generator.rules import Option, apply_options
    from cuferry._generator.writing import header

    recipe = recipe_from(options, options.headers, "the header that defines the types")
    paths = list(map(str, recipe.sources))
    home = os.path.dirname(os.path.realpath(options.output or "output"))
    includes = [os.path.relpath(os.path.realpath(path), home) for path in paths]
    for path in (*paths, *includes):
        if set(path) & set('"\n\r'):
            raise ArgumentError(f"C++ cannot include {path!r}. Rename it.")
    if options.depfile and not options.output:
        raise ArgumentError("--depfile names the output in its rule, so it needs -o.")
    types = list(dict.fromkeys(options.types))
    for name in types:
        require_name(name, "Each --type")
    given = [Option.read("--length", text) for text in dict.fromkeys(options.lengths)]
    given += [Option.read("--shallow", text) for text in dict.fromkeys(options.shallow)]

    source = SourceText("".join(f'#include "{path}"\n' for path in paths))
    named, headers = read_types(replace(recipe, sources=(source,)), types)
    shown = [*(f"--type {shlex.quote(name)}" for name in types), *(each.shown for each in given)]
    text = header(apply_options(named, given), includes, shown)
    if not options.output:
        sys.stdout.write(text)
        return 0
    if os.path.realpath(options.output) in map(os.path.realpath, paths):
        raise ArgumentError(f"-o {options.output} is a header to read. Name another file.")
    if options.depfile:
        words = [_for_make(path) for path in (os.path.abspath(options.output), *headers)]
        _replace(options.depfile, f"{words[0]}: {' '.join(words[1:])}\n")
    _replace(options.output, text)
    return 0


def _for_make(path: str) -> str:
    return path.replace(" ", "\\ ").replace("#", "\\#").replace("$", "$$")


def _replace(path: str, text: str) -> None:
    """A build never sees half of it."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():  # such as a pipe
        Path(path).write_bytes(os.fsencode(text))
        return
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        draft.write_bytes(os.fsencode(text))
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise ArgumentError(f"Cannot write {path}: {error.strerror}.") from None
