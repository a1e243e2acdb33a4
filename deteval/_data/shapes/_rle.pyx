# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Masks as runs of pixels: reading, drawing, measuring, intersecting and writing them.

Runs go down each column in turn, starting with background. In COCO's text a run is written in
groups of five bits, and from the fourth on as its difference from the run two places earlier.
"""

cimport cython
from libc.math cimport rint, sqrt
from libc.stdint cimport UINT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport abs
from libc.string cimport memcmp, memcpy
from libcpp.algorithm cimport sort, stable_sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

cdef extern from *:  # hints for the compiler, which Cython defines
    bint likely(bint) nogil
    bint unlikely(bint) nogil

ctypedef pair[uint32_t, uint32_t] Span  # pixels from `first` up to `second`, in column order

cdef enum:
    FINE = 5  # polygons are traced on a grid this much finer than pixels
    LONGEST_NUMBER = 13  # groups of five bits in 64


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


cdef inline Py_ssize_t count_repeats(const Reader* reader) noexcept nogil:
    """Count the next pairs of runs that equal the latest, as on a level edge. A few count as 0."""
    cdef const uint8_t* p = reader.p
    if likely(p + 16 > reader.short_stop or memcmp(p, b"0000000000000000", 16) != 0):
        return 0
    while p + 8 <= reader.stop and memcmp(p, b"00000000", 8) == 0:
        p += 8
    return (p - reader.p) // 2


cdef Measures measure_text(
    const uint8_t* text, Py_ssize_t length, int64_t height, int64_t width
) noexcept nogil:
    """Find the area and the edges of a mask. The area is -1 unless its runs fill it."""
    cdef Reader reader = reader_of(text, length)
    cdef int64_t repeats, area = 0, left = 0, highest = height, lowest = 0
    cdef int64_t column = 0, top, bottom = 0  # the latest run ends at this row of this column
    cdef int64_t limit = 0  # the height, once the first pixel has been seen
    while read_runs(&reader):
        top = bottom + reader.gap - height
        bottom = top + reader.length
        if likely((reader.gap | top | (reader.length - 1) | (limit - bottom)) >= 0):
            column += 1  # as a rule, the run lies within the next column
            repeats = count_repeats(&reader)
            if unlikely(repeats) and reader.gap + reader.length == height:
                reader.p += 2 * repeats
                column += repeats
                area += repeats * reader.length
        else:
            top, bottom = top + height, bottom + height
            if (reader.gap | reader.length) < 0 or bottom > (width - column) * height:
                return Measures(-1, 0, 0, 0, 0)
            if reader.length == 0:
                continue
            if top >= height:
                column, bottom, top = column + top // height, top % height, top % height
                bottom += reader.length
            if area == 0:
                left, limit = column, height
            if bottom > height:
                column, bottom = column + (bottom - 1) // height, (bottom - 1) % height + 1
                highest, lowest = 0, height
        area += reader.length
        highest, lowest = min(highest, top), max(lowest, bottom)
    if bottom != (width - column) * height:
        return Measures(-1, 0, 0, 0, 0)
    return Measures(area, left, highest, column + 1, lowest) if area else Measures(0, 0, 0, 0, 0)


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


cdef inline int32_t along(int32_t start, double slope, int32_t steps) noexcept nogil:
    return <int32_t>(start + slope * steps + 0.5)


cdef inline int32_t pixel_of(int32_t fine, int32_t limit) noexcept nogil:
    """The first column or row whose centre lies past a place on the fine grid."""
    return min(<int32_t>(<uint32_t>max(fine + 2, 0) // FINE), limit)


cdef struct Corner:
    int32_t x, y  # on the fine grid
    int32_t column


cdef inline void cross_edge(Corner start, Corner end, int32_t height, int32_t* rows) noexcept nogil:
    """Write the row at which an edge crosses the centre of each column, from left to right.

    pycocotools walks the edge's longer axis step by step, rounding the other coordinate. This
    visits only the steps that cross a centre, and rounds as it does.
    """
    cdef int32_t count = abs(end.column - start.column), index, x, steps, level
    cdef int32_t first = FINE * min(start.column, end.column) + 2  # a centre lies just past it
    cdef bint flat = abs(end.x - start.x) >= abs(end.y - start.y)
    if (start.x > end.x) if flat else (start.y > end.y):
        start, end = end, start
    cdef int32_t across = end.x - start.x, down = end.y - start.y
    cdef double slope, inverse = <double>down / across
    if down == 0:
        level = pixel_of(start.y, height)
        for index in range(count):
            rows[index] = level
    elif flat:
        steps = first - start.x + (down < 0)
        for index in range(count):
            rows[index] = pixel_of(along(start.y, inverse, steps + FINE * index), height)
    else:
        slope = <double>across / down
        for index in range(count):
            # The last step before the centre is the one nearest to it, or else the one before.
            x = first + FINE * index
            steps = <int32_t>((x + 0.5 - start.x) * inverse + 0.5)
            steps -= (along(start.x, slope, steps) > x) == (across > 0)
            rows[index] = pixel_of(start.y + steps, height)


cdef inline void split_four(uint32_t* values) noexcept nogil:
    """Put the two lowest values before the two highest, without a branch."""
    cdef uint32_t low = min(values[0], values[1]), high = max(values[0], values[1])
    cdef uint32_t other_low = min(values[2], values[3]), other_high = max(values[2], values[3])
    values[0], values[1] = min(low, other_high), min(high, other_low)
    values[2], values[3] = max(low, other_high), max(high, other_low)


cdef inline Py_ssize_t next_difference(
    const uint8_t* first, const uint8_t* second, Py_ssize_t at, Py_ssize_t stop
) noexcept nogil:
    """The first place from `at` on where two rows of bytes differ, or else `stop`."""
    while at + 16 <= stop and memcmp(first + at, second + at, 16) == 0:
        at += 16
    while at < stop and first[at] == second[at]:
        at += 1
    return at


cdef inline void advance(const Span** here, const Span** there, int64_t shift) noexcept nogil:
    """Step on in two lists of spans, so that no two spans that overlap are missed.

    Those of `there` count as `shift` places earlier. Each list needs a mark after its end.
    """
    if here[0].second + shift > there[0][1].first:
        there[0] += 1
    elif there[0].second - shift > here[0][1].first:
        here[0] += 1
    else:  # as a rule, both go on to the next column
        here[0] += 1
        there[0] += 1


cdef Py_ssize_t keep_shared(
    Span* spans, Py_ssize_t count, int64_t shift, Span* kept
) noexcept nogil:
    """Keep the pixels that have another `shift` places further on, and count their spans."""
    cdef const Span* here = spans
    cdef const Span* there = spans
    cdef Py_ssize_t n_kept = 0
    cdef int64_t start, stop
    spans[count] = Span(UINT32_MAX, UINT32_MAX)
    while there < spans + count and here < spans + count:
        start = max(<int64_t>here.first, there.first - shift)
        stop = min(<int64_t>here.second, there.second - shift)
        kept[n_kept] = Span(start, stop)
        n_kept += start < stop
        advance(&here, &there, shift)
    return n_kept


@cython.final
cdef class Canvas:
    """The spans of one mask at a time, which ascend and do not overlap, but may be empty."""

    cdef vector[Span] spans  # it only grows, and the first `count` are in use
    cdef Py_ssize_t count
    # The rest is room to work in. `columns` and `rows` hold the places where an outline crosses.
    cdef vector[Corner] corners
    cdef vector[Span] core, spare
    cdef vector[int32_t] columns, rows
    cdef vector[uint32_t] flips
    cdef vector[int64_t] ends, runs

    cdef inline Span* room(self, Py_ssize_t more) except NULL nogil:
        """Return where the next spans go, with room for `more` and for one to mark the end."""
        if <Py_ssize_t>self.spans.size() <= self.count + more:
            self.spans.resize(self.count + more + 1)
        return self.spans.data() + self.count

    cdef int decode(self, const uint8_t* text, Py_ssize_t length) except -1 nogil:
        """Add the spans of a valid text."""
        cdef Reader reader = reader_of(text, length)
        cdef Span* span = self.room(length // 2 + 1)
        cdef uint32_t end = 0, gap, run
        while read_runs(&reader):
            gap, run = reader.gap, reader.length
            span[0] = Span(end + gap, end + gap + run)
            span, end = span + 1, end + gap + run
            for _ in range(count_repeats(&reader)):
                span[0] = Span(end + gap, end + gap + run)
                span, end, reader.p = span + 1, end + gap + run, reader.p + 2
        self.count = span - self.spans.data()
        return 0

    cdef int draw_ring(
        self, const double* points, Py_ssize_t count, int32_t height, int32_t width
    ) except -1 nogil:
        """Add the spans within a ring of points. They may overlap those of other rings."""
        if count == 0:
            return 0
        self.corners.resize(count + 1)
        cdef Corner* corners = self.corners.data()
        cdef Py_ssize_t index, at, n_crossings = 0
        cdef int32_t left = width, right = 0, x, first, last, column
        for index in range(count):
            x = <int32_t>(FINE * points[2 * index] + 0.5)
            column = pixel_of(x, width)
            corners[index] = Corner(x, <int32_t>(FINE * points[2 * index + 1] + 0.5), column)
            left, right = min(left, column), max(right, column)
        corners[count] = corners[0]
        for index in range(count):
            n_crossings += abs(corners[index + 1].column - corners[index].column)
        if <Py_ssize_t>self.rows.size() < n_crossings:
            self.rows.resize(n_crossings)
            self.columns.resize(n_crossings)
        cdef int32_t* rows = self.rows.data()
        cdef int32_t* columns = self.columns.data()
        # Most rings cross each column once on the way out and once back, and need no sorting.
        cdef Py_ssize_t n_columns = right - left
        cdef bint is_simple = n_crossings == 2 * n_columns
        at = 0
        for index in range(count):
            first, last = corners[index].column, corners[index + 1].column
            if first == last:
                continue
            if is_simple:
                at = min(first, last) - left + (n_columns if last < first else 0)
            cross_edge(corners[index], corners[index + 1], height, rows + at)
            if not is_simple:
                for column in range(min(first, last), max(first, last)):
                    columns[at] = column
                    at += 1
        if not is_simple:
            return self.fill(n_crossings, left, right, height)
        cdef Span* spans = self.room(n_columns)
        cdef uint32_t head = <uint32_t>left * height
        for index in range(n_columns):
            first, last = rows[index], rows[n_columns + index]
            spans[index].first = head + min(first, last)
            spans[index].second = head + max(first, last)
            head += height
        self.count += n_columns
        return 0

    cdef int fill(
        self, Py_ssize_t count, int32_t left, int32_t right, uint32_t height
    ) except -1 nogil:
        """Add the spans between `count` crossings, taken two by two down each column."""
        cdef const int32_t* columns = self.columns.data()
        cdef const int32_t* rows = self.rows.data()
        cdef Py_ssize_t index, column, start = 0
        cdef uint32_t one, other
        self.ends.assign(<size_t>(right - left + 1), <int64_t>0)
        self.flips.resize(count)
        cdef int64_t* ends = self.ends.data()
        cdef uint32_t* flips = self.flips.data()
        for index in range(count):
            ends[columns[index] - left + 1] += 1
        for column in range(right - left):
            ends[column + 1] += ends[column]
        for index in range(count):
            column = columns[index] - left
            flips[ends[column]] = columns[index] * height + rows[index]
            ends[column] += 1
        for column in range(right - left):
            if ends[column] - start == 4:
                split_four(flips + start)
            elif ends[column] - start > 4:
                sort(flips + start, flips + ends[column])
            start = ends[column]
        cdef Span* spans = self.room(count // 2)
        for index in range(count // 2):
            one, other = flips[2 * index], flips[2 * index + 1]
            spans[index].first, spans[index].second = min(one, other), max(one, other)
        self.count += count // 2
        return 0

    cdef int trace_rows(
        self, const uint8_t* bitmap, Py_ssize_t height, Py_ssize_t width, const uint8_t* blank
    ) except -1 nogil:
        """Add the spans of zeros and ones that are stored row by row."""
        cdef const uint8_t* above = blank
        cdef const uint8_t* here
        cdef Py_ssize_t row, column
        self.columns.clear()
        self.rows.clear()
        for row in range(height + 1):
            here = bitmap + row * width if row < height else blank
            column = next_difference(above, here, 0, width) if memcmp(above, here, width) else width
            while column < width:
                self.columns.push_back(column)
                self.rows.push_back(row)
                column = next_difference(above, here, column + 1, width)
            above = here
        return self.fill(self.rows.size(), 0, width, height)

    cdef int trace_columns(self, const uint8_t* bitmap, Py_ssize_t pixels) except -1 nogil:
        """Add the spans of zeros and ones that are stored column by column."""
        cdef Py_ssize_t start = 0, stop
        while start < pixels:
            stop = next_difference(bitmap, bitmap + 1, start, pixels - 1) + 1
            if bitmap[start]:
                self.room(1)[0] = Span(start, stop)
                self.count += 1
            start = stop
        return 0

    cdef void unite(self) noexcept nogil:
        """Join the spans that touch or overlap, and drop the empty ones."""
        cdef Span* spans = self.spans.data()
        cdef Py_ssize_t index, kept = 0
        for index in range(self.count):
            if kept and spans[index].first <= spans[kept - 1].second:
                spans[kept - 1].second = max(spans[kept - 1].second, spans[index].second)
            elif spans[index].first < spans[index].second:
                spans[kept] = spans[index]
                kept += 1
        self.count = kept

    cdef Py_ssize_t find_core(self, uint32_t height, int64_t depth) except -1 nogil:
        """Put the core's spans into `core`, and return their number.

        They are written `depth` columns to the left of their place.
        """
        cdef int64_t start, stop, head = 0, width = 1, step
        cdef Py_ssize_t index, count
        cdef uint32_t shift
        cdef Span* core
        cdef bint is_simple = True  # there is one span in each of a series of columns
        self.core.clear()
        for index in range(self.count):  # first down each column
            start, stop = self.spans[index].first, self.spans[index].second
            while stop - start > 2 * depth:
                head += height
                if not 0 <= start - head < height:
                    head = start - <uint32_t>start % height
                if min(stop, head + height) - start > 2 * depth:
                    if self.core.size() and not 0 < head - self.core.back().first <= height:
                        is_simple = False
                    self.core.push_back(Span(start + depth, min(stop, head + height) - depth))
                start = head + height
        count = self.core.size()
        while count > 2 * depth + 1 - width > 0:  # and then across them, by doubling
            step = min(width, 2 * depth + 1 - width)
            width += step
            if is_simple:  # this may leave spans that end before they start
                core, count = self.core.data(), count - step
                shift = step * height
                for index in range(count):
                    core[index].first = max(core[index].first, core[index + step].first - shift)
                    core[index].second = min(core[index].second, core[index + step].second - shift)
            else:
                self.core.resize(count + 1)
                self.spare.resize(2 * count)
                count = keep_shared(self.core.data(), count, step * height, self.spare.data())
                self.core.swap(self.spare)
        return count if width > 2 * depth else 0

    cdef int keep_rim(self, uint32_t height, int64_t depth) except -1 nogil:
        """Take away the core: the pixels with the mask all round them, `depth` to each side."""
        self.unite()
        cdef Py_ssize_t index, at = 0, n_core = self.find_core(height, depth)
        if n_core == 0:
            return 0
        self.spare.resize(self.count + n_core + 1)
        cdef Span* piece = self.spare.data()
        cdef const Span* core = self.core.data()
        cdef uint32_t centre = depth * height
        for index in range(self.count):  # the core never touches a span's ends
            piece[0] = self.spans[index]
            while at < n_core and core[at].first + centre < piece.second:
                if core[at].first < core[at].second:
                    piece[1] = Span(core[at].second + centre, piece.second)
                    piece.second = core[at].first + centre
                    piece += 1
                at += 1
            piece += 1
        self.count = piece - self.spare.data()
        self.spans.swap(self.spare)
        return 0

    cdef int write(self, int64_t pixels, vector[uint8_t]& text) except -1 nogil:
        """Append the mask's text, as pycocotools writes it."""
        self.unite()
        self.runs.resize(2 * self.count + 1)
        cdef int64_t* runs = self.runs.data()
        cdef const Span* spans = self.spans.data()
        cdef int64_t end = 0
        cdef Py_ssize_t index, count = self.count
        for index in range(count):
            runs[2 * index] = spans[index].first - end
            end = spans[index].second
            runs[2 * index + 1] = end - spans[index].first
        runs[2 * count] = pixels - end
        return write_runs(runs, 2 * count + (end < pixels or count == 0), text)

    cdef uint32_t area(self) noexcept nogil:
        cdef const Span* spans = self.spans.data()
        cdef uint32_t total = 0
        cdef Py_ssize_t index
        for index in range(self.count):
            total += spans[index].second - spans[index].first
        return total

    cdef int64_t shared_area(self, Canvas other) except -1 nogil:
        self.room(0)[0] = Span(UINT32_MAX, UINT32_MAX)
        other.room(0)[0] = Span(UINT32_MAX, UINT32_MAX)
        cdef const Span* here = self.spans.data()
        cdef const Span* there = other.spans.data()
        cdef const Span* here_stop = here + self.count
        cdef const Span* there_stop = there + other.count
        cdef int64_t total = 0, stop
        while here < here_stop and there < there_stop:
            stop = min(here[0].second, there[0].second)
            total += max(stop - max(here[0].first, there[0].first), 0)
            advance(&here, &there, 0)
        return total


