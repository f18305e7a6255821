"""`import cuferry` in a new process that has NumPy already."""

import importlib
import sys
from time import perf_counter

RUNS = 9


def run(rows: int):
    # Imported here, or the timed process would have cuferry and its dependencies beforehand.
    import statistics

    from benchmarks.figures import Figure
    from benchmarks.timing import in_new_process

    in_new_process(__name__)  # writes the bytecode
    seconds = statistics.median(in_new_process(__name__) for _ in range(RUNS))
    yield Figure("import cuferry, beyond NumPy", seconds)


if __name__ == "__main__":
    sys.dont_write_bytecode = False  # an installed package has its bytecode
    importlib.import_module("numpy")
    assert "cuferry" not in sys.modules
    start = perf_counter()
    importlib.import_module("cuferry")
    print(perf_counter() - start)
