"""`Array`: elements of one type on a device, with all that their pointers lead to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex, cast

import numpy as np
from numpy.typing import NDArray

from cuferry._backends import registry
from cuferry._backends.protocol import Advice, Backend, Memory
from cuferry._data import download, duplicating, following, foreign, live, sharing, taking
from cuferry._data.arena import Arena, check_memory
from cuferry._data.device import Device, DeviceLike, StreamLike, backend_of, queue_of
from cuferry._data.moving import move
from cuferry._data.ordering import Access, Work
from cuferry._data.placement import Destination, Upload
from cuferry._data.scalars import Comparable, is_one_number
from cuferry._data.selection import Selection
from cuferry._data.update import update
from cuferry._errors import ArgumentError
from cuferry._packing.inputs.libraries import require_pyarrow
from cuferry._packing.plan.errors import describe
from cuferry._schema import stored
from cuferry._schema.classes import dtype_for
from cuferry._schema.scalars import scalar_of


class Array(Comparable):
    """Data on a device. `cuferry.upload` and `cuferry.zeros` make one.

    Indexing by a field's name, an integer or a slice gives an `Array` that shares the memory.
    Indexing by a mask of bools gives a compact copy, as `take` does.
    """

    __module__ = "cuferry"
    __slots__ = ("__weakref__", "_selection")

    def __init__(self, selection: Selection) -> None:
        if not isinstance(selection, Selection):
            raise ArgumentError("an Array comes from cuferry.upload or cuferry.zeros.")
        self._selection = selection

    def _select(self) -> Selection:
        return self._selection

    # Descriptions, which transfer nothing.

    @property
    def shape(self) -> tuple[int, ...]:
        return self._selection.shape

    @property
    def dtype(self) -> Any:
        """The element's type: a NumPy dtype, a class, or a value that `dtype=` accepts."""
        return dtype_for(download.standalone(self._selection.layout))

    @property
    def nbytes(self) -> int:
        """The bytes of the elements and, for a whole array, of its pools."""
        selection = self._selection
        if selection.is_whole:
            return sum(region.nbytes for region in selection.arena.contents.regions)
        return selection.count * selection.layout.size

    @property
    def memory(self) -> Memory:
        return self._selection.arena.memory

    @property
    def device(self) -> Device:
        return Device(self._selection.arena.backend.name)

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentError("an Array of shape () is one element, and has no len().")
        return self.shape[0]

    def __bool__(self) -> bool:
        """The truth of one number, which is downloaded. Otherwise, whether it has elements."""
        if is_one_number(selection := self._selection):
            return bool(download.download(selection))
        return not selection.shape or selection.shape[0] > 0

    def __sizeof__(self) -> int:
        """Schedulers such as Dask's go by it."""
        return self.nbytes

    def __repr__(self) -> str:
        return (
            f"<cuferry.Array of {self._selection.layout.name}, shape {self.shape}, "
            f"{self.nbytes:,} bytes of {self.memory} memory on {self.device}>"
        )

    # Parts.

    def __getitem__(self, key: Any) -> Array:
        whole = self._selection
        if isinstance(key, str):
            part = whole.column(key)
        elif taking.is_array(key):
            return Array(taking.mask(whole, key))
        else:
            part = whole.index(key if isinstance(key, tuple) else (key,))
        if following.is_vector(part.layout) and not part.shape:
            return _MemberVector(part)
        leads_on = following.leads_on(part.layout)
        return Array(following.pointee(part) if leads_on and not part.shape else part)

    def reshape(self, *shape: int | Sequence[int]) -> Array:
        """The same contiguous elements in another shape. One extent may be -1, as in NumPy."""
        is_one_tuple = len(shape) == 1 and isinstance(shape[0], tuple | list)
        return Array(self._selection.reshaped(cast(Any, shape[0]) if is_one_tuple else shape))

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    @property
    def values(self) -> Array:
        """The elements of all rows of a ragged column, where they lie."""
        return Array(following.ragged_values(self._selection))

    @property
    def offsets(self) -> Array:
        """Where each row of a ragged column starts in `values`, and where the last ends."""
        offsets = following.ragged_parts(self._selection)[1]
        if isinstance(offsets, Selection):
            return (
                Array(offsets) if self.memory == "device" else Array(offsets).to(None, self.memory)
            )
        upload = Upload(scalar_of(np.int64), Destination.beside(self._selection.arena))
        return Array(upload.place((upload.packer.add_rows(offsets),)))

    # To the host.

    def download(self, out: NDArray[Any] | None = None) -> Any:
        """Waits for pending work. Gives a NumPy array of numbers, a list, or the one element.

        For numbers, `out` is a NumPy array of the same type and shape to fill and return.
        """
        if out is not None:
            return download.download_into(self._selection, out)
        return download.download(self._selection)

    def to_numpy(self) -> NDArray[Any]:
        """Elements that hold no pointers as a NumPy array, structured if they are structs."""
        return download.to_numpy(self._selection)

    def to_arrow(self) -> Any:
        """A `pyarrow.Table` if the elements are structs, else a `pyarrow.Array`."""
        require_pyarrow()
        from cuferry._data.arrow.export import to_arrow

        return to_arrow(self._selection)

    def view(self) -> Any:
        """Waits for pending work, then gives live host access to managed or pinned memory."""
        return live.view(self._selection)

    # Changes and copies.

    def update(self, value: Any) -> None:
        """Overwrites the elements and what they point to. Every length must stay as it is."""
        update(self._selection, value)

    def to(
        self,
        device: DeviceLike | None = None,
        memory: Memory | None = None,
        *,
        oversubscribe: bool = False,
    ) -> Array:
        """A deep copy, borrowed arrays included, by default on the same device and memory."""
        arena = self._selection.arena
        backend = arena.backend if device is None else backend_of(device)
        space = arena.memory if memory is None else check_memory(memory)
        return Array(move(self._selection, backend, space, oversubscribe))

    def __copy__(self) -> Array:
        return Array(self._selection)

    def __deepcopy__(self, memo: dict[int, Any]) -> Array:
        copy = Array.__new__(Array)
        duplicating.deep_copy(self._selection, memo, copy._become)
        return copy

    def _become(self, selection: Selection) -> None:
        self._selection = selection

    def __reduce_ex__(self, protocol: SupportsIndex) -> stored.Reduction:
        return stored.reduction("array", duplicating.store(self._selection), protocol)

    def compact(self) -> Array:
        """A copy whose rows lie back to back, with no spare room and nothing unreachable."""
        return Array(taking.compact(self._selection))

    def take(self, indices: Any) -> Array:
        """A compact copy of the rows at these positions, which lie on the host or on a device."""
        return Array(taking.take(self._selection, indices))

    def keep(self, other: object) -> Array:
        """Says that kernels store pointers to `other` in this array, and returns this array.

        `other` then lives as long as this array does, and downloads may follow those pointers.
        """
        arena = self._selection.arena
        arena.keep(arenas_of(other, arena.backend))
        return self

    # Managed memory.

    def prefetch(self, to: DeviceLike | None = None, *, stream: StreamLike | None = None) -> None:
        """Starts to move the whole structure to a device, by default its own, or to "host"."""
        backend = self._selection.arena.backend
        queue, location = queue_of(stream, backend), self._location(to)
        work, blocks = Work(), self._managed_blocks("prefetch")
        for arena, _, _ in blocks:
            work.use(arena, Access.READ)

        def enqueue() -> None:
            for _, address, nbytes in blocks:
                backend.prefetch(address, nbytes, location, queue)

        work.run(queue, enqueue, ())

    def advise(
        self,
        *,
        read_mostly: bool | None = None,
        preferred_location: DeviceLike | bool | None = None,
        accessed_by: DeviceLike | bool | None = None,
    ) -> None:
        """Placement hints for the whole structure: a device, "host", or False to clear one."""
        if not isinstance(read_mostly, bool | None):
            raise ArgumentError(f"read_mostly is True or False, not {describe(read_mostly)}.")
        hints: dict[Advice, DeviceLike | bool | None] = {
            "read_mostly": read_mostly,
            "preferred_location": preferred_location,
            "accessed_by": accessed_by,
        }
        given = [
            (advice, value is not False, location)
            for advice, value in hints.items()
            if value is not None
            for location in self._hinted(advice, value)
        ]
        for arena, address, nbytes in self._managed_blocks("advise"):
            for advice, enable, location in given:
                arena.backend.advise(address, nbytes, advice, enable, location)

    def _hinted(self, advice: Advice, value: DeviceLike | bool) -> list[Backend | None]:
        """CUDA keeps `accessed_by` for each processor, and clears it for one at a time."""
        if advice == "accessed_by" and value is False:
            return [None, *(backend for backend in registry.started() if not backend.is_host)]
        return [self._location(None if isinstance(value, bool) else value)]

    def _location(self, where: DeviceLike | None) -> Backend | None:
        if where is None:
            return self._selection.arena.backend
        return None if where == "host" else backend_of(where)

    def _managed_blocks(self, method: str) -> list[tuple[Arena, int, int]]:
        if self.memory != "managed":
            raise ArgumentError(
                f'{method} is for memory="managed", and this is {self._selection.describe()}.'
            )
        return [
            (arena, block.address, nbytes)
            for arena in self._selection.arena.closure()
            for block, nbytes in arena.blocks
            if arena.memory == "managed"
        ]

    # To other GPU libraries.

    def __dlpack_device__(self) -> tuple[int, int]:
        return sharing.dlpack_device(self._selection)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        versioned = bool(max_version and max_version[0] >= 1)
        return sharing.export_dlpack(self._selection, stream, versioned, dl_device, copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return sharing.export_interface(self._selection)


class _MemberVector(Array):
    """The `cf::vector` of one struct. Kernels change its length, so each use looks at it afresh."""

    __slots__ = ("_header",)

    def __init__(self, header: Selection) -> None:
        self._header = header

    @property
    def _selection(self) -> Selection:  # type: ignore[override]
        return following.pointee(self._header)

    def _select_header(self) -> Selection:
        return self._header

    def __copy__(self) -> Array:
        return _MemberVector(self._header)

    def __repr__(self) -> str:
        header = self._header
        return (
            f"<cuferry.Array in a {header.layout.name}, in {header.arena.memory} memory on "
            f"{header.arena.backend.name}>"
        )


def arenas_of(other: object, backend: Backend) -> set[Arena]:
    """What must stay alive for pointers to `other`, or into it, to be valid."""
    kept = foreign.selection_of(other, backend, backend.default_queue)
    if kept is None or kept.arena.backend is not backend:
        found = describe(other) if kept is None else kept.describe()
        raise ArgumentError(f"keep takes an array on {backend.name}, but got {found}.")
    return {kept.arena, (kept.header or kept).arena}


@stored.opens("array")
def _open(record: stored.Record) -> Array:
    array = Array.__new__(Array)
    duplicating.open_array(record, array._become)
    return array
