"""The forms of PTX's floating-point instructions, each with its meaning in plain Python."""

import functools
import itertools
import math
import operator
from fractions import Fraction

import numpy as np
from backends.cpu.differential.formats import (
    REALS,
    clamp,
    integer,
    join,
    split,
    square_root,
    width,
)
from backends.cpu.differential.forms import Form, plain

MODES = ["rn", "rz", "rm", "rp"]
WHOLE = {"rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil}
INTEGERS = [sign + size for sign in "us" for size in ("8", "16", "32", "64")]
HALVES, BRAINS = ["f16", "f16x2"], ["bf16", "bf16x2"]


def spellings(*parts):
    """Each part is a word, or a list of choices of which one may be empty."""
    choices = [[part] if isinstance(part, str) else part for part in parts]
    return [".".join(filter(None, words)) for words in itertools.product(*choices)]


def elements(kind, bits, flushes):
    real = REALS[kind.removesuffix("x2")]
    values = map(real.value, split(bits, real.width, width(kind)))
    return [real.flush(value) if flushes else value for value in values]


def pack(kind, values, words, flushes):
    real = REALS[kind.removesuffix("x2")]
    mode = next((word for word in words if word in (*MODES, "rna")), "rn")

    def finish(exact):
        value = real.round(exact, mode)
        if "satfinite" in words and math.isinf(value):
            value = math.copysign(real.largest, value)
        if "sat" in words:
            value = min(value, 1.0) if value > 0 else 0.0
        if "relu" in words and value <= 0:
            value = 0.0
        return real.bits(real.flush(value) if flushes else value)

    return join(map(finish, values), real.width)


def ieee(function, *values):
    with np.errstate(all="ignore"):
        return float(function(*map(np.float64, values)))


def is_ordinary(*values):
    return all(value and math.isfinite(value) for value in values)


def is_negative(value):
    return value < 0 or (value == 0 and math.copysign(1, value) < 0)


def total(words, a, b):
    if special := [x for x in (a, b) if isinstance(x, float) and not math.isfinite(x)]:
        return sum(special)
    if exact := Fraction(a) + Fraction(b):
        return exact
    return -0.0 if (any if "rm" in words else all)(map(is_negative, (a, b))) else 0.0


def product(words, a, b):
    return Fraction(a) * Fraction(b) if is_ordinary(a, b) else a * b


def quotient(words, a, b):
    return Fraction(a) / Fraction(b) if is_ordinary(a, b) else ieee(np.divide, a, b)


def extreme(words, a, b):
    numbers = [abs(x) if "abs" in words else x for x in (a, b) if x == x]
    if len(numbers) < (2 if "NaN" in words else 1):
        return math.nan
    found = {"min": min, "max": max}[words[0]](numbers, key=lambda x: (x, math.copysign(1, x)))
    return (
        math.copysign(found, math.copysign(1, a) * math.copysign(1, b)) if "abs" in words else found
    )


def quick_quotient(words, a, b):
    return a * math.copysign(0, b) if abs(b) > 2.0**126 else quotient(words, a, b)


def by_numpy(function):
    return 1, lambda words, a: ieee(function, a)


MEANINGS = {
    "add": (2, total),
    "sub": (2, lambda words, a, b: total(words, a, -b)),
    "mul": (2, product),
    "fma": (3, lambda words, a, b, c: total(words, product(words, a, b), c)),
    "mad": (3, lambda words, a, b, c: total(words, product(words, a, b), c)),
    "div": (
        2,
        lambda words, a, b: (quick_quotient if "approx" in words else quotient)(words, a, b),
    ),
    "rcp": (1, lambda words, a: quotient(words, 1.0, a)),
    "sqrt": (1, lambda words, a: square_root(a) if 0 < a < math.inf else ieee(np.sqrt, a)),
    "neg": (1, lambda words, a: -a),
    "abs": (1, lambda words, a: abs(a)),
    "copysign": (2, lambda words, a, b: math.copysign(b, a)),
    "min": (2, extreme),
    "max": (2, extreme),
    "rsqrt": by_numpy(lambda a: 1 / np.sqrt(a)),
    "ex2": by_numpy(np.exp2),
    "lg2": by_numpy(np.log2),
    "sin": (1, lambda words, a: ieee(np.sin, a * (math.tau if "2pi" in words else 1))),
    "cos": (1, lambda words, a: ieee(np.cos, a * (math.tau if "2pi" in words else 1))),
    "tanh": by_numpy(np.tanh),
}


def arithmetic(spelling, bound=None, operand=None):
    *words, kind = spelling.split(".")
    count, meaning = MEANINGS[words[0]]
    flushes = "ftz" in words

    def reference(*row):
        columns = [elements(kind, bits, flushes) for bits in row]
        return pack(kind, map(functools.partial(meaning, words), *columns), words, flushes)

    left_open = {
        "any_nan": kind == "f64" or words[0] == "copysign",
        "may_underflow": flushes and words[0] == "div" and not bound,
    }
    return plain(spelling, kind, [operand or kind] * count, reference, bound=bound, **left_open)


def arithmetic_forms():
    basic, others, extremes = ["add", "sub", "mul", "fma"], ["div", "rcp", "sqrt"], ["min", "max"]
    exact = [
        *spellings([*basic, *others], MODES, ["f32", "ftz.f32", "f64"]),
        *spellings(basic[:3], ["f32", "f64", "ftz.sat.f32", *HALVES, *BRAINS]),
        *spellings(basic, "rn", ["sat.f32", "sat.f16", "sat.f16x2", "ftz.f16", "ftz.f16x2"]),
        *spellings("fma.rn", ["", "relu"], [*HALVES, *BRAINS]),
        *spellings("mad", ["rn.f32", "rz.f64"]),
        *spellings(
            ["neg", "abs", *extremes], ["f32", "ftz.f32", "f64", "ftz.f16", *HALVES, *BRAINS]
        ),
        *spellings(extremes, ["NaN", "xorsign.abs", "NaN.xorsign.abs"], ["f32", "f16x2", "bf16"]),
        *spellings("copysign", ["f32", "f64"]),
    ]
    yield from map(arithmetic, exact)
    singles = ["f32", "ftz.f32"]
    for names, bound in [
        (spellings(["div.approx", "div.full", "ex2.approx"], singles), (2**-22, 2**-148)),
        (spellings(["rcp", "sqrt", "rsqrt"], "approx", singles), (2**-22.9, 2**-149)),
        (spellings("lg2.approx", singles), (2**-22, 2**-22)),
        (["tanh.approx.f32"], (2**-11, 0)),
        (spellings(["ex2", "tanh"], "approx", HALVES), (2**-9.9, 2**-24)),
        (spellings(["ex2.approx.ftz", "tanh.approx"], BRAINS), (2**-7, 0)),
        (spellings(["rcp", "rsqrt"], "approx.ftz.f64"), (2**-18, 2**-1022)),
        (["rsqrt.approx.f64"], (2**-50, 0)),
    ]:
        yield from (arithmetic(name, bound) for name in names)
    for name in spellings(["sin", "cos"], "approx", singles):
        yield angle_form(name)


def angle_form(name):
    return arithmetic(name, (0, 2**-20.5), "angle32")


def contraction_forms():
    """What ptxas makes of products and sums that name no rounding."""
    for kind in ("f32", "ftz.f32", "f64", "f16", "bf16x2"):
        yield from contractions(kind)


def contractions(spelling):
    kind = spelling.split(".")[-1]
    mul, add, neg, fma = (
        arithmetic(f"{name}.{spelling}").reference for name in ("mul", "add", "neg", "fma.rn")
    )
    # Each step is an opcode and its registers.
    sequences = {
        "mul t a b, add d t c": fma,
        "mul t a b, sub d t c": lambda a, b, c: fma(a, b, neg(c)),
        "mul t a b, sub d c t": lambda a, b, c: fma(neg(a), b, c),
        "mul t a b, neg u t, add d c u": lambda a, b, c: fma(neg(a), b, c),
        "mul u c c, mul t a b, add d t u": lambda a, b, c: fma(a, b, mul(c, c)),
        "mul t a b, add u t c, add d u t": lambda a, b, c: fma(a, b, fma(a, b, c)),
        "mul t a b, mul u c c, add v t u, add d v t": lambda a, b, c: add(
            fma(c, c, mul(a, b)), mul(a, b)
        ),
        "mul t a b, add u t c, mul d u t": lambda a, b, c: mul(add(mul(a, b), c), mul(a, b)),
        "mul.rn t a b, add d t c": lambda a, b, c: add(mul(a, b), c),
        "mul t a b, add.rn d t c": lambda a, b, c: add(mul(a, b), c),
    }
    if kind in BRAINS:
        sequences["mul t a b, neg u t, add d c u"] = lambda a, b, c: add(neg(mul(a, b)), c)
    for sequence, reference in sequences.items():
        steps = [step.split() for step in sequence.split(", ")]
        text = " ".join(f"{name}.{spelling} {', '.join(registers)};" for name, *registers in steps)
        text = f".reg .b{width(kind)} t, u, v; {text}"
        yield Form(text, kind, (kind,) * 3, reference, any_nan=kind == "f64")


def conversion(spelling, count=1):
    *words, to, source = spelling.split(".")
    whole = next((WHOLE[word] for word in words if word in WHOLE), None)

    def reference(*row):
        if source in INTEGERS:
            values = [integer(source, row[0]) or 0.0]
        else:
            flushes = "ftz" in words and source == "f32"
            values = [value for bits in reversed(row) for value in elements(source, bits, flushes)]
        if whole and math.isfinite(values[0]):
            values = [math.copysign(whole(values[0]), values[0])]
        if to not in INTEGERS:
            bits = pack(to, values, words, "ftz" in words and to == "f32")
            return bits & -(1 << 13) if to == "tf32" else bits
        if values[0] != values[0]:
            return (source == "f64" or width(to) == 64) << width(to) - 1
        return int(clamp(to, values[0]))

    any_nan = (to in REALS and source == "f64") or to in ("f64", "tf32")
    any_nan |= to == "f32" and source != "f16"
    return plain(spelling, to, [source] * count, reference, any_nan=any_nan)


def conversion_forms():
    wide = ["f32", "f64"]
    one = [
        *spellings("cvt", [*WHOLE], INTEGERS, wide),
        *spellings("cvt", [*WHOLE], ["s16", "u32", "s64"], ["f16", "bf16"]),
        *spellings("cvt", ["rmi", "rpi"], "ftz", ["s32", "f32"], "f32"),
        *spellings("cvt", [*WHOLE], ["f16.f16", "bf16.bf16", "f32.f32", "f64.f64"]),
        *spellings("cvt", MODES, wide, ["u32", "s32", "u64", "s64"]),
        *spellings("cvt", MODES, ["f16", "bf16"], ["u16", "s32", "u64", *wide]),
        *spellings("cvt.rn", ["f32", "sat.f32"], ["u8", "s8", "u16", "s16"]),
        *spellings("cvt", MODES, ["", "ftz"], "f32.f64"),
        *spellings("cvt", wide, ["f16", "bf16"]),
        *spellings("cvt", ["f64.f32", "ftz.f64.f32", "ftz.f32.f32", "sat.f32.f32", "sat.f64.f64"]),
        *spellings("cvt.rn", ["f16.bf16", "bf16.f16", "ftz.f16.f32", "sat.f16.f32"]),
        *spellings("cvt", ["rn", "rz"], ["relu", "satfinite"], ["f16", "bf16"], "f32"),
        *spellings("cvt", ["rna", "rna.satfinite", "rn", "rz", "rn.relu"], "tf32.f32"),
        *spellings("cvt.rn.satfinite", ["", "relu"], ["e4m3x2", "e5m2x2"], "f16x2"),
        *spellings("cvt.rn", ["", "relu"], "f16x2", ["e4m3x2", "e5m2x2"]),
        *spellings("cvt.sat", ["u8.s32", "s8.u16", "u16.s8", "s16.s64", "u32.s32", "s32.u64"]),
        *spellings("cvt.sat", ["u64.s64", "s64.u64", "u64.s16", "s32.s64"]),
    ]
    two = [
        *spellings("cvt", ["rn", "rz"], ["", "relu", "satfinite"], ["f16x2", "bf16x2"], "f32"),
        *spellings("cvt.rn.satfinite", ["", "relu"], ["e4m3x2", "e5m2x2"], "f32"),
    ]
    return [*map(conversion, one), *(conversion(spelling, 2) for spelling in two)]


ORDERED = ["eq", "ne", "lt", "le", "gt", "ge"]
UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
PREDICATES = "selp.b32 d, 1, 0, p; @q add.u32 d, d, 2;"


def compare(words, kind, a, b):
    """For each element."""
    name = UNSIGNED.get(words[1], words[1])

    def holds(x, y):
        if x != x or y != y:
            return name == "nan" or name.endswith("u")
        return name == "num" or (name != "nan" and getattr(operator, name[:2])(x, y))

    if kind in INTEGERS:
        return [holds(integer(kind, a), integer(kind, b))]
    return list(map(holds, *(elements(kind, bits, "ftz" in words) for bits in (a, b))))


def comparison(spelling):
    *words, kind = spelling.split(".")
    combine = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}.get([*words, ""][2])
    result = words[-1] if words[0] == "set" else "b32"

    def reference(a, b, c=0):
        found = compare(words, kind, a, b)
        if words[0] == "setp" and len(found) == 1:
            found.append(not found[0])
        found = [combine(each, not c) for each in found] if combine else found
        if words[0] == "setp":
            return join(found, 1)
        truth = -1 if result in INTEGERS else REALS[result.removesuffix("x2")].bits(1.0)
        return join([truth * each for each in found], width(result) // len(found))

    names, kinds = ("a, b, !c;", (kind, kind, "pred")) if combine else ("a, b;", (kind, kind))
    if words[0] == "set":
        text = f"{spelling} d, {names}"
    elif kind in ("f16", "bf16"):
        text = f"{spelling} p, {names} not.pred q, p; {PREDICATES}"
    else:
        text = f"{spelling} p|q, {names} {PREDICATES}"
    return Form(text, result, kinds, reference)


def classification(test, kind):
    def reference(bits):
        size = abs(REALS[kind].value(bits))
        subnormal = 0 < size < REALS[kind].least_normal
        return {
            "finite": size < math.inf,
            "infinite": size == math.inf,
            "number": size == size,
            "notanumber": size != size,
            "normal": size < math.inf and not subnormal,
            "subnormal": subnormal,
        }[test]

    return Form(f"testp.{test}.{kind} p, a; selp.b32 d, 1, 0, p;", "b32", (kind,), reference)


def selection(spelling):
    *words, kind, tested = spelling.split(".")

    def reference(c, a, b):
        return a if compare([*words[:1], "ge", *words], tested, c, 0)[0] else b

    return Form(f"{spelling} d, b, c, a;", kind, (tested, kind, kind), reference)


def comparison_forms():
    every = [*ORDERED, *(name + "u" for name in ORDERED), "num", "nan"]
    names = [
        *spellings("setp", every, ["f32", "f64", "f16x2"]),
        *spellings("setp", ["eq", "gtu"], ["ftz.f32", "f16", "ftz.f16", "bf16", "bf16x2"]),
        *spellings("setp", ORDERED, ["s16", "u64"]),
        *spellings("setp", [*UNSIGNED], "u32"),
        *spellings("setp.lt", ["and", "or", "xor"], ["s32", "f32", "f16x2"]),
        *spellings("set", ["le", "ne.and"], ["u32", "f32", "f16"], ["s32", "f32", "f64"]),
        *spellings("set.geu", ["f16x2.f16x2", "u32.f16x2", "bf16x2.bf16x2", "u16.f16", "s32.bf16"]),
        *spellings("set.geu", ["f16.f16", "bf16.f32", "ftz.u32.f32"]),
    ]
    yield from map(comparison, names)
    for test in ("finite", "infinite", "number", "notanumber", "normal", "subnormal"):
        yield from (classification(test, kind) for kind in ("f32", "f64"))
    yield from map(selection, spellings("slct", ["u32.s32", "u64.f32", "ftz.u16.f32"]))


FORMS = [*arithmetic_forms(), *contraction_forms(), *conversion_forms(), *comparison_forms()]
