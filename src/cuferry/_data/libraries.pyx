"""What the exchange protocols leave unsaid about PyTorch, CuPy and JAX. None is imported here.

It is compiled because every launch asks for their current streams, and many read their arrays.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int64_t, uint64_t, uintptr_t

from cuferry._data.dlpack cimport (
    DLPACK_MAJOR_VERSION, DLDataType, DLPackExchangeAPI, DLTensor, kDLComplex, kDLCUDA,
)

import contextlib
import sys

cdef dict modules = sys.modules


cdef bint is_instance(value, module, name) except -1:
    return isinstance(value, getattr(modules.get(module), name, ()))


cdef DLPackExchangeAPI* exchange_api(kind) except? NULL:
    capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
    if not PyCapsule_IsValid(capsule, "dlpack_exchange_api"):
        return NULL
    api = <DLPackExchangeAPI*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
    return api if api.header.version.major == DLPACK_MAJOR_VERSION else NULL


# Current streams.


cdef class CurrentStream:
    """Gives the queue that a library's work on one GPU would go to now, in the calling thread."""

    def __init__(self, backend):
        self.backend, self.default_queue, self.gpu = backend, backend.default_queue, backend.ordinal

    def __call__(self):
        queue = self.queue()
        return self.default_queue if queue is None else queue

    cdef object queue(self):
        """None for the default one, and until the library uses CUDA."""
        return None


@cython.final
cdef class TorchStream(CurrentStream):
    cdef object is_initialized, handle_of
    cdef DLPackExchangeAPI* api

    cdef object queue(self):
        cdef void* handle = NULL
        if self.handle_of is None and not self.find_functions():
            return None
        if self.api and self.api.current_work_stream:
            self.api.current_work_stream(kDLCUDA, self.gpu, &handle)
        else:
            handle = <void*><uintptr_t>self.handle_of(self.gpu)
        return self.backend.foreign_queue(<uintptr_t>handle, None) if handle else None

    cdef bint find_functions(self) except -1:
        if self.is_initialized is None and "torch" in modules:
            cuda = getattr(modules["torch"], "cuda", None)
            self.is_initialized = getattr(cuda, "is_initialized", None)
        if self.is_initialized is None or not self.is_initialized():
            return False
        torch = modules["torch"]
        self.api = exchange_api(torch.Tensor)
        # Before 2.11. The public route builds a Stream, which takes as long as a launch.
        compiled = getattr(torch, "_C", None)
        self.handle_of = getattr(compiled, "_cuda_getCurrentRawStream", public_torch_handle)
        return True


def public_torch_handle(gpu):
    return modules["torch"].cuda.current_stream(gpu).cuda_stream


@cython.final
cdef class CuPyStream(CurrentStream):
    cdef object stream_of, null_stream

    cdef object queue(self):
        if self.stream_of is None and "cupy" in modules:  # which may be only half imported
            cuda = getattr(modules["cupy"], "cuda", None)
            self.stream_of = getattr(cuda, "get_current_stream", None)
        if self.stream_of is None:
            return None
        stream = self.stream_of(self.gpu)
        if stream is self.null_stream:
            return None
        if handle := stream.ptr:
            return self.backend.foreign_queue(handle, stream)
        self.null_stream = stream
        return None


@cython.final
cdef class CurrentStreams:
    def __init__(self, backend):
        is_gpu = backend.ordinal is not None
        self.torch = (TorchStream if is_gpu else CurrentStream)(backend)
        self.cupy = (CuPyStream if is_gpu else CurrentStream)(backend)

    cdef object side_queue(self, bint capturing):
        """One that is not the default, and with `capturing` is being captured; or None."""
        cdef CurrentStream stream
        for stream in (self.torch, self.cupy):
            queue = stream.queue()
            if queue is not None and queue is not stream.default_queue:
                if not capturing or queue.is_capturing():
                    return queue
        return None


cdef dict streams_by_backend = {}


cdef CurrentStreams streams_of(backend):
    known = streams_by_backend.get(backend)
    return known or streams_by_backend.setdefault(backend, CurrentStreams(backend))


def partner_for(value, backend):
    """What gives the stream on which the library that owns `value` would use it at that time.

    It does not hold `value`, whose gradient's graph may hold the array that borrows it.
    """
    if is_instance(value, "torch", "Tensor"):
        return streams_of(backend).torch
    if is_instance(value, "cupy", "ndarray") or any([
        is_instance(value, "cupy.cuda.texture", name) for name in ("TextureObject", "SurfaceObject")
    ]):
        return streams_of(backend).cupy
    return None


def consumer_queue(backend):
    """The stream on which exported memory would be used now.

    The one that the consumer named on taking the memory may have been destroyed since.
    """
    return streams_of(backend).side_queue(False) or backend.default_queue


cpdef object capturing_queue(backend):
    """A library's current stream, if it is being captured."""
    return streams_of(backend).side_queue(True)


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
        if value.dtype is not self.dtype or pointer.device_id != self.gpu:
            return None
        if not value._c_contiguous:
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
        of_cupy.dtype, of_cupy.partner = value.dtype, streams_of(backend).cupy
        return of_cupy
    torch = modules.get("torch")
    cdef DLPackExchangeAPI* api = exchange_api(kind)
    if not (torch and api and api.dltensor_from_py_object_no_sync):
        return None
    if kind is not torch.Tensor and kind is not torch.nn.Parameter:
        return None
    api.dltensor_from_py_object_no_sync(<void*>value, &tensor)
    of_tensor = TensorPattern.__new__(TensorPattern)
    of_tensor.api, of_tensor.dtype = api, tensor.dtype
    of_tensor.partner = streams_of(backend).torch
    return of_tensor


def pattern_of(value, backend, inner, alignment, needs_one):
    """For an array that a parameter has just accepted. None if it has no quick description."""
    if backend.ordinal is None or 0 in inner:
        return None
    cdef Pattern pattern = pattern_like(value, backend)
    if pattern is not None:
        pattern.gpu, pattern.inner = backend.ordinal, inner
        pattern.alignment, pattern.needs_one = alignment, needs_one
    return pattern
