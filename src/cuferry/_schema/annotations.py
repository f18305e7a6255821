"""Python annotations as C layouts."""

from __future__ import annotations

import collections.abc
import contextlib
import dataclasses
import enum
import functools
import inspect
import types
import typing
from collections.abc import Iterable
from typing import Annotated, Any, TypeAlias, TypeVar, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import ArgumentError
from cuferry._schema import hints, templates
from cuferry._schema.layouts import (
    Enum,
    Field,
    FixedArray,
    Layout,
    Optional,
    Pointer,
    Scalar,
    Span,
    Struct,
    Variant,
    round_up,
)
from cuferry._schema.limits import (
    DEEPEST_NESTING,
    LONGEST_TUPLE,
    MOST_ALTERNATIVES,
    MOST_AXES,
    MOST_BYTES,
)
from cuferry._schema.names import check_identifier
from cuferry._schema.scalars import CHAR, leaves, scalar_of
from cuferry._schema.struct_classes import (
    field_names,
    is_struct_class,
    is_typed_dict,
)

_T = TypeVar("_T")
_REFERENCE = "cuferry.Ref"
Ref: TypeAlias = Annotated[_T, _REFERENCE]
"""`Ref[T]` stores a `T*` where a plain `T` would be embedded."""

REMEMBERED = (
    "cuferry"  # the key, in the metadata of a NumPy dtype, of the layout that it stands for
)

_SEQUENCES = (list, collections.abc.Sequence, collections.abc.MutableSequence)
_MAPPINGS = (
    dict,
    collections.abc.Mapping,
    collections.abc.MutableMapping,
    collections.OrderedDict,
    collections.defaultdict,
)

_BUILT_IN: dict[object, Layout] = {
    bool: scalar_of(np.bool_),
    int: scalar_of(np.int64),
    float: scalar_of(np.float64),
    complex: scalar_of(np.complex128),
    str: Span(CHAR, form="str"),
    bytes: Span(scalar_of(np.uint8), form="bytes"),
}


def _whole_number(value: object, least: int, what: str) -> int:
    if not isinstance(value, int | np.integer) or not least <= value < MOST_BYTES:
        raise ArgumentError(
            f"{what} must be an integer of at least {least} and below 2**47, but got {value!r}."
        )
    return int(value)


def _check_depth(depth: int) -> None:
    if depth > DEEPEST_NESTING:
        raise ArgumentError(
            f"a type may be nested {DEEPEST_NESTING} levels deep, and this one is deeper. Link "
            "dataclasses through cuferry.Ref, which has no such limit."
        )


def _check_size(layout: Layout) -> None:
    if layout.size >= MOST_BYTES:
        raise ArgumentError(
            f"one `{layout.name}` would take {layout.size:,} bytes, and the limit is 2**47."
        )


@dataclasses.dataclass(frozen=True, init=False)
class Shape:
    """In `Annotated[NDArray[T] or list[T], Shape(2, 3)]`: the fixed array `T[2][3]`.

    An extent of None may be any, and makes it a `cf::ndspan`.
    """

    extents: tuple[int | None, ...]

    def __init__(self, extent: int | None, *more: int | None) -> None:
        what = "each extent of a Shape that is not None"
        extents = tuple(n if n is None else _whole_number(n, 1, what) for n in (extent, *more))
        object.__setattr__(self, "extents", extents)


@dataclasses.dataclass(frozen=True)
class Capacity:
    """In `Annotated[NDArray[T] or list[T], Capacity(n)]`: a `cf::vector<T>` with room for `n`."""

    default: int = 0

    def __post_init__(self) -> None:
        _whole_number(self.default, 0, "a Capacity")


