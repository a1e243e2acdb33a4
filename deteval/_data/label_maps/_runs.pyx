# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Find the runs of equal pixels in arrays and in PNG rows, and count the pixels of two maps."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport abs
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

include "../../_utils/_bits.pxi"

cdef enum:  # PNG's filters, which say from which neighbours a pixel is predicted
    NONE, SUB, UP, AVERAGE, PAETH

cdef enum:
    BLOCK_WORDS = 4  # how many words of 8 bytes are compared at once
    FEW_RUNS = 12  # this many short runs in a row are taken for noise,
    NOISE_PIXELS = 256  # and so are this many pixels after them
    PIECE_PIXELS = 2048  # an array is taken in pieces, and a run ends with its piece

cdef struct Decoder:
    int64_t width
    int64_t* residual_ends  # of the runs in the current row, as it is stored
    int64_t* ends  # of the runs so far. The first stands for a row of zeros above the image.
    uint32_t* values
    Py_ssize_t above  # the first run of the row above
    Py_ssize_t last  # the last run so far

ctypedef pair[int64_t, int64_t] Count  # two labels in one number, and how many pixels have them


cdef inline uint32_t pixel_at(const uint8_t* pixels, int64_t x, int step) noexcept nogil:
    cdef uint32_t pixel = 0
    cdef int byte
    for byte in range(step):
        pixel |= <uint32_t>pixels[x * step + byte] << 8 * byte
    return pixel


cdef inline uint64_t changed_bits(
    const uint8_t* start, Py_ssize_t step, bint is_zero
) noexcept nogil:
    """Compare eight bytes with those that are `step` further on. Zeros need not be read."""
    return eight_bytes(start + step) ^ (0 if is_zero else eight_bytes(start))


