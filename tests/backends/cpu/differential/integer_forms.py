"""The forms of PTX's integer instructions, each with its meaning in plain Python."""

import itertools
import operator

from backends.cpu.differential.formats import clamp, integer, join, signed, split, width
from backends.cpu.differential.forms import Form, plain

WORDS, ALL = ["u32", "s32", "u64", "s64"], ["u16", "s16", "u32", "s32", "u64", "s64"]
COUNT, THREE = "count32", ["b32"] * 3


def typed(spelling, kind, count, meaning, result=None):
    """`meaning` takes the operands as the type reads them."""

    def reference(*row):
        return meaning(*(integer(kind, bits) for bits in row))

    return plain(f"{spelling}.{kind}", result or kind, [kind] * count, reference)


def arithmetic(kind):
    size = width(kind)
    for name in ("add", "sub"):
        yield typed(name, kind, 2, getattr(operator, name))
    yield typed("mul.lo", kind, 2, operator.mul)
    yield typed("mul.hi", kind, 2, lambda a, b: a * b >> size)
    yield typed("mad.lo", kind, 3, lambda a, b, c: a * b + c)
    yield typed("mad.hi", kind, 3, lambda a, b, c: (a * b >> size) + c)
    yield typed("sad", kind, 3, lambda a, b, c: abs(a - b) + c)
    yield typed("min", kind, 2, min)
    yield typed("max", kind, 2, max)
    yield plain(f"shr.{kind}", kind, [kind, COUNT], lambda a, n: integer(kind, a) >> min(n, 64))
    if size < 64:
        yield typed("mul.wide", kind, 2, operator.mul, f"b{2 * size}")
    if kind[0] == "s":
        yield typed("neg", kind, 1, operator.neg)
        yield typed("abs", kind, 1, abs)

    def divide(a, b):
        a, b = integer(kind, a), integer(kind, b | 1)
        return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)

    odd = f"or.b{size} b, b, 1;"  # PTX leaves division by zero open
    yield Form(f"{odd} div.{kind} d, a, b;", kind, (kind, kind), divide)
    yield Form(
        f"{odd} rem.{kind} d, a, b;", kind, (kind, kind), lambda a, b: a - divide(a, b) * (b | 1)
    )
    for other in ("u8", "s8", *ALL):
        yield typed(f"cvt.{other}", kind, 1, lambda a: a, other)


def logic(size):
    kind = f"b{size}"
    for name, meaning in (("and", operator.and_), ("or", operator.or_), ("xor", operator.xor)):
        yield typed(name, kind, 2, meaning)
    yield typed("not", kind, 1, operator.invert)
    yield typed("cnot", kind, 1, operator.not_)
    yield plain(f"shl.{kind}", kind, [kind, COUNT], lambda a, n: a << min(n, 64))
    if size > 16:
        yield typed("popc", kind, 1, int.bit_count, "b32")
        yield typed("clz", kind, 1, lambda a: size - a.bit_length(), "b32")
        yield typed("brev", kind, 1, lambda a: join(reversed(split(a, 1, size)), 1))

        def insert(field, base, start, length, kind=kind):
            start, length = field_count(kind, start), field_count(kind, length)
            mask = (1 << length) - 1 << start
            return base & ~mask | field << start & mask

        yield plain(f"bfi.{kind}", kind, [kind, kind, COUNT, COUNT], insert)


def field_count(kind, count):
    return min(count, 255) if width(kind) == 64 else count % 256


def fields(kind):
    size = width(kind)

    def highest(a):
        return max(a, ~a).bit_length() - 1

    def extract(a, start, length):
        start, length = field_count(kind, start), field_count(kind, length)
        field = (integer(kind, a) >> start) % (1 << length)
        return signed(field, length) if kind[0] == "s" and length else field

    yield typed("bfind", kind, 1, highest, "b32")
    yield typed(
        "bfind.shiftamt", kind, 1, lambda a: size - 1 - highest(a) if highest(a) >= 0 else -1, "b32"
    )
    yield plain(f"bfe.{kind}", kind, [kind, COUNT, COUNT], extract)


def carries(kind):
    """Each gives the upper word of a longer result."""
    size, four = width(kind), (kind,) * 4

    def product(a, b):
        return integer(kind, a) * integer(kind, b)

    chains = {
        "add.cc.T d, a, b; addc.T d, c, e;": lambda a, b, c, e: c + e + (a + b >> size),
        "sub.cc.T d, a, b; subc.T d, c, e;": lambda a, b, c, e: c - e - (a < b),
        "add.cc.T a, a, b; addc.cc.T c, c, e; addc.T d, 0, 0;": lambda a, b, c, e: (
            c + e + (a + b >> size) >> size
        ),
        "sub.cc.T a, a, b; subc.cc.T c, c, e; subc.T d, 0, 0;": lambda a, b, c, e: (
            c - e - (a < b) >> size
        ),
        "mad.lo.cc.T d, a, b, c; madc.hi.T d, a, b, e;": lambda a, b, c, e: (
            e + (product(a, b) + c >> size)
        ),
        "add.cc.T d, c, e; madc.lo.cc.T d, a, b, c; addc.T d, 0, 0;": lambda a, b, c, e: (
            a * b % 2**size + c + (c + e >> size) >> size
        ),
        # As ptxas compiles it, a subtraction sets the flag when it does not borrow.
        "sub.cc.T d, a, b; addc.T d, c, e;": lambda a, b, c, e: c + e + (a >= b),
    }
    return [Form(text.replace("T", kind), kind, four, meaning) for text, meaning in chains.items()]


