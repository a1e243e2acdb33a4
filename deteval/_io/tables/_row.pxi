# One line of delimited text as cells, with the plain numbers among them read on the way.
# The text must end in a line feed, followed by the padding.

from libc.stdint cimport int32_t, uint32_t

include "_tokens.pxi"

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
cdef enum:
    LETTER, BLANK, GAP, SEPARATOR, LINE_END

cdef struct Splitter:
    uint8_t roles[256]
    uint8_t usual  # the byte that parts cells as a rule
    Text base, stop
    double missing, word  # the values of an empty cell, and of one that is not a plain number
    int64_t lines  # that have been begun
    int64_t width  # of the last row, without the empty cells that end it
    Text open_quote


cdef Splitter splitter_for(Text base, bytes gaps, bytes separator, double missing, double word):
    cdef Splitter splitter
    for letter in range(256):
        splitter.roles[letter] = LETTER
    for letters, role in (b" \t", BLANK), (gaps, GAP), (separator, SEPARATOR), (b"\r\n", LINE_END):
        for letter in letters:
            splitter.roles[letter] = role
    splitter.usual = (separator or gaps)[0]
    splitter.base = splitter.stop = base
    splitter.open_quote = NULL
    splitter.missing, splitter.word, splitter.lines, splitter.width = missing, word, 0, 0
    return splitter


cdef inline Text cell_end(const Splitter* splitter, Text p) noexcept nogil:
    """Where the cell at `p` ends; NULL if it opens a quote that is never closed."""
    if p[0] == c'"':
        p += 1
        while p < splitter.stop and (p[0] != c'"' or p[1] == c'"'):
            p += 1 + (p[0] == c'"')
        if p >= splitter.stop:
            return NULL
    while splitter.roles[p[0]] <= BLANK:
        p += 1
    return p


cdef inline Text skip_blanks(Text p, Text roles) noexcept nogil:
    while roles[p[0]] == BLANK or roles[p[0]] == GAP:
        p += 1
    return p


cdef int64_t line_feeds(Text p, Text stop) noexcept nogil:
    cdef int64_t count = 0
    while p < stop:
        count += p[0] == c'\n'
        p += 1
    return count


cdef inline Text split_row(
    Splitter* splitter, Text p, double* values, uint32_t* starts, int64_t last
) noexcept nogil:
    """Write each cell's value and place, and return the next row; NULL at an open quote.

    Cells past the index `last` are all written there.
    """
    cdef Text roles = splitter.roles, after
    cdef int64_t count = 0, filled = 0, cell
    cdef uint8_t usual = splitter.usual
    cdef Cursor cursor
    splitter.lines += 1
    p = skip_blanks(p, roles)
    while roles[p[0]] != LINE_END:
        cell = min(count, last)
        count += 1
        starts[cell] = p - splitter.base
        cursor.irregular = False
        after = check_number(&cursor, p, values + cell)
        if likely(after != NULL and after[0] == usual and is_digit(after[1])):
            if likely(not cursor.irregular):
                p, filled = after + 1, count
                continue
        if after == NULL or roles[after[0]] <= BLANK or cursor.irregular:
            after = cell_end(splitter, p)
            if after == NULL:
                splitter.open_quote = p
                return NULL
            if p[0] == c'"':
                splitter.lines += line_feeds(p, after)
            if after == p or (after == p + 2 and p[0] == c'"'):
                values[cell] = splitter.missing
            else:
                values[cell], filled = splitter.word, count
        else:
            filled = count
        p = skip_blanks(after + (roles[after[0]] == SEPARATOR), roles)
    splitter.width = filled
    return p + 1 + (p[0] == c'\r' and p[1] == c'\n')
