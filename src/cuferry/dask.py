"""Runs a function over a Parquet data set on a Dask cluster, on each worker's own device."""

from __future__ import annotations

import os
import pickle
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cuferry._data.array import Array
from cuferry._data.creation import upload
from cuferry._data.image import opening_on_default_device
from cuferry._data.selection import as_integer
from cuferry._data.vector import Vector
from cuferry._errors import ArgumentError, DataError, UnknownNameError, suggest
from cuferry._packing.plan.errors import describe
from cuferry._schema.annotations import layout_of
from cuferry._schema.classes import dtype_for
from cuferry._schema.layouts import Layout

try:
    import cloudpickle
    import distributed
    import pyarrow as pa
    import pyarrow.dataset
    import pyarrow.parquet
    from dask.sizeof import sizeof
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"cuferry.dask needs {error.name}: install it with `pip install 'cuferry[dask]'`.",
        name=error.name,
    ) from None

from cuferry._data.arrow.schema import layout_for_schema

__all__ = ["dtype_of", "map_partitions"]

_PathLike = str | os.PathLike[str]

# Without this, Dask goes by `sys.getsizeof`, which adds the object's header.
sizeof.register((Array, Vector), lambda data: data.__sizeof__())


class _Job(NamedTuple):
    function: Callable[[Array], Array | Vector]
    layout: Layout
    schema: Any


class _Partition(NamedTuple):
    file: Any  # a fragment of the data set
    row_groups: list[int]


def dtype_of(parquet_path: _PathLike, *, columns: Sequence[str] | None = None) -> Any:
    """The row type that `map_partitions` uses when given none, for `Module(types=[...])`."""
    return dtype_for(layout_for_schema(_open(parquet_path, columns)[1]))


def map_partitions(
    client: Any,
    function: Callable[[Array], Array | Vector],
    parquet_path: _PathLike,
    output_path: _PathLike,
    dtype: Any = None,
    *,
    columns: Sequence[str] | None = None,
    partition_bytes: int = 128 << 20,
    progress: bool = True,
) -> list[Path]:
    """Uploads each partition of a Parquet file or directory, and writes what `function` returns.

    A partition is as many of one file's row groups as fit in `partition_bytes`, and at least one.
    `output_path` is a new or empty directory. Its files, which are returned in the input's order,
    each appear whole; after an error none remains. The workers must see both paths. Modules and
    arrays that `function` uses are sent to each worker's default device. It may run more than
    once for a partition if a worker dies.
    """
    if not isinstance(client, distributed.Client) or not callable(function):
        raise ArgumentError(
            "map_partitions takes a distributed.Client and then a function, but got "
            f"{describe(client)} and {describe(function)}."
        )
    if (as_integer(partition_bytes) or 0) < 1:
        raise ArgumentError(f"partition_bytes is a count of bytes, but got {partition_bytes!r}.")
    output = Path(_one_path(output_path, "output_path")).absolute()
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise ArgumentError(
            f"{output} already holds data, which would be mixed with the results. Give a new or "
            "empty directory."
        )
    files, schema = _open(parquet_path, columns)
    layout = layout_for_schema(schema) if dtype is None else layout_of(dtype)
    job = _pickled(_Job(function, layout, schema))
    partitions = [part for file in files for part in _split(file, partition_bytes)]
    partitions = partitions or [_Partition(files[0], [])]  # so that the output has a schema
    digits = max(5, len(str(len(partitions))))
    targets = [output / f"part-{number:0{digits}}.parquet" for number in range(len(partitions))]

    scratch = output / f".partial-{uuid.uuid4().hex}"  # which Parquet's readers ignore
    scratch.mkdir(parents=True)
    futures: list[Any] = []
    succeeded = False
    try:
        futures = client.map(
            _process, partitions, targets, job=job, scratch=scratch, key="cuferry", pure=False
        )
        if progress:
            distributed.progress(futures, notebook=False)
        client.gather(futures)
        succeeded = True
    finally:
        # Once it has another name, no task that is still running can publish a file.
        shutil.rmtree(scratch.rename(scratch.with_suffix(".ended")), ignore_errors=True)
        for target in () if succeeded else targets:
            target.unlink(missing_ok=True)
        if client.status == "running":
            client.cancel(futures)
            client.run(_forget, scratch, on_error="ignore")
    return targets


