"""Other names for the paths that NVIDIA's compilers cannot take.

They write a path into PTX with no escapes, and NVRTC refuses one that is not UTF-8. Such a folder
is named by a descriptor, which stays open since debug information is read after the compile.
"""

from __future__ import annotations

import os
import re

_UNUSABLE = re.compile('["\udc80-\udcff]')
_descriptors: dict[str, int] = {}


def usable_name(filename: str) -> str:
    """For `#line`, which only labels messages."""
    return _UNUSABLE.sub("?", filename)


def usable_folder(folder: str) -> str:
    if not _UNUSABLE.search(folder) or not os.path.isdir(folder):
        return folder
    opened = os.open(folder, os.O_PATH)
    kept = _descriptors.setdefault(folder, opened)
    if kept != opened:  # the folder may have been made anew
        os.dup2(opened, kept, inheritable=False)
        os.close(opened)
    return f"/proc/self/fd/{kept}"


def usable_file(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(usable_folder(folder), name)


def descriptors() -> list[int]:
    """What a compiler's process must inherit."""
    return list(_descriptors.values())


def with_real_paths(text: str) -> str:
    for folder, descriptor in list(_descriptors.items()):
        text = text.replace(f"/proc/self/fd/{descriptor}/", f"{folder}/")
    return text
