"""Builds every .pyx file under src/ as a C++ extension; the rest is in pyproject.toml."""

import gc
import os
import re
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

JOBS = len(os.sched_getaffinity(0))
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
GENERATED = Path("build", f"cython-numpy{numpy.__version__}")  # the code depends on its .pxd
# Cython's support code goes into this module once, and not into each extension.
SHARED_MODULE = "cuferry._cython"
MACROS = [("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"), ("PY_SSIZE_T_CLEAN", "")]
FLAGS = ["-std=c++17", "-O3", "-g0", "-Wno-unused-function"]
# Parsing these takes much of a small extension's time, so they are compiled once.
PRECOMPILED = ["Python.h", "algorithm", "atomic", "cmath", "complex", "ios", "stdexcept", "vector"]
INCLUDE = re.compile(r'(?m)^ *# *include *["<](.+?)[">]')


def extension(name: str, source: Path) -> Extension:
    return Extension(
        name,
        [str(source)],
        language="c++",
        include_dirs=[numpy.get_include(), "src", str(source.parent)],
        define_macros=MACROS,
        extra_compile_args=FLAGS,
    )


def included_headers(source: Path, include_dirs: list[str]) -> set[Path]:
    """The project's headers that `source` includes, at any depth."""
    found: set[Path] = set()
    pending = [source]
    while pending:
        file = pending.pop()
        for name in INCLUDE.findall(file.read_text("utf-8")):
            places = (Path(directory, name) for directory in (file.parent, *include_dirs))
            header = next((place.resolve() for place in places if place.is_file()), None)
            if header and header not in found:
                found.add(header)
                pending.append(header)
    return found


class BuildExtensions(build_ext):
    """Compiles only the extensions whose sources or headers have changed."""

    def run(self) -> None:
        self.parallel = self.parallel or JOBS  # as an option of setup(), pip's builds would lose it
        if self.editable_mode:  # pip gives it empty folders, in which everything would be stale
            build = self.get_finalized_command("build")
            self.build_lib = os.path.join(build.build_base, f"editable{SUFFIX.removesuffix('.so')}")
        self.translate()
        self.remove_orphans(Path(self.build_lib))
        if self.inplace:
            self.remove_orphans(Path("src"))
        super().run()

    def translate(self) -> None:
        gc.disable()  # it finds little in Cython's trees, and takes a quarter of the time
        translated = cythonize(
            self.extensions,
            nthreads=JOBS,
            build_dir=str(GENERATED),
            include_path=["src"],
            shared_utility_qualified_name=SHARED_MODULE,
            compiler_directives={
                "language_level": 3,
                "cdivision": True,
                "binding": False,
                "auto_pickle": False,
            },
        )
        for copy in list(GENERATED.rglob("*.h")):  # Cython's copies would hide newer originals
            copy.unlink()
        own = {each.name: each for each in self.extensions}
        for each in translated:
            # Not NumPy's, which pip installs anew for each build.
            folders = [path for path in each.include_dirs if path != numpy.get_include()]
            headers = included_headers(Path(each.sources[0]), folders)
            vars(own[each.name]).update(vars(each), depends=["setup.py", *map(str, headers)])
        # The longest go first, so that no core is left to finish one alone.
        self.extensions.sort(key=lambda each: -os.path.getsize(each.sources[0]))

    def remove_orphans(self, root: Path) -> None:
        """An extension whose source is gone would still be imported, even before a .py file."""
        current = {root / self.get_ext_filename(each.name) for each in self.extensions}
        for orphan in set(root.rglob(f"*{SUFFIX}")) - current:
            orphan.unlink()

    def build_extensions(self) -> None:
        if self.force or any(map(self.is_stale, self.extensions)):
            header = self.precompile()
            for each in self.extensions:
                if each.language == "c++":
                    each.extra_compile_args = [*each.extra_compile_args, "-include", header]
        super().build_extensions()

    def is_stale(self, each: Extension) -> bool:
        built = self.get_ext_fullpath(each.name)
        newest = max(map(os.path.getmtime, [*each.sources, *each.depends]))
        return not os.path.exists(built) or os.path.getmtime(built) < newest

    def precompile(self) -> str:
        # setuptools compiles only files that are named like sources.
        header = Path(self.build_temp, "precompiled.cpp")
        header.parent.mkdir(parents=True, exist_ok=True)
        header.write_text("".join(f"#include <{name}>\n" for name in PRECOMPILED))
        [output] = self.compiler.compile(
            [str(header)],
            output_dir=self.build_temp,
            macros=MACROS,
            extra_preargs=["-x", "c++-header"],
            extra_postargs=FLAGS,
        )
        os.replace(output, f"{header}.gch")
        return str(header)


if __name__ == "__main__":  # Cython's worker processes may import this file
    extensions = [
        extension(".".join(path.relative_to("src").with_suffix("").parts), path)
        for path in sorted(Path("src").rglob("*.pyx"))
    ]
    shared = Extension(SHARED_MODULE, ["src/cuferry/_cython.c"], extra_compile_args=["-O2", "-g0"])
    setup(
        ext_modules=[*extensions, shared],
        cmdclass={"build_ext": BuildExtensions},
    )
