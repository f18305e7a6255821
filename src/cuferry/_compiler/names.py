"""C++ names: from symbols to the way that people write them."""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Callable

from cuferry._errors import ArgumentError

# Scopes that nobody writes: the compiler's for internal linkage, and libraries' ABI versions.
_UNWRITTEN = re.compile(
    r"\(anonymous namespace\)::|\b_INTERNAL_\w+::|\[abi:\w+\]"
    r"|(?<=::)(?:__\d+|__cxx11|THRUST_\w+_NS|CUB_\w+_NS|_V_\d+\w*)::"
)
_STATIC_PREFIX = re.compile(r"__nv_static_(\d+)_")
_OPENING, _CLOSING = "<([{", ">)]}"


@functools.cache
def _demangler() -> tuple[Callable[..., int | None], Callable[..., None]]:
    # The process's `free`, since a preloaded allocator such as tcmalloc replaces the C library's.
    run, free = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"], ctypes.CDLL(None)["free"]
    run.argtypes, run.restype = [ctypes.c_char_p, *[ctypes.c_void_p] * 3], ctypes.c_void_p
    free.argtypes, free.restype = [ctypes.c_void_p], None
    return run, free


def demangle(symbol: str) -> str:
    """The symbol as C++ that is valid at the end of its source. One with C linkage is its name."""
    if prefix := _STATIC_PREFIX.match(symbol):  # relocatable code makes static names unique
        symbol = symbol[prefix.end() + int(prefix[1]) + 1 :]
    if not symbol.startswith("_Z"):
        return symbol
    run, free = _demangler()
    address = run(symbol.encode(), None, None, None)
    if not address:
        return symbol
    text = ctypes.string_at(address).decode()
    free(address)
    return _UNWRITTEN.sub("", text)


def split_function(demangled: str) -> tuple[str, str]:
    """`void ns::f<int>(int*)` as "ns::f<int>" and "(int*)", which is empty for C linkage."""
    if not demangled.endswith(")"):
        return demangled, ""
    start = _start_of(demangled, len(demangled) - 1, "(")
    name = demangled[: start - 1]
    return name[_start_of(name, len(name), " ") :], demangled[start - 1 :]


def last_component(name: str) -> str:
    """`ns::Pair<a::b>` as "Pair<a::b>"."""
    return name[_start_of(name, len(name), ":") :]


def split_list(text: str) -> tuple[tuple[str, ...], str]:
    """The items up to the bracket that closes a list, and what follows that."""
    items, start, depth = [], 0, 0
    for index, character in enumerate(f"{text})"):
        depth += (character in _OPENING) - (character in _CLOSING)
        if depth < 0 or (depth == 0 and character == ","):
            items.append(text[start:index].strip())
            start = index + 1
        if depth < 0:
            break
    return tuple(filter(None, items)), text[start:]


def readable(name: str) -> str:
    """`Pair<Cell const*, Box<3ul> >` as "Pair<const Cell*, Box<3>>"."""
    name = re.sub(r"\b(\d+)[uUlL]+\b", r"\1", re.sub(r"(?<=>) (?=>)", "", name))
    name = re.sub(r", ?", ", ", name)
    while east := re.search(r"(?<=[\w>]) const\b", name):
        start = _start_of(name, east.start(), "<(,")
        start += name[start] == " "
        name = f"{name[:start]}const {name[start : east.start()]}{name[east.end() :]}"
    return name


def require_name(text: str, role: str) -> None:
    """Refuses text that would be more than a name once it is put into C++ source."""
    if not is_name(text):
        raise ArgumentError(f"{role} must be a C++ name such as `ns::Pair<float>`, not {text!r}.")


def is_name(text: str) -> bool:
    if not re.fullmatch(r"(?!.*(?:/[/*]|<%|%>|%:))[\w:<>,*&()\[\]'+\-/% ]+", text):
        return False
    outline = text
    while (inner := re.sub(r"(?<=[<,])([^<>]*)\([^()<>]*\)", r"\1", outline)) != outline or (
        inner := re.sub(r"<[^<>()]*>", "", outline)
    ) != outline:
        outline = inner
    return bool(re.fullmatch(r" *(?:::)? *(?!\d)\w+(?: *:: *(?!\d)\w+)* *", outline))


def _start_of(text: str, end: int, delimiters: str) -> int:
    """The index after the last delimiter before `end` that is outside any brackets, or 0."""
    depth = 0
    for index in reversed(range(end)):
        if depth == 0 and text[index] in delimiters:
            return index + 1
        depth += (text[index] in _CLOSING) - (text[index] in _OPENING)
    return 0
