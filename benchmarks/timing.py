"""How every route is timed, ours and the peers' alike."""

import functools
import gc
import importlib.util
import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from time import perf_counter
from types import ModuleType
from typing import Any

import cuferry as cf
from benchmarks.figures import ROOT, Skipped

FEWEST_RUNS, MOST_RUNS, SECONDS_PER_ROUTE = 3, 25, 0.4


def median_time(
    call: Callable[[], Any],
    verify: Callable[[Any], None],
    batch: int = 1,
    collector: bool = True,
    prepare: Callable[[], None] = lambda: None,
) -> float:
    """Seconds per call, after a warm-up. `call` returns only when its data has arrived.

    The last timed result is verified. Calls too short for the clock run in batches.
    """
    gc.freeze()  # no route pays for the collector's walk over the benchmark's inputs
    if collector:
        gc.enable()
    start = perf_counter()
    call()
    # The second call finds the first one's memory in the pools.
    result = call() if perf_counter() - start < SECONDS_PER_ROUTE else None
    # The GPU and its bus are slow when they have been idle, which the first route would pay for.
    while perf_counter() < _first_timing() + SECONDS_PER_ROUTE:
        call()
    times: list[float] = []
    while len(times) < FEWEST_RUNS or (len(times) < MOST_RUNS and sum(times) < SECONDS_PER_ROUTE):
        result = None  # freed outside the timing
        prepare()
        start = perf_counter()
        for _ in range(batch):
            result = call()
        times.append(perf_counter() - start)
    gc.disable()  # it would only slow the checks, and the building of the next input
    verify(result)
    return statistics.median(times) / batch


@functools.cache
def _first_timing() -> float:
    return perf_counter()


def uploaded(value: object, dtype: object = None, device: str | None = None) -> cf.Array:
    array = cf.upload(value, dtype, device=device)
    wait()
    return array


def wait() -> None:
    """For the whole device. Every route waits by the same call, so that none gains by it."""
    _waiter()()


@functools.cache
def _waiter() -> Callable[[], None]:
    if on_gpu() and importlib.util.find_spec("cupy"):
        return require("cupy").cuda.runtime.deviceSynchronize
    return cf.synchronize


def on_gpu() -> bool:
    return str(cf.default_device()) != "cpu"


def require(package: str) -> ModuleType:
    if package.startswith("cupy") and not on_gpu():
        raise Skipped("the comparison with CuPy needs a GPU")
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise Skipped(f"the comparison needs {package} ({error})") from None


def in_new_process(module: str, *arguments: object) -> Any:
    """Run a module of this package, and read the JSON that it prints."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


def check(correct: bool) -> None:
    if not correct:
        raise AssertionError("a timed route gave a wrong result")
