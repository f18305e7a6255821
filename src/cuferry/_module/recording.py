"""A launch that goes into a graph, ours or another library's, instead of running."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from cuferry._backends.protocol import Backend, Capture, Queue, Step
from cuferry._data import capturing, libraries, sharing
from cuferry._data.arena import Arena
from cuferry._data.ordering import Access, Work
from cuferry._errors import ArgumentError
from cuferry._module.binding import Binding


class BoundLaunch(NamedTuple):
    signature: str
    step: Step
    work: Work  # with its log
    bindings: Sequence[Binding]
    arguments: Sequence[Any]


class Copied(NamedTuple):
    """A device value that the host reads to make a parameter: a struct, or a vector's length."""

    binding: Binding
    value: Any


@dataclass
class Recording:
    """What `capture` has gathered. Given another library's stream, it adds to a `capture` of it."""

    backend: Backend
    queue: Queue
    capture: Capture | None
    steps: list[Step] = field(default_factory=list)
    accesses: set[object] = field(default_factory=set)
    # Each once, however many launches share it, since a replay goes through them all.
    uses: dict[tuple[Arena, Access, bool, Access], None] = field(default_factory=dict)
    owners: dict[int, object] = field(default_factory=dict)
    partners: set[Callable[[], Queue]] = field(default_factory=set)
    copied: dict[tuple[Binding, int], tuple[Copied, list[int]]] = field(default_factory=dict)

    def add(self, launch: BoundLaunch, queue: Queue) -> None:
        copies = _copied_arguments(launch, self.accesses)
        if self.capture:
            self.capture.add(launch.step, queue)
        for copy in copies:
            key = copy.binding, id(copy.value)
            self.copied.setdefault(key, (copy, []))[1].append(len(self.steps))
        self.steps.append(launch.step)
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
    for arena, _ in accesses:
        sharing.hand_over(arena, queue)
    capture.add(launch.step, queue)
    capture.kept.update(accesses, [launch.work])
    for arena, _ in accesses:
        sharing.lend(arena)
        arena.in_foreign_graph = True


def _copied_arguments(launch: BoundLaunch, accesses: set[object]) -> list[Copied]:
    """`accesses` has the arenas of the launches before, each paired with what they do to it."""
    found = []
    for binding, value in zip(launch.bindings, launch.arguments, strict=True):
        if (source := binding.copied_from(value)) is None:
            continue
        writes = [Access.WRITE] if source.in_rows else [Access.WRITE, Access.WRITE_POOLS]
        if any((source.arena, access) in accesses for access in writes):
            remedy = "as a `cf::vector<T>&`" if binding.is_pointer else "by pointer or by reference"
            raise ArgumentError(
                f"{launch.signature}: `{binding.name}` is copied from the device before a graph "
                f"starts, but an earlier launch in this graph may change it. Take it {remedy}."
            )
        found.append(Copied(binding, value))
    return found
