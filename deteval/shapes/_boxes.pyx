# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""The overlap of two boxes (x, y, width, height), and the search for pairs that overlap."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memchr, memset
from libcpp.vector cimport vector

cdef enum:
    MAX_TESTS = 1 << 26  # in one call, so that Ctrl-C is never kept waiting
    SIFTED = 512  # objects at a time


cdef inline double overlap(
    const double* box, const double* other, bint crowd, double offset
) noexcept nogil:
    # The order of operations is pycocotools': another would round differently.
    cdef double width = box[2] + offset, height = box[3] + offset
    cdef double other_width = other[2] + offset, other_height = other[3] + offset
    cdef double across = min(width + box[0], other_width + other[0]) - max(box[0], other[0])
    cdef double down = min(height + box[1], other_height + other[1]) - max(box[1], other[1])
    if min(across, down) <= 0:
        return 0
    if crowd:
        return across * down / (width * height)
    return across * down / (width * height + other_width * other_height - across * down)


def overlap_matrix(
    const double[:, ::1] boxes, const double[:, ::1] others, const uint8_t[::1] crowd,
    double[:, ::1] overlaps,
):
    cdef Py_ssize_t row, column
    with nogil:
        for row in range(boxes.shape[0]):
            for column in range(others.shape[0]):
                overlaps[row, column] = overlap(
                    &boxes[row, 0], &others[column, 0], crowd[column], 0
                )


cdef inline Py_ssize_t first_at_least(
    const int32_t* labels, Py_ssize_t low, Py_ssize_t count, int32_t label
) noexcept nogil:
    # Without branches: which way a search goes cannot be predicted.
    cdef Py_ssize_t half
    while count > 1:
        half = count >> 1
        low += half * (labels[low + half - 1] < label)
        count -= half
    return low + (count > 0 and labels[low] < label)


cdef inline void sift(
    const double* box, double offset, const float* edges, Py_ssize_t stride, Py_ssize_t count,
    uint8_t* near,
) noexcept nogil:
    """Flag the objects that may touch the box, in single precision, which is four times as quick.

    Rounding keeps the order of numbers, so no box that does touch is lost.
    """
    cdef float left = <float>box[0], right = <float>(box[2] + offset + box[0])
    cdef float top = <float>box[1], bottom = <float>(box[3] + offset + box[1])
    cdef Py_ssize_t index
    for index in range(count):
        near[index] = (
            (edges[index] <= right) & (edges[stride + index] <= bottom)
            & (edges[2 * stride + index] >= left) & (edges[3 * stride + index] >= top)
        )


def find_pairs(
    const double[:, ::1] boxes, const int32_t[::1] image, const int32_t[::1] label,
    Py_ssize_t start, Py_ssize_t stop,
    const double[:, ::1] objects, const float[:, ::1] edges, const int64_t[::1] image_starts,
    const int32_t[::1] object_label, const uint8_t[::1] crowd,
    double offset, double floor, size_t most_pairs,
):
    """Pair detections from `start` on with objects, which are sorted by image and label.

    `edges` holds the objects' left, top, right and bottom in its four rows.
    Returns the first detection not yet looked at, and the bytes of the pairs' three columns.
    """
    cdef vector[int32_t] found, partners
    cdef vector[double] overlaps
    cdef Py_ssize_t row = start, first, last, other, count, tests = 0
    cdef const int32_t* labels = &object_label[0]
    cdef const double* others = &objects[0, 0]
    cdef const double* box
    cdef uint8_t near[SIFTED]
    cdef const uint8_t* flag
    cdef double value
    with nogil:
        while row < stop and found.size() < most_pairs and tests < MAX_TESTS:
            first, last = image_starts[image[row]], image_starts[image[row] + 1]
            first = first_at_least(labels, first, last - first, label[row])
            if first < last and labels[first] == label[row]:
                last = first_at_least(labels, first, last - first, label[row] + 1)
                tests += last - first
                box = &boxes[row, 0]
                while first < last:
                    count = min(last - first, <Py_ssize_t>SIFTED)
                    if floor > 0 and count > 8:
                        sift(box, offset, &edges[0, first], edges.shape[1], count, near)
                    else:
                        memset(near, 1, count)
                    flag = <uint8_t*>memchr(near, 1, count)
                    while flag:
                        other = first + (flag - near)
                        value = overlap(box, others + 4 * other, crowd[other], offset)
                        if value >= floor:
                            found.push_back(<int32_t>row)
                            partners.push_back(<int32_t>other)
                            overlaps.push_back(value)
                        flag = <uint8_t*>memchr(flag + 1, 1, near + count - flag - 1)
                    first += count
            row += 1
    return (
        row,
        (<char*>found.data())[:4 * found.size()],
        (<char*>partners.data())[:4 * partners.size()],
        (<char*>overlaps.data())[:8 * overlaps.size()],
    )
