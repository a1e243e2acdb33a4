# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Walks the ranking of a resample of the images, which is never built. See resampling.py."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector


def repeat_steps(
    const int32_t[::1] copies, const int64_t[::1] class_runs, const int64_t[::1] run_steps,
    const int32_t[::1] run_image, const int64_t[::1] run_alarms, const int64_t[::1] class_alarms,
    const int32_t[::1] alarm_image,
    int64_t[::1] starts, int32_t[::1] step, int64_t[::1] alarms, int64_t[::1] all_alarms,
):
    """List each class's steps, every run once a copy, with the false alarms ranked above each."""
    cdef Py_ssize_t label, run, index, first, free = 0
    cdef int64_t total
    cdef vector[int64_t] above  # of a class's alarms, the copies of the first so many
    with nogil:
        starts[0] = 0
        for label in range(class_runs.shape[0] - 1):
            first = class_alarms[label]
            above.resize(max(<Py_ssize_t>above.size(), class_alarms[label + 1] - first + 1))
            total = 0
            for index in range(first, class_alarms[label + 1]):
                total += copies[alarm_image[index]]
                above[index - first + 1] = total
            all_alarms[label] = total
            for run in range(class_runs[label], class_runs[label + 1]):
                total = above[run_alarms[run] - first]
                for _ in range(copies[run_image[run]]):
                    for index in range(run_steps[run], run_steps[run + 1]):
                        step[free] = index
                        alarms[free] = total
                        free += 1
            starts[label + 1] = free


def trace_steps(
    const int64_t[::1] starts, const int32_t[::1] step, const int64_t[::1] alarms,
    const int64_t[::1] all_alarms, const double[:, ::1] gain, const uint8_t[:, ::1] wrong,
    bint every_hit, int64_t[::1] curve_starts, double[::1] tp, double[::1] fp, double[::1] final_fp,
):
    """Write one curve a class and threshold, each from the point (0, 0).

    Unless `every_hit`, hits with no false positive between them share the last one's point.
    """
    cdef Py_ssize_t label, threshold, index, curve = 0, at = 0
    cdef int64_t mistakes, now, marked, hit
    cdef double found, worth
    cdef const double* gains
    cdef const uint8_t* wrongs
    with nogil:
        for label in range(starts.shape[0] - 1):
            for threshold in range(gain.shape[0]):
                curve_starts[curve] = at
                gains, wrongs = &gain[threshold, 0], &wrong[threshold, 0]
                tp[at] = fp[at] = found = mistakes = marked = 0
                # Without a branch: hits and misses come in no order that a processor could guess.
                for index in range(starts[label], starts[label + 1]):
                    worth = gains[step[index]]
                    hit = worth > 0
                    found += worth
                    mistakes += wrongs[step[index]]
                    now = mistakes + alarms[index]
                    at += hit & ((now != marked) | every_hit)
                    marked = max(marked, now & -hit)
                    tp[at] = found
                    fp[at] = marked
                final_fp[curve] = mistakes + all_alarms[label]
                curve += 1
                at += 1
        curve_starts[curve] = at
