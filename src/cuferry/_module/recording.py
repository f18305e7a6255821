"""A launch that goes into a graph, ours or another library's, instead of running."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from cuferry._backends.protocol import Backend, Capture, Queue, Step
from cuferry._data import capturing, copies, libraries, sharing
from cuferry._data.arena import Arena
from cuferry._data.ordering import Access, Work
from cuferry._data.repointing import holds_code
from cuferry._data.selection import Selection
from cuferry._errors import ArgumentError
from cuferry._module.binding import Binding
from cuferry._module.tables import Table
from cuferry._schema.layouts import POINTER_SIZE
from cuferry._schema.symbols import Symbols


class BoundLaunch(NamedTuple):
    signature: str
    step: Step
    work: Work  # with its log
    bindings: Sequence[Binding]
    arguments: Sequence[Any]
    symbols: Symbols | None


class Copied(NamedTuple):
    """A device value that the host reads to bind it: a struct, or a vector's length."""

    binding: Binding
    value: Any
    name: str
    table: Table | None  # if it lies in a list
    offset: int  # in that table, or else in the parameters


class Fixed(NamedTuple):
    """A vector that a graph cannot follow, and where its elements were at the capture."""

    name: str
    header: Selection
    extent: bytes


def extent_of(header: Selection) -> bytes:
    """A vector's pointer and length."""
    header.arena.wait(through_pointers=False)
    return copies.read(header.arena, header.address, 2 * POINTER_SIZE).tobytes()


@dataclass
class Recording:
    """What `capture` has gathered. Given another library's stream, it adds to a `capture` of it."""

    backend: Backend
    queue: Queue
    capture: Capture | None
    launches: int = 0
    steps: list[Step] = field(default_factory=list)  # with those that fill tables
    accesses: set[object] = field(default_factory=set)
    # Each once, however many launches share it, since a replay goes through them all.
    uses: dict[tuple[Arena, Access, bool, Access], None] = field(default_factory=dict)
    owners: dict[int, object] = field(default_factory=dict)
    partners: set[Callable[[], Queue]] = field(default_factory=set)
    copied: dict[tuple[Binding, int], tuple[Copied, list[int]]] = field(default_factory=dict)
    listed: list[Copied] = field(default_factory=list)
    fixed: dict[int, Fixed] = field(default_factory=dict)  # by the header's address
    # The uses of each module that has pointers to code.
    claims: dict[Symbols, dict[tuple[Arena, Access, bool, Access], None]] = field(
        default_factory=dict
    )

    def claimed(self, launch: BoundLaunch | None = None) -> dict[Arena, Symbols]:
        """The module for each arena that the launches reach now, with `launch` among them."""
        claims = [(symbols, list(uses)) for symbols, uses in self.claims.items()]
        if launch and launch.symbols:
            claims.append((launch.symbols, launch.work.log or []))
        owners: dict[Arena, Symbols] = {}
        for symbols, uses in claims:
            work = Work()
            for use in uses:
                work.use(*use)
            for arena, _ in work.accesses():
                if owners.setdefault(arena, symbols) is not symbols and holds_code(arena):
                    raise ArgumentError(
                        f"kernels of two modules in one graph use {arena.contents.regions[0].label}"
                        ", whose virtual tables and functions can be those of only one. Give each "
                        "its own copy, or its own graph."
                    )
        return owners

    def add(self, launch: BoundLaunch, queue: Queue) -> None:
        copied, fixed = _copied_arguments(launch, self.accesses)
        if launch.symbols:
            if self.claims.keys() - {launch.symbols}:
                self.claimed(launch)
            self.claims.setdefault(launch.symbols, {}).update(dict.fromkeys(launch.work.log or ()))
        steps = _steps_of(launch)
        if self.capture:
            for step in steps:
                self.capture.add(step, queue)
        self.steps += steps
        self.launches += 1
        for copy in copied:
            if copy.table is None:
                key = copy.binding, id(copy.value)
                self.copied.setdefault(key, (copy, []))[1].append(len(self.steps) - 1)
            else:
                self.listed.append(copy)
        self.fixed.update((vector.header.address, vector) for vector in fixed)
        work = launch.work
        self.accesses.update(work.accesses())
        self.uses.update(dict.fromkeys(work.log or ()))
        self.owners.update((id(owner), owner) for owner in work.owners or ())
        self.partners.update(work.partners or ())


