from cuferry._backends.protocol import Backend, Memory
from cuferry._data.selection import Selection
from cuferry._schema.layouts import Layout

def try_upload(
    value: object, layout: Layout | None, backend: Backend, memory: Memory, oversubscribe: bool
) -> Selection | None: ...
def usual_upload(value: object, dtype: object) -> Selection | None: ...
