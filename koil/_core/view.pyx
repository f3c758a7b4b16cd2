"""The questions that a policy can ask about a full buffer."""

from koil._core.buffers cimport Candidates


cdef const double* weights(const View* view) except NULL nogil:
    return (<Candidates> view._candidates).weights()


cdef const int64_t* ages(const View* view) except NULL nogil:
    return (<Candidates> view._candidates).ages()


cdef const double* similarities(const View* view, Py_ssize_t i) except NULL nogil:
    check_index(view, i)
    return (<Candidates> view._candidates).similarities(i)


cdef const double* removal_costs(const View* view) except NULL nogil:
    return (<Candidates> view._candidates).removal_costs()


cdef int vector(const View* view, Py_ssize_t i, Row* out) except -1 nogil:
    check_index(view, i)
    out[0] = (<Candidates> view._candidates).vector(i)
    return 0


cdef int64_t now(const View* view) noexcept nogil:
    return (<Candidates> view._candidates).buffers.clock()


cdef double uniform(const View* view) noexcept nogil:
    return (<Candidates> view._candidates).random.uniform()


cdef inline int check_index(const View* view, Py_ssize_t i) except -1 nogil:
    if not 0 <= i <= view.size:
        with gil:
            raise IndexError(f"The view has vectors 0 to {view.size}, not {i}.")
    return 0
