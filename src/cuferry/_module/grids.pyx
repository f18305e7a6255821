"""The grid and the block of a launch, and a GPU's limits on them."""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int64_t

from cuferry._data.selection import as_integer
from cuferry._errors import ArgumentError

cdef enum:
    USUAL_BLOCK = 256  # threads; enough to fill a multiprocessor without coarse tails
    WARP = 32
    NO_AXIS = -1

cdef int64_t[3] LARGEST_GRID = [0x7FFFFFFF, 65535, 65535]
cdef int64_t[3] LARGEST_BLOCK = [1024, 1024, 64]
cdef int64_t[3] MOST_THREADS = [1LL << 62, 1LL << 62, 1LL << 62]


cdef inline int64_t product(const int64_t* extent) noexcept:
    return extent[0] * extent[1] * extent[2]


cdef void choose_block(const int64_t* extents, int64_t most, int64_t* block) noexcept:
    """For several axes: a warp along x, for whole lines of memory, and the rest where it helps."""
    cdef int axis
    cdef int64_t before = 0
    block[0] = block[1] = block[2] = 1
    for axis in range(1, 3):  # a grid is short along these
        while block[axis] * LARGEST_GRID[axis] < extents[axis] and can_double(block, axis, most):
            block[axis] *= 2
    while block[0] < min(extents[0], WARP) and can_double(block, 0, most):
        block[0] *= 2
    while product(block) > before:
        before = product(block)
        for axis in range(1, 3):
            if block[axis] < extents[axis] and can_double(block, axis, most):
                block[axis] *= 2
    while block[0] < extents[0] and can_double(block, 0, most):
        block[0] *= 2


cdef inline bint can_double(const int64_t* block, int axis, int64_t most) noexcept:
    return 2 * product(block) <= most and 2 * block[axis] <= LARGEST_BLOCK[axis]


@cython.final
cdef class GridRules:
    """Those of one loaded kernel."""

    def __init__(self, loaded, signature, multiprocessors):
        self.loaded, self.signature, self.multiprocessors = loaded, signature, multiprocessors
        self.max_threads, self.max_shared_bytes = loaded.max_threads, loaded.max_shared_bytes
        self.is_cooperative, self.occupancies = loaded.is_cooperative, {}

    def occupancy(self, threads, shared_bytes):
        cdef Grid grid
        self.read_block(threads, shared_bytes, "block", &grid)
        return self.resident_blocks(&grid)

    cdef int explicit(self, blocks, threads, shared_bytes, Grid* out) except -1:
        self.read_extent(blocks, "grid", 1, LARGEST_GRID, out.blocks)
        self.read_block(threads, shared_bytes, "block", out)
        return self.check_cooperative(out)

    cdef int covering(self, extents, threads, shared_bytes, Grid* out) except -1:
        """The smallest grid that has a thread for each point of `extents`. It may be empty."""
        cdef int64_t[3] wanted
        cdef int64_t[3] chosen
        cdef int64_t most = min(USUAL_BLOCK, self.max_threads // WARP * WARP or self.max_threads)
        cdef int axis, axes = self.read_extent(
            extents, "the number of threads", 0, MOST_THREADS, wanted
        )
        if threads is None and axes > 1:
            choose_block(wanted, most, chosen)
            threads = (chosen[0], chosen[1], chosen[2])
        self.read_block(most if threads is None else threads, shared_bytes, "forall's block", out)
        for axis in range(3):
            out.blocks[axis] = (wanted[axis] + out.threads[axis] - 1) // out.threads[axis]
        if not (out.blocks[0] and out.blocks[1] and out.blocks[2]):
            return 0
        for axis in range(3):
            if out.blocks[axis] > LARGEST_GRID[axis]:
                raise ArgumentError(
                    f"{self.signature}: grid.{'xyz'[axis]} can have {LARGEST_GRID[axis]} blocks, "
                    f"but {wanted[axis]} threads need {out.blocks[axis]} of "
                    f"{out.threads[axis]}. Put the longest extent first, or loop in the kernel."
                )
        return self.check_cooperative(out)

    cdef int read_block(self, threads, shared_bytes, str what, Grid* out) except -1:
        self.read_extent(threads, what, 1, LARGEST_BLOCK, out.threads)
        if product(out.threads) > self.max_threads:
            raise ArgumentError(
                f"{self.signature}: a block of this kernel can have {self.max_threads} threads, "
                f"but got {product(out.threads)}. Use more blocks of fewer threads."
            )
        out.shared_bytes = self.read_count(
            shared_bytes, "shared_bytes", NO_AXIS, 0, self.max_shared_bytes
        )
        return 0

    cdef int read_extent(
        self, given, str what, int64_t least, const int64_t* limits, int64_t* out
    ) except -1:
        """Returns the number of axes that were given."""
        cdef int axis
        out[1] = out[2] = 1
        if not isinstance(given, (tuple, list)):
            out[0] = self.read_count(given, what, 0, least, limits[0])
            return 1
        cdef tuple sizes = tuple(given)
        if not 1 <= len(sizes) <= 3:
            raise ArgumentError(f"{self.signature}: {what} has 1 to 3 axes, but got {given!r}.")
        for axis in range(len(sizes)):
            out[axis] = self.read_count(sizes[axis], what, axis, least, limits[axis])
        return len(sizes)

    cdef int64_t read_count(self, given, str what, int axis, int64_t least, int64_t most) except -1:
        cdef int overflow = 0
        cdef int64_t count
        integer = given if type(given) is int else as_integer(given)
        if integer is not None:
            count = PyLong_AsLongLongAndOverflow(integer, &overflow)
            if not overflow and least <= count <= most:
                return count
        if axis != NO_AXIS:
            what += f" along {'xyz'[axis]}" if " " in what else f".{'xyz'[axis]}"
        raise ArgumentError(
            f"{self.signature}: {what} must be an integer from {least} to {most}, but got "
            f"{given!r}."
        )

    cdef int64_t resident_blocks(self, const Grid* grid) except -1:
        key = (product(grid.threads), grid.shared_bytes)
        if key not in self.occupancies:
            self.occupancies[key] = self.loaded.occupancy(key[0], key[1])
        return self.occupancies[key]

    cdef int check_cooperative(self, const Grid* grid) except -1:
        if not self.is_cooperative:
            return 0
        cdef int64_t each = self.resident_blocks(grid)
        if product(grid.blocks) > each * self.multiprocessors:
            raise ArgumentError(
                f"{self.signature} synchronises its grid, so all its blocks must be resident at "
                f"once. The device holds {each * self.multiprocessors} blocks of "
                f"{product(grid.threads)} threads ({each} on each of {self.multiprocessors} "
                f"multiprocessors), but got {product(grid.blocks)}. Launch no more than that, and "
                "loop in the kernel."
            )
        return 0
