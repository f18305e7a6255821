"""A graph of 100 small kernels against the same graph, and the same launches, from C++."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import cuferry as cf
from benchmarks.figures import Figure, Skipped
from benchmarks.launch import SOURCE, N
from benchmarks.timing import check, median_time, on_gpu, require, wait

KERNELS, REPLAYS = 100, 20


def time_ours(x, y) -> tuple[float, float]:
    """The seconds for a replay, and for its launches one by one."""
    kernel, total = cf.Module.from_file(SOURCE, check=False).add_both, cf.zeros(N, np.float32)

    def launch_all():
        for _ in range(KERNELS):
            kernel[1, N](total, x, y, N)

    def time(call):
        def round_of_calls():
            for _ in range(REPLAYS):
                call()
            wait()

        def verify(_):
            check(all(total.download() == 2 * KERNELS * REPLAYS))

        def prepare():
            total.update(0)
            wait()

        return median_time(round_of_calls, verify, prepare=prepare) / REPLAYS

    with cf.capture() as graph:
        launch_all()
    return time(graph.replay), time(launch_all)


def time_cpp(nvcc: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "graph"), Path(__file__).with_suffix(".cu")
        subprocess.run([nvcc, "-O3", "-arch=native", source, "-o", program], check=True)
        output = subprocess.check_output([program, str(KERNELS), str(REPLAYS)])
    return [float(word) for word in output.split()]


def run(rows: int):
    ones = np.ones(N, np.float32)
    replay, launches = time_ours(cf.upload(ones), cf.upload(ones))
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not (nvcc and on_gpu()):
        yield Figure("replay of 100 kernels", replay, "our launches, one by one", launches)
        raise Skipped("the comparison with C++ needs a GPU and nvcc")
    cpp_replay, cpp_launches = time_cpp(nvcc)
    yield Figure("replay of 100 kernels", replay, "C++", cpp_replay)
    yield Figure("100 launches, one by one", launches, "C++", cpp_launches)
    torch = require("torch")
    replay, _ = time_ours(*(torch.tensor(ones, device="cuda") for _ in range(2)))
    yield Figure("replay of 100 kernels, with PyTorch tensors", replay, "C++", cpp_replay)
