# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Counting sort by group, and a radix sort by score within each group."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

cdef enum:
    MAX_BUCKETS = 2048
    FEW = 20  # this many items are left to insertion

cdef struct Item:
    uint64_t key
    uint64_t tie  # image in the high half, row in the low half


def group_rows(const int32_t[::1] group, int64_t[::1] starts, int32_t[::1] rows):
    """Fill `rows` with the row numbers in a stable order by group. `starts` comes in as zeros."""
    cdef Py_ssize_t row, index
    cdef vector[int64_t] free = vector[int64_t](starts.shape[0])
    with nogil:
        for row in range(group.shape[0]):
            starts[group[row] + 1] += 1
        for index in range(1, starts.shape[0]):
            starts[index] += starts[index - 1]
            free[index] = starts[index]
        for row in range(group.shape[0]):
            rows[free[group[row]]] = <int32_t>row
            free[group[row]] += 1


cdef inline uint64_t descending_key(double score) noexcept nogil:
    cdef uint64_t bits = 0
    if score != 0:  # minus zero ties with zero
        memcpy(&bits, &score, 8)
    return bits if bits >> 63 else ~bits & (<uint64_t>-1 >> 1)


cdef inline void insertion_sort(Item* items, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index, hole
    cdef Item item
    for index in range(1, count):
        item = items[index]
        hole = index
        while hole and (
            items[hole - 1].key > item.key
            or (items[hole - 1].key == item.key and items[hole - 1].tie > item.tie)
        ):
            items[hole] = items[hole - 1]
            hole -= 1
        items[hole] = item


cdef void spread(Item* items, Item* spare, Py_ssize_t count) noexcept nogil:
    """Order items by the leading bits of their keys, until each is within FEW of its place.

    Every level narrows the range of keys by at least five bits, which bounds the recursion.
    """
    cdef uint32_t ends[MAX_BUCKETS + 1]
    cdef uint64_t low = items[0].key, high = low, shared
    cdef Py_ssize_t index, bucket, start = 0, n_buckets = min(2 * count, <Py_ssize_t>MAX_BUCKETS)
    cdef int shift = 0
    for index in range(count):
        low = min(low, items[index].key)
        high = max(high, items[index].key)
    if low == high:
        shared = low
        for index in range(count):
            items[index].key = items[index].tie  # no two ties are equal
        spread(items, spare, count)
        for index in range(count):
            items[index].key = shared
        return
    while (high - low) >> shift >= <uint64_t>n_buckets:
        shift += 1
    memset(ends, 0, (n_buckets + 1) * sizeof(uint32_t))
    for index in range(count):
        ends[((items[index].key - low) >> shift) + 1] += 1
    for bucket in range(n_buckets):
        ends[bucket + 1] += ends[bucket]
    for index in range(count):
        bucket = (items[index].key - low) >> shift
        spare[ends[bucket]] = items[index]
        ends[bucket] += 1
    memcpy(items, spare, count * sizeof(Item))
    for bucket in range(n_buckets):
        if ends[bucket] - start > FEW:
            spread(items + start, spare, ends[bucket] - start)
        start = ends[bucket]


def sort_groups(
    const double[::1] scores, const int32_t[::1] image, Py_ssize_t n_images,
    const int64_t[::1] starts, int32_t[::1] rows, int32_t[::1] rank_in_image,
    uint64_t[:, ::1] scratch,
):
    """Sort each group's `rows` in place, and number them within their image.

    `scratch` has two rows, each with room for twice the largest group.
    """
    cdef Py_ssize_t group, index, start, count
    cdef int32_t row
    cdef Item* items = <Item*>&scratch[0, 0]
    cdef Item* spare = <Item*>&scratch[1, 0]
    cdef vector[int32_t] seen
    with nogil:
        seen.resize(n_images)
        for group in range(starts.shape[0] - 1):
            start = starts[group]
            count = starts[group + 1] - start
            for index in range(count):
                row = rows[start + index]
                items[index].key = descending_key(scores[row])
                items[index].tie = <uint64_t>image[row] << 32 | <uint64_t>row
            if count > FEW:
                spread(items, spare, count)
            insertion_sort(items, count)
            for index in range(count):
                rows[start + index] = <int32_t>items[index].tie
                rank_in_image[start + index] = seen[items[index].tie >> 32]
                seen[items[index].tie >> 32] += 1
            for index in range(count):
                seen[items[index].tie >> 32] = 0
