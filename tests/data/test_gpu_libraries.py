"""The real CuPy, PyTorch, JAX and Numba on a GPU."""

import gc
import weakref
from pathlib import Path

import numpy as np
import pytest
from data.gpu_libraries import CuPy, Jax, Numba, PyTorch
from module.support import fetch, raises, reuse_freed_memory

import cuferry as cf

pytestmark = pytest.mark.gpu

HERE = Path(__file__).parent
ROLES = pytest.mark.parametrize("role", ["argument", "member", "ragged", "global"])
WRITABLE = pytest.mark.parametrize("library", [CuPy, PyTorch, Numba], indirect=True)
WITH_CURRENT_STREAM = pytest.mark.parametrize("library", [CuPy, PyTorch], indirect=True)


@pytest.fixture(autouse=True)
def on_the_gpu(monkeypatch, cpu_by_default):
    monkeypatch.setenv("CUFERRY_DEVICE", "cuda")


@pytest.fixture(params=[CuPy, PyTorch, Jax, Numba])
def library(request):
    return request.param()


@pytest.fixture(scope="module")
def module():
    source = HERE / "gpu_libraries.cu"
    module = cf.Module.from_file(source, lengths={"Counted.values": "count"}, device="cuda")
    # Loading a kernel waits for the whole device, which would hide a missing order.
    values, total = cf.zeros(1, np.float32, device="cuda"), cf.zeros(1, np.float32, device="cuda")
    module.stall[1, 1]()
    module.fill[1, 1](values, 1)
    module.sum[1, 1](values, total)
    module.add_up[1, 1](cf.zeros(1, module.types["Reader"], device="cuda"))
    assert fetch(total) == [1]
    return module


def floats(*values):
    return np.array(values, np.float32)


def ints(*values):
    return np.array(values, np.int32)


def total_of(module, values, stream=None):
    total = cf.zeros((), np.float32)
    module.sum.forall(1, block=1, stream=stream)(values, total)
    return total.download()


# Their arrays, here.


def test_an_argument(module, library):
    values = library.send(floats(1, 2, 4))
    assert (total_of(module, values), total_of(module, values[1:])) == (7, 6)


def test_an_empty_argument_and_member(module, library):
    empty = library.send(floats())
    assert total_of(module, empty) == 0
    assert fetch(cf.upload([{"values": empty}], module.types["Reader"])["values"]) == [[]]


def test_a_last_axis_of_three_is_a_float3(module, library):
    out = cf.zeros(2, np.float32)
    module.length_squared[1, 2](library.send(floats([1, 2, 2], [0, 3, 4])), out)
    assert fetch(out) == [9, 25]


def test_a_wrong_element_type_is_refused(module, library):
    with raises(cf.ArgumentError, "`values`", "`float`", "`int`"):
        total_of(module, library.send(ints(1)))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "i4", "f2", "f4", "c8"])
def test_numbers_keep_their_type_both_ways(library, dtype):
    numbers = np.array([[0, 1, 1], [1, 0, 1]], dtype)
    copy = cf.upload(library.send(numbers))
    np.testing.assert_array_equal(copy.download(), numbers, strict=True)
    assert library.read(library.take(copy)) == numbers.tolist()


def test_a_member_is_borrowed_and_kept_alive(module, library):
    values = library.send(floats(1, 2))
    address = library.address(values)
    rows = cf.upload([{"values": values}, {"values": [4]}], module.types["Reader"])
    del values
    gc.collect()
    others = [library.send(floats(9, 9)) for _ in range(8)]
    assert address not in map(library.address, others)
    module.add_up[1, 2](rows)
    assert fetch(rows["total"]) == [3, 4]
    assert rows[0]["values"].__cuda_array_interface__["data"][0] == address


def test_a_member_of_a_struct_by_value(module, library):
    first = cf.zeros((), np.float32)
    module.first_by_value[1, 1]({"values": library.send(floats(5, 6))}, first)
    assert first.download() == 5


def test_globals(module, library):
    module.globals["table"] = library.send(floats(1, 2))
    module.globals["weights"] = library.send(floats(10, 100))
    gc.collect()
    total = cf.zeros((), np.float32)
    module.weigh[1, 1](total)
    assert total.download() == 210
    assert module.globals["table"].tolist() == [1, 2]


