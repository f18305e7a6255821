"""What the exchange protocols leave unsaid about PyTorch, CuPy and JAX. None is imported here.

It is compiled because every launch asks for their current streams, and many read their arrays.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int64_t, uint64_t

from cuferry._data.dlpack cimport (
    DLPACK_MAJOR_VERSION, DLDataType, DLPackExchangeAPI, DLTensor, kDLComplex, kDLCUDA,
)

import contextlib
import sys
from functools import partial

cdef dict modules = sys.modules


cdef bint is_instance(value, module, name) except -1:
    return isinstance(value, getattr(modules.get(module), name, ()))


# Current streams.


cdef class Library:
    """One whose work goes to the stream that is current in the calling thread."""

    def __init__(self, module, array_class):
        self.module, self.array_class, self.partners = module, array_class, {}

    cdef object current_queue(self, backend):
        """None until the library uses CUDA."""
        raise NotImplementedError

    cdef object partner(self, backend):
        """The same function each time, so that a launch calls it once for all its arrays."""
        return self.partners.setdefault(backend, partial(partner_queue, self, backend))


def partner_queue(Library library, backend):
    return library.current_queue(backend) or backend.default_queue


@cython.final
cdef class PyTorch(Library):
    cdef object is_initialized, handle_of

    cdef object current_queue(self, backend):
        if self.handle_of is None and not self.find_functions():
            return None
        handle = self.handle_of(backend.ordinal)
        return backend.foreign_queue(handle, None) if handle else backend.default_queue

    cdef bint find_functions(self) except -1:
        if self.is_initialized is None:
            cuda = getattr(modules.get("torch"), "cuda", None)
            self.is_initialized = getattr(cuda, "is_initialized", None)
        if self.is_initialized is None or not self.is_initialized():
            return False
        # The public route builds a Stream, which takes as long as a launch.
        compiled = getattr(modules["torch"], "_C", None)
        self.handle_of = getattr(compiled, "_cuda_getCurrentRawStream", public_torch_handle)
        return True


def public_torch_handle(gpu):
    return modules["torch"].cuda.current_stream(gpu).cuda_stream


@cython.final
cdef class CuPy(Library):
    cdef object stream_of

    cdef object current_queue(self, backend):
        if self.stream_of is None:
            if "cupy" not in modules:
                return None
            cuda = getattr(modules["cupy"], "cuda", None)
            self.stream_of = getattr(cuda, "get_current_stream", None)
            if self.stream_of is None:  # another thread is still importing it
                return None
        stream = self.stream_of(backend.ordinal)
        handle = stream.ptr
        return backend.foreign_queue(handle, stream) if handle else backend.default_queue


cdef Library PYTORCH = PyTorch("torch", "Tensor"), CUPY = CuPy("cupy", "ndarray")
cdef tuple LIBRARIES = (PYTORCH, CUPY)


def partner_for(value, backend):
    """What gives the stream on which the library that owns `value` would use it at that time.

    It does not hold `value`, whose gradient's graph may hold the array that borrows it.
    """
    cdef Library library
    for library in LIBRARIES:
        if is_instance(value, library.module, library.array_class):
            return library.partner(backend)
    return None


cdef object side_queue(backend, bint capturing):
    if backend.ordinal is None:
        return None
    usual = backend.default_queue
    for library in LIBRARIES:
        queue = (<Library>library).current_queue(backend)
        if queue is not None and queue is not usual and (not capturing or queue.is_capturing()):
            return queue
    return None


def consumer_queue(backend):
    """The stream on which exported memory would be used now.

    The one that the consumer named on taking the memory may have been destroyed since.
    """
    return side_queue(backend, False) or backend.default_queue


cpdef object capturing_queue(backend):
    """A library's current stream, if it is being captured."""
    return side_queue(backend, True)


# Arrays.


def is_immutable(value):
    """JAX's capsules do not say so."""
    return is_instance(value, "jax", "Array")


def shareable(value, gpu):
    """A context in which `value` can be exported, and the form of it that can.

    PyTorch exports no tensor that requires gradients, nor one outside its current GPU.
    """
    if not is_instance(value, "torch", "Tensor"):
        return contextlib.nullcontext(), value
    if value.is_neg():  # its capsule would silently lose the sign
        raise BufferError("it is a view with a pending negation. Pass its .resolve_neg().")
    return modules["torch"].cuda.device(gpu), value.detach()