def recorder(backend: Backend, queue: Queue, signature: str) -> Callable[[BoundLaunch], None]:
    """For a launch on `queue` while that or this thread is capturing."""
    own = cast(Recording | None, capturing.own_recording())
    captured = queue if queue.is_capturing() else libraries.capturing_queue(backend)
    if captured is not None:
        capture = backend.join_capture(captured)
        if own is None or own.capture is not capture:
            return lambda launch: _add_to_foreign(launch, capture, captured)
    assert own is not None
    if own.backend is not backend:
        raise ArgumentError(
            f"{signature} is on {backend.name}, but the capture is for {own.backend.name}. A "
            f'graph has one device: write cuferry.capture(device="{backend.name}").'
        )
    return lambda launch: own.add(launch, captured or own.queue)


def _add_to_foreign(launch: BoundLaunch, capture: Capture, queue: Queue) -> None:
    """Its replays will go unseen, so its memory counts as shared with that library from now on."""
    accesses = launch.work.accesses()
    _copied_arguments(launch, capture.kept)
    steps = _steps_of(launch)
    for arena, _ in accesses:
        sharing.hand_over(arena, queue)
    for step in steps:
        capture.add(step, queue)
    capture.kept.update(accesses, [launch.work])
    for arena, _ in accesses:
        sharing.lend(arena)
        arena.in_foreign_graph = True


def _tables_of(launch: BoundLaunch) -> dict[Table, Access]:
    return {used: access for used, access, *_ in launch.work.log or () if isinstance(used, Table)}


def _steps_of(launch: BoundLaunch) -> list[Step]:
    steps = []
    for table, access in _tables_of(launch).items():
        if refills := table.refilling_steps(is_written=access == Access.WRITE):
            launch.work.use(table, Access.WRITE)
            steps += refills
    return [*steps, launch.step]


def _arguments(launch: BoundLaunch) -> Iterator[Copied]:
    """Each one, with lists replaced by their items."""
    tables = {table.address: table for table in _tables_of(launch)}
    for binding, value in zip(launch.bindings, launch.arguments, strict=True):
        argument = Copied(binding, value, binding.name, None, binding.parameter.offset)
        yield from _items(argument, launch.step.parameters, tables)


def _items(argument: Copied, data: bytes, tables: dict[int, Table]) -> Iterator[Copied]:
    """`data` is what its offset refers to."""
    binding, value, name, _, offset = argument
    if binding.item is None or not isinstance(value, list | tuple):
        yield argument
        return
    table = tables[int.from_bytes(data[offset : offset + POINTER_SIZE], "little")]
    pointers = bytes(table.pointers)
    for i, each in enumerate(value):
        item = Copied(binding.item, each, f"{name}[{i}]", table, i * table.element.size)
        yield from _items(item, pointers, tables)


def _copied_arguments(
    launch: BoundLaunch, accesses: set[object]
) -> tuple[list[Copied], list[Fixed]]:
    """`accesses` has the arenas of the launches before, each paired with what they do to it."""

    def refuse_written(source: Selection, name: str, remedy: str) -> None:
        writes = [Access.WRITE] if source.in_rows else [Access.WRITE, Access.WRITE_POOLS]
        if any((source.arena, access) in accesses for access in writes):
            raise ArgumentError(
                f"{launch.signature}: `{name}` is copied from the device before a graph "
                f"starts, but an earlier launch in this graph may change it. Take {remedy}."
            )

    copied, fixed = [], []
    for argument in _arguments(launch):
        binding, value, name, table, _ = argument
        if (source := binding.copied_from(value)) is not None:
            as_vector = f"it as a `cf::vector<T>{'&' if table is None else '*'}`"
            remedy = as_vector if binding.is_pointer else "it by pointer or by reference"
            refuse_written(source, name, remedy)
            copied.append(argument)
        for header in binding.vectors_within(value):
            refuse_written(header, name, "its vector as a `cf::vector<T>*`")
            fixed.append(Fixed(name, header, extent_of(header)))
    return copied, fixed
