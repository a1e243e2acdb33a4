"""Each kernel beside a plain Python twin. The scanner's twin is the json module."""

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from deteval._data.outcomes import Outcomes
from deteval._data.ranking import rank
from deteval._data.shapes.boxes import BoxIndex
from deteval._data.shapes.keypoints import Keypoints, ObjectKeypoints
from deteval._detection.matching import _greedy
from deteval.curves._interpolation import average_precisions
from deteval.curves._points import trace_curves
from deteval.matching import box_iou


@pytest.mark.parametrize("kind", ["smooth", "tied", "equal", "wild", "clustered"])
@pytest.mark.parametrize("count", [0, 1, 30, 5000])
def test_ranking(kind, count):
    rng = np.random.default_rng(count)
    scores = {
        "smooth": rng.random(count),
        "tied": rng.random(count).round(1),
        "equal": np.ones(count),
        "wild": rng.choice([-np.inf, -1e300, -1, -0.0, 0.0, 5e-324, 2, np.inf], count),
        "clustered": 1 + rng.integers(0, 3, count) * 2.0 ** -rng.integers(0, 53, count),
    }[kind]
    group, image = (rng.integers(0, high, count).astype(np.int32) for high in (3, 40))
    expected = sorted(range(count), key=lambda row: (group[row], -scores[row], image[row], row))
    seen, depths = {}, []
    for row in expected:
        depths.append(seen.get((group[row], image[row]), 0))
        seen[group[row], image[row]] = depths[-1] + 1
    ranking = rank(scores, group, 4, image)
    assert ranking.rows.tolist() == expected
    assert ranking.rank_in_image.tolist() == depths
    assert ranking.starts.tolist() == [(group < label).sum() for label in range(5)]


@pytest.mark.parametrize(("count", "shift"), [(80, 0), (80, 1e9), (6000, 0)])
def test_box_overlaps_and_pairs(count, shift, monkeypatch):
    monkeypatch.setattr("deteval._data.shapes.boxes._PAIRS_PER_BATCH", 10**9)
    rng = np.random.default_rng(0)
    boxes, objects = (rng.random((n, 4)) * 10 + [shift, shift, -1, -1] for n in (80, count))
    crowd = rng.random(count) < 0.3
    expected = coco_mask.iou(boxes, objects, crowd)
    np.testing.assert_array_equal(box_iou(boxes, objects, box_format="xywh", crowd=crowd), expected)

    (image, label), (object_image, object_label) = (
        rng.integers(0, 3, (2, n)).astype(np.int32) for n in (80, count)
    )
    index = BoxIndex(objects, object_image, object_label, crowd, 3)
    ((found, partners, overlaps),) = index.pairs(boxes, image, label, (0, 80), 0.1)
    together = (image[:, None] == object_image) & (label[:, None] == object_label)
    pairs = sorted(np.c_[found, partners].tolist())
    assert pairs == np.argwhere(together & (expected >= 0.1)).tolist()
    assert (np.diff(found) >= 0).all()
    np.testing.assert_array_equal(overlaps, expected[found, partners])


@pytest.mark.parametrize("count", [513, 4096, 5000])
def test_the_tree_of_a_crowded_image_loses_no_pair(count):
    rng = np.random.default_rng(count)
    boxes, objects = (
        np.c_[rng.integers(0, 300, (n, 2)), rng.pareto(1, (n, 2)) * 4] for n in (300, count + 40)
    )
    objects[::97, 0], objects[5] = 1e39, np.nan
    crowd, zeros = rng.random(len(objects)) < 0.1, np.zeros(300, np.int32)
    label = np.int32(np.arange(len(objects)) >= 21) + np.int32(
        np.arange(len(objects)) >= count + 21
    )
    index = BoxIndex(objects, np.zeros_like(label), label, crowd, 1)
    pairs = np.vstack(
        [
            np.c_[found, partners]
            for found, partners, _ in index.pairs(boxes, zeros, zeros + 1, (0, 300), 0.01)
        ]
    )
    expected = np.argwhere((coco_mask.iou(boxes, objects, crowd) >= 0.01) & (label == 1))
    assert sorted(pairs.tolist()) == expected.tolist() != []


@pytest.mark.parametrize("floor", [0, 1e-12, 0.05, 0.5, 0.75, 1])
@pytest.mark.parametrize(("count", "scale"), [(20, 1), (200, 1), (200, 1e-9), (2000, 0.1)])
def test_the_sieve_loses_no_pair_at_its_floor(floor, count, scale):
    """Sides of a few whole steps give many overlaps that are exactly a floor."""
    rng = np.random.default_rng(count)
    boxes, objects = (
        np.c_[1e4 + scale * rng.integers(0, 6, (n, 2)), scale * rng.integers(0, 5, (n, 2))]
        for n in (150, count)
    )
    objects[:10] = boxes[:10]
    label, object_label = (np.arange(n, dtype=np.int32) % 2 for n in (150, count))
    crowd = rng.random(count) < 0.3
    index = BoxIndex(objects, np.zeros_like(object_label), object_label, crowd, 1)
    batches = index.pairs(boxes, np.zeros_like(label), label, (0, 150), floor)
    pairs = np.vstack([np.c_[found, partners] for found, partners, _ in batches])
    reaches = coco_mask.iou(boxes, objects, crowd) >= floor
    expected = np.argwhere(reaches & (label[:, None] == object_label))
    assert sorted(pairs.tolist()) == expected.tolist() != []


