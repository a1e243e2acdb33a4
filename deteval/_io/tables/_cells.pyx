# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Splits the lines of text files, of any width, into cells."""

from libc.stdint cimport INT64_MAX
from libcpp.vector cimport vector

include "_row.pxi"


def survey(const uint8_t[::1] text, int64_t start, int64_t stop, const uint8_t[::1] marks):
    """Bounds on the lines and the cells of a stretch. `marks` are two separators."""
    cdef int64_t lines = 0, cells = 0, index
    cdef uint8_t byte, some_lines, some_cells, one = marks[0], other = marks[1]
    with nogil:
        while start < stop:  # in runs short enough to count in bytes, which compilers vectorise
            some_lines = some_cells = 0
            for index in range(start, min(start + 240, stop)):
                byte = text[index]
                some_lines += (byte == c'\n') | (byte == c'\r')
                some_cells += (byte <= c' ') | (byte == one) | (byte == other)
            lines += some_lines
            cells += some_cells
            start += 240
    return lines, cells


def split(
    const uint8_t[::1] text, const int64_t[::1] bounds, bytes gaps, double missing, double word,
    int64_t cell, double[::1] values, uint32_t[::1] starts,
    uint32_t[::1] first, int32_t[::1] width, int32_t[::1] line, int64_t[::1] file_rows,
):
    """Split the files between `bounds`, each of which ends a line, writing cells from `cell` on.

    Rows without text are left out, as are the empty cells that end a row. Returns the number of
    rows, and the place of a quote that is never closed, or -1.
    """
    cdef Splitter splitter = splitter_for(&text[0], gaps, b"", missing, word)
    cdef Text p = splitter.base
    cdef int64_t file, row = 0
    with nogil:
        for file in range(bounds.shape[0] - 1):
            p, splitter.stop = splitter.base + bounds[file], splitter.base + bounds[file + 1]
            splitter.lines, file_rows[file] = 0, 0
            while p and p < splitter.stop:
                line[row] = splitter.lines + 1
                p = split_row(&splitter, p, &values[cell], &starts[cell], INT64_MAX)
                if p and splitter.width:
                    first[row], width[row] = cell, splitter.width
                    cell += splitter.width
                    row += 1
                    file_rows[file] += 1
            if not p:
                break
    return row, -1 if p else splitter.open_quote - splitter.base


def encode(
    const uint8_t[::1] text, bytes gaps, const uint32_t[::1] heads, const uint32_t[::1] tails,
    int32_t[::1] codes,
):
    """Number the stretches from the cells at `heads` to those at `tails`; list the distinct."""
    cdef Splitter splitter = splitter_for(&text[0], gaps, b"", 0, 0)
    cdef Text base = splitter.base, stop
    cdef Numbering numbering
    cdef vector[int64_t] edges
    cdef Py_ssize_t row
    splitter.stop = base + text.shape[0]
    with nogil:
        for row in range(heads.shape[0]):
            stop = cell_end(&splitter, base + tails[row])
            codes[row] = numbering.number(base + heads[row], stop)
            if <size_t>codes[row] * 2 == edges.size():
                edges.push_back(heads[row])
                edges.push_back(stop - base)
    return [base[edges[row]:edges[row + 1]] for row in range(0, <Py_ssize_t>edges.size(), 2)]
