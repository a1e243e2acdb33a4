import numpy as np
import pytest
import shapely
from shapely import affinity

import deteval
from deteval._data.shapes.boxes3d import Boxes3D


def plain_overlaps(one, other):
    a, b = (
        affinity.rotate(
            shapely.box(x - dx / 2, y - dy / 2, x + dx / 2, y + dy / 2), yaw, use_radians=True
        )
        for x, y, _, dx, dy, _, yaw in (one, other)
    )
    area = a.intersection(b).area
    top = min(box[2] + box[5] / 2 for box in (one, other))
    volume = area * max(top - max(box[2] - box[5] / 2 for box in (one, other)), 0)
    return area / a.union(b).area, volume / (a.area * one[5] + b.area * other[5] - volume)


@pytest.mark.parametrize("on_a_grid", [False, True])
def test_overlaps_equal_shapelys(on_a_grid):
    rng = np.random.default_rng(0)
    values = rng.uniform([-2, -2, -1, 1, 1, 1, -7], [2, 2, 1, 5, 5, 3, 7], (2, 400, 7))
    if on_a_grid:  # where edges coincide
        values = values.round() * [1, 1, 1, 1, 1, 1, 0]
    rows = np.arange(400, dtype=np.int32)
    found = Boxes3D(values[0]).overlaps(rows, Boxes3D(values[1]), rows)
    expected = np.array(list(map(plain_overlaps, *values))).T
    assert np.array(found) == pytest.approx(expected, abs=1e-12)
    assert 100 < np.count_nonzero(expected[1]) < 400


def test_in_a_training_loop():
    car = [10, -3, 1, 4, 2, 2, 0]
    turned = [10, -3, 1, 2, 4, 2, np.pi / 2]  # the same box
    raised = [10, -3, 1.5, 4, 2, 2, np.pi]  # 1.5 of its 2 metres overlap: an IoU of 1.5 / 2.5
    evaluator = deteval.Evaluator(iou_type="box3d", iou=[0.5, 0.7])
    for box in (turned, raised):
        found = {"boxes3d": np.array([[*box, 0, 0]]), "labels": [1], "scores": [0.9]}
        evaluator.update([found], [{"boxes3d": [car], "labels": [1]}])
    result = evaluator.compute()
    assert result.matches.at(0.5).overlap == pytest.approx([1, 0.6])
    assert (result.map_at(0.5), result.map_at(0.7)) == pytest.approx((1, 51 / 101))
    assert (result.warnings, list(result.undefined)) == ((), ["AP75"])


@pytest.mark.parametrize("box", [[0, 0, 0, 1, -1, 1, 0], [0, 0, np.nan, 1, 1, 1, 0], [0, 0, 1, 1]])
def test_bad_boxes_are_refused(box):
    with pytest.raises(deteval.InputError, match="length, width"):
        deteval.Evaluator(iou_type="box3d").update([{}], [{"boxes3d": [box], "labels": [1]}])
