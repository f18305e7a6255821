"""Python classes for the structs and enums that C++ declares."""

from __future__ import annotations

import copyreg
import dataclasses
import enum
import functools
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Annotated, Any, assert_never, cast, get_args

import numpy as np

from cuferry._schema import stored, vectors
from cuferry._schema.annotations import REMEMBERED, layout_of
from cuferry._schema.layouts import (
    Enum,
    FixedArray,
    Layout,
    Opaque,
    Optional,
    Pointer,
    Scalar,
    Span,
    Struct,
    Variant,
    is_function_pointer,
)
from cuferry._schema.lengths import counter_names
from cuferry._schema.names import attribute_name
from cuferry._schema.scalars import dtype_of, leaves
from cuferry._schema.templates import is_map, template_of
from cuferry._schema.traversal import difference

_making = threading.RLock()  # so that one type never gets two classes
_enum_classes: weakref.WeakValueDictionary[Enum, type] = weakref.WeakValueDictionary()


class _StructClass(type):
    """Structs match by name and layout, so those of another module or of a pickle are instances."""

    def __instancecheck__(cls, instance: object) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        """C++ bases are not Python bases, since a class with slots can have only one."""
        ours = vars(cls).get("__cuferry_layout__")
        if ours is None or not isinstance(subclass, _StructClass):
            return super().__subclasscheck__(subclass)
        if (other := getattr(subclass, "__cuferry_layout__", None)) is None:
            return False
        if not other.tables and ours.name in other.bases:  # only their names are known
            return True
        lineage = [other, *(ancestor.struct for ancestor in other.ancestors)]
        return any(not difference(ours, struct) for struct in lineage)


class _Struct(metaclass=_StructClass):
    __slots__ = ()

    def __reduce_ex__(self, protocol: Any) -> Any:
        if (layout := vars(type(self)).get("__cuferry_layout__")) is None:  # the user's subclass
            return super().__reduce_ex__(max(protocol, 2))
        # The fields are set afterwards, since they may lead back to the instance.
        return stored.restore, (stored.VERSION, "instance", layout), self.__getstate__()


class _EnumClass(enum.EnumType):
    pass


class _Enum(enum.IntEnum, metaclass=_EnumClass):
    def __reduce_ex__(self, protocol: Any) -> Any:
        return stored.restore, (stored.VERSION, "instance", layout_of(type(self)), int(self))


def class_of(layout: Struct | Enum) -> type:
    with _making:
        if isinstance(layout, Enum):
            return layout.python_class or _enum_classes.get(layout) or _enum_class(layout)
        if layout.python_class is None:
            layout.python_class = _dataclass(layout)
        return layout.python_class


def dtype_for(layout: Layout) -> Any:
    """What `Array.dtype` shows: something that `dtype=` accepts and that gives `layout` again."""
    if isinstance(layout, Scalar) and not layout.logical:
        plain = dtype_of(layout)
        # Equal to the plain dtype, and yet it knows the unit of a time.
        return np.dtype(plain, metadata={REMEMBERED: layout}) if layout.arrow_type else plain
    if isinstance(layout, Struct | Enum) and not template_of(layout):
        return class_of(layout)
    if isinstance(layout, FixedArray):
        return getattr(vectors, layout.vector_name, layout)
    for annotation in (str, bytes):
        if layout == layout_of(annotation):
            return annotation
    return layout


def _enum_class(layout: Enum) -> type:
    members = [(attribute_name(name), value) for name, value in layout.members]
    make: Any = _Enum
    cls = make(layout.name, members, module="cuferry")
    cls.__cuferry_layout__, _enum_classes[layout] = layout, cls
    return cast(type, cls)


