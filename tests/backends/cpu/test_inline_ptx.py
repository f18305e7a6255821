"""What PTX allows but the compiler never writes."""

import numpy as np
import pytest

import cuferry as cf

EXPRESSIONS = {
    "WARP_SZ - 1": 31,
    "(WARP_SZ + (1 << 2) * 3)": 44,
    "(3 > 2) ? 7 : 9": 7,
    "0 ? 1 : 2 <= 1 ? 3 : 4": 4,
    "1 | 2 ^ 7 & 5 == 5": 3,
    "1 != 1 || 2 >= 2 && !0": 1,
    "17 % 5": 2,
    "-7 / 2": -3,
    "-8 >> 1": -4,
    "-1 < 1": 1,
    "-1 < 1U": 0,
    "(.u64)-8 >> 60": 15,
    "(.s64)0xffffffffffffffff >> 60": -1,
    "~0 >> 60": 15,
    "(1 ? -1 : 1U) < 0": 1,  # unlike in C, the other branch's type plays no part
    "1 << 65": 2,
    "1.5 > .25": 1,
}
STATEMENTS = {
    "{.reg .f64 x; mov.f64 x, 1.0 / 4.0 + .5; mov.b64 %0, x;}": np.float64(0.75).view(np.int64),
    "{.reg .v2 .u32 v; mov.u32 v.x, 1; mov.u32 v.g, 2; mov.b64 %0, {v.r, v.y};}": 2**33 + 1,
    "{.reg .v2 .u64 v; .local .align 16 .b8 a[16]; mov.u64 v.x, 3; mov.u64 v.y, 4; "
    "st.local.v2.u64 [a], v; {.reg .u64 v; ld.local.u64 v, [a + 8]; mov.u64 %0, v;}}": 4,
    **{f"mov.b64 %0, {text};": value for text, value in EXPRESSIONS.items()},
}


def test_constant_expressions_and_registers_that_are_vectors(device):
    lines = [
        f'asm volatile("{text.replace("% ", "%% ")}" : "=l"(out[{number}]));'
        for number, text in enumerate(STATEMENTS)
    ]
    module = cf.Module(f"__global__ void run(long* out) {{ {' '.join(lines)} }}")
    out = cf.zeros(len(lines), np.int64)
    module.run[1, 1](out)
    assert dict(zip(STATEMENTS, out.download().tolist(), strict=True)) == STATEMENTS


def test_what_cannot_be_read_is_named_with_its_line():
    source = """extern "C" { __device__ int table[4]; }
        __global__ void run(int* out) {
            asm("ld.global.u32 %0, table[2];" : "=r"(*out));
        }"""
    with pytest.raises(cf.CompileError, match=r"found `\[2\];`, in the code for .*:\d+"):
        cf.Module(source, device="cpu").run[1, 1](cf.zeros(1, np.int32, device="cpu"))
