"""Takes Arrow data from any library, by the protocols that it offers."""

from __future__ import annotations

import contextlib
import ctypes
import json
import sys
from types import SimpleNamespace
from typing import Any, TypeAlias

import pyarrow as pa

from cuferry._packing.inputs.libraries import is_a

Metadata: TypeAlias = dict[bytes, bytes] | None

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_GetSchema = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_SCHEMA_BYTES = 72  # of an ArrowSchema


def import_chunks(value: Any) -> tuple[Any, Metadata]:
    """A pyarrow.ChunkedArray, with structs for the rows of a table, and that table's metadata."""
    if is_a(value, "awkward", "Array"):
        value = sys.modules["awkward"].to_arrow(value, extensionarray=False)
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return pa.chunked_array([value]) if isinstance(value, pa.Array) else value, None
    if isinstance(value, pa.RecordBatchReader) or hasattr(type(value), "columns"):
        table = value if isinstance(value, pa.Table) else pa.table(value)
        batches = [batch.to_struct_array() for batch in table.to_batches()]
        return pa.chunked_array(batches, pa.struct(table.schema)), table.schema.metadata
    # A stream first: what offers an array too may refuse that when it has several chunks.
    if hasattr(value, "__arrow_c_stream__"):
        stream = value.__arrow_c_stream__()
        field = _field_of_stream(stream)
        chunks = pa.chunked_array(SimpleNamespace(__arrow_c_stream__=lambda *_: stream))
    else:
        method = "__arrow_c_array__"
        method = method if hasattr(value, method) else "__arrow_c_device_array__"
        schema, array = getattr(value, method)()
        if method == "__arrow_c_device_array__":
            _require_host(array)
        field = pa.field(SimpleNamespace(__arrow_c_schema__=lambda: schema))
        capsules = field.__arrow_c_schema__(), array
        chunks = pa.chunked_array([pa.array(SimpleNamespace(**{method: lambda *_: capsules}))])
    is_table = field is not None and pa.types.is_struct(chunks.type)
    return chunks, field.metadata if is_table else None


def _field_of_stream(capsule: object) -> Any:
    """pyarrow reads a stream of any type only as its bare type. None if the stream has failed."""
    stream = _capsule_pointer(capsule, b"arrow_array_stream")
    get_schema, _, _, release = (ctypes.c_void_p * 4).from_address(stream)
    schema = ctypes.create_string_buffer(_SCHEMA_BYTES)
    if not (release and get_schema) or _GetSchema(get_schema)(stream, schema):
        return None
    return pa.Field._import_from_c(ctypes.addressof(schema))


def _require_host(capsule: object) -> None:
    array = _capsule_pointer(capsule, b"arrow_device_array")
    device_type = ctypes.c_int32.from_address(array + 88)  # after the ArrowArray and the device id
    if device_type.value != pa.DeviceAllocationType.CPU.value:
        raise ValueError(
            "its buffers are not in host memory. Copy it to the host, or give its device arrays "
            "as cuferry.Columns and cuferry.Ragged."
        )


def range_index(metadata: Metadata) -> tuple[str, range] | None:
    """The title and labels of a pandas index that Arrow keeps only in a table's metadata."""
    with contextlib.suppress(ValueError, LookupError, TypeError):  # anyone may write metadata
        (index,) = json.loads((metadata or {})[b"pandas"])["index_columns"]
        labels = range(index["start"], index["stop"], index["step"])
        return "__index_level_0__" if index["name"] is None else str(index["name"]), labels
    return None