def layout_of(annotation: object, known: Iterable[type] = ()) -> Layout:
    """`known` offers classes that string annotations may name but their module does not hold."""
    if isinstance(annotation, type):  # the usual case, and the cheapest test
        return _translate(annotation, tuple(known))[0]
    if isinstance(annotation, Layout):
        return annotation
    if isinstance(annotation, np.dtype) and REMEMBERED in (annotation.metadata or ()):
        return typing.cast(Layout, typing.cast(Any, annotation.metadata)[REMEMBERED])
    if isinstance(annotation, str) and annotation not in np.sctypeDict:  # such as "f4"
        with contextlib.suppress(TypeError, ValueError, SyntaxError):
            annotation = np.dtype(annotation)
    known = tuple(known)
    try:
        hash(annotation)
    except TypeError:  # as another library's item in an Annotated may make it
        if get_origin(annotation):
            return _translate.__wrapped__(annotation, known)[0]
        raise ArgumentError(f"a dtype must be a type, but got {annotation!r}.") from None
    layout, has_variants = _translate(annotation, known)
    return _translate(annotation, known, repr(annotation))[0] if has_variants else layout


@functools.lru_cache(maxsize=512, typed=True)
def _translate(
    annotation: object, known: tuple[type, ...], spelling: str = ""
) -> tuple[Layout, bool]:
    """Also whether it has variants. `spelling` tells `A | B` from `B | A`, which compare equal."""
    translator = _Translator(known)
    layout = translator.translate(annotation)
    translator.finish()
    return layout, translator.has_variants


class _Translator:
    """Structs are first made empty and filled in later, since they may refer to each other."""

    def __init__(self, known: Iterable[type]) -> None:
        self.names: dict[str, object] = {cls.__name__: cls for cls in known}
        self.structs: dict[type, Struct] = {}
        self.unread: list[type] = []
        self.unnamed: list[Struct] = []  # tuples, and the entries of maps
        self.depth, self.has_variants = 0, False
        self.owner: type | None = None  # the class whose fields are being read

    def finish(self) -> None:
        while self.unread:
            cls = self.owner = self.unread.pop()
            self.structs[cls].fields = self._fields(cls)
        for struct in (*self.structs.values(), *self.unnamed):
            arrange(struct)

    def translate(self, annotation: Any) -> Layout:
        _check_depth(self.depth)
        self.depth += 1
        layout = self._read(hints.unwrapped(annotation))
        self.depth -= 1
        return layout

    def _read(self, annotation: Any) -> Layout:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            return functools.reduce(_qualify, arguments[1:], self.translate(arguments[0]))
        if origin in (typing.Union, types.UnionType, typing.Literal):
            named = list(hints.alternatives(annotation))
            distinct = [each for i, each in enumerate(named) if each not in named[:i]]
            layout = self._one_of([each for each in distinct if each is not type(None)] or [None])
            return _or_none(layout) if type(None) in distinct else layout
        if origin is np.ndarray and len(arguments) == 2 and get_args(arguments[1]):
            return self._numpy_array(get_args(arguments[1])[0])
        elif origin is NDArray and arguments:  # an alias from NumPy 2.5 on
            return self._numpy_array(arguments[0])
        elif origin in _SEQUENCES and arguments:
            return Span(self.translate(arguments[0]), form="list")
        elif origin in _MAPPINGS and len(arguments) == 2:
            return self._map(origin, *map(self.translate, arguments))
        elif origin is collections.Counter and len(arguments) == 1:
            return self._map(origin, self.translate(arguments[0]), _BUILT_IN[int])
        elif annotation is typing.Self and self.owner:
            return self.structs[self.owner]
        elif origin is tuple and arguments:
            return self._tuple(arguments)
        elif isinstance(annotation, type):
            if found := self._class(annotation):
                return found
        elif isinstance(annotation, np.dtype):
            return _from_dtype(annotation, "Row")
        elif isinstance(annotation, str) and annotation in np.sctypeDict:
            return scalar_of(annotation)
        raise ArgumentError(hints.why_refused(annotation))

    def _one_of(self, annotations: list[Any]) -> Layout:
        if len(annotations) == 1:
            return self.translate(annotations[0])
        if len(annotations) > MOST_ALTERNATIVES:
            raise ArgumentError(
                f"a variant may have {MOST_ALTERNATIVES} alternatives, not {len(annotations)}."
            )
        self.has_variants = True
        return Variant(tuple(map(self.translate, annotations)))

    def _map(self, cls: Any, key: Layout, value: Layout) -> Span:
        if not templates.is_key(key):
            raise ArgumentError(
                f"the keys of a dict must be integers or str, not `{key.name}`. Use a list of "
                "tuples."
            )
        self.unnamed.append(templates.map_entry(key, value))
        return templates.map_of(
            self.unnamed[-1], cls.__name__ if cls.__module__ == "collections" else ""
        )

    def _tuple(self, annotations: tuple[Any, ...]) -> Layout:
        if annotations[1:] == (...,):
            return Span(self.translate(annotations[0]), form="list", logical=("tuple",))
        if len(annotations) > LONGEST_TUPLE:
            raise ArgumentError(
                f"a tuple may have {LONGEST_TUPLE} items, not {len(annotations)}. Use a dataclass, "
                "or cuferry.Shape."
            )
        struct = templates.tuple_of(list(map(self.translate, annotations)))
        self.unnamed.append(struct)
        return struct

    def _numpy_array(self, element: object) -> Span:
        layout = self.translate(element)
        if not isinstance(leaves(layout)[0], Scalar):
            raise ArgumentError(f"an NDArray holds numbers. Use list[{layout.name}].")
        return Span(layout)

    def _class(self, cls: type) -> Layout | None:
        if own := getattr(cls, "__cuferry_layout__", None):
            return typing.cast(Layout, own)
        if cls in _BUILT_IN:
            return _BUILT_IN[cls]
        if issubclass(cls, np.generic):
            return None if cls.__name__.endswith(_ABSTRACT_NUMPY) else scalar_of(cls)
        if issubclass(cls, enum.Enum):
            return _enum(cls)
        if not is_struct_class(cls):
            return None
        if cls not in self.structs:
            if cls.__name__.endswith("]"):  # as pydantic names them
                raise ArgumentError(f"`{cls.__name__}` has no C form. {hints.GENERIC}")
            check_identifier(cls.__name__, f"the class {cls.__name__}")
            _check_bases(cls)
            self.structs[cls] = Struct(cls.__name__, python_class=cls)
            self.names.setdefault(cls.__name__, cls)
            self.unread.append(cls)
        return self.structs[cls]

    def _fields(self, cls: Any) -> list[Field]:
        scope = (
            self.names | hints.defining_locals(cls) | {c.__name__: c for c in reversed(cls.__mro__)}
        )
        scope |= {name: inner for name, inner in vars(cls).items() if inspect.isclass(inner)}
        fields = []
        for name in field_names(cls) or ():
            check_identifier(name, f"the field {cls.__name__}.{name}")
            try:
                hint = hints.of_field(cls, name, scope)
                fields.append(Field(name, self.translate(hint), 0, literals=hints.literals(hint)))
            except ArgumentError as error:
                raise ArgumentError(f"{cls.__name__}.{name}: {error}") from None
        return fields


