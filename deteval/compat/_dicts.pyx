# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Copies one field of many annotation dicts into a column, without a Python step for each.

A number that is no plain float or int must have one of `types`. Anything else raises.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t


@cython.boundscheck(True)  # the list is the user's, and another thread may shorten it
cdef inline object field(list records, Py_ssize_t row, str key):
    record = records[row]
    return (<dict>record)[key] if type(record) is dict else record[key]


cdef inline double number(object value, object types) except? -1:
    if type(value) is not float and type(value) is not int and type(value) not in types:
        raise TypeError(f"a number is a {type(value).__name__}")
    return value


cdef inline int copy_row(
    given, str key, types, containers, double* out, Py_ssize_t width
) except -1:
    cdef Py_ssize_t column = 0
    if type(given) is not list and type(given) not in containers:
        raise TypeError(f"a {key} is not a list")
    cdef list numbers = given if type(given) is list else list(given)
    if len(numbers) != width:
        raise ValueError(f"a {key} does not have {width} numbers")
    for value in numbers:
        if column < width:
            out[column] = number(value, types)
        column += 1
    return 0


def copy_numbers(list records, str key, types, double[::1] out):
    cdef Py_ssize_t row
    for row in range(out.shape[0]):
        out[row] = number(field(records, row, key), types)


def copy_rows(list records, str key, types, containers, double[:, ::1] out):
    """For a field that holds as many numbers as `out` has columns, in one of `containers`."""
    cdef Py_ssize_t row
    for row in range(out.shape[0]):
        copy_row(field(records, row, key), key, types, containers, &out[row, 0], out.shape[1])


def look_up(list records, str key, dict positions, int32_t[::1] out):
    """Write the position of each record's value, or -1."""
    cdef Py_ssize_t row
    for row in range(out.shape[0]):
        out[row] = positions.get(field(records, row, key), -1)


def copy_masks(list records, types, containers, double[:, ::1] sizes, int64_t[::1] lengths):
    """The text of each compressed RLE. None if any segmentation is something else."""
    cdef Py_ssize_t row
    cdef list texts = []
    for row in range(lengths.shape[0]):
        mask = field(records, row, "segmentation")
        counts = (<dict>mask).get("counts") if type(mask) is dict else None
        if type(counts) is not bytes and type(counts) is not str:
            return None
        copy_row((<dict>mask)["size"], "size", types, containers, &sizes[row, 0], 2)
        lengths[row] = len(counts)
        texts.append(counts)
    return texts
