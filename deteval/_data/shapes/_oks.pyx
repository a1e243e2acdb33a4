# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""The distances that OKS is made of. NumPy takes their exponentials, as it does for pycocotools.

An object's keypoints that count are its labelled ones. If it has none, all count, and each stands
anywhere in the object's box widened by its size all round.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector


cdef inline void region(
    const double* point, const double* box, bint blank, int axis, double* low, double* high
) noexcept nogil:
    low[0] = box[axis] - box[2 + axis] if blank else point[axis]
    high[0] = box[axis] + box[2 + axis] * 2 if blank else point[axis]


def survey(const double[:, :, ::1] points, double[:, ::1] extents, int64_t[::1] n_labelled):
    """For each row, which has some points: the box (xywh) round them, and how many are labelled.

    The box shows any NaN or infinity.
    """
    cdef Py_ssize_t row, _index, count, width = points.shape[2]
    cdef int axis
    cdef const double* point
    cdef double least[2]
    cdef double most[2]
    cdef double poison[2]
    with nogil:
        for row in range(points.shape[0]):
            point, count = &points[row, 0, 0], 0
            for axis in range(2):
                least[axis], most[axis], poison[axis] = INFINITY, -INFINITY, 0
            for _index in range(points.shape[1]):
                for axis in range(2):
                    least[axis] = min(least[axis], point[axis])
                    most[axis] = max(most[axis], point[axis])
                    poison[axis] += point[axis] * 0
                count += point[width - 1] > 0
                point += width
            for axis in range(2):
                extents[row, axis] = least[axis]
                extents[row, 2 + axis] = most[axis] - least[axis] + poison[axis]
            n_labelled[row] = count


def reach_boxes(
    const double[:, :, ::1] points, const int64_t[::1] n_labelled, const double[:, ::1] boxes,
    const double[::1] areas, const double[::1] variances, double most_error, double[:, ::1] out,
):
    """For each object, a box (xywh) outside which every point's error is above `most_error`."""
    cdef Py_ssize_t row, index
    cdef int axis
    cdef double low, high, scale, reach, widest = 0
    cdef double least[2]
    cdef double most[2]
    cdef vector[double] deviations
    cdef double penalties[2]  # by whether a point is labelled, which spares a branch
    penalties[0], penalties[1] = INFINITY, 0
    with nogil:
        for index in range(variances.shape[0]):
            deviations.push_back(sqrt(variances[index]))
            widest = max(widest, deviations[index])
        for row in range(points.shape[0]):
            scale = sqrt(2 * most_error * fabs(areas[row]))
            if n_labelled[row]:
                least[0] = least[1] = INFINITY
                most[0] = most[1] = -INFINITY
                for index in range(points.shape[1]):
                    reach = scale * deviations[index] + 1 - penalties[points[row, index, 2] > 0]
                    for axis in range(2):
                        least[axis] = min(least[axis], points[row, index, axis] - reach)
                        most[axis] = max(most[axis], points[row, index, axis] + reach)
            else:
                for axis in range(2):
                    region(NULL, &boxes[row, 0], True, axis, &low, &high)
                    least[axis], most[axis] = low - scale * widest - 1, high + scale * widest + 1
            for axis in range(2):
                out[row, axis], out[row, 2 + axis] = least[axis], most[axis] - least[axis]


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


cdef inline double chords(double error) noexcept nogil:
    """Join the values of exp(-error) at 0, 1 and 3 by lines, which are rounded upwards."""
    return max(1 - 0.632 * error, 0.528 - 0.159 * error, 0.05)


def upper_bounds(
    const double[:, :, ::1] points, const int64_t[::1] n_labelled, const double[:, ::1] boxes,
    const double[::1] areas, const double[::1] variances, const int32_t[::1] rows,
    const double[:, :, ::1] found, const int32_t[::1] found_rows, double[::1] out,
):
    """For each pair, at least the sum of exp(-error), which is convex and so under its chords."""
    cdef Py_ssize_t pair, row, index, width = found.shape[2]
    cdef const double* point
    cdef const double* other
    cdef double across, down, error, total, scale
    cdef vector[double] weights
    with nogil:
        for index in range(variances.shape[0]):
            weights.push_back(0.5 / variances[index])
        for pair in range(rows.shape[0]):
            row, total = rows[pair], 0
            point, other = &points[row, 0, 0], &found[found_rows[pair], 0, 0]
            scale = 1 / areas[row]
            if n_labelled[row]:
                for index in range(points.shape[1]):
                    across = other[width * index] - point[3 * index]
                    down = other[width * index + 1] - point[3 * index + 1]
                    error = (across * across + down * down) * weights[index] * scale
                    total += (point[3 * index + 2] > 0) * chords(error)
            else:
                for index in range(points.shape[1]):
                    error = squared_gap(point, &boxes[row, 0], True, other + width * index)
                    total += chords(error * weights[index] * scale)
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
