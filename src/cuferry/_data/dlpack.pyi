VERSION: tuple[int, int]
CPU: int
CUDA: int
PINNED: int
MANAGED: int
TYPE_CODES: dict[str, int]

class Imported:
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    code: int
    bits: int
    lanes: int
    device_type: int
    device_id: int
    read_only: bool
    def __init__(self, capsule: object) -> None: ...

def export(
    owner: object,
    address: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: tuple[int, int],
    device: tuple[int, int],
    versioned: bool,
    read_only: bool,
    is_copy: bool,
) -> object: ...
