"""The module of variants, maps, tuples and N-D spans that several test files use."""

from module.support import module_fixture

LENGTHS = {
    "Path.steps": "count",
    "Image.pixels": "size.x * size.y",
    "Image.labels": "shape[0] * shape[1]",
    "Image.marks": "extents[1].n",
}

module = module_fixture(__file__, "templates.cu", lengths=LENGTHS, compiler="nvrtc", check=True)
