# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""The overlap of two boxes (x, y, width, height), and the search for pairs that overlap."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memchr
from libcpp.vector cimport vector

cdef enum:
    MAX_TESTS = 1 << 26  # in one call, so that Ctrl-C is never kept waiting

cpdef enum:
    SIFTED = 512  # the most objects of one image and label that are all looked at
    FAN = 16  # beyond that, so many neighbours have one bounding box, and so on upwards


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


cdef struct Tree:
    const float* edges  # as for `sift`: the objects, and after them each level of bounding boxes
    Py_ssize_t stride
    const int64_t* level_starts


cdef int collect(
    const Tree* tree, const double* box, double offset, int level, Py_ssize_t node,
    Py_ssize_t first, Py_ssize_t last, vector[int32_t]& touched,
) except -1 nogil:
    """Add the objects from `first` up to `last` that lie under a node, and may touch the box."""
    cdef uint8_t near[FAN]
    cdef int shift = 4 * (level - 1)  # FAN is 2 ** 4
    cdef Py_ssize_t child, low = max(node * FAN, first >> shift)
    cdef Py_ssize_t high = min(node * FAN + FAN, ((last - 1) >> shift) + 1)
    cdef Py_ssize_t place = tree.level_starts[level - 1] + low
    sift(box, offset, tree.edges + place, tree.stride, high - low, near)
    for child in range(low, high):
        if near[child - low] and level == 1:
            touched.push_back(<int32_t>child)
        elif near[child - low]:
            collect(tree, box, offset, level - 1, child, first, last, touched)
    return 0


def find_pairs(
    const double[:, ::1] boxes, const int32_t[::1] image, const int32_t[::1] label,
    Py_ssize_t start, Py_ssize_t stop,
    const double[:, ::1] objects, const float[:, ::1] edges, const int64_t[::1] level_starts,
    const int64_t[::1] image_starts, const int32_t[::1] object_label, const uint8_t[::1] crowd,
    double offset, double floor, size_t most_pairs,
):
    """Pair detections from `start` on with objects, which are sorted by image and label.

    `edges` holds left, top, right and bottom in its four rows: of the objects, and then of the
    bounding boxes of each level, the highest of which has FAN at most.
    Returns the first detection not yet looked at, and the bytes of the pairs' three columns.
    """
    cdef vector[int32_t] found, partners, touched
    cdef vector[double] overlaps
    cdef Py_ssize_t row = start, first, last, other, tests = 0
    cdef const int32_t* labels = &object_label[0]
    cdef const double* others = &objects[0, 0]
    cdef const double* box
    cdef Tree tree = Tree(&edges[0, 0], edges.shape[1], &level_starts[0])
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
                touched.clear()
                if floor <= 0 or last - first <= 8:
                    for other in range(first, last):
                        touched.push_back(<int32_t>other)
                elif last - first <= SIFTED:
                    sift(box, offset, &edges[0, first], edges.shape[1], last - first, near)
                    flag = <uint8_t*>memchr(near, 1, last - first)
                    while flag:
                        touched.push_back(<int32_t>(first + (flag - near)))
                        flag = <uint8_t*>memchr(flag + 1, 1, near + last - first - flag - 1)
                else:
                    collect(&tree, box, offset, level_starts.shape[0], 0, first, last, touched)
                for other in touched:
                    value = overlap(box, others + 4 * other, crowd[other], offset)
                    if value >= floor:
                        found.push_back(<int32_t>row)
                        partners.push_back(<int32_t>other)
                        overlaps.push_back(value)
            row += 1
    return (
        row,
        (<char*>found.data())[:4 * found.size()],
        (<char*>partners.data())[:4 * partners.size()],
        (<char*>overlaps.data())[:8 * overlaps.size()],
    )