cdef inline Py_ssize_t run_end(
    const uint8_t* pixels, Py_ssize_t start, Py_ssize_t n_pixels, Py_ssize_t step,
    const uint8_t* limit, bint is_zero,
) noexcept nogil:
    """Return the first pixel after `start` that differs from it, or else `n_pixels`.

    A pixel has `step` bytes. Memory may be read up to `limit`, which can be past the pixels.
    `is_zero` promises that the pixel `start` is 0.
    """
    cdef Py_ssize_t at = start * step, stop = (n_pixels - 1) * step
    cdef Py_ssize_t last_block = min(stop, limit - pixels - step - 8 * BLOCK_WORDS)
    cdef uint64_t changed
    cdef int word, n_equal
    if not is_zero and at < stop and pixels[at] != pixels[at + step]:
        return start + 1
    while at <= last_block:
        changed = 0
        for word in range(BLOCK_WORDS):
            changed |= changed_bits(pixels + at + 8 * word, step, is_zero)
        if changed:
            # Branches here would be mispredicted once for each run.
            changed = n_equal = 0
            for word in range(BLOCK_WORDS - 1):
                changed |= changed_bits(pixels + at + 8 * word, step, is_zero)
                n_equal += changed == 0
            at += 8 * n_equal
            at += low_zeros(changed_bits(pixels + at, step, is_zero)) >> 3
            return min(at // step + 1, n_pixels)
        at += 8 * BLOCK_WORDS
    while at < stop and pixels[at] == pixels[at + step]:
        at += 1
    return min(at // step + 1, n_pixels)


cdef inline Py_ssize_t find_runs(
    const uint8_t* pixels, Py_ssize_t x, Py_ssize_t stop, Py_ssize_t step, const uint8_t* limit,
    int64_t* ends,
) noexcept nogil:
    """Write where each run ends, from the pixel `x` up to `stop`. Return the number of runs."""
    cdef Py_ssize_t n_runs = 0, noise_end
    cdef uint64_t mask = ~0ULL >> 64 - 8 * min(step, 8)  # of the first pixel in a word
    while x < stop:
        # Most of a PNG's residuals are 0, so they get a faster loop.
        if step <= 4 and not pixel_at(pixels, x, step):
            x = run_end(pixels, x, stop, step, limit, True)
        else:
            x = run_end(pixels, x, stop, step, limit, False)
        ends[n_runs] = x
        n_runs += 1
        # In noise, it is faster to compare every pixel than to mispredict where each run ends.
        if n_runs > FEW_RUNS and x - ends[n_runs - 1 - FEW_RUNS] < 6 * FEW_RUNS and step <= 8:
            noise_end = min(x + NOISE_PIXELS, stop - 1, (limit - pixels - 8) // step)
            while x < noise_end:
                ends[n_runs] = x + 1
                n_runs += changed_bits(pixels + x * step, step, False) & mask != 0
                x += 1
    return n_runs


def array_runs(const uint8_t[::1] pixels, Py_ssize_t step):
    """Return where each run of equal pixels of `step` bytes ends, as the bytes of int64 numbers."""
    cdef Py_ssize_t start = 0, stop, n_runs, n_pixels = pixels.shape[0] // step
    cdef const uint8_t* limit = &pixels[0] + pixels.shape[0]
    cdef int64_t piece[PIECE_PIXELS]
    cdef vector[int64_t] ends
    with nogil:
        while start < n_pixels:
            stop = min(start + PIECE_PIXELS, n_pixels)
            n_runs = find_runs(&pixels[0], start, stop, step, limit, piece)
            ends.insert(ends.end(), &piece[0], &piece[n_runs])
            start = stop
    return (<char*>ends.data())[:8 * ends.size()]


cdef inline uint32_t add_bytes(uint32_t first, uint32_t second) noexcept nogil:
    """Add each of four bytes to its counterpart, with no carry from one to the next."""
    return ((first & 0x7F7F7F7FU) + (second & 0x7F7F7F7FU)) ^ ((first ^ second) & 0x80808080U)


cdef inline uint32_t nearest(int left, int above, int corner) noexcept nogil:
    """Return the one of three bytes that is nearest to left + above - corner."""
    cdef int to_left = abs(above - corner), to_above = abs(left - corner)
    cdef int to_corner = abs(left + above - 2 * corner)
    cdef int other = above if to_above <= to_corner else corner
    return left if to_left <= min(to_above, to_corner) else other


cdef inline uint32_t predict(
    int kind, uint32_t left, uint32_t above, uint32_t corner, int step
) noexcept nogil:
    """Return what a filter predicts for a pixel of `step` bytes, each byte on its own."""
    cdef uint32_t pixel = 0
    cdef int byte, shift
    if kind == PAETH:
        for byte in range(step):
            shift = 8 * byte
            pixel |= nearest(
                <uint8_t>(left >> shift), <uint8_t>(above >> shift), <uint8_t>(corner >> shift)
            ) << shift
        return pixel
    if kind == AVERAGE:
        return (left & above) + ((left ^ above) >> 1 & 0x7F7F7F7FU)
    return above if kind == UP else left if kind == SUB else 0


cdef inline void unfilter(
    Decoder* decoder, int kind, const uint8_t* residuals, int64_t offset, int step
) noexcept nogil:
    """Add the runs of the row that starts at the pixel `offset`.

    A pixel is its residual plus a prediction from its neighbours. If the next pixel comes out the
    same, so do all up to the end of the residual's run or of the run above, and they are skipped.
    """
    cdef int64_t x = 0, width = decoder.width, end, above_end, repeats
    cdef const int64_t* residual_end = decoder.residual_ends
    cdef int64_t* ends = decoder.ends
    cdef uint32_t* values = decoder.values
    cdef Py_ssize_t run_above = decoder.above, last = decoder.last
    cdef uint32_t left = 0, corner = 0, above, residual, value
    while x < width:
        residual = pixel_at(residuals, x, step)
        above, above_end = values[run_above], ends[run_above] - offset + width
        value = add_bytes(residual, predict(kind, left, above, corner, step))
        end = min(residual_end[0], above_end)
        if kind != NONE and kind != UP:
            # Under a run, Paeth predicts the pixel on the left, as Sub does.
            repeats = residual == 0
            if kind == AVERAGE:
                repeats = value == add_bytes(residual, predict(kind, value, above, above, step))
            end = x + 1 + (end - x - 1) * repeats
        last += (value != left) | (x == 0)
        ends[last], values[last] = offset + end, value
        residual_end += residual_end[0] == end
        run_above += above_end == end
        x, left, corner = end, value, above
    decoder.above, decoder.last = decoder.last + 1, last


cdef inline void decode_row(
    Decoder* decoder, const uint8_t* row, const uint8_t* limit, int64_t offset, int step
) noexcept nogil:
    """Add the runs of a stored row, whose first byte names its filter."""
    find_runs(row + 1, 0, decoder.width, step, limit, decoder.residual_ends)
    # Each constant gets a loop of its own from the compiler.
    if row[0] == UP:
        unfilter(decoder, UP, row + 1, offset, step)
    elif row[0] == PAETH:
        unfilter(decoder, PAETH, row + 1, offset, step)
    else:
        unfilter(decoder, row[0], row + 1, offset, step)


def png_runs(const uint8_t[::1] rows, Py_ssize_t width, int step):
    """Return the runs of a PNG image's inflated rows, or None if one has an unknown filter.

    A row has `width` pixels of `step` bytes, which is at most 4. The runs are the bytes of their
    ends, as int64, and of their values, as int32. A pixel's first byte is its value's lowest.
    """
    cdef Py_ssize_t y, row_bytes = 1 + width * step
    cdef vector[int64_t] ends, residual_ends
    cdef vector[uint32_t] values
    cdef const uint8_t* row
    cdef const uint8_t* limit = &rows[0] + rows.shape[0]
    residual_ends.resize(width)
    cdef Decoder decoder = Decoder(width, residual_ends.data(), NULL, NULL, 0, 0)
    with nogil:
        for y in range(rows.shape[0] // row_bytes):
            row = &rows[y * row_bytes]
            if row[0] > PAETH:
                with gil:
                    return None
            if decoder.last + width >= <Py_ssize_t>ends.size():
                ends.resize(decoder.last + width + 1024)
                values.resize(ends.size())
                decoder.ends, decoder.values = ends.data(), values.data()
            if step == 1:
                decode_row(&decoder, row, limit, y * width, 1)
            elif step == 3:
                decode_row(&decoder, row, limit, y * width, 3)
            else:
                decode_row(&decoder, row, limit, y * width, step)
    return (
        (<char*>(ends.data() + 1))[:8 * decoder.last],
        (<char*>(values.data() + 1))[:4 * decoder.last],
    )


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
            i, j = i + (true_ends[i] <= predicted_ends[j]), j + (predicted_ends[j] <= true_ends[i])
            start = end
        for count in table:
            if count.second:
                counts.push_back(count)
        sort(counts.begin(), counts.end())
    pixels = {}
    for count in counts:
        pixels[count.first >> 32, <uint32_t>count.first - offset] = count.second
    return pixels
