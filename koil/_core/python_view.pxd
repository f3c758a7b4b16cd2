from koil._core.view cimport View


cdef class BufferView:
    cdef const View* view  # NULL once the policy has answered
    cdef unsigned long thread

    @staticmethod
    cdef BufferView open(const View* view)
    cdef const View* get(self) except NULL
    cdef object copy(self, const void* values, dtype)
