"""Read and write a __managed__ global array that has an initialiser."""

import numpy as np
from spaces import host_visible_memory

import cuferry as cf

device = cf.default_device()
if host_visible_memory() != "managed":
    print("A __managed__ global needs --managed on a GPU, so this runs on the CPU.")
    device = "cpu"

module = cf.Module(
    r"""
struct Block { unsigned words[512]; unsigned long tag; };
__managed__ Block blocks[] = {{{1, 2}, 10}, {{3}, 20}};

__global__ void stamp() { blocks[threadIdx.x].tag += blocks[threadIdx.x].words[0]; }
""",
    device=device,
)

module.globals["blocks[1].tag"] = 100  # by its path, since reading gives a copy
module.stamp[1, 2]()

np.testing.assert_equal([block.tag for block in module.globals["blocks"]], [10 + 1, 100 + 3])
print(f"device: {device}")
print("matches plain Python")
