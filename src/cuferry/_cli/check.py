"""`cuferry check`: runs a whole CUDA program on the CPU, and explains its memory mistakes."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from cuferry._cli.compile_options import add_compile_options, recipe_from
from cuferry._compiler.folders import scratch_directory


def add_parser(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "check",
        help="run a CUDA program with no GPU and explain its memory mistakes",
        usage="%(prog)s FILE... [-I DIR] [-D NAME[=VALUE]] [--std c++20] [--no-nvcc] [-- ARGS]",
        description="Builds a CUDA program for the CPU and runs it with host, device, managed and "
        "pinned memory kept apart. What follows -- goes to the program.",
        epilog="The exit status is 1 after a mistake, 2 if the program cannot be built, and "
        "otherwise the program's own.",
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help=".cu, .cpp and .c files")
    add_compile_options(parser)
    parser.add_argument(
        "--no-nvcc",
        action="store_true",
        help="do not ask nvcc first whether the device code is valid, which takes a few seconds",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from concurrent.futures import ThreadPoolExecutor

    from cuferry._backends.cpu.whole_program import build_program
    from cuferry._cli.validation import validate

    recipe = recipe_from(options, options.files, "the program's source files")
    with scratch_directory() as directory:
        with ThreadPoolExecutor(1) as pool:
            build = pool.submit(build_program, recipe, Path(directory))
            # NVIDIA's complaint comes first, since it is the one that the user would get.
            if not options.no_nvcc and (note := validate(recipe)):
                print(f"cuferry: note: {note}", file=sys.stderr)
        return _execute(build.result(), Path(options.files[0]).stem, options.rest)


def _execute(program: Path, name: str, arguments: list[str]) -> int:
    import signal
    import subprocess

    from cuferry._backends.cpu.faults import Fault
    from cuferry._cli.reports import reports

    records = program.with_name("records")
    records.touch()
    sys.stdout.flush()
    environment = os.environ | {"CUFERRY_REPORT": str(records)}
    status = subprocess.run([name, *arguments], executable=program, env=environment).returncode
    faults = [Fault.read(line) for line in records.read_bytes().splitlines()]
    for report in reports(faults, str(program), name):
        print(report, file=sys.stderr)
    if not all(fault.warning for fault in faults):
        return 1
    if status < 0 and -status != signal.SIGPIPE:
        print(f"cuferry: the program was ended: {signal.strsignal(-status)}.", file=sys.stderr)
    return status if status >= 0 else 128 - status