def test_the_parts_of_columns_and_ragged(module, library):
    values = library.send(floats(1, 2, 4, 8))
    ragged = cf.Ragged(values, library.send(ints(0, 1, 1, 4)))
    rows = cf.upload(
        cf.Columns(values=ragged, id=library.send(ints(7, 8, 9))), module.types["Reader"]
    )
    module.add_up[1, 3](rows)
    assert (fetch(rows["id"]), fetch(rows["total"])) == ([7, 8, 9], [1, 0, 14])
    assert rows["values"].values.__cuda_array_interface__["data"][0] == library.address(values)


def test_ragged_parts_fill_a_length_field(module, library):
    ragged = cf.Ragged(library.send(floats(1, 2, 4, 8)), library.send(ints(1, 1, 4)))
    rows = cf.upload(cf.Columns(values=ragged), module.types["Counted"])
    totals = cf.zeros(2, np.float32)
    module.add_up_counted[1, 2](rows, totals)
    assert (fetch(rows["count"]), fetch(totals)) == ([0, 3], [0, 14])


def test_falling_offsets_are_refused(module, library):
    ragged = cf.Ragged(library.send(floats(1, 2, 4)), library.send(ints(0, 2, 1, 3)))
    with raises(cf.DataError, "decrease"):
        cf.upload(cf.Columns(values=ragged), module.types["Reader"])


def test_lengths_for_zeros(module, library):
    rows = cf.zeros(2, module.types["Writer"], lengths={"values": library.send(ints(1, 2))})
    module.number_rows[1, 2](rows)
    assert fetch(rows["values"]) == [[0], [1, 1]]


@WRITABLE
def test_a_strided_column_is_copied(module, library):
    column = library.send(ints(1, 2, 3, 4))[::2]
    assert fetch(cf.upload(cf.Columns(id=column), module.types["Reader"])["id"]) == [1, 3]


def test_cupys_negative_strides():
    assert fetch(cf.upload(CuPy().send(ints(1, 2, 3))[::-1])) == [3, 2, 1]


def write_zero(module, values, role):
    Writer = module.types["Writer"]
    if role == "argument":
        module.fill[1, 1](values, 0)
    elif role == "member":
        module.number_rows[1, 1](cf.upload([Writer(values)]))
    elif role == "ragged":
        module.number_rows[1, 1](cf.upload(cf.Columns(values=cf.Ragged(values, [0, 1])), Writer))
    else:
        module.globals["output"] = values
        module.write_output[1, 1](0)


@WRITABLE
@ROLES
def test_a_kernel_writes_in_place(module, library, role):
    values = library.send(floats(5))
    write_zero(module, values, role)
    assert library.read(values) == [0]


@ROLES
def test_jax_arrays_are_refused_where_a_kernel_could_write(module, role):
    values = Jax().send(floats(5))
    with raises(cf.Error, "read-only", "const"):
        write_zero(module, values, role)


# Our arrays, there.


def ragged_rows(module):
    columns = cf.Columns(values=cf.Ragged(floats(1, 2, 4), [0, 1, 3]), id=[7, 8])
    return cf.upload(columns, module.types["Reader"])


@pytest.mark.parametrize("part", ["scalars", "values", "column"])
def test_an_export_shares_the_memory_and_keeps_it_alive(module, library, part):
    ours, expected = {
        "scalars": (cf.upload(floats([1, 2], [3, 4])), [[1, 2], [3, 4]]),
        "values": (ragged_rows(module)["values"].values, [1, 2, 4]),
        "column": (ragged_rows(module)["id"], [7, 8]),
    }[part]
    if part == "column" and isinstance(library, Jax):
        ours = ours.compact()  # JAX has no strided arrays
    theirs = library.take(ours)
    assert library.address(theirs) == ours.__cuda_array_interface__["data"][0]
    del ours
    reuse_freed_memory()
    if isinstance(library, Numba) and part == "column":  # it copies only dense arrays to the host
        assert [theirs[0], theirs[1]] == expected
    else:
        assert library.read(theirs) == expected


