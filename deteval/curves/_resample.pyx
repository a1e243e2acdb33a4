# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Trace the curves of a resample without building its ranking. resampling.py defines the terms."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector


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
    cdef Py_ssize_t label, run, index, first, n_steps = 0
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
                for _ in range(copies[run_image[run]]):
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
