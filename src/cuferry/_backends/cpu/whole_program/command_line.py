"""nvcc's command line, read as far as it must be changed."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cuferry._errors import ArgumentError

# Each option as `short=long`, or its one name. The short one names it here.
_WITH_VALUE = """
    o=output-file odir=output-directory x include=pre-include l=library L=library-path
    D=define-macro U=undefine-macro I=include-path isystem=system-include O=optimize m=machine
    MF=dependency-output MT=dependency-target-name ccbin=compiler-bindir arbin=archiver-binary
    cudart cudadevrt ldir=libdevice-directory target-dir=target-directory std
    opt-info=optimization-info Ofc=Ofast-compile dopt ftemplate-backtrace-limit ftemplate-depth
    Xcompiler=compiler-options Xlinker=linker-options Xarchive=archive-options Xcudafe Xcicc
    Xptxas=ptxas-options Xnvlink=nvlink-options Xfatbin=fatbin-options t=threads split-compile
    split-compile-extended static-global-template-stub device-entity-has-hidden-visibility
    fdevice-time-trace keep-dir time run-args idp=input-drive-prefix ddp=dependency-drive-prefix
    dp=drive-prefix arch=gpu-architecture code=gpu-code gencode=generate-code e=entries
    rdc=relocatable-device-code maxrregcount ftz prec-div prec-sqrt fmad default-stream Werror
    diag-error diag-suppress diag-warn hls=host-linker-script brief-diag=brief-diagnostics
    jtd=jump-table-density device-stack-protector compress-mode frandom-seed sanitize
    optf=options-file
"""
_WITHOUT_VALUE = """
    c=compile dc=device-c dw=device-w dlink=device-link link lib run cuda cubin fatbin ptx ltoir
    optix-ir E=preprocess M=generate-dependencies MM=generate-nonsystem-dependencies
    MD=generate-dependencies-with-compile MMD=generate-nonsystem-dependencies-with-compile
    MP=generate-dependency-targets G=device-debug lineinfo=generate-line-info dlto=dlink-time-opt
    lto gen-opt-lto no-compress dryrun clean=clean-targets fdevice-syntax-only shared
"""


def _spellings(table: str) -> dict[str, str]:
    pairs = (entry.split("=") for entry in table.split())
    return {word: pair[0] for pair in pairs for word in (f"-{pair[0]}", f"--{pair[-1]}")}


_VALUED, _FLAGS = _spellings(_WITH_VALUE), _spellings(_WITHOUT_VALUE)
_MOST_NESTED_FILES = 16


class Argument(NamedTuple):
    name: str  # "" for an input file, and "?" for an option that we need not know
    value: str
    words: tuple[str, ...]


class CommandLine:
    def __init__(self, arguments: Iterable[Argument]) -> None:
        self.arguments = list(arguments)

    @staticmethod
    def read(words: Sequence[str]) -> CommandLine:
        return CommandLine(_arguments(words, 0))

    def values(self, *names: str) -> list[str]:
        return [each.value for each in self.arguments if each.name in names]

    def last(self, name: str) -> str:
        return ["", *self.values(name)][-1]

    def has(self, *names: str) -> bool:
        return bool(self.values(*names))

    def without(self, *names: str) -> CommandLine:
        return CommandLine(each for each in self.arguments if each.name not in names)

    @property
    def words(self) -> list[str]:
        return [word for each in self.arguments for word in each.words]


def _arguments(words: Sequence[str], depth: int) -> Iterator[Argument]:
    rest = iter(words)
    for word in rest:
        spelling, equals, value = word.partition("=")
        if word in _FLAGS:
            yield Argument(_FLAGS[word], "", (word,))
        elif spelling in _VALUED:
            if not equals and (value := next(rest, "\0")) == "\0":
                raise ArgumentError(f"{word} needs a value.")
            if _VALUED[spelling] == "optf":
                for path in value.split(","):
                    yield from _arguments_in(path, depth)
            else:
                yield Argument(_VALUED[spelling], value, (word,) if equals else (word, value))
        elif re.match("-I|-o(?!bjtemp|pt)", word):
            yield Argument(word[1], word[2:], (word[:2], word[2:]))
        elif word.startswith("@"):
            yield from _arguments_in(word[1:], depth)
        else:
            yield Argument("?" if word.startswith("-") else "", word, (word,))


def _arguments_in(path: str, depth: int) -> Iterator[Argument]:
    if depth == _MOST_NESTED_FILES:
        raise ArgumentError(f"The options file {path} includes itself.")
    try:
        words = shlex.split(Path(path).read_text("utf-8-sig", "surrogateescape"))
    except (OSError, ValueError) as error:
        raise ArgumentError(f"Cannot read the options file {path}: {error}.") from None
    return _arguments(words, depth + 1)