def test_the_array_interface_serves_cupy_and_pytorch(module):
    cupy, torch, rows = CuPy().cupy, PyTorch().torch, ragged_rows(module)
    cupy.asarray(rows["id"])[0] = 70
    torch.as_tensor(rows["id"], device="cuda")[1] = 80
    assert fetch(rows["id"]) == [70, 80]


def test_cupy_reaches_pinned_memory_through_the_array_interface():
    values = cf.upload(floats(1, 2), memory="pinned")
    CuPy().cupy.asarray(values)[1] = 7
    assert values.view().tolist() == [1, 7]


def test_a_numba_kernel_takes_a_column(module, monkeypatch):
    # The compiler of numba-cuda 0.30 needs this name, which NumPy 2.5 dropped.
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)
    cuda, rows = Numba().cuda, ragged_rows(module)

    @cuda.jit
    def negate(values):
        values[cuda.threadIdx.x] *= -1

    negate[1, 2](rows["id"])
    assert fetch(rows["id"]) == [-7, -8]


def test_bfloat16_goes_both_ways():
    torch = PyTorch().torch
    copy = cf.upload(torch.tensor([1.5, -2], dtype=torch.bfloat16, device="cuda"))
    assert copy.download().astype(float).tolist() == [1.5, -2]
    assert torch.from_dlpack(copy).dtype == torch.bfloat16


# Streams. Each stalls the producer first, so that a missing wait gives the old value.


@WRITABLE
@pytest.mark.parametrize("reader", ["default stream", "side stream", "member", "column"])
def test_our_work_follows_theirs(module, library, reader):
    ours, Reader = cf.Stream() if reader == "side stream" else None, module.types["Reader"]
    total = cf.zeros((), np.float32)
    with library.side_stream() as theirs:
        values, zero, seven = (library.send(floats(number)) for number in (1, 0, 7))
        library.assign(values, zero)  # which loads their kernel
        module.stall[1, 1, 0, theirs]()
        library.assign(values, seven)
        if reader == "member":
            rows = cf.upload([Reader(values)], stream=theirs)
        elif reader == "column":
            rows = cf.upload(cf.Columns(total=values), Reader)
        else:
            module.sum[1, 1, 0, ours](values, total)
    if reader == "member":  # used only after their stream has ceased to be the current one
        module.add_up[1, 1, 0, cf.Stream()](rows)
    assert (rows[0]["total"] if reader in ("member", "column") else total).download() == 7


@WRITABLE
@pytest.mark.parametrize("stream", [cf.Stream, lambda: None], ids=["side", "default"])
def test_their_work_follows_ours(module, library, stream):
    ours = stream()
    with library.side_stream():
        values = library.send(floats(0))
        module.stall[1, 1, 0, ours]()
        module.fill[1, 1, 0, ours](values, 7)
        assert library.read(values) == [7]


def test_our_work_follows_jax(module):
    library = Jax()
    count = library.jax.jit(lambda x: library.jax.lax.fori_loop(0, 5000, lambda _, y: y + 1, x))
    zero, stream = library.send(floats(0)), cf.Stream()
    count(zero).block_until_ready()
    assert total_of(module, count(zero), stream) == 5000


def test_an_export_follows_our_work(module, library):
    library.read(library.take(cf.zeros(1, np.float32)))
    values, stream = cf.zeros(1, np.float32), cf.Stream()
    module.stall[1, 1, 0, stream]()
    module.fill[1, 1, 0, stream](values, 7)
    assert library.read(library.take(values)) == [7]


@WITH_CURRENT_STREAM
def test_an_export_stays_ordered_with_the_consumers_stream(module, library):
    values, total, ours = cf.zeros(1, np.float32), cf.zeros((), np.float32), cf.Stream()
    with library.side_stream() as theirs:
        shared, one, seven = library.take(values), *(library.send(floats(n)) for n in (1, 7))
        library.assign(shared, one)
        module.stall[1, 1, 0, theirs]()
        library.assign(shared, seven)
        module.sum[1, 1, 0, ours](values, total)
        module.stall[1, 1, 0, ours]()
        module.fill[1, 1, 0, ours](values, 8)
        assert (library.read(shared), total.download()) == ([8], 7)


