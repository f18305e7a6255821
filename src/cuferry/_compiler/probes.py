"""Questions to the compiler about types, put after a source and answered in its debug build.

See include/probe.h. A question that does not compile is withdrawn, and the rest are put again.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from cuferry._compiler import diagnostics
from cuferry._compiler.debug_info import DebugImage, Entry, Facts
from cuferry._compiler.names import demangle, readable, split_function
from cuferry._compiler.sources import line_directive
from cuferry._compiler.toolchain import Compiler, Rejected, Unit

_QUESTIONS, _INSTANCES = "<probe>", "<instantiate>"
_ANSWER = re.compile(r"cuferry_probe::answer<(\d+), (\d+)ul, (\w+), (\w+), (\w+), (.*?) ?>")
_INSTANCE = re.compile(r"cuferry_instance_(\d+)")
# Private members, types and bases: these errors may be waived, and the layout is the same.
_ACCESS_ERRORS = "265, 269, 308, 330, 410"
_UNDEFINED = re.compile("Cannot take address of function|Unresolved extern")


class Round(NamedTuple):
    image: DebugImage
    answers: dict[str, Entry]  # the struct or enum that each question names, with its facts
    instances: dict[str, str]  # the symbol of each entry of `instantiate` that is valid here


class Prober:
    """Compiles one source, with all the questions asked so far."""

    def __init__(self, compiler: Compiler, index: int, implied_headers: tuple[str, ...]) -> None:
        self.implied_headers = implied_headers
        self.refused_instances: dict[str, str] = {}  # with what the compiler said
        self.has_new_questions = False
        self._compiler, self._index = compiler, index
        self._instances = dict(enumerate(compiler.job.recipe.instantiate, start=1))
        self._questions: dict[str, int] = {}
        self._withdrawn: set[int] = set()
        self._blamed: set[int] = set()  # those that were withdrawn for an error of their own
        # The questions that are definitions, each with a test of whether it would link.
        self._definitions: dict[int, Callable[[DebugImage], bool] | None] = {}
        self._sound: int | None = None  # how many questions the last good build had

    def ask(self, cpp_type: str) -> None:
        if cpp_type not in self._questions:
            self._questions[cpp_type] = len(self._questions) + 1
            if "{" in cpp_type:  # how a demangled name shows a lambda or an unnamed type
                self._withdrawn.add(self._questions[cpp_type])
            else:
                self.has_new_questions = True

    def define(self, text: str, links: Callable[[DebugImage], bool] | None = None) -> None:
        """Adds one line at file scope, which is withdrawn as a question is."""
        self._questions[text] = number = len(self._questions) + 1
        self._definitions[number], self.has_new_questions = links, True

    def is_defined(self, text: str) -> bool:
        return self._questions[text] not in self._withdrawn

    def was_refused(self, text: str) -> bool:
        return self._questions[text] in self._blamed

    def was_asked(self, cpp_type: str) -> bool:
        return cpp_type in self._questions

    def alias(self, cpp_type: str) -> str:
        """A short name for a type that was asked about, which later questions may use."""
        return f"cuferry_type_{self._questions[cpp_type]}"

    def run(self) -> Round:
        image = DebugImage(self._compile())
        self.has_new_questions, self._sound = False, len(self._questions)
        answers = _read_answers(image)
        instances = {
            self._instances[int(match[1])]: target
            for symbol, _ in image.definitions
            if (match := _INSTANCE.fullmatch(demangle(symbol.name)))
            for target, _ in image.addresses_in(symbol)
        }
        by_question = {text: answers[i] for text, i in self._questions.items() if i in answers}
        return Round(image, by_question, instances)

    def _compile(self) -> bytes:
        while True:
            try:
                return self._compile_first(len(self._questions))
            except Rejected as rejected:
                self._recover(rejected.log)

    def _compile_first(self, count: int) -> bytes:
        unit = Unit(self._index, self.implied_headers, self._epilogue(count))
        return self._compiler.debug_cubin(unit)

    def _recover(self, log: str) -> None:
        """Changes what the log blames, or raises if that is the source itself."""
        own, withdrawn = [], set()
        refused: dict[int, str] = {}
        for message in diagnostics.errors_in(log):
            if question := _line_in(_QUESTIONS, message):
                withdrawn.add(question)
            elif instance := _line_in(_INSTANCES, message):
                refused.setdefault(instance, message)
            else:
                own.append(message)
        complaints = "\n".join([*own, *refused.values()])
        implied = diagnostics.implied_headers(complaints, self.implied_headers)
        if implied != self.implied_headers:
            self.implied_headers = implied
        elif any(map(diagnostics.has_place, own)) and self._sound is None:
            raise Rejected("\n".join(own))
        elif max(withdrawn, default=0) > len(self._questions):
            # The parser lost its way. If the source lacks a `}` or a `;`, this says so.
            self._compiler.debug_cubin(Unit(self._index, self.implied_headers))
            self._withdraw_by_bisection(log)
        elif withdrawn - self._withdrawn or refused.keys() & self._instances.keys():
            self._withdrawn |= withdrawn
            self._blamed |= withdrawn
            for instance in refused.keys() & self._instances.keys():
                self.refused_instances[self._instances.pop(instance)] = refused[instance]
        elif not (self._definitions and _UNDEFINED.search(log) and self._withdraw_unlinked()):
            self._withdraw_by_bisection(log)

    def _withdraw_unlinked(self) -> bool:
        """A header may only declare its virtual functions, and the assembler names just one."""
        epilogue = self._epilogue(len(self._questions))
        unit = Unit(self._index, self.implied_headers, epilogue, may_be_unlinked=True)
        try:
            image = DebugImage(self._compiler.debug_cubin(unit))
        except Rejected:
            return False
        live = {i: links for i, links in self._definitions.items() if i not in self._withdrawn}
        unlinked = {i for i, links in live.items() if links and not links(image)}
        self._withdrawn |= unlinked
        return bool(unlinked)

    def _withdraw_by_bisection(self, log: str) -> None:
        """Code generation names no line, as when a struct for the host holds a `_Float16`."""

        def fails(count: int) -> bool:
            try:
                self._compile_first(count)
            except Rejected:
                return True
            return False

        live = [i for i in self._questions.values() if i not in self._withdrawn]
        live = [i for i in live if i > (self._sound or 0)]
        if not live or (self._sound is None and fails(0)):
            raise Rejected(log)
        culprit = live[bisect_left(live, True, hi=len(live) - 1, key=fails)]
        self._withdrawn.add(culprit)
        self._blamed.add(culprit)

    def _epilogue(self, count: int) -> bytes:
        """Each item's line number is its own number, which is how messages are traced to it."""
        lines = [
            (_INSTANCES, i, f"static __device__ auto cuferry_instance_{i} = &{name};")
            for i, name in self._instances.items()
        ]
        live = {q: i for q, i in self._questions.items() if i <= count and i not in self._withdrawn}
        # Before access is waived: a private constructor is often one that is never defined.
        lines += [(_QUESTIONS, i, text) for text, i in live.items() if i in self._definitions]
        opening = (
            f"#pragma nv_diag_suppress {_ACCESS_ERRORS}\nstatic __global__ void cuferry_ask() {{"
        )
        lines.append((_QUESTIONS, len(self._questions) + 1, opening))
        for cpp_type, i in live.items():
            if i not in self._definitions:
                alias = self.alias(cpp_type)
                question = f"using {alias} = {cpp_type}; cuferry_probe::ask<{i}, {alias}>(0);"
                lines.append((_QUESTIONS, i, question))
        text = b"".join(line_directive(file, i) + f"{line}\n".encode() for file, i, line in lines)
        return text + b"}\n"


def _line_in(filename: str, message: str) -> int:
    """The line of `filename` that a message is about, or that led to it. 0 if there is none."""
    place = re.match(rf"{filename}\((\d+)\)", message) or re.search(
        rf"at line (\d+) of\s+{filename}", message
    )
    return int(place[1]) if place else 0


def _read_answers(image: DebugImage) -> dict[int, Entry]:
    answers = {}
    for symbol, entry in image.definitions:
        if "cuferry_probe" not in symbol.name:
            continue
        answer = _ANSWER.fullmatch(split_function(demangle(symbol.name))[0])
        if answer is None:
            continue
        pointer = entry.children("formal_parameter")[0].type
        subject = pointer and pointer.type and pointer.type.unqualified()
        if subject and subject.is_struct_or_enum:
            number, alignment, *flags, name = answer.groups()
            subject.facts = Facts(readable(name), int(alignment), *(f == "true" for f in flags))
            answers[int(number)] = subject
    return answers
