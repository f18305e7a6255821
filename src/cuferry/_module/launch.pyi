from collections.abc import Sequence
from typing import Any

from cuferry._backends.protocol import Backend, LoadedKernel
from cuferry._module.binding import Binding
from cuferry._module.globals import Globals
from cuferry._module.grids import GridRules

class Launcher:
    def __init__(
        self,
        loaded: LoadedKernel,
        backend: Backend,
        signature: str,
        bindings: Sequence[Binding],
        shared: Globals | None,
    ) -> None: ...
    @property
    def rules(self) -> GridRules: ...
    def covering(
        self, extents: object, block: object, shared_bytes: object, stream: object
    ) -> Launch: ...

class Subscripts:
    def __getitem__(self, configuration: Any) -> Launch:
        """`[grid, block]`, which `shared_bytes` and then `stream` may follow."""

class Launch:
    def __call__(self, /, *arguments: object, **named: object) -> None: ...
