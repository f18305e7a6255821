from typing import Any

from cuferry._packing.plan.node import Node
from cuferry._packing.reading.reader import Reader
from cuferry._packing.reading.rows import Rows

def unpack(reader: Reader, rows: Rows, exact: bool = False) -> list[Any]: ...
def decode_member(node: Node, at: int) -> Any: ...
