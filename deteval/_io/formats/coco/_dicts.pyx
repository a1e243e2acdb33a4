# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Copies the fields of COCO records in memory into the scanner's columns, in one pass.

Only the usual form of each field is converted. A column that meets any other form is marked
irregular, and is left to the caller. A field that is absent or None has the scanner's blank.
The records are Python objects, so this kernel holds the GIL.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_AsString, PyByteArray_FromStringAndSize
from cpython.object cimport PyObject
from libc.stdint cimport INT32_MAX, INT64_MIN, int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from collections.abc import Mapping

import numpy as np

from deteval._io.formats.coco import _scan
from deteval._utils.missing import MISSING

# To count a reference is a call in the stable ABI, and would double the time. So a `PyObject*` is
# borrowed, and is used only until Python code may run. A list or dict is held while it is walked.
cdef extern from "Python.h":
    bint PyFloat_CheckExact(PyObject*)
    double PyFloat_AsDouble(PyObject*)
    bint PyLong_CheckExact(PyObject*)
    long long PyLong_AsLongLongAndOverflow(PyObject*, int*)
    object PySequence_GetItem(object, Py_ssize_t)
    Py_ssize_t Py_SIZE(object)
    PyObject* PyList_GetItem(object, Py_ssize_t) except NULL
    bint PyDict_Next(object, Py_ssize_t*, PyObject**, PyObject**)
    const char* PyUnicode_AsUTF8AndSize(object, Py_ssize_t*) except NULL
    int PyBytes_AsStringAndSize(object, char**, Py_ssize_t*) except -1

cdef enum:
    REMEMBERED_KEYS = 32
    ROOM_AT_ONCE = 1 << 26  # bytes

cdef double BLANK = MISSING
cdef uint8_t NO_OUTLINE = _scan.NO_OUTLINE, POLYGONS = _scan.POLYGONS
cdef uint8_t COMPRESSED_RLE = _scan.COMPRESSED_RLE, PLAIN_RLE = _scan.PLAIN_RLE
cdef frozenset NUMPY_INTEGERS = frozenset({np.int64, np.int32})
cdef frozenset SIZE_CONTAINERS = frozenset({tuple, np.ndarray})

cdef struct Buffer:  # the part of a bytearray that is filled
    uint8_t* start
    Py_ssize_t size, capacity


