"""CUDA's maths functions, which the compiler builds from many instructions."""

import math
import random

import numpy as np
from scipy import special

import cuferry as cf

ROWS = 256
ALL, SMALL, UNIT, POSITIVE = (-1e6, 1e6), (-9, 9), (-1, 1), (0, 1e6)
OWN_NAMES = "sin cos tan atan asinh cbrt floor ceil trunc rint fabs"


def half_turns(function):
    return lambda x: function(np.pi * np.longdouble(x - 2 * np.rint(x / 2)))


# Each call has its reference, and the range of x. The second argument, y, is SMALL.
CALLS = {
    **{
        f"{name}(x)": (getattr(np, name.replace("at", "arct").replace("as", "arcs")), ALL)
        for name in OWN_NAMES.split()
    },
    **{
        f"{name}(x)": (getattr(np, name), SMALL)
        for name in ["exp", "exp2", "expm1", "sinh", "cosh", "tanh"]
    },
    **{
        f"{name}(x)": (getattr(np, name), POSITIVE)
        for name in ["log", "log2", "log10", "log1p", "sqrt"]
    },
    **{f"{name}(x)": (getattr(special, name), SMALL) for name in ["erf", "erfc", "erfcx", "exp10"]},
    **{
        f"{name}(x)": (getattr(special, name), (0, 0.8))
        for name in ["j0", "j1", "y0", "y1", "erfinv", "erfcinv"]
    },
    **{
        f"{name}(x, y)": (getattr(np, name), ALL)
        for name in ["fmod", "hypot", "fmin", "fmax", "copysign"]
    },
    "asin(x)": (np.arcsin, UNIT),
    "acos(x)": (np.arccos, UNIT),
    "atanh(x)": (np.arctanh, UNIT),
    "acosh(x)": (np.arccosh, (1, 1e6)),
    "atan2(x, y)": (np.arctan2, SMALL),
    "pow(x, y)": (np.power, (0, 9)),
    "rsqrt(x)": (lambda x: x**-0.5, POSITIVE),
    "rcbrt(x)": (lambda x: 1 / np.cbrt(x), ALL),
    "rhypot(x, y)": (lambda x, y: 1 / np.hypot(x, y), ALL),
    "norm3d(x, y, y)": (lambda x, y: np.sqrt(x * x + 2 * y * y), ALL),
    "rnorm4d(x, y, y, x)": (lambda x, y: (2 * x * x + 2 * y * y) ** -0.5, ALL),
    "sinpi(x)": (half_turns(np.sin), SMALL),
    "cospi(x)": (half_turns(np.cos), SMALL),
    "tgamma(x)": (special.gamma, (0, 9)),
    "lgamma(x)": (special.gammaln, (3, 1e6)),
    "normcdf(x)": (special.ndtr, SMALL),
    "normcdfinv(x)": (special.ndtri, (0, 0.4)),
    "cyl_bessel_i0(x)": (special.i0, SMALL),
    "cyl_bessel_i1(x)": (special.i1, SMALL),
    "jn(3, x)": (lambda x: special.jv(3, x), (4.5, 5.5)),
    "yn(3, x)": (lambda x: special.yv(3, x), (1, 3)),
    "round(x)": (lambda x: np.trunc(x + np.copysign(0.5, x)), ALL),
    "llround(x)": (lambda x: np.trunc(x + np.copysign(0.5, x)), ALL),
    "lrint(x)": (np.rint, ALL),
    "logb(x)": (lambda x: np.frexp(x)[1] - 1, ALL),
    "ldexp(x, int(y))": (lambda x, y: np.ldexp(x, y.astype(int)), ALL),
    "fdim(x, y)": (lambda x, y: np.maximum(x - y, 0), SMALL),
    "remainder(x, y)": (np.vectorize(math.remainder), ALL),
}
# These are above the bounds in CUDA's manual, which for a few functions reach 10 ulp.
TOLERANCES = {"float": 2e-6, "double": 2e-14}


def arguments(limits, seed):
    """Of many sizes, and exact as floats."""
    source, (low, high) = random.Random(seed), limits
    values = [(low + (high - low) * source.random()) for _ in range(ROWS)]
    if low <= 0:
        values = [value / 4 ** (row % 11) for row, value in enumerate(values)]
    return np.float32(values).astype(np.float64)


def expected(call):
    reference, limits = CALLS[call]
    given = [arguments(limits, 1), arguments(SMALL, 2)[::-1]]
    return np.float64(reference(*given[: 1 + (", y" in call or "(y" in call)]))


def run():
    """The results for each type and call, on the default device."""
    names = [(kind, call) for kind in TOLERANCES for call in CALLS]
    lines = ["__global__ void calls(double* out, const double* xs, const double* ys) {"]
    for number, (kind, call) in enumerate(names):
        at = f"{number * ROWS} + threadIdx.x"
        spelling = call.replace("(", "f(", kind == "float")
        lines.append(f"{{ {kind} x = xs[{at}], y = ys[threadIdx.x]; out[{at}] = {spelling}; }}")
    xs = np.concatenate([arguments(CALLS[call][1], 1) for _, call in names])
    out = cf.zeros(len(xs), np.float64)
    module = cf.Module("\n".join([*lines, "}"]))
    module.calls[1, ROWS](out, cf.upload(xs), cf.upload(arguments(SMALL, 2)[::-1].copy()))
    return dict(zip(names, out.download().reshape(-1, ROWS), strict=True))
