"""A source's text, as every compiler is given it."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from cuferry._compiler.model import Recipe, SourceText
from cuferry._errors import CompileError

DECLARATIONS_FILENAME = "<types>"


def unit_text(
    recipe: Recipe,
    source: SourceText | str,
    implied: Iterable[str] = (),
    label: Callable[[str], str] = str,
) -> bytes:
    """The translation unit: cuferry's containers, the recipe's declarations, then the source.

    Messages and debug information give the user's own file and line. The text is compiled from
    somewhere else, so `#include "x.h"` needs `source_directory(source)` on the search path.
    `implied` is the source's entry in `Reflection.implied_headers`, and `label` spells the file's
    name for the compiler.
    """
    if isinstance(source, SourceText):
        filename, line, text = source.filename, source.line, _encode(source.text)
    else:
        filename, line, text = source, 1, _read(source)
    if b"\0" in text:
        raise CompileError(f"{filename} holds a NUL byte. Save it as UTF-8 text, not as UTF-16.")
    body = line_directive(label(filename), line) + plain(text)
    declarations = line_directive(DECLARATIONS_FILENAME) + _encode(recipe.declarations)
    includes = [b"#include <%b>" % os.fsencode(name) for name in ("cuferry/containers.h", *implied)]
    return b"\n".join([*includes, declarations, body, b"\n"])


def source_directory(source: SourceText | str) -> str | None:
    """Where a file's quoted includes are looked for first. A string has no such place."""
    return None if isinstance(source, SourceText) else os.path.dirname(source)


def line_directive(filename: str, line: int = 1) -> bytes:
    quoted = re.sub(rb'["\\\x00-\x1f]', lambda c: b"\\%03o" % c[0][0], os.fsencode(filename))
    return b'#line %d "%b"\n' % (max(line, 1), quoted)


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise CompileError(f"Cannot read the source file {path}: {error.strerror}.") from None


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def plain(data: bytes) -> bytes:
    """Without a byte order mark or carriage returns. Compilers take any other 8-bit text."""
    return re.sub(rb"\r\n?", b"\n", data.removeprefix(codecs.BOM_UTF8))
