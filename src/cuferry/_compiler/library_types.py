"""The types of CUDA, the standard library and cuferry that are not to be read as structs."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Collection

from cuferry._compiler.debug_info import RECORD_TAGS, Entry
from cuferry._compiler.folders import working_directory
from cuferry._compiler.headers import own_include_dir
from cuferry._compiler.names import demangle, last_component, readable
from cuferry._compiler.toolchain import PRIVATE_INCLUDE_DIR
from cuferry._schema.layouts import FixedArray, Layout, Opaque, Scalar, ScalarKind
from cuferry._schema.logical.decimals import wide_integer

COMPLEX_TYPEDEFS = {"cuComplex": 8, "cuFloatComplex": 8, "cuDoubleComplex": 16}
NO_LONG_DOUBLE = "a GPU has no `long double`; use `double`"

_LIBRARY_NAME = re.compile(r"(?:cub|thrust|cuda::std)::|cuferry_")
_HALVES = {
    "__half": Scalar("__half", "float", 2),
    "__nv_bfloat16": Scalar("__nv_bfloat16", "bfloat", 2),
}
_VECTOR = re.compile(
    r"(?:u?(?:char|short|int|long|longlong)|float|double|dim|__half|__nv_bfloat16)"
    r"[1-4](?:_(16|32)a)?"
)
_CONTAINERS = ("span", "vector", "ndspan", "optional", "variant", "tuple", "map", "map_entry")
_CONTAINER_FILE = re.compile(r"cuferry/containers(/\w+)?\.h$")
_HOST_ONLY = re.compile(r"(?:device_|host_|universal_)?vector<")
_PLAIN_STANDARD = re.compile(r"(?:array|pair|complex)<")
_STANDARD_HOME = "/include/c++/"
_COMPLEX_HOMES = {_STANDARD_HOME: "std", "/thrust/": "thrust", "": "cuda::std"}
_KINDS: dict[int, ScalarKind] = {2: "bool", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint"}

_real_path = functools.lru_cache(4096)(os.path.realpath)


def is_library(name: str, file: str, library_dirs: Collection[str]) -> bool:
    """Whether something is declared by a library's header, not by the user."""
    directories = [own_include_dir(), str(PRIVATE_INCLUDE_DIR), *library_dirs]
    roots = tuple(_real_path(directory) + os.sep for directory in directories)
    is_built_in = not file or os.path.basename(file) == "__nv_nvrtc_builtin_header.h"
    is_standard = _STANDARD_HOME in file
    can_be_found = os.path.isabs(file) or working_directory() is not None
    return (
        is_built_in
        or is_standard
        or (can_be_found and _real_path(file).startswith(roots))
        or bool(_LIBRARY_NAME.match(name))
    )


def container_kind(record: Entry) -> str:
    """Which template of containers.h it is an instance of; empty for any other struct."""
    template = record.name.partition("<")[0]
    is_ours = _CONTAINER_FILE.search(record.file)
    return template if is_ours and template in _CONTAINERS else ""


def container_members(record: Entry) -> list[tuple[str, Entry]]:
    """The members whose types show a container's arguments, each with the path to it."""
    kind, first = container_kind(record), record.members[0]
    if kind in ("tuple", "map_entry"):
        return [(member.name, member.type) for member in record.members]
    if kind != "variant":
        return [(first.name, first.type)]
    found, path, union = [], first.name, first.type.unqualified()
    while union:
        held, *rest = union.members
        found.append((f"{path}.{held.name}", held.type))
        path, union = f"{path}.rest", rest[0].type.unqualified() if rest else None
    return found


def leaf_layout(record: Entry, library_dirs: Collection[str]) -> Layout | None:
    """The layout of a library's struct that is known by its name, with no need of a probe."""
    name = record.name
    if record.tag not in RECORD_TAGS or container_kind(record):
        return None
    if not is_library("", record.file, library_dirs):
        return None
    if name == "int256":
        return wide_integer(record.size)
    if name in _HALVES:
        return _HALVES[name]
    if (vector := _VECTOR.fullmatch(name)) and record.members:
        element = record.members[0].type.unqualified()
        assert element is not None
        scalar, count = _HALVES.get(element.name) or number(element), len(record.members)
        natural = scalar.size if count == 3 else min(record.size, 16)
        return FixedArray(
            scalar, count, vector_name=name, vector_alignment=int(vector[1] or natural)
        )
    if name in ("complex<float>", "complex<double>"):
        namespace = next(space for part, space in _COMPLEX_HOMES.items() if part in record.file)
        return Scalar(f"{namespace}::{name}", "complex", record.size)
    if name == "complex<long double>":
        return Opaque(name, record.size, 16, NO_LONG_DOUBLE)
    is_standard = _STANDARD_HOME in record.file
    if _HOST_ONLY.match(name) or (is_standard and not _PLAIN_STANDARD.match(name)):
        remedy = "use cf::span<T>, or cf::vector<T> for elements that a kernel appends"
        template = name.partition("<")[0]
        reason = f"the host's `{template}` does not work in device code; {remedy}"
        return Opaque(readable(name), record.size, 8, reason)
    if not name and [member.name for member in record.members] == ["f", "d"]:
        reason = "the host cannot know a member function's device address; pass an enum instead"
        return Opaque("pointer to member function", record.size, 8, reason)
    return None


def number(base_type: Entry) -> Scalar | FixedArray | Opaque:
    name, size = base_type.name, base_type.size
    kind = _KINDS.get(base_type.attribute("encoding"))
    if kind == "float" and size > 8 and "128" not in name:
        # It has 16 bytes here, while the generated code steps by 8.
        return Opaque("long double", size, size, NO_LONG_DOUBLE)
    if kind in ("int", "uint") and size == 16:
        return wide_integer(size, signed=kind == "int")
    if kind is None or size > 8:
        remedy = "store it in 64-bit parts, and join them in the kernel"
        return Opaque(name, size, size, f"NumPy has no type like `{name}`; {remedy}")
    return Scalar(name, "char" if name == "char" else kind, size)


def plain_name(record: Entry) -> str:
    """A base class's name with no namespace or template arguments."""
    return last_component(whole_name(record)).partition("<")[0]


def class_name(base: Entry) -> str:
    return base.facts.name if base.facts else readable(demangle(whole_name(base)))


def whole_name(base: Entry) -> str:
    """A base may be listed as a variant of its class, whose tail padding a derived one may use."""
    is_variant = base.name.startswith("__SO__")
    return demangle("_Z" + base.name.removeprefix("__SO__")) if is_variant else base.name
