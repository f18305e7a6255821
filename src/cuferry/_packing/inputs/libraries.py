"""What other libraries' containers are, found without importing any of those libraries.

Most offer several protocols, and iterating them or taking `__array__` may lose keys, nulls or
digits with no error. This chooses the protocol that keeps everything.
"""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import ArgumentError
from cuferry._packing.inputs.columns import Column, Ragged
from cuferry._packing.plan.errors import BadValue, describe
from cuferry._schema.layouts import Layout, Pointer, Struct
from cuferry._schema.scalars import BFLOAT16, dtype_of

_PLAIN = frozenset({np.ndarray, list, tuple, dict, str, bytes, int, float, type(None), Ragged})
_EXTENSIONS = "pandas.api.extensions"
_ARROW_METHODS = ("__arrow_c_array__", "__arrow_c_stream__", "__arrow_c_device_array__")


def is_a(value: object, module: str, *classes: str) -> bool:
    library = sys.modules.get(module)
    return library is not None and any(isinstance(value, getattr(library, c, ())) for c in classes)


def adapted(value: Any, element: Layout | None = None) -> Any:
    """A sequence in a form whose usual protocols are exact. Anything else is returned as it is."""
    if type(value) in _PLAIN or isinstance(value, Column):
        return value
    if is_a(value, "torch", "Tensor"):
        return _rows_of_nested(value) if value.is_nested else value
    if is_a(value, "pandas", "Index", "Series") or is_a(value, _EXTENSIONS, "ExtensionArray"):
        return _pandas_column(value, element)
    if is_a(value, "polars", "Series", "DataFrame"):
        _refuse_polars_objects(value)
    elif is_a(value, "polars", "LazyFrame"):
        raise BadValue("a LazyFrame holds no data yet. Give its .collect().")
    elif is_a(value, "networkx", "Graph"):
        raise BadValue(
            "a NetworkX graph would give only its nodes' ids. Give its nodes as list(graph) and "
            "its edges as numpy.array(graph.edges), or each node's neighbours as "
            "[list(graph[node]) for node in graph]."
        )
    return value


def _rows_of_nested(tensor: Any) -> Any:
    is_jagged = tensor.layout == sys.modules["torch"].jagged
    if is_jagged and tensor.dim() == 2 and tensor.lengths() is None:
        return Ragged(tensor.detach().values(), tensor.offsets())
    return list(tensor.detach().unbind())


def _pandas_column(value: Any, element: Layout | None) -> Any:
    """A Series, which Arrow reads, wherever NumPy would lose nulls or units."""
    pandas = sys.modules["pandas"]
    if isinstance(value.dtype, pandas.SparseDtype):
        return np.asarray(value)
    element = element.target if isinstance(element, Pointer) else element
    takes_objects = isinstance(element, Struct) and not element.arrow_type  # by their attributes
    takes_nan = value.dtype.kind == "f" and getattr(element, "kind", "") == "float"
    if isinstance(value, pandas.Series) or takes_objects or takes_nan:
        return value
    if "codes" in getattr(getattr(element, "value", element), "logical", ()):
        return pandas.Series(value, copy=False)  # its categories would pass for codes
    dtype = getattr(value.dtype, "categories", value).dtype
    if isinstance(value.dtype, np.dtype) or type(value) is pandas.arrays.NumpyExtensionArray:
        is_exact = dtype.kind not in "Mm"
    else:
        is_exact = not value.isna().any() and (dtype.kind in "biuf" or dtype.type is str)
    return value if is_exact else pandas.Series(value, copy=False)


def _refuse_polars_objects(value: Any) -> None:
    polars = sys.modules["polars"]
    columns = [value] if isinstance(value, polars.Series) else value.get_columns()
    for column in columns:
        kinds = [column.dtype]
        for kind in kinds:
            if kind == polars.Object:
                raise BadValue(
                    f"the Polars column `{column.name}` has the type Object, which would give the "
                    "addresses of its objects. Give its .to_list(), or cast it."
                )
            kinds += [field.dtype for field in getattr(kind, "fields", ())]
            kinds += [kind.inner] if hasattr(kind, "inner") else []


def is_one_struct(value: object) -> bool:
    """These iterate over something other than elements: rows of a matrix, or names and values."""
    if is_a(value, "scipy.sparse", "spmatrix", "sparray"):
        return True
    model = getattr(sys.modules.get("pydantic.main"), "BaseModel", None)
    return model is not None and getattr(type(value), "__iter__", None) is model.__iter__


def labels_of(value: Any) -> Any:
    """The keys of a container that also has attributes which could hide them; else None."""
    if is_a(value, "pandas", "Series"):
        return value.index
    if is_a(value, "pandas", "DataFrame") or is_a(value, "polars", "DataFrame"):
        return value.columns
    return value.column_names if is_a(value, "pyarrow", "Table", "RecordBatch") else None


def is_missing(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def tensor_values(tensor: Any) -> NDArray[Any]:
    """Of a PyTorch tensor on the host."""
    try:
        if str(tensor.dtype) == "torch.bfloat16":  # which it will not give to NumPy
            bits = tensor.detach().view(sys.modules["torch"].int16)
            return np.asarray(bits).view(dtype_of(BFLOAT16))
        return np.asarray(tensor.detach().resolve_conj().resolve_neg())
    except (TypeError, RuntimeError) as error:
        raise BadValue(f"{describe(tensor)} cannot be read as an array: {error}") from None


def is_arrow(value: object) -> bool:
    cls = type(value)
    if cls in _PLAIN or isinstance(value, Column):
        return False
    if any(hasattr(cls, method) for method in _ARROW_METHODS):
        # A pandas column of plain numbers is a NumPy array, in which NaN is a number like others.
        return _numpy_kind(value) not in tuple("biufc") and not hasattr(
            value, "__cuda_array_interface__"
        )
    return is_a(value, "awkward", "Array")


def _numpy_kind(value: Any) -> str:
    dtype = value.dtype if hasattr(type(value), "dtype") else None
    return dtype.kind if isinstance(dtype, np.dtype) else ""


def is_backed_by_numpy(value: Any) -> bool:
    """Such a pandas column or frame has no nulls apart from its values."""
    dtypes = value.dtypes if is_a(value, "pandas", "DataFrame") else []
    return bool(_numpy_kind(value) or len(dtypes)) and all(
        isinstance(dtype, np.dtype) for dtype in dtypes
    )


def holds_python_objects(value: object) -> bool:
    """Such a pandas column is better walked than converted, where the type is known."""
    return _numpy_kind(value) == "O"


def require_pyarrow() -> ModuleType:
    try:
        return importlib.import_module("pyarrow")
    except ImportError:
        raise ArgumentError('Arrow data needs pyarrow: pip install "cuferry[arrow]".') from None
