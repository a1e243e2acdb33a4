# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Scans a run of COCO records straight into columns.

Every byte is checked as JSON. Only the usual form of each field is converted: a block that holds
any other is reported as irregular, and `records.py` reads it and words the errors.
"""

cimport cython
from libc.stdint cimport INT64_MIN, int32_t
from libc.string cimport memchr
from libcpp.vector cimport vector

include "../../tables/_tokens.pxi"

cpdef enum:  # which fields are wanted, beyond the ids and the box
    SCORE = 1
    ANNOTATION = 2  # id, area and the flags
    KEYPOINTS = 4
    SEGMENTATION = 8
    IMAGES = 16  # the records are images, and have other fields altogether
    AS_PYCOCOTOOLS = 32  # which knows no "poly", and needs to know HAS_CROWD
    KEYS = 64  # in place of the usual fields: the records' keys, scores and `spans`

cpdef enum:  # the `flags` column
    CROWD = 1
    DIFFICULT = 2
    IGNORE = 4
    HAS_CROWD = 8  # `iscrowd` is there, and is not null

cpdef enum:  # the `outline` column
    NO_OUTLINE, POLYGONS, COMPRESSED_RLE, PLAIN_RLE

# In an id column this is "no id", and NO_ID + 1 + k is the block's k-th spelled-out token.
NO_ID = INT64_MIN

cdef enum:  # a record past these limits is irregular
    MAX_KEYS = 64  # in the whole block
    MAX_IMAGE_BYTES = 4000  # which cannot hold a number that the json module would refuse

cdef struct Row:
    int64_t image, label, id
    double box[4]
    double score, area, n_labelled
    double size[2]
    int32_t n_keypoints, n_rings, n_text
    uint8_t flags, outline

cdef struct Token:
    Text start
    Py_ssize_t length

cdef struct Column:
    char* start
    size_t size, count  # of its pieces, which lie a row apart


cdef inline bint is_key(Text* p, const char* key, size_t length) noexcept nogil:
    if memcmp(p[0], key, length):
        return False
    p[0] += length
    return True


cdef inline bint are_equal(Token one, Token other) noexcept nogil:
    return one.length == other.length and memcmp(one.start, other.start, one.length) == 0


cdef bytes listed(vector[Token]& tokens):
    """Return the tokens as the text of a JSON array."""
    return b"[" + b",".join([(<char*>token.start)[:token.length] for token in tokens]) + b"]"


cdef inline bint is_null(Text p) noexcept nogil:
    return memcmp(p, b"null", 4) == 0


@cython.final
cdef class Scanner:
    cdef readonly int fault
    cdef readonly Py_ssize_t start, end, reached
    cdef readonly bint is_last
    cdef readonly dict sizes
    cdef readonly bytes tokens_text, keys_text
    cdef vector[Column] columns
    cdef Cursor cursor
    cdef int wanted
    cdef Row blank, row
    cdef vector[Row] rows
    cdef vector[Token] tokens, keys
    cdef vector[double] keypoints, numbers
    cdef vector[int32_t] rings
    cdef vector[uint8_t] text
    cdef vector[int64_t] spans  # four lengths for each record, with the gap that follows it

    cdef void clear(self):
        self.cursor, self.sizes = Cursor(NULL, SOUND, False), None
        self.columns.clear()
        self.rows.clear()
        self.tokens.clear()
        self.keys.clear()
        self.keypoints.clear()
        self.numbers.clear()
        self.rings.clear()
        self.text.clear()
        self.spans.clear()

    cdef inline Text give_up(self, Text p) noexcept nogil:
        self.cursor.irregular = True
        return skip_value(&self.cursor, p, 3)

    cdef inline Text read_id(self, Text start, int64_t* value) except? NULL nogil:
        cdef uint64_t digits = 0
        cdef Text p = read_digits(start, &digits)
        cdef Py_ssize_t length = p - start, index
        cdef Token token
        if 0 < length < 19 and p[0] != c'.' and p[0] | 32 != c'e':
            if start[0] != c'0' or length == 1:
                value[0] = digits
                return p
        if is_null(start):
            value[0] = INT64_MIN
            return start + 4
        p = skip_value(&self.cursor, start, 3)
        if not p:
            return NULL
        token.start, token.length = start, p - start
        # Rows of one image lie together, so most repeats are among the last few tokens.
        index = self.tokens.size()
        while index > 0 and index + 4 > <Py_ssize_t>self.tokens.size():
            if are_equal(self.tokens[index - 1], token):
                value[0] = INT64_MIN + index
                return p
            index -= 1
        self.tokens.push_back(token)
        value[0] = INT64_MIN + <int64_t>self.tokens.size()
        return p

    cdef inline Text read_scalar(self, Text p, double* value) noexcept nogil:
        if starts_number(p):
            return check_number(&self.cursor, p, value)
        value[0] = self.blank.score
        return p + 4 if is_null(p) else self.give_up(p)

    cdef inline Text read_flag(self, Text p, uint8_t flag) noexcept nogil:
        self.row.flags &= ~flag
        if p[0] == c'1' or p[0] == c't':
            self.row.flags |= flag
        cdef Text after = skip_value(&self.cursor, p, 3)
        if after and not (p[0] in b"tfn" or (p[0] in b"01" and after == p + 1)):
            self.cursor.irregular = True
        return after

    cdef inline Text read_fixed(self, Text start, double* values, int count) noexcept nogil:
        """An array of exactly `count` numbers."""
        cdef int index
        cdef bint more = False
        cdef Text p = start
        if p[0] == c'[':
            p = first_item(p, c']', &more)
        for index in range(count):
            if not (more and starts_number(p)):
                return self.give_up(start)
            p = next_item(&self.cursor, check_number(&self.cursor, p, values + index), c']', &more)
        return self.give_up(start) if more else p

    cdef Text read_list(self, Text start, vector[double]* values) except? NULL nogil:
        """An array of any number of numbers."""
        cdef bint more
        cdef double value = 0
        if start[0] != c'[':
            return self.give_up(start)
        cdef Text p = first_item(start, c']', &more)
        while more:
            if not starts_number(p):
                return self.give_up(start)
            p = next_item(&self.cursor, check_number(&self.cursor, p, &value), c']', &more)
            values.push_back(value)
        return p

    cdef Text read_ring(self, Text p) except? NULL nogil:
        cdef size_t before = self.numbers.size()
        p = self.read_list(p, &self.numbers)
        self.rings.push_back(<int32_t>(self.numbers.size() - before))
        self.row.n_rings += 1
        return p

    cdef Text read_corners(self, Text p) except? NULL nogil:
        if self.row.outline != NO_OUTLINE or p[0] != c'[' or skip_space(p + 1)[0] == c']':
            return self.give_up(p)
        self.row.outline = POLYGONS
        return self.read_ring(p)

    cdef Text read_counts(self, Text start) except? NULL nogil:
        cdef Text p = start + 1
        cdef Text stop
        cdef size_t before = self.text.size()
        if self.row.outline != NO_OUTLINE:
            return self.give_up(start)
        if start[0] != c'"':
            self.row.outline = PLAIN_RLE
            return self.read_ring(start)
        self.row.outline = COMPRESSED_RLE
        while True:
            stop = skip_plain(p)
            if stop[0] == c'"':
                self.text.insert(self.text.end(), p, stop)
                self.row.n_text = <int32_t>(self.text.size() - before)
                return stop + 1
            if stop[0] != c'\\' or stop[1] != c'\\':
                return self.give_up(start)
            self.text.insert(self.text.end(), p, stop + 1)
            p = stop + 2

    cdef Text read_segmentation(self, Text p) except? NULL nogil:
        cdef bint more
        cdef Cursor* cursor = &self.cursor
        if self.row.outline != NO_OUTLINE:
            return self.give_up(p)
        if p[0] == c'[':
            p = first_item(p, c']', &more)
            while more:
                self.row.outline = POLYGONS
                p = next_item(cursor, self.read_ring(p), c']', &more)
            return p
        if p[0] != c'{':
            return p + 4 if is_null(p) else self.give_up(p)
        p = first_item(p, c'}', &more)
        while more:
            if is_key(&p, b'"size"', 6):
                p = skip_colon(cursor, p)
                p = self.read_fixed(p, self.row.size, 2) if p else NULL
            elif is_key(&p, b'"counts"', 8):
                p = skip_colon(cursor, p)
                p = self.read_counts(p) if p else NULL
            else:
                p = self.skip_field(p)
            p = next_item(cursor, p, c'}', &more)
        if self.row.outline == NO_OUTLINE or self.row.size[0] != self.row.size[0]:
            cursor.irregular = True
        return p

    cdef Text read_keypoints(self, Text p) except? NULL nogil:
        cdef size_t before = self.keypoints.size()
        if self.row.n_keypoints:
            return self.give_up(p)
        p = p + 4 if is_null(p) else self.read_list(p, &self.keypoints)
        self.row.n_keypoints = <int32_t>(self.keypoints.size() - before)
        cdef size_t first, index, kept = before
        if not self.wanted & ANNOTATION:  # a detection's visibilities are never used
            for first in range(before, self.keypoints.size(), 3):
                for index in range(first, min(first + 2, self.keypoints.size())):
                    self.keypoints[kept] = self.keypoints[index]
                    kept += 1
            self.keypoints.resize(kept)
        return p

    cdef Text skip_field(self, Text key) noexcept nogil:
        cdef Text p = skip_key(&self.cursor, key)
        if not p:
            return NULL
        if memchr(key, c'\\', p - key):  # it may spell a wanted key
            self.cursor.irregular = True
        return skip_value(&self.cursor, p, 3)

    cdef inline bint at(self, Text* p, const char* key, size_t length) noexcept nogil:
        """If the field has this key, move to its value. A bad colon is left for `skip_field`."""
        cdef Text after = p[0]
        if not is_key(&after, key, length):
            return False
        after = skip_colon(&self.cursor, after)
        if after:
            p[0] = after
        return after != NULL

    cdef inline Text read_field(self, Text p) except? NULL nogil:
        if self.at(&p, b'"image_id"', 10):
            return self.read_id(p, &self.row.image)
        if self.at(&p, b'"category_id"', 13):
            return self.read_id(p, &self.row.label)
        if self.at(&p, b'"bbox"', 6):
            return self.read_fixed(p, self.row.box, 4)
        if self.wanted & SCORE and self.at(&p, b'"score"', 7):
            return self.read_scalar(p, &self.row.score)
        if self.wanted & SEGMENTATION and self.at(&p, b'"segmentation"', 14):
            return self.read_segmentation(p)
        if self.wanted & (SEGMENTATION | AS_PYCOCOTOOLS) == SEGMENTATION:
            if self.at(&p, b'"poly"', 6):  # Ultralytics' oriented box
                return self.read_corners(p)
        if self.wanted & KEYPOINTS and self.at(&p, b'"keypoints"', 11):
            return self.read_keypoints(p)
        if self.wanted & ANNOTATION:
            if self.at(&p, b'"id"', 4):
                return self.read_id(p, &self.row.id)
            if self.at(&p, b'"area"', 6):
                return self.read_scalar(p, &self.row.area)
            if self.at(&p, b'"iscrowd"', 9):
                if self.wanted & AS_PYCOCOTOOLS:
                    self.row.flags &= ~HAS_CROWD
                    self.row.flags |= 0 if is_null(p) else HAS_CROWD
                return self.read_flag(p, CROWD)
            if self.at(&p, b'"ignore"', 8):
                return self.read_flag(p, IGNORE)
            if self.at(&p, b'"difficult"', 11):
                return self.read_flag(p, DIFFICULT)
            if self.wanted & KEYPOINTS and self.at(&p, b'"num_keypoints"', 15):
                return self.read_scalar(p, &self.row.n_labelled)
        return self.skip_field(p)

    cdef inline Text read_record(self, Text p) except? NULL nogil:
        cdef bint more
        if p[0] != c'{':
            return self.give_up(p)
        self.row = self.blank
        p = first_item(p, c'}', &more)
        while more:
            p = next_item(&self.cursor, self.read_field(p), c'}', &more)
        if self.row.image == INT64_MIN or self.row.label == INT64_MIN:
            self.cursor.irregular = True
        self.rows.push_back(self.row)
        return p

    cdef int note_key(self, Text key, size_t likely_place) except -1 nogil:
        """Add a key to `keys` if it is new. Most records have the same keys in the same order."""
        cdef Text stop = skip_string(&self.cursor, key) if key[0] == c'"' else NULL
        if not stop:
            return 0
        cdef Token token = Token(key, stop - key)
        if likely_place < self.keys.size() and are_equal(self.keys[likely_place], token):
            return 0
        cdef size_t place
        for place in range(self.keys.size()):
            if are_equal(self.keys[place], token):
                return 0
        if self.keys.size() < MAX_KEYS:
            self.keys.push_back(token)
        else:
            self.cursor.irregular = True
        return 0

    cdef Text read_keys(self, Text start) except? NULL nogil:
        """Note a record's keys, and the lengths of its score and of the text on either side."""
        cdef bint more
        cdef size_t place = 0
        cdef Text p = start, score_start = start, score_end = start
        cdef double score = self.blank.score
        if p[0] != c'{':
            return self.give_up(p)
        p = first_item(p, c'}', &more)
        while more:
            self.note_key(p, place)
            place += 1
            if self.at(&p, b'"score"', 7):
                score_start = p
                p = score_end = self.read_scalar(p, &score)
            else:
                p = self.skip_field(p)
            p = next_item(&self.cursor, p, c'}', &more)
        if p:
            self.numbers.push_back(score)
            self.spans.push_back(score_start - start)
            self.spans.push_back(score_end - score_start)
            self.spans.push_back(p - score_end)
        return p

    cdef Text read_image(self, Text start) except? NULL nogil:
        """Read an image's id and size, and keep its text for the other fields."""
        cdef bint more
        cdef size_t place = 0
        if start[0] != c'{':
            return self.give_up(start)
        self.row = self.blank
        cdef Text p = first_item(start, c'}', &more)
        while more:
            self.note_key(p, place)
            place += 1
            if self.at(&p, b'"id"', 4):
                p = self.read_id(p, &self.row.id)
            elif self.at(&p, b'"width"', 7):
                p = self.read_scalar(p, self.row.size)
            elif self.at(&p, b'"height"', 8):
                p = self.read_scalar(p, self.row.size + 1)
            else:
                p = self.skip_field(p)
            p = next_item(&self.cursor, p, c'}', &more)
        if not p or p - start > MAX_IMAGE_BYTES or self.row.id < 0:
            self.cursor.irregular = True
            return p
        self.text.insert(self.text.end(), start, p)
        self.text.push_back(c',')
        self.row.n_text = <int32_t>(p - start + 1)
        self.rows.push_back(self.row)
        return p

    cdef add_field(self, str name, void* field, size_t size):
        """List a field of every row as a column; `field` is its place in `self.row`."""
        cdef char* start = <char*>self.rows.data()
        if start:
            start += <char*>field - <char*>&self.row
        self.columns.push_back(Column(start, size, self.rows.size()))
        self.sizes[name] = size * self.rows.size()

    cdef add_list(self, str name, void* start, size_t size):
        self.columns.push_back(Column(<char*>start, size, 1))
        self.sizes[name] = size

    cdef list_columns(self):
        cdef Row* row = &self.row
        self.tokens_text, self.keys_text = listed(self.tokens), listed(self.keys)
        self.sizes = {}
        if self.wanted & KEYS:
            self.add_list("score", self.numbers.data(), self.numbers.size() * 8)
            self.add_list("spans", self.spans.data(), self.spans.size() * 8)
            return
        if self.wanted & IMAGES:
            self.add_field("id", &row.id, 8)
            self.add_field("size", row.size, 16)
            self.add_field("n_text", &row.n_text, 4)
            self.add_list("text", self.text.data(), self.text.size())
            return
        self.add_field("image_id", &row.image, 8)
        self.add_field("category_id", &row.label, 8)
        self.add_field("bbox", row.box, 32)
        if self.wanted & SCORE:
            self.add_field("score", &row.score, 8)
        if self.wanted & ANNOTATION:
            self.add_field("id", &row.id, 8)
            self.add_field("area", &row.area, 8)
            self.add_field("flags", &row.flags, 1)
        if self.wanted & KEYPOINTS:
            self.add_field("num_keypoints", &row.n_labelled, 8)
            self.add_field("n_keypoints", &row.n_keypoints, 4)
            self.add_list("keypoints", self.keypoints.data(), self.keypoints.size() * 8)
        if self.wanted & SEGMENTATION:
            self.add_field("outline", &row.outline, 1)
            self.add_field("size", row.size, 16)
            self.add_field("n_rings", &row.n_rings, 4)
            self.add_field("n_text", &row.n_text, 4)
            self.add_list("ring_lengths", self.rings.data(), self.rings.size() * 4)
            self.add_list("numbers", self.numbers.data(), self.numbers.size() * 8)
            self.add_list("text", self.text.data(), self.text.size())

    def move_to(self, targets, int64_t tokens_before):
        """Write each column of `sizes` to its buffer, once, after so many spelled-out tokens."""
        cdef vector[char*] places
        cdef uint8_t[::1] target
        cdef size_t index
        for buffer, size in zip(targets, self.sizes.values(), strict=True):
            target = buffer
            if target.shape[0] != size:
                raise ValueError("a buffer is not of its column's size")
            places.push_back(<char*>&target[0])
        with nogil:
            if tokens_before and self.tokens.size():
                for index in range(self.rows.size()):
                    shift_token(&self.rows[index].image, tokens_before)
                    shift_token(&self.rows[index].label, tokens_before)
                    shift_token(&self.rows[index].id, tokens_before)
            for index in range(places.size()):
                if self.columns[index].size == 8:  # a size that is known is copied far sooner
                    copy_column(places[index], self.columns[index], 8)
                elif self.columns[index].size == 32:
                    copy_column(places[index], self.columns[index], 32)
                elif self.columns[index].size:
                    copy_column(places[index], self.columns[index], self.columns[index].size)


