"""Ctrl-C at any moment loses no memory, and is never swallowed by a destructor."""

import gc
import signal
import sys
from random import Random

import numpy as np
import pytest
from backends.cuda.driving import Owner

import cuferry as cf
from cuferry._backends import registry
from cuferry._data.arena import Arena
from cuferry._data.ordering import Access, Work


def churn(device):
    while True:
        arrays = [cf.zeros(count, np.int32, device=device) for count in (1, 100, 10_000)]
        arrays[1].keep(cf.upload([[1], [2, 3]], list[int], device=device, separate=True))
        arrays[2].download()


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_interrupts_lose_nothing(fake, name):
    fake.set(logging=0)
    swallowed, random = [], Random(1)
    sys.unraisablehook = lambda event: swallowed.append(event.object)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    cf.upload([[1]], list[int], device=name, separate=True).download()
    for _ in range(400):
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-3), 1)
            churn(name)
        except KeyboardInterrupt:
            signal.setitimer(signal.ITIMER_REAL, 0)
    gc.collect()
    cf.trim()
    # Python itself drops an interrupt that comes while it closes a generator.
    assert [where for where in swallowed if not hasattr(where, "gi_frame")] == []
    assert cf.memory_stats().allocations == fake["device_bytes"] == 0


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_no_python_code_runs_while_an_arena_is_freed(fake, name):
    array = cf.upload([[1], [2]], list[int], device=name, separate=True)
    backend = next(b for b in registry.started() if b.name == array.device)
    borrowed, work, frames = Arena(backend, "device", Owner()), Work(), []
    work.use(borrowed, Access.READ)
    work.run(backend.default_queue, int, ())
    sys.settrace(lambda frame, *_: frames.append(frame.f_code.co_name))
    del array, borrowed, work
    sys.settrace(None)
    assert frames == []
    assert cf.memory_stats().allocations == 0
