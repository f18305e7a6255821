"""What the options for NVIDIA's compilers say about headers, macros and the language."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

_SHORT_NAMES = {
    "--include-path": "-I",
    "--system-include": "-isystem",
    "--pre-include": "-include",
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--std": "-std",
    "--relocatable-device-code": "-rdc",
}
# Only an option of one letter may have its value joined to it.
_OPTION = re.compile(
    rf"(-[IDU]|(?:{'|'.join([*_SHORT_NAMES, *_SHORT_NAMES.values()])})(?![^= ]))[= ]*(.*)",
    re.DOTALL,
)


@dataclass
class Options:
    include_dirs: list[str] = field(default_factory=list)
    pre_includes: list[str] = field(default_factory=list)
    macro_flags: list[str] = field(default_factory=list)  # "-DX=1" and "-UX", in their order
    standard: str = ""  # such as "c++20"
    relocatable: bool = False


def parse_options(options: Sequence[str]) -> Options:
    """Reads each however it is spelt: `-Ix`, `-I x`, `-I=x` or `--include-path=x`."""
    parsed, words = Options(), iter(options)
    for match in filter(None, map(_OPTION.fullmatch, words)):
        value = match[2] or next(words, "")
        match _SHORT_NAMES.get(match[1], match[1]):
            case "-I" | "-isystem":
                parsed.include_dirs.append(value)
            case "-include":
                parsed.pre_includes.append(value)
            case "-D" | "-U" as flag:
                parsed.macro_flags.append(flag + value)
            case "-std":
                parsed.standard = value
            case "-rdc":
                parsed.relocatable = value == "true"
    return parsed
