"""The exception for a kernel that failed in this process."""

from __future__ import annotations

import os

from cuferry._backends.cpu.faults import REMEDIES, Fault
from cuferry._backends.cpu.loading import memory_file
from cuferry._backends.cpu.symbols import Place, find_places
from cuferry._compiler.model import KernelInfo
from cuferry._errors import Error, KernelError, OutOfMemoryError

_KEEP = (
    "An array lives while Python refers to it: if a kernel stores a pointer to one array in "
    "another, say so with `.keep`."
)
_REMEDIES = REMEDIES | {
    "use-after-free": _KEEP,
    "host-pointer-on-device": f"A kernel can use only live arrays on its device. {_KEEP}",
}


def kernel_error(
    record: bytes, kernel: KernelInfo, image: bytes, base: int, checked: bool
) -> Error:
    fault = Fault.read(record)
    if fault.kind == "out-of-memory":
        return OutOfMemoryError(f"{kernel.signature} cannot run: {fault.event}.")
    with memory_file(image) as descriptor:
        path = f"/proc/{os.getpid()}/fd/{descriptor}"  # another process reads it
        places = find_places(path, base, [fault.trace]).of(fault.trace)
    place, *callers = places or [Place(fault.file, fault.line)]
    subject = "it " if fault.action else ""
    lines = [
        f"{place}: {kernel.signature}, {fault.position}: {subject}{fault.event} [{fault.kind}].",
        *(f"  called from {caller}" for caller in callers[:8]),
    ]
    # No Python object owns what a kernel allocated, so `keep` would not help.
    remedies = REMEDIES if fault.memory and fault.memory.space == "heap" else _REMEDIES
    if remedy := fault.remedy or remedies.get(fault.kind):
        lines.append(remedy)
    if not checked and fault.thread is None:
        lines.append(
            "With check=True, the module stops at the first bad access and names the thread."
        )
    return KernelError("\n".join(lines))
