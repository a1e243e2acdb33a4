"""Each protocol against the recorded output of its own evaluator: see fixtures/oracles."""

import json
import math
from itertools import product

import pytest

import deteval
from deteval import Detections, GroundTruth
from deteval.protocols import LVIS, LVIS_FIXED, OPENIMAGES

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


@pytest.fixture(params=range(8))
def case(request, fixtures):
    """A scene, and a function that gives an oracle's results on it."""

    def load(name):
        return json.loads((fixtures / "oracles" / f"{name}.json").read_text())

    scene = load("scenes")[request.param]
    return (scene["truth"], scene["detections"]), lambda name: load(name)["results"][request.param]


def rotated(truth, detections):
    def columns(records, *keys):
        return ([each[key] for each in records] for key in ("image_id", "category_id", *keys))

    image, label, boxes, difficult = columns(truth["annotations"], "rotated", "difficult")
    objects = GroundTruth.from_arrays(image, label, polygons=boxes, difficult=difficult)
    image, label, boxes, scores = columns(detections, "rotated", "score")
    return objects, Detections.from_arrays(image, label, None, scores, polygons=boxes)


@pytest.mark.parametrize("protocol", ["voc07", "voc12"])
def test_voc(case, protocol):
    scene, oracle = case
    # mmeval puts difficult objects last, which decides equal overlaps, and works in float32.
    scene[0]["annotations"].sort(key=lambda each: each["difficult"])
    ours = deteval.evaluate(*scene, protocol).metrics
    assert ours == pytest.approx(oracle("voc")[protocol], abs=1e-6)


def test_dota(case):
    scene, oracle = case
    ours = deteval.evaluate(*rotated(*scene), "dota").metrics
    assert ours == pytest.approx(oracle("dota")["dota"], abs=1e-12)


@pytest.mark.parametrize(
    ("name", "protocol"),
    [
        ("bbox", LVIS),
        ("segm", LVIS.derive(iou_type="segm")),
        ("cap", LVIS.derive(max_dets=6)),
        ("fixed", LVIS_FIXED.derive(iou_type="segm", max_dets=12)),
    ],
)
def test_lvis(case, name, protocol):
    scene, oracle = case
    expected = [math.nan if each == -1 else each for each in oracle("lvis")[name].values()]
    ours = list(deteval.evaluate(*scene, protocol).metrics.values())
    assert ours == pytest.approx(expected, abs=1e-12, nan_ok=True)


@pytest.mark.parametrize("weight", [0.0, 0.5, 1.0])
def test_open_images(case, weight):
    scene, oracle = case
    ours = deteval.evaluate(*scene, OPENIMAGES.derive(group_weight=weight)).metrics
    assert ours == pytest.approx(oracle("openimages")[str(weight)], abs=1e-12)


@pytest.mark.parametrize("iou_type", ["bbox", "obb", "segm", "keypoints"])
@pytest.mark.parametrize(
    ("release", "case"),
    # The older matcher breaks equal overlaps by an unstable sort, so it gets the scenes without.
    [*product(["8.4.190"], range(8)), *product(["8.3.0", "8.4.100"], range(1, 8, 2))],
    indirect=["case"],
)
def test_ultralytics(case, release, iou_type):
    scene, oracle = case
    sources = rotated(*scene) if iou_type == "obb" else scene
    ours = deteval.evaluate(*sources, f"ultralytics-{release}", iou_type).metrics
    assert ours == pytest.approx(oracle(f"ultralytics-{release}")[iou_type], abs=1e-12)
