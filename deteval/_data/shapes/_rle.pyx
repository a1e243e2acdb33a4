# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Masks as runs of pixels: reading, drawing, measuring, intersecting and writing them.

Runs go down each column in turn, starting with background.
"""

cimport cython
from libc.math cimport rint, sqrt
from libc.stdint cimport UINT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport abs
from libc.string cimport memcmp, memcpy
from libcpp.algorithm cimport sort, stable_sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

include "_rle_text.pxi"
include "_rle_canvas.pxi"


@cython.final
cdef class Source:
    """The arrays of some masks, and a canvas for one of them. Each thread needs its own.

    A row that has rings and no text is drawn when it is needed. With a `rim_ratio`, the canvas
    gets only the band inside each outline, whose width is that share of the image's diagonal.
    """

    cdef const uint8_t[::1] text
    cdef const int64_t[::1] starts, stops, ring_offsets, row_offsets
    cdef const int64_t[:, ::1] sizes
    cdef const double[:, ::1] points
    cdef bint has_polygons, keeps_rims
    cdef double rim_ratio
    cdef Canvas canvas
    cdef Py_ssize_t loaded  # the row on the canvas
    cdef int64_t area  # and its pixels

    def __init__(self, text, starts, stops, sizes, polygons, rim_ratio):
        self.text, self.starts, self.stops, self.sizes = text, starts, stops, sizes
        self.canvas, self.loaded, self.has_polygons = Canvas(), -1, polygons is not None
        self.keeps_rims, self.rim_ratio = rim_ratio is not None, rim_ratio or 0
        if self.has_polygons:
            self.points, self.ring_offsets, self.row_offsets = polygons

    cdef inline bint is_polygon(self, Py_ssize_t row) noexcept nogil:
        if not self.has_polygons or self.starts[row] < self.stops[row]:
            return False
        return self.row_offsets[row] < self.row_offsets[row + 1]

    cdef inline int64_t pixels(self, Py_ssize_t row) noexcept nogil:
        return self.sizes[row, 0] * self.sizes[row, 1]

    cdef int load(self, Py_ssize_t row) except -1 nogil:
        """Put a valid mask on the canvas."""
        if row == self.loaded:
            return 0
        self.loaded, self.canvas.count = row, 0
        cdef int64_t height = self.sizes[row, 0], width = self.sizes[row, 1]
        cdef double depth
        if self.is_polygon(row):
            self.draw(row)
        else:
            self.canvas.decode(&self.text[self.starts[row]], self.stops[row] - self.starts[row])
        if self.keeps_rims:
            depth = rint(self.rim_ratio * sqrt(height * height + width * width))
            self.canvas.keep_rim(height, <int64_t>max(min(depth, height), 1))
        self.area = self.canvas.area()
        return 0

    cdef int draw(self, Py_ssize_t row) except -1 nogil:
        cdef Py_ssize_t ring, start
        for ring in range(self.row_offsets[row], self.row_offsets[row + 1]):
            start = self.ring_offsets[ring]
            self.canvas.draw_ring(
                &self.points[start, 0], self.ring_offsets[ring + 1] - start,
                self.sizes[row, 0], self.sizes[row, 1],
            )
        if self.row_offsets[row + 1] - self.row_offsets[row] > 1:
            stable_sort(self.canvas.spans.begin(), self.canvas.spans.begin() + self.canvas.count)
            self.canvas.unite()
        return 0

    cdef Measures enclose(self, Py_ssize_t row) noexcept nogil:
        """Return edges that a polygon's pixels cannot pass, and an area of 0."""
        cdef double left = self.sizes[row, 1], top = self.sizes[row, 0], right = 0, bottom = 0
        cdef Py_ssize_t point, first = self.ring_offsets[self.row_offsets[row]]
        for point in range(first, self.ring_offsets[self.row_offsets[row + 1]]):
            left, right = min(left, self.points[point, 0]), max(right, self.points[point, 0])
            top, bottom = min(top, self.points[point, 1]), max(bottom, self.points[point, 1])
        # Rounding moves an outline by less than a pixel.
        return Measures(0, <int64_t>left, <int64_t>top, <int64_t>right + 1, <int64_t>bottom + 1)


cdef bytes as_bytes(vector[uint8_t]& text):
    return (<char*>text.data())[:text.size()]