@cython.final
cdef class Source:
    """The arrays of some masks, and a canvas for one of them. Each thread needs its own.

    A row that has rings and no text is drawn when it is needed. With a `rim_ratio`, the canvas
    gets only the band inside each outline, whose width is that share of the image's diagonal.
    """

    cdef const uint8_t[::1] text
    cdef const int64_t[::1] starts, stops, ring_offsets, row_offsets
    cdef const int64_t[:, ::1] sizes
    cdef const double[:, ::1] points
    cdef bint has_polygons, keeps_rims
    cdef double rim_ratio
    cdef Canvas canvas
    cdef Py_ssize_t loaded  # the row on the canvas
    cdef int64_t area  # and its pixels

    def __init__(self, text, starts, stops, sizes, polygons, rim_ratio):
        self.text, self.starts, self.stops, self.sizes = text, starts, stops, sizes
        self.canvas, self.loaded, self.has_polygons = Canvas(), -1, polygons is not None
        self.keeps_rims, self.rim_ratio = rim_ratio is not None, rim_ratio or 0
        if self.has_polygons:
            self.points, self.ring_offsets, self.row_offsets = polygons

    cdef inline bint is_polygon(self, Py_ssize_t row) noexcept nogil:
        if not self.has_polygons or self.starts[row] < self.stops[row]:
            return False
        return self.row_offsets[row] < self.row_offsets[row + 1]

    cdef inline int64_t pixels(self, Py_ssize_t row) noexcept nogil:
        return self.sizes[row, 0] * self.sizes[row, 1]

    cdef int load(self, Py_ssize_t row) except -1 nogil:
        """Put a valid mask on the canvas."""
        if row == self.loaded:
            return 0
        self.loaded, self.canvas.count = row, 0
        cdef int64_t height = self.sizes[row, 0], width = self.sizes[row, 1]
        cdef double depth
        if self.is_polygon(row):
            self.draw(row)
        else:
            self.canvas.decode(&self.text[self.starts[row]], self.stops[row] - self.starts[row])
        if self.keeps_rims:
            depth = rint(self.rim_ratio * sqrt(height * height + width * width))
            self.canvas.keep_rim(height, <int64_t>max(min(depth, height), 1))
        self.area = self.canvas.area()
        return 0

    cdef int draw(self, Py_ssize_t row) except -1 nogil:
        cdef Py_ssize_t ring, start
        for ring in range(self.row_offsets[row], self.row_offsets[row + 1]):
            start = self.ring_offsets[ring]
            self.canvas.draw_ring(
                &self.points[start, 0], self.ring_offsets[ring + 1] - start,
                self.sizes[row, 0], self.sizes[row, 1],
            )
        if self.row_offsets[row + 1] - self.row_offsets[row] > 1:
            stable_sort(self.canvas.spans.begin(), self.canvas.spans.begin() + self.canvas.count)
            self.canvas.unite()
        return 0

    cdef Measures enclose(self, Py_ssize_t row) noexcept nogil:
        """Return edges that a polygon's pixels cannot pass, and an area of 0."""
        cdef double left = self.sizes[row, 1], top = self.sizes[row, 0], right = 0, bottom = 0
        cdef Py_ssize_t point, first = self.ring_offsets[self.row_offsets[row]]
        for point in range(first, self.ring_offsets[self.row_offsets[row + 1]]):
            left, right = min(left, self.points[point, 0]), max(right, self.points[point, 0])
            top, bottom = min(top, self.points[point, 1]), max(bottom, self.points[point, 1])
        # Rounding moves an outline by less than a pixel.
        return Measures(0, <int64_t>left, <int64_t>top, <int64_t>right + 1, <int64_t>bottom + 1)


