"""Heat on an irregular mesh, stepped by a graph, with PyTorch as the thermostat.

The state stays on the device. Each replay is ten time steps, and between replays PyTorch reads the
temperatures and sets the heaters, in place and with no wait.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

import cuferry as cf

COUNT, REACH, STEPS, REPLAYS = 500, 0.07, 10, 50
DT, LOSS, TARGET, GAIN = 0.02, 0.1, 20.0, 0.8


@dataclass
class Cell:
    neighbours: NDArray[np.int32]
    temperature: float = 0.0
    gain: float = 0.0


random = np.random.default_rng(0)
position, initial = random.random((COUNT, 2)), random.uniform(0, 40, COUNT)
linked = np.linalg.norm(position[:, None] - position, axis=2) < REACH
np.fill_diagonal(linked, False)

module = cf.Module.from_file(Path(__file__).with_suffix(".cu"), types=[Cell])
cells = cf.upload([Cell(np.flatnonzero(row), t) for row, t in zip(linked, initial, strict=True)])
temperature = torch.from_dlpack(cells["temperature"])
if module.device == "cpu":  # where a tensor is host data, so the kernel gets an Array under it
    power = cf.zeros(COUNT, float)
else:
    power = torch.zeros(COUNT, dtype=torch.float64, device=str(module.device))
heaters = torch.from_dlpack(power)

with cf.capture() as graph:
    for _ in range(STEPS):
        module.balance.forall(COUNT)(cells, power, LOSS)
        module.advance.forall(COUNT)(cells, DT)

start = cf.Event().record()
for _ in range(REPLAYS):
    torch.clamp(GAIN * (TARGET - temperature), min=0, out=heaters)
    graph.replay()
milliseconds = start.elapsed_time(cf.Event().record())

expected = initial.copy()
for _ in range(REPLAYS):
    heating = np.maximum(GAIN * (TARGET - expected), 0)
    for _ in range(STEPS):
        flow = linked @ expected - linked.sum(axis=1) * expected
        expected += DT * (heating - LOSS * expected + flow)

np.testing.assert_allclose(cells["temperature"].download(), expected, rtol=1e-10)
print(f"device: {module.device}")
print(
    f"{COUNT} cells, {STEPS * REPLAYS} steps in {milliseconds:.1f} ms, mean {expected.mean():.2f}"
)
print("matches NumPy")
