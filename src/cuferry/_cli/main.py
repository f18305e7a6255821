"""Reads the command line and runs one command."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from cuferry import __version__
from cuferry._cli import check, generate, info, layout
from cuferry._errors import Error

# Each has `add_parser(commands)`, whose parser's default `run` takes the parsed arguments and
# returns the exit status.
_COMMANDS = (info, layout, generate, check)
USAGE_STATUS = 2


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="cuferry", description="Deep copy for CUDA.")
    parser.add_argument("--version", action="version", version=f"cuferry {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add_parser(commands)

    words = list(sys.argv[1:] if arguments is None else arguments)
    # Only a command's own parser takes options between its files, as a compiler does.
    chosen = commands.choices.get(words[0]) if words else None
    split = words.index("--") if "--" in words else len(words)
    options = chosen.parse_intermixed_args(words[1:split]) if chosen else parser.parse_args(words)
    options.rest = words[split + 1 :]
    if options.rest and words[0] != "check":
        parser.error(f"`{words[0]}` runs no program, so it takes nothing after --.")
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # such as `head` causes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 128 + signal.SIGPIPE
    except (Error, OSError) as error:
        print(f"cuferry: {error}", file=sys.stderr)
        return USAGE_STATUS
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status
