"""Shows the runtime which constants and which objects with virtual functions are the host's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

from cuferry._backends.cpu.translation.launches import Launch
from cuferry._backends.cpu.translation.outline import (
    BUILT_IN_TYPES,
    SPACES,
    Item,
    declared_name,
    declared_names,
    statement_around,
)
from cuferry._backends.cpu.translation.tokens import OURS, Tokens

_ACCESS = {"public", "protected", "private"}
_NOT_A_HOST_VARIABLE = SPACES | {"template", "typedef", "using", "operator", "&", "&&"}


def enter_constants(tokens: Tokens, items: list[Item], on_host: set[int]) -> None:
    """Those that only host functions name: a kernel may have its own copy of any other."""
    words = tokens.words
    mentions = defaultdict(list)
    for at, word in enumerate(words):
        mentions[word].append(at)
    statics = (statement_around(tokens, at) for at in mentions["static"] if at in on_host)
    for statement in (*_outside_functions(items), *statics):
        for at in _constants(tokens, statement):
            name, others = words[at], set(mentions[words[at]]) - {at}
            if others and others <= on_host:
                entry = f"{OURS}enter_host_constant({OURS}address({name}), sizeof {name})"
                tokens.out[statement.stop] += f" static const bool cuferry_constant_{at} = {entry};"


def _outside_functions(items: list[Item]) -> Iterator[range]:
    for item in items:
        if item.kind == "namespace":
            yield from _outside_functions(item.members)
        elif item.kind != "function":
            yield range(item.start, item.stop - 1)


def _constants(tokens: Tokens, statement: range) -> list[int]:
    words = tokens.words
    present = {words[at] for at in tokens.level(statement.start, statement.stop)}
    if present & _NOT_A_HOST_VARIABLE or not present & {"const", "constexpr"}:
        return []
    if "extern" in present and not present & {"=", "{"}:
        return []
    names = declared_names(tokens, statement.start, statement.stop)
    return [at for at in names if words[at + 1] in ("[", "=", "{") and words[at - 1] != "::"]


def copy_literals(tokens: Tokens, launches: Iterable[Launch]) -> None:
    """A string that is an argument of a launch moves to a variable, since literals are shared."""
    words = tokens.words
    for launch in launches:
        for at in tokens.level(launch.arguments + 1, tokens.partner(launch.arguments)):
            if words[at][:1] == '"' and words[at - 1] in ("(", ",") and words[at + 1] in (",", ")"):
                tokens.out[at] = f"{OURS}host_copy([] {{}}, {words[at]})"


def hook_constructors(tokens: Tokens, on_device: Container[int]) -> None:
    """Gives each class that says `virtual` an empty member, whose constructor tells the runtime."""
    words, bodies = tokens.words, set()
    if "virtual" not in words or _has_constant_objects(tokens, on_device):
        return
    for at, word in enumerate(words):
        if word != "virtual":
            continue
        before = words[at - 1]
        of_base = before in (*_ACCESS, ",") or (before == ":" and words[at - 2] not in _ACCESS)
        if (brace := tokens.find("{" if of_base else "}", at, tokens.end)) is not None:
            bodies.add(min(brace, tokens.partner(brace)))
    for body in bodies:
        # Empty members of different types share an address, so the layout stays as it was.
        member = f"[[no_unique_address]] {OURS}ConstructionHook<cuferry_tag> cuferry_hook;"
        tokens.out[body] += f" struct cuferry_tag; {member}"


def _has_constant_objects(tokens: Tokens, on_device: Container[int]) -> bool:
    """Whether the compiler may build an object for the device, which no hook would see."""
    words = tokens.words
    for at, word in enumerate(words):
        local = word == "constexpr" and at in on_device and words[at - 1] != "if"
        if local or word in ("__device__", "__constant__"):
            statement = statement_around(tokens, at)
            if (name := declared_name(tokens, statement)) is None:
                continue
            head = set(words[statement.start : name])
            is_variable = local or words[name + 1] != "("
            is_number = head & (BUILT_IN_TYPES - {"auto"}) and "<" not in head
            if head & {"const", "constexpr"} and is_variable and not is_number:
                return True
    return False
