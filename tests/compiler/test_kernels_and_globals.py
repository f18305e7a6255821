"""Kernels and globals are listed as the source has them, and are in the build that runs."""

import io
import struct

import pytest
from elftools.elf.elffile import ELFFile

from cuferry._compiler import build
from cuferry._errors import ArgumentError, CompileError

INSTANCES = ("ns::scale< float >", "repeat<1 + 2>", "repeat<3>", "variadic<int, float>")


@pytest.fixture(scope="module")
def interface(recipe, sources, compiler):
    return recipe(sources / "interface.cu", compiler=compiler, instantiate=INSTANCES, check=True)


@pytest.fixture(scope="module")
def reflection(interface):
    return build.reflect(interface, "sm_90")


@pytest.fixture(scope="module")
def kernels(reflection):
    return {kernel.name: kernel for kernel in reflection.kernels}


@pytest.fixture(scope="module")
def optimised(interface, reflection):
    return ELFFile(io.BytesIO(build.cubin(interface, reflection, "sm_90")))


def test_signatures_read_as_they_were_written(reflection):
    # Only NVRTC records the name of a large parameter that is never used.
    signatures = {k.signature.replace("Large large", "Large") for k in reflection.kernels}
    assert signatures == {
        "nothing()",
        "mixed(char flag, const Cell* cells, short n, Cell cell, float4 tint)",
        "by_reference(Cell& cell, const int& n)",
        "unnamed(int, const Cell, float*)",
        "over_aligned(char flag, Wide wide, int after)",
        "large(char flag, Large, size_t after)",
        "overloaded(int value)",
        "overloaded(Cell* value)",
        "internal(int n)",
        "anonymous(Hidden* hidden)",
        "plain(ns::Box<short>* box)",
        "repeat<3>(int* out)",
        "ns::scale<int>(int* values, int factor)",
        "ns::scale<float>(float* values, float factor)",
        "variadic<int, float>(int values, float values)",
    }


def test_parameters(kernels, reflection):
    assert [p.offset for p in kernels["mixed"].parameters] == [0, 8, 16, 24, 48]
    assert kernels["mixed"].parameters[3].layout is reflection.types["Cell"]
    assert not any(p.is_reference for p in kernels["mixed"].parameters)
    references = kernels["by_reference"].parameters
    assert [(p.is_reference, p.layout.const) for p in references] == [(True, False), (True, True)]
    assert [p.name for p in kernels["variadic<int, float>"].parameters] == ["", ""]
    assert kernels["plain"].symbol == "plain"
    assert kernels["plain"].parameters[0].layout.target.size == 2


def test_instances_know_how_they_were_asked_for(kernels):
    assert kernels["ns::scale<float>"].aliases == ("ns::scale< float >",)
    assert set(kernels["repeat<3>"].aliases) == {"repeat<1 + 2>", "repeat<3>"}
    assert kernels["ns::scale<int>"].aliases == ()


def parameter_records(section):
    """The offset and size of each parameter, as the driver reads them."""
    data, found = section.data(), {}
    while data:
        form, kind, length = struct.unpack_from("<BBH", data)
        if kind in (0x17, 0x45):
            _, ordinal, offset, packed = struct.unpack_from("<IHHI", data, 4)
            found[ordinal] = offset, packed >> 18 if kind == 0x17 else packed & 0xFFFF
        data = data[4 + length * (form == 4) :]
    return [found[ordinal] for ordinal in sorted(found)]


def test_each_kernel_is_in_the_optimised_build_with_the_same_parameters(reflection, optimised):
    assert reflection.kernels
    for kernel in reflection.kernels:
        records = parameter_records(optimised.get_section_by_name(f".nv.info.{kernel.symbol}"))
        assert [(p.offset, p.layout.size) for p in kernel.parameters] == records, kernel.name


def test_the_optimised_build_has_lines_checks_and_no_probes(reflection, optimised):
    symbols = {symbol.name for symbol in optimised.get_section_by_name(".symtab").iter_symbols()}
    assert {g.symbol for g in reflection.globals if not g.const} <= symbols
    assert "cuferry_fault" in symbols
    assert not any("cuferry_probe" in symbol for symbol in symbols)
    assert optimised.get_section_by_name(".debug_line") is not None
    assert optimised.get_section_by_name(".debug_info") is None


def test_globals(reflection):
    assert {g.name: (g.layout.name, g.space, g.const, g.initial) for g in reflection.globals} == {
        "unused": ("int", "device", False, None),
        "private_total": ("float", "device", False, None),
        "concealed": ("int", "device", False, None),
        "ns::current": ("Cell", "device", False, None),
        "table": ("float[3]", "constant", False, None),
        "shared_count": ("unsigned long", "managed", False, None),
        "limits": ("short[2]", "device", True, struct.pack("hh", 4, 5)),
        "zero": ("int", "constant", True, bytes(4)),
        "address": ("int*", "device", True, None),
    }


@pytest.mark.parametrize("arch", ["sm_75", "sm_120"])
def test_anonymous_kernels_keep_their_symbols_with_nothing_else_in_the_source(recipe, arch):
    lone = recipe("namespace { __global__ void lone(char c, double d) {} }", check=True)
    reflection = build.reflect(lone, arch)
    [kernel] = reflection.kernels
    optimised = ELFFile(io.BytesIO(build.cubin(lone, reflection, arch)))
    assert optimised.get_section_by_name(f".text.{kernel.symbol}") is not None
    assert [p.offset for p in kernel.parameters] == [0, 8]


def test_an_empty_source_has_nothing(reflect, compiler):
    empty = reflect("", compiler=compiler)
    assert (empty.kernels, empty.globals, empty.types) == ((), (), {})


TEMPLATE = """
    template <class T> __global__ void fill(T* out) { *out = T{} + 1; }
    template <class T> __device__ T zero() { return {}; }
    struct Unaddable {};
"""


def test_an_instance_may_name_types_that_the_source_does_not(reflect):
    [kernel] = reflect(TEMPLATE, instantiate=("fill<uint16_t>",)).kernels
    assert kernel.name == "fill<unsigned short>"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("fil<int>", '(?s)`fil<int>` in `instantiate`.*"fil" is undefined'),
        ("fill<Unaddable>", r"<source>\(2\): error: no operator"),
        ("zero<int>", "`zero<int>` in `instantiate`.*not a kernel"),
    ],
)
def test_a_bad_instance_is_explained(reflect, name, reason):
    with pytest.raises(CompileError, match=reason):
        reflect(TEMPLATE, instantiate=(name,))


def test_an_instance_is_a_name_and_not_code(reflect):
    with pytest.raises(ArgumentError, match=r"must be a C\+\+ name"):
        reflect(TEMPLATE, instantiate=("fill<int>; int other",))
