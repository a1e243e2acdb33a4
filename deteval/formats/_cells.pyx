# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Splits delimited text into cells, reading the plain numbers among them on the way."""

from libc.stdint cimport int32_t, uint32_t
from libcpp.vector cimport vector

include "coco/_tokens.pxi"

cdef extern from *:
    """
    #include <string_view>
    #include <unordered_map>
    struct Numbering {
        std::unordered_map<std::string_view, int32_t> codes;
        std::string_view last;
        int32_t code = -1;
        int32_t number(const uint8_t* start, const uint8_t* stop) {
            std::string_view word((const char*)start, stop - start);
            if (code < 0 || word != last)
                code = codes.try_emplace(word, codes.size()).first->second;
            last = word;
            return code;
        }
    };
    """
    cppclass Numbering:
        int32_t number(Text, Text) except + nogil

# What a byte does. A run of GAP bytes is one separator; each SEPARATOR byte is one.
cpdef enum:
    LETTER, BLANK, GAP, SEPARATOR, LINE_END


cdef inline Text cell_end(Text p, Text stop, Text roles) noexcept nogil:
    """Where the cell at `p` ends; NULL if it opens a quote that is never closed."""
    if p[0] == c'"':
        p += 1
        while p < stop and (p[0] != c'"' or p[1] == c'"'):
            p += 1 + (p[0] == c'"')
        if p >= stop:
            return NULL
    while roles[p[0]] <= BLANK:
        p += 1
    return p


cdef inline Text skip_blanks(Text p, Text roles) noexcept nogil:
    while roles[p[0]] == BLANK or roles[p[0]] == GAP:
        p += 1
    return p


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
    const uint8_t[::1] text, const int64_t[::1] bounds, const uint8_t[::1] role_of,
    double missing, double word, int64_t cell, double[::1] values, uint32_t[::1] starts,
    uint32_t[::1] first, int32_t[::1] width, int32_t[::1] line, int64_t[::1] piece_rows,
    int64_t[::1] piece_lines,
):
    """Split the pieces between `bounds`, each of which ends a line, writing cells from `cell` on.

    Rows without text are left out, as are the empty cells that end a row. Returns the number of
    rows, and the place of a quote that is never closed, or -1.
    """
    cdef Text base = &text[0], roles = &role_of[0], p, stop, after
    cdef int64_t piece, row = 0, head, filled, lines, unclosed = -1
    cdef Cursor cursor
    with nogil:
        for piece in range(bounds.shape[0] - 1):
            p, stop, lines = base + bounds[piece], base + bounds[piece + 1], 0
            piece_rows[piece] = -row
            while p < stop and unclosed < 0:
                head = filled = cell
                lines += 1
                line[row] = lines
                p = skip_blanks(p, roles)
                while roles[p[0]] != LINE_END:
                    starts[cell] = p - base
                    cursor.irregular = False
                    after = read_number(&cursor, p, &values[cell])
                    if after == NULL or roles[after[0]] <= BLANK or cursor.irregular:
                        after = cell_end(p, stop, roles)
                        if after == NULL:
                            unclosed = p - base
                            break
                        if p[0] == c'"':
                            lines += line_feeds(p, after)
                        values[cell] = word
                        if after == p or (after == p + 2 and p[0] == c'"'):
                            values[cell] = missing
                            cell += 1
                            p = skip_blanks(after + (roles[after[0]] == SEPARATOR), roles)
                            continue
                    cell += 1
                    filled = cell
                    p = skip_blanks(after + (roles[after[0]] == SEPARATOR), roles)
                cell = filled
                p += 1 + (p[0] == c'\r' and p[1] == c'\n')
                if filled > head:
                    first[row], width[row] = head, filled - head
                    row += 1
            piece_rows[piece] += row
            piece_lines[piece] = lines
    return row, unclosed


cdef int64_t line_feeds(Text p, Text stop) noexcept nogil:
    cdef int64_t count = 0
    while p < stop:
        count += p[0] == c'\n'
        p += 1
    return count


def encode(
    const uint8_t[::1] text, const uint8_t[::1] role_of, const uint32_t[::1] heads,
    const uint32_t[::1] tails, int32_t[::1] codes,
):
    """Number the stretches from the cells at `heads` to those at `tails`; list the distinct."""
    cdef Text base = &text[0], roles = &role_of[0], stop
    cdef Numbering numbering
    cdef vector[int64_t] edges
    cdef Py_ssize_t row
    with nogil:
        for row in range(heads.shape[0]):
            stop = cell_end(base + tails[row], base + text.shape[0], roles)
            codes[row] = numbering.number(base + heads[row], stop)
            if <size_t>codes[row] * 2 == edges.size():
                edges.push_back(heads[row])
                edges.push_back(stop - base)
    return [base[edges[row]:edges[row + 1]] for row in range(0, <Py_ssize_t>edges.size(), 2)]


def gather(
    const double[::1] values, const uint32_t[::1] first, const int32_t[::1] width,
    const int32_t[::1] columns, double missing, double[:, ::1] out,
):
    """Copy some columns of each row. Returns whether any of their values is NaN."""
    cdef Py_ssize_t row, index
    cdef bint odd = False
    cdef double value
    with nogil:
        for row in range(first.shape[0]):
            for index in range(columns.shape[0]):
                value = missing
                if columns[index] < width[row]:
                    value = values[first[row] + columns[index]]
                out[row, index] = value
                odd |= value != value
    return odd
