import enum
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from cuferry._schema.layouts import Enum, Field, Length, Scalar
from cuferry._schema.logical.base import LogicalType

class Kind(enum.IntEnum):
    NUMBER = ...
    ARRAY = ...
    STRUCT = ...
    OPTIONAL = ...
    POINTER = ...
    OPAQUE = ...
    VARIANT = ...

class Extent(enum.IntEnum):
    BY_ADDRESS = ...
    SINGLE = ...
    COUNTED = ...
    SPAN = ...
    VECTOR = ...

class Form(enum.IntEnum):
    AS_ARRAY = ...
    AS_LIST = ...
    AS_STR = ...
    AS_BYTES = ...

class Node:
    kind: Kind
    layout: Any
    size: int
    index: int
    refusal: str
    has_pointers: bool
    has_code: bool
    is_function: bool
    alignment_bits: int
    logical: LogicalType | None
    converts_uploads: bool
    converts_downloads: bool
    fills_in: bool
    is_text: bool
    parent: Node | None
    offset: int
    name: str
    c_name: str
    key: str
    may_be_none: bool
    in_union: bool
    bit_width: int
    dense: bool
    numeric: bool
    shape: tuple[int, ...]
    leaves: int
    dtype: np.dtype[Any]
    rank: int
    element: Node
    count: int
    form: Form
    fewest: int
    takes_bytes: bool
    terminates_bytes: bool
    members: tuple[Node, ...]
    counted: tuple[Node, ...]
    python_class: type
    index_offset: int
    make_blank: Callable[[], object] | None
    is_tuple: bool
    is_dict: bool
    by_position: bool
    has_union: bool
    identity: int
    referenced: bool
    extent: Extent
    counter: Node | None
    allows_null: bool
    is_polymorphic: bool
    classes: tuple[tuple[Node, int], ...] | None
    def pointer_offsets(self) -> list[int]: ...
    def set_number(self, layout: Scalar | Enum, field: Field | None) -> None: ...
    def share_number(self, element: Node) -> None: ...
    def set_length(self, length: Length) -> None: ...
    def set_classes(self, classes: Iterable[tuple[Node, int]]) -> None: ...
    def add_table(self, word: int, place: Sequence[int], *, is_own: bool) -> None: ...
    def locate_in(self, cls: type) -> None: ...
