# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
# distutils: language = c++
"""The loops of tracking: exact overlaps, HOTA's weights, and the optimal assignment of each frame.

A pair is an object and a tracker's box that overlap. Objects and boxes are sorted by frame, and
pairs by box.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

cdef double CONTINUITY_BONUS = 1000  # CLEAR's, for a pair that was matched in the last frame


def corner_overlaps(
    const double[:, ::1] objects, const double[:, ::1] boxes,
    const int32_t[::1] pair_object, const int32_t[::1] pair_box, bint are_regions,
    double[::1] overlaps,
):
    """Compute each pair's IoU or, for regions, the share of the box that lies in the object.

    The order of operations is TrackEval's, which takes areas from the corners.
    """
    cdef Py_ssize_t pair
    cdef const double* a
    cdef const double* b
    cdef double across, down, object_area, box_area, whole
    with nogil:
        for pair in range(overlaps.shape[0]):
            a, b = &objects[pair_object[pair], 0], &boxes[pair_box[pair], 0]
            across = max(min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0]), 0.0)
            down = max(min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1]), 0.0)
            object_area = (a[0] + a[2] - a[0]) * (a[1] + a[3] - a[1])
            box_area = (b[0] + b[2] - b[0]) * (b[1] + b[3] - b[1])
            whole = box_area if are_regions else object_area + box_area - across * down
            if min(object_area, box_area, whole) > DBL_EPSILON:
                overlaps[pair] = across * down / whole
            else:
                overlaps[pair] = 0


def alignment_weights(
    const int64_t[::1] box_pairs, const int32_t[::1] pair_object, const double[::1] iou,
    const int32_t[::1] object_track, const int64_t[::1] object_lengths,
    const int64_t[::1] boxes_by_track, const int64_t[::1] track_starts, double[::1] weights,
):
    """Weigh each pair's IoU by how well its two tracks align over the whole sequence.

    `box_pairs` has the first pair of each box. The tracker's tracks are taken one at a time, so
    that no table of all pairs of tracks is needed.
    """
    cdef vector[double] object_sums, shares
    cdef Py_ssize_t pair, box, track, place, first, last
    cdef int32_t partner
    cdef double box_sum, divisor
    with nogil:
        object_sums.resize(object_track.shape[0])
        shares.resize(object_lengths.shape[0])
        for pair in range(iou.shape[0]):
            object_sums[pair_object[pair]] += iou[pair]
        for track in range(track_starts.shape[0] - 1):
            first, last = track_starts[track], track_starts[track + 1]
            for place in range(first, last):
                box, box_sum = boxes_by_track[place], 0
                for pair in range(box_pairs[box], box_pairs[box + 1]):
                    box_sum += iou[pair]
                for pair in range(box_pairs[box], box_pairs[box + 1]):
                    divisor = box_sum + object_sums[pair_object[pair]] - iou[pair]
                    if divisor > DBL_EPSILON:
                        shares[object_track[pair_object[pair]]] += iou[pair] / divisor
            for place in range(first, last):
                box = boxes_by_track[place]
                for pair in range(box_pairs[box], box_pairs[box + 1]):
                    partner = object_track[pair_object[pair]]
                    divisor = object_lengths[partner] + (last - first) - shares[partner]
                    weights[pair] = shares[partner] / divisor * iou[pair]
            for place in range(first, last):
                box = boxes_by_track[place]
                for pair in range(box_pairs[box], box_pairs[box + 1]):
                    shares[object_track[pair_object[pair]]] = 0


cdef struct Entry:
    int32_t column
    int32_t next  # the row's next entry, or -1
    double cost


cdef cppclass Solver:
    # Crouse's shortest augmenting paths, step for step as in SciPy's linear_sum_assignment, so
    # that ties fall the same way. The matrix is sparse: a cell without an entry costs 0.
    vector[Entry] entries
    vector[int32_t] first_entry, column_of, row_of, came_from, unvisited, visited
    vector[double] row_potential, column_potential, distance, costs
    double highest_potential  # of any column; above 0 only through rounding


cdef int reset(Solver* solver, Py_ssize_t n_rows, Py_ssize_t n_columns) except -1 nogil:
    solver.entries.clear()
    solver.first_entry.assign(n_rows, -1)
    solver.column_of.assign(n_rows, -1)
    solver.row_potential.assign(n_rows, 0)
    solver.row_of.assign(n_columns, -1)
    solver.column_potential.assign(n_columns, 0)
    solver.costs.assign(n_columns, 0)
    solver.came_from.resize(n_columns)
    solver.unvisited.resize(n_columns)
    solver.highest_potential = 0
    return 0


cdef bint take_best_column(Solver* solver, int32_t row) noexcept nogil:
    """Assign a row whose one nearest column is free, which is all that a search would do."""
    cdef double lowest = -solver.highest_potential, distance  # no empty cell is nearer than this
    cdef int32_t nearest = -1, at = solver.first_entry[row]
    while at >= 0:
        distance = solver.entries[at].cost - solver.column_potential[solver.entries[at].column]
        if distance <= lowest:
            nearest = solver.entries[at].column if distance < lowest else -1
            lowest = distance
        at = solver.entries[at].next
    if nearest < 0 or solver.row_of[nearest] >= 0:
        return False
    solver.row_potential[row] = lowest
    solver.row_of[nearest], solver.column_of[row] = row, nearest
    return True


cdef inline void spread_costs(Solver* solver, int32_t row, bint is_shown) noexcept nogil:
    cdef int32_t at = solver.first_entry[row]
    while at >= 0:
        solver.costs[solver.entries[at].column] = solver.entries[at].cost if is_shown else 0
        at = solver.entries[at].next


cdef int augment(Solver* solver, int32_t new_row) except -1 nogil:
    """Assign a row along the shortest path to a free column."""
    cdef Py_ssize_t place, nearest, count = solver.row_of.size()
    cdef int32_t row = new_row, column, other
    cdef double so_far = 0, lowest, distance
    solver.distance.assign(count, INFINITY)
    solver.visited.clear()
    for place in range(count):
        solver.unvisited[place] = <int32_t>(count - place - 1)
    while row >= 0:
        nearest, lowest = 0, INFINITY
        spread_costs(solver, row, True)
        for place in range(count):
            column = solver.unvisited[place]
            distance = (
                so_far + solver.costs[column] - solver.row_potential[row]
                - solver.column_potential[column]
            )
            if distance < solver.distance[column]:
                solver.came_from[column], solver.distance[column] = row, distance
            distance = solver.distance[column]
            if distance < lowest or (distance == lowest and solver.row_of[column] < 0):
                nearest, lowest = place, distance
        spread_costs(solver, row, False)
        so_far, column, count = lowest, solver.unvisited[nearest], count - 1
        solver.visited.push_back(column)
        solver.unvisited[nearest] = solver.unvisited[count]
        row = solver.row_of[column]
    solver.row_potential[new_row] += so_far
    for other in solver.visited:
        if solver.row_of[other] >= 0:
            solver.row_potential[solver.row_of[other]] += so_far - solver.distance[other]
        solver.column_potential[other] -= so_far - solver.distance[other]
        solver.highest_potential = max(solver.highest_potential, solver.column_potential[other])
    while row != new_row:
        row = solver.came_from[column]
        solver.row_of[column] = row
        solver.column_of[row], column = column, solver.column_of[row]
    return 0


def assign(
    const int64_t[::1] object_starts, const int64_t[::1] box_starts, const int64_t[::1] pair_starts,
    const int32_t[::1] pair_object, const int32_t[::1] pair_box, const double[::1] weights,
    const int32_t[::1] object_track, const int32_t[::1] box_track, uint8_t[::1] chosen,
):
    """Flag the one-to-one pairs of the greatest total weight in each frame.

    The starts are those of each frame. If tracks are given, which count from 0, a pair of tracks
    that was chosen in the last frame with both objects and boxes gets CLEAR's bonus.
    """
    cdef Solver solver
    cdef vector[int32_t] last_partner, last_frame  # of each object's track
    cdef Py_ssize_t frame, pair, n_objects, n_boxes
    cdef int32_t row, column, at, track, live_frame = 0
    cdef bint is_transposed, has_bonus = object_track.shape[0] > 0
    cdef double weight
    with nogil:
        last_partner.assign(object_track.shape[0], -1)
        last_frame.assign(object_track.shape[0], -1)
        for frame in range(pair_starts.shape[0] - 1):
            n_objects = object_starts[frame + 1] - object_starts[frame]
            n_boxes = box_starts[frame + 1] - box_starts[frame]
            live_frame += n_objects > 0 and n_boxes > 0
            if pair_starts[frame] == pair_starts[frame + 1]:
                continue
            is_transposed = n_objects > n_boxes
            reset(&solver, min(n_objects, n_boxes), max(n_objects, n_boxes))
            for pair in range(pair_starts[frame], pair_starts[frame + 1]):
                row = <int32_t>(pair_object[pair] - object_starts[frame])
                column = <int32_t>(pair_box[pair] - box_starts[frame])
                if is_transposed:
                    row, column = column, row
                weight = weights[pair]
                if has_bonus:
                    track = object_track[pair_object[pair]]
                    if last_frame[track] == live_frame - 1:
                        if last_partner[track] == box_track[pair_box[pair]]:
                            weight += CONTINUITY_BONUS
                solver.entries.push_back(Entry(column, solver.first_entry[row], -weight))
                solver.first_entry[row] = <int32_t>solver.entries.size() - 1
            for row in range(<int32_t>min(n_objects, n_boxes)):
                if not take_best_column(&solver, row):
                    augment(&solver, row)
            for row in range(<int32_t>min(n_objects, n_boxes)):
                at = solver.first_entry[row]
                while at >= 0 and solver.entries[at].column != solver.column_of[row]:
                    at = solver.entries[at].next
                if at >= 0:
                    pair = pair_starts[frame] + at
                    chosen[pair] = True
                    if has_bonus:
                        track = object_track[pair_object[pair]]
                        last_partner[track] = box_track[pair_box[pair]]
                        last_frame[track] = live_frame
