"""Random hierarchies, with several and with virtual bases. Each object is called as each base."""

import dataclasses
import random

import numpy as np
import pytest
from module.support import fetch

import cuferry as cf

CLASSES = 24
NUMBERS = ["signed char", "short", "int", "long", "double"]


def hierarchy(rng):
    """The source, and for each class how often it holds each other."""
    lines, plain, shared = [], [], []  # the subobjects by plain paths; the virtual bases
    for n in range(CLASSES):
        bases = []
        for base in rng.sample(range(n), min(n, rng.choice([0, 1, 1, 2, 3]))):
            reached = {base, *plain[base], *(k for v in shared[base] for k in plain[v])}
            if len(reached) < 6 and all(b not in reached and base not in r for b, _, r in bases):
                bases.append((base, rng.random() < 0.5, reached))
        plain.append([n, *(k for b, is_virtual, _ in bases if not is_virtual for k in plain[b])])
        shared.append({k for b, is_virtual, _ in bases for k in [*shared[b], *[b] * is_virtual]})
        heads = ", ".join(f"{'virtual ' * is_virtual}C{b}" for b, is_virtual, _ in bases)
        members = [f"m{n}_{i}" for i in range(rng.randrange(3))]
        declared = "".join(f"{rng.choice(NUMBERS)} {name}; " for name in members)
        total = " + ".join([str(1000 * n), *members])
        lines += [
            f"struct C{n} {heads and ':'} {heads} {{ {declared}",
            f"    __device__ virtual long own() const {{ return {total}; }} }};",
            f"__global__ void call{n}(cf::span<C{n}*> all, long* out) {{",
            f"    for (C{n}* each : all) *out++ = each->own(), *out++ = each->C{n}::own(); }}",
        ]
    held = [[*plain[n], *(k for v in shared[n] for k in plain[v])] for n in range(CLASSES)]
    return "\n".join(lines), held


def own(instance, n):
    fields = (field.name for field in dataclasses.fields(instance))
    return 1000 * n + sum(getattr(instance, name) for name in fields if name.startswith(f"m{n}_"))


@pytest.mark.parametrize("seed", range(2))
def test_each_object_is_called_through_each_of_its_bases(device, seed):
    rng = random.Random(seed)
    source, held = hierarchy(rng)
    module = cf.Module(source)
    classes = [module.types[f"C{n}"] for n in range(CLASSES)]
    objects = [cls(*(rng.randrange(100) for _ in dataclasses.fields(cls))) for cls in classes]
    for base in range(CLASSES):
        assert [issubclass(cls, classes[base]) for cls in classes] == [base in h for h in held]
        numbers = [n for n in range(CLASSES) if held[n].count(base) == 1]
        chosen = [objects[n] for n in numbers]
        array, out = cf.upload(chosen, cf.Ref[classes[base]]), cf.zeros((len(chosen), 2), np.int64)
        module[f"call{base}"][1, 1](array, out)
        assert fetch(out) == [[own(objects[n], n), own(objects[n], base)] for n in numbers]
        assert array.download() == chosen
