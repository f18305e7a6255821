"""Runs forms of PTX instructions on generated operands, on the default device."""

import functools
import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from backends.cpu.differential.formats import REALS, join, width

import cuferry as cf

ROWS, FORMS_PER_KERNEL = 320, 100


@dataclass(frozen=True)
class Form:
    """PTX that computes `d` from `a`, `b`, `c` and `e`. It may use the predicates `p` and `q`."""

    text: str
    result: str
    operands: tuple[str, ...]
    reference: Callable
    # For an approximation: PTX's bound on the error, as (relative, absolute).
    bound: tuple[float, float] | None = None
    any_nan: bool = False
    # With .ftz, PTX does not say if a result that rounds up to the least normal number is flushed.
    may_underflow: bool = False


def plain(spelling, result, operands, reference, **options):
    names = ", ".join("abce"[: len(operands)])
    return Form(f"{spelling} d, {names};", result, tuple(operands), reference, **options)


def edges(kind):
    """The most telling come first."""
    size = width(kind)
    if kind == "angle32":
        return edges("f32")[:8]
    if kind == "count32":
        return [0, 1, 31, 32, 8, 63, 64, 33, 255, 256, 2**32 - 1]
    if kind.endswith("x2"):
        return [join(pair, size // 2) for pair in itertools.pairwise(edges(kind[:-2]))]
    if kind not in REALS:
        top = 1 << size - 1
        mixed = [0x80FF7F00_7F80FF01, 0x8000_7FFF, 0x7FFF_8000, 0x80_0000, 0x100_0001, 65520]
        near_ties = [top >> 1 | top >> bits + 1 | odd for bits in (8, 24, 53) for odd in (0, 1)]
        return [x % (2 * top) for x in [0, 1, -1, top, top - 1, 2, -2, *mixed, *near_ties]]
    real = REALS[kind]
    least, step = real.least_normal, 2.0 ** (1 - real.precision)
    values = [0.0, -0.0, math.inf, math.nan, least * step, -1.0, real.largest, -math.inf]
    values += [least * (step - 1), least, 1 + step, step / 2, -real.largest, 0.5, 1.5, -2.5]
    values += [sign * 2.0**power for sign in (1, -1) for power in (7, 8, 15, 16, 31, 32, 63, 64)]
    values += [464.0, 61440.0, 65519.0, 65520.0, 2.0**-25, 3 * 2.0**-25, 2.0**-134, 2.0**-150]
    values += [
        1 + 2.0**-bits + x for bits in (3, 4, 8, 11, 24) for x in (0, step, 2.0 ** (1 - bits))
    ]
    return [real.bits(real.round(value)) for value in values] + [2**size - 1]


def draw(kind, source):
    size, style = width(kind), source.getrandbits(2)
    if kind == "count32":
        return source.getrandbits(5 + style % 2)
    if kind.endswith("x2"):
        return join([draw(kind[:-2], source) for _ in range(2)], size // 2)
    if kind == "angle32":
        return REALS["f32"].bits((2 * source.random() - 1) * math.pi)
    if kind in REALS and style:
        scale = 2.0 ** (source.getrandbits(style + 2) - 2 ** (style + 1))
        return REALS[kind].bits(REALS[kind].round((2 * source.random() - 1) * scale))
    return source.getrandbits(size) >> (source.getrandbits(6) % size if style == 1 else 0)


@functools.cache
def operands(kinds):
    """Rows of combinations of edges, and then random ones. They never change."""
    source = random.Random(" ".join(kinds))
    each = {1: 100, 2: 14, 3: 5, 4: 3}[len(kinds)]
    rows = list(itertools.product(*(edges(kind)[:each] for kind in kinds)))
    while len(rows) < ROWS:
        picks_edge = [source.getrandbits(3) == 0 for _ in kinds]
        rows.append(
            tuple(
                edges(kind)[source.getrandbits(16) % len(edges(kind))]
                if edge
                else draw(kind, source)
                for kind, edge in zip(kinds, picks_edge, strict=True)
            )
        )
    return rows


def inline_ptx(form):
    lines = [".reg .pred p, q;"]
    for number, (name, kind) in enumerate(zip("abce", form.operands, strict=False), 1):
        size = max(width(kind), 16)
        lines.append(
            f".reg .pred {name}; setp.ne.u64 {name}, %{number}, 0;"
            if kind == "pred"
            else f".reg .b{size} {name}; cvt.u{size}.u64 {name}, %{number};"
        )
    size = max(width(form.result), 16)
    return " ".join(["{", *lines, f".reg .b{size} d;", form.text, f"cvt.u64.u{size} %0, d;", "}"])


def source_of(forms, tables):
    lines = [Path(__file__).with_name("forms.cuh").read_text()]
    for first in range(0, len(forms), FORMS_PER_KERNEL):
        lines.append(f"BEGIN(from_{first}, {ROWS})")
        for number, form in enumerate(forms[first : first + FORMS_PER_KERNEL], first):
            lines.append(f'FORM({number}, {tables.index(form.operands)}, "{inline_ptx(form)}")')
        lines.append("END")
    return "\n".join(lines)


def tidy(form, values):
    """Takes out what PTX leaves open."""
    values = values & np.uint64(2 ** width(form.result) - 1)
    if form.any_nan:
        real = REALS[form.result]
        is_nan = values & np.uint64(real.bits(math.nan)) > real.bits(math.inf)
        values[is_nan] = real.bits(math.nan)
    if form.may_underflow:
        values[values & np.uint64(2**31 - 1) == 1 << 23] &= np.uint64(1 << 31)
    return values


def run(forms, spacing=1, **options):
    """The results for each form's text. One thread in every `spacing` computes a row."""
    tables = sorted({form.operands for form in forms})
    module = cf.Module(source_of(forms, tables), **options)
    rows = [[(*row, 0, 0, 0)[:4] for row in operands(kinds)] for kinds in tables]
    inputs = cf.upload(np.array(rows, np.uint64).ravel())
    out = cf.zeros(len(forms) * ROWS, np.uint64)
    for first in range(0, len(forms), FORMS_PER_KERNEL):
        getattr(module, f"from_{first}")[spacing, ROWS](out, inputs, spacing)
    found = out.download().reshape(-1, ROWS)
    return {form.text: tidy(form, values) for form, values in zip(forms, found, strict=True)}
