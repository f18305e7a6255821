"""Causes of a bad pointer that only the source shows. It is read loosely, for advice alone."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from cuferry._backends.cpu.faults import Fault
from cuferry._backends.cpu.symbols import Place

_NEAR = 1 << 16  # bytes from an array's start, within which its first use is looked for
_NOT_CODE = re.compile(r"""//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""")
_ALLOCATION = re.compile(
    r"\b(cudaMalloc\w*|cudaHostAlloc)\s*\((?:\s*\([^()]*\)|\s*\w+_cast<[^()]*>|[\s(])*"
    r"(&?)[\s(]*(\w+)[\s)]*,"
)
_DEVICE_LAMBDA = re.compile(r"\[([^][]*)\]\s*(?:__host__\s*)?__device__")
_CLASS = re.compile(r"\b(?:struct|class)\s[^()]*$")
_QUALIFIED_FUNCTION = re.compile(r"::\s*~?\w+\s*\([^{}]*$")
_CONTROL = re.compile(r"\s*(?:if|else|for|while|switch|do|try|catch)\b")


class Cause(NamedTuple):
    place: Place
    note: str
    remedy: str


class Allocating(NamedTuple):
    """The call that made an allocation that is live."""

    place: Place
    holder: int  # the address at which it stored the pointer


class Block(NamedTuple):
    """A pair of braces that is still open."""

    heading: str
    body: str  # so far, without the blocks in it that have closed
    line: int


def find(fault: Fault, places: list[Place], allocating: list[Allocating]) -> Cause | None:
    """`places` are the mistake's own, innermost first."""
    space = fault.memory.space if fault.memory else ""
    if fault.kind == "host-pointer-on-device" and places and (cause := _captured_this(places[0])):
        return cause
    if fault.kind == "device-symbol-on-host" and fault.call:
        return next(_allocated_into(places[:1], array=True), None)
    if fault.kind not in (
        "null-pointer",
        "host-pointer-on-device",
        "bad-copy",
        "bad-free",
        "crash",
    ):
        return None
    if space in ("host stack", "host variable"):
        calls = [each.place for each in allocating if 0 <= fault.address - each.holder < _NEAR]
        return next(_allocated_into(calls, array=True), None)
    calls = [] if space else [each.place for each in allocating]
    return next(_allocated_into(calls, array=False), None)


@functools.cache
def source_lines(path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.readlines()
    except OSError:
        return []


def code_through(place: Place) -> str:
    text = _NOT_CODE.sub(
        lambda found: "\n" * found[0].count("\n"), "".join(source_lines(place.file))
    )
    return "\n".join(text.split("\n")[: place.line])


def _open_blocks(code: str) -> list[Block]:
    """Outermost first, after the file itself."""
    blocks, line = [Block("", "", 1)], 1
    for piece in re.split(r"([{}])", code):
        line += piece.count("\n")
        if piece == "{":
            # The semicolons of a `for` do not end its heading.
            heading = re.split(r";(?![^()]*\))|\{\}", blocks[-1].body)[-1]
            body = blocks[-1].body.removesuffix(heading)
            blocks[-1:] = [blocks[-1]._replace(body=body), Block(heading, "", line)]
        elif piece == "}" and len(blocks) > 1:
            heading = blocks.pop().heading
            kept = heading if heading.rstrip().endswith(("=", "]")) else ""  # an initialiser's
            blocks[-1] = blocks[-1]._replace(body=blocks[-1].body + kept + "{}")
        else:
            blocks[-1] = blocks[-1]._replace(body=blocks[-1].body + piece)
    return blocks


def _allocated_into(places: list[Place], *, array: bool) -> Iterator[Cause]:
    """The calls that give their pointer to an array, or else to a parameter passed by value."""
    for place in places:
        code = code_through(place)
        for call in _ALLOCATION.finditer(code, code.rfind("\n") + 1):
            function, takes_address, name = call.groups()
            blocks = _open_blocks(code[: call.start()])
            if array and _is_array(name, blocks):
                yield Cause(
                    place,
                    f"{function} stores its pointer in the first elements of `{name}` here",
                    f"`{name}` is an array, and an array is no pointer: it cannot be made to lead "
                    f"elsewhere. Declare a pointer, and give {function} that pointer's address.",
                )
            elif not array and takes_address and _is_copied_parameter(name, blocks):
                yield Cause(
                    place,
                    f"this allocates into `{name}`, a copy of the caller's pointer",
                    f"The caller's pointer never changed, since `{name}` is passed by value. Take "
                    f"it by reference (`T*& {name}`), or return the new pointer.",
                )


def _is_array(name: str, blocks: list[Block]) -> bool:
    """Whether its nearest declaration makes it an array of something other than pointers."""
    declaration = rf"(?:\b(?!return|else)\w+\s|[,>])\s*([*&][\s*&]*)?\b{name}\s*([\[=;,)])"
    for block in reversed(blocks):
        # Arguments of calls look like declarators.
        statements = re.sub(r"\([^()]*\)", "()", block.body)
        if found := re.search(declaration, statements):
            return not found[1] and found[2] == "["
        if re.search(declaration, block.heading):
            return False
    return False


def _is_copied_parameter(name: str, blocks: list[Block]) -> bool:
    parameter = rf"\w[\s>]*\*[\s*]*(?:__restrict(?:__)?\s+)?{name}\s*[,)]"
    return any(
        re.search(parameter, block.heading)
        and not _CONTROL.match(block.heading)
        # It may be handed on.
        and not re.search(rf"return\s+{name}\b", block.body)
        for block in blocks
    )


def _captured_this(place: Place) -> Cause | None:
    code = code_through(place)
    line = code.rpartition("\n")[2]
    # A lambda may start and end on this line.
    inline = _DEVICE_LAMBDA.search(line)
    start = line.find("{", inline.end()) + 1 if inline else 0
    blocks = _open_blocks(code[: len(code) - len(line) + start])
    for depth, block in enumerate(blocks):
        found = _DEVICE_LAMBDA.search(block.heading)
        if not found or "*this" in found[1].replace(" ", "") or not re.search("=|this", found[1]):
            continue
        outer = [each.heading for each in blocks[:depth] if not _CONTROL.match(each.heading)]
        if not any(_CLASS.search(each) or _QUALIFIED_FUNCTION.search(each) for each in outer):
            continue
        first = next((n for n, each in enumerate(blocks) if "(" in each.heading), depth)
        local = "".join(each.heading + each.body for each in blocks[first:])
        indexed = re.findall(r"(?<![\w.>])([A-Za-z_]\w*)\s*(?:\[|->)", line[start:])
        if "this" in indexed or not indexed or not _declares_all(local, line[start:]):
            return Cause(
                Place(place.file, block.line),
                "this lambda captures `this`, which points to the host's object",
                "A lambda that uses a member captures the host's `this`, not the member. Capture "
                "`*this`, as in `[=, *this]`, or copy the members to local variables first.",
            )
    return None


def _declares_all(code: str, line: str) -> bool:
    """Whether each variable that `line` uses is declared in it or in `code`."""
    used = re.findall(r"(?<![\w.>:])([A-Za-z_]\w*)\b(?!\s*[(\w:])", line)
    declared = re.findall(
        r"(?:\b(?!return|else)\w+[\s>*&]+|,\s*[*&]?)(\w+)\s*(?=[=;,)({\[])", code + line
    )
    return set(used) <= {
        *declared,
        "threadIdx",
        "blockIdx",
        "blockDim",
        "gridDim",
        "return",
        "true",
        "false",
    }
