"""The options of every command that compiles."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence

from cuferry._compiler.folders import absolute
from cuferry._compiler.model import Recipe
from cuferry._errors import ArgumentError


def add_compile_options(parser: argparse.ArgumentParser) -> None:
    for flag, name, metavar, purpose in [
        ("-I", "include_dirs", "DIR", "find headers here"),
        ("-D", "defines", "NAME[=VALUE]", "define a macro"),
    ]:
        parser.add_argument(
            flag, dest=name, action="append", default=[], metavar=metavar, help=purpose
        )
    parser.add_argument(
        "--std", "-std", choices=["c++17", "c++20"], default="c++17", help="the language standard"
    )


def recipe_from(options: argparse.Namespace, files: Sequence[str], wanted: str) -> Recipe:
    """`wanted` tells a user who names something else which files the command takes."""
    for path in files:
        if not os.path.isfile(path):
            raise ArgumentError(f"{path} is not a file. Give {wanted}.")
    defines = (define.partition("=") for define in options.defines)
    return Recipe(
        sources=tuple(dict.fromkeys(map(absolute, files))),
        include_dirs=tuple(map(absolute, options.include_dirs)),
        defines=tuple((name, value if equals else "1") for name, equals, value in defines),
        options=(f"-std={options.std}",),
    )
