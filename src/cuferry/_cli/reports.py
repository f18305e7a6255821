"""A checked program's mistakes, written as a compiler writes its own."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from cuferry._backends.cpu.faults import REMEDIES, Fault, Region
from cuferry._backends.cpu.symbols import LoadedFile, Place, Places, find_places
from cuferry._backends.cpu.whole_program.libraries import RUNTIME, library_of
from cuferry._cli import causes, shallow_copies

# A file to which each report is also added, as a line of JSON.
COPY_VARIABLE = "CUFERRY_REPORT"
_MOST_CALLERS = 4

_REMEDIES = REMEDIES | {
    "device-pointer-on-host": "Only the device can use this memory. Copy it to the host with "
    "cudaMemcpy first, or allocate it with cudaMallocManaged.",
    "host-pointer-on-device": "A kernel can use only memory from cudaMalloc, cudaMallocManaged or "
    "cudaMallocHost. Copying a struct does not copy what its pointers lead to: give each member "
    "such memory too.",
    "device-symbol-on-host": "On the host, use cudaMemcpyToSymbol, cudaMemcpyFromSymbol or "
    "cudaGetSymbolAddress, or declare the variable __managed__.",
    "missing-sync": "The call returns before its work is done. Call cudaDeviceSynchronize, or "
    "wait for its stream, before reading.",
    "bad-launch": "Stay within the limits, and call cudaGetLastError after each launch.",
}
_ALLOCATING_INTO_DEVICE_MEMORY = (
    "The host cannot store a pointer in device memory. Allocate into a host variable, then copy "
    "that pointer, or the struct that holds it, with cudaMemcpy."
)
_ALLOCATING_INTO_SYMBOL = (
    "Allocate into a host variable, then copy that pointer with cudaMemcpyToSymbol."
)
_FREED_BY_RESET = (
    "cudaDeviceReset frees all of the program's CUDA memory. Call it last, after every use and "
    "every free, those in destructors too."
)
_WAIT_ON_HOST = (
    "The call returns before its work is done. Wait for its stream or an event before the host "
    "uses the memory again."
)


class Note(NamedTuple):
    place: Place
    text: str


class Report(NamedTuple):
    kind: str
    severity: str
    text: str
    place: Place | None
    notes: list[Note]
    remedy: str

    @staticmethod
    def read(line: str) -> Report:
        kind, severity, text, place, notes, remedy = json.loads(line)
        notes = [Note(Place(*where), note) for where, note in notes]
        return Report(kind, severity, text, place and Place(*place), notes, remedy)

    def shown(self, program: str) -> str:
        place = nearby(self.place) if self.place else program
        lines = [f"{place}: {self.severity}: {self.text} [{self.kind}]"]
        if self.place and (source := causes.source_lines(self.place.file)[self.place.line - 1 :]):
            lines.append(f"    {source[0].strip()}")
        lines += [f"{nearby(note.place)}: note: {note.text}" for note in self.notes]
        return "\n".join([*lines, *([f"  fix: {self.remedy}"] if self.remedy else [])])


def write_reports(data: bytes) -> int:
    """`data` is what `native/program/report.cpp` sends."""
    facts = json.loads(os.fsdecode(data))
    faults = [Fault.from_facts(each) for each in facts["faults"]]
    traces = [trace for fault in faults for trace in fault.traces]
    traces += (each["trace"] for each in facts["allocations"])
    known = find_places([LoadedFile(**file) for file in facts["files"]], traces)
    allocating = [
        causes.Allocating(place, each["holder"])
        for each in facts["allocations"]
        for place in known.of(each["trace"])[:1]
    ]
    for fault in _with_leaks_merged(faults, known):
        report = _report(fault, known, allocating)
        print(report.shown(facts["program"]), file=sys.stderr)
        if path := os.environ.get(COPY_VARIABLE):
            with open(path, "a") as copy:
                copy.write(json.dumps(report) + "\n")
    return 0


def nearby(place: Place) -> Place:
    """With a relative path, if it lies under the working folder."""
    try:
        relative = os.path.relpath(place.file)
    except OSError:
        return place
    return place if relative.startswith("..") else Place(relative, place.line)


def _with_leaks_merged(faults: list[Fault], known: Places) -> list[Fault]:
    merged: dict[object, Fault] = {}
    for number, fault in enumerate(faults):
        key = (*known.of(fault.trace)[:1],) if fault.kind == "leak" else number
        if same := merged.get(key):
            fault = replace(same, size=same.size + fault.size, count=same.count + fault.count)
        merged[key] = fault
    return list(merged.values())


def _report(fault: Fault, known: Places, allocating: list[causes.Allocating]) -> Report:
    # Where all of a kernel is a library's, the user's line is the one that launched it.
    places = fault.own_places or known.of(fault.trace or fault.launch)
    notes = [Note(caller, "called from here") for caller in places[1 : 1 + _MOST_CALLERS]]
    if fault.kind != "leak":
        notes += _notes(fault, known)
    remedy = _remedy(fault)
    if cause := causes.find(fault, places, allocating):
        notes += [Note(cause.place, cause.note)]
        remedy = cause.remedy
    elif fault.kind == "host-pointer-on-device" and places and remedy == _REMEDIES[fault.kind]:
        remedy += shallow_copies.remedy(places[0], known.of(fault.launch))
    severity = "warning" if fault.warning else "error"
    return Report(fault.kind, severity, _event(fault), next(iter(places), None), notes, remedy)


def _is_missing_function(fault: Fault) -> bool:
    return fault.kind == "unsupported" and bool(fault.call) and not fault.detail


def _event(fault: Fault) -> str:
    if _is_missing_function(fault):
        library = library_of(fault.call) or RUNTIME
        return f"the program calls {fault.call} of {library.title}, which the CPU cannot run"
    if fault.kind == "leak" and fault.memory:
        pieces = f" in {fault.count:,} allocations" * (fault.count > 1)
        space = (
            "the kernels' heap" if fault.memory.space == "heap" else f"{fault.memory.space} memory"
        )
        return f"{fault.size:,} bytes of {space}{pieces} are never freed"
    if not fault.kernel:
        return f"{fault.call or 'the host'} {fault.event}" if fault.action else fault.event
    if fault.action:
        return f"kernel `{fault.kernel}` {fault.event}"
    return f"in kernel `{fault.kernel}`, {fault.event}"


def _notes(fault: Fault, known: Places) -> Iterator[Note]:
    memory, launch = fault.memory or Region(""), known.of(fault.launch)
    if other := fault.other:
        for place in (other.own_places or launch)[:1]:
            yield Note(place, f"{other.position} {other.action} it here")
    launched = "the kernel that led to it was " * fault.is_child + "launched here"
    launched += f"; the mistake is in {fault.position}" * bool(fault.position)
    freed = "the reset freed it" if memory.freed_by_reset else "it was freed"
    is_own_launch = fault.kernel and fault.kind != "stream-race"
    for places, note in (
        (launch, launched if is_own_launch else "that work was started here"),
        (known.of(memory.origin), "the memory was allocated here" * ("symbol" not in memory.space)),
        (known.of(memory.release), f"{freed} here"),
    ):
        if note and places:
            yield Note(places[0], note)


def _remedy(fault: Fault) -> str:
    if fault.memory and fault.memory.freed_by_reset:
        return _FREED_BY_RESET
    if _is_missing_function(fault):
        return "Run this part on a GPU, or give it another way under `#ifdef CUFERRY_CPU`."
    if fault.call.startswith(("cudaMalloc", "cudaHostAlloc")):
        if fault.kind == "device-pointer-on-host":
            return _ALLOCATING_INTO_DEVICE_MEMORY
        if fault.kind == "device-symbol-on-host":
            return _ALLOCATING_INTO_SYMBOL
    if fault.kind == "out-of-bounds" and not fault.kernel:
        return "Check the index against the size, and that the size was given in bytes."
    if fault.kind == "stream-race" and not (fault.kernel or fault.call.startswith("cuda")):
        return fault.remedy or _WAIT_ON_HOST
    return fault.cause or fault.remedy or _REMEDIES.get(fault.kind, "")
