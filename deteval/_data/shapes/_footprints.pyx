# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""The area that two turned rectangles share."""

from libc.math cimport cos, fabs, sin
from libc.stdint cimport int32_t

cdef enum:
    MAX_CORNERS = 64  # four cuts give at most 8; rounding could at worst double them each time


cdef int cut(const double* ring, int count, int axis, double sign, double limit, double* kept
             ) noexcept nogil:
    """Keep the part of a convex ring in which sign * coordinate <= limit."""
    cdef int index, n_kept = 0
    cdef const double* before = ring + 2 * (count - 1)
    cdef const double* here
    cdef double was_out, is_out, share
    for index in range(count):
        here = ring + 2 * index
        was_out, is_out = sign * before[axis] - limit, sign * here[axis] - limit
        if (was_out > 0) != (is_out > 0):
            share = was_out / (was_out - is_out)
            kept[2 * n_kept + axis] = sign * limit
            kept[2 * n_kept + 1 - axis] = (
                before[1 - axis] + share * (here[1 - axis] - before[1 - axis])
            )
            n_kept += 1
        if not is_out > 0:
            kept[2 * n_kept], kept[2 * n_kept + 1] = here[0], here[1]
            n_kept += 1
        before = here
    return n_kept


cdef double shared_area(const double* one, const double* other) noexcept nogil:
    """`one` is taken into the frame of `other`, whose sides are then parallel to the axes."""
    cdef double ring[2 * MAX_CORNERS]
    cdef double spare[2 * MAX_CORNERS]
    cdef double right = one[0] - other[0], up = one[1] - other[1]
    cdef double x = right * cos(other[6]) + up * sin(other[6])
    cdef double y = up * cos(other[6]) - right * sin(other[6])
    cdef double cosine = cos(one[6] - other[6]), sine = sin(one[6] - other[6])
    cdef double along, across, twice = 0
    cdef int index, following, axis, count = 4
    for index in range(4):
        along = one[3] / (2 if index < 2 else -2)
        across = one[4] / (2 if index in (1, 2) else -2)
        ring[2 * index] = x + along * cosine - across * sine
        ring[2 * index + 1] = y + along * sine + across * cosine
    for axis in range(2):
        count = cut(ring, count, axis, 1, other[3 + axis] / 2, spare)
        count = cut(spare, count, axis, -1, other[3 + axis] / 2, ring)
    for index in range(count):
        following = (index + 1) % count
        twice += ring[2 * index] * ring[2 * following + 1]
        twice -= ring[2 * following] * ring[2 * index + 1]
    return fabs(twice) / 2


def shared_areas(
    const double[:, ::1] boxes, const int32_t[::1] rows,
    const double[:, ::1] others, const int32_t[::1] other_rows, double[::1] out,
):
    """For pairs of 3-D boxes, the area that they share as seen from above."""
    cdef Py_ssize_t pair
    with nogil:
        for pair in range(rows.shape[0]):
            out[pair] = shared_area(&boxes[rows[pair], 0], &others[other_rows[pair], 0])