cdef bytes as_bytes(vector[uint8_t]& text):
    return (<char*>text.data())[:text.size()]


def measure(
    Source masks, Py_ssize_t start, Py_ssize_t stop, double[::1] areas, double[:, ::1] boxes
):
    """Write the area and the tightest box (xywh) of these rows. A corrupt mask's area is -1.

    A polygon is not drawn: it gets an area of 0, and a box that holds its pixels.
    """
    cdef Py_ssize_t row, first
    cdef Measures mask
    with nogil:
        for row in range(start, stop):
            if masks.is_polygon(row):
                mask = masks.enclose(row)
            else:
                first = masks.starts[row]
                mask = measure_text(
                    &masks.text[first], masks.stops[row] - first,
                    masks.sizes[row, 0], masks.sizes[row, 1],
                )
            areas[row], boxes[row, 0], boxes[row, 1] = mask.area, mask.left, mask.top
            boxes[row, 2], boxes[row, 3] = mask.right - mask.left, mask.bottom - mask.top


def intersect(
    Source masks, const int64_t[::1] rows, Source others, const int64_t[::1] other_rows,
    double[::1] shared,
):
    """Write the number of pixels that each pair of valid masks of one size has in common."""
    cdef Py_ssize_t index
    with nogil:
        for index in range(rows.shape[0]):
            masks.load(rows[index])
            others.load(other_rows[index])
            shared[index] = masks.canvas.shared_area(others.canvas)


