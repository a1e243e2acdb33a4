# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Walks ranked matches into precision-recall points, and reads the envelope of such points."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t


def count_hits(const int64_t[::1] pair_starts, const uint32_t[::1] hit, int64_t[:, :] counts):
    """Add up true positives into counts[class, threshold]."""
    cdef Py_ssize_t label, index, bit
    cdef uint32_t word
    with nogil:
        for label in range(counts.shape[0]):
            for index in range(pair_starts[label], pair_starts[label + 1]):
                word = hit[index]
                if word:
                    for bit in range(counts.shape[1]):
                        counts[label, bit] += word >> bit & 1


def trace_points(
    const int64_t[::1] class_starts, const uint8_t[::1] excused,
    const int64_t[::1] pair_starts, const int32_t[::1] position,
    const uint32_t[::1] claimed, const uint32_t[::1] hit, const double[::1] credit,
    const int64_t[:, :] curve_starts, double[::1] tp, double[::1] fp, int32_t[::1] where,
    double[:, :] final_fp,
):
    """Write the running TP and FP at each true positive, one curve a class and threshold.

    An unclaimed detection is a false positive unless `excused`. A true positive is worth its
    pair's `credit`, or 1 if that is None.
    """
    cdef Py_ssize_t label, index, bit, at, n_bits = curve_starts.shape[1]
    cdef bint credited = credit is not None
    cdef int64_t free[32]
    cdef double found[32]
    cdef int64_t spared[32]  # of `blamed`, what claimed an object after all
    cdef int64_t blamed
    cdef double gain
    cdef uint32_t word
    with nogil:
        for label in range(curve_starts.shape[0]):
            for bit in range(n_bits):
                free[bit] = curve_starts[label, bit]
                found[bit] = 0
                spared[bit] = 0
            blamed = 0
            at = class_starts[label]
            for index in range(pair_starts[label], pair_starts[label + 1]):
                word = claimed[index]
                if not word:
                    continue
                blamed += blame(excused, at, position[index] + 1)
                at = position[index] + 1
                if not excused[at - 1]:
                    for bit in range(n_bits):
                        spared[bit] += word >> bit & 1
                gain = credit[index] if credited else 1
                word = hit[index]
                bit = 0
                while word:
                    if word & 1:
                        found[bit] += gain
                        tp[free[bit]] = found[bit]
                        fp[free[bit]] = blamed - spared[bit]
                        where[free[bit]] = position[index]
                        free[bit] += 1
                    word >>= 1
                    bit += 1
            blamed += blame(excused, at, class_starts[label + 1])
            for bit in range(n_bits):
                final_fp[label, bit] = blamed - spared[bit]


cdef inline Py_ssize_t blame(
    const uint8_t[::1] excused, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t at, count = 0
    for at in range(start, stop):
        count += 1 - excused[at]
    return count


def raise_to_envelope(const int64_t[::1] starts, double[::1] precision):
    """In place, make each curve's precision the highest at that point or any later one."""
    cdef Py_ssize_t curve, index
    cdef double best
    with nogil:
        for curve in range(starts.shape[0] - 1):
            best = 0
            for index in range(starts[curve + 1] - 1, starts[curve] - 1, -1):
                if precision[index] > best:
                    best = precision[index]
                precision[index] = best


def sample_at_recalls(
    const int64_t[::1] starts, const double[::1] tp, const double[::1] n_objects,
    const double[::1] values, const double[::1] recalls, double[:, ::1] samples,
):
    """For each curve and ascending recall, the value at the first point that reaches it, or 0."""
    cdef Py_ssize_t curve, index, stop, column, n_recalls = recalls.shape[0]
    cdef double reached
    with nogil:
        for curve in range(starts.shape[0] - 1):
            column = 0
            stop = starts[curve + 1]
            for index in range(starts[curve], stop):
                reached = tp[index] / n_objects[curve]
                while column < n_recalls and recalls[column] <= reached:
                    samples[curve, column] = values[index]
                    column += 1
            while column < n_recalls:
                samples[curve, column] = 0
                column += 1