def _one_path(path: object, name: str) -> str:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"{name} is one path, but got {describe(path)}.")
    return os.fsdecode(path)


def _pickled(job: _Job) -> bytes:
    try:
        pickled: bytes = cloudpickle.dumps(job)
    except (TypeError, pickle.PicklingError) as error:
        raise ArgumentError(
            f"the function uses something that cannot be sent to the workers ({error}). Make "
            "streams and open files inside it, and reach a kernel through its Module."
        ) from error
    return pickled


def _open(path: _PathLike, columns: Sequence[str] | None) -> tuple[list[Any], Any]:
    """The files of a data set, and the schema that all of them are read as."""
    path = os.path.abspath(_one_path(path, "parquet_path"))
    try:
        dataset = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
        files = list(dataset.get_fragments())
        schemas = [file.physical_schema for file in files]
        schema = pa.unify_schemas([dataset.schema, *schemas], promote_options="permissive")
    except FileNotFoundError:
        files = []
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path} cannot be read as one Parquet data set: {error}") from None
    if not files:
        raise ArgumentError(f"{path} is neither a Parquet file nor a directory that holds one.")
    everywhere = set.intersection(*(set(own.names) for own in schemas))
    names = schema.names if columns is None else [columns] if isinstance(columns, str) else columns
    fields = []
    for name in names:
        if name not in schema.names:
            raise UnknownNameError(f"{path} has no column `{name}`. {suggest(name, schema.names)}")
        field = schema.field(name)
        fields.append(field if name in everywhere else field.with_nullable(True))
    if not fields:
        raise ArgumentError(f"no column of {path} is chosen. Omit columns= to read them all.")
    return files, pa.schema(fields, schema.metadata if columns is None else None)


def _split(file: Any, most_bytes: int) -> Iterator[_Partition]:
    chosen: list[int] = []
    total = 0
    for group in file.row_groups:
        if chosen and total + group.total_byte_size > most_bytes:
            yield _Partition(file, chosen)
            chosen, total = [], 0
        if group.num_rows:
            chosen.append(group.id)
            total += group.total_byte_size
    if chosen:
        yield _Partition(file, chosen)


# The rest runs in the workers. Each holds one partition at a time, however many threads it has.

_one_at_a_time = threading.Lock()
_jobs: dict[Path, _Job] = {}  # by scratch directory; opening one may compile a module


def _process(partition: _Partition, target: Path, job: bytes, scratch: Path) -> None:
    with _one_at_a_time:
        if target.exists():  # a worker finished it, and died later
            return
        if not scratch.is_dir():
            raise ArgumentError(
                f"a worker cannot see this call's files in {target.parent}. Unless an earlier "
                "error ended it, give paths on a file system that the client and all workers share."
            )
        try:
            if (opened := _jobs.get(scratch)) is None:
                with opening_on_default_device():
                    opened = _jobs[scratch] = pickle.loads(job)
            _write(_transform(partition, opened), target, scratch)
        except Exception as error:
            error.add_note(f"In the row groups {partition.row_groups} of {partition.file.path}.")
            raise
        finally:
            if not scratch.is_dir():  # the call ended meanwhile
                _forget(scratch)


def _transform(partition: _Partition, job: _Job) -> Any:
    part = partition.file.subset(row_group_ids=partition.row_groups)
    result = job.function(upload(part.to_table(schema=job.schema), job.layout))
    if not isinstance(result, Array | Vector):
        raise ArgumentError(
            f"the function must return a cuferry.Array or Vector, but gave {describe(result)}."
        )
    rows = (result[:] if isinstance(result, Vector) else result).to_arrow()
    return rows if isinstance(rows, pa.Table) else pa.table({"value": rows})


def _write(table: Any, target: Path, scratch: Path) -> None:
    partial = scratch / uuid.uuid4().hex
    with partial.open("wb") as file:
        pyarrow.parquet.write_table(table, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(target)


def _forget(scratch: Path) -> None:
    _jobs.pop(scratch, None)
