# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Find the runs of equal pixels in arrays and in PNG rows, and count the pixels of two maps."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport abs
from libc.string cimport memcpy
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

cdef enum:  # PNG's filters, which say what each byte of a row is predicted from
    NONE, SUB, UP, AVERAGE, PAETH

cdef enum:
    MARGIN = 4  # the zero bytes before a row: as many as the widest pixel has

ctypedef pair[int64_t, int64_t] Count  # two labels in one number, and how many pixels have them


cdef inline uint64_t word(const uint8_t* start) noexcept nogil:
    cdef uint64_t value
    memcpy(&value, start, 8)
    return value


cdef inline Py_ssize_t first_difference(
    const uint8_t* first, const uint8_t* second, Py_ssize_t at, Py_ssize_t stop
) noexcept nogil:
    """Return the first position from `at` at which the bytes differ, or else `stop`."""
    while at + 32 <= stop and not (
        word(first + at) ^ word(second + at)
        | word(first + at + 8) ^ word(second + at + 8)
        | word(first + at + 16) ^ word(second + at + 16)
        | word(first + at + 24) ^ word(second + at + 24)
    ):
        at += 32
    while at + 8 <= stop and word(first + at) == word(second + at):
        at += 8
    while at < stop and first[at] == second[at]:
        at += 1
    return at


cdef inline Py_ssize_t run_end(
    const uint8_t* pixels, Py_ssize_t start, Py_ssize_t n_pixels, uint32_t pixel_bytes
) noexcept nogil:
    """Return the first pixel after `start` that differs from it, or else `n_pixels`."""
    cdef Py_ssize_t at = start * pixel_bytes, stop = (n_pixels - 1) * pixel_bytes
    if at == stop or pixels[at] != pixels[at + pixel_bytes]:  # the usual case in a noisy map
        return start + 1
    return first_difference(pixels, pixels + pixel_bytes, at, stop) // pixel_bytes + 1


def array_runs(const uint8_t[::1] pixels, uint32_t pixel_bytes):
    """Return where each run of equal pixels ends, as the bytes of int64 numbers."""
    cdef Py_ssize_t end = 0, n_pixels = pixels.shape[0] // pixel_bytes
    cdef vector[int64_t] ends
    with nogil:
        while end < n_pixels:
            end = run_end(&pixels[0], end, n_pixels, pixel_bytes)
            ends.push_back(end)
    return (<char*>ends.data())[:8 * ends.size()]


cdef inline int paeth(int left, int above, int corner) noexcept nogil:
    """Return the neighbour that is nearest to left + above - corner."""
    cdef int to_left = abs(above - corner), to_above = abs(left - corner)
    cdef int to_corner = abs(left + above - 2 * corner)
    cdef int other = above if to_above <= to_corner else corner
    return left if to_left <= min(to_above, to_corner) else other


cdef inline void unfilter_sub(
    const uint8_t* residuals, const uint8_t* zeros, uint8_t* row, Py_ssize_t size, int step
) noexcept nogil:
    """Add to each byte that of the pixel on its left. Zeros repeat that pixel."""
    cdef Py_ssize_t at = 0, start, stop, count
    while at < size:
        if at + 8 <= size and not word(residuals + at):
            start, stop = at - step, first_difference(residuals, zeros, at, size)
            while at < stop:  # each copy doubles what there is to copy from
                count = min(at - start, stop - at)
                memcpy(row + at, row + start, count)
                at += count
        else:
            row[at] = residuals[at] + row[at - step]
            at += 1


cdef inline void unfilter_paeth(
    const uint8_t* residuals, const uint8_t* zeros, const uint8_t* above, uint8_t* row,
    Py_ssize_t size, int step,
) noexcept nogil:
    """Add to each byte that of its nearest neighbour.

    Once a pixel equals the one above it, the prediction for the next is the pixel above that. So
    zeros go on copying the row above.
    """
    cdef Py_ssize_t at = 0, n_equal = step
    memcpy(row, above, size)
    while at < size:
        if at + 8 <= size and (n_equal >= step) & (word(residuals + at) == 0):
            at = first_difference(residuals, zeros, at, size)
        else:
            row[at] = residuals[at] + paeth(row[at - step], above[at], above[at - step])
            n_equal = n_equal + 1 if row[at] == above[at] else 0
            at += 1


cdef inline void unfilter(
    int kind, const uint8_t* residuals, const uint8_t* zeros, const uint8_t* above, uint8_t* row,
    Py_ssize_t size, int step,
) noexcept nogil:
    """Restore a row of `size` bytes, in which a byte's left neighbour is `step` bytes back."""
    cdef Py_ssize_t at
    if kind == NONE:
        memcpy(row, residuals, size)
    elif kind == SUB:
        unfilter_sub(residuals, zeros, row, size, step)
    elif kind == UP:
        for at in range(size):
            row[at] = residuals[at] + above[at]
    elif kind == AVERAGE:
        for at in range(size):
            row[at] = residuals[at] + (row[at - step] + above[at] >> 1)
    else:
        unfilter_paeth(residuals, zeros, above, row, size, step)


