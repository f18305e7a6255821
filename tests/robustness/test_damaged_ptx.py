"""Whatever is done to PTX, loading it and lowering its kernels ends well or in a clear error."""

import functools
import random
import re
from pathlib import Path

import pytest

from cuferry._backends.cpu import runtime
from cuferry._compiler import build
from cuferry._compiler.model import Recipe

KERNELS = Path(__file__).parents[1] / "backends/cpu"
HEADING = b".version 9.0\n.target sm_90\n.address_size 64\n"
ODD = [b"", b"-1", b"0", b"4294967296", b"18446744073709551615", b"9" * 40, b"_", b"{", b"}", b"["]
ODD += [b'"', b"/*", b"\0", b"\xff", b".b128", b".v8", b".pred", b"0f7FC00000", b"|", b"!", b"("]


@functools.cache
def sample(name):
    recipe = Recipe((str(KERNELS / name),))
    [text] = build.ptx(recipe, build.reflect(recipe, "sm_90"), "sm_90")
    return text


def load(text):
    """The number of kernels that are lowered."""
    image = runtime.Image([text])
    names = re.findall(rb"\.entry (\w+)", text)
    kernels = filter(None, (image.kernel(0, name.decode()) for name in names))
    return len([kernel.synchronises_grid() for kernel in kernels])


def damage(tokens, choose):
    tokens = tokens.copy()
    for _ in range(choose.choice([1, 1, 3, 30])):
        at = choose.randrange(len(tokens))
        near = tokens[max(at - 200, 0) : at + 200]
        tokens[at : at + choose.choice([0, 1, 1, 1, 9])] = [
            choose.choice(choose.choice([ODD, near]))
        ]
    return b"".join(tokens[: choose.choice([None] * 9 + [at])])


@pytest.mark.parametrize("name", ["blocks.cu", "language.cu", "mistakes.cu"])
@pytest.mark.parametrize("rounds", [200, pytest.param(20_000, marks=pytest.mark.large)])
def test_random_damage(name, rounds):
    assert load(sample(name)) > 1
    tokens, choose = re.findall(rb"(?s)[.%]?\w+\s*|.", sample(name)), random.Random(rounds)
    reasons = []
    for _ in range(rounds):
        try:
            load(damage(tokens, choose))
        except (RuntimeError, MemoryError) as error:
            reasons.append(str(error))
    assert 0 < len(reasons) < rounds
    assert all(reasons)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"", "version"),
        (b"\x7fELF" + bytes(60), "PTX"),
        (HEADING + b".entry k() { mov.u32 %r1, ", "line 4"),
        (
            HEADING + b".entry k() { mov.u32 %r1, " + b"{" * 10**5 + b"}" * 10**5 + b"; }",
            "64 levels",
        ),
        (HEADING + b".entry k() " + b"{" * 10**5 + b"}" * 10**5, "64 levels"),
        (HEADING + b".global .b8 x[99999999999][99999999999];", "1 TiB"),
        (HEADING + b".entry k(.param .b8 p[40000]) { ret; }", "32,764"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_error_names_the_cause(text, words):
    with pytest.raises(RuntimeError, match=words):
        load(text)


def test_oversized_input_is_refused():
    with pytest.raises(RuntimeError, match="256 MiB"):
        runtime.Image([HEADING + bytes(256 << 20)])
