"""Recognises other libraries' Arrow data, without loading pyarrow for anything else."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import Any

import numpy as np

from cuferry._errors import ArgumentError
from cuferry._packing.inputs.columns import Column


def is_arrow(value: object) -> bool:
    cls = type(value)
    if cls is np.ndarray or isinstance(value, Column):
        return False
    if hasattr(cls, "__arrow_c_array__") or hasattr(cls, "__arrow_c_stream__"):
        # A pandas column of plain numbers is a NumPy array, in which NaN is a number like others.
        return _numpy_kind(value) not in tuple("biufc") and not hasattr(
            value, "__cuda_array_interface__"
        )
    return is_awkward(value)


def _numpy_kind(value: Any) -> str:
    dtype = value.dtype if hasattr(type(value), "dtype") else None
    return dtype.kind if isinstance(dtype, np.dtype) else ""


def holds_python_objects(value: object) -> bool:
    """Such a pandas column is better walked than converted, where the type is known."""
    return _numpy_kind(value) == "O"


def is_awkward(value: object) -> bool:
    awkward = sys.modules.get("awkward")
    return awkward is not None and isinstance(value, awkward.Array)


def require_pyarrow() -> ModuleType:
    try:
        return importlib.import_module("pyarrow")
    except ImportError:
        raise ArgumentError('Arrow data needs pyarrow: pip install "cuferry[arrow]".') from None
