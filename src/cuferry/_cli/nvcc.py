"""`cuferry-nvcc`: takes nvcc's place in a build, and makes programs that run on the CPU."""

from __future__ import annotations

import os
import re
import shlex
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from cuferry._backends.cpu.whole_program.advice import advice_on
from cuferry._backends.cpu.whole_program.command_line import Argument, CommandLine
from cuferry._backends.cpu.whole_program.compiling import (
    BINARY,
    HOST_LANGUAGES,
    MACROS,
    MODELLED_ARCH,
    Compiler,
    Result,
    device_code_options,
    holds_cuda_headers,
)
from cuferry._backends.cpu.whole_program.toolkit import Toolkit, find_toolkit
from cuferry._compiler.cache import cache_directory
from cuferry._compiler.folders import absolute, scratch_directory
from cuferry._errors import ArgumentError, Error

_OLDEST_ARCH = 75  # that nvcc 13 knows
_COMPILING = ("c", "dc", "dw")
_LINKING = ("link", "dlink", "lib", "run")
_DEVICE_OUTPUT = ("cubin", "fatbin", "ltoir", "optix-ir", "ptx")
_NO_OBJECT = ("E", "M", "MM", "cuda", "clean", "dryrun", "fdevice-syntax-only", *_DEVICE_OUTPUT)
_DEPENDENCIES = ("MD", "MMD", "MF", "MT", "MP")
_ARCHITECTURE = ("arch", "code", "gencode")
_PACKAGING = ("dlto", "lto", "gen-opt-lto", "Xfatbin", "compress-mode", "no-compress", "lineinfo")


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        toolkit = find_toolkit(cache_directory())
        if words == ["--print-toolkit"]:
            print(toolkit.root)
            return 0
        before, after = (os.environ.pop(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND"))
        return _build(toolkit, CommandLine.read([*before.split(), *words, *after.split()]))
    except (Error, OSError) as error:
        print(f"cuferry-nvcc: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _build(toolkit: Toolkit, given: CommandLine) -> int:
    for path in given.values("", "o", "odir", "MF"):
        if re.search(r'[$`"]', absolute(path)):
            raise ArgumentError(
                f'nvcc hands paths to a shell, so it cannot take $, ` or " as in {absolute(path)}. '
                "Rename it, or use `cuferry check`."
            )
    line = _for_the_cpu(CommandLine(map(_with_own_headers, given.arguments)))
    sources = [each for each in line.arguments if _is_source(each, line)]
    if line.has(*_NO_OBJECT) or not line.has(""):
        os.execv(toolkit.nvcc, [str(toolkit.nvcc), *MACROS, *line.words])
    with scratch_directory() as scratch:
        compiler = Compiler(toolkit, Path(scratch))
        step = _compile if line.has(*_COMPILING) else _compile_and_link
        status = step(compiler, line, sources)
    if status == 0 and line.has("run"):
        program = absolute(line.last("o") or "a.out")
        os.execv(
            program, [program, *shlex.split(" ".join(line.values("run-args")).replace(",", " "))]
        )
    return status


def _with_own_headers(argument: Argument) -> Argument:
    if argument.name == "I" and holds_cuda_headers(argument.value):
        return argument._replace(words=(f"-Xcompiler=-idirafter,{argument.value}",))
    return argument


def _for_the_cpu(line: CommandLine) -> CommandLine:
    """With one architecture: the newest of those asked for that the modelled GPU could run."""
    asked = re.findall(r"(?:sm|compute|lto)_(\d+)(a?)", " ".join(line.values("arch", "gencode")))
    if line.has(*_DEVICE_OUTPUT):
        ours = [f"-arch=sm_{MODELLED_ARCH}"]
        return line if asked else CommandLine.read([*ours, *line.without(*_ARCHITECTURE).words])
    usable = [(int(number), suffix) for number, suffix in asked if int(number) <= MODELLED_ARCH]
    number, suffix = max(usable, default=(MODELLED_ARCH, ""))
    arch = f"{max(number, _OLDEST_ARCH)}{suffix}"
    ours = device_code_options(arch, debug=line.has("G"))
    return CommandLine.read([*ours, *line.without(*_ARCHITECTURE, *_PACKAGING).words])


def _is_source(argument: Argument, line: CommandLine) -> bool:
    if argument.name or BINARY.search(argument.value):
        return False
    return line.has("x") or Path(argument.value).suffix in (".cu", *HOST_LANGUAGES)


def _compile_one(compiler: Compiler, line: CommandLine, source: str, output: str) -> int:
    cuda = (line.last("x") or Path(source).suffix[1:]) == "cu"
    words = [*line.without("", "o", "odir").words, source]
    return _shown(compiler.compile(words, output, cuda=cuda))


def _compile(compiler: Compiler, line: CommandLine, sources: list[Argument]) -> int:
    if not sources or (len(sources) > 1 and line.has("o")):
        return _shown(compiler.run(line.words))  # nvcc says what is wrong
    for source in sources:
        output = line.last("o") or os.path.join(line.last("odir"), f"{Path(source.value).stem}.o")
        if status := _compile_one(compiler, line, source.value, output):
            return status
    return 0


def _compile_and_link(compiler: Compiler, line: CommandLine, sources: list[Argument]) -> int:
    if {"-static", "-static-pie"} & {*re.split(r"[,\s]", " ".join(line.values("Xcompiler", "?")))}:
        raise ArgumentError("A program loads cuferry's runtime as it starts, so leave out -static.")
    words = [*line.without(*_LINKING).words, "-c"]
    if line.has("MD", "MMD"):
        target = line.last("o") or "a.out"
        words += [] if line.has("MT") else ["-MT", target]
        words += [] if line.has("MF") else ["-MF", str(Path(target).with_suffix(".d"))]
    if line.has("dlink") and not line.has("rdc"):
        words.append("-rdc=true")
    linking: list[str] = []
    for number, each in enumerate(line.without("x", "run", "run-args", *_DEPENDENCIES).arguments):
        if each not in sources:
            linking += each.words
            continue
        # An archive's members are known by their names.
        output = compiler.scratch / str(number) / f"{Path(each.value).stem}.o"
        output.parent.mkdir()
        if status := _compile_one(compiler, CommandLine.read(words), each.value, str(output)):
            return status
        linking.append(str(output))
    return _shown(compiler.link(linking))


def _shown(result: Result) -> int:
    advice = advice_on(result.log) if result.status else []
    sys.stderr.buffer.write(os.fsencode(result.log + "".join(f"  fix: {a}\n" for a in advice)))
    sys.stderr.flush()
    return result.status if result.status >= 0 else 128 - result.status
