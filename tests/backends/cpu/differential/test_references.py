"""Instructions and whole kernels give what plain Python and NumPy do."""

import numpy as np
import pytest
from backends.cpu.differential import forms, library, matrices, real_forms
from backends.cpu.differential.answers import FORMS, beyond_bound, results

import cuferry as cf


def opcode(text):
    return (
        text.split(";")[-2].split()[0].split(".")[0] if "selp" not in text else text.split(".")[0]
    )


def mistakes(form, found):
    rows = forms.operands(form.operands)
    wanted = forms.tidy(form, np.array([form.reference(*row) % 2**64 for row in rows], np.uint64))
    wrong = beyond_bound(form, found, wanted) if form.bound else np.flatnonzero(found != wanted)
    return [
        f"{form.text} of {[*map(hex, rows[i])]} gave {found[i]:#x}, not {wanted[i]:#x}"
        for i in wrong[:2]
    ]


@pytest.mark.parametrize("name", sorted(set(map(opcode, FORMS))))
def test_instructions(device, name):
    found = results(device, "forms")
    chosen = [form for text, form in FORMS.items() if opcode(text) == name]
    assert [line for form in chosen for line in mistakes(form, found[form.text])] == []


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_angles_in_turns(device, name):
    """Apart from the rest, which every CUDA 13 compiles."""
    form = real_forms.angle_form(f"{name}.approx.2pi.ftz.f32")
    try:
        found = forms.run([form])
    except cf.CompileError as error:
        if "Parsing error near 'pi'" not in str(error):
            raise
        pytest.skip("this compiler lacks .2pi")
    assert mistakes(form, found[form.text]) == []


def test_a_few_threads_in_each_warp_get_what_whole_warps_do():
    together, apart = results("cpu", "forms"), forms.run([*FORMS.values()], spacing=16)
    assert [text for text in FORMS if not np.array_equal(together[text], apart[text])] == []


@pytest.mark.parametrize("call", library.CALLS)
def test_maths_functions(device, call):
    for kind, tolerance in library.TOLERANCES.items():
        found = results(device, "library")[kind, call]
        np.testing.assert_allclose(found, library.expected(call), tolerance, 1e-37, err_msg=kind)


@pytest.mark.parametrize("product", matrices.WMMA, ids=str)
def test_wmma(device, product):
    wanted = matrices.in_memory(product.result, product.matrices()[3], product.orders[0])
    np.testing.assert_array_equal(results(device, "wmma")[product][0], wanted)


def test_a_wmma_accumulator_is_two_of_mma_side_by_side(device):
    product = matrices.Product(16, 16, 16, "f16", "f32")
    found = results(device, "wmma")[product][1][2].view(np.float32)
    lane, i = np.indices(found.shape)
    wanted = product.matrices()[3][lane // 4 + 4 * (i & 2), lane % 4 * 2 + i % 2 + 2 * (i & 4)]
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("product", matrices.MMA, ids=str)
def test_mma(device, product):
    np.testing.assert_array_equal(results(device, "mma")[product], matrices.registers(product)[3])
