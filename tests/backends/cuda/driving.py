"""Shorthand for tests that drive the back end through its protocol."""

import time
from pathlib import Path

import numpy as np

from cuferry._compiler import build
from cuferry._compiler.model import Recipe
from cuferry._host.source import HostBytes

MIB = 1 << 20
ONE = (1, 1, 1)
SPACES = ("device", "managed", "pinned")


class Owner:
    """Something that a weak reference can watch."""


class Loaded:
    """A .cu file of this folder, with its kernels and globals by name."""

    def __init__(self, backend, filename="kernels.cu", check=False):
        recipe = Recipe((str(Path(__file__).with_name(filename)),), check=check)
        self.reflection = build.reflect(recipe, backend.arch)
        self.program = backend.load(recipe, self.reflection)

    def kernel(self, name):
        return self.program.kernel(next(k for k in self.reflection.kernels if k.name == name))

    def address(self, name):
        info = next(g for g in self.reflection.globals if g.name == name)
        return self.program.global_address(info)


def noise(nbytes, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(nbytes), np.uint8)


def allocate(backend, nbytes, memory="device", **options):
    return backend.allocate(nbytes, memory, (), **options)


def put(backend, address, array, memory="device"):
    backend.write(address, HostBytes.of(array.view(np.uint8)), memory)


def get(backend, address, count, memory="device", dtype=np.uint8):
    out = np.empty(count, dtype)
    backend.read(address, out.view(np.uint8), memory)
    return out


def until_blocked(fake, threads=1):
    """Returns once that many threads wait for a stalled stream."""
    while fake["waiting"] < threads:
        time.sleep(0.001)