def parts(sign, size, bits):
    return [integer(f"{sign}{size}", part) for part in split(bits, size)]


def narrow(sign):
    kind = f"{sign}32"

    def product(a, b):
        return integer(f"{sign}24", a) * integer(f"{sign}24", b)

    yield typed("mul24.lo", kind, 2, product)
    yield typed("mul24.hi", kind, 2, lambda a, b: product(a, b) >> 16)
    yield typed("mad24.lo", kind, 3, lambda a, b, c: product(a, b) + c)
    yield typed("mad24.hi", kind, 3, lambda a, b, c: (product(a, b) >> 16) + c)

    def halves(name, meaning):
        def reference(a, b):
            return join(map(meaning, parts(sign, 16, a), parts(sign, 16, b)), 16)

        return plain(f"{name}.{sign}16x2", "b32", THREE[:2], reference)

    yield from (halves("add", operator.add), halves("min", min), halves("max", max))
    if sign == "s":
        yield halves("min.relu", lambda a, b: max(min(a, b), 0))
        yield typed("max.relu", kind, 2, lambda a, b: max(a, b, 0))
        yield typed("add.sat", kind, 2, lambda a, b: clamp(kind, a + b))
        yield typed("sub.sat", kind, 2, lambda a, b: clamp(kind, a - b))
        yield typed("mad.hi.sat", kind, 3, lambda a, b, c: clamp(kind, (a * b >> 32) + c))
        yield typed("mad24.hi.sat", kind, 3, lambda a, b, c: clamp(kind, (product(a, b) >> 16) + c))

    def dot(name, size, skipped, other):
        def reference(a, b, c):
            return c + sum(map(operator.mul, parts(sign, size, a), parts(other, 8, b)[skipped:]))

        return plain(f"{name}.{kind}.{other}32", "b32", THREE, reference)

    for other in "us":
        yield from (
            dot("dp4a", 8, 0, other),
            dot("dp2a.lo", 16, 0, other),
            dot("dp2a.hi", 16, 2, other),
        )

    def pack(size):
        def reference(a, b, c=0):
            return c << 2 * size | join([clamp(f"{sign}{size}", signed(x)) for x in (b, a)], size)

        suffix, count = ("", 2) if size == 16 else (".b32", 3)
        return plain(f"cvt.pack.sat.{sign}{size}.s32{suffix}", "b32", THREE[:count], reference)

    yield from map(pack, (2, 4, 8, 16))


def counted(mode):
    def limit(count):
        return min(count, 32) if mode == "clamp" else count % 32

    def extend(sign):
        def reference(a, n):
            return limit(n) and integer(f"{sign}{limit(n)}", a)

        return plain(f"szext.{mode}.{sign}32", "b32", ["b32", COUNT], reference)

    pair = ["b32", "b32", COUNT]
    yield plain(f"shf.l.{mode}.b32", "b32", pair, lambda a, b, n: (b << 32 | a) << limit(n) >> 32)
    yield plain(f"shf.r.{mode}.b32", "b32", pair, lambda a, b, n: (b << 32 | a) >> limit(n))
    yield plain(f"bmsk.{mode}.b32", "b32", [COUNT] * 2, lambda a, n: 2 ** limit(n) - 1 << limit(a))
    yield from map(extend, "us")


# Which byte goes to position `i`, for a selector `s`.
PERMUTATIONS = {
    "f4e": lambda s, i: s + i,
    "b4e": lambda s, i: (s - i) % 8,
    "rc8": lambda s, i: s,
    "ecl": max,
    "ecr": min,
    "rc16": lambda s, i: s % 2 * 2 + i % 2,
}


def permutation(mode):
    def reference(a, b, c):
        source = split(b << 32 | a, 8, 64)
        if mode:
            return join([source[PERMUTATIONS[mode](c % 4, i)] for i in range(4)], 8)
        return join([-(source[s % 8] >> 7) if s & 8 else source[s] for s in split(c, 4, 16)], 8)

    return plain(f"prmt.b32.{mode}".rstrip("."), "b32", THREE, reference)


def nth_set_bit(mask, base, offset):
    base, offset = base % 32, offset % 16 - 8
    positions = range(base, 32) if offset > 0 else range(base, -1, -1) if offset else [base]
    found = [position for position in positions if mask >> position & 1]
    return (found + [-1] * 8)[max(abs(offset) - 1, 0)]


