"""Objects with virtual functions, against plain ones with as many members."""

from functools import partial
from pathlib import Path

import numpy as np

import cuferry as cf
from benchmarks.figures import Figure
from benchmarks.timing import check, median_time, uploaded

INSTANCES = ["by_pointer<Shape>", "by_pointer<Plain>", "by_value<Box>", "by_value<Plain>"]


def verify(kernel, expected: np.ndarray, objects: cf.Array) -> None:
    areas = cf.zeros(len(expected), np.float32)
    kernel.forall(len(expected))(objects, areas)
    check(np.array_equal(areas.download(), expected))


def run(count: int):
    source = Path(__file__).with_suffix(".cu")
    module = cf.Module.from_file(source, instantiate=INSTANCES, check=False)
    shape, plain, box = (module.types[name] for name in ("Shape", "Plain", "Box"))
    rng = np.random.default_rng(0)
    (a, b), kinds = rng.integers(1, 100, (2, count)).astype(float), rng.integers(0, 3, count)

    def time(classes, dtype, kernel: str, expected: np.ndarray) -> float:
        objects = [cls(x, y) for cls, x, y in zip(classes, a.tolist(), b.tolist(), strict=True)]
        return median_time(
            lambda: uploaded(objects, dtype), partial(verify, module[kernel], expected)
        )

    three = [module.types["Circle"], box, module.types["Triangle"]]
    areas = np.choose(kinds, [3 * a * a * b, a * b, a * b / 2])
    mixed = time([three[k] for k in kinds], cf.Ref[shape], "by_pointer<Shape>", areas)
    pointed = time([plain] * count, cf.Ref[plain], "by_pointer<Plain>", a * b)
    boxes = time([box] * count, box, "by_value<Box>", a * b)
    embedded = time([plain] * count, plain, "by_value<Plain>", a * b)
    figure = partial(Figure, rows=count)
    yield figure("upload of three classes, shuffled", mixed, "plain objects by pointer", pointed)
    yield figure("upload of three classes, shuffled", mixed, "plain objects by value", embedded)
    yield figure("upload of one class by value", boxes, "plain objects by value", embedded)
