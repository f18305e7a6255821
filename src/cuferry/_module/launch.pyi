from collections.abc import Sequence
from typing import Any

from cuferry._backends.protocol import Backend, LoadedKernel
from cuferry._data.device import StreamLike
from cuferry._module.binding import Binding
from cuferry._module.grids import GridRules
from cuferry._module.variables import Shared
from cuferry._schema.symbols import Symbols

class Launcher:
    def __init__(
        self,
        loaded: LoadedKernel,
        backend: Backend,
        signature: str,
        bindings: Sequence[Binding],
        shared: Shared | None,
        symbols: Symbols | None,
    ) -> None: ...
    @property
    def rules(self) -> GridRules: ...

class Launchable:
    def __getitem__(self, configuration: Any) -> Launch:
        """`[grid, block]`, which `shared_bytes` and then `stream` may follow."""

    def forall(
        self,
        n: int | Sequence[int],
        *,
        block: int | Sequence[int] | None = None,
        shared_bytes: int = 0,
        stream: StreamLike | None = None,
    ) -> Launch:
        """A launch of at least `n` threads, along up to three axes, x first. For 0, of nothing."""

class Launch:
    def __call__(self, /, *arguments: object, **named: object) -> None: ...