cdef class Pattern:
    """Recognises arrays that are like one that a parameter has accepted, without importing them.

    They have its class, element type and GPU, are contiguous and aligned, and end in the `inner`
    axes of the parameter's element. Any other array takes the long route, which explains refusals.
    """

    cdef object match(self, value, uint64_t* words):
        """Gives the address and the count of elements, and returns their owner; or None."""
        return None

    cdef bint fits(self, uint64_t address, int64_t count, uint64_t* words) noexcept:
        for extent in self.inner:
            count //= extent
        words[0], words[1] = address, count
        if self.needs_one and count != 1:
            return False
        return count == 0 or (address != 0 and address % self.alignment == 0)


@cython.final
cdef class TensorPattern(Pattern):
    cdef DLPackExchangeAPI* api
    cdef DLDataType dtype

    cdef object match(self, value, uint64_t* words):
        cdef DLTensor tensor
        cdef int64_t count = 1
        cdef int axis, outer
        self.api.dltensor_from_py_object_no_sync(<void*>value, &tensor)
        outer = tensor.ndim - <int>self.inner.size()
        if (
            tensor.device.device_type != kDLCUDA or tensor.device.device_id != self.gpu
            or tensor.dtype.code != self.dtype.code or tensor.dtype.bits != self.dtype.bits
            or tensor.dtype.lanes != 1 or outer < 0
        ):
            return None
        for axis in range(tensor.ndim - 1, -1, -1):
            if axis >= outer and tensor.shape[axis] != self.inner[axis - outer]:
                return None
            if tensor.shape[axis] > 1 and tensor.strides[axis] != count:
                return None
            count *= tensor.shape[axis]
        if not self.fits(<uint64_t>tensor.data + tensor.byte_offset, count, words):
            return None
        if value.is_neg() or (tensor.dtype.code == kDLComplex and value.is_conj()):
            return None
        return value.untyped_storage()  # without the gradient's graph


@cython.final
cdef class CuPyPattern(Pattern):
    cdef object dtype

    cdef object match(self, value, uint64_t* words):
        pointer = value.data
        if value.dtype is not self.dtype or not value._c_contiguous or pointer.device_id != self.gpu:
            return None
        if not self.inner.empty() and list(value.shape[-<int>self.inner.size():]) != self.inner:
            return None
        return pointer if self.fits(pointer.ptr, value.size, words) else None


cdef Pattern pattern_like(value, backend):
    """Subclasses may redefine anything, so only the libraries' own classes have one."""
    cdef TensorPattern of_tensor
    cdef CuPyPattern of_cupy
    cdef DLTensor tensor
    kind = type(value)
    if kind is getattr(modules.get("cupy"), "ndarray", None):
        of_cupy = CuPyPattern.__new__(CuPyPattern)
        of_cupy.dtype, of_cupy.partner = value.dtype, CUPY.partner(backend)
        return of_cupy
    capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
    torch = modules.get("torch")
    if torch is None or not PyCapsule_IsValid(capsule, "dlpack_exchange_api"):
        return None
    if kind is not torch.Tensor and kind is not torch.nn.Parameter:
        return None
    cdef DLPackExchangeAPI* api = <DLPackExchangeAPI*>PyCapsule_GetPointer(
        capsule, "dlpack_exchange_api"
    )
    if api.header.version.major != DLPACK_MAJOR_VERSION or not api.dltensor_from_py_object_no_sync:
        return None
    api.dltensor_from_py_object_no_sync(<void*>value, &tensor)
    of_tensor = TensorPattern.__new__(TensorPattern)
    of_tensor.api, of_tensor.dtype, of_tensor.partner = api, tensor.dtype, PYTORCH.partner(backend)
    return of_tensor


def pattern_of(value, backend, inner, alignment, needs_one):
    """For an array that a parameter has just accepted. None if it has no quick description."""
    cdef Pattern pattern = None if backend.ordinal is None or 0 in inner else pattern_like(value, backend)
    if pattern is not None:
        pattern.gpu, pattern.inner = backend.ordinal, inner
        pattern.alignment, pattern.needs_one = alignment, needs_one
    return pattern
