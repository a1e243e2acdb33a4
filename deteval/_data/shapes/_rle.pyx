# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""Masks as COCO's compressed run lengths: measuring, intersecting, making them, and their rims.

Runs go down each column in turn, starting with background. In the text a run is written in groups
of five bits, and from the fourth on as its difference from the run two places earlier.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libcpp.algorithm cimport sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

ctypedef pair[int64_t, int64_t] Span  # pixels from `first` up to `second`, in column order

cdef enum:
    FINE = 5  # polygons are traced on a grid this much finer than pixels
    LONGEST_NUMBER = 13  # groups of five bits in 64


cdef inline const uint8_t* check_number(
    const uint8_t* p, const uint8_t* stop, int64_t* value
) noexcept nogil:
    """One signed number of the text; NULL if it is malformed."""
    cdef uint8_t group = p[0] - 48
    cdef int shift = 0
    if group < 32:
        value[0] = (group ^ 16) - 16
        return p + 1
    value[0] = 0
    while group < 64 and shift < 40:
        if group < 32:
            value[0] += ((group ^ 16) - 16) * (<int64_t>1 << shift)
            return p + 1
        value[0] += <int64_t>(group - 32) << shift
        shift += 5
        p += 1
        if p == stop:
            break
        group = p[0] - 48
    return NULL


cdef inline Py_ssize_t decode(
    const uint8_t* p, Py_ssize_t length, int64_t pixels, vector[int64_t]& buffer
) except -2 nogil:
    """Write where each run ends, and return how many there are; -1 unless they fill the mask."""
    cdef const uint8_t* stop = p + length
    cdef int64_t run = 0, last = 0, before_last = 0, end = 0
    cdef Py_ssize_t count = 0
    if <Py_ssize_t>buffer.size() < length:
        buffer.resize(length)
    cdef int64_t* ends = buffer.data()
    while p < stop:
        p = check_number(p, stop, &run)
        if count > 2:
            run += before_last
        end += run
        if not p or run < 0 or end > pixels:
            return -1
        before_last, last = last, run
        ends[count] = end
        count += 1
    return count if end == pixels else -1


def measure(
    const uint8_t[::1] text, const int64_t[::1] starts, const int64_t[::1] stops,
    const int64_t[:, ::1] sizes, double[::1] areas, double[:, ::1] boxes,
):
    """Each mask's area and tightest box (xywh). The area of a corrupt one is -1."""
    cdef vector[int64_t] buffer
    cdef const int64_t* ends
    cdef Py_ssize_t row, run, count
    cdef int64_t height, area, column_start, top, bottom, left
    with nogil:
        for row in range(starts.shape[0]):
            height = sizes[row, 0]
            count = decode(
                &text[starts[row]], stops[row] - starts[row], height * sizes[row, 1], buffer
            )
            ends = buffer.data()
            area = column_start = bottom = 0
            top, left = height, -1
            for run in range(1, count, 2):
                if ends[run] == ends[run - 1]:
                    continue
                area += ends[run] - ends[run - 1]
                column_start += height
                if not 0 <= ends[run - 1] - column_start < height:  # as a rule, the next column
                    column_start = ends[run - 1] - ends[run - 1] % height
                if left < 0:
                    left = column_start // height
                top = min(top, ends[run - 1] - column_start)
                bottom = max(bottom, ends[run] - column_start)
                if ends[run] - column_start > height:
                    top, bottom = 0, height
                    column_start = (ends[run] - 1) // height * height
            areas[row] = area if count >= 0 else -1
            if area:
                boxes[row, 0], boxes[row, 1] = left, top
                boxes[row, 2], boxes[row, 3] = column_start // height + 1 - left, bottom - top
            else:
                boxes[row, 0] = boxes[row, 1] = boxes[row, 2] = boxes[row, 3] = 0


def intersect(
    const uint8_t[::1] text, const int64_t[::1] starts, const int64_t[::1] stops,
    const uint8_t[::1] other_text, const int64_t[::1] other_starts, const int64_t[::1] other_stops,
    const int64_t[::1] pixels, double[::1] shared,
):
    """The number of pixels that each pair of sound masks of one size has in common."""
    cdef vector[int64_t] own_buffer, other_buffer
    cdef const int64_t* own
    cdef const int64_t* other
    cdef Py_ssize_t index, first, second, n_own, n_other
    cdef int64_t total, own_end, other_end
    with nogil:
        for index in range(starts.shape[0]):
            n_own = decode(
                &text[starts[index]], stops[index] - starts[index], pixels[index], own_buffer
            )
            n_other = decode(
                &other_text[other_starts[index]], other_stops[index] - other_starts[index],
                pixels[index], other_buffer,
            )
            own, other = own_buffer.data(), other_buffer.data()
            first = second = 1
            total = 0
            while first < n_own and second < n_other:
                own_end, other_end = own[first], other[second]
                total += max(min(own_end, other_end) - max(own[first - 1], other[second - 1]), 0)
                first += 2 * (own_end <= other_end)
                second += 2 * (other_end <= own_end)
            shared[index] = total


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


