"""PTX's number types in exact arithmetic. A register's value is an unsigned integer."""

import functools
import math
import string
from dataclasses import dataclass
from fractions import Fraction

import ml_dtypes
import numpy as np


def signed(value, bits=32):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def width(kind):
    if kind.endswith("x2"):
        return 2 * width(kind[:-2])
    if kind in REALS:
        return REALS[kind].width
    return 1 if kind == "pred" else int(kind.lstrip(string.ascii_letters))


def integer(kind, bits):
    return signed(bits, width(kind)) if kind[0] == "s" else bits % (1 << width(kind))


def clamp(kind, value):
    least = -(1 << width(kind) - 1) if kind[0] == "s" else 0
    return min(max(value, least), least + (1 << width(kind)) - 1)


def split(bits, size, total=32):
    return [bits >> shift & (1 << size) - 1 for shift in range(0, total, size)]


def join(parts, size):
    return sum(part % (1 << size) << size * i for i, part in enumerate(parts))


@dataclass(frozen=True)
class Real:
    dtype: type
    precision: int

    @functools.cached_property
    def width(self):
        return 8 * np.dtype(self.dtype).itemsize

    @functools.cached_property
    def least_normal(self):
        return float(ml_dtypes.finfo(self.dtype).smallest_normal)

    @functools.cached_property
    def largest(self):
        limits = ml_dtypes.finfo(self.dtype)
        return self.value(self.bits(float(limits.max)) & -(1 << limits.nmant + 1 - self.precision))

    @functools.cache  # noqa: B019 - the formats last as long as the process
    def value(self, bits):
        with np.errstate(invalid="ignore"):
            return float(np.array(bits, f"u{self.width // 8}").view(self.dtype))

    def bits(self, value):
        """Of a value that the format has. A NaN is the GPU's usual one."""
        if value != value:
            return (1 << self.width - 1) - 1
        return int(np.array(value, self.dtype).view(f"u{self.width // 8}"))

    def flush(self, value):
        return math.copysign(0, value) if abs(value) < self.least_normal else value

    def round(self, exact, mode="rn"):
        if isinstance(exact, float) and not (exact and math.isfinite(exact)):
            return exact
        top, bottom = abs(exact).as_integer_ratio()
        exponent = top.bit_length() - bottom.bit_length()
        exponent -= top << max(-exponent, 0) < bottom << max(exponent, 0)
        unit = max(exponent, math.frexp(self.least_normal)[1] - 1) - self.precision + 1
        bottom <<= max(unit, 0)
        whole, rest = divmod(top << max(-unit, 0), bottom)
        outward = mode == ("rm" if exact < 0 else "rp")
        if mode in ("rn", "rna"):
            whole += 2 * rest > bottom or (2 * rest == bottom and (whole % 2 or mode == "rna"))
        else:
            whole += outward and rest > 0
        size = math.inf if whole.bit_length() + unit > 1024 else math.ldexp(whole, unit)
        if size > self.largest:
            size = math.inf if outward or mode in ("rn", "rna") else self.largest
        return -size if exact < 0 else size


REALS = {
    "f16": Real(np.float16, 11),
    "bf16": Real(ml_dtypes.bfloat16, 8),
    "tf32": Real(np.float32, 11),
    "f32": Real(np.float32, 24),
    "f64": Real(np.float64, 53),
    "e4m3": Real(ml_dtypes.float8_e4m3fn, 4),
    "e5m2": Real(ml_dtypes.float8_e5m2, 3),
}


def square_root(value):
    """Near enough to round as the root itself would."""
    scaled = int(Fraction(value) * 2**1400)
    root = math.isqrt(scaled)
    return Fraction(2 * root + (root * root != scaled), 2**701)
