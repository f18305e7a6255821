"""Ragged rows to the device from columns, which are pageable or pinned."""

from functools import partial

import numpy as np

from benchmarks import peers
from benchmarks.figures import Figure
from benchmarks.ragged import Workload, sizes_up_to
from benchmarks.timing import check, median_time, on_gpu, require, wait

PIECE = 1 << 19  # values; the bus takes one piece while threads fill the next


def time_pinned_copy(cupy, nbytes: int, batch: int = 1) -> float:
    source = require("cupyx").empty_pinned(nbytes, np.uint8)
    source[:] = 7
    target = cupy.zeros(nbytes, np.uint8)

    def copy():
        target.data.copy_from_host_async(source.ctypes.data, nbytes)
        wait()

    return median_time(copy, lambda _: check(np.array_equal(target.get(), source)), batch)


def pinned_copy_of(array: np.ndarray) -> np.ndarray:
    pinned = require("cupyx").empty_like_pinned(array)
    pinned[:] = array
    return pinned


def cupy_routes(cupy, arrays: list[np.ndarray]) -> list:
    def with_set():
        sent = [cupy.empty(array.shape, array.dtype) for array in arrays]
        for target, array in zip(sent, arrays, strict=True):
            target.set(array)
        return sent

    return [lambda: [cupy.asarray(array) for array in arrays], with_set]


def torch_routes(torch, arrays: list[np.ndarray], is_pinned: bool) -> list:
    tensors = [torch.from_numpy(array.view(np.int64)) for array in arrays]

    def direct():
        return [tensor.to("cuda", non_blocking=True) for tensor in tensors]

    if is_pinned:
        return [direct]
    kept = [torch.empty_like(tensor, pin_memory=True) for tensor in tensors]

    def staged():
        pairs = zip(kept, tensors, strict=True)
        return [buffer.copy_(tensor).to("cuda", non_blocking=True) for buffer, tensor in pairs]

    def in_pieces():
        sent = [torch.empty_like(tensor, device="cuda") for tensor in tensors]
        for sides in zip(sent, kept, tensors, strict=True):
            for target, buffer, piece in zip(*(side.split(PIECE) for side in sides), strict=True):
                target.copy_(buffer.copy_(piece), non_blocking=True)
        return sent

    return [direct, staged, in_pieces]


def compare(name: str, work: Workload, is_pinned: bool):
    if is_pinned:
        work.offsets, work.values = pinned_copy_of(work.offsets), pinned_copy_of(work.values)
    figure = partial(Figure, name, work.time_columns(), rows=work.rows)
    if not on_gpu():
        yield figure()
        return
    cupy, torch, arrays = require("cupy"), require("torch"), [work.offsets, work.values]
    for peer, routes in [
        ("PyTorch", torch_routes(torch, arrays, is_pinned)),
        ("CuPy", cupy_routes(cupy, arrays)),
    ]:
        arrived = [partial(peers.arrived, route) for route in routes]
        yield figure(peer, min(median_time(r, work.verify_flat, work.batch) for r in arrived))
    yield figure("One pinned copy", time_pinned_copy(cupy, work.nbytes, work.batch))


def run(rows: int):
    workloads = [Workload(count) for count in sizes_up_to(rows)]
    for work in workloads:
        yield from compare("upload from columns", work, False)
    for work in workloads if on_gpu() else ():
        yield from compare("upload from pinned columns", work, True)