def _check_bases(cls: type) -> None:
    """Download makes instances without `__new__`, which would leave a built-in base unmade."""
    for base in () if is_typed_dict(cls) else cls.__mro__[:-1]:
        is_native = isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)
        if is_native and not (base is tuple and hasattr(cls, "_fields")):
            raise ArgumentError(
                f"{cls.__name__} extends `{base.__name__}`, whose contents have no C form. Give "
                "it a field for them instead."
            )


_ABSTRACT_NUMPY = ("generic", "number", "integer", "inexact", "floating", "flexible", "character")


def _or_none(layout: Layout) -> Layout:
    if isinstance(layout, Struct) and not templates.template_of(layout):
        return Pointer(layout, single=True)
    return layout if isinstance(layout, Pointer | Optional) else Optional(layout)


def _qualify(layout: Layout, mark: object) -> Layout:
    """Applies one item of an `Annotated`. Other libraries' items are ignored."""
    if mark is _REFERENCE:
        if not isinstance(layout, Struct) or templates.template_of(layout):
            raise ArgumentError(f"cuferry.Ref takes a dataclass, not `{layout.name}`.")
        return Pointer(layout, single=True)
    if not isinstance(mark, Shape | Capacity):
        return layout
    if isinstance(layout, Optional):
        return Optional(_qualify(layout.value, mark))
    if not isinstance(layout, Span) or layout.growable or templates.is_map(layout):
        raise ArgumentError(f"{mark} applies to NDArray[T] or list[T], not to `{layout.name}`.")
    if isinstance(mark, Capacity):
        return dataclasses.replace(layout, growable=True, default_capacity=int(mark.default))
    element, form = layout.element, layout.form
    if len(mark.extents) + len(leaves(element)[1]) > MOST_AXES:
        raise ArgumentError(f"a fixed array may have {MOST_AXES} axes, and this one has more.")
    if None in mark.extents:
        if form != "array" and (form != "list" or isinstance(element, Scalar)):
            raise ArgumentError(f"{mark} gives back an array of numbers. Apply it to NDArray[T].")
        return templates.ndspan(element, mark.extents)
    for extent in filter(None, reversed(mark.extents)):
        element = FixedArray(element, extent, form)
        form = "array" if form == "array" else "list"
    _check_size(element)
    return element


