"""One upload: walks a value, lays its pools out in an arena, and offers the bytes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import ArgumentError, DataError, Error, OutOfMemoryError
from cuferry._host.source import Source
from cuferry._packing.columns.compiler import ColumnCompiler
from cuferry._packing.columns.context import Context
from cuferry._packing.inputs import containers
from cuferry._packing.inputs.columns import Blank
from cuferry._packing.inputs.device import DeviceValues
from cuferry._packing.inputs.libraries import adapted
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.errors import BadValue, Run, describe
from cuferry._packing.plan.node import Extent, Node
from cuferry._packing.plan.paths import namesakes, pointer_named
from cuferry._packing.storage.image import Image, split_place
from cuferry._packing.storage.program import ColumnProgram
from cuferry._packing.storage.regions import NO_SEQUENCES, Contents, Region, capacity_hint
from cuferry._schema.layouts import Layout
from cuferry._schema.limits import MOST_BYTES

UNLIMITED = 2**59  # entries of a capacity that is the same for every row
Write: TypeAlias = Callable[[Source, Callable[[], object]], None]  # and what it may do meanwhile


class Packer(Context):
    """Use in order: `add_rows` or `add_one`, then allocate for `image`, then `send`."""

    _contents: Contents | None = None

    def __init__(
        self,
        layout: Layout,
        device: DeviceValues,
        *,
        capacities: Any = None,
        default_capacities: bool = True,
        separate: bool = False,
        name: str = "",
        is_inferred: bool = False,
    ) -> None:
        """`name` starts the path in an error about a single value."""
        super().__init__(plan_for(layout), device, separate, is_inferred)
        self.name, self._is_rows = name, True
        self._raw_with_capacity: set[str] = set()  # pointers that cannot hold it themselves
        for node in self.plan.vectors if default_capacities else ():
            if node.layout.default_capacity:
                self._set_member_capacities(node, node.layout.default_capacity)
        if capacities is not None:
            self._set_capacities(capacities)

    # Walking.

    def add_one(self, value: object) -> int:
        self._is_rows = False
        return self._walk([value])

    def add_rows(self, rows: object) -> int:
        if type(rows) is list:
            return self._walk(rows)
        self.classifier.guard(rows)
        try:
            is_on_device = (
                self.device.recognise(rows := adapted(rows, self.plan.root.layout)) is not None
            )
            sequence = rows if is_on_device else containers.as_sequence(self.plan.root, rows)
        except BadValue as bad:
            raise self.explained(bad) from None
        if sequence is None:
            name = self.plan.root.layout.name
            raise DataError(f"expected rows of `{name}`, but got {describe(rows)}.")
        return self._walk(sequence)

    def _walk(self, sequence: Any) -> int:
        walker = self.walker
        if self.plan.root.refusal and not isinstance(sequence, Blank):
            raise DataError(self.plan.root.refusal)
        try:
            count = walker.walk(sequence, self._compile)
        except BadValue as bad:
            raise self.explained(bad) from None
        except MemoryError as error:
            if isinstance(error, Error):
                raise
            nbytes = sum(pool.nbytes for pool in walker.pools)
            raise OutOfMemoryError(
                f"The host has no memory left to pack {nbytes:,} bytes. Upload the rows in parts."
            ) from error
        for node in self.listed_capacities:
            if spare := walker.capacities_left(node):
                raise DataError(f"capacities: {node.key} was given {spare} entries too many.")
        self.image = Image(walker.pools, walker.references, bool(self.plan.pointers))
        return count

    def _compile(self, program: ColumnProgram, columns: Any) -> None:
        ColumnCompiler(self, program).emit(program.element, 0, columns)

    def _set_capacities(self, capacities: Any) -> None:
        given: dict[Node, tuple[str, int | NDArray[np.int64]]] = {}
        for path, counts in as_paths(capacities).items():
            node = pointer_named(self.plan.root, path, "capacities")
            if node.extent not in (Extent.COUNTED, Extent.VECTOR):
                raise ArgumentError(
                    f"capacities: `{node.key}` cannot grow, since nothing would record its new "
                    "length. Make it a cf::vector, or give the pointer an entry in `lengths`."
                )
            try:
                each = self.counts(counts, f"capacities[{path!r}]")
            except BadValue as bad:
                raise self.explained(bad) from None
            first_path, first = given.setdefault(node, (path, each))
            if not np.array_equal(each, first):
                raise ArgumentError(
                    f"capacities: `{first_path}` and `{path}` are both {node.key}, which has one "
                    "setting wherever pointers lead to it. Give one of them, with the larger room."
                )
            nodes = namesakes(node, self.plan.nodes)
            if len(nodes) > 1 and not isinstance(each, int):
                raise ArgumentError(
                    f"capacities: several classes have `{path}`, so it takes one number for all."
                )
            for member in nodes:
                self._set_member_capacities(member, each)

    def _set_member_capacities(self, node: Node, capacities: int | NDArray[np.int64]) -> None:
        if isinstance(capacities, int):
            capacities = np.broadcast_to(np.int64(capacities), (UNLIMITED,))
        else:
            self.listed_capacities.append(node)
        if node.extent == Extent.COUNTED:
            self._raw_with_capacity.add(node.key)
        self.walker.set_capacities(node, capacities)

    def counts(self, given: Any, what: str) -> int | NDArray[np.int64]:
        """A number, or one for each row, from the host or the device."""
        one = isinstance(given, int | float | np.generic) or getattr(given, "shape", None) == ()
        counts = self.host_integers(given, what, flatten=True)
        if counts.size and not 0 <= counts.min() <= counts.max() < MOST_BYTES // counts.size:
            wrong = counts.min() if counts.min() < 0 else counts.max()
            if wrong < 0 or counts.sum(dtype=float) >= MOST_BYTES:
                raise BadValue(
                    f"{what}: {wrong} is {'negative' if wrong < 0 else 'far too large'}."
                )
        return int(counts[0]) if one else counts

    # The arena.

    def member_with_host_data(self) -> str:
        return next((pool.label for pool in self.walker.pools[1:] if pool.nbytes), "")

    def send(self, write: Write, address: int, rows_address: int = 0) -> Contents:
        """Has `write` put the image at `address`. The caller clears the pools that are blank.

        If the rows will be copied on to `rows_address`, references to them lead there.
        """
        image = self.image
        try:
            image.bind(address, rows_address or address)
            if image.nbytes:
                write(image, self._describe)
        except BadValue as bad:
            raise self.explained(bad) from None
        for index, column in enumerate(self.device_columns):
            self.device_columns[index] = column._replace(place=image.address_of(column.place))
        return self._contents or self._describe()

    def _describe(self) -> Contents:
        image = self.image
        tables = self.classifier.borrowed_sequences
        for pool in image.pools if self.plan.has_bare_pointers or self._raw_with_capacity else ():
            if pool.records_sequences:
                columns = slice(0, 3, 2) if pool.label in self._raw_with_capacity else slice(2)
                tables = [*tables, np.add(pool.recorded_sequences()[:, columns], (pool.address, 0))]
        sequences = np.concatenate(tables) if tables else NO_SEQUENCES
        hints = self.walker.hints().union(map(capacity_hint, self._raw_with_capacity))
        self._contents = Contents(image.regions(), sequences, frozenset(hints))
        return self._contents

    def separate_regions(self) -> list[Region]:
        """After `send`: the regions, with one for each sequence."""
        regions = self.image.regions()
        for pool, whole in zip(self.image.pools, list(regions), strict=False):
            if pool.records_sequences:
                regions.remove(whole)
                regions += [
                    whole._replace(address=whole.address + start, nbytes=room)
                    for start, _, room in pool.recorded_sequences().tolist()
                ]
        return regions

    # Errors.

    def explained(self, bad: BadValue) -> Error:
        return bad.error(lambda place: self._run_at(place, bad))

    def _run_at(self, place: int, bad: BadValue) -> Run | None:
        number, offset = split_place(place)
        element = self.walker.pools[number].element
        if number == 0:
            indexed = self._is_rows and not (bad.whole_column and place == bad.place)
            return Run(place - offset, element, element.size, indexed, 0, self.name)
        for origin in self.ragged_origins:
            if run := origin.run_at(place):
                return run
        if bad.sequence and place == bad.place:
            owner = self.image.owner_of(bad.sequence)
            return Run(bad.sequence, element, element.size, True, owner)
        return self.walker.run_at(place)


def as_paths(given: Any) -> Mapping[str, Any]:
    """`lengths=` or `capacities=` by member. A bare value is for rows that are sequences."""
    return given if isinstance(given, Mapping) else {"": given}
