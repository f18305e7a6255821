"""Products on tensor cores. The elements are small integers, so every order of sums agrees."""

import functools
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from backends.cpu.differential.formats import REALS, join, width

import cuferry as cf

STRIDE = 128
CPP_TYPES = {
    "f16": ("half", "half"),
    "bf16": ("__nv_bfloat16", "__nv_bfloat16"),
    "tf32": ("tf32", "float"),
    "f32": ("float", "float"),
    "f64": ("double", "double"),
    "s32": ("int", "int"),
    "s8": ("signed char", "signed char"),
    "u8": ("unsigned char", "unsigned char"),
    "s4": ("s4", "void"),
    "b1": ("b1", "void"),
}


def encode(kind, values):
    return [REALS[kind].bits(float(x)) if kind in REALS else int(x) for x in values]


def to_bytes(kind, values):
    size = width(kind)
    return np.frombuffer(
        join(encode(kind, values), size).to_bytes(len(values) * size // 8, "little"), np.uint8
    )


@dataclass(frozen=True)
class Product:
    m: int
    n: int
    k: int
    given: str
    result: str
    orders: tuple[str, str] = ("row", "col")

    def __str__(self):
        return f"m{self.m}n{self.n}k{self.k}.{'.'.join(self.orders)}.{self.given}.{self.result}"

    @functools.cache  # noqa: B019 - the products last as long as the process
    def matrices(self, seed=0):
        """A, B, C and D."""
        source = random.Random(f"{self} {seed}")
        bits, least = (1, 0) if self.given == "b1" else (3, 0 if self.given[0] == "u" else -4)
        a, b, c = (
            np.array(
                [[least + source.getrandbits(bits) for _ in range(columns)] for _ in range(rows)]
            )
            for rows, columns in ((self.m, self.k), (self.k, self.n), (self.m, self.n))
        )
        return a, b, c, c + ((a[:, :, None] ^ b).sum(axis=1) if self.given == "b1" else a @ b)


WMMA = [
    *(
        Product(*shape, given, result, orders)
        for shape in ((16, 16, 16), (32, 8, 16), (8, 32, 16))
        for given, result, orders in (
            ("f16", "f32", ("row", "col")),
            ("f16", "f16", ("col", "row")),
            ("bf16", "f32", ("row", "row")),
            ("s8", "s32", ("col", "row")),
        )
    ),
    Product(16, 16, 16, "u8", "s32"),
    Product(16, 16, 8, "tf32", "f32"),
    Product(16, 16, 8, "tf32", "f32", ("col", "row")),
    Product(8, 8, 4, "f64", "f64"),
    Product(8, 8, 4, "f64", "f64", ("col", "row")),
    Product(8, 8, 32, "s4", "s32"),
    Product(8, 8, 128, "b1", "s32"),
]


def in_memory(kind, matrix, order):
    lines = matrix if order == "row" else matrix.T
    return np.concatenate([to_bytes(kind, [*line, *[0] * (STRIDE - len(line))]) for line in lines])


def run_wmma():
    """For each product: the bytes of D, and the registers of A, B and D for each lane."""

    def instance(p):
        types = [*CPP_TYPES[p.given], CPP_TYPES[p.result][0], *(f"{x}_major" for x in p.orders)]
        return f"product<{p.m}, {p.n}, {p.k}, {', '.join(types)}>"

    module = cf.Module.from_file(
        Path(__file__).with_name("wmma.cu"), instantiate=[*map(instance, WMMA)]
    )
    found = {}
    for p in WMMA:
        orders = [*p.orders, p.orders[0]]
        inputs = list(map(in_memory, (p.given, p.given, p.result), p.matrices(), orders))
        d, words = cf.zeros(len(inputs[2]), np.uint8), cf.zeros(3 * 32 * 8, np.uint32)
        module[instance(p)][1, 32](*map(cf.upload, inputs), d, orders[2] == "row", words)
        found[p] = d.download(), words.download().reshape(3, 32, 8)
    return found


MMA = [
    *(Product(16, 8, k, "f16", result) for k in (8, 16) for result in ("f16", "f32")),
    *(Product(16, 8, k, "bf16", "f32") for k in (8, 16)),
    *(Product(16, 8, k, "tf32", "f32") for k in (4, 8)),
    *(Product(m, 8, k, "f64", "f64") for m, k in ((8, 4), (16, 4), (16, 8), (16, 16))),
    *(Product(16, 8, 32, given, "f32") for given in ("e4m3", "e5m2")),
    *(
        Product(m, 8, bits // width(given), given, "s32")
        for given in ("s8", "u8", "s4", "u4", "b1")
        for m, bits in ((8, 128), (16, 128), (16, 256))
    ),
    Product(8, 8, 4, "f16", "f16", ("row", "col")),
    Product(8, 8, 4, "f16", "f32", ("col", "row")),
]


def own_elements(p, lane):
    """A lane's part of A, B, C and D, as the PTX manual gives them."""
    if (p.k, p.given) == (4, "f16"):
        a, b, *sums = p.matrices(lane % 16 // 4)
        low, high = lane % 4, lane // 16 * 4
        if p.result == "f16":
            own = [matrix[low + high] for matrix in sums]
        else:
            places = [
                ((lane & 1) + (i & 2) + high, (i & 4) + (lane & 2) + (i & 1)) for i in range(8)
            ]
            own = [[matrix[place] for place in places] for matrix in sums]
        if p.orders == ("row", "col"):
            return a[low + high], b[:, low + high], *own
        return a[high : high + 4, low], b[low, high : high + 4], *own
    a, b, *sums = p.matrices()
    group, thread, run = lane // 4, lane % 4, max(32 // width(p.given), 1)
    starts, rows = range(thread * run, p.k, 4 * run), range(group, p.m, 8)
    return (
        [x for k in starts for row in rows for x in a[row, k : k + run]],
        [x for k in starts for x in b[k : k + run, group]],
        *([x for row in rows for x in matrix[row, 2 * thread : 2 * thread + 2]] for matrix in sums),
    )


def registers(p):
    """The bytes of A, B, C and D, each with a row for each lane."""
    kinds = (p.given, p.given, p.result, p.result)
    lanes = [map(to_bytes, kinds, own_elements(p, lane)) for lane in range(32)]
    return [np.array(rows) for rows in zip(*lanes, strict=True)]


def mma_kernel(name, p, a, b, c):
    word, letter, size = ("double", "d", 8) if p.given == "f64" else ("unsigned", "r", 4)
    counts = [matrix.shape[1] // size for matrix in (c, a, b)]
    numbers = iter(range(sum(counts)))
    sums, left, right = (
        "{" + ", ".join(f"%{next(numbers)}" for _ in range(n)) + "}" for n in counts
    )
    values = [
        [f"{x}[threadIdx.x * {n} + {i}]" for i in range(n)]
        for x, n in zip("cab", counts, strict=True)
    ]
    spelling = f"mma.sync.aligned.m{p.m}n{p.n}k{p.k}.{'.'.join(p.orders)}"
    spelling += f".{p.result}.{p.given}.{p.given}.{p.result}" + ".xor.popc" * (p.given == "b1")
    outputs = ", ".join(f'"+{letter}"({x})' for x in values[0])
    inputs = ", ".join(f'"{letter}"({x})' for x in values[1] + values[2])
    return (
        f"__global__ void {name}({word}* a, {word}* b, {word}* c) {{"
        f' asm("{spelling} {sums}, {left}, {right}, {sums};" : {outputs} : {inputs}); }}'
    )


def run_mma():
    """For each product: the bytes of D, with a row for each lane."""
    inputs = [registers(p)[:3] for p in MMA]
    module = cf.Module("\n".join(mma_kernel(f"k{i}", p, *inputs[i]) for i, p in enumerate(MMA)))
    found = {}
    for i, p in enumerate(MMA):
        word = np.float64 if p.given == "f64" else np.uint32
        a, b, c = (cf.upload(matrix.ravel().view(word)) for matrix in inputs[i])
        getattr(module, f"k{i}")[1, 32](a, b, c)
        found[p] = c.download().view(np.uint8).reshape(32, -1)
    return found
