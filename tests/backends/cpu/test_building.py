"""What the CPU back end refuses, and how it builds a module."""

from pathlib import Path

import numpy as np
import pytest

import cuferry as cf
from cuferry._compiler.nvcc import find_nvcc, toolkit_include_dirs

LACKING = {
    "the PTX instruction `wgmma.fence.sync.aligned`": 'asm volatile("wgmma.fence.sync.aligned;");',
    "`cudaMemsetAsync` in device code": "cudaMemsetAsync(nullptr, 0, 4);",
    "a call of `absent`, which no file defines": "extern __device__ int absent(); absent();",
}
ANSWER = "__global__ void answer(int* out) { *out = ANSWER; }"


def answer(module):
    out = cf.zeros(1, np.int32)
    module.answer[1, 1](out)
    return out.download()[0]


@pytest.mark.parametrize("what", LACKING)
def test_what_the_cpu_lacks_is_named_with_its_line_only_when_it_is_run(what):
    source = f"{ANSWER}\n__global__ void other() {{\n{LACKING[what]} }}"
    options = ["-arch=compute_90a" if "PTX" in what else "-rdc=true"]
    module = cf.Module(source, defines={"ANSWER": 3}, options=options)
    assert answer(module) == 3
    with pytest.raises(cf.CompileError, match=rf"^<source>:3: other\(\).* cannot run {what}"):
        module.other[1, 1]()


def test_a_kernel_that_looks_at_a_cluster_of_several_blocks_is_refused():
    module = cf.Module("""
        __global__ void __cluster_dims__(2) answer(int* x) { *x = __clusterRelativeBlockRank(); }
    """)
    with pytest.raises(cf.CompileError, match="cannot run clusters of more than one block"):
        module.answer[2, 1](cf.zeros(1, np.int32))


def test_large_tiles_may_reuse_their_scratch_space_on_an_older_gpu():
    source = """
        #include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        #include <cooperative_groups/scan.h>
        namespace cg = cooperative_groups;
        __global__ void sums(int* out) {
            __shared__ cg::block_tile_memory<128> scratch;
            auto tile = cg::tiled_partition<64>(cg::this_thread_block(scratch));
            int total = cg::reduce(tile, 1, cg::plus<int>());
            out[threadIdx.x] = total + cg::inclusive_scan(tile, 1);
        }"""
    out = cf.zeros(128, np.int32)
    cf.Module(source, options=["-arch=compute_75"], check="strict").sums[1, 128](out)
    assert out.download().tolist() == [*range(65, 129)] * 2


def test_options_reach_the_compiler(tmp_path):
    (tmp_path / "six.h").write_text("consteval int six() { return 6; }")
    options = ["--use_fast_math", "-std=c++20", f"--include-path={tmp_path}", "-DANSWER=six()"]
    assert answer(cf.Module(f'#include "six.h"\n{ANSWER}', options=options)) == 6


def test_an_edited_header_is_compiled_again(tmp_path):
    (tmp_path / "main.cu").write_text(f'#include "answer.h"\n{ANSWER}')
    for value in (1, 2):
        (tmp_path / "answer.h").write_text(f"#define ANSWER {value}\n")
        assert answer(cf.Module.from_file(tmp_path / "main.cu")) == value


def test_names_of_the_c_library_are_free_to_use():
    source = "__constant__ int gamma = 2; __device__ int random() { return 4; }\n"
    assert answer(cf.Module(source + ANSWER, defines={"ANSWER": "gamma * random()"})) == 8


def test_a_module_needs_no_compiler_for_the_host(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert answer(cf.Module(ANSWER, defines={"ANSWER": 1})) == 1


def test_host_code_may_have_device_lambdas(device):
    if find_nvcc() is None:
        pytest.skip("needs nvcc")
    program = """
        template <class F> __global__ void call(F f) { f(); }
        int main() { call<<<1, 1>>>([] __device__() {}); }"""
    assert answer(cf.Module(ANSWER + program, defines={"ANSWER": 4})) == 4


def test_headers_that_only_a_toolkit_has_are_found():
    if not any(Path(d, "nvtx3/nvToolsExt.h").exists() for d in toolkit_include_dirs()):
        pytest.skip("needs a toolkit with NVTX")
    program = '#include <nvtx3/nvToolsExt.h>\nint main() { nvtxRangePushA("all"); }\n'
    assert answer(cf.Module(program + ANSWER, defines={"ANSWER": 5})) == 5
