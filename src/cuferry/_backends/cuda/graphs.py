"""CUDA graphs: those built from a list of launches, and those captured from a stream."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from ctypes import byref, c_int, c_uint64, c_void_p

from cuferry._backends import protocol
from cuferry._backends.cuda.context import Context
from cuferry._backends.cuda.driver import CU
from cuferry._backends.cuda.launch import Kernel, UserObject
from cuferry._backends.cuda.program import CheckedKernel, FaultRecord
from cuferry._backends.protocol import Queue, Step
from cuferry._errors import DeviceError


class _Kernels:
    """Those of one graph. They keep their code loaded, and the checked ones report bad indices."""

    def __init__(self) -> None:
        self._all: dict[Kernel, None] = {}
        self._checked: dict[FaultRecord, dict[str, None]] = {}

    def add(self, kernel: protocol.LoadedKernel) -> Kernel:
        """Returns the kernel without its check, which has to wait until the graph has run."""
        if isinstance(kernel, CheckedKernel):
            self._checked.setdefault(kernel.faults, {})[kernel.unchecked.name] = None
            kernel = kernel.unchecked
        assert isinstance(kernel, Kernel)
        self._all[kernel] = None
        return kernel

    def names(self) -> str:
        return f"({', '.join(kernel.name for kernel in self._all)})"

    @property
    def are_checked(self) -> bool:
        return bool(self._checked)

    def report_faults(self) -> None:
        for faults, names in list(self._checked.items()):
            faults.report(f"{' or '.join(names)}, in a graph")


class Graph:
    def __init__(self, context: Context, graph: int, kernels: _Kernels) -> None:
        """It takes over `graph`, and keeps only the executable form."""
        self._context, self._kernels = context, kernels
        self._name = f"a graph of {kernels.names()}"
        try:
            self._executable = context.get(c_void_p, "cuGraphInstantiateWithFlags", graph, 0)
        finally:
            context.call("cuGraphDestroy", graph)
        # The driver lets replays that are under way finish.
        destroy, subject = self._destroy, (context, self._executable, kernels)
        weakref.finalize(self, context.deferred.add, (), destroy, subject)

    @staticmethod
    def _destroy(subject: tuple[Context, int, _Kernels]) -> None:
        context, executable, _ = subject
        context.call("cuGraphExecDestroy", executable)

    @staticmethod
    def of(context: Context, steps: Iterable[Step]) -> Graph:
        """Adds a node for each launch. A capture would fail if any thread waited for the device."""
        graph, kernels, latest = context.get(c_void_p, "cuGraphCreate", 0), _Kernels(), 0
        try:
            for step in steps:
                latest = kernels.add(step.kernel).add_node(graph, latest, step)
        except BaseException:
            context.call("cuGraphDestroy", graph)
            raise
        return Graph(context, graph, kernels)

    def launch(self, queue: Queue) -> None:
        self._context.launch_graph(self._executable, queue.handle, self._name)
        if self._kernels.are_checked:
            queue.synchronize()
            self._kernels.report_faults()


class Capture:
    """The part that cuferry has in a stream capture, and then in the graph that it made."""

    def __init__(self, context: Context, graph: int) -> None:
        self.kept: set[object] = set()
        self.kernels = _Kernels()
        self._context = context
        self._lifetime = UserObject(context, graph)

    @property
    def is_over(self) -> bool:
        """Whether the graph and its copies are all destroyed, and none is running."""
        return self._lifetime.is_released

    def add(self, step: Step, queue: Queue) -> None:
        kernel = self.kernels.add(step.kernel)
        kernel.launch(step.grid, step.block, step.shared_bytes, queue, step.parameters)

    def end(self, queue: Queue) -> Graph:
        return Graph(self._context, _end_capture(self._context, queue), self.kernels)


def _end_capture(context: Context, queue: Queue) -> int:
    graph = c_uint64()
    context.call("cuStreamEndCapture", queue.handle, byref(graph))
    return graph.value


class Captures:
    """The stream captures that cuferry has taken part in."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._by_id: dict[int, Capture] = {}

    def begin(self, queue: Queue) -> Capture:
        # Relaxed, so that other libraries may allocate meanwhile.
        self._context.call("cuStreamBeginCapture_v2", queue.handle, CU.STREAM_CAPTURE_MODE_RELAXED)
        try:
            return self.join(queue)
        except BaseException:
            self._context.call("cuGraphDestroy", _end_capture(self._context, queue))
            raise

    def join(self, queue: Queue) -> Capture:
        status, number, graph = c_int(), c_uint64(), c_void_p()
        results = byref(status), byref(number), byref(graph), None, None, None
        self._context.call("cuStreamGetCaptureInfo_v3", queue.handle, *results)
        if status.value != CU.STREAM_CAPTURE_STATUS_ACTIVE or not graph.value:
            raise DeviceError(
                f"{self._context.name}: an earlier error has invalidated this stream's capture, so "
                "nothing more can be recorded. End the capture, and begin another."
            )
        self._context.note_capture(queue)
        if number.value not in self._by_id:
            self.forget_finished()
            self._by_id[number.value] = Capture(self._context, graph.value)
        return self._by_id[number.value]

    def forget_finished(self) -> None:
        """Lets go of what destroyed graphs kept, once their faults have been reported."""
        for number, capture in list(self._by_id.items()):
            if capture.is_over and not capture.kernels.are_checked:
                self._by_id.pop(number, None)

    def after_synchronize(self) -> None:
        """Other libraries replay their graphs unseen, so this is when their faults are found."""
        for number, capture in list(self._by_id.items()):
            if capture.is_over:
                self._by_id.pop(number, None)
            capture.kernels.report_faults()