def compress(const int64_t[::1] runs, const int64_t[::1] offsets, int64_t[::1] stops):
    """The text of each list of run lengths, end to end; `stops` gets where each ends."""
    cdef vector[uint8_t] text
    cdef Py_ssize_t row
    with nogil:
        for row in range(stops.shape[0]):
            write_runs(&runs[offsets[row]], offsets[row + 1] - offsets[row], text)
            stops[row] = text.size()
    return (<char*>text.data())[:text.size()]


cdef inline int64_t along(int64_t start, double slope, int64_t steps) noexcept nogil:
    return <int64_t>(start + slope * steps + 0.5)


cdef int cross_edge(
    int64_t x0, int64_t y0, int64_t x1, int64_t y1, int64_t height, int64_t width,
    vector[Span]& crossings,
) except -1 nogil:
    """Add (column, row) for each column whose centre the edge crosses.

    pycocotools walks the edge's longer axis step by step, rounding the other coordinate. This
    visits only the steps that cross a centre, and rounds as it does.
    """
    cdef bint flat = (x1 - x0) * (x1 - x0) >= (y1 - y0) * (y1 - y0)
    if (x0 > x1) if flat else (y0 > y1):
        x0, y0, x1, y1 = x1, y1, x0, y0
    cdef int64_t first = max(min(x0, x1) + 2, 0) // FINE, column, x, y, steps
    cdef int64_t stop = min((max(x0, x1) + 2) // FINE, width)
    if first >= stop:
        return 0
    cdef double slope = <double>(y1 - y0) / (x1 - x0) if flat else <double>(x1 - x0) / (y1 - y0)
    cdef bint rightwards = x1 > x0
    crossings.resize(crossings.size() + stop - first)
    cdef Span* crossing = crossings.data() + crossings.size() - (stop - first)
    for column in range(first, stop):
        x = FINE * column + 2  # the centre lies between x and x + 1
        if flat:
            y = along(y0, slope, x - x0 + (slope < 0))
        else:  # the last step before the centre. Only rounding can make the estimate wrong.
            steps = min(max(<int64_t>((x + 0.5 - x0) / slope), 0), y1 - y0 - 1)
            while steps > 0 and (along(x0, slope, steps) > x) == rightwards:
                steps -= 1
            while steps < y1 - y0 - 1 and (along(x0, slope, steps + 1) > x) != rightwards:
                steps += 1
            y = y0 + steps
        crossing[column - first] = Span(column, min(max(y + 2, 0) // FINE, height))
    return 0


cdef int fill_ring(
    vector[Span]& crossings, int64_t height, vector[uint32_t]& ends, vector[int64_t]& flips,
    vector[Span]& spans,
) except -1 nogil:
    """Add the spans between a ring's crossings, taken two by two down each column.

    `ends` and `flips` are only room to work in.
    """
    if crossings.empty():
        return 0
    cdef Py_ssize_t index, count = crossings.size(), n_spans = spans.size()
    cdef int64_t left = crossings[0].first, right = left, column, start = 0, one, other
    for index in range(count):
        left, right = min(left, crossings[index].first), max(right, crossings[index].first)
    ends.assign(<size_t>(right - left + 2), <uint32_t>0)
    flips.resize(count)
    for index in range(count):
        ends[crossings[index].first - left + 1] += 1
    for column in range(right - left + 1):
        ends[column + 1] += ends[column]
    for index in range(count):
        column = crossings[index].first
        flips[ends[column - left]] = column * height + crossings[index].second
        ends[column - left] += 1
    for column in range(right - left + 1):
        if ends[column] - start == 2:
            one, other = flips[start], flips[start + 1]
            flips[start], flips[start + 1] = min(one, other), max(one, other)
        else:
            sort(flips.begin() + start, flips.begin() + <int64_t>ends[column])
        start = ends[column]
    spans.resize(n_spans + count // 2)
    for index in range(1, count, 2):
        spans[n_spans] = Span(flips[index - 1], flips[index])
        n_spans += flips[index] > flips[index - 1]
    spans.resize(n_spans)
    return 0


def rasterise(
    const double[:, ::1] points, const int64_t[::1] ring_offsets, const int64_t[::1] row_offsets,
    const int64_t[:, ::1] sizes, int64_t[::1] stops,
):
    """The text of the union of each row's rings, end to end; `stops` gets where each ends."""
    cdef vector[uint8_t] text
    cdef vector[Span] crossings, spans
    cdef vector[int64_t] runs, flips
    cdef vector[uint32_t] ends
    cdef Py_ssize_t row, ring, point, previous, n_runs
    cdef int64_t end
    cdef Span span
    with nogil:
        for row in range(stops.shape[0]):
            spans.clear()
            for ring in range(row_offsets[row], row_offsets[row + 1]):
                crossings.clear()
                previous = ring_offsets[ring + 1] - 1
                for point in range(ring_offsets[ring], ring_offsets[ring + 1]):
                    cross_edge(
                        <int32_t>(FINE * points[previous, 0] + 0.5),
                        <int32_t>(FINE * points[previous, 1] + 0.5),
                        <int32_t>(FINE * points[point, 0] + 0.5),
                        <int32_t>(FINE * points[point, 1] + 0.5),
                        sizes[row, 0], sizes[row, 1], crossings,
                    )
                    previous = point
                fill_ring(crossings, sizes[row, 0], ends, flips, spans)
            if row_offsets[row + 1] - row_offsets[row] > 1:
                sort(spans.begin(), spans.end())
            runs.resize(2 * spans.size() + 1)
            end = n_runs = 0
            for span in spans:
                if n_runs == 0 or span.first > end:
                    runs[n_runs], runs[n_runs + 1] = span.first - end, span.second - span.first
                    n_runs += 2
                else:
                    runs[n_runs - 1] += max(span.second - end, 0)
                end = max(end, span.second)
            runs[n_runs] = sizes[row, 0] * sizes[row, 1] - end
            write_runs(runs.data(), n_runs + (runs[n_runs] > 0), text)
            stops[row] = text.size()
    return (<char*>text.data())[:text.size()]


cdef int keep_shared(vector[Span]& spans, int64_t shift, vector[Span]& room) except -1 nogil:
    """Keep the pixels that have another of the spans' pixels `shift` places further on."""
    cdef size_t here = 0, there = 0
    cdef int64_t start, stop
    room.clear()
    while there < spans.size() and here < spans.size():
        start = max(spans[here].first, spans[there].first - shift)
        stop = min(spans[here].second, spans[there].second - shift)
        if start < stop:
            room.push_back(Span(start, stop))
        if spans[here].second == stop:
            here += 1
        else:
            there += 1
    spans.swap(room)
    return 0


def rims(
    const uint8_t[::1] text, const int64_t[::1] starts, const int64_t[::1] stops,
    const int64_t[:, ::1] sizes, const int64_t[::1] depths, int64_t[::1] rim_stops,
):
    """The text of each sound mask without its core, end to end; `rim_stops` gets where each ends.

    A pixel is core if the square that reaches `depth` pixels to each side lies wholly in the mask.
    """
    cdef vector[uint8_t] written
    cdef vector[int64_t] buffer, flips
    cdef vector[Span] whole, core, room
    cdef Py_ssize_t row, run, count, at
    cdef int64_t height, depth, start, stop, width, step, centre
    cdef Span span
    with nogil:
        for row in range(starts.shape[0]):
            height, depth = sizes[row, 0], depths[row]
            count = decode(
                &text[starts[row]], stops[row] - starts[row], height * sizes[row, 1], buffer
            )
            whole.clear()
            for run in range(1, count, 2):
                if whole.size() and whole.back().second == buffer[run - 1]:
                    whole[whole.size() - 1].second = buffer[run]
                elif buffer[run] > buffer[run - 1]:
                    whole.push_back(Span(buffer[run - 1], buffer[run]))
            core.clear()
            for span in whole:  # down each column, and then across them by doubling
                start = span.first
                while span.second - start > 2 * depth:
                    stop = min(span.second, start - start % height + height)
                    if stop - start > 2 * depth:
                        core.push_back(Span(start + depth, stop - depth))
                    start = stop
            width = 1
            while width < 2 * depth + 1 and core.size():
                step = min(width, 2 * depth + 1 - width)
                keep_shared(core, step * height, room)
                width += step
            flips.assign(<size_t>1, <int64_t>0)
            at, centre = 0, depth * height
            for span in whole:  # the core never touches a span's ends
                flips.push_back(span.first)
                while at < <Py_ssize_t>core.size() and core[at].first + centre < span.second:
                    flips.push_back(core[at].first + centre)
                    flips.push_back(core[at].second + centre)
                    at += 1
                flips.push_back(span.second)
            flips.push_back(height * sizes[row, 1])
            for at in range(<Py_ssize_t>flips.size() - 1):
                flips[at] = flips[at + 1] - flips[at]
            write_runs(flips.data(), flips.size() - 1, written)
            rim_stops[row] = written.size()
    return (<char*>written.data())[:written.size()]
