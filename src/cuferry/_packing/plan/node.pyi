import enum
from typing import Any

import numpy as np

from cuferry._schema.layouts import Layout

class Kind(enum.IntEnum):
    NUMBER = ...
    ARRAY = ...
    STRUCT = ...
    OPTIONAL = ...
    POINTER = ...
    OPAQUE = ...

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
    enum_members: dict[int, Any] | None
    element: Node
    count: int
    form: Form
    members: tuple[Node, ...]
    counted: tuple[Node, ...]
    python_class: type
    is_tuple: bool
    has_union: bool
    identity: int
    referenced: bool
    extent: Extent
    counter: Node | None
    allows_null: bool
    def pointer_offsets(self) -> list[int]: ...

class Plan:
    root: Node
    nodes: list[Node]
    pointers: list[Node]
    vectors: list[Node]
    has_bare_pointers: bool

def plan_for(layout: Layout) -> Plan: ...
