"""What an optimised cubin tells of its kernels, read with no driver."""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

# Records of the .nv.info sections.
_LAUNCH_BOUNDS, _STACK_BYTES, _REGISTERS, _BARRIERS = 0x05, 0x12, 0x2F, 0x4C
_SIZED_RECORD = 4

_NAME = r"[A-Za-z_$][\w$]*"
_FUNCTION = re.compile(rf"\.(?:entry|func)\s+(?:\.attribute\S*\s+)?(?:\([^)]*\)\s*)?({_NAME})")
_INITIALISER = re.compile(r"^(?:\.\w+ )?\.(?:global|const) .*= (.*)$", re.MULTILINE)
# A grid's barrier lies at an address that a cooperative launch puts in special registers.
_FINDS_BARRIER, _ARRIVES = "%envreg", "atom.add.release.gpu"
_INDIRECT_CALL, _ANY_VARIABLE = ".callprototype", "="


class Resources(NamedTuple):
    registers: int
    shared_bytes: int  # with what the driver reserves for each block
    local_bytes: int
    barriers: int
    launch_bounds: int | None


def _open(cubin: bytes) -> Any:
    from elftools.elf.elffile import ELFFile

    return ELFFile(io.BytesIO(cubin))


def _records(section: Any) -> Iterator[tuple[int, tuple[int, ...]]]:
    data, position = section.data(), 0
    while position < len(data):
        form, kind, value = struct.unpack_from("<BBH", data, position)
        size = value if form == _SIZED_RECORD else 0
        yield kind, struct.unpack_from(f"<{size // 4}I", data, position + 4) or (value,)
        position += 4 + size


def resources(cubin: bytes, kernel: str) -> Resources:
    elf = _open(cubin)
    symbols = [symbol.name for symbol in elf.get_section_by_name(".symtab").iter_symbols()]
    number = symbols.index(kernel)
    common = _records(elf.get_section_by_name(".nv.info"))
    totals = {kind: words[-1] for kind, words in common if words[0] == number}
    own = dict(_records(elf.get_section_by_name(f".nv.info.{kernel}")))
    shared = elf.get_section_by_name(f".nv.shared.{kernel}")
    x, y, z = own.get(_LAUNCH_BOUNDS, (0, 0, 0))
    stack = totals.get(_STACK_BYTES, 0)
    return Resources(
        totals[_REGISTERS],
        0 if shared is None else shared["sh_size"],
        stack if stack < 2**31 else 0,  # all ones where recursion leaves it unknown
        own.get(_BARRIERS, (0,))[0],
        x * y * z or None,
    )


def synchronising_grids(cubin: bytes, kernels: Iterable[str]) -> set[str]:
    """Those of `kernels` that may synchronise their whole grid, by their symbols.

    Nothing in a cubin says so, but its line information includes the PTX that it was made from.
    """
    if _FINDS_BARRIER.encode() not in cubin:
        return set()
    sections = (s for s in _open(cubin).iter_sections() if s.name.startswith(".nv_debug_ptx_txt"))
    ptx = b"\n".join(s.data() for s in sections).replace(b"\0", b"\n").decode(errors="replace")
    _, *parts = _FUNCTION.split(ptx)
    bodies = {_ANY_VARIABLE: " ".join(_INITIALISER.findall(ptx))}
    for name, text in zip(parts[::2], parts[1::2], strict=True):  # a declaration may come first
        bodies[name] = bodies.get(name, "") + _INITIALISER.sub("", text)
    callers: dict[str, list[str]] = {name: [] for name in bodies}
    for name, body in bodies.items():
        for callee in bodies.keys() & re.findall(_NAME, body):
            callers[callee].append(name)
        if _INDIRECT_CALL in body:  # to any function in a virtual table or the like
            callers[_ANY_VARIABLE].append(name)

    def reaching(instruction: str) -> set[str]:
        found = {name for name, body in bodies.items() if instruction in body}
        unvisited = list(found)
        while unvisited:
            fresh = set(callers[unvisited.pop()]) - found
            found |= fresh
            unvisited += fresh
        return found

    return reaching(_FINDS_BARRIER) & reaching(_ARRIVES) & set(kernels)
