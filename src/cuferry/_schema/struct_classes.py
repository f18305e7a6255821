"""The Python classes that declare a struct: dataclass, NamedTuple, attrs, pydantic, TypedDict.

None of those libraries is imported here.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

_CACHED_HASH = "_attrs_cached_hash"


def is_typed_dict(cls: object) -> bool:
    """`typing.is_typeddict` misses those of typing_extensions."""
    return isinstance(cls, type) and issubclass(cls, dict) and hasattr(cls, "__total__")


def _is_model(cls: type) -> bool:
    return issubclass(cls, getattr(sys.modules.get("pydantic.main"), "BaseModel", ()))


def own_annotations(cls: type) -> dict[str, Any]:
    if sys.version_info >= (3, 14):  # they are evaluated only now, and may name what is not defined
        import annotationlib

        return annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(cls)


def field_names(cls: Any) -> list[str] | None:
    """None if it declares no struct."""
    if not isinstance(cls, type):
        return None
    own: Any = cls
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    if issubclass(cls, tuple):
        return list(own._fields) if hasattr(cls, "_fields") else None
    if hasattr(cls, "__attrs_attrs__"):
        return [attribute.name for attribute in own.__attrs_attrs__]
    if is_typed_dict(cls):
        return list(own_annotations(cls))  # which hold those of its bases too
    return list(own.model_fields) if _is_model(cls) else None


def is_struct_class(cls: object) -> bool:
    return field_names(cls) is not None


def blank_maker(cls: Any) -> Callable[[], object] | None:
    """What makes an instance that lacks only its fields; None if `object.__new__` does."""
    if is_typed_dict(cls):
        return dict
    if _is_model(cls):
        return functools.partial(_blank_model, cls, frozenset(cls.model_fields))
    hashing = getattr(cls.__hash__, "__code__", None)
    if hashing and hasattr(cls, "__attrs_attrs__") and _CACHED_HASH in hashing.co_names:
        return functools.partial(_blank_with_cached_hash, cls)
    return None


def _blank_with_cached_hash(cls: type) -> object:
    instance: object = object.__new__(cls)
    object.__setattr__(instance, _CACHED_HASH, None)
    return instance


def _blank_model(cls: Any, names: frozenset[str]) -> object:
    """As unpickling makes it. Private attributes get their defaults."""
    undefined = sys.modules["pydantic_core"].PydanticUndefined
    private = {
        name: each.default_factory() if each.default_factory else each.get_default()
        for name, each in cls.__private_attributes__.items()
        if each.default_factory or each.default is not undefined
    }
    model = object.__new__(cls)
    state = {
        "__dict__": {},
        "__pydantic_fields_set__": set(names),
        "__pydantic_extra__": {} if cls.model_config.get("extra") == "allow" else None,
        "__pydantic_private__": private if cls.__private_attributes__ else None,
    }
    for name, value in state.items():
        object.__setattr__(model, name, value)
    return model
