cpdef object own_recording()
cpdef bint is_binding() except -1
cpdef int refuse(str what, backend) except -1
