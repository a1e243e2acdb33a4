# COCO's compressed text: reading, measuring and writing it.
#
# A run is written in groups of five bits, and from the fourth on as its difference from the run two
# places earlier. A column of a mask is much like the one before, so most runs take one byte.

cdef enum:
    LONGEST_NUMBER = 13  # groups of five bits in 64
    LANE_HEIGHT = 6000  # five times this fits a signed number of 16 bits, with some to spare

# A word of 64 bits can hold four numbers, each in a lane of 16 bits. Multiplying a number by ONES
# copies it to every lane, and multiplying a word by ONES gives the running totals of its lanes.
cdef extern from *:
    const uint64_t ONES "UINT64_C(0x0001000100010001)"
    const uint64_t SIGNS "UINT64_C(0x8000800080008000)"

cdef extern from *:
    bint likely(bint) nogil  # a hint for the compiler, which Cython defines


cdef struct Reader:
    const uint8_t* p
    const uint8_t* stop
    const uint8_t* short_stop  # before this, two bytes may be read as two differences
    int64_t gap  # the latest run of background
    int64_t length  # and the run of foreground after it
    int64_t n_long  # the pairs that were read number by number


cdef struct Measures:
    int64_t area, left, top, right, bottom


cdef inline Reader reader_of(const uint8_t* text, Py_ssize_t length) noexcept nogil:
    return Reader(text, text + length, text, 0, 0, 0)


cdef inline int64_t read_number(Reader* reader) noexcept nogil:
    """Read one signed number. A malformed one is so low that no run can make up for it."""
    cdef int64_t value = 0, shift = 0
    cdef uint8_t group
    while reader.p < reader.stop and shift < 40:
        group = reader.p[0] - 48
        reader.p += 1
        if group < 32:
            return value + ((group ^ 16) - 16) * (<int64_t>1 << shift)
        if group >= 64:
            break
        value += <int64_t>(group - 32) << shift
        shift += 5
    return -(<int64_t>1 << 60)


cdef inline bint read_runs(Reader* reader) noexcept nogil:
    """Read a gap and the length after it, which is 0 if the text ends. False after the end."""
    cdef uint32_t first, second
    if likely(reader.p < reader.short_stop):
        first, second = reader.p[0], reader.p[1]
        if likely(((first - 48) | (second - 48)) < 32):
            reader.gap += <int64_t>(first & 31) - 16
            reader.length += <int64_t>(second & 31) - 16
            reader.p += 2
            return True
    if reader.p == reader.stop:
        return False
    if reader.n_long == 1:
        reader.gap, reader.short_stop = 0, reader.stop - 1
    reader.n_long += 1
    reader.gap += read_number(reader)
    reader.length = reader.length + read_number(reader) if reader.p < reader.stop else 0
    return True


cdef inline uint64_t excess(uint64_t first, uint64_t second) noexcept nogil:
    """By how much each lane of `first` is greater than that of `second`, or else 0."""
    cdef uint64_t difference = (first | SIGNS) - second, greater = difference & SIGNS
    return difference & (greater - (greater >> 15))


cdef inline int64_t measure_columns(
    Reader* reader, Measures* mask, int64_t height, int64_t end
) noexcept nogil:
    """Go on four columns at a time, while each has one run and its text is two bytes long.

    The latest run ends at the row `end`. Return the row at which the last one ends.
    """
    cdef uint64_t word, lengths, ends, starts, highest = mask.top * ONES, lowest = 0
    cdef int64_t lane, step = reader.gap + reader.length - height  # from one end to the next
    while reader.short_stop - reader.p >= 8:
        word = 0
        for lane in range(8):
            word |= <uint64_t>reader.p[lane] << 8 * lane
        if (word - 0x3030 * ONES) & (0xE0E0 * ONES):
            break
        # A byte's low five bits are its difference plus 16.
        lengths = ((word >> 8 & 31 * ONES) - 16 * ONES) * ONES
        ends = (((word & 31 * ONES) - 16 * ONES + step) * ONES + lengths + end) * ONES
        lengths += reader.length * ONES
        starts = ends - lengths
        if (starts | (lengths - ONES) | (height * ONES - ends)) & SIGNS:
            break
        highest -= excess(highest, starts)
        lowest += excess(ends, lowest)
        mask.area += lengths * ONES >> 48
        mask.right += 4
        reader.p += 8
        reader.length, end = lengths >> 48, ends >> 48
        step = end - <int64_t>(ends >> 32 & 0xFFFF)
    if lowest:
        reader.gap = step + height - reader.length
        for lane in range(4):
            mask.top = min(mask.top, <int64_t>(highest >> 16 * lane & 0xFFFF))
            mask.bottom = max(mask.bottom, <int64_t>(lowest >> 16 * lane & 0xFFFF))
    return end


cdef Measures measure_text(
    const uint8_t* text, Py_ssize_t length, int64_t height, int64_t width
) noexcept nogil:
    """Find the area and the edges of a mask. The area is -1 unless its runs fill it."""
    cdef Reader reader = reader_of(text, length)
    cdef Measures mask = Measures(area=0, left=0, top=height, right=1, bottom=0)
    cdef int64_t start, end = 0  # rows, counted from the top of the column before `mask.right`
    cdef bint is_usual
    while read_runs(&reader):
        start = end + reader.gap
        end = start + reader.length
        is_usual = (reader.gap | (start - height) | (reader.length - 1) | (2 * height - end)) >= 0
        is_usual &= mask.area > 0
        if is_usual:  # the run lies within the next column
            mask.right, start, end = mask.right + 1, start - height, end - height
        elif (reader.gap | reader.length) < 0 or end > (width + 1 - mask.right) * height:
            return Measures(-1, 0, 0, 0, 0)
        elif reader.length == 0:
            continue
        else:
            if start >= height:
                mask.right, start = mask.right + start // height, start % height
                end = start + reader.length
            if mask.area == 0:
                mask.left = mask.right - 1
            if end > height:
                mask.right, end = mask.right + (end - 1) // height, (end - 1) % height + 1
                mask.top, mask.bottom = 0, height
        mask.area += reader.length
        mask.top, mask.bottom = min(mask.top, start), max(mask.bottom, end)
        if is_usual and height <= LANE_HEIGHT:
            end = measure_columns(&reader, &mask, height, end)
    if end != (width + 1 - mask.right) * height:
        return Measures(-1, 0, 0, 0, 0)
    return mask if mask.area else Measures(0, 0, 0, 0, 0)


cdef int write_runs(const int64_t* runs, Py_ssize_t count, vector[uint8_t]& text) except -1 nogil:
    cdef Py_ssize_t index, before = text.size()
    cdef int64_t value
    text.resize(before + LONGEST_NUMBER * count)
    cdef uint8_t* p = text.data() + before
    for index in range(count):
        value = runs[index] - (runs[index - 2] if index > 2 else 0)
        while not -16 <= value < 16:
            p[0] = 48 + 32 + (value & 31)
            p += 1
            value >>= 5
        p[0] = 48 + (value & 31)
        p += 1
    text.resize(p - text.data())
    return 0