cdef inline void unpack(
    const uint8_t* row, uint8_t* pixels, Py_ssize_t width, int depth
) noexcept nogil:
    """Give a byte to each pixel of 1, 2 or 4 bits. The first has a byte's highest bits."""
    cdef Py_ssize_t x
    for x in range(width):
        pixels[x] = row[x * depth >> 3] >> (8 - depth - (x * depth & 7)) & (1 << depth) - 1


cdef inline int32_t pixel_value(const uint8_t* pixel, int depth, int channels) noexcept nogil:
    if depth == 16:
        return pixel[0] << 8 | pixel[1]
    return pixel[0] if channels < 3 else pixel[0] | pixel[1] << 8 | pixel[2] << 16


def png_runs(const uint8_t[::1] rows, Py_ssize_t width, int depth, int channels):
    """Return the runs of a PNG image's inflated rows, or None if one has an unknown filter.

    The runs are the bytes of their ends, as int64, and of their values, as int32. A value is a grey
    level, an index, or R + 256 G + 65536 B. Only one channel may have other than 8 bits.
    """
    cdef Py_ssize_t size = (width * depth * channels + 7) // 8, y, x, end
    cdef int step = max(depth * channels // 8, 1)
    cdef vector[uint8_t] buffers = vector[uint8_t](3 * (MARGIN + size) + width)
    cdef uint8_t* zeros = &buffers[MARGIN]
    cdef uint8_t* above = zeros + size + MARGIN
    cdef uint8_t* row = above + size + MARGIN
    cdef uint8_t* unpacked = row + size
    cdef const uint8_t* line
    cdef const uint8_t* pixels
    cdef vector[int64_t] ends
    cdef vector[int32_t] values
    with nogil:
        for y in range(rows.shape[0] // (1 + size)):
            line = &rows[y * (1 + size)]
            if line[0] > PAETH:
                with gil:
                    return None
            unfilter(line[0], line + 1, zeros, above, row, size, step)
            pixels = row
            if depth < 8:
                unpack(row, unpacked, width, depth)
                pixels = unpacked
            x = 0
            while x < width:
                end = run_end(pixels, x, width, step)
                ends.push_back(y * width + end)
                values.push_back(pixel_value(pixels + x * step, depth, channels))
                x = end
            above, row = row, above
    return (<char*>ends.data())[:8 * ends.size()], (<char*>values.data())[:4 * values.size()]


cdef inline Count* slot(vector[Count]& table, int64_t key) noexcept nogil:
    """Return the entry of a hash table that has this key, or else the empty one that it gets."""
    cdef size_t mask = table.size() - 1
    cdef size_t at = <uint64_t>key * 0x9E3779B97F4A7C15ULL >> 32 & mask
    while table[at].first != key and table[at].second:
        at = at + 1 & mask
    return &table[at]


cdef int grow(vector[Count]& table) except -1 nogil:
    cdef vector[Count] larger
    cdef size_t at
    larger.resize(4 * table.size())
    for at in range(table.size()):
        if table[at].second:
            slot(larger, table[at].first)[0] = table[at]
    table.swap(larger)
    return 0


def count_pairs(
    const int64_t[::1] true_ends, const int32_t[::1] true_values,
    const int64_t[::1] predicted_ends, const int32_t[::1] predicted_values,
):
    """Return the number of pixels by true and predicted value, in ascending order of the two."""
    cdef Py_ssize_t i = 0, j = 0
    cdef int64_t start = 0, end, key, offset = 1LL << 31  # which puts negative labels first
    cdef size_t n_pairs = 0
    cdef vector[Count] table = vector[Count](512), counts
    cdef Count* entry
    cdef Count count
    with nogil:
        while i < true_ends.shape[0] and j < predicted_ends.shape[0]:
            end = min(true_ends[i], predicted_ends[j])
            key = true_values[i] * (2 * offset) + (predicted_values[j] + offset)
            entry = slot(table, key)
            n_pairs += not entry.second
            entry.first = key
            entry.second += end - start
            if 4 * n_pairs > table.size():
                grow(table)
            i += true_ends[i] == end
            j += predicted_ends[j] == end
            start = end
        for count in table:
            if count.second:
                counts.push_back(count)
        sort(counts.begin(), counts.end())
    pixels = {}
    for count in counts:
        pixels[count.first >> 32, <uint32_t>count.first - offset] = count.second
    return pixels
