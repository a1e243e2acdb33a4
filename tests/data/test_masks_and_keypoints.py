import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_mask
from support.awkward import evaluate_awkward
from support.masks import undrawn_masks
from support.reference import assert_same_arrays, run_pycocotools
from support.scenes import random_scene, with_keypoints, with_masks, write_scene

import deteval
from deteval import Detections, GroundTruth, InputError
from deteval._data.shapes import masks
from deteval._data.shapes.masks import Masks
from deteval._data.shapes.polygons import Polygons

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
DRESS = {"segm": with_masks, "keypoints": with_keypoints}


@pytest.mark.parametrize("iou_type", DRESS)
@pytest.mark.parametrize("seed", range(20))
def test_every_precision_and_recall_equals_pycocotools(seed, iou_type, tmp_path, monkeypatch):
    monkeypatch.setattr(masks, "_MASKS_PER_TASK", 5)
    crowded = {"images": 3, "classes": 1, "most_detections": 150} if seed % 5 == 0 else {}
    scene = DRESS[iou_type](random_scene(seed, **crowded), seed)
    oracle = run_pycocotools(*scene, iou_type)
    for sources, threads in ((scene, 1), (write_scene(tmp_path, *scene), 4)):
        assert_same_arrays(evaluate_awkward(*sources, iou_type=iou_type, threads=threads), oracle)


@pytest.mark.parametrize("iou_type", DRESS)
def test_every_overlap_equals_pycocotools_to_the_bit(iou_type):
    scene = DRESS[iou_type](random_scene(7, classes=1), 7)
    thresholds = np.array([0, 0.05, 1])
    oracle = run_pycocotools(*scene, iou_type, iouThrs=thresholds)
    result = deteval.evaluate(*scene, iou_type=iou_type, iou=thresholds)
    assert_same_arrays(result, oracle)
    theirs = np.concatenate([np.ravel(each) for each in oracle.ious.values()])
    np.testing.assert_array_equal(np.sort(result.matches.pairs.overlap), np.sort(theirs))


@pytest.mark.parametrize("iou_type", DRESS)
def test_boxes_are_taken_from_shapes_where_there_are_none(iou_type, tmp_path):
    scene = DRESS[iou_type](random_scene(2), 2)
    result = deteval.evaluate(*write_scene(tmp_path, *scene), iou_type="bbox")
    assert_same_arrays(result, run_pycocotools(*scene))
    assert "box-from-shape" in [finding.code for finding in result.warnings]


def test_boxes_stand_in_for_absent_masks():
    scene = with_masks(random_scene(2), 2)[0], random_scene(2)[1]
    result = deteval.evaluate(*scene, iou_type="segm", accept="shape-from-box")
    assert_same_arrays(result, run_pycocotools(*scene, "segm"))
    assert "shape-from-box" in [finding.code for finding in result.warnings]


def test_custom_sigmas(cli, tmp_path):
    scene, sigmas = with_keypoints(random_scene(4), 4, count=3), [0.03, 0.2, 0.07]
    oracle = run_pycocotools(*scene, "keypoints", kpt_oks_sigmas=np.array(sigmas))
    assert_same_arrays(deteval.evaluate(*scene, iou_type="keypoints", sigmas=sigmas), oracle)
    words = "eval", *write_scene(tmp_path, *scene), "--iou-type", "keypoints"
    assert "3 keypoints, but COCO has 17 sigmas" in cli(*words).err
    assert "they agree" in cli(*words, "--sigmas", *sigmas, "--verify").out


COORDINATES = st.floats(-30, 60, width=32) | st.integers(-20, 300).map(lambda n: n / 10)


@pytest.mark.slow
@settings(max_examples=300)
@given(
    st.lists(
        st.lists(st.tuples(COORDINATES, COORDINATES), min_size=3, max_size=7),
        min_size=1,
        max_size=3,
    ),
    st.integers(1, 40),
    st.integers(1, 40),
)
def test_polygons_fill_the_pixels_that_pycocotools_fills(rings, height, width):
    flat = [np.ravel(ring).tolist() for ring in rings]
    expected = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(flat, height, width)))
    each = Polygons.from_user(flat)
    polygon = Polygons(each.points, each.ring_offsets, np.array([0, len(rings)]))
    ours = undrawn_masks(polygon, [[height, width]])
    assert ours.counts(0) == coco_mask.encode(expected)["counts"].decode()


@given(arrays(bool, st.tuples(st.just(2), st.integers(1, 9), st.integers(1, 9))))
def test_the_rle_kernel_against_bitmaps(bitmaps):
    both = Masks.from_user(bitmaps)
    assert both.areas().tolist() == bitmaps.sum(axis=(1, 2)).tolist()
    assert both.shared_areas([0], both, [1]) == (bitmaps[0] & bitmaps[1]).sum()
    y, x = np.nonzero(bitmaps[0])
    box = [x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1] if len(x) else [0, 0, 0, 0]
    assert both.bounds()[0].tolist() == box


def test_the_documented_rle():
    assert (
        Masks.from_user([{"size": [10, 10], "counts": [5, 40, 3, 2, 50]}]).counts(0) == "5X13jN_1"
    )


