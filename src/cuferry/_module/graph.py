"""`capture` and `Graph`: launches that are recorded once and replayed at the cost of one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NoReturn

from cuferry._backends import protocol
from cuferry._data import capturing
from cuferry._data.device import (
    Device,
    DeviceLike,
    Stream,
    StreamLike,
    backend_for,
    backend_of,
    queue_of,
)
from cuferry._data.ordering import Work
from cuferry._data.repointing import claim, lock_for
from cuferry._errors import ArgumentError, Error
from cuferry._module.recording import Copied, Recording, extent_of
from cuferry._packing.plan.errors import BadValue


class Graph:
    """The launches of a `capture`. It keeps their arguments and their modules alive."""

    __module__ = "cuferry"

    def __init__(self, recording: Recording, stream: StreamLike | None = None) -> None:
        if not isinstance(recording, Recording):
            raise ArgumentError("a Graph comes from `with cuferry.capture() as graph`.")
        self._recording, self._stream = recording, stream
        self._built: protocol.Graph | None = None

    @property
    def device(self) -> Device:
        return Device(self._recording.backend.name)

    def replay(self, stream: StreamLike | None = None) -> None:
        """Runs the launches, by default on the capture's stream. It is ordered as a launch is."""
        recording, backend = self._recording, self._recording.backend
        capturing.refuse("a replay", backend)
        if self._built is None:
            raise ArgumentError("this graph's capture did not finish, so it cannot be replayed.")
        queue, work = queue_of(self._stream if stream is None else stream, backend), Work()
        for name, header, extent in recording.fixed.values():
            if extent_of(header) != extent:
                raise ArgumentError(
                    f"the vector in `{name}` has changed its length or moved since the capture, "
                    "and a graph cannot follow it there. Capture it again, or take the vector as "
                    "a `cf::vector<T>*`."
                )
        for use in recording.uses:
            work.use(*use)
        for partner in recording.partners:
            work.borrow(recording.owners, partner)
        if recording.copied:
            self._copy_arguments(work, queue)
        for item in recording.listed:
            assert item.table is not None
            item.table.change(item.offset, _bind(item, work, queue))
        if not recording.claims:
            work.run(queue, self._built.launch, (queue,))
            return
        with lock_for(backend):
            for arena, symbols in recording.claimed().items():
                if arena.symbols is not symbols:
                    claim(arena, symbols, "a graph")
            work.run(queue, self._built.launch, (queue,))

    def _copy_arguments(self, work: Work, queue: protocol.Queue) -> None:
        """Gives the parameters that are copies of device data their present values."""
        recording = self._recording
        steps, changed = list(recording.steps), None
        for argument, numbers in recording.copied.values():
            data, start = _bind(argument, work, queue), argument.offset
            for number in numbers:
                before = steps[number].parameters
                after = before[:start] + data + before[start + len(data) :]
                if after != before:
                    steps[number], changed = steps[number]._replace(parameters=after), argument
        if changed and recording.capture:
            raise ArgumentError(
                f"`{changed.name}` has changed since the capture, and a graph of another "
                "library's stream cannot follow that. Capture it again."
            )
        if changed:
            self._built, recording.steps = recording.backend.build_graph(steps), steps

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("a Graph belongs to its process, and cannot be pickled.")

    def __repr__(self) -> str:
        count = self._recording.launches
        return f"<cuferry.Graph of {count} launch{'es' * (count != 1)} on {self.device}>"


def _bind(argument: Copied, work: Work, queue: protocol.Queue) -> bytes:
    try:
        return argument.binding.bind(argument.value, work, queue)
    except BadValue as bad:
        raise ArgumentError(
            f"`{argument.name}` has changed since the capture, and no longer fits: {bad.reason}"
        ) from None


@contextlib.contextmanager
def capture(stream: StreamLike | None = None, device: DeviceLike | None = None) -> Iterator[Graph]:
    """Records this thread's launches instead of running them.

    Given another library's stream, it also records that library's work on it.
    """
    is_ours = isinstance(stream, Stream)
    backend = backend_for(stream) if is_ours and device is None else backend_of(device)
    capturing.refuse("another capture", backend)
    queue = queue_of(stream, backend)
    if queue.is_capturing():
        raise ArgumentError("this stream is being captured already. Its launches go to that graph.")
    captured = None if is_ours else backend.begin_capture(queue)
    recording = Recording(backend, queue, captured)
    graph = Graph(recording, stream)
    try:
        with capturing.recording_into(recording):
            yield graph
    except BaseException:
        if captured:
            with contextlib.suppress(Error):  # what ended the block says more
                captured.end(queue)
        raise
    graph._built = captured.end(queue) if captured else backend.build_graph(recording.steps)
