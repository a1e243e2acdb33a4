# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""The matcher. One bit of a word stands for one IoU threshold, so all are matched in one pass."""

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libcpp.algorithm cimport sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

cpdef enum:
    IGNORED = 1  # a detection that takes this object is neither right nor wrong
    FALLBACK = 2  # offered only to detections that found no other object
    REUSABLE = 4  # any number of detections may take it


def arrange_pairs(
    const int32_t[::1] ranked, Py_ssize_t n_detections,
    const int32_t[::1] detection, const int32_t[::1] partner, const double[::1] overlap,
    bint last_wins, int32_t[::1] position_out, int32_t[::1] partner_out, double[::1] overlap_out,
):
    """Put pairs, which come grouped by detection, in ranked order, each detection's best first."""
    cdef vector[int32_t] first
    cdef vector[pair[double, int32_t]] candidates
    cdef Py_ssize_t index, position, written = 0, n_pairs = detection.shape[0]
    cdef int32_t row, sign = -1 if last_wins else 1
    with nogil:
        first.resize(n_detections, -1)
        for index in range(n_pairs - 1, -1, -1):
            first[detection[index]] = <int32_t>index
        for position in range(ranked.shape[0]):
            row = ranked[position]
            index = first[row]
            if index < 0:
                continue
            candidates.clear()
            while index < n_pairs and detection[index] == row:
                candidates.push_back(pair[double, int32_t](-overlap[index], sign * partner[index]))
                index += 1
            if candidates.size() > 1:
                sort(candidates.begin(), candidates.end())
            for index in range(<Py_ssize_t>candidates.size()):
                position_out[written] = <int32_t>position
                partner_out[written] = sign * candidates[index].second
                overlap_out[written] = -candidates[index].first
                written += 1


def passing_thresholds(
    const double[::1] overlap, const double[::1] thresholds, uint32_t[::1] passes
):
    """Set bit t of `passes` where the overlap is at least thresholds[t]."""
    cdef Py_ssize_t index, bit
    cdef uint32_t word
    with nogil:
        for index in range(overlap.shape[0]):
            word = 0
            for bit in range(thresholds.shape[0]):
                word |= <uint32_t>(overlap[index] >= thresholds[bit]) << bit
            passes[index] = word


def match_objects(
    const int32_t[::1] position, const int32_t[::1] partner, const uint32_t[::1] passes,
    const uint8_t[::1] role, bint second_choice, uint32_t[::1] matched,
    uint32_t[::1] true_positive,
):
    """Let each detection in turn take an object. Pairs are as `arrange_pairs` leaves them.

    A pair's bit is set in `matched` where the detection took that object, and also in
    `true_positive` where that object counts. Without `second_choice` a detection tries only the
    object that it overlaps most.
    """
    cdef vector[uint32_t] taken
    cdef Py_ssize_t index, start = 0, stop, n_pairs = position.shape[0]
    cdef uint32_t unmatched, won, blocked
    cdef uint8_t object_role, tier
    with nogil:
        taken.resize(role.shape[0])
        while start < n_pairs:
            stop = start
            while stop < n_pairs and position[stop] == position[start]:
                matched[stop] = true_positive[stop] = 0
                stop += 1
            unmatched = <uint32_t>-1
            for tier in range(2):
                for index in range(start, stop):
                    object_role = role[partner[index]]
                    if (object_role & FALLBACK != 0) != tier:
                        continue
                    blocked = taken[partner[index]]
                    won = unmatched & passes[index] & ~(0 if object_role & REUSABLE else blocked)
                    matched[index] = won
                    true_positive[index] = 0 if object_role & IGNORED else won & ~blocked
                    taken[partner[index]] |= won
                    unmatched &= ~won
                    if not second_choice:
                        break
            start = stop


def suppress(
    const int32_t[::1] better, const int32_t[::1] worse, const double[::1] overlap,
    double threshold, uint8_t[::1] kept,
):
    """Clear `kept` for rows that a kept one overlaps by more. Pairs come in order of `better`."""
    cdef Py_ssize_t at
    with nogil:
        for at in range(better.shape[0]):
            if overlap[at] > threshold and kept[better[at]]:
                kept[worse[at]] = 0
