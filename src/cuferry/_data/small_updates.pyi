from cuferry._data.selection import Selection
from cuferry._packing.plan.node import Node

def try_update(target: Selection, node: Node, value: object) -> bool: ...
