"""`cuferry check`: runs a whole CUDA program on the CPU, and explains its mistakes."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
from pathlib import Path

from cuferry._cli.compile_options import add_compile_options, recipe_from
from cuferry._compiler.folders import scratch_by_descriptor


def add_parser(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "check",
        help="run a CUDA program with no GPU and explain its mistakes",
        usage="%(prog)s FILE... [OPTION...] [-- ARGS]",
        description="Builds a CUDA program for the CPU and runs it with host, device, managed and "
        "pinned memory kept apart. What follows -- goes to the program.",
        epilog="The exit status is 1 after a mistake, 2 if the program cannot be built, and "
        "otherwise the program's own.",
    )
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help=".cu, .cpp and .c files, objects and libraries"
    )
    add_compile_options(parser)
    parser.add_argument("-x", choices=["cu"], dest="language", help="take every source as CUDA")
    for flag, name, metavar, purpose in [
        ("-l", "libraries", "NAME", "link this library"),
        ("-L", "library_dirs", "DIR", "find libraries here"),
        ("-Xlinker", "linker_options", "OPTION,...", "pass these to the linker"),
    ]:
        parser.add_argument(
            flag, dest=name, action="append", default=[], metavar=metavar, help=purpose
        )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="fail on races, unwritten memory and the stack's limit, which are otherwise warnings",
    )
    parser.add_argument("--sarif", metavar="FILE", help="also write the reports here, as SARIF")
    parser.add_argument("--no-nvcc", action="store_true", help=argparse.SUPPRESS)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from cuferry._backends.cpu.whole_program.cached_build import Linking, build_program
    from cuferry._cli.reports import COPY_VARIABLE, Report
    from cuferry._cli.sarif import sarif_log

    recipe = recipe_from(options, options.files, "the program's source files")
    linking = Linking(options.libraries, options.library_dirs, options.linker_options)
    with scratch_by_descriptor() as scratch:
        program = build_program(recipe, linking, scratch, all_cuda=options.language == "cu")
        copies = scratch.resolve() / "reports"
        copies.touch()
        strict = options.strict or os.environ.get("CUFERRY_CHECK") == "strict"
        environment = {COPY_VARIABLE: str(copies), "CUFERRY_CHECK": "strict" if strict else "1"}
        # It is opened first, so that a bad path does not cost the run.
        with open(options.sarif, "w") if options.sarif else contextlib.nullcontext() as sarif:
            try:
                status = _execute(program, Path(options.files[0]).stem, options.rest, environment)
            finally:
                reports = list(map(Report.read, copies.read_text().splitlines()))
                if sarif:
                    json.dump(sarif_log(reports), sarif, indent=1)
    return 1 if any(report.severity == "error" for report in reports) else status


def _execute(program: Path, name: str, arguments: list[str], environment: dict[str, str]) -> int:
    import signal
    import subprocess

    sys.stdout.flush()
    done = subprocess.run([name, *arguments], executable=program, env=os.environ | environment)
    status = done.returncode
    if status < 0 and -status != signal.SIGPIPE:
        print(f"cuferry: the program was ended: {signal.strsignal(-status)}.", file=sys.stderr)
    return status if status >= 0 else 128 - status
