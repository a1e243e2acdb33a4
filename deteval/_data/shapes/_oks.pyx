# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""The distances that OKS is made of. NumPy takes their exponentials, as it does for pycocotools.

An object's keypoints that count are its labelled ones. If it has none, all count, and each stands
anywhere in the object's box widened by its size all round.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t


cdef inline void region(
    const double* point, const double* box, bint blank, int axis, double* low, double* high
) noexcept nogil:
    low[0] = box[axis] - box[2 + axis] if blank else point[axis]
    high[0] = box[axis] + box[2 + axis] * 2 if blank else point[axis]


def extents(const double[:, :, ::1] points, double[:, ::1] out):
    """The box (xywh) round each row's points, of which there are some. It shows any NaN."""
    cdef Py_ssize_t row, index
    cdef int axis
    cdef double least, most, at, poison
    with nogil:
        for row in range(points.shape[0]):
            for axis in range(2):
                least, most, poison = INFINITY, -INFINITY, 0
                for index in range(points.shape[1]):
                    at = points[row, index, axis]
                    least, most = min(least, at), max(most, at)
                    if at != at:
                        poison = at
                out[row, axis], out[row, 2 + axis] = least, most - least + poison


def reach_boxes(
    const double[:, :, ::1] points, const int64_t[::1] n_labelled, const double[:, ::1] boxes,
    const double[::1] areas, const double[::1] variances, double most_error, double[:, ::1] out,
):
    """For each object, a box (xywh) outside which every point's error is above `most_error`."""
    cdef Py_ssize_t row, index
    cdef int axis
    cdef double low, high, least, most, reach
    cdef bint blank
    with nogil:
        for row in range(points.shape[0]):
            blank = n_labelled[row] == 0
            for axis in range(2):
                least, most = INFINITY, -INFINITY
                for index in range(points.shape[1]):
                    if blank or points[row, index, 2] > 0:
                        region(&points[row, index, 0], &boxes[row, 0], blank, axis, &low, &high)
                        reach = sqrt(2 * most_error * variances[index] * fabs(areas[row])) + 1
                        least, most = min(least, low - reach), max(most, high + reach)
                out[row, axis], out[row, 2 + axis] = least, most - least


cdef inline double squared_gap(
    const double* point, const double* box, bint blank, const double* found
) noexcept nogil:
    cdef double low, high, gap, square = 0
    cdef int axis
    for axis in range(2):
        region(point, box, blank, axis, &low, &high)
        gap = found[axis] - min(max(found[axis], low), high)
        square += gap * gap
    return square


def upper_bounds(
    const double[:, :, ::1] points, const int64_t[::1] n_labelled, const double[:, ::1] boxes,
    const double[::1] areas, const double[::1] variances, const int32_t[::1] rows,
    const double[:, :, ::1] found, const int32_t[::1] found_rows, double[::1] out,
):
    """For each pair, at least the sum of exp(-error), since exp(e) >= 1 + e + e * e / 2."""
    cdef Py_ssize_t pair, row, index
    cdef double error, total
    cdef bint blank
    with nogil:
        for pair in range(rows.shape[0]):
            row, total = rows[pair], 0
            blank = n_labelled[row] == 0
            for index in range(points.shape[1]):
                if blank or points[row, index, 2] > 0:
                    error = squared_gap(
                        &points[row, index, 0], &boxes[row, 0], blank,
                        &found[found_rows[pair], index, 0],
                    ) / (2 * variances[index] * areas[row])
                    total += 1 / (1 + error * (1 + error / 2))
            out[pair] = total if areas[row] > 0 else INFINITY


def exponents(
    const double[:, :, ::1] points, const int64_t[::1] n_labelled, const double[:, ::1] boxes,
    const double[::1] areas, const double[::1] variances, const int32_t[::1] rows,
    const double[:, :, ::1] found, const int32_t[::1] found_rows, double[::1] out,
):
    """Minus the error of each keypoint that counts, pair after pair. `out` has one spare place."""
    cdef Py_ssize_t pair, row, index, written = 0
    cdef double square
    cdef bint blank
    with nogil:
        for pair in range(rows.shape[0]):
            row = rows[pair]
            blank = n_labelled[row] == 0
            for index in range(points.shape[1]):
                square = squared_gap(
                    &points[row, index, 0], &boxes[row, 0], blank,
                    &found[found_rows[pair], index, 0],
                )
                out[written] = square / variances[index] / areas[row] / -2
                written += blank | (points[row, index, 2] > 0)
