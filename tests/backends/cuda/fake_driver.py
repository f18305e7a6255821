"""Builds and controls the fake libcuda.so.1 of fake/, which moves data but only logs kernels.

To run any program on it:

    python tests/backends/cuda/fake_driver.py python my_script.py
"""

import contextlib
import ctypes
import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

from cuda.pathfinder import find_nvidia_header_directory

SOURCES = Path(__file__).with_name("fake")
BUILDS = Path(__file__).parents[3] / "build/fake-driver"
CONTEXT_CALLS = {"cuCtxGetCurrent", "cuCtxPushCurrent", "cuCtxPopCurrent", "cuStreamIsCapturing"}
UNKNOWN = 999


def cuda_headers():
    return find_nvidia_header_directory("cudart")


def build():
    """The library's path. It is compiled again only when its sources change."""
    sources = sorted(SOURCES.iterdir())
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    library = BUILDS / digest[:16] / "libcuda.so.1"
    library.parent.mkdir(parents=True, exist_ok=True)
    with open(library.with_name("lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            partial = library.with_name("partial")
            flags = ["-std=c++17", "-Wall", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
            units = [path for path in sources if path.suffix == ".cpp"]
            subprocess.run(["g++", *flags, "-I", cuda_headers(), *units, "-o", partial], check=True)
            partial.rename(library)
    return library


def environment():
    """For a process whose default device is the fake GPU."""
    search = filter(None, [str(build().parent), os.environ.get("LD_LIBRARY_PATH")])
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(search), "CUFERRY_DEVICE": "cuda"}


class FakeDriver:
    """Loading it makes it the process's libcuda.so.1.

    Settings: version, gpus, capability, memory, multiprocessors, concurrent, pageable_access,
    max_pitch, pitch_step, stack, printf, heap, heap_in_use, static_shared, next_kernel_fault,
    reuse_stream (the next new stream's handle), logging, frozen (no stream advances). Counts:
    allocations, device_bytes, managed_bytes, pinned_bytes, registered_bytes, streams, events,
    graphs, libraries, kernels_run, waiting (threads that a stall blocks).
    """

    def __init__(self, path="libcuda.so.1"):
        self.library = ctypes.CDLL(str(path))
        self.library.fake_get.restype = ctypes.c_long
        self.library.fake_take_log.restype = ctypes.c_char_p

    def __getitem__(self, name):
        return self.library.fake_get(name.encode())

    def set(self, **settings):
        for name, value in settings.items():
            self.library.fake_set(name.encode(), ctypes.c_long(value))

    def fail(self, name="", *, nth=1, code=UNKNOWN):
        """Fails the `nth` call from now of that name, or of any. Zero calls the plan off."""
        self.library.fake_fail(name.encode(), ctypes.c_long(nth), code)

    def calls(self, *names):
        """The log since it was last read, as tuples of words and numbers; `names` filter it."""
        lines = [line.split() for line in self.library.fake_take_log().decode().splitlines()]
        return [
            tuple(int(word, 0) if word[0].isdigit() else word for word in line)
            for line in lines
            if (line[0] in names if names else line[0] not in CONTEXT_CALLS)
        ]

    def push_context(self, ordinal=0):
        """As another library does when it uses that GPU in this thread."""
        context = ctypes.c_void_p()
        self.library.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal)
        self.library.cuCtxPushCurrent_v2(context)

    def current_context(self):
        context = ctypes.c_void_p()
        self.library.cuCtxGetCurrent(ctypes.byref(context))
        return context.value

    @contextlib.contextmanager
    def stalled(self, queue):
        """As if a kernel ran on `queue` until the block ends."""
        self.library.fake_stall(ctypes.c_void_p(queue.handle), True)
        try:
            yield
        finally:
            self.library.fake_stall(ctypes.c_void_p(queue.handle), False)


if __name__ == "__main__":
    os.execvpe(sys.argv[1], sys.argv[1:], environment())