def measure(
    Source masks, Py_ssize_t start, Py_ssize_t stop, double[::1] areas, double[:, ::1] boxes
):
    """Write the area and the tightest box (xywh) of these rows. A corrupt mask's area is -1.

    A polygon is not drawn: it gets an area of 0, and a box that holds its pixels.
    """
    cdef Py_ssize_t row, first
    cdef Measures mask
    with nogil:
        for row in range(start, stop):
            if masks.is_polygon(row):
                mask = masks.enclose(row)
            else:
                first = masks.starts[row]
                mask = measure_text(
                    &masks.text[first], masks.stops[row] - first,
                    masks.sizes[row, 0], masks.sizes[row, 1],
                )
            areas[row], boxes[row, 0], boxes[row, 1] = mask.area, mask.left, mask.top
            boxes[row, 2], boxes[row, 3] = mask.right - mask.left, mask.bottom - mask.top


def intersect(
    Source masks, const int64_t[::1] rows, Source others, const int64_t[::1] other_rows,
    double[::1] shared,
):
    """Write the number of pixels that each pair of valid masks of one size has in common."""
    cdef Py_ssize_t index
    with nogil:
        for index in range(rows.shape[0]):
            masks.load(rows[index])
            others.load(other_rows[index])
            shared[index] = masks.canvas.shared_area(others.canvas)


cdef inline double iou(double shared, double area, double other_area, bint crowd) noexcept nogil:
    return shared / (area if crowd else area + other_area - shared) if shared > 0 else 0


cdef inline double shared_length(const double* box, const double* other) noexcept nogil:
    """How far two boxes (xywh) overlap along x. From their second number on, it is along y."""
    return max(min(box[0] + box[2], other[0] + other[2]) - max(box[0], other[0]), 0)


def overlaps(
    Source masks, const int32_t[::1] rows, const double[::1] areas, const double[:, ::1] boxes,
    Source others, const int32_t[::1] objects, const double[::1] least_areas,
    const double[:, ::1] object_boxes, const uint8_t[::1] crowd, double floor, double[::1] ious,
):
    """Write the IoU of each pair, or 0 if the areas and boxes show that it is below `floor`."""
    cdef vector[uint64_t] pairs
    cdef Py_ssize_t place, index, row, other
    cdef double shared
    with nogil:
        for index in range(rows.shape[0]):
            row, other = rows[index], objects[index]
            # Until it is counted, `ious` holds the most that the pair can share.
            shared = shared_length(&boxes[row, 0], &object_boxes[other, 0])
            shared *= shared_length(&boxes[row, 1], &object_boxes[other, 1])
            ious[index] = shared = min(shared, areas[row])
            if iou(shared, areas[row], max(least_areas[other], shared), crowd[other]) >= floor:
                pairs.push_back(<uint64_t>other << 32 | index)
            else:
                ious[index] = 0
        sort(pairs.begin(), pairs.end())  # so that an object is drawn or decoded only once
        for place in range(<Py_ssize_t>pairs.size()):
            index = <uint32_t>pairs[place]
            row, other = rows[index], objects[index]
            others.load(other)
            shared, ious[index] = min(ious[index], <double>others.area), 0
            if iou(shared, areas[row], others.area, crowd[other]) >= floor:
                masks.load(row)
                shared = masks.canvas.shared_area(others.canvas)
                ious[index] = iou(shared, masks.area, others.area, crowd[other])


def encode(Source masks, Py_ssize_t start, int64_t[::1] stops):
    """Return the text of the rows from `start` on, end to end; `stops` gets where each ends."""
    cdef vector[uint8_t] text
    cdef Py_ssize_t row, length
    with nogil:
        for row in range(start, start + stops.shape[0]):
            length = masks.stops[row] - masks.starts[row]
            if masks.keeps_rims or masks.is_polygon(row):
                masks.load(row)
                masks.canvas.write(masks.pixels(row), text)
            elif length:
                text.resize(text.size() + length)
                memcpy(&text[text.size() - length], &masks.text[masks.starts[row]], length)
            stops[row - start] = text.size()
    return as_bytes(text)


def compress(const int64_t[::1] runs, const int64_t[::1] offsets, int64_t[::1] stops):
    """Return the text of each list of run lengths, end to end; `stops` gets where each ends."""
    cdef vector[uint8_t] text
    cdef Py_ssize_t row
    with nogil:
        for row in range(stops.shape[0]):
            write_runs(&runs[offsets[row]], offsets[row + 1] - offsets[row], text)
            stops[row] = text.size()
    return as_bytes(text)


def encode_bitmap(const uint8_t[::1] bitmap, Py_ssize_t height, Py_ssize_t width, bint by_column):
    """Return the text of one mask of zeros and ones, which are stored by row or `by_column`."""
    cdef vector[uint8_t] text, blank
    cdef Canvas canvas = Canvas()
    with nogil:
        if by_column:
            canvas.trace_columns(&bitmap[0], height * width)
        else:
            blank.resize(width)
            canvas.trace_rows(&bitmap[0], height, width, blank.data())
        canvas.write(height * width, text)
    return as_bytes(text)
