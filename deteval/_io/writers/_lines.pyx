# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Writes rows of numbers and texts, without a Python object for each of them."""

from libc.math cimport fabs, floor
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

cdef extern from *:
    """
    #include <charconv>
    static char* fixed_digits(char* start, char* stop, double value) {
    #ifdef __cpp_lib_to_chars
        return std::to_chars(start, stop, value, std::chars_format::fixed).ptr;
    #else
        return nullptr;
    #endif
    }
    """
    char* fixed_digits(char*, char*, double) noexcept nogil

cpdef enum:
    NUMBER_BYTES = 24  # the longest `repr` of a float


cdef inline char* write_number(char* start, double value) except NULL nogil:
    """Write a number as `repr` does, and return its end. NaN is left out."""
    cdef char* end = NULL
    if value != value:
        return start
    if value == 0 or 1e-4 <= fabs(value) < 1e15:  # where `repr` has no exponent
        end = fixed_digits(start, start + NUMBER_BYTES, value)
    if not end:
        with gil:
            text = repr(value).encode()
            memcpy(start, <char*>text, len(text))
            return start + len(text)
    if value == floor(value):
        memcpy(end, b".0", 2)
        end += 2
    return end


def write_rows(
    const double[:, ::1] cells, const uint8_t[::1] is_number, const uint8_t[::1] texts,
    const int64_t[::1] text_starts, uint8_t[::1] out,
):
    """Write the rows of cells[column, row] to `out`, and return the number of bytes.

    A cell is a number or, in a column that is not flagged, the index of a text.
    """
    cdef Py_ssize_t row, column, index, length
    cdef char* start = <char*>&out[0]
    cdef char* end = start
    with nogil:
        for row in range(cells.shape[1]):
            for column in range(cells.shape[0]):
                if is_number[column]:
                    end = write_number(end, cells[column, row])
                    continue
                index = <Py_ssize_t>cells[column, row]
                length = text_starts[index + 1] - text_starts[index]
                memcpy(end, &texts[text_starts[index]], length)
                end += length
    return end - start
