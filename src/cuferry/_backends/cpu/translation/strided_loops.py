"""Lets a kernel that is one grid-stride loop run any pass of it alone.

The thread is started anew for each pass, so what leads up to the loop must be arithmetic on values
that do not change. This file checks its form, and the compiler its types. That the loop's body
carries nothing to the next pass is left for the optimiser to prove: see `cuferry/cpu/threads.h`.
"""

from __future__ import annotations

import re

from cuferry._backends.cpu.translation.outline import BUILT_IN_TYPES, Item, declared_name
from cuferry._backends.cpu.translation.tokens import OURS, Tokens

# These match words that each have one space after them.
_NAME = r"[A-Za-z_]\w* "
_INTEGER = r"(?:(?:std :: )?(?:u?int\d+_t|size_t|ptrdiff_t) |(?:unsigned|int|long) )+"
_SIZE = re.compile(r"\b(?:sizeof|alignof) \( [^()]*\) ")
_CAST = re.compile(rf"\( {_INTEGER}\) |static_cast < {_INTEGER}> |\b{_INTEGER}(?=\()")
_OPERAND = rf"\b\d[\w.']* |\b{_NAME}(?:\. size \( \) |\. {_NAME})?"
_TERM = rf"(?:\( )*(?:{_OPERAND})(?:\) )*"
_ARITHMETIC = re.compile(rf"{_TERM}(?:(?:[-+*/%] |< < |> > ){_TERM})*")
_TYPE = re.compile(
    rf"(?:(?!(?:static|extern|thread_local|using|return|do|__shared__) ){_NAME}|:: |\* )*"
)
_BUILT_IN = {"threadIdx", "blockIdx", "blockDim", "gridDim"}


def rewrite_strided_loop(tokens: Tokens, kernel: Item) -> bool:
    """False, with nothing changed, if the kernel has another form."""
    words, out, end = tokens.words, tokens.out, kernel.stop - 1
    loop = tokens.find("for", kernel.body + 1, end)
    if loop is None or words[loop + 1] != "(":
        return False
    closing = tokens.partner(loop + 1)
    clauses = [at for at in tokens.level(loop + 2, closing) if words[at] == ";"]
    if len(clauses) != 2 or not _is_one_statement(tokens, closing + 1, end):
        return False
    test, advance = clauses[0] + 1, clauses[1] + 1
    counter, values = words[test], _Values(tokens, kernel)
    if not (
        words[test + 1] in ("<", "<=")
        and words[advance : advance + 2] == [counter, "+="]
        and counter not in words[test + 1 : advance] + words[advance + 1 : closing]
        and values.declare(kernel.body + 1, loop)
        and values.declare(loop + 2, test)
        and counter in values.variables
        and values.is_arithmetic(test + 2, advance - 1)
        and values.is_arithmetic(advance + 2, closing)
        and values.from_block_size & set(words[advance + 2 : closing])
    ):
        return False

    condition, step = tokens.spell(test, advance - 1), tokens.spell(advance + 2, closing)
    watched = sorted(values.variables & set(words[closing:end]))
    proofs = ["cuferry_skipped", *values.demands, *(f"cuferry_was_{n}.same()" for n in watched)]
    out[loop], out[loop + 1] = "", "{"
    out[test - 1] += (
        f" const bool cuferry_skipped = cuferry_passes.skip({counter}, [&] {{ return {step}; }});"
        f" if (cuferry_passes.resumed) {{ if (!({condition})) return; {counter} += {step}; }}"
        + "".join(f" const {OURS}Snapshot cuferry_was_{name}({name});" for name in watched)
        + " for (; cuferry_passes.enter("
    )
    out[advance - 1] = (
        f"); ({{ if (cuferry_passes.single) {{ cuferry_passes.completed = {' && '.join(proofs)};"
        " return; } }),"
    )
    out[end - 1] += "}"
    return True


def _is_one_statement(tokens: Tokens, start: int, stop: int) -> bool:
    level = [tokens.words[at] for at in tokens.level(start, stop)]
    return level == ["{"] or (level[-1:] == [";"] and not {";", "{"} & set(level[:-1]))


class _Values:
    """A kernel's parameters, and the variables that it derives from them and from its position."""

    def __init__(self, tokens: Tokens, kernel: Item) -> None:
        self.tokens = tokens
        self.variables: set[str] = set()
        self.from_block_size = {"blockDim"}
        self.demands: list[str] = []  # what must be true of the types, in C++
        self._spans: set[str] = set()
        self._packs: set[str] = set()
        for part in tokens.split(kernel.parameters + 1, tokens.partner(kernel.parameters)):
            if (at := declared_name(tokens, part)) is not None:
                self.variables.add(tokens.words[at])
                if re.fullmatch(r"(const )?cf :: span < .*> (const )?", self._text(part.start, at)):
                    self._spans.add(tokens.words[at])
                if tokens.words[at - 1] == "...":
                    self._packs.add(tokens.words[at])

    def declare(self, start: int, stop: int) -> bool:
        """Takes in statements, if all are like `int a = ..., b = ...;`."""
        tokens, words = self.tokens, self.tokens.words
        while start < stop:
            if (semicolon := tokens.find(";", start, stop)) is None:
                return False
            is_number = not BUILT_IN_TYPES.isdisjoint(words[start : start + 2])
            for index, part in enumerate(tokens.split(start, semicolon)):
                at = declared_name(tokens, part, typed=index > 0)
                if at is None or words[at + 1] != "=" or words[at] in self.variables:
                    return False
                if not _TYPE.fullmatch(self._text(part.start, at)):
                    return False
                if not self.is_arithmetic(at + 2, part.stop, is_number):
                    return False
                self.variables.add(words[at])
                self.demands.append(f"{OURS}is_plain<decltype({words[at]})>")
                if self.from_block_size & set(words[at + 2 : part.stop]):
                    self.from_block_size.add(words[at])
            start = semicolon + 1
        return not self._packs

    def is_arithmetic(self, start: int, stop: int, is_number: bool = True) -> bool:
        text = _CAST.sub("", _SIZE.sub("1 ", self._text(start, stop)))
        if not _ARITHMETIC.fullmatch(text):
            return False
        for operand in re.findall(_OPERAND, text):
            name, *member = operand.split()
            if "(" in member:
                if name not in self._spans:
                    return False
            elif name in self.variables:
                self.demands.append(f"{OURS}is_plain<decltype({operand})>")
            elif name not in _BUILT_IN and not name[0].isdigit():
                # Alone it may be an overloaded function, and in parentheses a type.
                if member or f"( {name} )" in text or (text == operand and not is_number):
                    return False
                self.demands.append(f"{OURS}is_constant<decltype(({name}))>")
        return True

    def _text(self, start: int, stop: int) -> str:
        return "".join(f"{word} " for word in self.tokens.words[start:stop])
