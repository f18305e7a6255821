"""What Python's annotations stand for, before any C type is chosen."""

from __future__ import annotations

import collections.abc
import inspect
import sys
import types
import typing
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from cuferry._errors import ArgumentError
from cuferry._schema.struct_classes import own_annotations

# These and aliases are known by name, since typing_extensions has its own.
_QUALIFIERS = ("Final", "Required", "NotRequired", "ReadOnly")
_TYPE_LIKE = (type, types.ModuleType, typing.NewType, typing.TypeVar)

_RECURSIVE = (
    "A type that contains itself must be a struct: make it a dataclass with one field, which may "
    "name that class."
)
GENERIC = (
    "A struct needs concrete types and a name of its own. Derive a dataclass or a model that gives "
    "them, as in `class FloatPair(Pair[float])`."
)


def of_field(cls: type, name: str, scope: dict[str, object]) -> Any:
    """Resolves one field alone, so that an error can name it and a ClassVar cannot cause one."""
    owner = next((c for c in cls.__mro__ if name in own_annotations(c)), None)
    if owner is None:  # attrs also takes `attr.ib(type=int)`
        stated = (each.type for each in getattr(cls, "__attrs_attrs__", ()) if each.name == name)
        return next(stated, None) or Any
    holder = types.SimpleNamespace(__annotations__={name: own_annotations(owner)[name]})
    module = sys.modules.get(owner.__module__)
    scope = scope | {each.__name__: each for each in getattr(owner, "__type_params__", ())}
    try:
        hints = typing.get_type_hints(holder, vars(module) if module else {}, scope, True)
        return _substituted(hints[name], _type_arguments(cls).get(owner, {}))
    except (NameError, TypeError, AttributeError, SyntaxError) as error:
        raise ArgumentError(
            f"its annotation cannot be resolved: {error}. Define what it uses at module level."
        ) from None


def _type_arguments(cls: type) -> dict[type, dict[Any, Any]]:
    """For each generic base, what its type variables stand for."""
    found: dict[type, dict[Any, Any]] = {}
    for derived in cls.__mro__:
        bases = [(get_origin(b), get_args(b)) for b in vars(derived).get("__orig_bases__", ())]
        if model := vars(derived).get("__pydantic_generic_metadata__"):
            bases.append((model["origin"], model["args"]))
        for base, arguments in bases:
            given = (_substituted(each, found.get(derived, {})) for each in arguments)
            found[base] = dict(zip(getattr(base, "__parameters__", ()), given, strict=False))
    return found


def _substituted(hint: Any, arguments: dict[Any, Any]) -> Any:
    if isinstance(hint, typing.TypeVar):
        return arguments.get(hint, hint)
    if arguments and get_origin(hint) and (variables := getattr(hint, "__parameters__", ())):
        return hint[tuple(arguments.get(each, each) for each in variables)]
    return hint


def defining_locals(cls: type) -> dict[str, object]:
    """The types among the locals of the function that defines `cls`, while it is running."""
    function = cls.__qualname__.rpartition(".<locals>.")[0]
    found: dict[str, object] = {}
    frame = inspect.currentframe() if function else None
    while frame:
        if f"{function}.".startswith(f"{frame.f_code.co_qualname}."):
            found = {
                name: value
                for name, value in frame.f_locals.items()
                if isinstance(value, _TYPE_LIKE) or get_origin(value) or _is_alias(value)
            } | found
        frame = frame.f_back
    return found


def unwrapped(hint: Any) -> Any:
    """Without the aliases and qualifiers around it, which have no bearing on storage."""
    while True:
        origin = get_origin(hint)
        if getattr(origin, "_name", "") in _QUALIFIERS:
            hint = get_args(hint)[0]
        elif isinstance(hint, typing.NewType):
            hint = hint.__supertype__
        elif _is_alias(alias := origin or hint) and not alias.__module__.startswith("numpy"):
            _refuse_recursion(alias)
            arguments = dict(zip(alias.__type_params__, get_args(hint), strict=False))
            hint = _substituted(alias.__value__, arguments)
        else:
            return str if hint is typing.LiteralString else hint


def _is_alias(hint: object) -> bool:
    return type(hint).__name__ == "TypeAliasType"


def _refuse_recursion(alias: Any) -> None:
    waiting, seen = [alias.__value__], set()
    for hint in waiting:
        waiting += get_args(hint)
        if (inner := get_origin(hint) or hint) is alias:
            raise ArgumentError(f"the alias `{alias.__name__}` names itself. {_RECURSIVE}")
        if _is_alias(inner) and inner not in seen:
            seen.add(inner)
            waiting.append(inner.__value__)


def alternatives(hint: Any) -> Iterator[Any]:
    """Those of a union, through any aliases. A `Literal` stands for the classes of its values."""
    hint = unwrapped(hint)
    if get_origin(hint) in (typing.Union, types.UnionType):
        for each in get_args(hint):
            yield from alternatives(each)
    else:
        yield from map(type, get_args(hint)) if get_origin(hint) is typing.Literal else [hint]


def literals(hint: Any) -> tuple[str, ...]:
    """The values of a `Literal`, each as `literal_text` gives it; empty for any other type."""
    hint = unwrapped(hint)
    if get_origin(hint) is typing.Annotated:
        return literals(get_args(hint)[0])
    return tuple(map(literal_text, get_args(hint))) if get_origin(hint) is typing.Literal else ()


def literal_text(value: object) -> str:
    """A member of an enum counts as its value, which is how JSON has it."""
    return str(getattr(value, "_value_", value))


def why_refused(hint: Any) -> str:
    """For an annotation that has no C form."""
    if isinstance(hint, typing.ForwardRef):
        return f"the quoted name `{hint.__forward_arg__}` cannot be followed here. {_RECURSIVE}"
    cls = get_origin(hint) or hint
    cls = cls if isinstance(cls, type) else type(cls)
    if cls is typing.TypeVar or (issubclass(cls, typing.Generic) and get_args(hint)):
        remedy = GENERIC
    elif issubclass(cls, collections.abc.Set):
        remedy = "A set has no order. Use list[T], and give it sorted(...) of the set."
    elif cls.__name__ in ("list", "tuple", "dict", "ndarray") and not get_args(hint):
        remedy = "Say what it holds, as in list[int], dict[str, float] or NDArray[np.float32]."
    elif cls.__module__ == "numpy" and cls.__name__ != "ndarray":
        remedy = "It has no fixed width. Name one, such as np.float32."
    else:
        remedy = (
            "Use a number type, str, bytes, an enum, a dataclass, NDArray[T], list[T], "
            "tuple[A, B], dict[K, V], `A | B` or `T | None`."
        )
    return f"`{inspect.formatannotation(hint)}` has no C form. {remedy}"