cdef inline double iou(double shared, double area, double other_area, bint crowd) noexcept nogil:
    return shared / (area if crowd else area + other_area - shared) if shared > 0 else 0


cdef inline double shared_length(const double* box, const double* other) noexcept nogil:
    """How far two boxes (xywh) overlap along x. From their second number on, it is along y."""
    return max(min(box[0] + box[2], other[0] + other[2]) - max(box[0], other[0]), 0)


def overlaps(
    Source masks, const int32_t[::1] rows, const double[::1] areas, const double[:, ::1] boxes,
    Source others, const int32_t[::1] objects, const double[::1] least_areas,
    const double[:, ::1] object_boxes, const uint8_t[::1] crowd, double floor, double[::1] ious,
):
    """Write the IoU of each pair, or 0 if the areas and boxes show that it is below `floor`."""
    cdef vector[uint64_t] pairs
    cdef Py_ssize_t place, index, row, other
    cdef double shared
    with nogil:
        for index in range(rows.shape[0]):
            row, other = rows[index], objects[index]
            # Until it is counted, `ious` holds the most that the pair can share.
            shared = shared_length(&boxes[row, 0], &object_boxes[other, 0])
            shared *= shared_length(&boxes[row, 1], &object_boxes[other, 1])
            ious[index] = shared = min(shared, areas[row])
            if iou(shared, areas[row], max(least_areas[other], shared), crowd[other]) >= floor:
                pairs.push_back(<uint64_t>other << 32 | index)
            else:
                ious[index] = 0
        sort(pairs.begin(), pairs.end())  # so that an object is drawn or decoded only once
        for place in range(<Py_ssize_t>pairs.size()):
            index = <uint32_t>pairs[place]
            row, other = rows[index], objects[index]
            others.load(other)
            shared, ious[index] = min(ious[index], <double>others.area), 0
            if iou(shared, areas[row], others.area, crowd[other]) >= floor:
                masks.load(row)
                shared = masks.canvas.shared_area(others.canvas)
                ious[index] = iou(shared, masks.area, others.area, crowd[other])


