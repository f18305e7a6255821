"""Builds every .pyx file under src/ as a C++ extension; the rest is in pyproject.toml."""

import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

jobs = len(os.sched_getaffinity(0))
extensions = [
    Extension(
        ".".join(path.relative_to("src").with_suffix("").parts),
        [str(path)],
        language="c++",
        include_dirs=[numpy.get_include(), "src", str(path.parent)],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=["-std=c++17", "-O3", "-g0", "-Wno-unused-function"],
    )
    for path in sorted(Path("src").rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        nthreads=jobs,
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives={
            "language_level": 3,
            "cdivision": True,
            "binding": False,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": jobs}},
)
