# One mask as spans of pixels, made from text, polygons or a bitmap.

ctypedef pair[uint32_t, uint32_t] Span  # pixels from `first` up to `second`, in column order

cdef enum:
    FINE = 5  # polygons are traced on a grid this much finer than pixels


cdef struct Corner:
    int32_t x, y  # on the fine grid
    int32_t column


cdef inline int32_t along(int32_t start, double slope, int32_t steps) noexcept nogil:
    return <int32_t>(start + slope * steps + 0.5)


cdef inline int32_t pixel_of(int32_t fine, int32_t limit) noexcept nogil:
    """The first column or row whose centre lies past a place on the fine grid."""
    return min(<int32_t>(<uint32_t>max(fine + 2, 0) // FINE), limit)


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