def others():
    yield from map(permutation, ["", *PERMUTATIONS])
    for table, meaning in {
        0xCA: lambda a, b, c: a & b | ~a & c,
        0x96: lambda a, b, c: a ^ b ^ c,
        0x1A: lambda a, b, c: (a & b | c) ^ a,
    }.items():
        yield Form(f"lop3.b32 d, a, b, c, {table};", "b32", (*THREE,), meaning)
    text = "lop3.and.b32 d|p, a, b, c, 0x80, e; @!p mov.b32 d, 7;"
    yield Form(text, "b32", (*THREE, "pred"), lambda a, b, c, e: (e and a & b & c) or 7)
    text = "and.b32 b, b, 31; and.b32 c, c, 15; sub.s32 c, c, 8; fns.b32 d, a, b, c;"
    yield Form(text, "b32", ("b32", COUNT, COUNT), nth_set_bit)


VIDEO = {
    "add": operator.add,
    "sub": operator.sub,
    "absdiff": lambda a, b: abs(a - b),
    "min": min,
    "max": max,
    "avrg": lambda a, b: int((a + b + (1 if a + b >= 0 else -1)) / 2),
}


def packed_video(name, lanes, sign, ending):
    size = 32 // lanes

    def reference(a, b, c):
        found = list(
            map(
                VIDEO.get(name) or getattr(operator, name),
                parts(sign, size, a),
                parts(sign, size, b),
            )
        )
        if ending == ".sat":
            found = [clamp(f"{sign}{size}", each) for each in found]
        return c + sum(found) if ending == ".add" else join(found, size)

    types = f".{sign}32" * 2
    spelling = f"v{name}{lanes}.{sign}32{types}" if name in VIDEO else f"vset{lanes}{types}.{name}"
    return plain(spelling + ending, "b32", THREE, reference)


def video():
    for lanes, sign in itertools.product((2, 4), "us"):
        for name in VIDEO:
            yield from (packed_video(name, lanes, sign, ending) for ending in ("", ".sat", ".add"))
        yield packed_video("lt", lanes, sign, "")
        yield packed_video("ne", lanes, sign, ".add")
    byte, half = (lambda x, i: split(x, 8)[i]), (lambda x, i: split(x, 16)[i])
    for text, meaning in {
        "vadd.s32.u32.s32.sat d, a.b1, b;": lambda a, b, c: clamp("s32", byte(a, 1) + signed(b)),
        "vadd.s32.s32.s32.add d, a, b, c;": lambda a, b, c: a + b + c,
        "vsub.s32.s32.u32.min d, a.h1, b.h0, c;": lambda a, b, c: min(
            signed(half(a, 1), 16) - half(b, 0), signed(c)
        ),
        "vabsdiff.u32.u32.u32.sat d.b2, a.h0, b.b3, c;": lambda a, b, c: (
            c & 0xFF00FFFF | min(abs(half(a, 0) - byte(b, 3)), 255) << 16
        ),
        "vmax.u32.u32.u32.max d, a, b, c;": max,
        "vset.s32.u32.ge.add d, a, b, c;": lambda a, b, c: (signed(a) >= b) + c,
        "vshl.u32.u32.u32.clamp.add d, a, b.b0, c;": lambda a, b, c: (a << min(byte(b, 0), 32)) + c,
        "vshr.s32.s32.u32.wrap d, a, b;": lambda a, b, c: signed(a) >> b % 32,
        "vmad.u32.u32.u32.po.shr7 d, a.h0, b.b1, c;": lambda a, b, c: (
            half(a, 0) * byte(b, 1) + signed(c) + 1 >> 7
        ),
        "vmad.u32.u32.u32.sat d, a.h1, b.h0, c;": lambda a, b, c: clamp(
            "u32", half(a, 1) * half(b, 0) + signed(c)
        ),
        "vmad.u32.u32.u32.shr15 d, a, b, c;": lambda a, b, c: (
            signed(a) * signed(b) + signed(c) >> 15
        ),
        "vmad.s32.s32.u32.sat d, -a.h1, b.h0, c;": lambda a, b, c: clamp(
            "s32", signed(c) - signed(half(a, 1), 16) * half(b, 0)
        ),
        "vsub2.u32.u32.u32 d.h1, a.h20, b.h13, c;": lambda a, b, c: join(
            [c, half(b, 0) - half(a, 1)], 16
        ),
        "vmin4.u32.u32.u32.add d.b20, a.b0123, b.b4444, c;": lambda a, b, c: (
            c + min(byte(a, 3), byte(b, 0)) + min(byte(a, 1), byte(b, 0))
        ),
    }.items():
        yield Form(text, "b32", (*THREE,), meaning)


FORMS = [
    form
    for family, choices in [
        (arithmetic, ALL),
        (logic, (16, 32, 64)),
        (fields, WORDS),
        (carries, WORDS),
        (narrow, "us"),
        (counted, ("wrap", "clamp")),
    ]
    for choice in choices
    for form in family(choice)
] + [*others(), *video()]
