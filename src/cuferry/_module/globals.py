"""`module.globals`: a module's `__device__`, `__constant__` and `__managed__` variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from cuferry._compiler.model import GlobalInfo
from cuferry._data.array import arenas_of
from cuferry._errors import ArgumentError, OutOfRangeError, UnknownNameError, suggest
from cuferry._module import members
from cuferry._module.variables import Variables


class Globals(Mapping[str, Any]):
    """Reading waits for the module's kernels and gives a host copy; assigning uploads.

    A key is a variable's name, or a path to a part of it: `module.globals["params.dt"] = 0.5`.
    """

    def __init__(self, variables: Variables) -> None:
        self._variables, self._infos = variables, variables.infos

    def keep(self, other: object) -> None:
        """Says that kernels store pointers to `other` in the variables, as `Array.keep` does."""
        self._variables.keep(arenas_of(other, self._variables.backend))

    def __iter__(self) -> Iterator[str]:
        return iter(self._infos)

    def __len__(self) -> int:
        return len(self._infos)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._infos

    def __repr__(self) -> str:
        listed = ", ".join(f"{info.layout.name} {name}" for name, info in self._infos.items())
        return f"<cuferry globals: {listed or 'none'}>"

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("a module's globals cannot be pickled alone. Pickle the Module.")

    def __getitem__(self, path: str) -> Any:
        return self._variables.read(*self._parse(path))

    def get(self, path: str, default: Any = None) -> Any:
        try:
            return self[path]
        except (UnknownNameError, OutOfRangeError):
            return default

    def __setitem__(self, path: str, value: Any) -> None:
        info, steps = self._parse(path)
        if info.const:
            raise ArgumentError(
                f"the global `{info.name}` is const, and the compiler has folded its value into "
                "the kernels. Remove the const, or set it with defines=."
            )
        self._variables.write(info, steps, value)

    def __delitem__(self, name: str) -> NoReturn:
        raise ArgumentError(
            f"the global `{self._info(name).name}` is part of the module, and cannot be deleted. "
            "Assign None to a pointer to let go of its target."
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise ArgumentError(
                f'globals are set by key: module.globals["{name}"] = value, or for one member '
                f'module.globals["{name}.member"] = value.'
            )
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UnknownNameError(f'globals are read by key: module.globals["{name}"].')

    def _parse(self, path: str) -> tuple[GlobalInfo, list[str | int]]:
        name, steps = (path not in self and members.split(path)) or (path, [])
        return self._info(name), steps

    def _info(self, name: str) -> GlobalInfo:
        if name not in self:
            raise UnknownNameError(f"the module has no global `{name}`. {suggest(name, self)}")
        return self._infos[name]
