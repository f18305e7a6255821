"""Every argument is checked against the kernel's own parameter, before the launch."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import make_dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from module.support import fetch, module_fixture, raises

import cuferry as cf

module = module_fixture(__file__, "arguments.cu", instantiate=["ns::scale<float>"])


def floats(*values):
    return cf.upload(values, np.float32)


def test_arguments_go_by_position_or_by_name(module):
    y, x = floats(1, 1), floats(1, 2)
    module.axpy[1, 2](y, x, 2.0, 2)
    module.axpy[1, 2](y, n=2, a=10, x=x)
    module["axpy"].forall(2)(n=1, a=np.float64(100), x=x, y=y)
    assert fetch(y) == [113, 25]


def test_python_numbers_take_the_type_of_the_parameter(module):
    out = cf.zeros(8, float)
    module.echo[1, 1](out, True, 7, 9, 1.5, 2.0, 2**64 - 1, (1, 2, 3), module.types["Mode"].on)
    assert fetch(out) == [1, 7, 9, 1.5, 2, 1, 3, 7]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("whole", 2.9),
        ("whole", 2**31),
        ("whole", "1"),
        ("whole", None),
        ("small", 300),
        ("wide", -1),
        ("half", 1e6),
        ("single", 1j),
        ("point", (1, 2, 3, 4)),
    ],
)
def test_a_number_that_does_not_survive_is_refused(module, name, value):
    out = cf.zeros(8, float)
    fine = {"flag": True, "small": 1, "whole": 1, "half": 1, "single": 1, "wide": 1, "mode": 0}
    with raises((cf.ArgumentError, cf.DataError), "echo", name):
        module.echo[1, 1](out, **{**fine, "point": (1, 2, 3), name: value})
    assert fetch(out) == [0] * 8


CALLS = {
    "too few": (lambda launch, y, x: launch(y, x, 2.0), "n"),
    "too many": (lambda launch, y, x: launch(y, x, 2.0, 1, 1), "4"),
    "swapped": (lambda launch, y, x: launch(y, 2.0, x, 1), "`x`"),
    "given twice": (lambda launch, y, x: launch(y, x, 2.0, 1, a=3.0), "`a`"),
    "unknown name": (lambda launch, y, x: launch(y, x, 2.0, count=1), "count"),
    "doubles": (lambda launch, y, x: launch(y, cf.zeros(1, float), 2.0, 1), "`x`"),
    "integers": (lambda launch, y, x: launch(y, cf.zeros(1, np.int32), 2.0, 1), "`x`"),
    "a list": (lambda launch, y, x: launch(y, [1.0], 2.0, 1), "upload"),
    "a NumPy array": (lambda launch, y, x: launch(y, np.ones(1, np.float32), 2.0, 1), "upload"),
    "an address": (lambda launch, y, x: launch(y, 4096, 2.0, 1), "`x`"),
}


@pytest.mark.parametrize("mistake", CALLS)
def test_a_wrong_call_is_refused_before_the_launch(module, mistake):
    call, mention = CALLS[mistake]
    y, x = floats(1), floats(1)
    module.axpy[1, 1](y, x, 0, 1)  # a good launch must not switch the checks off
    with raises(cf.ArgumentError, "axpy", mention):
        call(module.axpy[1, 1], y, x)
    assert fetch(y) == [1]


def test_a_strided_column_is_no_pointer(module):
    pairs = cf.zeros(4, module.types["Pair"])
    with raises(cf.ArgumentError, "`y`"):
        module.axpy[1, 1](pairs["first"], floats(1), 1, 1)


@pytest.mark.gpu
def test_an_array_on_another_device_is_refused(module, device):
    other = cf.zeros(1, np.float32, device="cuda" if device == "cpu" else "cpu")
    with raises(cf.ArgumentError, "`x`", "cpu", "cuda"):
        module.axpy[1, 1](floats(1), other, 1, 1)


def test_none_is_null_and_a_void_pointer_takes_any_array(module):
    out = cf.zeros(2, np.int32)
    module.is_null[1, 1](None, out)
    module.is_null[1, 1](floats(1), out[1:])
    assert fetch(out) == [1, 0]


def test_types_of_one_kind_and_width_are_alike(module):
    longs = cf.upload([4], np.int64)
    module.take_longs[1, 1](longs, longs)
    assert fetch(longs) == [8]
    for dtype in [np.int8, np.uint8]:
        text = cf.upload([64], dtype)
        module.take_chars[1, 1](text)
        assert fetch(text) == [65]
    with raises(cf.ArgumentError, "`b`"):
        module.take_longs[1, 1](longs, cf.zeros(1, np.uint64))


def test_a_vector_type_takes_a_last_axis_of_its_size(module):
    host = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
    for points in [cf.upload(host), cf.upload(host, cf.float3)]:
        module.take_points[1, 1](points)
        assert fetch(points) == [[1, 2, 3], [4, 5, 7]]
    with raises(cf.ArgumentError, "points"):
        module.take_points[1, 1](cf.upload(host.T))


def test_alignment_is_checked(module):
    values = floats(*range(8))
    module.take_quads[1, 1](values[4:])
    assert fetch(values)[-1] == 8
    with raises(cf.ArgumentError, "quads", "align"):
        module.take_quads[1, 1](values[1:5])


def test_a_struct_by_value_takes_a_python_value_or_an_array(module):
    settings, out = module.types["Settings"], cf.zeros(1, float)
    for value, expected in [
        (settings(mode=1, gain=0.5, values=floats(20)), 21.5),
        ({"gain": 0.5}, -99.5),
        (SimpleNamespace(mode=2, gain=0, values=None), -98),
        (cf.upload(settings(mode=3, values=[30])), 33),
        (cf.upload([settings(), settings(gain=4)])[1], -96),
    ]:
        module.by_value[1, 1](value, out)
        assert fetch(out) == [expected]


def test_a_struct_by_value_cannot_point_to_host_data(module):
    with raises(cf.ArgumentError, "settings", "values", "upload"):
        module.by_value[1, 1]({"values": [1.0]}, cf.zeros(1, float))


def test_a_struct_by_value_is_its_present_value(module):
    settings, out = cf.upload(module.types["Settings"](values=[0])), cf.zeros(1, float)
    module.by_value[1, 1](settings, out)
    module.by_reference[1, 1](settings)
    module.by_pointer[1, 1, 0, cf.Stream()](settings)
    module.by_value[1, 1](settings, out)
    assert fetch(out) == [11]
    settings["gain"].update(5)
    module.by_value[1, 1](settings, out)
    assert fetch(out) == [5]


def test_a_reference_takes_one_struct_on_the_device(module):
    settings = module.types["Settings"]
    for wrong in [None, settings(), cf.zeros(0, settings), cf.zeros((), module.types["Pair"])]:
        with raises(cf.ArgumentError, "settings"):
            module.by_reference[1, 1](wrong)
    with raises(cf.ArgumentError, "settings"):
        module.by_value[1, 1](cf.zeros(2, settings), cf.zeros(1, float))


def test_structs_match_by_name_and_layout(module):
    def pair(name="Pair", second=np.float32):
        return cf.upload(make_dataclass(name, [("first", np.float32), ("second", second)])(1, 2))

    alike = pair()
    module.swap_pair[1, 1](alike)
    assert fetch(alike) == {"first": 2, "second": 1}
    for unlike in [pair(name="Couple"), pair(second=np.int32), pair(second=float)]:
        with raises(cf.ArgumentError, "pair"):
            module.swap_pair[1, 1](unlike)


def test_grid_and_block_have_up_to_three_dimensions(module):
    out = cf.zeros(6, np.uint32)
    module.geometry[(2, 3), (4, 1, 5)](out)
    assert fetch(out) == [2, 3, 1, 4, 1, 5]


@pytest.mark.parametrize("n", [1, 255, 256, 257, 5000])
@pytest.mark.parametrize("block", [None, 96])
def test_forall_starts_enough_threads(module, n, block):
    out = cf.zeros(6, np.uint32)
    module.geometry.forall(n, **({"block": block} if block else {}))(out)
    blocks, _, _, threads, _, _ = fetch(out)
    assert n <= blocks * threads < n + threads
    assert block in (None, threads)


def test_forall_of_nothing_launches_nothing_but_still_checks(module):
    out = cf.zeros(6, np.uint32)
    module.geometry.forall(0)(out)
    assert fetch(out) == [0] * 6
    with raises(cf.ArgumentError, "out"):
        module.geometry.forall(0)([0])


def test_both_forms_take_shared_bytes(module):
    values = cf.upload(range(64), np.int32)
    module.reverse[1, 64, 256](values)
    assert fetch(values) == list(reversed(range(64)))
    module.reverse.forall(64, block=64, shared_bytes=256)(values)
    assert fetch(values) == list(range(64))


@pytest.mark.parametrize(
    "shape",
    [(1, 0), (-1, 1), (1, 2048), (1.5, 1), ((1, 1, 1, 1), 1), (2**32 + 1, 1), (1, 1, 2**30), 1],
    ids=str,
)
def test_an_impossible_launch_names_the_kernel(module, shape):
    out = cf.zeros(6, np.uint32)
    with raises(cf.Error, "geometry"):
        module.geometry[shape](out)
    assert fetch(out) == [0] * 6


def test_kernels_are_found_by_their_cpp_names(module):
    values, wholes = floats(3), cf.zeros(1, np.int32)
    module["ns::scale<float>"][1, 1](values, 0.5)
    module.hidden[1, 1](wholes)
    module["ns::scale<int>"][1, 1](wholes, 2)
    assert (fetch(values), fetch(wholes)) == ([1.5], [10])


def test_an_unknown_name_suggests_the_nearest(module):
    with raises(AttributeError, "axpi", "axpy"):
        _ = module.axpi
    with raises(KeyError, "ns::scale<double>"):
        module["ns::scale<double>"]
    with raises(KeyError, "Setings", "Settings"):
        module.types["Setings"]


def test_threads_that_launch_on_one_array_lose_no_work(module):
    y, x = floats(0), floats(1)

    def launches(_):
        stream = cf.Stream()
        for _ in range(300):
            module.axpy[1, 1, 0, stream](y=y, x=x, a=1, n=1)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(launches, range(4)))
    assert fetch(y) == [1200]
