# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Loops over columns of 32-bit indices, each of which NumPy would first copy to 64 bits."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libcpp.vector cimport vector


cdef inline size_t slot_of(
    int64_t value, const vector[int32_t]& slots, const vector[int64_t]& distinct
) noexcept nogil:
    """Find the value's slot in a hash table, or the free one that it would take."""
    cdef uint64_t mixed = <uint64_t>value * 0x9E3779B97F4A7C15ULL
    mixed = (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL
    cdef size_t slot = mixed >> 32 & slots.size() - 1
    while slots[slot] >= 0 and distinct[slots[slot]] != value:
        slot = slot + 1 & slots.size() - 1
    return slot


def number_values(const int64_t[::1] values, int32_t[::1] codes):
    """Number the distinct values in the order of their first rows, and return their bytes."""
    cdef vector[int64_t] distinct
    cdef vector[int32_t] slots = vector[int32_t](1024, -1)
    cdef Py_ssize_t row
    cdef size_t slot, index
    cdef int32_t code = 0
    with nogil:
        for row in range(values.shape[0]):
            if row == 0 or values[row] != values[row - 1]:
                slot = slot_of(values[row], slots, distinct)
                code = slots[slot]
                if code < 0:
                    code = slots[slot] = <int32_t>distinct.size()
                    distinct.push_back(values[row])
                    if 4 * distinct.size() > slots.size():
                        slots.assign(4 * slots.size(), -1)
                        for index in range(distinct.size()):
                            slots[slot_of(distinct[index], slots, distinct)] = <int32_t>index
            codes[row] = code
    return (<char*>distinct.data())[:8 * distinct.size()] if distinct.size() else b""


@cython.boundscheck(True)
@cython.wraparound(True)
def look_up(const int32_t[::1] table, const int32_t[::1] codes, int32_t[::1] out):
    """Set `out`, which may be `codes` itself, to ``table[codes]``."""
    cdef Py_ssize_t row
    with nogil:
        for row in range(codes.shape[0]):
            out[row] = table[codes[row]]


def count(const int32_t[::1] codes, int64_t[::1] counts):
    """Add each code's number of rows to `counts`, a run of equal codes at a time."""
    cdef Py_ssize_t row, start = 0
    with nogil:
        for row in range(1, codes.shape[0] + 1):
            if row == codes.shape[0] or codes[row] != codes[start]:
                counts[codes[start]] += row - start
                start = row


def chosen_rows(const uint8_t[::1] is_chosen, const int32_t[::1] codes, int32_t[::1] rows):
    """Fill `rows` with those whose code is chosen. It has just enough room."""
    cdef Py_ssize_t row, written = 0
    with nogil:
        for row in range(codes.shape[0]):
            if is_chosen[codes[row]]:
                rows[written] = <int32_t>row
                written += 1
