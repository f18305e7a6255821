"""Rewrites kernels, launches and CUDA's kinds of variable. `cuferry/cpu/launch.h` has the rest."""

from __future__ import annotations

import re
from typing import Literal, TypeAlias

from cuferry._backends.cpu.translation import host_objects
from cuferry._backends.cpu.translation.host_side import HostSide
from cuferry._backends.cpu.translation.launches import (
    BEFORE_EXPRESSIONS,
    find_launches,
    rewrite_launch,
)
from cuferry._backends.cpu.translation.outline import (
    ATTRIBUTES,
    SPACES,
    Item,
    declared_name,
    declared_names,
    outline,
    statement_around,
    walk,
)
from cuferry._backends.cpu.translation.strided_loops import rewrite_strided_loop
from cuferry._backends.cpu.translation.tokens import GENERATED, OURS, Tokens, is_name

# A source for NVRTC has no host code. In a module it never runs, so it is dropped.
HostCode: TypeAlias = Literal["absent", "dropped", "run"]

_SPACE_WORDS = re.compile(rf"(?:{'|'.join(sorted(SPACES))})(?!\w)")


def translate(tokens: Tokens, host_code: HostCode, *, linked: bool = False) -> str:
    """`linked`: the program's files share device variables."""
    return _Rewriter(tokens, host_code, linked).run()


