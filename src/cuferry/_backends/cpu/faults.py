"""The runtime's record of a mistake, in words."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import Any

from cuferry._backends.cpu.symbols import Place, is_library


@dataclass(frozen=True)
class Region:
    """The memory that a mistake concerns. `origin` and `release` are traces of calls."""

    space: str
    name: str = ""
    start: int = 0
    size: int = 0
    freed: bool = False
    origin: list[int] = field(default_factory=list)
    release: list[int] = field(default_factory=list)
    pitch: int = 0  # these two are for memory from cudaMallocPitch
    width: int = 0
    freed_by_reset: bool = False

    def __str__(self) -> str:
        sized = f"{self.size:,} byte{'s' * (self.size != 1)}"
        match self.space:
            case "dynamic shared":
                return f"the {sized} of dynamic shared memory"
            case "shared":
                return f"the __shared__ variable `{self.name}` ({sized})"
            case "local":
                return f"an array of the thread's own ({sized})"
            case "symbol":
                return f"the device variable `{self.name}` ({sized})"
            case "managed symbol":
                return f"the __managed__ variable `{self.name}` ({sized})"
            case "heap":
                return f"{sized} that a kernel allocated"
            case "host stack":
                return "the host's stack"
            case "host variable":
                return "a global or static variable of the host"
            case "registered":
                return f"{sized} of registered host memory"
            case _ if self.name and not self.origin:
                name = self.name if self.name.startswith(("a ", "an ")) else f"`{self.name}`"
                return f"{name} ({sized} of {self.space} memory)"
        return f"{sized} of {self.space} memory"

    def locate(self, address: int) -> str:
        offset = address - self.start
        if not self.start:
            return f"in {self}"
        if offset < 0:
            return f"at offset {offset:,}, before {self}"
        if offset == 0 and self.size:
            return f"at the start of {self}"
        if offset == self.size:
            return f"just past the end of {self}"
        if offset > self.size:
            return f"at offset {offset:,}, past the end of {self}"
        return f"at offset {offset:,} of {self}"


@dataclass(frozen=True)
class Fault:
    kind: str
    action: str = ""  # such as "reads" or "frees"; empty where `detail` says it all
    detail: str = ""
    call: str = ""  # the runtime function that acts, if any
    remedy: str = ""
    lacks: str = ""  # "texture" or "surface", if a handle was no such object
    address: int = 0
    size: int = 0
    element: int = 0  # the size of one
    counts: list[int] = field(default_factory=list)  # threads of the block and grid, and arguments
    wrapped: bool = False  # the offset looks like an index that overflowed
    trace: list[int] = field(default_factory=list)  # on the host
    places: list[Place] = field(default_factory=list)  # in a kernel, innermost first
    other: Fault | None = None  # the second access of a race
    memory: Region | None = None
    kernel: str = ""
    is_child: bool = False  # another kernel launched it
    file: str = ""  # of the kernel's definition
    line: int = 0
    block: list[int] | None = None
    thread: list[int] | None = None
    launch: list[int] = field(default_factory=list)
    warning: bool = False
    count: int = 1

    @staticmethod
    def read(record: bytes) -> Fault:
        return Fault.from_facts(json.loads(os.fsdecode(record)))

    @staticmethod
    def from_facts(facts: dict[str, Any]) -> Fault:
        facts = facts | {"places": [Place(**place) for place in facts.get("places", ())]}
        if "memory" in facts:
            facts["memory"] = Region(**facts["memory"])
        if "other" in facts:
            facts["other"] = Fault.from_facts({"kind": facts["kind"]} | facts["other"])
        return Fault(**facts)

    @property
    def own_places(self) -> list[Place]:
        """The user's lines in the kernel, innermost first; failing those, its definition."""
        for places in (self.places, [Place(self.file, self.line)]):
            if own := [place for place in places if place.line and not is_library(place.file)]:
                return list(dict.fromkeys(own))
        return []

    @property
    def traces(self) -> list[list[int]]:
        memory = self.memory or Region("")
        return [self.trace, self.launch, memory.origin, memory.release]

    @property
    def position(self) -> str:
        """Such as "block (3, 0, 0), thread (7, 0, 0)"."""
        known = {"block": self.block, "thread": self.thread}
        return ", ".join(f"{name} {tuple(index)}" for name, index in known.items() if index)

    @property
    def event(self) -> str:
        """What happened, without a subject if there is an `action`."""
        if self.kind == "stack-limit":
            return f"a thread needs more than the {self.size:,} bytes of stack that it is allowed"
        if self.kind == "unsupported" and self.kernel:
            return f"the CPU cannot run {self.detail}"
        if not self.action:
            return self.detail or _EVENTS[self.kind]
        if self.action == "names":
            return f"uses the name of {self.memory} as if it were the host's"
        amount = f" {self.size:,} byte{'s' * (self.size != 1)}" if self.size else ""
        if self.kind == "misaligned":
            amount = f" a value that needs an alignment of {self.size}"
        elif not amount:
            amount = " memory"
        if self.kind == "null-pointer":
            offset = f" (at offset {self.address:,})" if self.address else ""
            return f"{self.action}{amount} through a null pointer{offset}"
        if self.memory is None:
            host = self.kind == "host-pointer-on-device"
            known = "host memory" if host else "no allocation"
            known = "null" if self.address == 0 else f"in {known}"
            where = f"at {self.address:#x}" + f", which is {known}" * (self.kind != "misaligned")
            return f"{self.action}{amount} {where}{self._circumstance}"
        freed = ", which has been freed" if self.memory.freed else ""
        where = self.memory.locate(self.address)
        return f"{self.action}{amount} {where}{freed}{self._circumstance}"

    @property
    def _circumstance(self) -> str:
        if self.other:
            return f", which another thread {self.other.action} with nothing to order the two"
        return ", which nothing has written" if self.kind == "uninitialised" else self.detail

    @property
    def cause(self) -> str:
        """Advice that the sizes suggest, if any. It is better than that for the kind."""
        memory = self.memory or Region("")
        on_chip = memory.space.endswith(("shared", "local"))
        if self.kind == "out-of-bounds" and self.is_child and on_chip:
            return (
                "A kernel cannot use the local or shared memory of the one that launched it: pass "
                "global memory, as from `new`. If the memory is its own, check the index."
            )
        if self.kind == "out-of-bounds" and self.wrapped:
            return (
                "The offset looks like an index that overflowed `int`. Compute it in 64 bits: make "
                "the first factor a size_t."
            )
        if self.kind == "out-of-bounds" and self._is_sized_in_elements(memory):
            given = "given at the launch" if memory.space == "dynamic shared" else "allocated"
            return (
                f"{memory.size:,} bytes were {given} for what looks like {memory.size:,} elements "
                f"of {self.element} bytes. Give the size in bytes: multiply it by sizeof."
            )
        times, rest = divmod(self.size, memory.size or 1)
        too_long = self.kind == "bad-copy" and "fit" in self.detail and self.address == memory.start
        if too_long and not rest and times in (2, 4, 8, 12, 16):
            return (
                f"{self.remedy} The copy is {times} times the allocation: if {memory.size:,} "
                "counts elements, multiply it by sizeof where the memory is allocated."
            )
        padding = memory.pitch and (self.address - memory.start) % memory.pitch >= memory.width
        if self.kind == "uninitialised" and padding:
            return (
                f"This is the padding after a row: rows are {memory.width:,} bytes wide, but their "
                f"pitch is {memory.pitch:,}. Find each at `(char*)start + row * pitch`."
            )
        if self.kind == "uninitialised" and memory.space.endswith("shared") and not self.remedy:
            return (
                "Shared memory starts with leftovers. Write every element that is read, those of "
                "idle threads too, and then call __syncthreads()."
            )
        return ""

    def _is_sized_in_elements(self, memory: Region) -> bool:
        is_declared = memory.space in ("shared", "local", "symbol", "managed symbol")
        would_fit = 0 <= self.address - memory.start < memory.size * self.element
        if is_declared or not would_fit or self.element == 1:
            return False
        arguments = self.counts[2:18]
        counts = {*self.counts, *(a * b for a in arguments for b in arguments)}
        elements, rest = divmod(memory.size, self.element)
        return bool(rest) or (memory.size in counts and elements not in arguments)


