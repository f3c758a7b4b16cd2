from koil._core.candidates cimport Candidates
from koil._core.view cimport View


# Puts a learner's questions to the policy of each buffer, and trusts no answer.
cdef class Evictor:
    cdef readonly tuple policies  # negative, positive; as the user gave them
    cdef object negative_policy, positive_policy  # in the form that the core calls
    cdef Candidates candidates
    cdef View view
    cdef Py_ssize_t leaver  # in the view's numbering

    # The slot that leaves the newcomer's buffer: buffers.size for the newcomer itself,
    # NOBODY if there is room. The newcomer must be prepared and have its weight.
    cdef Py_ssize_t choose_leaver(self) except -1 nogil
    # The slot that inherits from the leaver just chosen, or NOBODY.
    cdef Py_ssize_t choose_heir(self) except -1 nogil
    cdef void* policy(self) noexcept nogil
    cdef int refuse(self, const char* what, Py_ssize_t answer) except -1 with gil
