"""Intrinsics and maths functions, against plain Python. The kernels are made from the tables."""

import functools
import math
from fractions import Fraction
from statistics import NormalDist

import ml_dtypes
import numpy as np
import pytest

import cuferry as cf


def signed(value, bits=32):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def parts(value, bits, sign):
    found = [value >> shift & (1 << bits) - 1 for shift in range(0, 32, bits)]
    return [signed(part, bits) for part in found] if sign else found


def packed(bits, sign, compute):
    def reference(a, b, c):
        results = map(compute, *(parts(value, bits, sign) for value in (a, b, c)))
        return sum(result % (1 << bits) << bits * i for i, result in enumerate(results))

    return reference


def dot(left, right):
    return sum(x * y for x, y in zip(left, right, strict=True))


def nth_bit(mask, base, n):
    return [*(bit for bit in range(base, 32) if mask >> bit & 1), -1, -1][n - 1]


# Of three unsigned words; the results are compared modulo 2**32.
INTEGER = {
    "__popc(a)": lambda a, b, c: a.bit_count(),
    "__popcll(1ull * a << 32 | b)": lambda a, b, c: a.bit_count() + b.bit_count(),
    "__clz(a)": lambda a, b, c: 32 - a.bit_length(),
    "__clzll(a)": lambda a, b, c: 64 - a.bit_length(),
    "__ffs(a)": lambda a, b, c: (a & -a).bit_length(),
    "__ffsll(1ll * a << 31)": lambda a, b, c: (a & -a).bit_length() + 31 if a else 0,
    "__brev(a)": lambda a, b, c: int(f"{a:032b}"[::-1], 2),
    "__brevll(a) >> 40": lambda a, b, c: int(f"{a:064b}"[::-1], 2) >> 40,
    "__fns(a, b % 32, 2)": lambda a, b, c: nth_bit(a, b % 32, 2),
    "__byte_perm(a, b, c & 0x7777)": lambda a, b, c: sum(
        (parts(a, 8, False) + parts(b, 8, False))[c >> 4 * i & 7] << 8 * i for i in range(4)
    ),
    "__funnelshift_l(a, b, c)": lambda a, b, c: (b << 32 | a) << c % 32 >> 32,
    "__funnelshift_rc(a, b, c % 40)": lambda a, b, c: (b << 32 | a) >> min(c % 40, 32),
    "__mul24(a, b)": lambda a, b, c: signed(a, 24) * signed(b, 24),
    "__umul24(a, b)": lambda a, b, c: a % 2**24 * (b % 2**24),
    "__mulhi(a, b)": lambda a, b, c: signed(a) * signed(b) >> 32,
    "__umulhi(a, b)": lambda a, b, c: a * b >> 32,
    "__umul64hi(1ull * a << 32, 1ull * b << 20)": lambda a, b, c: a * b >> 12,
    "__mul64hi(-(1ll * a << 30), 1ll * b << 20)": lambda a, b, c: -a * b >> 14,
    "__rhadd(int(a), int(b))": lambda a, b, c: signed(a) + signed(b) + 1 >> 1,
    "__uhadd(a, b)": lambda a, b, c: a + b >> 1,
    "__sad(a, b, c)": lambda a, b, c: abs(signed(a) - signed(b)) + c,
    "__usad(a, b, c)": lambda a, b, c: abs(a - b) + c,
    "__dp4a(int(a), int(b), int(c))": lambda a, b, c: dot(parts(a, 8, 1), parts(b, 8, 1)) + c,
    "__dp2a_hi(a, b, c)": lambda a, b, c: dot(parts(a, 16, 0), parts(b, 8, 0)[2:]) + c,
    "min(int(a), b)": lambda a, b, c: min(a, b),
    "max(int(a), int(b))": lambda a, b, c: max(signed(a), signed(b)),
    "__vadd2(a, b)": packed(16, False, lambda a, b, c: a + b),
    "__vaddss4(a, b)": packed(8, True, lambda a, b, c: min(max(a + b, -128), 127)),
    "__vsubus2(a, b)": packed(16, False, lambda a, b, c: max(a - b, 0)),
    "__vabsss4(a)": packed(8, True, lambda a, b, c: min(abs(a), 127)),
    "__vavgs4(a, b)": packed(8, True, lambda a, b, c: int((a + b + math.copysign(1, a + b)) / 2)),
    "__vcmplts2(a, b)": packed(16, True, lambda a, b, c: -(a < b)),
    "__vsetgeu4(a, b)": packed(8, False, lambda a, b, c: int(a >= b)),
    "__vsadu4(a, b)": lambda a, b, c: int(
        np.abs(np.subtract(parts(a, 8, 0), parts(b, 8, 0))).sum()
    ),
    "__vimax3_s16x2_relu(a, b, c)": packed(16, True, lambda a, b, c: max(a, b, c, 0)),
    "__viaddmin_u32(a / 2, b / 2, c)": lambda a, b, c: min(a // 2 + b // 2, c),
}


def directed(exact, mode):
    """The float32 next to `exact` in a direction."""
    nearest = np.float32(float(exact))
    upward = {"ru": True, "rd": False, "rz": exact < 0}[mode]
    error = Fraction(float(nearest)) - exact
    if error == 0 or (error > 0) == upward:
        return nearest
    return np.nextafter(nearest, np.float32(math.inf if upward else -math.inf))


def directed_forms(mode):
    return {
        f"__fadd_{mode}(x, y)": lambda x, y: directed(Fraction(x) + Fraction(y), mode),
        f"__fdiv_{mode}(x, y)": lambda x, y: directed(Fraction(x) / Fraction(y), mode),
        f"__fmaf_{mode}(x, y, x)": lambda x, y: directed(Fraction(x) * (Fraction(y) + 1), mode),
        f"__double2float_{mode}(1.0 * x * y)": lambda x, y: directed(Fraction(x * y), mode),
    }


f16, bf16 = np.float16, ml_dtypes.bfloat16

# Of two floats with 0 < |x| < 1 < y, whose results CUDA defines to the bit.
EXACT = {
    **directed_forms("ru"),
    **directed_forms("rd"),
    **directed_forms("rz"),
    "__fsqrt_rn(y)": lambda x, y: np.sqrt(np.float32(y)),
    "__float2int_rn(int(x * 16) / 2.0f)": lambda x, y: round(int(x * 16) / 2),
    "__float2int_rd(x * 64)": lambda x, y: math.floor(x * 64),
    "__float2uint_ru(y * 64)": lambda x, y: math.ceil(y * 64),
    "__float2int_rz(x * 1e30f)": lambda x, y: 2**31 - 1 if x > 0 else -(2**31),
    "__float_as_int(x)": lambda x, y: np.float32(x).view(np.int32),
    "__saturatef(x * 2)": lambda x, y: min(max(2 * x, 0), 1),
    "sizeof(sqrt(x)) + sizeof(abs(x)) + sizeof(min(x, y))": lambda x, y: 12,
    'fmaxf(x, nanf("")) + isnan(x / 0 * 0)': lambda x, y: np.float32(x) + 1,
    "sinpi(double(int(y))) + cospif(int(y) + 0.5f)": lambda x, y: 0,
    "float(__half(x) * __half(y))": lambda x, y: f16(x) * f16(y),
    "float(__hfma(__half(x), __half(y), __half(x)))": lambda x, y: f16(
        float(f16(x)) * float(f16(y)) + float(f16(x))
    ),
    "float(__hadd2(__floats2half2_rn(x, y), __floats2half2_rn(y, x)).y)": lambda x, y: (
        f16(x) + f16(y)
    ),
    "__half2int_rd(__half(x * 64))": lambda x, y: math.floor(f16(x * 64)),
    "float(__nv_bfloat16(x) + __nv_bfloat16(y))": lambda x, y: bf16(x) + bf16(y),
    "float(hfloor(__nv_bfloat16(y)))": lambda x, y: math.floor(bf16(y)),
}

# The same arguments, as doubles in X and Y, each with its relative tolerance.
CLOSE = {
    "rsqrt(Y)": (lambda x, y: y**-0.5, 1e-14),
    "rcbrt(Y)": (lambda x, y: y ** (-1 / 3), 1e-14),
    "exp10(X)": (lambda x, y: 10**x, 1e-14),
    "pow(Y, 3) + lgamma(Y)": (lambda x, y: y**3 + math.lgamma(y), 1e-14),
    "sinpi(X + 4)": (lambda x, y: math.sin(math.pi * x), 1e-12),
    "cospi(Y)": (lambda x, y: math.cos(math.pi * y), 1e-11),
    "erf(erfinv(X))": (lambda x, y: x, 1e-14),
    "erfcinv(erfc(Y))": (lambda x, y: y, 1e-14),
    "erfcx(Y)": (lambda x, y: math.exp(y * y) * math.erfc(y), 1e-13),
    "normcdf(X)": (lambda x, y: NormalDist().cdf(x), 1e-14),
    "normcdfinv(fabs(X))": (lambda x, y: NormalDist().inv_cdf(abs(x)), 1e-13),
    "cyl_bessel_i0(Y)": (lambda x, y: float(np.i0(y)), 1e-13),
    "rnorm3d(X, Y, 2)": (lambda x, y: 1 / math.hypot(x, y, 2), 1e-14),
    "pow(y, 2) + pow(y, x)": (lambda x, y: y**2 + y**x, 1e-6),
    "atan2(x, y)": (math.atan2, 1e-6),
    "__expf(x) + __logf(y)": (lambda x, y: math.exp(x) + math.log(y), 1e-5),
    "float(hexp(__half(x)))": (lambda x, y: math.exp(x), 2e-3),
}

random = np.random.default_rng(11)
EDGES = [0, 1, 2**31, 2**32 - 1, 0x7F80807F]
WORDS = [np.uint32([*random.permutation(EDGES), *random.integers(0, 2**32, 59)]) for _ in "abc"]
FLOATS = [random.uniform(*limits, 64).astype(np.float32) for limits in ((-1, 1), (1, 9))]


def kernel(name, parameters, reads, expressions):
    stores = "\n".join(f"out[{n} * 64 + i] = {text};" for n, text in enumerate(expressions))
    return f"__global__ void {name}({parameters}) {{ int i = threadIdx.x; {reads}\n{stores} }}\n"


@functools.cache
def results(device):
    module = cf.Module(
        "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
        + kernel(
            "integer",
            "unsigned* out, unsigned* as, unsigned* bs, unsigned* cs",
            "unsigned a = as[i], b = bs[i], c = cs[i];",
            INTEGER,
        )
        + kernel(
            "real",
            "double* out, float* xs, float* ys",
            "float x = xs[i], y = ys[i]; double X = x, Y = y;",
            [*EXACT, *CLOSE],
        )
    )
    found = {}
    for function, names, dtype, inputs in (
        (module.integer, [*INTEGER], np.uint32, WORDS),
        (module.real, [*EXACT, *CLOSE], np.float64, FLOATS),
    ):
        out = cf.zeros(64 * len(names), dtype)
        function[1, 64](out, *map(cf.upload, inputs))
        found.update(zip(names, out.download().reshape(-1, 64).tolist(), strict=True))
    return found


def expected(reference, inputs):
    return list(map(reference, *(column.tolist() for column in inputs)))


@pytest.mark.parametrize("call", INTEGER)
def test_integer_intrinsics(device, call):
    assert results(device)[call] == [value % 2**32 for value in expected(INTEGER[call], WORDS)]


@pytest.mark.parametrize("call", EXACT)
def test_roundings_and_conversions(device, call):
    assert results(device)[call] == list(map(float, expected(EXACT[call], FLOATS)))


@pytest.mark.parametrize("call", CLOSE)
def test_maths_functions(device, call):
    reference, tolerance = CLOSE[call]
    assert results(device)[call] == pytest.approx(expected(reference, FLOATS), rel=tolerance)


@pytest.mark.parametrize(
    ("options", "is_fused"), [([], True), (["--fmad=false"], False), (["-G"], False)]
)
def test_a_difference_of_products_is_fused_as_the_options_say(device, options, is_fused):
    module = cf.Module(
        "__global__ void cross(float* out, float a, float b, float c) { *out = a * b - c * c; }",
        options=options,
    )
    x, out = 1 + 2**-13, cf.zeros(1, np.float32)
    module.cross[1, 1](out, x, x, x)
    assert out.download()[0] == is_fused * 2**-26
