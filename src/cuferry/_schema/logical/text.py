"""Text: UTF-8 in any run of `char`.

Such a member also takes bytes and numbers, so packing calls these converters only for text. Its
loops copy the commonest strings themselves, with the same result.
"""

from __future__ import annotations

from typing import Self

from cuferry._errors import ConversionError
from cuferry._schema.layouts import FixedArray, Layout, Pointer, Scalar, Span
from cuferry._schema.logical.base import LogicalType
from cuferry._schema.traversal import parts


class Text(LogicalType):
    def __init__(self, layout: FixedArray | Pointer | Span) -> None:
        self.name = layout.name
        self.longest = layout.count - 1 if isinstance(layout, FixedArray) else None  # in bytes
        is_bare = isinstance(layout, Pointer) and layout.length is None
        self.ends_at_nul = is_bare or self.longest is not None

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        match layout, parts(layout):
            case FixedArray() | Pointer() | Span() as run, [Scalar(kind="char")]:
                return cls(run)
        return None

    def to_storage(self, value: str) -> bytes:
        """Without the NUL that follows them."""
        try:
            data = str.encode(value)
        except UnicodeEncodeError as error:
            raise ConversionError(f"the text has no UTF-8 form: {error.reason}.") from None
        if self.ends_at_nul and 0 in data:
            raise ConversionError(self.cut_short())
        if self.longest is not None and len(data) > self.longest:
            raise ConversionError(self.too_long(len(data)))
        return data

    def from_storage(self, stored: bytes) -> str:
        try:
            return stored.decode()
        except UnicodeDecodeError as error:
            raise ConversionError(
                f"the text is not UTF-8 at byte {error.start}. For other bytes use `unsigned char`."
            ) from None

    def cut_short(self) -> str:
        return f"`{self.name}` would end at the NUL in this text."

    def too_long(self, length: int) -> str:
        return (
            f"`{self.name}` holds {self.longest} bytes and a NUL, but the text has {length}. "
            "Shorten it, or give bytes, which need no NUL."
        )
