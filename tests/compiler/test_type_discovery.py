"""Every type is found and completed, however it is reached, and odd ones never stop a load."""

import shutil
import sys
from pathlib import Path

import pytest

from cuferry._compiler import build
from cuferry._compiler.headers import cuda_include_dirs
from cuferry._schema.layouts import Opaque, Pointer, Scalar


def layouts(struct):
    return {field.name: field.layout for field in struct.fields}


@pytest.fixture(scope="module")
def refused(reflect, sources, compiler):
    return reflect(sources / "refused.cu", compiler=compiler).types


@pytest.mark.parametrize("name", ["Shape", "Square", "Diamond"])
def test_a_class_with_a_virtual_table_has_it_first(refused, name):
    assert (refused[name].refusal, refused[name].tables) == ("", (0,))
    assert refused[name].size == {"Shape": 8, "Square": 16, "Diamond": 16}[name]


def test_a_copy_constructor_is_noticed(refused):
    assert not refused["Counted"].trivially_copyable
    assert refused["Counted"].refusal == ""
    assert refused["Root"].trivially_copyable


@pytest.mark.parametrize(
    ("member", "remedy"),
    [("extended", "`double`"), ("method", "enum")],
)
def test_members_with_no_host_form_carry_a_remedy(refused, member, remedy):
    layout = layouts(refused["Awkward"])[member]
    assert isinstance(layout, Opaque)
    assert remedy in layout.reason


def test_references_and_incomplete_types(refused):
    members = layouts(refused["Awkward"])
    assert members["reference"] == Pointer(Scalar("int", "int", 4))
    assert "not defined" in members["handle"].target.refusal
    assert members["handles"].element is members["handle"].target


def test_a_flexible_array_member_is_opaque(reflect, needs_nvcc):
    packet = reflect("struct Packet { int length; char payload[]; };").types["Packet"]
    assert "cf::span" in layouts(packet)["payload"].reason


def test_a_host_struct_that_device_code_cannot_hold_does_not_stop_the_load(reflect, needs_nvcc):
    source = "struct Odd { _Float16 h; }; struct Fine { int n; }; int main() {}"
    assert reflect(source).types["Fine"].size == 4


def test_templates_that_are_only_pointed_to_are_completed_at_every_depth(reflect):
    source = """
        template <int N> struct Level { Level<N - 1>* below; char mark[N]; };
        template <> struct Level<0> { double value; };
        __global__ void descend(Level<6>* top) {}
    """
    level = reflect(source).kernels[0].parameters[0].layout.target
    for depth in range(6, 0, -1):
        assert (level.name, layouts(level)["mark"].count) == (f"Level<{depth}>", depth)
        level = layouts(level)["below"].target
    assert list(layouts(level)) == ["value"]


def test_a_chain_of_types_may_be_longer_than_the_recursion_limit(reflect):
    count = sys.getrecursionlimit() + 50
    source = "struct S0 { int n; };"
    source += "".join(f"struct S{i + 1} {{ S{i}* next; }};\n" for i in range(count))
    struct = reflect(source).types[f"S{count}"]
    for _ in range(count):
        struct = struct.fields[0].layout.target
    assert struct.name == "S0"


def test_private_hidden_and_macro_made_types_are_described(reflect):
    source = """
        #define RECORD(name, ...) struct name { __VA_ARGS__ };
        RECORD(Made, alignas(16) int n;)
        template <class T> struct Base { protected: T* item; };
        template <class T> class Outer : Base<Made> { struct Inner { T t; }; Inner* item; };
        __global__ void use(cf::span<Outer<short>> outers) {}
    """
    outer = layouts(reflect(source).kernels[0].parameters[0].layout.element)
    assert (outer["Base_item"].target.name, outer["Base_item"].target.alignment) == ("Made", 16)
    assert (outer["item"].target.name, outer["item"].target.size) == ("Outer<short>::Inner", 2)


def test_members_that_no_path_reaches_are_found_by_name(reflect):
    source = """
        template <class... T> struct Tuple {};
        template <class H, class... T> struct Tuple<H, T...> : Tuple<T...> { H* head; };
        template <int N> struct Text { char c[N]; };
        __global__ void use(Tuple<Text<1>, Text<2>, Text<3>> tuple) {}
    """
    members = layouts(reflect(source).kernels[0].parameters[0].layout)
    assert [pointer.target.size for pointer in members.values()] == [3, 2, 1]


def test_a_kernel_that_takes_a_lambda_does_not_stop_the_load(reflect, needs_nvcc):
    source = """
        template <class F> __global__ void each(F f, int n) { f(n); }
        int main() { each<<<1, 1>>>([] __device__(int) {}, 1); }
    """
    [kernel] = reflect(source, options=("--extended-lambda",)).kernels
    assert "does not describe" in kernel.parameters[0].layout.refusal


def test_wrong_guesses_at_names_do_no_harm(reflect):
    source = """
        #if 0
        struct Gone { int n; };
        #endif
        typedef void Callback(int);
        using Nothing = void;
        struct shadowed { int n; };
        __device__ int shadowed(int);
        #define T 1
        __global__ void use(struct shadowed* s) {}
    """
    assert {name: struct.size for name, struct in reflect(source).types.items()} == {"shadowed": 4}


def test_a_struct_may_share_a_name_with_a_library_type(reflect):
    source = """
        namespace mine { struct float2 { float a, b; }; template <class T> struct vector { T t; }; }
        struct Holder { mine::float2 pair; mine::vector<int> one; };
    """
    holder = layouts(reflect(source).types["Holder"])
    assert [list(layouts(member)) for member in holder.values()] == [["a", "b"], ["t"]]


def test_a_copy_of_nvidias_headers_is_still_a_library(reflect, tmp_path):
    for name in ("cuComplex.h", "cuda_runtime.h"):
        shutil.copy(Path(cuda_include_dirs()[0], name), tmp_path)
    source = "#include <cuComplex.h>\nnamespace cuda { __global__ void mine(cuComplex z) {} }"
    [kernel] = reflect(source, include_dirs=(str(tmp_path),)).kernels
    assert (kernel.name, kernel.parameters[0].layout.kind) == ("cuda::mine", "complex")


TEMPLATES = """
    namespace ns { template <class A, class B = int> struct Pair { A a; B* b; }; }
    template <class T> struct Wrap { struct Inner { T t; }; };
    __device__ int variable;
"""


def test_a_type_can_be_asked_for_by_name(recipe):
    pair = build.reflect_type(recipe(TEMPLATES), "sm_90", "ns::Pair<char,Wrap<double>::Inner >")
    assert (pair.name, pair.size) == ("ns::Pair<char, Wrap<double>::Inner>", 16)
    assert layouts(pair)["b"].target.size == 8
    assert build.reflect_type(recipe(TEMPLATES), "sm_90", "ns::Pair<long>").size == 16


@pytest.mark.parametrize(
    "name",
    [
        "Missing",
        "variable",
        "int",
        "ns::Pair",
        "ns::Pair<int>*",
        "",
        "Wrap<int>; using other = int",
        "Wrap<int> // comment",
        "Wrap<int>\n#include <x>",
    ],
)
def test_anything_but_the_name_of_a_struct_or_enum_gives_none(recipe, name):
    assert build.reflect_type(recipe(TEMPLATES), "sm_90", name) is None
