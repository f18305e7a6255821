"""DLPack capsules, in and out."""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_SetName
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free

cdef extern from "Python.h":
    int Py_IsInitialized() nogil
    int is_capsule "PyCapsule_IsValid"(PyObject* capsule, const char* name)
    void* capsule_pointer "PyCapsule_GetPointer"(PyObject* capsule, const char* name)
    object new_capsule "PyCapsule_New"(void* pointer, const char* name, void (*)(PyObject*) noexcept)

VERSION = DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION
CPU, CUDA, PINNED, MANAGED = <int>kDLCPU, <int>kDLCUDA, <int>kDLCUDAHost, <int>kDLCUDAManaged
TYPE_CODES = {  # by a Scalar's kind
    "int": <int>kDLInt,
    "char": <int>kDLInt,
    "uint": <int>kDLUInt,
    "float": <int>kDLFloat,
    "bfloat": <int>kDLBfloat,
    "complex": <int>kDLComplex,
    "bool": <int>kDLBool,
}


cdef class Imported:
    """A tensor taken from a capsule, which it gives back when it is collected."""

    cdef DLManagedTensor* legacy
    cdef DLManagedTensorVersioned* versioned
    cdef readonly uintptr_t address
    cdef readonly tuple shape, strides  # the latter in bytes, or None for C order
    cdef readonly int code, bits, lanes, device_type, device_id
    cdef readonly bint read_only

    def __cinit__(self, capsule):
        cdef DLTensor* tensor
        if PyCapsule_IsValid(capsule, "dltensor_versioned"):
            self.versioned = <DLManagedTensorVersioned*>PyCapsule_GetPointer(
                capsule, "dltensor_versioned"
            )
            PyCapsule_SetName(capsule, "used_dltensor_versioned")
            if self.versioned.version.major != DLPACK_MAJOR_VERSION:
                raise BufferError(f"DLPack {self.versioned.version.major} is not supported")
            tensor = &self.versioned.dl_tensor
            self.read_only = self.versioned.flags & DLPACK_FLAG_BITMASK_READ_ONLY
        else:
            self.legacy = <DLManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor")
            PyCapsule_SetName(capsule, "used_dltensor")
            tensor = &self.legacy.dl_tensor
        self.address = <uintptr_t>tensor.data + tensor.byte_offset
        self.shape = tuple([tensor.shape[i] for i in range(tensor.ndim)])
        # Modulo 2**64, since CuPy divides its negative strides as unsigned numbers.
        cdef uint64_t size = tensor.dtype.bits // 8 * tensor.dtype.lanes
        if tensor.strides:
            self.strides = tuple(
                [<int64_t>(<uint64_t>tensor.strides[i] * size) for i in range(tensor.ndim)]
            )
        self.code, self.bits, self.lanes = tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes
        self.device_type, self.device_id = tensor.device.device_type, tensor.device.device_id

    def __dealloc__(self):
        if self.versioned and self.versioned.deleter:
            self.versioned.deleter(self.versioned)
        if self.legacy and self.legacy.deleter:
            self.legacy.deleter(self.legacy)


cdef void let_go(void* owner) noexcept nogil:
    if Py_IsInitialized():
        with gil:
            Py_DECREF(<object>owner)


cdef void delete_legacy(DLManagedTensor* managed) noexcept nogil:
    let_go(managed.manager_ctx)
    free(managed)


cdef void delete_versioned(DLManagedTensorVersioned* managed) noexcept nogil:
    let_go(managed.manager_ctx)
    free(managed)


cdef void drop_capsule(PyObject* capsule) noexcept:
    """A consumer renames the capsule that it takes, and then owns the tensor."""
    if is_capsule(capsule, "dltensor"):
        delete_legacy(<DLManagedTensor*>capsule_pointer(capsule, "dltensor"))
    elif is_capsule(capsule, "dltensor_versioned"):
        delete_versioned(<DLManagedTensorVersioned*>capsule_pointer(capsule, "dltensor_versioned"))


def export(
    owner, uintptr_t address, tuple shape, tuple strides, tuple dtype, tuple device,
    bint versioned, bint read_only, bint is_copy,
):
    """A capsule that keeps `owner` alive. `dtype` is DLPack's code and bits."""
    cdef DLTensor tensor = DLTensor(
        <void*>address, DLDevice(<DLDeviceType><int>device[0], device[1]), len(shape),
        DLDataType(dtype[0], dtype[1], 1), NULL, NULL, 0,
    )
    cdef size_t head = sizeof(DLManagedTensorVersioned) if versioned else sizeof(DLManagedTensor)
    cdef char* memory = <char*>calloc(1, head + 2 * tensor.ndim * sizeof(int64_t))
    if not memory:
        raise MemoryError
    tensor.shape = <int64_t*>(memory + head)
    tensor.strides = tensor.shape + tensor.ndim
    for axis in range(tensor.ndim):
        tensor.shape[axis], tensor.strides[axis] = shape[axis], strides[axis]
    cdef uint64_t flags = (
        read_only * DLPACK_FLAG_BITMASK_READ_ONLY | is_copy * DLPACK_FLAG_BITMASK_IS_COPIED
    )
    Py_INCREF(owner)
    if versioned:
        (<DLManagedTensorVersioned*>memory)[0] = DLManagedTensorVersioned(
            DLPackVersion(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION), <void*>owner,
            delete_versioned, flags, tensor,
        )
        return new_capsule(memory, "dltensor_versioned", drop_capsule)
    (<DLManagedTensor*>memory)[0] = DLManagedTensor(tensor, <void*>owner, delete_legacy)
    return new_capsule(memory, "dltensor", drop_capsule)
