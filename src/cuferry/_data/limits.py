"""`Device.limits`: the room that kernels have for their stacks, their heap and their output."""

from __future__ import annotations

import operator
from collections.abc import Iterator, MutableMapping
from typing import Any, NoReturn, get_args

from cuferry._backends.protocol import Backend, Limit
from cuferry._data import capturing
from cuferry._errors import ArgumentError, UnknownNameError, suggest

_NAMES: tuple[Limit, ...] = get_args(Limit)
_MOST_BYTES: dict[Limit, int] = {"stack": 512 << 10, "heap": 2**62, "printf": 2**62}


class Limits(MutableMapping[str, int]):
    """In bytes. They belong to the device, so other libraries in the process share them."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def __getitem__(self, name: str) -> int:
        return self._backend.limit(_known(name))

    def __setitem__(self, name: str, nbytes: Any) -> None:
        which = _known(name)
        try:
            count = -1 if isinstance(nbytes, bool) else operator.index(nbytes)
        except TypeError:
            count = -1
        if not 0 <= count <= _MOST_BYTES[which]:
            raise ArgumentError(
                f'the limit "{which}" is a number of bytes from 0 to {_MOST_BYTES[which]}, but got '
                f"{nbytes!r}."
            )
        capturing.refuse("a change of a limit", self._backend)
        self._backend.set_limit(which, count)

    def __delitem__(self, name: str) -> NoReturn:
        raise ArgumentError(f'the limit "{_known(name)}" can be assigned, but not deleted.')

    def __iter__(self) -> Iterator[str]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)

    def __repr__(self) -> str:
        return f"<cuferry limits of {self._backend.name}: {dict(self)}>"


def _known(name: str) -> Limit:
    for known in _NAMES:
        if name == known:
            return known
    raise UnknownNameError(f"a device has no limit `{name}`. {suggest(name, _NAMES)}")
