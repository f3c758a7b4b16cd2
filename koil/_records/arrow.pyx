"""Copy text out of any library's column, through Arrow's C data interface."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

import numpy as np

# The three structures are fixed by Arrow's specification.
cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags, n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept nogil
    void* private_data

cdef struct ArrowArray:
    int64_t length, null_count, offset, n_buffers, n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data

cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept nogil
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept nogil
    const char* (*get_last_error)(ArrowArrayStream*) noexcept nogil
    void (*release)(ArrowArrayStream*) noexcept nogil
    void* private_data

# Text of up to 12 bytes follows the length, in place of the other three.
cdef struct View:
    int32_t length, prefix, buffer, offset

cdef dict INDICES = {
    b"c": "i1", b"C": "u1", b"s": "i2", b"S": "u2",
    b"i": "i4", b"I": "u4", b"l": "i8", b"L": "u8",
}


def text_chunks(capsule):
    """Return (bytes, starts, stops) for each chunk of a stream, or None if not text.

    A null is an empty text.
    """
    cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(
        capsule, "arrow_array_stream"
    )
    cdef ArrowSchema schema
    cdef ArrowArray array
    check(stream.get_schema(stream, &schema))
    try:
        if not is_text(schema.dictionary if schema.dictionary else &schema):
            return None
        chunks = []
        while True:
            check(stream.get_next(stream, &array))
            if array.release == NULL:
                return chunks
            try:
                if array.length:
                    chunks.append(copy_chunk(&schema, &array))
            finally:
                array.release(&array)
    finally:
        schema.release(&schema)


cdef int check(int status) except -1:
    if status:
        raise OSError(status, "Could not read a column's Arrow stream")
    return 0


cdef bint is_text(ArrowSchema* schema):
    return <bytes>schema.format in (b"u", b"U", b"vu")


cdef tuple copy_chunk(ArrowSchema* schema, ArrowArray* array):
    cdef bytes format = schema.format
    valid = validity(array)
    if schema.dictionary:
        if not array.dictionary.length:
            return b"", *np.zeros((2, array.length), np.int64)
        data, starts, stops = copy_chunk(schema.dictionary, array.dictionary)
        places = integers(array, INDICES[format], array.length) * valid
        starts, stops = starts[places], stops[places]
    elif format == b"vu":
        data, starts, stops = copy_views(array, valid.view(np.uint8))
    else:
        offsets = integers(array, "i4" if format == b"u" else "i8", array.length + 1)
        data = copy_bytes(array.buffers[2], offsets[0], offsets[array.length])
        offsets -= offsets[0]
        starts, stops = offsets[:array.length], offsets[1:]
    return data, starts, np.where(valid, stops, starts) if array.null_count else stops


cdef tuple copy_views(ArrowArray* array, const uint8_t[::1] valid):
    cdef const View* views = <const View*>array.buffers[1] + array.offset
    cdef const char* text
    cdef Py_ssize_t i
    offsets = np.zeros(array.length + 1, np.int64)
    cdef int64_t[::1] ends = offsets
    for i in range(array.length):
        ends[i + 1] = ends[i] + (views[i].length if valid[i] else 0)
    cdef bytes data = PyBytes_FromStringAndSize(NULL, ends[array.length])
    for i in range(array.length):
        if valid[i]:
            text = <const char*>&views[i].prefix
            if views[i].length > 12:
                text = <const char*>array.buffers[2 + views[i].buffer] + views[i].offset
            memcpy(<char*>data + ends[i], text, views[i].length)
    return data, offsets[:array.length], offsets[1:]


cdef validity(ArrowArray* array):
    if array.null_count == 0 or array.buffers[0] == NULL:
        return np.ones(array.length, bool)
    cdef int64_t skip = array.offset % 8, stop = array.offset + array.length
    packed = copy_bytes(array.buffers[0], array.offset // 8, (stop + 7) // 8)
    bits = np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little")
    return bits[skip:skip + array.length].view(bool)


cdef integers(ArrowArray* array, str dtype, int64_t count):
    cdef int64_t size = np.dtype(dtype).itemsize, start = array.offset * size
    data = copy_bytes(array.buffers[1], start, start + count * size)
    return np.frombuffer(data, dtype).astype(np.int64)


cdef bytes copy_bytes(const void* buffer, int64_t start, int64_t stop):
    return (<const char*>buffer)[start:stop] if stop > start else b""