@WITH_CURRENT_STREAM
def test_a_download_waits_for_any_stream_that_may_write_an_export(module, library):
    values = cf.zeros(1, np.float32)
    with library.side_stream() as theirs:
        shared, one, seven = library.take(values), *(library.send(floats(n)) for n in (1, 7))
        library.assign(shared, one)
        module.stall[1, 1, 0, theirs]()
        library.assign(shared, seven)
    assert fetch(values) == [7]


# Gradients.


def test_tensors_that_require_gradients_serve_everywhere(module):
    leaf = PyTorch().send(floats(1, 2)).requires_grad_()
    doubled, Reader = leaf * 2, module.types["Reader"]
    assert (total_of(module, leaf), total_of(module, doubled)) == (3, 6)
    columns = cf.Columns(values=cf.Ragged(doubled, [0, 0, 2]), total=leaf)
    rows = cf.upload(columns, Reader)
    assert (fetch(rows["values"]), fetch(rows["total"])) == ([[], [2, 4]], [1, 2])
    doubled.sum().backward()
    assert leaf.grad.tolist() == [2, 2]


def test_borrowing_a_tensor_does_not_keep_its_graph(module):
    doubled = PyTorch().send(floats(1, 2)).requires_grad_() * 2
    doubled.grad_fn.metadata["rows"] = rows = cf.upload([module.types["Reader"](doubled)])
    assert fetch(rows["values"]) == [[2, 4]]
    watch = weakref.ref(rows)
    del doubled, rows
    gc.collect()
    assert watch() is None


def test_tensors_whose_memory_does_not_hold_their_values_are_refused(module):
    with raises(cf.ArgumentError, "`values`", "cannot be shared"):
        total_of(module, PyTorch().send(floats(1, 0)).to_sparse())
    with raises(cf.ArgumentError, "`values`", "resolve_neg"):
        total_of(module, PyTorch().send(np.complex64([2j])).conj().imag)


def test_tensors_on_the_device_are_ragged_rows():
    torch = pytest.importorskip("torch")
    rows = [torch.tensor(row, device="cuda") for row in ([1.0, 2.0], [3.0])]
    for value in (rows, torch.nested.nested_tensor(rows, layout=torch.jagged)):
        assert fetch(cf.upload(value)) == [[1, 2], [3]]


@WITH_CURRENT_STREAM
@pytest.mark.parametrize("kernel", ["strided", "any_strides"])
def test_a_transposed_slice_is_a_view_with_its_strides(library, kernel):
    views = cf.Module.from_file(HERE.parent / "module/views.cu")
    grid, expected = library.send(np.zeros((4, 6), np.float32)), np.zeros((4, 6))
    views[kernel][1, 1](grid[1:, ::2].T)
    expected[1:, ::2].T[:] = np.fromfunction(lambda i, j: 10 * i + j, (3, 3))
    assert grid.tolist() == expected.tolist()


def test_a_kernel_reads_cupys_texture_and_writes_its_surface():
    cuda = pytest.importorskip("cupy").cuda
    runtime, texture = cuda.runtime, pytest.importorskip("cupy.cuda.texture")
    source = """__global__ void between(cudaTextureObject_t in, cudaSurfaceObject_t out) {
        float mean = tex2D<float>(in, threadIdx.x + 1.f, threadIdx.y + .5f);
        surf2Dwrite(mean, out, 4 * threadIdx.x, threadIdx.y);
    }"""
    channel = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
    arrays = [texture.CUDAarray(channel, 3, 2, 0, runtime.cudaArraySurfaceLoadStore) for _ in "io"]
    given, made = (texture.ResourceDescriptor(runtime.cudaResourceTypeArray, a) for a in arrays)
    sampling = texture.TextureDescriptor(
        (runtime.cudaAddressModeClamp,) * 2,
        runtime.cudaFilterModeLinear,
        runtime.cudaReadModeElementType,
    )
    values = floats(0, 2, 8, 10, 20, 40).reshape(2, 3)
    arrays[0].copy_from(values)
    between = cf.Module(source).between[1, (3, 2)]
    between(texture.TextureObject(given, sampling), texture.SurfaceObject(made))
    arrays[1].copy_to(values)
    assert values.tolist() == [[1, 5, 8], [15, 30, 40]]
