"""`Kernel`: the two forms of launch, and what a kernel needs of a GPU."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NoReturn

from cuferry._backends.protocol import Attributes, Backend, LoadedKernel, Program
from cuferry._compiler.model import KernelInfo
from cuferry._errors import ArgumentError
from cuferry._module.binding import Binding
from cuferry._module.launch import Launchable, Launcher
from cuferry._module.variables import Shared
from cuferry._module.views import ViewBinding
from cuferry._schema.symbols import Symbols


class Kernel(Launchable):
    """A `__global__` function: `kernel[grid, block](*args)` or `kernel.forall(n)(*args)`."""

    __module__ = "cuferry"

    def __init__(
        self,
        info: KernelInfo,
        program: Program,
        backend: Backend,
        shared: Shared | None,
        symbols: Symbols | None,
    ) -> None:
        self._info, self._program, self._backend, self._shared = info, program, backend, shared
        self._symbols = symbols

    @property
    def name(self) -> str:
        return self._info.name

    @property
    def signature(self) -> str:
        """As the source declares it."""
        return self._info.signature

    @property
    def attributes(self) -> Attributes:
        """Its `registers`, `shared_bytes`, `local_bytes` and `max_threads`."""
        return self._loaded.attributes

    def occupancy(self, block: int | Sequence[int], shared_bytes: int = 0) -> int:
        """How many such blocks a multiprocessor holds at once."""
        return self._launcher.rules.occupancy(block, shared_bytes)

    @functools.cached_property
    def _loaded(self) -> LoadedKernel:
        return self._program.kernel(self._info)

    @functools.cached_property
    def _launcher(self) -> Launcher:
        bindings = [
            (ViewBinding if parameter.view else Binding)(
                parameter, position, self._backend, self._symbols
            )
            for position, parameter in enumerate(self._info.parameters)
        ]
        return Launcher(
            self._loaded, self._backend, self.signature, bindings, self._shared, self._symbols
        )

    def __call__(self, *arguments: object, **named: object) -> NoReturn:
        raise ArgumentError(
            f"{self.signature} needs a grid: {self.name}[grid, block](...) or "
            f"{self.name}.forall(n)(...)."
        )

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(f"the kernel {self.name} cannot be pickled. Pickle its Module.")

    def __repr__(self) -> str:
        return f"<cuferry.Kernel {self.signature} on {self._backend.name}>"
