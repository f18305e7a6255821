"""Memory stays flat over many rounds from many threads: 3,000, or 100,000 with --large."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from backends.cuda import fake_driver
from robustness.fuzzing import IS_SANITIZED

ROUNDS = Path(__file__).with_name("rounds.py")
MIB = 1 << 20
# Threads interleave differently each time, so pools and heaps settle at slightly other sizes.
SLACK = {
    "allocations": 0,
    "files": 0,
    "python_blocks": 1000,
    "malloc_bytes": MIB // 4,
    "pooled_bytes": MIB // 4,
    "host_bytes": 16 * MIB,
    "gpu_bytes": MIB // 4,
    "pinned_bytes": 32 * MIB,  # a thread gets 4 MiB of staging when it first finds none idle
}

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer holds on to freed memory")


def assert_flat(*command):
    output = subprocess.check_output([sys.executable, *map(str, command)])
    before, after = map(json.loads, output.splitlines())
    growth = {figure: after[figure] - before[figure] for figure in SLACK}
    growth["host_bytes"] -= growth["pinned_bytes"]
    print(growth)
    grown = [figure for figure in SLACK if growth[figure] > SLACK[figure]]
    assert not grown, f"{grown} grew: {growth}"


def test_on_a_device(device, seeds):
    assert_flat(ROUNDS, len(seeds(3000)))


def test_on_the_fake_driver(seeds):
    assert_flat(fake_driver.__file__, sys.executable, ROUNDS, len(seeds(3000)), "--fake-driver")


def test_a_planted_leak_is_noticed():
    with pytest.raises(AssertionError, match=r"'gpu_bytes'\] grew"):
        assert_flat(fake_driver.__file__, sys.executable, ROUNDS, 8, "--fake-driver", "--leak")
