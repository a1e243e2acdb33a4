# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Turn ranked matches into precision-recall points, and compute and sample their envelope."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t


def count_true_positives(
    const int64_t[::1] pair_starts, const uint32_t[::1] true_positive, int64_t[:, :] counts
):
    """Add up true positives into counts[class, threshold]."""
    cdef Py_ssize_t label, index, bit
    cdef uint32_t word
    with nogil:
        for label in range(counts.shape[0]):
            for index in range(pair_starts[label], pair_starts[label + 1]):
                word = true_positive[index]
                if word:
                    for bit in range(counts.shape[1]):
                        counts[label, bit] += word >> bit & 1


def trace_points(
    const int64_t[::1] class_starts, const uint8_t[::1] ignore_if_unmatched,
    const int64_t[::1] pair_starts, const int32_t[::1] position,
    const uint32_t[::1] matched, const uint32_t[::1] true_positive, const double[::1] credit,
    const int64_t[:, :] curve_starts, double[::1] tp, double[::1] fp,
    int32_t[::1] point_position, double[:, :] final_fp,
):
    """Write the cumulative TP and FP of each true positive, for each class and threshold.

    An unmatched detection is a false positive unless `ignore_if_unmatched` is set for it. A true
    positive adds its pair's `credit` to TP, or 1 if `credit` is None.
    """
    cdef Py_ssize_t label, index, bit, cursor, n_bits = curve_starts.shape[1]
    cdef bint credited = credit is not None
    cdef int64_t next_point[32]
    cdef double tp_so_far[32]
    cdef int64_t n_matched[32]  # those of `candidate_fp` that matched an object
    cdef int64_t candidate_fp  # detections so far that are false positives unless matched
    cdef double gain
    cdef uint32_t word
    with nogil:
        for label in range(curve_starts.shape[0]):
            for bit in range(n_bits):
                next_point[bit] = curve_starts[label, bit]
                tp_so_far[bit] = 0
                n_matched[bit] = 0
            candidate_fp = 0
            cursor = class_starts[label]
            for index in range(pair_starts[label], pair_starts[label + 1]):
                word = matched[index]
                if not word:
                    continue
                candidate_fp += count_not_ignored(ignore_if_unmatched, cursor, position[index] + 1)
                cursor = position[index] + 1
                if not ignore_if_unmatched[cursor - 1]:
                    for bit in range(n_bits):
                        n_matched[bit] += word >> bit & 1
                gain = credit[index] if credited else 1
                word = true_positive[index]
                bit = 0
                while word:
                    if word & 1:
                        tp_so_far[bit] += gain
                        tp[next_point[bit]] = tp_so_far[bit]
                        fp[next_point[bit]] = candidate_fp - n_matched[bit]
                        point_position[next_point[bit]] = position[index]
                        next_point[bit] += 1
                    word >>= 1
                    bit += 1
            candidate_fp += count_not_ignored(ignore_if_unmatched, cursor, class_starts[label + 1])
            for bit in range(n_bits):
                final_fp[label, bit] = candidate_fp - n_matched[bit]


cdef inline Py_ssize_t count_not_ignored(
    const uint8_t[::1] ignore_if_unmatched, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t index, count = 0
    for index in range(start, stop):
        count += 1 - ignore_if_unmatched[index]
    return count


def raise_to_envelope(const int64_t[::1] starts, double[::1] precision):
    """Replace each precision, in place, by the maximum from that point to the end of its curve."""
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
    """Write the value at the first point that reaches each ascending recall, or 0 if none does."""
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