def test_binary_arrays_and_keypoint_arrays():
    whole, half = np.zeros((2, 1, 20, 30), bool)
    whole[0, :10, :10] = half[0, :10, :6] = True
    result = deteval.evaluate(
        GroundTruth.from_arrays([1], [1], masks=whole),
        Detections.from_arrays([1], [1], None, [0.9], masks=half),
        iou_type="segm",
    )
    assert result.matches.at(0.5).overlap.tolist() == [0.6]
    record = {"image_id": 1, "category_id": 1, "score": 1}
    in_dicts = (
        {"annotations": [record | {"segmentation": whole[0]}]},
        [record | {"segmentation": half[0]}],
    )
    assert deteval.evaluate(*in_dicts, iou_type="segm").metrics["APs"] == pytest.approx(0.3)

    result = deteval.evaluate(
        GroundTruth.from_arrays([1], [1], [[0, 0, 10, 10]], keypoints=[[[1, 1, 2], [5, 5, 0]]]),
        Detections.from_arrays([1], [1], None, [0.9], keypoints=[[[2, 1], [50, 50]]]),
        iou_type="keypoints",
        sigmas=[0.1, 0.1],
    )
    assert result.matches.at(0.5).overlap[0] == pytest.approx(math.exp(-1 / (2 * 53 * 0.2**2)))


@pytest.mark.parametrize(
    ("iou_type", "side", "change", "message"),
    [
        ("segm", 1, {"segmentation": {"size": [96, 103], "counts": "5X13"}}, "RLE is corrupt"),
        ("segm", 1, {"segmentation": {"size": [96, 103], "counts": "o" * 30}}, "RLE is corrupt"),
        ("segm", 1, {"segmentation": {"size": [96, 103], "counts": "é!"}}, "RLE is corrupt"),
        ("segm", 1, {"segmentation": {"size": [96, 103], "counts": ""}}, "RLE is corrupt"),
        ("segm", 1, {"segmentation": {"size": [96, 103], "counts": [-5, 9893]}}, "RLE is corrupt"),
        ("segm", 1, {"segmentation": {"size": [96, 103], "counts": [1e30]}}, "RLE is corrupt"),
        ("segm", 1, {"segmentation": {"size": [103, 96], "counts": [9888]}}, r"\[103, 96\], but"),
        (
            "segm",
            1,
            {"segmentation": {"size": [10**6, 10**6], "counts": "0"}},
            "outside the limits",
        ),
        ("segm", 1, {"segmentation": {"size": [-4, -4], "counts": [16]}}, "outside the limits"),
        ("segm", 1, {"segmentation": {"size": [1.5, 2], "counts": [3]}}, "whole height"),
        ("segm", 1, {"segmentation": {"counts": "0"}}, "must be polygons, an RLE"),
        ("segm", 1, {"segmentation": None}, "no segmentation"),
        ("segm", 0, {"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "7 numbers"),
        ("segm", 0, {"segmentation": [[1, 2, 3, 4, 5, math.nan]]}, "coordinate nan"),
        ("segm", 0, {"segmentation": [[1, 2, 3, 4, 5, 1e12]]}, "within 10,000,000"),
        ("keypoints", 0, {"keypoints": [1, 2, 2]}, "3 numbers, but the others have 51"),
        ("keypoints", 1, {"keypoints": None}, "0 numbers, but the others have 51"),
        ("keypoints", 1, {"keypoints": [math.nan] * 51}, "NaN"),
    ],
)
def test_bad_shapes_get_a_clear_error(iou_type, side, change, message, tmp_path):
    scene = DRESS[iou_type](random_scene(2), 2)
    (scene[0]["annotations"], scene[1])[side][4] |= change
    for sources in (scene, write_scene(tmp_path, *scene)):
        with pytest.raises(InputError, match=f"record 5.*{message}"):
            deteval.evaluate(*sources, iou_type=iou_type)


def test_sides_that_lack_the_geometry():
    plain, posed = random_scene(2), with_keypoints(random_scene(2), 2)
    for scene, iou_type, message in (
        (plain, "segm", "no masks or polygons"),
        (plain, "keypoints", "no keypoints"),
        ((posed[0], with_keypoints(plain, 2, count=5)[1]), "keypoints", "5 keypoints, but"),
    ):
        with pytest.raises(InputError, match=message):
            deteval.evaluate(*scene, iou_type=iou_type)


@pytest.mark.parametrize("iou_type", DRESS)
def test_no_detections_score_zero(iou_type):
    assert deteval.evaluate(DRESS[iou_type](random_scene(2), 2)[0], [], iou_type=iou_type).mmap == 0


@pytest.mark.parametrize(
    ("name", "index"),
    [("coco_val2014_100", 2), ("coco_blood_cells_segm", 4), ("coco_keypoints_val2017_250", 0),
     ("keypoints_small", 0), ("lvis_val_100", 0), ("lvis_val_100", 1)],
)  # fmt: skip
def test_public_sets(data, name, index):
    expected = json.loads((data / name / "expected.json").read_text())["results"][index]
    paths = data / name / expected["gt"], data / name / expected["dt"]
    result = deteval.evaluate(*paths, expected["protocol"], expected["iou_type"])
    assert list(result.metrics) == list(expected["values"])
    assert result.metrics == pytest.approx(expected["values"], abs=1e-12)
    assert result.warnings == ()


def test_crowdpose_by_its_own_sigmas_and_box_scale(data):
    folder = data / "keypoints_small"
    expected = json.loads((folder / "expected.json").read_text())["results"][1]
    result = deteval.evaluate(
        folder / expected["gt"], folder / expected["dt"], iou_type="keypoints",
        sigmas=expected["params"]["sigmas"], rules={"keypoint_scale": "box"},
    )  # fmt: skip
    for ours, theirs in {"AP": "AP_all", "AP50": "AP_50", "AP75": "AP_75", "AR": "AR_all"}.items():
        assert result.metrics[ours] == pytest.approx(expected["values"][theirs], abs=1e-12)