_EVENTS = {
    "stack-overflow": "a thread needs more than the 512 KiB of local memory that a GPU gives it",
    "division-by-zero": "an integer is divided by zero",
    "trap": "a thread reached code that must not be reached",
    "bad-address": "a pointer is misaligned or holds no address",
    "out-of-memory": "there is no memory for the threads' stacks",
}

REMEDIES = {
    "out-of-bounds": "Check the index against the size: a grid usually has more threads than "
    "there are elements.",
    "null-pointer": "Test the pointer, or set it before use.",
    "use-after-free": "Free memory only after its last use.",
    "bad-free": "A kernel may free only what a kernel allocated, once, by its first address.",
    "misaligned": "A GPU loads and stores only at multiples of the type's alignment.",
    "bad-address": "Initialise each pointer, and align it for its type.",
    "stack-overflow": "Keep large arrays in device memory, and check that recursion ends.",
    "barrier": "Every living lane of a mask must make the same call; take the mask from "
    "__ballot_sync before the branch.",
    "division-by-zero": "A GPU would go on with a meaningless value; test the divisor.",
    "trap": "Check that each function returns a value on every path.",
    "uninitialised": "New memory holds leftovers, not zeros. Fill it first, as with cudaMemset, or "
    "copy to all of it.",
    "stack-limit": "Raise the limit before the launch with cudaDeviceSetLimit(cudaLimitStackSize, "
    "bytes), or replace the recursion with a loop.",
    "stream-race": "Put both on one stream, or make the later wait for the earlier with "
    "cudaEventRecord and cudaStreamWaitEvent.",
}
