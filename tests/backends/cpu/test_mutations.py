"""Generated kernels are correct as they stand. Each is found wrong without any one safeguard."""

import random

import numpy as np
import pytest

import cuferry as cf

HEADING = """
template <int dropped> __global__ void kernel{number}(unsigned* out, unsigned* memory) {{
    __shared__ unsigned tile[{threads}], bins[{stages}][8];
    const unsigned t = threadIdx.x, n = {threads};
    unsigned value = (blockIdx.x * n + t) * 2654435761u + 1;
"""
# Each takes the tile as free, and leaves it so. KEEP marks a barrier, a fence, an atomic or a fill.
STAGES = [
    """tile[t] = value; if (KEEP) __syncthreads();
    value = value * 3 + tile[(t + {shift}) % n]; if (KEEP) __syncthreads();""",
    """tile[t] = value; if (KEEP) __syncthreads();
    value = value * 5 + tile[n - 1 - t]; if (KEEP) __syncthreads();""",
    """tile[t] = value; if (KEEP) __syncwarp();
    value = value * 7 + tile[t ^ {lane}]; if (KEEP) __syncwarp();""",
    """tile[t] = value;
    for (unsigned step = 1; step < n; step *= 2) {{
        if (KEEP) __syncthreads();
        if (t % (2 * step) == 0 && t + step < n) tile[t] += tile[t + step];
    }}
    if (KEEP) __syncthreads();
    value = value * 9 + tile[0]; if (KEEP) __syncthreads();""",
    """tile[t] = value;
    for (unsigned step = 1; step < n; step *= 2) {{
        if (KEEP) __syncthreads();
        unsigned before = t >= step ? tile[t - step] : 0;
        if (KEEP) __syncthreads();
        tile[t] += before;
    }}
    value = value * 11 + tile[t];""",
    """if (KEEP && t < 8) bins[{stage}][t] = 0;
    if (KEEP) __syncthreads();
    if (KEEP) atomicAdd(&bins[{stage}][value >> 29], 1); else bins[{stage}][value >> 29]++;
    if (KEEP) __syncthreads();
    value = value * 13 + bins[{stage}][t % 8];""",
    """if (t == {lane}) {{
        if (KEEP) atomicAdd(memory + {own}, value); else memory[{own}] += value;
    }}""",
    """memory[{own} + blockIdx.x * n + t] = value; if (KEEP) __syncthreads();
    value = value * 15 + memory[{own} + blockIdx.x * n + (t + {shift}) % n];""",
    """if (t == {lane}) {{
        while (atomicCAS(memory + {own}, 0, 1)) {{}}
        if (KEEP) __threadfence();
        memory[{own} + 1] += value;
        if (KEEP) __threadfence();
        atomicExch(memory + {own}, 0);
    }}""",
    """if (t == {lane}) {{
        memory[{own} + 2 + blockIdx.x] = value;
        if (KEEP) __threadfence();
        if (atomicInc(memory + {own}, ~0u) == gridDim.x - 1) {{
            for (int b = 0; b < gridDim.x; b++) memory[{own} + 1] += memory[{own} + 2 + b];
        }}
    }}""",
]
ENDING = """
    tile[t] = value; if (KEEP) __syncthreads();
    out[blockIdx.x * n + t] = tile[(t + 1) % n];
}
"""
BLOCKS, ROOM = 5, 4096


def generate(number, choose):
    """The source, its threads, and how many safeguards it has."""
    threads = choose.choice([64, 96, 128, 256, 512])
    stages = [STAGES[number % len(STAGES)], *choose.choices(STAGES, k=2)]
    text = HEADING.format(number=number, threads=threads, stages=len(stages))
    for index, stage in enumerate(stages):
        numbers = {"shift": choose.randrange(1, threads), "lane": choose.randrange(1, 32)}
        # Else a later stage's barrier could stand in for this one's last.
        text += "\ntile[t] = value; __syncthreads(); value += tile[n - 1 - t]; __syncthreads();\n"
        text += stage.format(stage=index, own=index * ROOM, **numbers)
    first, *rest = (text + ENDING).split("KEEP")
    return (
        first + "".join(f"dropped != {i}{part}" for i, part in enumerate(rest)),
        threads,
        len(rest),
    )


def is_reported(kernel, threads):
    try:
        kernel[BLOCKS, threads](cf.zeros(ROOM, np.uint32), cf.zeros(3 * ROOM, np.uint32))
    except cf.KernelError as error:
        return "[race]" in str(error) or "[uninitialised]" in str(error)
    return False


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.large) for s in range(1, 20))]
)
def test_every_missing_safeguard_is_found_and_nothing_else(seed):
    choose = random.Random(seed)
    kernels = [generate(number, choose) for number in range(len(STAGES))]
    variants = {
        f"kernel{number}<{dropped}>": (threads, dropped >= 0)
        for number, (_, threads, safeguards) in enumerate(kernels)
        for dropped in range(-1, safeguards)
    }
    source = "".join(text for text, _, _ in kernels)
    module = cf.Module(source, instantiate=variants, check="strict")
    found = {name: is_reported(module[name], threads) for name, (threads, _) in variants.items()}
    assert found == {name: is_broken for name, (_, is_broken) in variants.items()}
