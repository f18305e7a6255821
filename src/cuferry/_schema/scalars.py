"""The correspondence between C layouts and NumPy dtypes."""

from __future__ import annotations

from typing import Any, assert_never

import numpy as np

from cuferry._errors import ArgumentError, DataError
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
)

CHAR = Scalar("char", "char", 1)
BFLOAT16 = Scalar("__nv_bfloat16", "bfloat", 2)

# 64-bit integers are `long long` because CUDA's atomics are declared for that spelling.
_SCALARS: dict[np.dtype[Any], Scalar] = {
    np.dtype(np.bool_): Scalar("bool", "bool", 1),
    np.dtype(np.int8): Scalar("signed char", "int", 1),
    np.dtype(np.int16): Scalar("short", "int", 2),
    np.dtype(np.int32): Scalar("int", "int", 4),
    np.dtype(np.int64): Scalar("long long", "int", 8),
    np.dtype(np.uint8): Scalar("unsigned char", "uint", 1),
    np.dtype(np.uint16): Scalar("unsigned short", "uint", 2),
    np.dtype(np.uint32): Scalar("unsigned int", "uint", 4),
    np.dtype(np.uint64): Scalar("unsigned long long", "uint", 8),
    np.dtype(np.float16): Scalar("__half", "float", 2),
    np.dtype(np.float32): Scalar("float", "float", 4),
    np.dtype(np.float64): Scalar("double", "float", 8),
    np.dtype(np.complex64): Scalar("cuda::std::complex<float>", "complex", 8),
    np.dtype(np.complex128): Scalar("cuda::std::complex<double>", "complex", 16),
}
_DTYPES = {(scalar.kind, scalar.size): dtype for dtype, scalar in _SCALARS.items()}
_DTYPES["char", 1] = np.dtype(np.int8)


def scalar_of(dtype: Any) -> Scalar:
    dtype = np.dtype(dtype)
    if scalar := _SCALARS.get(dtype if dtype.isnative else dtype.newbyteorder()):
        return scalar
    if dtype.name == "bfloat16":
        return BFLOAT16
    if dtype.type in (np.longdouble, np.clongdouble):
        raise ArgumentError("a GPU has no `long double`. Use float64 (`double`).")
    raise ArgumentError(f"NumPy's {dtype} has no C form. Give a `dtype`, or convert the array.")


def verbatim_scalar(array: object) -> Scalar | None:
    """The type of the elements, if this is a NumPy array that can be copied byte for byte."""
    if type(array) is not np.ndarray or not array.flags.c_contiguous or not array.size:
        return None
    dtype = array.dtype  # a bool's byte may hold other values than 0 and 1
    return None if dtype.kind == "b" or dtype.metadata else _SCALARS.get(dtype)


def is_stored_as(layout: Layout, scalar: Scalar) -> bool:
    return layout is scalar or (
        type(layout) is Scalar
        and (layout.kind, layout.size, layout.logical) == (scalar.kind, scalar.size, ())
    )


def dtype_of(scalar: Scalar | Enum) -> np.dtype[Any]:
    if isinstance(scalar, Enum):
        scalar = scalar.base
    if scalar.kind == "bfloat":
        import ml_dtypes  # slow to load

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return _DTYPES[scalar.kind, scalar.size]


def leaves(layout: Layout) -> tuple[Layout, tuple[int, ...]]:
    """What a fixed array or vector type is made of, and its shape: `float3[2]` has (2, 3)."""
    shape: tuple[int, ...] = ()
    while isinstance(layout, FixedArray) and not layout.logical:
        shape += (layout.count,)
        layout = layout.element
    return layout, shape


def record_dtype(layout: Layout, member: str = "") -> np.dtype[Any]:
    """A NumPy dtype with the same bytes as `layout`, which must hold no pointers."""
    match layout:
        case Scalar() | Enum():
            return dtype_of(layout)
        case FixedArray(form="str"):
            return np.dtype(f"S{layout.count}")
        case FixedArray():
            inner = record_dtype(layout.element, member)
            return np.dtype((inner.base, (layout.count, *inner.shape)))
        case Optional():
            members = [("value", record_dtype(layout.value, member), 0)]
            members.append(("has_value", np.dtype(np.bool_), layout.value.size))
        case Variant():
            held = enumerate(layout.alternatives)
            members = [(f"_{index}", record_dtype(each, member), 0) for index, each in held]
            members.append(("index", np.dtype(np.uint8), layout.index_offset))
        case Struct(refusal=""):
            for field in layout.fields:
                if field.bit_width:
                    raise DataError(
                        f"NumPy has no form for the bit-field {layout.name}.{field.name}. "
                        "Use download()."
                    )
            members = [
                (f.name, record_dtype(f.layout, f"{layout.name}.{f.name}: "), f.offset)
                for f in layout.fields
            ]
        case Struct() | Pointer() | Span() | Opaque():
            raise DataError(
                f"{member}a NumPy record cannot hold `{layout.name}`. Use download(), or take "
                'the columns that you need: array["field"].to_numpy().'
            )
        case _:
            assert_never(layout)
    return np.dtype(
        {
            "names": [name for name, _, _ in members],
            "formats": [dtype for _, dtype, _ in members],
            "offsets": [offset for _, _, offset in members],
            "itemsize": layout.size,
        }
    )
