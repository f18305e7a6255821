"""A module is pickled as what it was made from, with the text of its files and their headers."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, SupportsIndex

from cuferry._compiler.headers import own_include_dir
from cuferry._compiler.model import Recipe, SourceText
from cuferry._errors import CompileError
from cuferry._schema import stored
from cuferry._schema.layouts import Layout
from cuferry._schema.stored import Record


@dataclass(frozen=True)
class Origin:
    recipe: Recipe
    types: Sequence[Layout]
    lengths: Mapping[str, str]
    check: bool | str | None  # as it was given, since the default depends on the device
    compiled_at: int  # nanoseconds since the epoch


@dataclass(frozen=True)
class Values:
    """Of a module's globals."""

    record: Record

    def __reduce_ex__(self, protocol: SupportsIndex) -> stored.Reduction:
        return stored.reduction("globals", self.record, protocol)


stored.opens("globals")(Values)


def store(origin: Origin, device: str, arch: str) -> Record:
    recipe = origin.recipe
    files, directories = unchanged_files(
        origin, arch, "a pickle would hold other code than the module runs"
    )
    facts = {
        "device": device,
        "sources": [
            {"path": s}
            if isinstance(s, str)
            else {"text": s.text, "file": s.filename, "line": s.line}
            for s in recipe.sources
        ],
        "files": list(files),
        "include_dirs": recipe.include_dirs,
        "searched_dirs": directories,
        "lengths": {key: str(text) for key, text in origin.lengths.items()},
        "instantiate": recipe.instantiate,
        "defines": dict(recipe.defines),
        "options": recipe.options,
        "compiler": recipe.compiler,
        "check": origin.check,
    }
    return Record(facts, origin.types, list(files.values()))


def unchanged_files(
    origin: Origin, arch: str, consequence: str
) -> tuple[dict[str, bytes], list[str]]:
    """The user's files by path, and the directories in which a source finds its headers."""
    from cuferry._compiler.includes import Includes
    from cuferry._compiler.toolchain import Job

    files: dict[str, bytes] = {}
    directories: dict[str, None] = {}
    for index, source in enumerate(origin.recipe.sources):
        includes = Includes(Job(origin.recipe, arch), index)
        files |= includes.headers
        if isinstance(source, str):
            files[source] = Path(source).read_bytes()
        directories |= dict.fromkeys(includes.directories[isinstance(source, str) :])
    for path in files:
        if os.stat(path).st_ctime_ns > origin.compiled_at:
            raise CompileError(
                f"{path} has changed since this module was compiled, so {consequence}. Make the "
                "module again."
            )
    return files, [path for path in directories if path != own_include_dir()]


def has_its_files(record: Record) -> bool:
    """Whether the stored files are on this machine, unchanged."""
    try:
        pairs = zip(record.facts["files"], record.buffers, strict=True)
        return all(Path(path).read_bytes() == bytes(text) for path, text in pairs)
    except OSError:
        return False


def arguments(record: Record, root: str | None) -> tuple[list[SourceText | str], dict[str, Any]]:
    """A module's sources and keywords. With `root`, the stored files are first written below it."""
    facts = record.facts

    def placed(path: str) -> str:
        return (root or "") + os.path.abspath(path)

    include_dirs = facts["include_dirs"]
    if root:
        for path, text in zip(facts["files"], record.buffers, strict=True):
            os.makedirs(os.path.dirname(placed(path)), exist_ok=True)
            Path(placed(path)).write_bytes(text)
        for path in facts["searched_dirs"]:
            os.makedirs(placed(path), exist_ok=True)
        # The originals follow for NVIDIA's headers, which are not stored.
        include_dirs = [*map(placed, facts["searched_dirs"]), *filter(os.path.isdir, include_dirs)]
    sources = [
        placed(s["path"]) if "path" in s else SourceText(s["text"], s["file"], s["line"])
        for s in facts["sources"]
    ]
    names = ("lengths", "instantiate", "defines", "options", "compiler", "check")
    keywords = {name: facts[name] for name in names}
    return sources, {"types": record.types, "include_dirs": include_dirs, **keywords}
