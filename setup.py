"""Builds every .pyx file under src/ as a C++ extension, and the CPU back end's libraries."""

import gc
import os
import re
import sysconfig
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution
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

CPU = "cuferry._backends.cpu"
NATIVE = Path("src", *CPU.split("."), "native")
# The engine is several times as fast with AVX2. `runtime.pyx` refuses a processor that lacks it.
VECTOR_FEATURES = ["avx2", "fma", "bmi2", "f16c"]
HAS_VECTORS = set(VECTOR_FEATURES) <= set(Path("/proc/cpuinfo").read_text().split())
VECTOR_FLAGS = [f"-m{name}" for name in [*VECTOR_FEATURES, "bmi"] if HAS_VECTORS]
# PTX says where a product is rounded, and its registers hold any type.
ENGINE_FLAGS = ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
ENGINE_FLAGS += ["-fno-strict-aliasing", "-fvisibility=hidden", *VECTOR_FLAGS]


class Library(Extension):
    """A shared library that has no Python in it, since whole programs load it too."""

    def __init__(
        self, name: str, sources: list[Path], *, as_one: bool = False, **options: object
    ) -> None:
        super().__init__(f"{CPU}.lib{name}", sorted(map(str, sources)), **options)
        self.as_one = as_one  # small sources spend most of their time on the same headers

    def units(self, folder: Path) -> list[str]:
        """The files to compile."""
        if not self.as_one:
            return self.sources
        unit = folder / f"{self.name}.cpp"
        text = "".join(f'#include "{os.path.relpath(each, folder)}"\n' for each in self.sources)
        if not unit.exists() or unit.read_text() != text:
            folder.mkdir(parents=True, exist_ok=True)
            unit.write_text(text)
        return [str(unit)]


def libraries() -> list[Library]:
    """Each links against those before it."""
    runtime = set(NATIVE.glob("program/**/*.cpp"))
    engine = set(NATIVE.rglob("*.cpp")) - runtime
    return [
        Library("cuferry_engine", [*engine], extra_compile_args=ENGINE_FLAGS),
        Library("cuferry_runtime", [*runtime], as_one=True, extra_compile_args=cuda_header_flags()),
    ]


def cuda_header_flags() -> list[str]:
    """Any 13.x headers serve programs that are built with any other: the ABI is the same."""
    wheels = map(distribution, ["nvidia-cuda-runtime", "nvidia-cuda-crt"])
    return [f"-isystem{wheel.locate_file('nvidia/cu13/include')}" for wheel in wheels]


def extension(name: str, source: Path) -> Extension:
    return Extension(
        name,
        [str(source)],
        language="c++",
        include_dirs=[numpy.get_include(), "src", str(source.parent)],
        define_macros=MACROS,
        extra_compile_args=FLAGS,
    )


def included_headers(source: Path, include_dirs: Sequence[str] = ()) -> set[Path]:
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


def is_older(built: str, inputs: list[str | Path]) -> bool:
    newest = max(map(os.path.getmtime, inputs))
    return not os.path.exists(built) or os.path.getmtime(built) < newest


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
            [each for each in self.extensions if not isinstance(each, Library)],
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
        self.extensions.sort(
            key=lambda each: 0 if isinstance(each, Library) else -os.path.getsize(each.sources[0])
        )

    def remove_orphans(self, root: Path) -> None:
        """An extension whose source is gone would still be imported, even before a .py file."""
        current = {root / self.get_ext_filename(each.name) for each in self.extensions}
        for orphan in set(root.rglob(f"*{SUFFIX}")) - current:
            orphan.unlink()

    def get_ext_filename(self, fullname: str) -> str:
        if fullname.rpartition(".")[2].startswith("libcuferry_"):
            return os.path.join(*fullname.split(".")) + ".so"
        return super().get_ext_filename(fullname)

    def build_extensions(self) -> None:
        built = []
        for each in self.extensions:
            if isinstance(each, Library):
                built.append(self.build_library(each, built))
        modules = [each for each in self.extensions if not isinstance(each, Library)]
        if self.force or any(map(self.is_stale, modules)):
            header = self.precompile()
            for each in modules:
                if each.language == "c++":
                    each.extra_compile_args = [*each.extra_compile_args, "-include", header]
                if each.name == f"{CPU}.runtime":
                    each.extra_link_args = [built[0], "-Wl,-rpath,$ORIGIN"]
                    each.define_macros = [*each.define_macros, ("NEEDS_AVX2", f"{HAS_VECTORS:d}")]
        super().build_extensions()

    def build_extension(self, each: Extension) -> None:
        if not isinstance(each, Library):
            super().build_extension(each)

    def build_library(self, library: Library, others: list[str]) -> str:
        """setuptools would compile all of its sources, and one at a time."""
        folder = Path(self.build_lib).with_name(f"objects-{Path(self.build_lib).name}")

        def compile_one(source: str) -> str:
            [output] = self.compiler.object_filenames([source], output_dir=str(folder))
            if self.force or is_older(output, [source, __file__, *included_headers(Path(source))]):
                # Only the code that runs for each lane gains from the higher level.
                level = (
                    "-O3" if Path(source).parent.name in ("checks", "jit", "ops", "run") else "-O1"
                )
                flags = [*FLAGS, level, "-fwrapv", *library.extra_compile_args]
                self.compiler.compile([source], str(folder), extra_postargs=flags)
            return output

        with ThreadPoolExecutor(self.parallel) as pool:
            objects = list(pool.map(compile_one, library.units(folder)))
        path = self.get_ext_fullpath(library.name)
        flags = [f"-Wl,-soname,{Path(path).name}", "-Wl,-rpath,$ORIGIN", "-pthread"]
        # Else a program's instrumented copies of inline functions would replace the library's.
        flags += ["-Wl,-Bsymbolic-functions", *library.extra_link_args]
        self.compiler.link_shared_object(
            [*objects, *others], path, extra_postargs=flags, target_lang="c++"
        )
        return path

    def is_stale(self, each: Extension) -> bool:
        return is_older(self.get_ext_fullpath(each.name), [*each.sources, *each.depends])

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
        ext_modules=[*extensions, shared, *libraries()],
        cmdclass={"build_ext": BuildExtensions},
    )
