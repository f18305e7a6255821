"""Other libraries' device arrays as selections, through DLPack and the CUDA array interface."""

from __future__ import annotations

from typing import Any

import numpy as np

from cuferry._backends import registry
from cuferry._backends.protocol import Backend, Queue
from cuferry._data import dlpack, libraries
from cuferry._data.arena import Arena
from cuferry._data.dlpack import CUDA, MANAGED, TYPE_CODES
from cuferry._data.ordering import Access, Work
from cuferry._data.selection import OnDevice, Selection, packed_strides
from cuferry._errors import ArgumentError
from cuferry._packing.inputs.libraries import is_arrow
from cuferry._packing.storage.regions import Contents, Region
from cuferry._schema.layouts import Scalar
from cuferry._schema.scalars import BFLOAT16, scalar_of

_SCALARS = {  # by DLPack's code and bits
    (TYPE_CODES[scalar.kind], 8 * scalar.size): scalar
    for scalar in [*map(scalar_of, "?bhiqBHIQefdFD"), BFLOAT16]
}
_NUMPY_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex", "b": "bool"}
NO_ORDERING = -1  # as DLPack's stream
_REFUSALS = (BufferError, RuntimeError, TypeError, ValueError)
_HOST_TYPES = frozenset({np.ndarray, list, tuple, dict, int, float, str, bytes, type(None)})


def selection_of(value: Any, backend: Backend, queue: Queue) -> Selection | None:
    """`value` if it is a device array, whose pending work `queue` will then follow; else None."""
    if isinstance(value, OnDevice):
        return value._select()
    if isinstance(value, Selection):
        return value
    if type(value) in _HOST_TYPES:
        return None
    if hasattr(value, "__dlpack_device__"):
        try:
            kind, gpu = value.__dlpack_device__()
        except _REFUSALS as error:
            if is_arrow(value):  # which has the method even where it has no tensor
                return None
            raise _unshared(value, error) from error
        if kind not in (CUDA, MANAGED):
            return None
        array = _import_dlpack(value, gpu, backend, queue)
        if kind == MANAGED and array.count:  # for which DLPack always names GPU 0
            true_gpu = array.arena.backend.gpu_of(array.address)
            if true_gpu not in (None, gpu):
                return _import_dlpack(value, true_gpu, backend, queue)
        return array
    interface = getattr(value, "__cuda_array_interface__", None)
    return _import_interface(value, interface, backend) if interface else None


def _unshared(value: object, error: Exception) -> ArgumentError:
    return ArgumentError(f"this {type(value).__name__} cannot be shared: {error}")


def _import_dlpack(value: Any, gpu: int, backend: Backend, queue: Queue) -> Selection:
    home = registry.gpu(gpu)
    # A producer whose stream is unknown is asked to put ours after its work.
    partner = libraries.partner_for(value, home)
    ready = partner() if partner else queue if home is backend else home.default_queue
    stream = NO_ORDERING if partner else ready.handle
    try:
        context, shared = libraries.shareable(value, gpu)
        with context:
            try:
                capsule = shared.__dlpack__(stream=stream, max_version=dlpack.VERSION)
            except TypeError:  # a producer from before DLPack 1.0
                capsule = shared.__dlpack__(stream=stream)
        tensor = dlpack.Imported(capsule)
    except _REFUSALS as error:
        raise _unshared(value, error) from error
    arena = _arena_for(tensor, home, ready)
    arena.partner = partner or (lambda: home.default_queue)
    arena.read_only = tensor.read_only or libraries.is_immutable(value)
    scalar = _SCALARS.get((tensor.code, tensor.bits)) if tensor.lanes == 1 else None
    return _adopt(value, arena, scalar, tensor.address, tensor.shape, tensor.strides)


def _import_interface(value: Any, interface: dict[str, Any], backend: Backend) -> Selection:
    if interface.get("mask") is not None or interface["typestr"].startswith(">"):
        raise ArgumentError("a masked or big-endian device array cannot be used. Convert it.")
    home, (address, read_only) = registry.gpu(backend.ordinal or 0), interface["data"]
    if all(interface["shape"]) and (gpu := home.gpu_of(address)) is not None:
        home = registry.gpu(gpu)
    arena = _arena_for(value, home, _named_queue(interface, home))
    arena.partner = lambda: _named_queue(value.__cuda_array_interface__, home)
    arena.read_only = read_only
    dtype = np.dtype(interface["typestr"])
    scalar = _SCALARS.get(
        (TYPE_CODES.get(_NUMPY_KINDS.get(dtype.kind, ""), -1), 8 * dtype.itemsize)
    )
    shape = tuple(interface["shape"])
    return _adopt(value, arena, scalar, address, shape, interface.get("strides"))


def _named_queue(interface: dict[str, Any], backend: Backend) -> Queue:
    """The array keeps its stream alive, and its arena keeps the array."""
    return backend.foreign_queue(interface.get("stream") or 0, None)


def _arena_for(owner: object, backend: Backend, ready: Queue) -> Arena:
    """The producer's work so far ends on `ready`, whichever stream is its current one later."""
    arena, work = Arena(backend, "device", owner), Work()
    if not ready.is_capturing():  # else that work is in the graph
        work.use(arena, Access.WRITE)
        work.run(ready, lambda: None, ())
    return arena


def _adopt(
    value: Any,
    arena: Arena,
    scalar: Scalar | None,
    address: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...] | None,
) -> Selection:
    if scalar is None:
        raise ArgumentError(
            f"a device array of {getattr(value, 'dtype', 'this type')} has no C form. Convert it, "
            "or give the fields of records as cuferry.Columns."
        )
    strides = tuple(strides) if strides else packed_strides(shape, scalar.size)
    selection = Selection(arena, scalar, address, shape, strides)
    nbytes = selection.count * scalar.size if selection.is_contiguous else 0
    arena.contents = Contents([Region(address, nbytes, scalar, f"a {type(value).__name__}")])
    return selection
