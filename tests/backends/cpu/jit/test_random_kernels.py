"""Random kernels, races and mistakes included, do the same whether they are compiled or not."""

import random
import re
import warnings

import numpy as np
import pytest

import cuferry as cf

SIZE = 1 << 14
HEADING = """
__global__ void kernel{}(unsigned* a, unsigned* b, const unsigned* c, unsigned n) {{
    unsigned x = threadIdx.x, y = threadIdx.y, i = y * blockDim.x + x, u = c[i] % 7, v = i, w = n;
    float f = u;
"""


def index(source):
    if source.random() < 0.15:
        return f"{source.choice('uvw')} % {SIZE + source.choice([0, 0, 0, 64])}"
    start = source.choice(["i", "i", "2 * i", "3 * i", "2000 - i", "x", "y", "x * 70 + y", "n"])
    return f"{start} + {source.choice([0, 0, 1, 2, 5000])}"


def value(source, depth=2):
    if depth == 0 or source.random() < 0.2:
        return source.choice([*"xyiuvwn3", f"{source.choice('abc')}[{index(source)}]"])
    forms = ["{} + {}", "{} - {}", "{} * {}", "{} ^ {}", "{} >> ({} & 31)", "{} / ({} | 1)"]
    forms += ["min(0u + {}, 0u + {})", "u & 1 ? {} : {}", "unsigned(f * ({} & 9)) + {}"]
    return f"({source.choice(forms).format(value(source, depth - 1), value(source, depth - 1))})"


def statements(source, depth, stores=True):
    lines = []
    for _ in range(source.randint(2, 4)):
        kind = source.randrange(8 if depth else 5)
        if kind < 2 and stores:
            width = source.choice(["unsigned", "unsigned", "short", "char"])
            lines.append(f"(({width}*){source.choice('ab')})[{index(source)}] = {value(source)};")
        elif kind < 4:
            lines.append(f"{source.choice('uvw')} = {value(source)};")
        elif kind == 4:
            lines.append(f"f = sqrtf(f + {value(source)} % 9) - 1;")
        elif kind == 5:
            test = source.choice(["i == 3", "i < 100", f"{value(source)} & 1"])
            lines.append(f"if ({test}) {{ {statements(source, depth - 1, stores)} }}")
        else:
            body = statements(source, depth - 1, stores and source.random() < 0.5)
            leave = source.choice(["", "if (v % 5 == 0) break;", "if (w & 4) continue;"])
            count = source.choice(["n", "c[i] % 9"])
            lines.append(f"for (int k = {count}; k > 0; k--) {{ u += k; {leave} {body} }}")
    return "\n".join(lines)


def kernel(number, source):
    return HEADING.format(number) + statements(source, 2) + "b[i] += u + v + w + unsigned(f); }"


def record_kernel(number, source):
    """Each thread uses its own record, through pointers that may be one, in mixed widths."""
    sizes = {"char": 1, "short": 2, "unsigned": 4, "long": 8}
    size, types = source.choice([8, 16, 24]), source.sample([*sizes], 2)
    lines = [f"a += i * {size // 4}, b += i * {size // 4};"]
    for _ in range(source.randint(4, 12)):
        name, (x, y) = source.choice(types), source.choices("uvw", k=2)
        element = f"(({name}*){source.choice('ab')})[{source.randrange(size // sizes[name])}]"
        lines.append(source.choice([f"{element} = {x} + {y} * 5;", f"{x} = {y} * 3 + {element};"]))
    return HEADING.format(number) + "\n".join(lines) + "*a += u ^ v ^ w; }"


def outcomes(text, count, check):
    module = cf.Module(text, check=check)
    given = np.random.default_rng(0).integers(0, 2**32, (3, SIZE), np.uint32)
    for number in range(count):
        a, b, c = map(cf.upload, given)
        block = [(32, 8), (100, 1), (1, 1), (16, 5)][number % 4]
        with warnings.catch_warnings(record=True) as reports:
            warnings.simplefilter("always")
            try:
                module[f"kernel{number}"][1, block](a, b if number % 3 else a, c, 6)
            except cf.KernelError as error:
                warnings.warn(str(error), stacklevel=1)
        texts = [re.sub("0x[0-9a-f]+", "", str(report.message)) for report in reports]
        yield number, texts, a.download().tolist(), b.download().tolist()


def compare(write, seed, count, check, monkeypatch):
    source = random.Random(seed)
    text = "\n".join(write(number, source) for number in range(count))
    if not check:
        text = text.replace(f"% {SIZE + 64}", f"% {SIZE}")
    monkeypatch.setenv("CUFERRY_JIT", "never")
    wanted = list(outcomes(text, count, check))
    monkeypatch.setenv("CUFERRY_JIT", "always")
    assert list(outcomes(text, count, check)) == wanted


@pytest.mark.parametrize("check", [False, True])
def test_a_few(check, monkeypatch, builds):
    compare(kernel, 0, 12, check, monkeypatch)
    assert builds() >= 12


def test_a_thread_sees_its_own_stores(monkeypatch, builds):
    compare(record_kernel, 0, 60, False, monkeypatch)
    assert builds() >= 45  # a block of one thread has no loop over lanes


@pytest.mark.large
@pytest.mark.parametrize("write", [kernel, record_kernel])
@pytest.mark.parametrize("seed", range(1, 41))
def test_many(write, seed, monkeypatch):
    compare(write, seed, 12, seed % 3 == 0, monkeypatch)
