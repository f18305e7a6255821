"""What a benchmark reports."""

import os
import platform
import re
import shutil
import subprocess
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).parents[1]


class Skipped(Exception):
    """The rest of a family cannot run on this machine."""


@dataclass
class Figure:
    """Our cost beside a peer's. Figures of one name that have `rows` make one table."""

    name: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    unit: str = "s"
    rows: int | None = None

    @property
    def ratio(self) -> float | None:
        return None if self.theirs is None else self.theirs / self.ours

    def record(self) -> dict[str, object]:
        return {**asdict(self), "ratio": self.ratio}


def describe_machine() -> dict[str, object]:
    import cuferry as cf

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    packages = {"cuferry", "numpy", "pyarrow", "cupy", "cupy-cuda13x", "torch"}
    versions = {f"{d.name} {d.version}" for d in metadata.distributions() if d.name in packages}
    return {
        "device": str(cf.default_device()),
        "gpu": describe_gpu(),
        "cpu": f"{model[1] if model else platform.machine()}, {cores} cores",
        "threads": os.environ.get("CUFERRY_THREADS", "all"),
        "software": ", ".join([f"Python {platform.python_version()}", *sorted(versions)]),
    }


def describe_gpu() -> str:
    if not shutil.which("nvidia-smi"):
        return "none"
    query = "--query-gpu=name,driver_version,pcie.link.gen.max"
    done = subprocess.run(
        ["nvidia-smi", query, "--format=csv,noheader"], capture_output=True, text=True
    )
    if done.returncode or not done.stdout.strip():
        return "unknown"
    return "{}, driver {}, PCIe {}".format(*done.stdout.splitlines()[0].split(", "))
