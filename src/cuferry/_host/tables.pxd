from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from "cuferry/_host/tables.h" namespace "cuferry" nogil:
    cdef cppclass Table[T]:
        T* data()
        int64_t size()
        T& operator[](int64_t index)
        T& back()
        void push(const T& value) except +
        T* extend(int64_t count) except +
        void grow_to(int64_t size) except +

    cdef cppclass IdentityMap:
        uint32_t number(uint64_t position, uint32_t type, uint32_t number) except +
        int64_t find(uint64_t position, uint32_t type)
        int64_t locate(uint64_t position, uint32_t type) except +
        uint32_t* cells() except +

    int import_pages() except -1


cdef extern from "cuferry/include/cuferry/internal/prefetch.h" namespace "cuferry" nogil:
    void prefetch(const void* address)
    void prefetch_bytes(const char* data, size_t count)


# Members of a packed struct need not be aligned.
cdef inline uint64_t get_word(const char* at) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, at, 8)
    return word


cdef inline void put_word(char* at, uint64_t word) noexcept nogil:
    memcpy(at, &word, 8)
