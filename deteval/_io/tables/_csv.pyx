# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Splits a block of a table's rows into a grid of doubles, in which a word is a numbered NaN."""

cimport cython
from libc.stdint cimport UINT32_MAX
from libcpp.vector cimport vector

include "_row.pxi"

cpdef enum:
    OPEN_QUOTE = 1
    LONG_ROW = 2
    SHORT_ROWS = 3

cpdef enum:  # what a column holds, besides integers that are written as Python would write them
    WORDS = 1
    EMPTY_CELLS = 2
    OTHER_NUMBERS = 4

cdef enum:  # short rows are filled up, but not without bound
    MAX_CELLS_PER_BYTE = 16
    SPARE_CELLS = 1 << 22

ctypedef vector[uint64_t] ColumnBlock

WORD_BITS = 0x7FFC_0000_0000_0000  # plus the word's number
cdef uint64_t FIRST_WORD = WORD_BITS


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline bint is_word(uint64_t bits) noexcept nogil:
    return bits >> 48 == FIRST_WORD >> 48


cdef inline bint is_plain_integer(Text start) noexcept nogil:
    """Whether a plain number is an integer that its double spells again."""
    cdef Text p = start + (start[0] == c'-' and start[1] != c'0')
    cdef Text digits = p
    while is_digit(p[0]):
        p += 1
    return 0 < p - digits < 16 and p[0] != c'.' and p[0] | 32 != c'e'


@cython.final
cdef class Block:
    cdef readonly int fault
    cdef readonly Py_ssize_t reached, fault_at, fault_width, lines
    cdef readonly bint is_last
    cdef readonly bytes holds
    cdef vector[ColumnBlock] sheets
    cdef vector[int64_t] line_numbers, word_ends
    cdef vector[uint8_t] letters

    cdef uint64_t word_at(self, Splitter* splitter, Numbering* seen, Text cell) except 0 nogil:
        cdef Text after = cell_end(splitter, cell)
        cdef size_t number = seen.number(cell, after)
        if number == self.word_ends.size():
            self.letters.insert(self.letters.end(), cell, after)
            self.word_ends.push_back(self.letters.size())
        return FIRST_WORD + number

    @property
    def sizes(self):
        return (
            8 * self.line_numbers.size(), 8 * self.word_ends.size(), self.letters.size(),
            *[8 * self.sheets[sheet].size() for sheet in range(self.sheets.size())],
        )

    def move_to(self, targets, int64_t lines_before, int64_t words_before, int64_t letters_before):
        """Write each of `sizes` to its buffer, once, numbered on from the blocks before."""
        cdef uint8_t[::1] target
        cdef vector[uint8_t*] to
        cdef uint64_t* cells
        cdef size_t index, sheet
        if tuple(map(len, targets)) != self.sizes:
            raise ValueError("a buffer is not of its column's size")
        for target in targets:
            to.push_back(&target[0] if target.shape[0] else NULL)
        with nogil:
            for index in range(self.line_numbers.size()):
                self.line_numbers[index] += lines_before
            for index in range(self.word_ends.size()):
                self.word_ends[index] += letters_before
            fill(to[0], self.line_numbers.data(), 8 * self.line_numbers.size())
            fill(to[1], self.word_ends.data(), 8 * self.word_ends.size())
            fill(to[2], self.letters.data(), self.letters.size())
            for sheet in range(self.sheets.size()):
                cells = self.sheets[sheet].data()
                if words_before and self.word_ends.size():
                    for index in range(self.sheets[sheet].size()):
                        cells[index] += words_before * is_word(cells[index])
                fill(to[3 + sheet], cells, 8 * self.sheets[sheet].size())


cdef inline void fill(uint8_t* target, const void* source, size_t size) noexcept nogil:
    if size:
        memcpy(target, source, size)


def split_block(
    bytes separator, Py_ssize_t most_cells, const int64_t[::1] positions,
    const uint8_t[::1] as_words, list widths, double missing, uint8_t[::1] padded,
    Py_ssize_t start, Py_ssize_t limit,
):
    """Split rows from `start` until one ends past `limit`, and keep the cells at `positions`.

    The separator " " stands for any run of blanks. Rows without text are left out, as are lone
    cells that start with #. Where `as_words` is set, numbers too are kept as they are written.
    The kept cells are dealt in their order to sheets, with `widths` columns each.
    """
    cdef Py_ssize_t length = padded.shape[0] - PADDING, column, n_columns = positions.shape[0]
    if not 0 <= start <= length or not n_columns == as_words.shape[0] == sum(widths):
        raise ValueError("the start lies outside the text, or the columns differ in number")
    if not all([0 <= positions[column] < most_cells for column in range(n_columns)]):
        raise ValueError("a position lies outside the row")
    padded[length] = c'\n'
    cdef double word
    memcpy(&word, &FIRST_WORD, 8)
    gaps, separator = (b" \t", b"") if separator == b" " else (b"", separator)
    cdef Splitter splitter = splitter_for(&padded[0], gaps, separator, missing, word)
    cdef Text text = splitter.base, p = text + start, row = p, cell
    cdef vector[double] values = vector[double](most_cells + 1)
    cdef vector[uint32_t] starts = vector[uint32_t](most_cells + 1)
    cdef vector[uint8_t] holds = vector[uint8_t](n_columns + 1)
    cdef Numbering numbering
    cdef uint64_t bits, no_value = bits_of(missing)
    cdef int64_t line = 0, kept, position
    cdef Block block = Block()
    splitter.stop = text + length + 1
    cdef vector[ColumnBlock*] sheet_of
    cdef Py_ssize_t sheet
    block.sheets.resize(len(widths))
    for sheet in range(len(widths)):
        sheet_of.insert(sheet_of.end(), <size_t>widths[sheet], &block.sheets[sheet])
        block.sheets[sheet].reserve(min(length, limit) // 8 * widths[sheet] // max(n_columns, 1))
    with nogil:
        while p < splitter.stop and p - text <= limit and not block.fault:
            row, line, splitter.base = p, splitter.lines + 1, p
            p = split_row(&splitter, row, values.data(), starts.data(), most_cells)
            if not p or p - row > UINT32_MAX:
                block.fault, p = OPEN_QUOTE, splitter.stop
                row = splitter.open_quote if splitter.open_quote else row
                line = splitter.lines
                break
            if splitter.width == 0 or (splitter.width == 1 < most_cells and row[starts[0]] == c'#'):
                continue
            kept = block.line_numbers.size() * n_columns
            if splitter.width > most_cells:
                block.fault = LONG_ROW
            elif kept > SPARE_CELLS + MAX_CELLS_PER_BYTE * (p - text):
                block.fault = SHORT_ROWS
            block.line_numbers.push_back(line)
            for column in range(n_columns):
                position = positions[column]
                bits = bits_of(values[position]) if position < splitter.width else no_value
                cell = row + starts[position] * (bits != no_value)
                if bits == no_value:
                    holds[column] |= EMPTY_CELLS
                elif bits == FIRST_WORD or as_words[column]:
                    holds[column] |= WORDS
                    bits = block.word_at(&splitter, &numbering, cell)
                elif not holds[column] & OTHER_NUMBERS and not is_plain_integer(cell):
                    holds[column] |= OTHER_NUMBERS
                sheet_of[column].push_back(bits)
    block.reached, block.is_last = min(p - text, length), p - text >= length
    block.lines = line if block.fault else splitter.lines
    block.fault_at, block.fault_width = row - text, splitter.width
    block.holds = (<char*>holds.data())[:n_columns]
    return block
