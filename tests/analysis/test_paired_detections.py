import numpy as np
import pytest

from deteval._analysis.comparison.paired_detections import pair_detections
from deteval._data.shapes.boxes import iou_matrix


@pytest.mark.parametrize("seed", range(5))
def test_pairs_are_those_of_a_plain_greedy_loop(seed):
    rng = np.random.default_rng(seed)

    def placed(count):
        boxes = np.c_[rng.uniform(0, 8, (count, 2)), rng.uniform(10, 20, (count, 2))]
        return boxes, *rng.integers(0, 2, (2, count), np.int32)

    mine, others = placed(150), placed(120)
    fits = iou_matrix(mine[0], others[0], np.zeros(120, bool)) >= 0.5
    fits &= (mine[1][:, None] == others[1]) & (mine[2][:, None] == others[2])
    expected = []
    for row in fits:
        expected.append(next((at for at in np.flatnonzero(row) if at not in expected), -1))
    assert pair_detections(mine, others, 2).tolist() == expected
