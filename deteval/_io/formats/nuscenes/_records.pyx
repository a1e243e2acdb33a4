# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Scans flat JSON records into the columns that are asked for. Every byte is checked as JSON."""

cimport cython
from libc.stdint cimport int32_t
from libcpp.string cimport string
from libcpp.vector cimport vector

include "../../tables/_tokens.pxi"

cdef struct Field:
    const char* key  # with its quotes
    size_t length
    int width  # how many numbers it holds; 0 for text
    size_t slot  # its place among a row's numbers
    Text start, stop  # of the present row's text


@cython.final
cdef class Block:
    """A text has one number too: how many strings there were, of which the first is kept.

    A field that is absent or null is `missing`, and one of another form is infinite.
    """

    cdef readonly int fault
    cdef readonly Py_ssize_t reached
    cdef readonly bint is_last
    cdef Cursor cursor
    cdef double missing
    cdef size_t row_width, n_rows
    cdef vector[Field] fields
    cdef vector[double] numbers
    cdef vector[string] texts  # one for each field, and a last one for the keys of the groups
    cdef vector[vector[int32_t]] ends
    cdef vector[int32_t] group_rows

    cdef inline Text read_number(self, Text p, double* value) noexcept nogil:
        if starts_number(p):
            self.cursor.irregular = False
            p = check_number(&self.cursor, p, value)
            if self.cursor.irregular:
                value[0] = INFINITY
            return p
        value[0] = 1 if p[0] == c't' else 0 if p[0] == c'f' else INFINITY
        if p[0] == c'n':
            value[0] = self.missing
        return skip_value(&self.cursor, p, 3)

    cdef inline Text read_numbers(self, Text p, double* values, int width) noexcept nogil:
        cdef bint more
        cdef int count = 0
        cdef double spare
        if width == 1 or p[0] == c'n':
            return self.read_number(p, values)
        if p[0] != c'[':
            values[0] = INFINITY
            return skip_value(&self.cursor, p, 3)
        p = first_item(p, c']', &more)
        while more:
            p = self.read_number(p, values + count if count < width else &spare)
            p = next_item(&self.cursor, p, c']', &more)
            count += 1
        if count != width:
            values[0] = INFINITY
        return p

    cdef inline Text read_text(self, Text p, Field* field, double* count) noexcept nogil:
        cdef bint more = True, is_list = p[0] == c'['
        cdef Text after
        field.start = field.stop = NULL
        count[0] = self.missing if p[0] == c'n' else 0
        if p[0] == c'n':
            return skip_value(&self.cursor, p, 3)
        if is_list:
            p = first_item(p, c']', &more)
        while more:
            after = skip_value(&self.cursor, p, 3)
            if after and p[0] == c'"' and count[0] == 0:
                field.start, field.stop = p + 1, after - 1
            count[0] += 1 if p[0] == c'"' else INFINITY
            if not is_list:
                return after
            p = next_item(&self.cursor, after, c']', &more)
        return p

    cdef inline Text read_field(self, Text key, double* row) noexcept nogil:
        cdef Text p = skip_key(&self.cursor, key)
        cdef Field* field
        cdef size_t index
        if not p:
            return NULL
        for index in range(self.fields.size()):
            field = &self.fields[index]
            if key[field.length - 1] == c'"' and memcmp(key, field.key, field.length) == 0:
                if field.width:
                    return self.read_numbers(p, row + field.slot, field.width)
                return self.read_text(p, field, row + field.slot)
        return skip_value(&self.cursor, p, 3)

    cdef inline int add_text(self, size_t column, Text start, Text stop) except -1 nogil:
        if start:
            self.texts[column].append(<const char*>start, <size_t>(stop - start))
        self.ends[column].push_back(<int32_t>self.texts[column].size())
        return 0

    cdef Text read_record(self, Text p) except? NULL nogil:
        cdef bint more
        cdef size_t index
        if p[0] != c'{':
            return fail(&self.cursor, p, NO_RECORD)
        self.numbers.resize(self.numbers.size() + self.row_width, self.missing)
        cdef double* row = &self.numbers[self.n_rows * self.row_width]
        self.n_rows += 1
        p = first_item(p, c'}', &more)
        while more:
            p = next_item(&self.cursor, self.read_field(p, row), c'}', &more)
        for index in range(self.fields.size()):
            if not self.fields[index].width:
                self.add_text(index, self.fields[index].start, self.fields[index].stop)
                self.fields[index].start = NULL
        return p

    cdef Text open_groups(self, Text p, bint* more) except? NULL nogil:
        """At a group's key: move to the next record, past any groups that have none."""
        cdef Text after
        cdef bint has_records = False
        while more[0] and not has_records:
            after = skip_key(&self.cursor, p)
            if not after:
                return NULL
            self.add_text(self.fields.size(), p + 1, skip_string(&self.cursor, p) - 1)
            self.group_rows.push_back(<int32_t>self.n_rows)
            if after[0] != c'[':
                return fail(&self.cursor, after, NO_RECORD)
            p = first_item(after, c']', &has_records)
            if not has_records:
                p = next_item(&self.cursor, p, c'}', more)
        return p

    def columns(self):
        """The numbers, each text as its ends and its bytes, and each group's first row."""
        texts = [
            (
                as_bytes(self.ends[at].data(), 4 * self.ends[at].size()),
                as_bytes(self.texts[at].data(), self.texts[at].size()),
            )
            for at in range(self.texts.size())
        ]
        numbers = as_bytes(self.numbers.data(), 8 * self.numbers.size())
        return numbers, texts, as_bytes(self.group_rows.data(), 4 * self.group_rows.size())


cdef bytes as_bytes(const void* start, size_t size):
    return (<const char*>start)[:size] if size else b""


def scan(
    list fields, bint grouped, double missing, const uint8_t[::1] padded, Py_ssize_t start,
    Py_ssize_t limit,
):
    """Scan records from `start` until one ends past `limit`, or the last one has ended.

    `fields` has each key, in quotes, and its width. The records are items of one array or, if
    `grouped`, of the arrays in an object; `start` may then be at that object's first key.
    """
    cdef Text base = checked(padded, start)
    cdef Text p = base + start
    cdef Text record_end
    cdef bint more = True
    cdef Block block = Block()
    cdef bytes key
    block.missing, block.cursor = missing, Cursor(NULL, SOUND, False)
    for key, width in fields:
        if not 0 < len(key) <= PADDING or width < 0:
            raise ValueError("a key is too long, or a width is negative")
        block.fields.push_back(Field(key, len(key), width, block.row_width, NULL, NULL))
        block.row_width += max(width, 1)
    block.texts.resize(len(fields) + 1)
    block.ends.assign(len(fields) + 1, vector[int32_t](1, 0))
    with nogil:
        if grouped and p[0] != c'{':
            p = block.open_groups(p, &more)
        while p and more:
            record_end = block.read_record(p)
            p = next_item(&block.cursor, record_end, c']', &more)
            if grouped and p and not more:
                p = block.open_groups(next_item(&block.cursor, p, c'}', &more), &more)
            if p and record_end - base > limit:
                break
    block.fault = block.cursor.fault if not p else SOUND
    block.reached, block.is_last = (p if p else block.cursor.fault_at) - base, not more
    return block
