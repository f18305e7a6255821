"""What the exchange protocols leave unsaid about PyTorch, CuPy and JAX. None is imported here."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from cuferry._backends.protocol import Backend, Queue

# By module: its array class, the function that gives its current stream, and that one's handle.
_WITH_CURRENT_STREAMS = {
    "torch": ("Tensor", "current_stream", "cuda_stream"),
    "cupy": ("ndarray", "get_current_stream", "ptr"),
}


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _current_queue(module: str, backend: Backend) -> Queue:
    _, function, handle = _WITH_CURRENT_STREAMS[module]
    stream = getattr(sys.modules[module].cuda, function)(backend.ordinal)
    return backend.foreign_queue(getattr(stream, handle), stream)


def partner_for(value: object, backend: Backend) -> Callable[[], Queue] | None:
    """What gives the stream on which the library that owns `value` would use it at that time.

    It does not hold `value`, whose gradient's graph may hold the array that borrows it.
    """
    for module, (name, _, _) in _WITH_CURRENT_STREAMS.items():
        if _is_instance(value, module, name):
            return partial(_current_queue, module, backend)
    return None


def consumer_queue(backend: Backend) -> Queue:
    """The stream on which exported memory would be used now.

    The one that the consumer named on taking the memory may have been destroyed since.
    """
    if backend.ordinal is None:
        return backend.default_queue
    torch = sys.modules.get("torch")
    in_use = {"torch": torch and torch.cuda.is_initialized(), "cupy": sys.modules.get("cupy")}
    queues = (_current_queue(module, backend) for module, used in in_use.items() if used)
    return next((q for q in queues if q is not backend.default_queue), backend.default_queue)


def is_immutable(value: object) -> bool:
    """JAX's capsules do not say so."""
    return _is_instance(value, "jax", "Array")


@contextlib.contextmanager
def shareable(value: Any, gpu: int) -> Iterator[Any]:
    """PyTorch exports no tensor that requires gradients, nor one outside its current GPU."""
    if not _is_instance(value, "torch", "Tensor"):
        yield value
        return
    if value.is_neg():  # its capsule would silently lose the sign
        raise BufferError("it is a view with a pending negation. Pass its .resolve_neg().")
    with sys.modules["torch"].cuda.device(gpu):
        yield value.detach()