class _Rewriter:
    def __init__(self, tokens: Tokens, host_code: HostCode, linked: bool) -> None:
        self.tokens, self.words, self.out = tokens, tokens.words, tokens.out
        self.host_code = host_code
        self.host_side = HostSide(tokens, linked) if host_code == "run" else None
        self.on_device: set[int] = set()
        self.on_both: set[int] = set()
        self._declared_for_device: set[str] = set()
        self._polled: set[str] = set()  # the words that show a loop to be waiting for a write
        self._has_volatile = "volatile" in self.words

    def run(self) -> str:
        tokens = self.tokens
        self.out[:] = ["" if word in SPACES else word for word in self.words]
        # NVIDIA's headers use the same words.
        tokens.gaps[:] = [_SPACE_WORDS.sub("", gap) if "__" in gap else gap for gap in tokens.gaps]
        outermost = outline(tokens, 0, tokens.end)
        items = list(walk(outermost))
        self._declared_for_device = {
            self.words[item.parameters - 1]
            for item in items
            if item.kind == "other" and "__device__" in self.words[item.start : item.parameters]
        }
        self._polled = {"volatile"} | {
            self.words[at]
            for item in items
            if item.kind == "other" and "volatile" in self.words[item.start : item.stop]
            for at in declared_names(tokens, item.start, item.stop - 1)
        }
        for item in items:
            if item.kind == "function":
                self._function(item)
            elif item.kind != "namespace" and self.host_side:
                self.host_side.global_variables(item)
        for at, word in enumerate(self.words):
            if word == "__shared__":
                self._shared(at)
            elif word == "__launch_bounds__":
                tokens.erase(at, tokens.partner(at + 1) + 1)
            elif word == "__noinline__" and self.words[at - 1] not in ("(", "::", ","):
                self.out[at] = "__attribute__((noinline))"
        launches = list(find_launches(tokens))
        if self.host_side:
            self.host_side.calls(launches, self.on_device)
            self.host_side.declared_types()
            functions = filter(self._is_for_host_only, items)
            on_host = {at for item in functions for at in range(item.body, item.stop)}
            host_objects.enter_constants(tokens, outermost, on_host - self.on_device)
            host_objects.copy_literals(tokens, launches)
            host_objects.hook_constructors(tokens, self.on_device)
        for launch in launches:
            in_kernel = launch.opening in self.on_device and launch.opening not in self.on_both
            rewrite_launch(tokens, launch, "launch_from_kernel" if in_kernel else "configure")
        if self.host_code == "dropped":
            for item in filter(self._is_for_host_only, items):
                tokens.erase(item.body + 1, tokens.partner(item.body))
                self.out[item.body] = "{ __builtin_unreachable();"
        return tokens.text()

    def _head(self, item: Item) -> set[str]:
        return set(self.words[item.start : item.body])

    def _is_for_host_only(self, item: Item) -> bool:
        needed = {"__global__", "__device__", "constexpr", "consteval", "auto"}
        if item.kind != "function" or self._head(item) & needed:
            return False
        # A definition need not repeat what its declaration said.
        return self.words[item.parameters - 1] not in self._declared_for_device

    def _function(self, item: Item) -> None:
        head = self._head(item)
        if "__host__" in head and self.host_side:
            self.on_both.update(range(item.body, item.stop))
        if head & {"__global__", "__device__"} or self.host_code == "absent":
            self._device_code(item.parameters, item.stop)
        else:
            for at in range(item.body, item.stop):
                if self.words[at] == "__device__":  # of a lambda
                    body = self.tokens.find("{", at, item.stop) or at
                    self._device_code(at, self.tokens.partner(body))
        if "__global__" in head:
            self._kernel(item)

    def _kernel(self, item: Item) -> None:
        """The function now launches its old body, so a plain call does what `<<<>>>` did."""
        tokens, words = self.tokens, self.words
        declarations, arguments = [f"{OURS}Passes& cuferry_passes"], []
        for part in tokens.split(item.parameters + 1, tokens.partner(item.parameters)):
            if (at := declared_name(tokens, part)) is not None:
                name, pack = words[at], "..." if words[at - 1] == "..." else ""
                declarations.append(f"{OURS}Passed<decltype({name})>{pack} {name}")
                arguments.append(f", {OURS}Argument<decltype({name})>({name}){pack}")
        bounds = ""
        if (at := tokens.find("__launch_bounds__", item.start, item.body)) is not None:
            bounds = ", " + tokens.spell(at + 2, tokens.partner(at + 1))
        # Threads may wait for each other through volatile memory, unseen by the optimiser.
        number = 0 if self._has_volatile else item.body
        strided = bool(number) and not self.host_side and rewrite_strided_loop(tokens, item)
        # The code around the body is given a file of its own, which keeps it out of reports.
        self.out[item.body] = (
            "{ static constexpr auto& cuferry_function = __func__; "
            f"const {OURS}Definition cuferry_kernel(cuferry_function{bounds}); {GENERATED}"
            f"{OURS}launch<{number}, {int(strided)}>(cuferry_kernel, []({', '.join(declarations)})"
            f" __attribute__((always_inline)){tokens.line_marker(item.body)}{{"
        )
        self.out[item.stop - 1] = (
            f"}}{GENERATED}{''.join(arguments)}); {tokens.line_marker(item.stop - 1)}}}"
        )
        for at in range(item.body, item.stop):
            if words[at] in ("__func__", "__FUNCTION__"):
                self.out[at] = "cuferry_function"

    def _device_code(self, start: int, stop: int) -> None:
        self.on_device.update(range(start, stop))
        for at in range(start, stop):
            if self.words[at] in ("asm", "__asm", "__asm__"):
                self._assembly(at)
            elif self.words[at] == "volatile":
                self._volatile(at, start, stop)
            elif self.words[at : at + 2] == ["while", "("]:
                if self._polled & set(self.words[at : self.tokens.partner(at + 1)]):
                    self.out[at + 1] += f"{OURS}keep_step(), "
            elif self.words[at] == "static" and self.host_side:
                self.host_side.local_static(at)

    def _assembly(self, at: int) -> None:
        opening = self.tokens.find("(", at, self.tokens.end) or at
        if self.words[opening + 1] != '""':  # which only restrains the optimiser
            self.tokens.erase(at, self.tokens.partner(opening) + 1)
            self.out[at] = f"{OURS}inline_ptx()"

    def _volatile(self, at: int, start: int, stop: int) -> None:
        """Keeps lanes in step at each `name[...]` and `*name`, and each use of a shared scalar."""
        tokens, words = self.tokens, self.words
        first = at
        while is_name(words[first - 1]):
            first -= 1
        is_parameter = first == start + 1 or words[first - 1] == ","
        if words[at + 1] == "(" or not (is_parameter or words[first - 1] in (";", "{", "}")):
            return
        level = tokens.outer(first, stop)
        end = next((end for end in level if words[end] in (";", ",", ")")), stop)
        if (name := declared_name(tokens, range(first, end))) is None:
            return
        shared = "__shared__" in words[first:end]
        if not (shared or "*" in words[first:name] or (is_parameter and words[name + 1] == "[")):
            return
        for use in range(end, tokens.find("}", end, stop) or stop):
            before, after = words[use - 1], words[use + 1]
            if words[use] != words[name] or before in (".", "->", "::"):
                continue
            declares = is_name(before) and before not in BEFORE_EXPRESSIONS
            follows = before == "*" and words[use - 2] in ("(", "!", "=", "==", "!=", ";", "{")
            if not declares and (after in ("[", "->") or follows or (shared and before != "*")):
                self.out[use] = f"({OURS}keep_step(), {words[use]})"

    def _shared(self, at: int) -> None:
        """The declaration becomes a typedef, and each name a reference to storage of that type."""
        tokens, words = self.tokens, self.words
        statement = statement_around(tokens, at)
        dynamic = re.search(r"\bextern\b.*\[ ?\]", tokens.spell(statement.start, statement.stop))
        for position in tokens.level(statement.start, statement.stop):
            if words[position] in ("extern", "static", "inline"):
                self.out[position] = ""
            elif words[position] in ATTRIBUTES:
                tokens.erase(position, tokens.partner(position + 1) + 1)
        self.out[statement.start] = "typedef " + self.out[statement.start]
        for position in declared_names(tokens, statement.start, statement.stop):
            name, alias = words[position], f"cuferry_shared_{position}"
            self.out[position] = alias
            if dynamic:
                target = f"{OURS}dynamic_shared<{alias}>()"
            else:
                self.out[statement.stop] += f" static __thread {OURS}Shared<{alias}> {alias}_;"
                target = f'{alias}_.get("{name}")'
            self.out[statement.stop] += f" static thread_local {alias}& {name} = {target};"
