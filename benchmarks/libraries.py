"""The ragged workload to the device through Awkward, torch.nested and xobjects.

Each is timed in its fastest use, which is to wrap flat arrays, and with its own constructor for a
list of rows. Those constructors are slow, so they and cuferry beside them get fewer rows.
"""

import warnings

import numpy as np

from benchmarks import peers
from benchmarks.figures import Figure, Skipped
from benchmarks.ragged import Workload
from benchmarks.timing import median_time, on_gpu, require

FEW_ROWS = 20_000


class Awkward:
    name, constructor = "Awkward", "ak.from_iter"

    def __init__(self):
        self.ak = require("awkward")
        self.cupy = require("cupy") if on_gpu() else None

    def from_flat(self, offsets, values):
        contents = self.ak.contents
        lists = contents.ListOffsetArray(
            self.ak.index.Index64(offsets), contents.NumpyArray(values)
        )
        return self.send(self.ak.Array(lists))

    def from_rows(self, rows):
        # It reads Python's integers much faster than NumPy's.
        return self.send(self.ak.from_iter([row.tolist() for row in rows]))

    def send(self, array):
        if self.cupy:
            array = self.ak.to_backend(array, "cuda")
            self.cupy.cuda.runtime.deviceSynchronize()
        return array

    def flat_parts(self, array):
        return [array.layout.offsets.data, array.layout.content.data]

    row_parts = flat_parts


class TorchNested:
    name, constructor = "torch.nested", "torch.nested.nested_tensor"

    def __init__(self):
        self.torch = require("torch")
        self.device = "cuda" if on_gpu() else "cpu"
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")

    def tensor(self, array):
        return self.torch.from_numpy(array.view(np.int64))  # its uint64 has few operations

    def from_flat(self, offsets, values):
        parts = (self.tensor(array).to(self.device) for array in (values, offsets))
        return self.arrived(self.torch.nested.nested_tensor_from_jagged(*parts))

    def from_rows(self, rows):
        options = {"layout": self.torch.jagged, "device": self.device}
        return self.arrived(self.torch.nested.nested_tensor([*map(self.tensor, rows)], **options))

    def arrived(self, nested):
        if self.device == "cuda":
            self.torch.cuda.synchronize()
        return nested

    def flat_parts(self, nested):
        return [nested.offsets().cpu().numpy(), nested.values().cpu().numpy()]

    row_parts = flat_parts


class Xobjects:
    name, constructor = "xobjects", "xobjects' array of arrays"

    def __init__(self):
        xo = require("xobjects")
        self.host = xo.ContextCpu()
        self.device = xo.ContextCupy() if on_gpu() else self.host
        self.Offsets, self.Values, self.Rows = xo.Int64[:], xo.UInt64[:], xo.UInt64[:][:]

    def from_flat(self, offsets, values):
        parts = (
            self.Offsets(offsets, _context=self.device),
            self.Values(values, _context=self.device),
        )
        self.device.synchronize()
        return parts

    def from_rows(self, rows):
        """Built on the host and copied whole: building on the GPU takes two copies for each row."""
        built = self.Rows(np.fromiter(rows, object, len(rows)), _context=self.host)
        sent = self.device.nparray_to_context_array(built._buffer.buffer)
        self.device.synchronize()
        return built, sent

    def flat_parts(self, parts):
        return [part.to_nparray() for part in parts]

    def row_parts(self, result):
        built, sent = result
        built._buffer.buffer = self.device.nparray_from_context_array(sent)
        return peers.flatten_arrays([built[i].to_nparray() for i in range(len(built))])


def compare(library, work: Workload, few: Workload, ours: dict[str, float]):
    pyarrow = require("pyarrow")

    def verify(result):
        work.verify_flat(library.flat_parts(result))

    if on_gpu():  # on the CPU they would copy nothing
        theirs = median_time(lambda: library.from_flat(work.offsets, work.values), verify)
        yield Figure("upload from columns", ours["columns"], library.name, theirs)

    def through_arrow():
        rows = [row.values for row in work.objects]
        return library.from_flat(*peers.flatten_with_arrow(pyarrow, rows))

    peer, theirs = f"pyarrow.array, {library.name}", median_time(through_arrow, verify)
    yield Figure("upload from dataclasses", ours["all"], peer, theirs)

    theirs = median_time(
        lambda: library.from_rows([row.values for row in few.objects]),
        lambda result: few.verify_flat(library.row_parts(result)),
    )
    name = f"the same, on {few.rows:,} rows"
    yield Figure(name, ours["few"], library.constructor, theirs)


def run(rows: int):
    work, few = Workload(rows), Workload(min(rows, FEW_ROWS))
    ours = {
        "columns": work.time_columns(),
        "all": work.time_rows(work.objects),
        "few": few.time_rows(few.objects),
    }
    missing = []
    for library in (TorchNested, Awkward, Xobjects):
        try:
            yield from compare(library(), work, few, ours)
        except Skipped as reason:
            missing.append(str(reason))
    if missing:
        raise Skipped("; ".join(missing))