def encode(Source masks, Py_ssize_t start, int64_t[::1] stops):
    """Return the text of the rows from `start` on, end to end; `stops` gets where each ends."""
    cdef vector[uint8_t] text
    cdef Py_ssize_t row, length
    with nogil:
        for row in range(start, start + stops.shape[0]):
            length = masks.stops[row] - masks.starts[row]
            if masks.keeps_rims or masks.is_polygon(row):
                masks.load(row)
                masks.canvas.write(masks.pixels(row), text)
            elif length:
                text.resize(text.size() + length)
                memcpy(&text[text.size() - length], &masks.text[masks.starts[row]], length)
            stops[row - start] = text.size()
    return as_bytes(text)


def compress(const int64_t[::1] runs, const int64_t[::1] offsets, int64_t[::1] stops):
    """Return the text of each list of run lengths, end to end; `stops` gets where each ends."""
    cdef vector[uint8_t] text
    cdef Py_ssize_t row
    with nogil:
        for row in range(stops.shape[0]):
            write_runs(&runs[offsets[row]], offsets[row + 1] - offsets[row], text)
            stops[row] = text.size()
    return as_bytes(text)


def encode_bitmap(const uint8_t[::1] bitmap, Py_ssize_t height, Py_ssize_t width, bint by_column):
    """Return the text of one mask of zeros and ones, which are stored by row or `by_column`."""
    cdef vector[uint8_t] text, blank
    cdef Canvas canvas = Canvas()
    with nogil:
        if by_column:
            canvas.trace_columns(&bitmap[0], height * width)
        else:
            blank.resize(width)
            canvas.trace_rows(&bitmap[0], height, width, blank.data())
        canvas.write(height * width, text)
    return as_bytes(text)