def _dataclass(struct: Struct) -> type:
    unset = counter_names(struct) | {field.name for field in struct.fields if field.in_union}
    fields = []
    for field in struct.fields:
        blank = _blank(field.layout) if field.name not in unset else type(None)
        immutable = blank in (type(None), int, float, complex, bool, str)
        default = (
            dataclasses.field(default=blank())
            if immutable
            else dataclasses.field(default_factory=blank)
        )
        fields.append((attribute_name(field.name), Annotated[Any, field.layout.name], default))
    namespace = {"__cuferry_layout__": struct, "__eq__": _equal, "__hash__": None}
    cls = dataclasses.make_dataclass(
        attribute_name(struct.name),
        fields,
        bases=(_Struct,),
        namespace=namespace,
        slots=True,
        weakref_slot=True,
    )
    cls.__name__ = cls.__qualname__ = struct.name
    cls.__module__ = "cuferry"
    return cls


def _blank(layout: Layout) -> Callable[[], object]:
    """Makes the value that a field has when it is omitted."""
    leaf, shape = leaves(layout)
    match layout:
        case Scalar() if is_function_pointer(layout):
            return type(None)
        case FixedArray() if is_function_pointer(leaf):
            return lambda: np.full(shape, None).tolist()
        case Scalar():
            kinds = {"bool": bool, "float": float, "bfloat": float, "complex": complex}
            return kinds.get(layout.kind, int)
        case Enum():
            zero = next((name for name, value in layout.members if value == 0), None)
            if zero is None:
                return int
            named = cast(Any, class_of(layout)).__members__
            return functools.partial(named.get, zero if zero in named else attribute_name(zero))
        case Variant():
            return _blank(layout.alternatives[0])
        case Struct() if template_of(layout) == "ndspan":
            return list
        case Struct() if template_of(layout):
            items = [_blank(field.layout) for field in layout.fields]
            return lambda: tuple(item() for item in items)
        case Struct():
            return lambda: class_of(layout)()  # made on demand, so that nesting needs no stack
        case FixedArray(form="str") | Span(form="str"):
            return str
        case FixedArray(logical=("decimal" | "integer", *_)):
            return int
        case FixedArray() if isinstance(leaf, Scalar) and leaf.kind != "char":
            return functools.partial(np.zeros, shape, dtype_of(leaf))
        case FixedArray():
            element = _blank(layout.element)
            return lambda: [element() for _ in range(layout.count)]
        case Span():
            return dict if is_map(layout) else list
        case Pointer() | Optional() | Opaque():
            return type(None)
    assert_never(layout)


def _equal(self: Any, other: Any) -> Any:
    """Unlike a dataclass's own `==`, this one can compare fields that are arrays."""
    if not (isinstance(other, type(self)) and isinstance(self, type(other))):
        return NotImplemented
    return all(
        same_value(getattr(self, f.name), getattr(other, f.name)) for f in dataclasses.fields(self)
    )


def same_value(a: Any, b: Any) -> bool:
    """`a == b`, also for containers that hold arrays."""
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    if any(isinstance(a, kind) and isinstance(b, kind) for kind in (list, tuple)):
        return len(a) == len(b) and all(map(same_value, a, b))
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(same_value(item, b[key]) for key, item in a.items())
    return a is b or bool(a == b)


def _reduce_class(cls: Any) -> Any:
    """A generated class has no name to be found by, so its layout is stored."""
    if (layout := vars(cls).get("__cuferry_layout__")) is None:
        return cls.__qualname__
    return stored.reduction("class", stored.Record({}, [layout]))


def _reduce_layout(layout: Layout) -> Any:
    return stored.reduction("type", stored.Record({}, [layout]))


def _open_instance(layout: Struct | Enum, *value: int) -> object:
    cls = class_of(layout)
    return cls(*value) if isinstance(layout, Enum) else object.__new__(cls)


stored.OPENERS["instance"] = _open_instance
stored.opens("class")(lambda record: class_of(cast(Struct | Enum, record.types[0])))
stored.opens("type")(lambda record: record.types[0])
copyreg.pickle(_StructClass, _reduce_class)
copyreg.pickle(_EnumClass, _reduce_class)
for _layout_class in get_args(Layout):
    copyreg.pickle(_layout_class, _reduce_layout)
