"""Template kernels that are instantiated at their first launch.

Each instance is compiled and loaded apart from its module, so it has globals of its own. Those are
made to follow the module's: a launch copies them in before it, and back after it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

from cuferry._backends.protocol import Attributes, Backend, Extent, LoadedKernel, Program, Queue
from cuferry._compiler.model import GlobalInfo, KernelInfo, TemplateInfo
from cuferry._data import capturing
from cuferry._data.device import StreamLike
from cuferry._data.ordering import Access, Work
from cuferry._errors import ArgumentError, UnknownNameError
from cuferry._module.deduction import Deduction, type_key
from cuferry._module.kernel import Kernel
from cuferry._module.launch import Launch
from cuferry._module.variables import Variables


class KernelTemplate:
    """It is launched as a `Kernel` is. The types of the arguments choose the instance."""

    def __init__(
        self, overloads: Sequence[TemplateInfo], backend: Backend, make: Callable[[str], Kernel]
    ) -> None:
        self.name, self._make = overloads[0].name, make
        self._deductions = [Deduction(info, backend) for info in overloads]
        self.signature = " or ".join(deduction.signature for deduction in self._deductions)
        self._instances: dict[Hashable, Kernel] = {}
        self._lock = threading.Lock()

    def __getitem__(self, configuration: Any) -> Callable[..., None]:
        return self._launch(lambda kernel: kernel[configuration])

    def forall(
        self,
        n: int | Sequence[int],
        *,
        block: int | Sequence[int] | None = None,
        shared_bytes: int = 0,
        stream: StreamLike | None = None,
    ) -> Callable[..., None]:
        return self._launch(
            lambda kernel: kernel.forall(n, block=block, shared_bytes=shared_bytes, stream=stream)
        )

    def _launch(self, configure: Callable[[Kernel], Launch]) -> Callable[..., None]:
        def launch(*arguments: object, **named: object) -> None:
            configure(self._instance_for(arguments, named))(*arguments, **named)

        return launch

    def _instance_for(self, arguments: Sequence[object], named: dict[str, object]) -> Kernel:
        for deduction in self._deductions:
            if (values := deduction.deciding(arguments, named)) is not None:
                key = deduction, *map(type_key, values)
                with self._lock:
                    if key not in self._instances:
                        self._instances[key] = self._make(deduction.instance_for(values))
                    return self._instances[key]
        names = "".join(f", `{name}`" for name in named)
        raise ArgumentError(
            f"{self.signature} does not take these: {len(arguments)} arguments by position{names}."
        )

    def __call__(self, *arguments: object, **named: object) -> NoReturn:
        raise ArgumentError(
            f"{self.signature} needs a grid: {self.name}[grid, block](...) or "
            f"{self.name}.forall(n)(...)."
        )

    def __getattr__(self, name: str) -> NoReturn:
        raise UnknownNameError(
            f'a template has no `{name}`. Take an instance, such as module["kernel<float>"], '
            "after its first launch or with instantiate=."
        )

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(f"the kernel {self.name} cannot be pickled. Pickle its Module.")

    def __repr__(self) -> str:
        return f"<cuferry template kernel {self.signature}>"


class Mirror:
    """An instance's program, whose globals follow those of the module."""

    def __init__(self, name: str, program: Program, variables: Variables) -> None:
        self._program, self._variables = program, variables
        self._remedy = f'Give the module instantiate=["{name}"].'
        with variables.lock:
            located = dict(variables.locate_all())
        # Each is where the module has it, where the instance has it, and its size.
        self._inward: list[tuple[int, int, int]] = []
        self._outward: list[tuple[int, int, int]] = []
        for info in variables.infos.values():
            if info.const or (own := program.global_address(info)) is None:
                continue
            if info.name not in located or variables.leads_into_module(info):
                raise ArgumentError(
                    f"`{name}` cannot be compiled apart from its module, since it could not share "
                    f"the global `{info.name}`. {self._remedy}"
                )
            self._inward.append((located[info.name].address, own, info.layout.size))
            self._outward += self._inward[-1:] * (info.space != "constant")

    def kernel(self, info: KernelInfo) -> LoadedKernel:
        loaded = self._program.kernel(info)
        return _MirroredKernel(loaded, self) if self._inward else loaded

    def global_address(self, info: GlobalInfo) -> int | None:
        return self._program.global_address(info)

    def add_to(self, work: Work) -> None:
        self._variables.add_to(work)
        if self._inward and capturing.is_binding():
            raise ArgumentError(
                "a graph cannot hold a template's instance that was compiled apart from the "
                f"module's globals. {self._remedy}"
            )
        if self._inward:  # no other kernel may use the variables while they are away
            work.use(self._variables.arena, Access.WRITE)

    def around(self, launch: Callable[[], None], queue: Queue) -> None:
        copy = self._variables.backend.copy
        for home, own, size in self._inward:
            copy(own, home, size, queue)
        launch()
        for home, own, size in self._outward:
            copy(home, own, size, queue)


class _MirroredKernel:
    def __init__(self, kernel: LoadedKernel, mirror: Mirror) -> None:
        self._kernel, self._mirror = kernel, mirror
        self.max_threads, self.max_shared_bytes = kernel.max_threads, kernel.max_shared_bytes
        self.is_cooperative = kernel.is_cooperative

    @property
    def attributes(self) -> Attributes:
        return self._kernel.attributes

    def occupancy(self, threads: int, shared_bytes: int) -> int:
        return self._kernel.occupancy(threads, shared_bytes)

    def launch(
        self, grid: Extent, block: Extent, shared_bytes: int, queue: Queue, parameters: bytes
    ) -> None:
        self._mirror.around(
            lambda: self._kernel.launch(grid, block, shared_bytes, queue, parameters), queue
        )
