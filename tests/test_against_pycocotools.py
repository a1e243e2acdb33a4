import json

import numpy as np
import pytest
from support.awkward import evaluate_awkward
from support.reference import assert_same_arrays, run_pycocotools, with_nan
from support.scenes import random_scene, write_scene

import deteval
from deteval._data import ranking
from deteval._data.shapes import boxes
from deteval._detection.matching import pairs
from deteval._utils import blocks
from deteval.curves import _classes as classes

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


@pytest.fixture
def tiny_tasks(monkeypatch):
    """Cut even a small scene into many tasks, so that threads have something to share."""
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 700)
    monkeypatch.setattr(ranking, "_ROWS_PER_TASK", 10)
    monkeypatch.setattr(pairs, "_DETECTIONS_PER_TASK", 13)
    monkeypatch.setattr(boxes, "_PAIRS_PER_BATCH", 3)
    monkeypatch.setattr(classes, "_CLASSES_PER_TASK", 2)


@pytest.mark.usefixtures("tiny_tasks")
@pytest.mark.parametrize("seed", range(60))
def test_every_precision_and_recall_is_equal(seed, tmp_path):
    crowded = {"images": 3, "classes": 1, "most_objects": 30, "most_detections": 400}
    scene = random_scene(seed, **(crowded if seed % 6 == 0 else {}))
    oracle = run_pycocotools(*scene)
    paths = write_scene(tmp_path, *scene)
    for sources, threads in ((scene, 1), (paths, 1), (paths, 7)):
        assert_same_arrays(evaluate_awkward(*sources, threads=threads), oracle)


@pytest.mark.parametrize("seed", range(6))
def test_any_thresholds_caps_and_ranges(seed):
    scene = random_scene(seed, images=6)
    thresholds = np.random.default_rng(seed).permutation(np.linspace(0, 1, 71))
    ranges = {f"to{high}": (high / 4, high) for high in (64, 256, 1024, 4096, 16384)}
    result = evaluate_awkward(*scene, iou=thresholds, max_dets=[7, 2, 3, 1], area_ranges=ranges)
    oracle = run_pycocotools(
        *scene, iouThrs=thresholds, maxDets=[1, 2, 3, 7], areaRng=[(0, 1e10), *ranges.values()]
    )
    assert_same_arrays(result, oracle)
    precision, recall = with_nan(oracle.eval["precision"]), with_nan(oracle.eval["recall"])
    assert result.mmap == pytest.approx(np.nanmean(precision[..., 0, -1]), abs=1e-14)
    assert result.metrics["AP_to1024"] == pytest.approx(
        np.nanmean(precision[..., 3, -1]), abs=1e-14
    )
    assert result.metrics["AR2"] == pytest.approx(np.nanmean(recall[..., 0, 1]), abs=1e-14)
    np.testing.assert_allclose(result.ap, precision[..., 0, -1].mean(axis=1).T, rtol=0, atol=1e-14)
    np.testing.assert_array_equal(result.recall, recall[..., 0, -1].T)


@pytest.mark.parametrize("seed", range(10))
def test_the_match_table_names_the_same_objects(seed):
    scene = random_scene(seed)
    table, oracle = evaluate_awkward(*scene).matches, run_pycocotools(*scene)
    areas = dict(zip(map(tuple, oracle.params.areaRng), oracle.params.areaRngLbl, strict=True))
    ids = np.append(table.truth.ids, [0])
    for index, threshold in enumerate(oracle.params.iouThrs):
        ours = {area: table.at(threshold, area) for area in areas.values()}
        for cell in filter(None, oracle.evalImgs):
            matches, rows = ours[areas[tuple(cell["aRng"])]], np.array(cell["dtIds"], int) - 1
            assert ids[matches.object[rows]].tolist() == cell["dtMatches"][index].tolist()
            assert matches.ignored[rows].tolist() == cell["dtIgnore"][index].tolist()
            missed = (cell["gtMatches"][index] == 0) & (cell["gtIgnore"] == 0)
            ours_missed = np.isin(cell["gtIds"], table.truth.ids[matches.missed])
            assert ours_missed.tolist() == missed.tolist()


def test_means_hold_without_the_samples(monkeypatch):
    monkeypatch.setattr(classes, "MAX_SAMPLES", 0)
    scene = random_scene(1)
    ours = list(deteval.evaluate(*scene).metrics.values())
    np.testing.assert_allclose(ours, with_nan(run_pycocotools(*scene).stats), rtol=0, atol=1e-14)


def test_coco_val2014_to_the_last_digit(data):
    folder = data / "coco_val2014_100"
    assert deteval.evaluate(folder / "gt.json", folder / "dt_bbox.json").mmap == 0.5045806987249628


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("coco_val2014_100", None),
        ("coco_medical_waste", "annotation ids shifted by +1"),
        ("coco_blood_cells_segm", "annotation ids shifted by +1"),
    ],
)
def test_public_box_results(data, name, variant):
    results = json.loads((data / name / "expected.json").read_text())["results"]
    expected = next(r for r in results if r["iou_type"] == "bbox" and r.get("variant") == variant)
    result = deteval.evaluate(data / name / expected["gt"], data / name / expected["dt"])
    assert result.metrics == pytest.approx(expected["values"], abs=1e-14)
    ours = {str(row["id"]): row["AP"] for row in result.per_class()}
    assert ours == pytest.approx(expected["ap_by_category_id"], abs=1e-14)


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
@pytest.mark.parametrize("seed", range(10))
def test_pooled_classes_break_ties_as_pycocotools_does(seed):
    truth, detections = random_scene(seed)
    detections = [row | {"score": round(row["score"])} for row in detections]
    listed = {category["id"] for category in truth["categories"]}
    detections = [row for row in detections if row["category_id"] in listed]
    reference = run_pycocotools(truth, detections, useCats=0)
    result = evaluate_awkward(truth, detections, rules={"class_agnostic": True})
    assert result.mmap == pytest.approx(reference.eval["precision"][..., 0, -1].mean(), abs=1e-12)
