"""Guesses at the types, namespaces, device functions and template kernels that a source declares.

They save rounds of probing, and find types that no kernel uses. Nothing rests on them: the compiler
says what, if anything, each one names.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from cuferry._compiler.model import TemplateInfo
from cuferry._compiler.names import split_list

_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*\#(?:\\\r?\n|[^\n])*""",
    re.DOTALL | re.MULTILINE,
)
_NAMESPACE = re.compile(r"(?:inline )?namespace ?([\w:]*)|extern")
_DEFINITION = re.compile(
    r"(?:\w+ ?: )*(?:\w+ )*?(?:enum class|enum struct|struct|class|union|enum) (?:\w+ ?\(.*\) ?)?"
    r"(\w+)(?: final)?(?: ?:(?!:).*)?"
)
_ALIAS = re.compile(r"typedef [^(]*[ }>](\w+)|typedef .*\} ?(\w+)|using (\w+) ?=[^(*&]*")
_INSTANCE = re.compile(r"template (?:struct|class) (.+>)")
_TEMPLATE_KERNEL = re.compile(r"template ?<(?=.*\b__global__\b)")
_FUNCTION = re.compile(r"(?!.*\btemplate\b)(?=.*\b__device__\b)[^=]*?[ *&](?!__)(\w+) ?\(.*")

_Item = TypeVar("_Item")


class Guesses(NamedTuple):
    types: list[str]
    namespaces: list[str]  # each ends in "::"
    functions: list[str]
    templates: list[TemplateInfo]


class _Scope(NamedTuple):
    prefix: str | None  # None in a function or a template, whose names cannot be reached
    is_namespace: bool
    opening: str


def guess_names(texts: Iterable[bytes]) -> Guesses:
    types, namespaces, functions, templates = [], [], [], []
    for text in texts:
        scopes, statement = [_Scope("", True, "")], ""
        code = _NOT_CODE.sub(" ", text.decode(errors="replace").lstrip("\ufeff"))
        for before, mark in re.findall(r"([^{};]*)([{};]|\Z)", code):
            statement = " ".join(f"{statement} {before}".split())
            prefix = scopes[-1].prefix
            if mark == "}" and len(scopes) > 1:
                opening = scopes.pop().opening
                statement = f"{opening} {{}}" if opening.startswith("typedef") else ""
                continue
            if mark == "{":
                scope = _Scope(None, False, statement)
                if prefix is not None and (found := _NAMESPACE.fullmatch(statement)):
                    scope = _Scope(f"{prefix}{found[1]}::" if found[1] else prefix, True, "")
                    namespaces.append(scope.prefix or "")
                elif prefix is not None and (found := _DEFINITION.fullmatch(statement)):
                    types.append(prefix + found[1])
                    scope = _Scope(f"{prefix}{found[1]}::", False, statement)
                elif prefix is not None and (found := _TEMPLATE_KERNEL.match(statement)):
                    templates.append(_template(prefix, statement[found.end() :]))
                elif prefix is not None and (found := _FUNCTION.fullmatch(statement)):
                    is_method = not (scopes[-1].is_namespace or "static " in statement)
                    functions += [] if is_method else [prefix + found[1]]
                scopes.append(scope)
            elif scopes[-1].is_namespace and (found := _ALIAS.fullmatch(statement)):
                types.append(f"{prefix}{found[1] or found[2] or found[3]}")
            elif scopes[-1].is_namespace and (found := _INSTANCE.fullmatch(statement)):
                types.append(f"{prefix}{found[1]}")
            statement = ""
    return Guesses(_once(types), _once(namespaces), _once(functions), _once(templates))


def _once(items: Iterable[_Item | None]) -> list[_Item]:
    return list(dict.fromkeys(filter(None, items)))


def _template(prefix: str, text: str) -> TemplateInfo | None:
    """`text` follows `template <`. None for an explicit specialisation."""
    template_parameters, rest = split_list(text)
    while found := re.search(r"(\w+) ?\(", rest):
        parameters, rest = split_list(rest[found.end() :])
        if template_parameters and not found[1].startswith("__") and "(" not in rest:
            return TemplateInfo(prefix + found[1], template_parameters, parameters)
    return None
