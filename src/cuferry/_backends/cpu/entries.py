"""The C++ that exports a module's kernels and globals under names that Python can look up."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from cuferry._compiler.model import GlobalInfo, KernelInfo, Reflection
from cuferry._compiler.names import demangle, is_name, split_function
from cuferry._schema.layouts import (
    Field,
    FixedArray,
    Layout,
    Optional,
    Pointer,
    Scalar,
    Span,
    Struct,
)
from cuferry._schema.traversal import parts, refusal

_EXPORT = 'extern "C" [[gnu::visibility("default"), gnu::externally_visible]] const auto'
_DIFFERS = "cuferry_differs_"
_MOST_DEPTH = 20  # of structs whose members are compared, since compilers limit their recursion
_KINDS = {"float": "'f'", "int": "'i'", "uint": "'u'"}


def exported_name(info: KernelInfo | GlobalInfo) -> str:
    return f"cuferry_{info.source_index}_{info.symbol.encode().hex()}"


def entries_text(reflection: Reflection, source_index: int, c_names: Mapping[str, str]) -> str:
    """What to append to one of the sources. `c_names` has the namespaces that symbols lack."""
    expected = _Expectations()
    definitions = list(_definitions(reflection, source_index, c_names, expected))
    return "\n".join(['# 1 "<generated>"', *expected.declarations, *definitions, ""])


def _definitions(
    reflection: Reflection, index: int, c_names: Mapping[str, str], expected: _Expectations
) -> Iterator[str]:
    for kernel in reflection.kernels:
        name, parameters = split_function(demangle(kernel.symbol))
        if kernel.source_index == index and _can_be_written(name + parameters):
            name = name if parameters else c_names.get(name, name)
            parameters = re.sub(r"\brestrict\b", "__restrict__", parameters)
            function = f"cuferry::cpu::Overload<void{parameters or '()'}>::of(&::{name}, 0)"
            offsets = "".join(f", {parameter.offset}" for parameter in kernel.parameters)
            yield f"{_EXPORT} {exported_name(kernel)} = &cuferry::cpu::enter<{function}{offsets}>;"
            types = ", ".join(expected.of(parameter.layout) for parameter in kernel.parameters)
            yield _assertion(f"cuferry::cpu::takes<{types}>({function})", kernel.signature)
    for variable in reflection.globals:
        name = c_names.get(variable.symbol, variable.name)
        named = is_name(name) and _can_be_written(demangle(variable.symbol))
        if variable.source_index == index and named:
            yield f"{_EXPORT} {exported_name(variable)} = __builtin_addressof(::{name});"
            check = f"{expected.of(variable.layout)}::fits<decltype(::{name})>"
            yield _assertion(check, variable.name)


def _assertion(check: str, subject: str) -> str:
    return f'static_assert({check}, "{_DIFFERS}{subject.encode().hex()}");'


class _Expectations:
    """See `Expect` in cuferry/cpu/same_types.h."""

    def __init__(self) -> None:
        self.declarations: list[str] = []
        self._structs: dict[Struct, str] = {}

    def of(self, layout: Layout, depth: int = 0) -> str:
        if refusal(layout):
            return "cuferry::cpu::Expect<>"
        if isinstance(layout, Struct) and depth < _MOST_DEPTH:
            return self._structs.get(layout) or self._struct(layout, depth)
        kind = _KINDS.get(layout.kind, "0") if isinstance(layout, Scalar) else "0"
        is_array = isinstance(layout, FixedArray) and not layout.vector_name
        inner = parts(layout) if is_array or isinstance(layout, Pointer | Span | Optional) else []
        arguments = [str(layout.size), kind, *(self.of(part, depth) for part in inner)]
        return f"cuferry::cpu::Expect<{', '.join(arguments)}>"

    def _struct(self, struct: Struct, depth: int) -> str:
        self._structs[struct] = f"cuferry::cpu::Expect<{struct.size}>"  # for pointers back to it
        names = [field.name for field in struct.fields]
        members = "".join(
            f", {self._member(field, depth + 1)}"
            for field in struct.fields
            # The names of a library's own members, and hidden ones, may mean something else here.
            if re.fullmatch(r"[A-Za-z]\w*", field.name)
            and names.count(field.name) == 1
            and not field.bit_width
        )
        name = self._structs[struct] = f"cuferry_expected_{len(self.declarations)}"
        self.declarations.append(
            f"using {name} = cuferry::cpu::ExpectStruct<{struct.size}{members}>;"
        )
        return name

    def _member(self, field: Field, depth: int) -> str:
        expected, offset = self.of(field.layout, depth), f"__builtin_offsetof(T, {field.name})"
        name = f"cuferry_expected_{len(self.declarations)}"
        self.declarations.append(
            f"struct {name} {{ static constexpr bool is_met_by(...) {{ return true; }} "
            f"template <class T, class Member = decltype(T::{field.name}), auto at = {offset}> "
            "static constexpr bool is_met_by(T*) "
            f"{{ return at == {field.offset} && {expected}::template fits<Member>; }} }};"
        )
        return name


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
