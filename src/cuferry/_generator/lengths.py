"""The expression of a `--length`, as the C++ library's rule."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from cuferry._errors import ArgumentError, UnknownNameError, suggest
from cuferry._generator.shapes import Array, Container, Member, Pointer, Record, Shape, Value
from cuferry._schema.lengths import LONGEST_EXPRESSION

_OPERATORS = {
    ast.Add: "plus",
    ast.Sub: "minus",
    ast.Mult: "times",
    ast.Div: "divided",
    ast.FloorDiv: "divided",
    ast.Mod: "modulo",
    ast.LShift: "shifted_left",
    ast.RShift: "shifted_right",
}


def _is_integer(shape: Shape) -> bool:
    return isinstance(shape, Value) and shape.is_integer


def bit_field(member: Member, start: int = 0) -> str:
    name = member.shape.name if isinstance(member.shape, Value) else "int"
    return f"cf::bits<{name}, {start + member.position}, {member.bit_width}>"


class Length:
    """`rule` is the C++, and `arrays` are the members whose elements it reads."""

    def __init__(self, record: Record, text: str, indices: Sequence[str], where: str) -> None:
        self._record, self._indices, self._where = record, indices, where
        self.arrays: list[Member] = []
        self._malformed = ArgumentError(
            f"{where}: expected up to {LONGEST_EXPRESSION} characters of integer arithmetic "
            f"(+ - * / % << >>) on members, such as `rows * columns` or `offsets[n]`, but got "
            f"{text[:LONGEST_EXPRESSION]!r}."
        )
        if len(text) > LONGEST_EXPRESSION or not re.fullmatch(r"[\w.+\-*/%<>()\[\] ]+", text):
            raise self._malformed
        try:  # a member may be named like one of Python's keywords
            tree = ast.parse(re.sub(r"\b(?=[^\W\d])", "_", text.strip()), mode="eval")
        except (SyntaxError, ValueError):
            raise self._malformed from None
        self.rule = self._rule(tree.body)

    def _rule(self, node: ast.expr) -> str:
        match node:
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return f"cf::{_OPERATORS[type(operator)]}<{self._rule(left)}, {self._rule(right)}>"
            case ast.Constant(int(number)) if number < 2**63:
                return f"cf::length<{number}>"
            case ast.Name(name) if name[1:] in self._indices:
                return f"cf::index<{self._indices.index(name[1:])}>"
            case ast.Subscript(ast.Name(name), index):
                return f"cf::element<{self._array(name[1:])}, {self._rule(index)}>"
        *outer, last = self._path(node)
        if not _is_integer(last.shape):
            raise ArgumentError(
                f"{self._where}: a length must be an integer, and `{last.name}` is not."
            )
        if last.bit_width:
            return bit_field(last, sum(member.position for member in outer))
        return f"cf::length<{', '.join(f'&{m.owner}::{m.name}' for m in (*outer, last))}>"

    def _array(self, name: str) -> str:
        member = self._member(self._record, name)
        match member.shape:
            case (
                Array(element)
                | Pointer(element, _, "raw" | "smart array")
                | Container(_, (element,), is_vector=True)
            ) if _is_integer(element):
                self.arrays.append(member)
                return f"&{member.owner}::{name}"
        raise ArgumentError(f"{self._where}: `{name}` is no array of integers.")

    def _path(self, node: ast.expr) -> list[Member]:
        if isinstance(node, ast.Name):
            return [self._member(self._record, node.id[1:])]
        if isinstance(node, ast.Attribute):
            outer, name = self._path(node.value), node.attr[1:]
            shape = outer[-1].shape
            if isinstance(shape, Record):
                return [*outer, self._member(shape, name)]
            if isinstance(shape, Value) and name in shape.integer_members:
                return [*outer, Member(name, Value("int", True, True), shape.name, "", 0, 0, 0)]
        raise self._malformed

    def _member(self, record: Record, name: str) -> Member:
        # A class's own members come last, and hide its bases'.
        for member in reversed(record.members):
            if member.name == name:
                return member
        others = suggest(name, (member.name for member in record.members))
        raise UnknownNameError(f"{self._where}: {record.key} has no member `{name}`. {others}")
