"""The exception for a kernel that failed in this process."""

from __future__ import annotations

from cuferry._backends.cpu.faults import REMEDIES, Fault
from cuferry._backends.cpu.symbols import Place
from cuferry._compiler.model import KernelInfo
from cuferry._compiler.path_aliases import with_real_paths
from cuferry._errors import CompileError, Error, KernelError, OutOfMemoryError

_KEEP = (
    "An array lives while Python refers to it: if a kernel stores a pointer to one array in "
    "another, say so with `.keep`."
)
_NO_TEXTURES = (
    "Run it on a GPU or under `cuferry check`: the CPU has textures only in whole programs."
)
_REMEDIES = REMEDIES | {
    "use-after-free": _KEEP,
    "host-pointer-on-device": f"A kernel can use only live arrays on its device. {_KEEP}",
    "uninitialised": "Write it before it is read. A vector's room beyond its size holds leftovers.",
    "stack-limit": 'Raise the limit before the launch with `cuferry.Device().limits["stack"] = '
    "bytes`, or replace the recursion with a loop.",
    "stream-race": "cuferry orders work by the arrays that it is given or told of with `.keep`, "
    "and trusts `const`. For other memory, such as a module's variables, use one stream, or make "
    "the later wait for a `cuferry.Event`.",
    "unsupported": "Run it on a GPU, or give it another way under `#ifdef CUFERRY_CPU`.",
}


def is_mistake(record: bytes) -> bool:
    """False for a notice that a check has reached its limit."""
    return Fault.read(record).kind != "unchecked"


def stream_race(fault: Fault, place: str, other_place: str) -> KernelError:
    """The places are those of the two calls in Python."""
    who = f"kernel `{fault.kernel}`" if fault.kernel else f"a {fault.call}"
    return KernelError(
        f"{place}: {who} {fault.event} [{fault.kind}].\n"
        f"  {other_place}: that work was started here\n{_REMEDIES[fault.kind]}"
    )


def kernel_error(record: bytes, kernel: KernelInfo, checked: bool) -> Error:
    fault = Fault.read(record)
    if fault.kind == "out-of-memory":
        return OutOfMemoryError(f"{kernel.signature} cannot run: {fault.event}.")
    place, *callers = fault.own_places or fault.places[:1] or [Place("<unknown>", 0)]
    child = f"`{fault.kernel}`, launched by " * fault.is_child
    who = ", ".join(filter(None, [child + kernel.signature, fault.position]))
    subject = "it " if fault.action else ""
    lines = [
        f"{place}: {who}: {subject}{fault.event} [{fault.kind}].",
        *(f"  called from {caller}" for caller in callers[:8]),
    ]
    if other := fault.other:
        lines.append(f"  {(other.own_places or [place])[0]}: {other.position} {other.action} it")
    # No Python object owns what a kernel allocated, so `keep` would not help.
    remedies = REMEDIES if fault.memory and fault.memory.space == "heap" else _REMEDIES
    if fault.lacks:  # its own remedy is a call that Python cannot make
        lines.append(_NO_TEXTURES)
    elif remedy := fault.cause or fault.remedy or remedies.get(fault.kind):
        lines.append(remedy)
    if not checked and fault.action:
        lines.append("With check=True, the module stops at the first bad access.")
    error = CompileError if fault.kind == "unsupported" else KernelError
    return error(with_real_paths("\n".join(lines)))
