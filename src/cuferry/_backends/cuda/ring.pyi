from cuferry._backends.cuda.context import Context
from cuferry._backends.protocol import Queue
from cuferry._host.source import Source

MOST_BYTES: int

class Ring:
    def __init__(self, context: Context) -> None: ...
    def trim(self) -> None: ...
    def write(self, address: int, source: Source, queue: Queue) -> None: ...
