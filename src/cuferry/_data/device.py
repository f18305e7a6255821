"""Devices and streams, as users name them."""

from __future__ import annotations

from collections.abc import MutableMapping
from typing import Any, NoReturn, Protocol, TypeAlias

from cuferry._backends import registry
from cuferry._backends.protocol import Backend, Queue
from cuferry._data import capturing
from cuferry._data.limits import Limits
from cuferry._errors import ArgumentError
from cuferry._packing.plan.errors import describe


def backend_of(device: DeviceLike | None) -> Backend:
    if device is None:
        return registry.default()
    return device._backend if isinstance(device, Device) else registry.named(str(device))


class Device:
    """A GPU or the CPU: `Device("cuda")`, `Device("cuda:1")` or `Device("cpu")`."""

    __module__ = "cuferry"

    def __init__(self, name: DeviceLike | None = None) -> None:
        self._backend: Backend = backend_of(name)

    @property
    def description(self) -> str:
        """The hardware."""
        return self._backend.description

    @property
    def multiprocessors(self) -> int:
        """How many it has. The CPU gives those of the GPU that it models."""
        return self._backend.multiprocessors

    @property
    def limits(self) -> MutableMapping[str, int]:
        """The bytes of a thread's "stack", of the "heap" in kernels, and of the "printf" buffer."""
        return Limits(self._backend)

    def synchronize(self) -> None:
        """Waits for all work on the device, other libraries' included."""
        capturing.refuse("synchronize", self._backend)
        self._backend.synchronize()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return str(self) in (other, f"{other}:0")
        return self._backend is other._backend if isinstance(other, Device) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[type[Device], tuple[str]]:
        return Device, (str(self),)

    def __str__(self) -> str:
        return self._backend.name

    def __repr__(self) -> str:
        return f"cuferry.Device({str(self)!r})"


DeviceLike: TypeAlias = Device | str


def default_device() -> Device:
    """The device that `CUFERRY_DEVICE` names, else the first GPU, else the CPU."""
    return Device()


def synchronize() -> None:
    """Waits for all work on every device in use."""
    for backend in registry.started():
        capturing.refuse("synchronize", backend)
        backend.synchronize()


class StreamLike(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


class Stream:
    """A queue of launches. Work on different streams overlaps unless it shares an array."""

    __module__ = "cuferry"

    def __init__(self, device: DeviceLike | None = None) -> None:
        self._backend = backend_of(device)
        self._queue = self._backend.new_queue()

    @property
    def device(self) -> Device:
        return Device(self._backend.name)

    def synchronize(self) -> None:
        """Waits for the work on this stream."""
        capturing.refuse("synchronize", self._backend)
        self._queue.synchronize()

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("a Stream belongs to its process, and cannot be pickled.")

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._queue.handle

    def __repr__(self) -> str:
        return f"<cuferry.Stream on {self._backend.name}>"


def backend_for(stream: object, otherwise: Backend | None = None) -> Backend:
    """That of one of our streams. Other libraries' do not say."""
    return stream._backend if isinstance(stream, Stream) else otherwise or backend_of(None)


def queue_of(stream: Any, backend: Backend) -> Queue:
    if stream is None:
        return backend.default_queue
    if isinstance(stream, Stream):
        if stream._backend is not backend:
            raise ArgumentError(
                f"work on {backend.name} cannot use a stream of {stream._backend.name}. "
                f'Use cuferry.Stream("{backend.name}").'
            )
        return stream._queue
    if not hasattr(stream, "__cuda_stream__"):
        raise ArgumentError(
            "a stream must be a cuferry.Stream or have __cuda_stream__, but got "
            f"{describe(stream)}."
        )
    return backend.foreign_queue(stream.__cuda_stream__()[1], stream)
