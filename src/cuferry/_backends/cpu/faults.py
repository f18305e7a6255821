"""The runtime's record of a mistake, in words."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any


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

    def __str__(self) -> str:
        sized = f"{self.size:,} byte{'s' * (self.size != 1)}"
        match self.space:
            case "dynamic shared":
                return f"the {sized} of dynamic shared memory"
            case "shared":
                return f"the __shared__ variable `{self.name}` ({sized})"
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
                name = self.name if self.name.startswith("an ") else f"`{self.name}`"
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
    action: str = ""  # "reads", "writes", "uses" or "frees"; empty where `detail` says it all
    detail: str = ""
    call: str = ""  # the runtime function that acts, if any
    remedy: str = ""
    address: int = 0
    size: int = 0
    trace: list[int] = field(default_factory=list)
    memory: Region | None = None
    kernel: str = ""
    file: str = ""  # of the kernel's definition
    line: int = 0
    block: list[int] | None = None
    thread: list[int] | None = None
    launch: list[int] = field(default_factory=list)
    warning: bool = False
    count: int = 1

    @staticmethod
    def read(record: bytes) -> Fault:
        facts: dict[str, Any] = json.loads(record.decode(errors="replace"))
        memory = facts.pop("memory", None)
        return Fault(**facts, memory=memory and Region(**memory))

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
            return f"{self.action}{amount} {where}{self.detail}"
        freed = ", which has been freed" if self.memory.freed else ""
        return f"{self.action}{amount} {self.memory.locate(self.address)}{freed}{self.detail}"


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
}
