"""Settings reach the classes and boxes that they were tuned on."""

import json

import numpy as np
import pytest

import deteval
from deteval import Detections, GroundTruth
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._analysis.tuning.isotonic import Targets

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
NAMES, SCALES = ["cat", "dog", "bird"], [1, 0.1, 0.01]


def scene():
    """Each class has its own range of scores, whose upper half is its true positives."""
    rng, objects, records = np.random.default_rng(0), [], []
    for image in range(60):
        for label, scale in enumerate(SCALES, 1):
            x, row = 100 * label + int(rng.integers(30)), {"image_id": image, "category_id": label}
            objects.append(row | {"bbox": [x, 10, 50, 50], "id": len(objects) + 1})
            records.append(row | {"bbox": [x, 12, 50, 50], "score": 0.8 * scale})
            records.append(row | {"bbox": [x, 300, 50, 50], "score": 0.4 * scale})
    classes = [{"id": label, "name": name} for label, name in enumerate(NAMES, 1)]
    images = [{"id": image} for image in range(60)]
    return {"images": images, "annotations": objects, "categories": classes}, records


def kept_tops(truth, dt, tuning, applying):
    result = deteval.evaluate(truth, dt, **tuning)
    settings = deteval.tune(result, precision=0.95, calibrate="none").settings
    return deteval.apply(settings, dt, **applying).boxes[:, 1].tolist()


def test_names_and_an_offset():
    names = {"dt_names": [*NAMES, "fish"]}
    assert kept_tops(*scene(), names | {"dt_class_offset": 1}, names) == [12] * 180


@pytest.mark.parametrize("with_ids", [False, True])
def test_a_class_map_that_reuses_a_name(with_ids):
    truth, records = scene()
    dt = truth | {"annotations": records}
    if not with_ids:
        dt = [row | {"category_id": NAMES[row["category_id"] - 1]} for row in records]
    assert kept_tops(truth, dt, {"class_map": {"cat": "pet", "bird": "cat"}}, {}) == [12] * 180


def test_a_stated_box_format_is_kept():
    truth, records = scene()
    for row in records:
        x, y, width, height = row["bbox"]
        row["bbox"] = [x, y, x + width, y + height]
    settings = deteval.tune(deteval.evaluate(truth, records, dt_box_format="xyxy")).settings
    assert (deteval.apply(settings, records).boxes[:, 2:] == 50).all()


def test_stored_settings_of_version_2_open(fixtures, tmp_path):
    # As corners the two boxes share 1/3. As corner and size they would share over 1/2.
    row = {"image_id": 1, "category_id": 2, "score": 0.9}
    records = [row | {"bbox": [x, 100, x + 10, 110]} for x in (100, 105)]
    (tmp_path / "dt.json").write_text(json.dumps(records))
    paths = (fixtures / "stored" / f"settings-{version}.json" for version in (1, 2))
    assert [len(deteval.apply(path, tmp_path / "dt.json")) for path in paths] == [1, 2]


@pytest.mark.parametrize("seed", range(5))
def test_targets_are_those_of_matching_every_pair(seed):
    rng = np.random.default_rng(seed)

    def rows(count):
        boxes = np.c_[rng.uniform(0, 100, (count, 2)), rng.uniform(10, 40, (count, 2))]
        return rng.integers(0, 8, count), rng.integers(0, 3, count), boxes

    truth = GroundTruth.from_arrays(*rows(90), box_format="xywh", crowd=rng.random(90) < 0.1)
    detections = Detections.from_arrays(*rows(150), rng.random(150), box_format="xywh")
    result = deteval.evaluate(truth, detections)
    targets = Targets.of(MatchesAtIou.of(result, None), "iou")
    expected = MatchesAtIou.of(result, 0.0).matches
    assert targets.rows.tolist() == np.flatnonzero(~expected.ignored).tolist()
    overlaps = np.where(expected.true_positive, expected.overlap, 0)
    assert targets.value == pytest.approx(overlaps[targets.rows])
