"""Layouts are the compiler's, and what the host cannot build is refused when it is moved."""

import dataclasses

import numpy as np
import pytest
from module.support import fetch, module_fixture, raises

import cuferry as cf

module = module_fixture(__file__, "classes.cu")


def test_a_float4_after_three_float3_lies_at_48(module):
    scene = module.types["Scene"]
    rows = cf.upload([scene(), scene(c=(0, 0, 20), colour=(100, 0, 0, 0), weights=[0, 3])])
    module.touch_scenes[1, 1](rows)
    assert fetch(rows["second"]) == [0, 123]
    assert cf.zeros(1, scene).nbytes == 48 + 16 + 8 + 4 + 4


def test_a_complex_double_is_aligned_to_16(module):
    wave = module.types["Wave"]
    rows = cf.upload([wave(1, 1j), wave(2, 3 + 4j)])
    module.conjugate[1, 1](rows)
    assert rows.download() == [wave(1, 1j), wave(2, 3 - 4j)]
    assert rows.to_numpy().dtype.itemsize == 32


def test_packed_numpy_records_are_repacked_by_name(module):
    records = np.array([(1, 2, 3), (4, 50, 600)], [("flag", "u1"), ("weight", "f4"), ("id", "i8")])
    rows = cf.upload(records, module.types["Record"])
    module.touch_records[1, 1](rows)
    assert fetch(rows) == [{"id": 3, "weight": 2, "flag": 1}, {"id": 654, "weight": 50, "flag": 4}]


def test_a_member_that_shares_an_empty_base_lies_at_8(module):
    rows = cf.upload([{"first": {"value": 1}}, {"first": {"value": 2}}], module.types["Outer"])
    module.touch_outer[1, 1](rows)
    assert fetch(rows["first"]["value"]) == [1, 3]
    assert rows.to_numpy().dtype.fields["first"][1] == 8


def test_a_typedef_names_an_unnamed_struct(module):
    pixel = cf.upload(module.types["Pixel"](x=1, y=2))
    module.swap_pixel[1, 1](pixel)
    assert fetch(pixel) == {"x": 2, "y": 1}


def test_a_template_in_a_namespace_has_its_cpp_name(module):
    polygon = cf.upload(module.types["geometry::Polygon<float, 3>"](corners=[1, 2, 3]))
    module.touch_polygon[1, 1](polygon)
    assert fetch(polygon) == {"corners": [1, 2, 4]}


def test_inherited_and_private_members_are_fields(module):
    person = module.types["Person"]
    rows = cf.upload([person(), person(initial=3, age=40, secret=500)])
    module.reveal[1, 1](rows)
    assert [field.name for field in dataclasses.fields(person)] == ["initial", "age", "secret"]
    assert fetch(rows["secret"]) == [0, 543]


def test_alignas_holds_for_rows_and_pools(module):
    aligned = module.types["Aligned"]
    rows = cf.upload([aligned(9), aligned(9)])
    holder = cf.upload(module.types["HoldsAligned"](items=[aligned(9)]))
    module.misalignment[1, 1](rows, holder)
    assert fetch(rows["value"]) == [9, 0]
    assert holder.download().items == [aligned(0)]


def test_a_packed_struct_has_no_padding(module):
    packed = module.types["Packed"]
    rows = cf.upload([packed(), packed(kind=1, value=0.5, tail=20)])
    module.touch_packed[1, 1](rows)
    assert [row.value for row in rows.download()] == fetch(rows["value"]) == [0, 21.5]
    assert rows.nbytes == 2 * (1 + 8 + 2)


def test_bit_fields_keep_their_sign_and_their_neighbours(module):
    flags = cf.upload(module.types["Flags"](low=7, middle=-57, high=2**40 - 2, on=False))
    module.touch_flags[1, 1](flags)
    assert fetch(flags) == {"low": 7, "middle": -64, "high": 2**40 - 1, "on": True}


@pytest.mark.parametrize(("field", "value"), [("low", 8), ("middle", -65), ("high", 2**40)])
def test_a_value_too_wide_for_its_bit_field_is_refused(module, field, value):
    with raises(cf.DataError, f"[0].{field}"):
        cf.upload([{field: value}], module.types["Flags"])


def test_a_union_is_set_by_one_member_and_read_by_all(module):
    union = module.types["Bits"]
    for value in [union(real=1.5), {"real": 1.5}]:
        bits = cf.upload(value, union)
        module.negate_bits[1, 1](bits)
        assert fetch(bits) == {"real": -1.5, "raw": np.float32(-1.5).view(np.uint32)}


def test_two_members_of_a_union_cannot_disagree(module):
    with raises(cf.DataError, "real", "raw"):
        cf.upload({"real": 1.5, "raw": 1}, module.types["Bits"])


def test_a_cpp_enum_is_an_int_enum(module):
    phase = module.types["Phase"]
    matter = cf.upload(module.types["Matter"](phase.solid))
    module.melt[1, 1](matter)
    assert matter.download().phase is phase.liquid
    assert phase.liquid == 200


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("Precise", {"value": 1.0}, "long double"),
        ("Callback", {"function": 1}, "function"),
    ],
)
def test_what_the_host_cannot_build_is_refused(module, name, value, reason):
    with raises(cf.DataError, reason):
        cf.upload([value], module.types[name])


def test_a_copy_constructor_forbids_only_passing_by_value(module):
    counted = cf.upload({"copies": 1}, module.types["Counted"])
    module.point_to_counted[1, 1](counted)
    assert fetch(counted) == {"copies": 2}
    for argument in [counted, {"copies": 1}]:
        with raises(cf.ArgumentError, "counted", "copy"):
            module.take_counted[1, 1](argument, cf.zeros(1, np.int32))


def test_objects_built_on_the_device_pass_between_kernels(module):
    shapes, areas = cf.zeros(4, module.types["Shape"]), cf.zeros(4, np.int32)
    module.build_shapes[1, 4](shapes)
    module.measure[1, 4](shapes, areas)
    assert fetch(areas) == [1, 4, 9, 16]
    assert fetch(shapes) == [{"side": side} for side in (1, 2, 3, 4)]
