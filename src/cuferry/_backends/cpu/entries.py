"""The C++ that exports a module's kernels and globals under names that Python can look up."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from cuferry._compiler.model import GlobalInfo, KernelInfo, Reflection
from cuferry._compiler.names import demangle, is_name, split_function
from cuferry._schema.layouts import Layout, Optional, Pointer, Scalar, Span
from cuferry._schema.traversal import parts, refusal

_EXPORT = 'extern "C" [[gnu::visibility("default"), gnu::externally_visible]] const auto'
_DIFFERS = "cuferry_differs_"
_KINDS = {"float": "'f'", "int": "'i'", "uint": "'u'"}


def exported_name(info: KernelInfo | GlobalInfo) -> str:
    return f"cuferry_{info.source_index}_{info.symbol.encode().hex()}"


def entries_text(reflection: Reflection, source_index: int, c_names: Mapping[str, str]) -> str:
    """What to append to one of the sources. `c_names` has the namespaces that symbols lack."""
    return "\n".join(['# 1 "<generated>"', *_definitions(reflection, source_index, c_names), ""])


def _definitions(reflection: Reflection, index: int, c_names: Mapping[str, str]) -> Iterator[str]:
    for kernel in reflection.kernels:
        name, parameters = split_function(demangle(kernel.symbol))
        if kernel.source_index == index and _can_be_written(name + parameters):
            name = name if parameters else c_names.get(name, name)
            parameters = re.sub(r"\brestrict\b", "__restrict__", parameters)
            function = f"cuferry::cpu::Overload<void{parameters or '()'}>::of(&::{name}, 0)"
            offsets = "".join(f", {parameter.offset}" for parameter in kernel.parameters)
            yield f"{_EXPORT} {exported_name(kernel)} = &cuferry::cpu::enter<{function}{offsets}>;"
            types = ", ".join(_expected(parameter.layout) for parameter in kernel.parameters)
            yield _assertion(f"cuferry::cpu::takes<{types}>({function})", kernel.signature)
    for variable in reflection.globals:
        name = c_names.get(variable.symbol, variable.name)
        named = is_name(name) and _can_be_written(demangle(variable.symbol))
        if variable.source_index == index and named:
            yield f"{_EXPORT} {exported_name(variable)} = __builtin_addressof(::{name});"
            check = f"{_expected(variable.layout)}::fits<decltype(::{name})>"
            yield _assertion(check, variable.name)


def _assertion(check: str, subject: str) -> str:
    return f'static_assert({check}, "{_DIFFERS}{subject.encode().hex()}");'


def _expected(layout: Layout) -> str:
    """See `Expect` in cuferry/cpu/same_types.h."""
    if refusal(layout):
        return "cuferry::cpu::Expect<>"
    kind = _KINDS.get(layout.kind, "0") if isinstance(layout, Scalar) else "0"
    inner = parts(layout) if isinstance(layout, Pointer | Span | Optional) else []
    return f"cuferry::cpu::Expect<{', '.join([str(layout.size), kind, *map(_expected, inner)])}>"


def disagreements(log: str) -> str:
    """What the assertions that failed in a compiler's log mean; empty if none did."""
    found = dict.fromkeys(re.findall(rf"failed: {_DIFFERS}(\w+)", log))
    subjects = " and ".join(f"`{bytes.fromhex(digits).decode()}`" for digits in found)
    return subjects and (
        f"The host's compiler gives {subjects} other types than NVIDIA's does, so the CPU back end "
        "would misread its data. Declare it alike for both, whatever macros they define."
    )


def _can_be_written(demangled: str) -> bool:
    """False for a lambda, and for anything else that is local to a function."""
    return not re.search(r"\{|\)::|__nv_h?dl_", demangled)
