"""How a kernel would fit the GPU that the CPU stands in for: one of compute capability 9.0.

The rules are those of NVIDIA's cuda_occupancy.h.
"""

from __future__ import annotations

from cuferry._backends.cubin import Resources
from cuferry._backends.protocol import Attributes
from cuferry._schema.layouts import round_up

ARCH, MULTIPROCESSORS = "sm_90", 132
_WARP, _LARGEST_BLOCK = 32, 1024
# For each multiprocessor.
_WARPS, _BLOCKS, _BARRIERS, _SHARED_BYTES = 64, 32, 64, 228 << 10
_PARTITIONS, _REGISTERS_PER_PARTITION = 4, 16384
_REGISTER_STEP, _SHARED_STEP, _RESERVED_SHARED_BYTES = 256, 128, 1024


def _warps_that_fit(kernel: Resources) -> int:
    registers = round_up(max(kernel.registers, 1) * _WARP, _REGISTER_STEP)
    return min(_REGISTERS_PER_PARTITION // registers * _PARTITIONS, _WARPS)


def attributes(kernel: Resources) -> Attributes:
    threads = min(_warps_that_fit(kernel) * _WARP, kernel.launch_bounds or _LARGEST_BLOCK)
    shared_bytes = max(kernel.shared_bytes - _RESERVED_SHARED_BYTES, 0)
    return Attributes(kernel.registers, shared_bytes, kernel.local_bytes, threads)


def occupancy(kernel: Resources, threads: int, shared_bytes: int) -> int:
    shared_bytes += max(kernel.shared_bytes, _RESERVED_SHARED_BYTES)
    return min(
        _BLOCKS,
        _warps_that_fit(kernel) // -(-threads // _WARP),
        _SHARED_BYTES // round_up(shared_bytes, _SHARED_STEP),
        _BARRIERS // max(kernel.barriers, 1),
    )