cdef inline void shift_token(int64_t* code, int64_t shift) noexcept nogil:
    if INT64_MIN < code[0] < 0:
        code[0] += shift


cdef inline void copy_column(char* target, Column column, size_t size) noexcept nogil:
    cdef size_t index
    for index in range(column.count):
        memcpy(target + index * size, column.start + index * sizeof(Row), size)


def value_end(const uint8_t[::1] padded):
    """(fault, offset): where the value that opens the text ends, or where it goes wrong."""
    cdef Text base = checked(padded, 0)
    cdef Text p
    cdef Cursor cursor = Cursor(NULL, SOUND, False)
    with nogil:
        p = skip_value(&cursor, base, 1)
    return cursor.fault, (p if p else cursor.fault_at) - base


def scan_records(
    int wanted, bint lines, double missing, list spare, const uint8_t[::1] padded,
    Py_ssize_t start, Py_ssize_t limit,
):
    """Scan records from `start` until one ends past `limit`, or the last one has ended.

    Records are items of an array or, with `lines`, merely follow each other. `spare` holds
    scanners that are done with, whose memory is used again.
    """
    cdef Text base = checked(padded, start)
    cdef Text text_end = base + padded.shape[0] - PADDING
    cdef Text p = base + start
    cdef Text record_end = p
    cdef bint more = True
    cdef Scanner scanner = spare.pop() if spare else Scanner()
    cdef Row* blank = &scanner.blank
    scanner.clear()
    scanner.wanted = wanted
    blank.image = blank.label = blank.id = INT64_MIN
    blank.box[0] = blank.box[1] = blank.box[2] = blank.box[3] = missing
    blank.score = blank.area = blank.n_labelled = blank.size[0] = blank.size[1] = missing
    with nogil:
        scanner.rows.reserve(padded.shape[0] // 128)
        if wanted & KEYPOINTS:
            scanner.keypoints.reserve(padded.shape[0] // 16)
        if wanted & IMAGES:
            scanner.text.reserve(padded.shape[0])
        while more:
            if wanted & (IMAGES | KEYS):
                p = record_end = scanner.read_image(p) if wanted & IMAGES else scanner.read_keys(p)
            else:
                p = record_end = scanner.read_record(p)
            if p and lines:
                p = skip_space(p)
                more = p != text_end
            else:
                p = next_item(&scanner.cursor, p, c']', &more)
            if p and wanted & KEYS:
                scanner.spans.push_back(p - record_end)
            if p and record_end - base > limit:
                break
    if not p:
        scanner.fault, scanner.reached = scanner.cursor.fault, scanner.cursor.fault_at - base
        return scanner
    scanner.start, scanner.end, scanner.reached = start, record_end - base, p - base
    scanner.is_last = not more
    if not scanner.cursor.irregular:
        scanner.list_columns()
    return scanner


def column_names(int wanted):
    cdef Scanner scanner = Scanner()
    scanner.wanted = wanted
    scanner.list_columns()
    return list(scanner.sizes)
