# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Trace the curves of a resample without building its ranking. resampling.py defines the terms."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

cpdef enum:
    SPARE = 4  # places that `step` and `unmatched_above` need beyond their last


def repeat_steps(
    const int32_t[::1] copies, const int64_t[::1] class_runs, const int64_t[::1] run_steps,
    const int32_t[::1] run_image, const int64_t[::1] run_unmatched,
    const int64_t[::1] class_unmatched, const int32_t[::1] unmatched_image,
    int64_t[::1] starts, int32_t[::1] step, int64_t[::1] unmatched_above,
    int64_t[::1] total_unmatched,
):
    """List each class's steps, repeating each run once per copy of its image.

    Also count the unmatched false positives ranked above each step, and those of each class.
    """
    cdef Py_ssize_t label, run, index, first, count, n_steps = 0
    cdef int64_t total
    cdef vector[int64_t] above  # above[n]: the copies of a class's first n unmatched detections
    with nogil:
        starts[0] = 0
        for label in range(class_runs.shape[0] - 1):
            first = class_unmatched[label]
            above.resize(max(<Py_ssize_t>above.size(), class_unmatched[label + 1] - first + 1))
            total = 0
            for index in range(first, class_unmatched[label + 1]):
                total += copies[unmatched_image[index]]
                above[index - first + 1] = total
            total_unmatched[label] = total
            for run in range(class_runs[label], class_runs[label + 1]):
                total = above[run_unmatched[run] - first]
                count = copies[run_image[run]]
                if count <= SPARE and run_steps[run + 1] - run_steps[run] == 1:
                    for index in range(SPARE):  # without a branch on the count, which is random
                        step[n_steps + index] = run_steps[run]
                        unmatched_above[n_steps + index] = total
                    n_steps += count
                    continue
                for _ in range(count):
                    for index in range(run_steps[run], run_steps[run + 1]):
                        step[n_steps] = index
                        unmatched_above[n_steps] = total
                        n_steps += 1
            starts[label + 1] = n_steps


def trace_steps(
    const int64_t[::1] starts, const int32_t[::1] step, const int64_t[::1] unmatched_above,
    const int64_t[::1] total_unmatched, const double[:, ::1] gain, const uint8_t[:, ::1] is_fp,
    bint keep_all, int64_t[::1] curve_starts, double[::1] tp, double[::1] fp, double[::1] final_fp,
):
    """Write one curve per class and threshold, each starting at the point (0, 0).

    Of consecutive true positives, only the last gets a point, unless `keep_all` is set.
    """
    cdef Py_ssize_t label, threshold, index, curve = 0, point = 0
    cdef int64_t step_fp, fp_so_far, point_fp, is_tp
    cdef double tp_so_far, step_gain
    cdef const double* gains
    cdef const uint8_t* fp_flags
    with nogil:
        for label in range(starts.shape[0] - 1):
            for threshold in range(gain.shape[0]):
                curve_starts[curve] = point
                gains, fp_flags = &gain[threshold, 0], &is_fp[threshold, 0]
                tp[point] = fp[point] = tp_so_far = step_fp = point_fp = 0
                # Branch-free, because the processor cannot predict true and false positives.
                for index in range(starts[label], starts[label + 1]):
                    step_gain = gains[step[index]]
                    is_tp = step_gain > 0
                    tp_so_far += step_gain
                    step_fp += fp_flags[step[index]]
                    fp_so_far = step_fp + unmatched_above[index]
                    point += is_tp & ((fp_so_far != point_fp) | keep_all)
                    point_fp = max(point_fp, fp_so_far & -is_tp)
                    tp[point] = tp_so_far
                    fp[point] = point_fp
                final_fp[curve] = step_fp + total_unmatched[label]
                curve += 1
                point += 1
        curve_starts[curve] = point


def grid_precisions(
    const int64_t[::1] starts, const int32_t[::1] step, const int64_t[::1] unmatched_above,
    const uint8_t[:, ::1] is_tp, const uint8_t[:, ::1] is_fp, const double[::1] n_objects,
    const double[::1] recalls, double[:, ::1] ap,
):
    """Write the envelope's mean at evenly spaced `recalls` to ap[threshold, class].

    This is `trace_steps` and the sampling of its curves in one, where every true positive is worth
    1. The n-th then has the same recall at every threshold, and so answers for the same recalls.
    """
    cdef Py_ssize_t label, threshold, index, length, tp, column, reached, size = recalls.shape[0]
    cdef int64_t fp
    cdef double best, total, recall
    cdef vector[int64_t] fp_at  # the false positives above each true positive
    cdef vector[double] answers  # for how many of `recalls` it is the first to reach them
    cdef const uint8_t* tp_flags
    cdef const uint8_t* fp_flags
    with nogil:
        for label in range(starts.shape[0] - 1):
            length, reached = starts[label + 1] - starts[label], 0
            if <Py_ssize_t>fp_at.size() <= length:
                fp_at.resize(length + 1)
                answers.resize(length + 1)
            for tp in range(min(length, <Py_ssize_t>n_objects[label])):
                recall = (tp + 1) / n_objects[label]
                column = max(<Py_ssize_t>(recall * (size - 1)) - 1, 0)
                while column < size and recalls[column] <= recall:
                    column += 1
                answers[tp], reached = column - reached, column
            for threshold in range(is_tp.shape[0]):
                tp_flags, fp_flags = &is_tp[threshold, 0], &is_fp[threshold, 0]
                tp = fp = 0
                for index in range(starts[label], starts[label + 1]):
                    fp += fp_flags[step[index]]
                    fp_at[tp] = fp + unmatched_above[index]
                    tp += tp_flags[step[index]]
                best = total = 0
                for index in range(tp, 0, -1):
                    best = max(best, index / <double>(index + fp_at[index - 1]))
                    total += best * answers[index - 1]
                ap[threshold, label] = total / size