cdef inline bint read_integer(PyObject* value, int64_t* out) except -1:
    cdef int overflow = 0
    if PyLong_CheckExact(value):
        out[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
        return not overflow
    held = <object>value
    if type(held) not in NUMPY_INTEGERS:
        return False
    out[0] = held
    return True


cdef inline object as_list(PyObject* value, PyObject* containers):
    """Return the items of a list or of one of `containers`, and None for anything else."""
    held = <object>value
    if type(held) is list:
        return held
    is_flat = type(held) in <object>containers and getattr(held, "ndim", 1) == 1
    return list(held) if is_flat else None


cdef class Column:
    """One field of every record. It is filled once, by `copy_fields`.

    A number is a float, a 64-bit integer or one of `types`. A list of numbers may also be one of
    `containers`.
    """

    cdef readonly bint is_regular, has_blanks
    cdef Py_ssize_t row, n_rows
    cdef object types, containers
    cdef Buffer numbers
    cdef dict storage  # each buffer's bytearray, by the buffer's address

    def __init__(self, types=(), containers=()):
        self.types, self.containers, self.is_regular, self.storage = types, containers, True, {}

    cdef bint add(self, PyObject* value) except -1:
        """Append a value. Return False if its form is not the usual one."""
        return False

    cdef int add_blank(self) except -1:
        return 0

    @cython.final
    cdef inline int add_at(self, Py_ssize_t row, PyObject* value) except -1:
        if self.is_regular and self.row < row:
            held = <object>value
            self.skip_to(row)
            return self.add_at(row, <PyObject*>held)
        self.is_regular = self.is_regular and self.row == row and self.add(value)
        self.row += 1
        return 0

    @cython.final
    cdef int skip_to(self, Py_ssize_t row) except -1:
        while self.is_regular and self.row < row:
            self.add_blank()
            self.has_blanks = True
            self.row += 1
        return 0

    @cython.final
    cdef inline void* extend(self, Buffer* buffer, Py_ssize_t size) except NULL:
        """Make room for `size` more bytes, which the caller fills."""
        if buffer.size + size >= buffer.capacity:
            self.grow(buffer, buffer.size + size)
        buffer.size += size
        return buffer.start + buffer.size - size

    @cython.final
    cdef int grow(self, Buffer* buffer, Py_ssize_t needed) except -1:
        """Guess the final size from the rows so far. Room that is never written costs nothing."""
        cdef double guess = 1.25 * needed * self.n_rows / (self.row + 1)
        buffer.capacity = <Py_ssize_t>min(guess, 8.0 * needed + ROOM_AT_ONCE) + 1
        space = PyByteArray_FromStringAndSize(NULL, buffer.capacity)
        cdef char* start = PyByteArray_AsString(space)
        if buffer.size:
            memcpy(start, buffer.start, buffer.size)
        self.storage[<size_t>buffer], buffer.start = space, <uint8_t*>start
        return 0

    @cython.final
    cdef as_array(self, Buffer* buffer, dtype):
        if not buffer.size:
            return np.empty(0, dtype)
        return np.frombuffer(self.storage[<size_t>buffer], np.uint8, buffer.size).view(dtype)

    @cython.final
    cdef inline bint read_number(self, PyObject* value, double* out) except -1:
        if PyFloat_CheckExact(value):
            out[0] = PyFloat_AsDouble(value)
            return True
        cdef int64_t whole = 0
        if read_integer(value, &whole):
            out[0] = <double>whole
            return True
        held = <object>value
        if type(held) not in self.types:
            return False
        out[0] = held
        return True

    @cython.final
    cdef inline bint add_numbers(self, numbers, Py_ssize_t count) except -1:
        cdef Py_ssize_t index
        cdef double* out = <double*>self.extend(&self.numbers, 8 * count)
        for index in range(count):
            if not self.read_number(PyList_GetItem(numbers, index), out + index):
                return False
        return True

    @cython.final
    cdef inline bint add_length(self, Buffer* buffer, Py_ssize_t length) except -1:
        (<int32_t*>self.extend(buffer, 4))[0] = <int32_t>length
        return length <= INT32_MAX


cdef class Integers(Column):
    cdef bint add(self, PyObject* value) except -1:
        cdef int64_t number = 0
        cdef bint is_usual = read_integer(value, &number)
        (<int64_t*>self.extend(&self.numbers, 8))[0] = number
        return is_usual

    cdef int add_blank(self) except -1:
        (<int64_t*>self.extend(&self.numbers, 8))[0] = INT64_MIN
        return 0

    def arrays(self, key):
        return {key: self.as_array(&self.numbers, np.int64)}


cdef class Numbers(Column):
    cdef bint add(self, PyObject* value) except -1:
        cdef double number = 0
        cdef bint is_usual = self.read_number(value, &number)
        (<double*>self.extend(&self.numbers, 8))[0] = number
        return is_usual

    cdef int add_blank(self) except -1:
        (<double*>self.extend(&self.numbers, 8))[0] = BLANK
        return 0

    def arrays(self, key):
        return {key: self.as_array(&self.numbers, np.float64)}


cdef class Boxes(Column):
    cdef bint add(self, PyObject* value) except -1:
        numbers = as_list(value, <PyObject*>self.containers)
        return numbers is not None and Py_SIZE(numbers) == 4 and self.add_numbers(numbers, 4)

    cdef int add_blank(self) except -1:
        cdef double* out = <double*>self.extend(&self.numbers, 32)
        out[0] = out[1] = out[2] = out[3] = BLANK
        return 0

    def arrays(self, key):
        return {key: self.as_array(&self.numbers, np.float64).reshape(-1, 4)}


cdef class Poses(Column):
    """Lists of x, y and visibility, of which the last is kept only with `keeps_visibility`."""

    cdef Buffer lengths
    cdef bint keeps_visibility

    def __init__(self, types, containers, keeps_visibility):
        Column.__init__(self, types, containers)
        self.keeps_visibility = keeps_visibility

    cdef bint add(self, PyObject* value) except -1:
        numbers = as_list(value, <PyObject*>self.containers)
        if numbers is None:
            return False
        cdef Py_ssize_t index, count = Py_SIZE(numbers)
        if not self.add_length(&self.lengths, count):
            return False
        if self.keeps_visibility:
            return self.add_numbers(numbers, count)
        cdef double* out = <double*>self.extend(&self.numbers, 8 * (count - count // 3))
        cdef double visibility
        cdef int place = 0
        cdef PyObject* number
        for index in range(count):
            number = PyList_GetItem(numbers, index)
            if place < 2:
                if not self.read_number(number, out):
                    return False
                out += 1
                place += 1
            elif PyFloat_CheckExact(number) or self.read_number(number, &visibility):
                place = 0
            else:
                return False
        return True

    cdef int add_blank(self) except -1:
        return self.add_length(&self.lengths, 0)

    def arrays(self, key):
        return {
            "n_keypoints": self.as_array(&self.lengths, np.int32),
            "keypoints": self.as_array(&self.numbers, np.float64),
        }


@cython.final
cdef class Outlines(Column):
    """Lists of polygons, and RLEs. The counts of a plain RLE are stored as its row's one ring."""

    cdef Buffer kinds, sizes, n_rings, n_text, ring_lengths, text
    # The keys of the last RLE. Most RLEs share these very objects, which spares comparing text.
    cdef object size_key, counts_key

    cdef bint add(self, PyObject* value) except -1:
        outline = <object>value
        if type(outline) is dict:
            return self.add_rle(outline)
        if type(outline) is not list:
            return False
        cdef Py_ssize_t count = 0
        for ring in <list>outline:
            if not self.add_ring(ring):
                return False
            count += 1
        return self.add_row(POLYGONS if count else NO_OUTLINE, BLANK, BLANK, count, 0)

    cdef int add_blank(self) except -1:
        return self.add_row(NO_OUTLINE, BLANK, BLANK, 0, 0)

    cdef bint add_rle(self, rle) except -1:
        cdef Py_ssize_t position = 0, length = 0
        cdef PyObject* key
        cdef PyObject* value
        size = counts = None
        while PyDict_Next(rle, &position, &key, &value):
            if key == <PyObject*>self.size_key:
                size = as_list(value, <PyObject*>SIZE_CONTAINERS)
            elif key == <PyObject*>self.counts_key:
                counts = <object>value
            else:
                name, held = <object>key, <object>value
                if name == "size":
                    self.size_key = name
                    size = as_list(<PyObject*>held, <PyObject*>SIZE_CONTAINERS)
                elif name == "counts":
                    self.counts_key, counts = name, held
        cdef int64_t height = 0, width = 0
        if size is None or Py_SIZE(size) != 2:
            return False
        if not read_integer(PyList_GetItem(size, 0), &height):
            return False
        if not read_integer(PyList_GetItem(size, 1), &width):
            return False

        cdef char* text
        if type(counts) is bytes:
            PyBytes_AsStringAndSize(counts, &text, &length)
        elif type(counts) is str:
            try:
                text = <char*>PyUnicode_AsUTF8AndSize(counts, &length)
            except UnicodeError:
                return False
        else:
            return self.add_ring(counts) and self.add_row(PLAIN_RLE, height, width, 1, 0)
        memcpy(self.extend(&self.text, length), text, length)
        return self.add_row(COMPRESSED_RLE, height, width, 0, length)

    cdef bint add_ring(self, ring) except -1:
        if type(ring) is not list:
            return False
        cdef Py_ssize_t count = Py_SIZE(ring)
        return self.add_length(&self.ring_lengths, count) and self.add_numbers(ring, count)

    cdef inline bint add_row(
        self, uint8_t kind, double height, double width, Py_ssize_t n_rings, Py_ssize_t n_text
    ) except -1:
        (<uint8_t*>self.extend(&self.kinds, 1))[0] = kind
        cdef double* size = <double*>self.extend(&self.sizes, 16)
        size[0], size[1] = height, width
        return self.add_length(&self.n_rings, n_rings) and self.add_length(&self.n_text, n_text)

    def arrays(self, key):
        return {
            "outline": self.as_array(&self.kinds, np.uint8),
            "size": self.as_array(&self.sizes, np.float64).reshape(-1, 2),
            "n_rings": self.as_array(&self.n_rings, np.int32),
            "n_text": self.as_array(&self.n_text, np.int32),
            "ring_lengths": self.as_array(&self.ring_lengths, np.int32),
            "numbers": self.as_array(&self.numbers, np.float64),
            "text": self.as_array(&self.text, np.uint8),
        }


cdef class Values(Column):
    """The values themselves, of whatever type."""

    cdef readonly list values

    def __cinit__(self):
        self.values = []

    cdef bint add(self, PyObject* value) except -1:
        self.values.append(<object>value)
        return True

    cdef int add_blank(self) except -1:
        self.values.append(None)
        return 0


def copy_fields(records, dict columns, set keys=None):
    """Fill each of `columns` from the field of its key, and add every record's keys to `keys`.

    `records` is a list, a tuple or an array. A record that is no mapping raises a TypeError.
    """
    # Records mostly have the same key objects in the same order, so the key and the column at each
    # place are remembered. `owners` keeps them alive.
    cdef PyObject* known_keys[REMEMBERED_KEYS]
    cdef PyObject* known_columns[REMEMBERED_KEYS]
    cdef list owners = [None] * (2 * REMEMBERED_KEYS)
    cdef Py_ssize_t row, position, n_left, n_rows = len(records), n_columns = len(columns)
    cdef size_t place
    cdef PyObject* key
    cdef PyObject* value
    cdef Column column
    for place in range(REMEMBERED_KEYS):
        known_keys[place] = NULL
    for column in columns.values():
        column.n_rows = n_rows

    for row in range(n_rows):
        record = PySequence_GetItem(records, row)
        if type(record) is not dict:
            if not isinstance(record, Mapping):
                raise TypeError(f"a record is a {type(record).__name__}")
            record = dict(record)
        position, place, n_left = 0, 0, n_columns
        while (n_left or keys is not None) and PyDict_Next(record, &position, &key, &value):
            place = (place + 1) % REMEMBERED_KEYS
            if key != known_keys[place]:
                # The value is held too, since a look-up may run the key's own code.
                name, _held = <object>key, <object>value
                column = columns.get(name)
                if keys is not None:
                    keys.add(name)
                owners[2 * place], owners[2 * place + 1] = name, column
                known_keys[place], known_columns[place] = key, <PyObject*>column
            if known_columns[place] != <PyObject*>None:
                n_left -= 1
                if value != <PyObject*>None:
                    (<Column>known_columns[place]).add_at(row, value)

    for column in columns.values():
        column.skip_to(n_rows)
