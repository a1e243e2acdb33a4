# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""The overlap of two boxes (x, y, width, height), and the search for pairs that overlap."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

cdef enum:
    MAX_TESTS = 1 << 26  # in one call, so that Ctrl-C is never kept waiting
    FEW = 32  # objects in an image, which are sifted sooner than those of one label are found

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


def box_edges(const double[:, ::1] boxes, double offset, float[:, ::1] edges):
    """Write each box's left, top, right and bottom into the four rows of `edges`."""
    cdef Py_ssize_t row
    cdef int axis
    with nogil:
        for row in range(boxes.shape[0]):
            for axis in range(2):
                edges[axis, row] = <float>boxes[row, axis]
                edges[2 + axis, row] = <float>(boxes[row, 2 + axis] + offset + boxes[row, axis])


cdef struct Core:
    float left, top, right, bottom


cdef inline Core core_of(const double* box, double offset, double floor) noexcept nogil:
    """Return the edges that an object must pass, to overlap the box by `floor`.

    It has to cover that share of the box's width, and of its height. The margin is far above the
    rounding of an overlap, unless a side is next to nothing beside the coordinates.
    """
    cdef double width = box[2] + offset, height = box[3] + offset
    cdef double extent = fabs(box[0]) + fabs(box[1]) + width + height
    cdef double share = max(floor - 1e-3, 0) if min(width, height) > 1e-6 * extent + 1e-99 else 0
    return Core(
        <float>(box[0] + share * width), <float>(box[1] + share * height),
        <float>(width + box[0] - share * width), <float>(height + box[1] - share * height),
    )


cdef inline bint sift(
    Core core, const float* edges, Py_ssize_t stride, uint8_t* near
) noexcept nogil:
    """Flag those of FAN objects that pass the core's edges, and tell whether any does.

    Single precision is several times as quick. Rounding keeps the order of numbers, so no object
    is lost by it.
    """
    cdef int index
    cdef uint64_t flags[2]
    for index in range(FAN):
        near[index] = (
            (edges[index] <= core.right) & (edges[stride + index] <= core.bottom)
            & (edges[2 * stride + index] >= core.left) & (edges[3 * stride + index] >= core.top)
        )
    memcpy(flags, near, FAN)
    return flags[0] | flags[1] != 0


cdef struct Tree:
    const float* edges  # as for `sift`: the objects, and after them each level of bounding boxes
    Py_ssize_t stride
    const int64_t* level_starts


cdef int collect(
    const Tree* tree, Core core, int level, Py_ssize_t node,
    Py_ssize_t first, Py_ssize_t last, vector[int32_t]& touched,
) except -1 nogil:
    """Add the objects from `first` up to `last` that lie under a node, and pass the core."""
    cdef uint8_t near[FAN]
    cdef int shift = 4 * (level - 1)  # FAN is 2 ** 4
    cdef Py_ssize_t child, low = max(node * FAN, first >> shift)
    cdef Py_ssize_t high = min(node * FAN + FAN, ((last - 1) >> shift) + 1)
    cdef Py_ssize_t place = tree.level_starts[level - 1] + low
    sift(core, tree.edges + place, tree.stride, near)
    for child in range(low, high):
        if near[child - low] and level == 1:
            touched.push_back(<int32_t>child)
        elif near[child - low]:
            collect(tree, core, level - 1, child, first, last, touched)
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
    bounding boxes of each level, the highest of which has FAN at most. FAN spare places follow.
    Returns the first detection not yet looked at, and the bytes of the pairs' three columns.
    """
    cdef vector[int32_t] found, partners, touched
    cdef vector[double] overlaps
    cdef Py_ssize_t row = start, first, last, other, place, index, count, tests = 0
    cdef const int32_t* labels = &object_label[0]
    cdef const double* others = &objects[0, 0]
    cdef const double* box
    cdef Tree tree = Tree(&edges[0, 0], edges.shape[1], &level_starts[0])
    cdef Core core
    cdef uint8_t near[FAN]
    cdef int32_t sifted[SIFTED + 1]
    cdef const int32_t* candidates
    cdef double value
    with nogil:
        while row < stop and found.size() < most_pairs and tests < MAX_TESTS:
            first, last = image_starts[image[row]], image_starts[image[row] + 1]
            if last - first > FEW or floor <= 0:
                first = first_at_least(labels, first, last - first, label[row])
                last = first_at_least(labels, first, last - first, label[row] + 1)
            tests += last - first
            box = &boxes[row, 0]
            core = core_of(box, offset, floor)
            if last - first <= SIFTED and floor > 0:
                candidates, count, place = sifted, 0, first
                while place < last:
                    if sift(core, tree.edges + place, tree.stride, near):
                        for index in range(min(last - place, <Py_ssize_t>FAN)):
                            sifted[count] = <int32_t>(place + index)
                            count += near[index] & (labels[place + index] == label[row])
                    place += FAN
            else:
                touched.clear()
                if floor > 0:
                    collect(&tree, core, level_starts.shape[0], 0, first, last, touched)
                else:
                    for other in range(first, last):
                        touched.push_back(<int32_t>other)
                candidates, count = touched.data(), touched.size()
            for index in range(count):
                other = candidates[index]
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