@pytest.mark.parametrize("spread", [1, 5, 20, 100])
def test_poses_are_ruled_out_only_below_the_floor(spread):
    rng = np.random.default_rng(spread)
    points = np.dstack([rng.random((400, 5, 2)) * 50, rng.random((400, 5)) < rng.random((400, 1))])
    found = Keypoints(points[..., :2] + rng.normal(0, spread, (400, 5, 2)), np.zeros(400, bool))
    boxes, areas, sigmas = np.tile([20.0, 20, 9, 9], (400, 1)), rng.random(400) * 4e3, rng.random(5)
    labelled, rows = Keypoints.of(points), np.arange(400, dtype=np.int32)
    assert labelled.n_labelled.tolist() == (points[..., 2] > 0).sum(axis=1).tolist()
    low, high = found.points.min(axis=1), found.points.max(axis=1)
    assert found.bounds().tolist() == np.c_[low, high - low].tolist()
    poses = ObjectKeypoints(labelled, boxes, areas, sigmas / 5)
    similarity = poses.similarity(rows, found, rows)
    for floor in (0.01, 0.3, 0.5, 0.95):
        reach = poses.reach_boxes(floor)
        touches = ((low <= reach[:, :2] + reach[:, 2:]) & (high >= reach[:, :2])).all(axis=1)
        is_kept = touches & poses.may_reach(rows, found, rows, floor)
        assert is_kept[similarity >= floor].all()
    assert not is_kept.all()


def plain_greedy(overlaps, roles, threshold, second_choice, last_wins):
    """For each detection in turn: (the object that it takes or None, whether that is a hit)."""
    taken = set()
    for row in overlaps:
        choice = None
        for fallback in (False, True):
            offered = [
                o for o, role in enumerate(roles) if bool(role & _greedy.FALLBACK) == fallback
            ]
            free = [o for o in offered if o not in taken or roles[o] & _greedy.REUSABLE]
            pool = free if second_choice else offered
            best = max(pool[::-1] if last_wins else pool, key=row.__getitem__, default=None)
            if choice is None and best in free and row[best] >= threshold:
                choice = best
        yield choice, choice not in (None, *taken) and not roles[choice] & _greedy.IGNORED
        taken.add(choice)


@pytest.mark.parametrize("seed", range(40))
def test_greedy(seed):
    rng = np.random.default_rng(seed)
    second_choice, last_wins = bool(seed & 1), bool(seed & 2)
    overlaps = rng.random((12, 6)).round(1)
    roles = (rng.integers(0, 8, 6) * (rng.random(6) < 0.5)).astype(np.uint8)
    thresholds = np.linspace(0.3, 1, 32)
    ranked = rng.permutation(12).astype(np.int32)
    rows, columns = (each.astype(np.int32) for each in np.nonzero(overlaps >= 0.3))
    position, partner, overlap = rows * 0, rows * 0, np.empty(len(rows))
    passes, claimed, hit = np.empty((3, len(rows)), np.uint32)
    _greedy.arrange_pairs(
        ranked, 12, rows, columns, overlaps[rows, columns], last_wins, position, partner, overlap
    )
    _greedy.passing_thresholds(overlap, thresholds, passes)
    _greedy.match_objects(position, partner, passes, roles, second_choice, claimed, hit)
    for bit, threshold in enumerate(thresholds):
        ours = [(None, False)] * 12
        for pair in np.flatnonzero(claimed >> bit & 1):
            ours[position[pair]] = partner[pair], bool(hit[pair] >> bit & 1)
        assert ours == list(
            plain_greedy(overlaps[ranked], roles, threshold, second_choice, last_wins)
        )


@pytest.mark.parametrize("seed", range(20))
def test_sweep(seed):
    rng = np.random.default_rng(seed)
    position = np.flatnonzero(rng.random(60) < 0.6).astype(np.int32)
    claimed = rng.integers(0, 8, (1, 1, len(position))).astype(np.uint32)
    hit = claimed & rng.integers(0, 8, claimed.shape).astype(np.uint32)
    credit = rng.choice([0.5, 1], len(position))
    outcomes = Outcomes(
        3, np.array([[50.0, 7, 60]]), np.array([0, 25, 25, 60]), np.zeros(60),
        np.zeros(60, np.int32), rng.random((1, 60)) < 0.3, position, claimed, hit, credit,
    )  # fmt: skip
    expected = []
    for label in range(3):
        for bit in range(3):
            tp = fp = 0
            points = []
            for at in range(*outcomes.starts[label : label + 2]):
                pair = np.flatnonzero(position == at)
                if (hit[0, 0, pair] >> bit & 1).any():
                    tp += credit[pair[0]]
                elif (
                    not (claimed[0, 0, pair] >> bit & 1).any()
                    and not outcomes.ignore_if_unmatched[0, at]
                ):
                    fp += 1
                points.append((tp / outcomes.n_objects[0, label], tp / (tp + fp or 1)))
            grid = np.linspace(0, 1, 101)
            heights = [max((p for r, p in points if r >= wanted), default=0) for wanted in grid]
            expected.append(np.mean(heights))
    ours = average_precisions(trace_curves(outcomes), "coco101")
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-14)
