#!/bin/sh
# Runs the tests of the packer and of the CPU's engine under a sanitizer, from the root of the checkout:
#
#     tests/robustness/sanitize.sh address|thread PYTHON [PYTEST ARGUMENTS]
#
# The instrumented package is built in build/, so the extensions in src/ stay as they are.
set -eu

kind=$1 python=$2
shift 2
engine="tests/backends/cpu/test_races.py tests/backends/cpu/test_mutations.py
    tests/backends/cpu/test_blocks_and_warps.py tests/backends/cpu/test_kernel_errors.py
    tests/backends/cpu/jit"
case $kind in
address)
    checks="-fsanitize=address,undefined -fno-sanitize-recover=all" library=libasan.so
    [ $# -gt 0 ] || set -- tests/packing tests/data tests/robustness $engine
    ;;
thread)
    checks=-fsanitize=thread library=libtsan.so
    [ $# -gt 0 ] || set -- tests/packing/test_long_lists.py tests/packing/test_routes.py \
        tests/data/test_long_columns.py tests/robustness/test_resized_arrays.py \
        tests/backends/cpu/test_repeatable.py
    ;;
*) echo "$0: the sanitizer is address or thread, not $kind" >&2 && exit 2 ;;
esac
folder=$PWD/build/sanitize-$kind
flags="$checks -fno-omit-frame-pointer"
CFLAGS=$flags CXXFLAGS=$flags LDFLAGS=$flags \
    "$python" setup.py --quiet build --build-base "$folder" --build-lib "$folder/lib"
export PYTHONPATH="$folder/lib:$PWD/tests"

# Under the sanitizer, NVRTC no longer finds the library that lies beside it.
nvrtc=$("$python" -c "from cuda.pathfinder import load_nvidia_dynamic_lib as load
print(load('nvrtc').abs_path)")
LD_LIBRARY_PATH=$(dirname "$nvrtc")${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export LD_LIBRARY_PATH

# Python's own allocator would hide freed objects, and it never frees some at exit. The CUDA driver
# maps memory in the sanitizer's shadow gap. Other libraries' threads synchronise in ways that
# ThreadSanitizer cannot see.
export PYTHONMALLOC=malloc
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:protect_shadow_gap=0
export UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1:die_after_fork=0

# The interpreter is not instrumented, so the sanitizer must load first, and the C++ library with
# it for exceptions to work. Older sanitizers also need addresses that are not randomised.
compiler=${CXX:-g++}
preload="$($compiler -print-file-name=$library) $($compiler -print-file-name=libstdc++.so)"

# A report ends the process, and would be lost if pytest captured file descriptors.
exec setarch --addr-no-randomize env LD_PRELOAD="$preload" \
    "$python" -m pytest --quiet --capture=sys -p robustness.plain_compilers "$@"
