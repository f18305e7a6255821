"""The user's headers that a source may include. NVRTC does not report the ones that it reads."""

from __future__ import annotations

import os
import re
from pathlib import Path

from cuferry._compiler.folders import absolute, working_directory
from cuferry._compiler.headers import cuda_include_dirs, own_include_dir
from cuferry._compiler.options import parse_options
from cuferry._compiler.sources import source_directory, unit_text
from cuferry._compiler.toolchain import Job

# Conditions and comments are ignored: a header too many costs at worst a compile.
_INCLUDE = re.compile(
    rb"""(?:\#(?:\s|/\*.*?\*/)*include(?:_next)?|__has_include\s*\()(?:\s|/\*.*?\*/)*
         (?:"([^"\n]+)"|<([^>\n]+)>|([A-Za-z_]))""",
    re.VERBOSE,
)
_MACRO_BODY = re.compile(rb"#\s*define\s+\w+(.*)")
_FILE_NAME = re.compile(rb'"([^"\n]+)"|([\w./-]+\.\w+)')


class Includes:
    """Follows a source's includes, and makes the job depend on each path that they could mean."""

    def __init__(self, job: Job, index: int) -> None:
        recipe, source = job.recipe, job.recipe.sources[index]
        home = source_directory(source)
        options = parse_options(recipe.options)
        given = [*job.include_dirs, *options.include_dirs]
        self.directories = [absolute(path) for path in ([home] if home else []) + given]
        self.text = unit_text(recipe, source)
        self.headers: dict[str, bytes] = {}  # by path
        self._dependencies = job.dependencies
        self._seen: set[str] = set()
        self._pending: list[tuple[str | None, bytes]] = [(home, self.text)]

        if isinstance(source, str):
            job.dependencies.add(source)
        for name in options.pre_includes:
            self._follow(os.fsencode(name), working_directory())
        macros = [value for _, value in recipe.defines]
        self._scan([os.fsencode(macro) for macro in (*macros, *options.macro_flags)])

    @property
    def toolkit_dirs(self) -> list[str]:
        """Those of the user's directories that hold NVIDIA's headers."""
        marks = ("cuda_runtime.h", "thrust/version.h")
        return [d for d in self.directories if any(os.path.exists(f"{d}/{m}") for m in marks)]

    def mentions(self, macro: str) -> bool:
        return any(macro.encode() in text for text in (self.text, *self.headers.values()))

    def _scan(self, macros: list[bytes]) -> None:
        computing: set[str | None] = set()
        while self._pending:
            beside, text = self._pending.pop()
            text = re.sub(rb"\\\r?\n", b"", text)
            macros += _MACRO_BODY.findall(text)
            for quoted, angled, computed in _INCLUDE.findall(text):
                if computed:
                    computing.add(beside)
                else:
                    self._follow(quoted or angled, beside if quoted else None)
            # `#include MACRO` may lead to any file that a macro names.
            for beside in () if self._pending else computing:
                for quoted, bare in _FILE_NAME.findall(b"\n".join(macros)):
                    self._follow(quoted or bare, beside)

    def _follow(self, name: bytes, beside: str | None) -> None:
        relative = os.fsdecode(name)
        # NVIDIA's headers change together, so those that the user names stand for all.
        self._dependencies.update(os.path.join(root, relative) for root in cuda_include_dirs())
        for directory in [*([beside] if beside else []), *self.directories]:
            path = os.path.join(directory, relative)
            self._dependencies.add(path)
            is_readable = os.path.isfile(path) and os.access(path, os.R_OK)
            if is_readable and (real := os.path.realpath(path)) not in self._seen:
                self._seen.add(real)
                text = Path(path).read_bytes()
                self._pending.append((os.path.dirname(path), text))
                if not path.startswith((own_include_dir(), *self.toolkit_dirs)):
                    self.headers[os.path.normpath(path)] = text