def _enum(cls: Any) -> Enum:
    check_identifier(cls.__name__, f"the enum {cls.__name__}")
    named = cls.__members__
    if issubclass(cls, int):
        members = tuple((name, int(member)) for name, member in named.items())
    elif all(isinstance(member.value, int | np.integer) for member in named.values()):
        members = tuple((name, int(member.value)) for name, member in named.items())
    else:
        order = {member.name: number for number, member in enumerate(cls)}
        members = tuple((name, order[member.name]) for name, member in named.items())
    for name, _ in members:
        check_identifier(name, f"the member {cls.__name__}.{name}")
    for dtype in (np.int32, np.int64, np.uint64):
        if all(np.iinfo(dtype).min <= value <= np.iinfo(dtype).max for _, value in members):
            return Enum(cls.__name__, scalar_of(dtype), members, cls)
    raise ArgumentError(f"the values of {cls.__name__} do not fit in 64 bits.")


def _from_dtype(dtype: np.dtype[Any], name: str, depth: int = 0) -> Layout:
    _check_depth(depth)
    if dtype.subdtype:
        base, shape = dtype.subdtype
        return _qualify(Span(_from_dtype(base, name, depth + 1)), Shape(*shape))
    if dtype.names:
        fields = [Field(n, _from_dtype(dtype[n], f"{name}_{n}", depth + 1), 0) for n in dtype.names]
        return arrange(Struct(name, fields=fields))
    if dtype.kind == "S":
        return FixedArray(CHAR, dtype.itemsize, "str")
    return _BUILT_IN[str] if dtype.kind in "UT" else scalar_of(dtype)


def arrange(struct: Struct, enclosing: tuple[Struct, ...] = ()) -> Struct:
    """Gives a new struct's fields the offsets that a C compiler would."""
    if struct.size:
        return struct
    if struct in enclosing:
        raise ArgumentError(
            f"{struct.name} contains itself. Refer to it as `{struct.name} | None`, "
            f"cuferry.Ref[{struct.name}] or list[{struct.name}]."
        )
    _check_depth(len(enclosing))
    end = 0
    for index, field in enumerate(struct.fields):
        for inner in embedded_structs(field.layout):
            arrange(inner, (*enclosing, struct))
        offset = round_up(end, field.layout.alignment)
        struct.fields[index] = dataclasses.replace(field, offset=offset)
        struct.alignment = max(struct.alignment, field.layout.alignment)
        end = offset + field.layout.size
    struct.size = max(1, round_up(end, struct.alignment))
    _check_size(struct)
    return struct


def embedded_structs(layout: Layout) -> list[Struct]:
    """The outermost structs that a member of this type holds by value."""
    while isinstance(layout, FixedArray | Optional):
        layout = layout.element if isinstance(layout, FixedArray) else layout.value
    if isinstance(layout, Variant):
        return [struct for each in layout.alternatives for struct in embedded_structs(each)]
    return [layout] if isinstance(layout, Struct) else []
