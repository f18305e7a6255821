"""The one form in which everything is pickled: a call of `cuferry.restore` on plain data.

Every later release must open what this one writes. docs/interop.md specifies the format.
"""

from __future__ import annotations

import json
import pickle
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import DataError
from cuferry._schema.descriptions import describe_types, rebuild_types
from cuferry._schema.layouts import Layout

VERSION = 2
REMEMBERED_TYPES = 512

Reduction: TypeAlias = tuple[Any, ...]


class Shared:
    """Where the objects that are opened together leave what they made of one `Identity`."""

    value: Any = None


class Identity:
    """Stands for memory that several stored objects may hold a copy of."""

    def __reduce__(self) -> Reduction:
        return restore, (VERSION, "identity")


class Record(NamedTuple):
    """What is stored of one object."""

    facts: dict[str, Any]  # as JSON holds them
    types: Sequence[Layout] = ()  # the object's own type first
    buffers: Sequence[Any] = ()  # of contiguous bytes; when it is opened, NumPy arrays of them
    identities: Sequence[Identity | Shared] = ()


# By kind of object. Each layer adds its own, and each takes what follows the kind in the call.
OPENERS: dict[str, Callable[..., Any]] = {"identity": Shared}

_familiar: dict[tuple[str, tuple[type, ...]], Layout] = {}


def restore(version: int, kind: str, *parts: Any) -> Any:
    """Opens a pickled array, vector, module or type. `pickle` calls it; programs need not."""
    if type(version) is not int or version < 1 or type(kind) is not str:
        raise _damaged("it does not start with a format version and a kind")
    if version > VERSION or kind not in OPENERS:
        raise DataError(
            f"this pickle holds a cuferry {kind!r} of format {version}, which this release, with "
            f"format {VERSION}, does not know. Upgrade with `pip install --upgrade cuferry`."
        )
    return OPENERS[kind](*parts)


restore.__module__ = "cuferry"


def reduction(kind: str, record: Record, protocol: SupportsIndex = 0) -> Reduction:
    """What `__reduce_ex__` returns."""
    views = _views(record.buffers)
    types, classes = describe_types(record.types)
    sizes = [view.nbytes for view in views]
    counts = {"classes": len(classes), "buffers": sizes, "identities": len(record.identities)}
    text = _json({"types": types, **counts, **record.facts})
    if record.types:
        _familiar[_key(record.types[0])] = record.types[0]
    wrap: Callable[[Any], object] = pickle.PickleBuffer if int(protocol) >= 5 else bytes
    checksums = (_checksum(kind, text), *(zlib.crc32(view.data) for view in views))
    parts = text, checksums, classes, *map(wrap, views), *record.identities
    return restore, (VERSION, kind, *parts)


def opens(kind: str) -> Callable[[Callable[[Record], Any]], None]:
    """Registers the function that makes an object of this kind from its checked record."""

    def register(opener: Callable[[Record], Any]) -> None:
        OPENERS[kind] = lambda *parts: opener(_checked(kind, parts))

    return register


def _checked(kind: str, parts: Sequence[Any]) -> Record:
    match parts:
        case [str(text), tuple([int(first), *checksums]), tuple(classes), *buffers]:
            if _checksum(kind, text) != first:
                raise _damaged("its description does not match its checksum")
        case _:
            raise _damaged("its description is incomplete")
    facts = json.loads(text)
    if len(classes) != facts["classes"] or not all(isinstance(cls, type) for cls in classes):
        raise _damaged("a class of its elements is missing, or is no longer a class")
    first_identity = max(len(buffers) - facts.get("identities", 0), 0)
    views, identities = _views(buffers[:first_identity]), buffers[first_identity:]
    if not all(isinstance(identity, Identity | Shared) for identity in identities):
        raise _damaged("its links to other objects are incomplete")
    sizes = [view.nbytes for view in views]
    if sizes != facts["buffers"]:
        raise _damaged(f"expected buffers of {facts['buffers']} bytes, but got {sizes}")
    if [zlib.crc32(view.data) for view in views] != checksums:
        raise _damaged("its data does not match its checksum")
    types = rebuild_types(facts["types"], classes)
    if types:  # a type that comes again keeps its class and its plan
        types[0] = _familiar.setdefault(_key(types[0]), types[0])
    return Record(facts, types, views, identities)


def _views(buffers: Iterable[Any]) -> list[NDArray[np.uint8]]:
    try:
        return [np.frombuffer(buffer, np.uint8) for buffer in buffers]
    except (TypeError, ValueError, BufferError):
        raise _damaged("its data is not in contiguous buffers") from None


def _key(layout: Layout) -> tuple[str, tuple[type, ...]]:
    if len(_familiar) >= REMEMBERED_TYPES:
        _familiar.clear()
    description, classes = describe_types([layout])
    return _json(description), classes


def _json(data: object) -> str:
    return json.dumps(data, separators=(",", ":"))


def _checksum(kind: str, text: str) -> int:
    return zlib.crc32(f"{kind}\n{text}".encode(errors="surrogatepass"))


def _damaged(reason: str) -> DataError:
    return DataError(
        f"this cuferry pickle is truncated or damaged: {reason}. Copy or write it again."
    )
