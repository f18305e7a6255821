"""What the C++ library costs on the host alone: its compile, and packing rows into memory."""

import resource
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks.cpp import figures_of, real_nvcc
from benchmarks.figures import Figure

PROGRAM = Path(__file__).with_name("cpp_compile.cu")
FORMS = {
    "include the header": ["-DINCLUDES"],
    "upload and download": ["-DUSES"],
    "the same with CUFERRY_SEPARATE": ["-DUSES", "-DCUFERRY_SEPARATE"],
}


def compile_time(*options: str) -> float:
    """Processor time, which a busy machine disturbs less than the clock's."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    times = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(3):
            start = spent()
            command = [*real_nvcc(), *options, "-c", PROGRAM, "-o", Path(folder, "program.o")]
            subprocess.run(command, check=True)
            times.append(spent() - start)
    return statistics.median(times)


def run(rows: int):
    for level in ("-O0", "-O3"):
        by_hand = compile_time(level)
        for name, macros in FORMS.items():
            ours = compile_time(level, *macros)
            yield Figure(f"compile at {level}: {name}", ours, "by hand, with no cuferry", by_hand)
    yield from figures_of([*real_nvcc(), "-Xcompiler=-fopenmp", "-x=c++", "-DHOST_ONLY"], rows)
