"""Data frames and COCO objects are read like the files that they came from."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import deteval

pd = pytest.importorskip("pandas")
FOLDER = Path(__file__).parents[3] / "fixtures" / "formats"
AP50 = ((34 + 33 * 2 / 3) / 101 + 1) / 2  # worked out in test_readers.py
CORNERS = ["xmin", "ymin", "xmax", "ymax"]
FORMS = {
    "pandas": lambda frame: frame,
    "arrow": pa.table,
    "categories": lambda frame: frame.astype({"class": "category", "image": "category"}),
    "single precision": lambda frame: frame.astype(dict.fromkeys(CORNERS, "float32")),
    "reordered": lambda frame: frame.iloc[::-1],
    "image as index": lambda frame: frame.set_index("image"),
    "boxes as lists": lambda frame: frame.drop(columns=CORNERS).assign(
        bbox=[[x, y, right - x, low - y] for x, y, right, low in frame[CORNERS].to_numpy()]
    ),
}


def frames():
    return pd.read_csv(FOLDER / "gt.csv"), pd.read_csv(FOLDER / "dt.csv")


@pytest.mark.parametrize("form", FORMS)
def test_a_frame_on_either_side(form):
    truth, found = map(FORMS[form], frames())
    layouts = {"gt_box_format": "xywh", "dt_box_format": "xywh"} if "lists" in form else {}
    assert deteval.evaluate(truth, found, **layouts).map_at(0.5) == pytest.approx(AP50)
    layouts.pop("gt_box_format", None)
    assert deteval.evaluate(FOLDER / "voc", found, **layouts).map_at(0.5) == pytest.approx(AP50)


def test_the_result_does_not_share_the_frames_memory():
    truth, found = frames()
    scores = np.array([0.9, 0.8, 0.7, 0.85])
    result = deteval.evaluate(
        truth, pa.table(found.drop(columns="score")).append_column("score", pa.array(scores))
    )
    scores[:] = 0
    assert result.matches.detections.score.tolist() == [0.9, 0.8, 0.7, 0.85]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"score": [0.9, None, 0.7, 0.6]}, "detections table, row 2 .* no score"),
        ({"class": ["cat", 1, "cat", 2.5]}, "detections table.*one type"),
    ],
)
def test_a_faulty_frame_is_refused_by_name(change, message):
    truth, found = frames()
    with pytest.raises(deteval.InputError, match=message):
        deteval.evaluate(truth, found.assign(**change))


def test_a_column_of_lists_is_an_array():
    boxes = pd.Series([[0, 0, 4, 2], [1, 1, 2, 4]], index=[7, 3])
    assert deteval.GroundTruth.from_arrays([1, 1], [1, 1], boxes).area.tolist() == [8, 3]


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
@pytest.mark.parametrize(
    ("name", "iou_type"),
    [
        ("coco_val2014_100", "bbox"),
        ("coco_val2014_100", "segm"),
        ("coco_keypoints_val2017_250", "keypoints"),
    ],
)
def test_coco_objects_score_as_in_pycocotools(data, name, iou_type):
    files = sorted(map(str, (data / name).glob("dt*.json")))
    truth = COCO(str(data / name / "gt.json"))
    found = truth.loadRes(next((each for each in files if iou_type in each), files[0]))
    result = deteval.evaluate(truth, found, iou_type=iou_type)
    reference = COCOeval(truth, found, iou_type)
    reference.evaluate(), reference.accumulate(), reference.summarize()
    assert list(result.metrics.values()) == pytest.approx(reference.stats, abs=1e-12)
