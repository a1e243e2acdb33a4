"""Predictions as JSON records, tables of unusual form, and files that no format claims."""

import json

import numpy as np
import pytest
from support.inputs import codes

import deteval
from deteval import InputError
from deteval._io.parsers import json_files
from deteval._utils import parallel

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
TRUTH = {
    "gt.csv": "image,class,x1,y1,x2,y2,image_width,image_height\na.jpg,cat,10,20,50,40,100,50\n"
}
BOX = {"xmin": 10, "ymin": 20, "xmax": 50, "ymax": 40}
FOUND = {"label": "cat", "score": 0.9, "box": BOX}
RESULT = {
    "name": "cat",
    "class": 3,
    "confidence": 0.9,
    "box": {"x1": 10, "y1": 20, "x2": 50, "y2": 40},
}
PREDICTION = {"x": 30, "y": 30, "width": 40, "height": 20, "class": "cat", "confidence": 0.9}
CORNERS = [[10, 20], [50, 20], [50, 40], [10, 40]]
XS, YS = np.transpose(CORNERS).tolist()
DARKNET = r"""[{"frame_id":1, "filename":"D:\data\new\a.jpg", "objects": [
{"class_id":0, "name":"cat", "confidence":0.9,
"relative_coordinates":{"center_x":0.3, "center_y":0.6, "width":0.4, "height":0.4}}]}]"""


@pytest.mark.parametrize(
    "contents",
    [
        {"dt/a.json": [FOUND], "dt/b.json": []},
        {"dt/all.json": {"a.jpg": [FOUND], "b.jpg": []}},
        {"dt/all.jsonl": json.dumps({"image": "a.jpg", "detections": [FOUND]})},
        {"dt/all.jsonl": json.dumps(FOUND | {"Image Path": "a.jpg"}, indent=1) + "\n"},
        {"dt/a.json": [RESULT | {"box": {"x1": 0.1, "y1": 0.4, "x2": 0.5, "y2": 0.8}}]},
        {"dt/all.json": [RESULT | {"file_name": "a.jpg"}]},
        {"dt/all.json": [{"image_path": "a.jpg", "predictions": [PREDICTION]}]},
        {"dt/a.json": [PREDICTION | {"detection_id": "d"}]},
        {"dt/result.json": DARKNET},
        {"dt/all.csv": "a.jpg,10,20,50,40,cat,0.9\nb.jpg,,,,,,\n"},
        {"dt/all.csv": "Report,,,,,,,\na.jpg,10,20,50,40,cat,0.9,\n```\n"},
        {"dt/all.csv": "Run 3\n\na.jpg;10,0;20;50;40;0,9;cat\n"},
    ],
)
def test_records_in_many_arrangements(files, contents):
    files(TRUTH | contents)
    result = deteval.evaluate("gt.csv", "dt")
    assert (result.map_at(0.9), codes(result)) == (pytest.approx(1), [])


@pytest.mark.parametrize(
    ("iou_type", "found"),
    [
        ("segm", [RESULT | {"segments": {"x": XS, "y": YS}}]),
        (
            "segm",
            {"predictions": [PREDICTION | {"points": [{"x": x, "y": y} for x, y in CORNERS]}]},
        ),
        ("segm", [FOUND | {"segmentation": [np.ravel(CORNERS).tolist()]}]),
        (
            "obb",
            [
                RESULT
                | {
                    "box": {
                        f"{a}{n}": v
                        for n, p in enumerate(CORNERS, 1)
                        for a, v in zip("xy", p, strict=True)
                    }
                }
            ],
        ),
        ("keypoints", [RESULT | {"keypoints": {"x": XS, "y": YS, "visible": [0.9] * 4}}]),
        (
            "keypoints",
            {
                "predictions": [
                    PREDICTION
                    | {"keypoints": [{"x": XS[n], "y": YS[n], "class_id": n} for n in (2, 0, 1)]}
                ]
            },
        ),
    ],
)
def test_the_shapes_of_predictions(files, iou_type, found):
    annotation = {
        "image_id": 1, "category_id": 1, "bbox": [10, 20, 40, 20], "area": 800,
        "segmentation": [np.ravel(CORNERS).tolist()],
        "keypoints": [10, 20, 2, 50, 20, 2, 50, 40, 2, 0, 0, 0],
    }  # fmt: skip
    truth = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 50}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [annotation],
    }
    files({"dt/a.json": found})
    options = {"sigmas": [0.1] * 4} if iou_type == "keypoints" else {}
    result = deteval.evaluate(truth, "dt", iou_type=iou_type, strict=True, **options)
    assert result.map_at(0.95) == pytest.approx(1)
    assert deteval.evaluate(truth, "dt", strict=True).map_at(0.95) == pytest.approx(1)


def test_a_failed_request_among_responses_is_named(files):
    files(
        TRUTH | {"dt/a.json": {"predictions": [PREDICTION]}, "dt/b.json": {"message": "Forbidden"}}
    )
    assert codes(deteval.evaluate("gt.csv", "dt")) == ["unread-files"]


def test_parallel_lists(files):
    objects = {"bbox": [[10, 20, 40, 20]], "category": [2], "area": [5], "id": [8]}
    lines = [
        {"file_name": "a.jpg", "objects": objects},
        {"file_name": "b.jpg", "objects": {"bbox": []}},
    ]
    files({"set/metadata.jsonl": "\n".join(map(json.dumps, lines)), "set/a.jpg": (8, 8)})
    rows = deteval.read("set")
    assert (len(rows.images), rows.classes.ids, rows.area.tolist()) == (2, (2,), [5])
    objects["category"].append(1)
    files({"set/metadata.jsonl": lines[0]})
    with pytest.raises(InputError, match=r"record 1: category is \[2, 1\], but must list one"):
        deteval.read("set")


@pytest.mark.parametrize(
    ("cell", "truth"),
    [
        ("cat 0.9 10 20 50 40 cat 0.5 60 0 90 10", TRUTH),
        ("0.9 10 20 40 20 0.5 60 0 30 10", TRUTH),
        ("0 1 10 20 50 40 14 1 0 0 1 1", {"gt.csv": TRUTH["gt.csv"].replace("cat", "0")}),
    ],
)
def test_the_groups_of_a_prediction_string(files, cell, truth):
    files(truth | {"dt.csv": f"image_id,PredictionString\nb,\na,{cell} \n"})
    box_format = "xyxy" if len(cell.split()) == 12 else "xywh"
    result = deteval.evaluate("gt.csv", "dt.csv", dt_box_format=box_format)
    assert result.mmap == pytest.approx(1)
    assert result.matches.detections.location(0).startswith("dt.csv, line 3")


def test_a_prediction_string_that_the_values_leave_open(files):
    files(TRUTH | {"dt.csv": "id,PredictionString\na,cat 0.9 10 20 50 40\n"})
    with pytest.raises(InputError, match="may be xyxy"):
        deteval.read("dt.csv")
    files({"dt.csv": "id,PredictionString\na,cat 0.9 10 20 50 40 cat\n"})
    with pytest.raises(InputError, match="line 2: PredictionString has 7 values"):
        deteval.read("dt.csv")


@pytest.mark.parametrize(
    "rows",
    [
        "b,No finding,,,,",
        "b,background,0,0,0,0",
        "b,14,,,,\nb,14,,,,\nb,14,NaN,NaN,NaN,NaN",
    ],
)
def test_a_row_that_reports_no_finding(files, rows):
    files({"gt.csv": f"image,class,x1,y1,x2,y2\na,cat,10,20,50,40\n{rows}\n"})
    truth = deteval.read("gt.csv")
    assert (len(truth), truth.images.ids, truth.classes.names) == (1, ("a", "b"), ("cat",))


@pytest.mark.parametrize("row", ["b,cat,,,,", "b,dog,,,,"])
def test_any_other_row_without_a_box_is_refused(files, row):
    files({"gt.csv": f"image,class,x1,y1,x2,y2\na,cat,10,20,50,40\n{row}\n", "dt/a.json": [FOUND]})
    with pytest.raises(InputError, match=r"line 3.*there is no bbox"):
        deteval.evaluate("gt.csv", "dt")


@pytest.mark.parametrize(
    ("labelled", "detected", "joins"),
    [
        ("3fa85f64-my_photo_1.jpg", "my photo (1).jpg", True),
        ("my photo.jpg", "3fa85f64__my_photo.jpg", True),
        ("my-photo-1-_jpg.rf.0123456789abcdef0123456789abcdef.jpg", "my photo (1).jpg", True),
        ("20240101-cam.jpg", "20240102-cam.jpg", False),
    ],
)
def test_names_that_were_changed_on_upload(files, labelled, detected, joins):
    rows = "image,class,score,x1,y1,x2,y2\nz.jpg,cat,1,0,0,9,9\n{},cat,1,0,0,9,9\n"
    files({"gt.csv": rows.format(labelled), "dt.csv": rows.format(detected)})
    assert deteval.evaluate("gt.csv", "dt.csv").n_images == (2 if joins else 3)


@pytest.mark.parametrize(
    ("contents", "seen", "nearest"),
    [
        (
            {"gt.json": [{"image": "a", "annotations": [{"label": "cat", "x": 1}]}]},
            "'label'",
            "createml",
        ),
        ({"gt.json": [{"filename": "a.jpg", "regions": [{"tag": "cat"}]}]}, "'regions'", "via"),
        ({"gt.json": {"version": 3, "layers": []}}, "'layers'", "coco"),
        ({"gt.txt": "Car 0 0 -1 10 20 50 40 1 1 1 1 1 1\n"}, "14 fields", "kitti"),
        ({"gt.txt": "10,20,50,40,7,300,9,9\n"}, "8 fields", "visdrone"),
    ],
)
def test_a_file_that_no_format_claims(files, contents, seen, nearest):
    files(contents)
    with pytest.raises(
        InputError, match=f"no format that is known.*{seen}.*nearest is {nearest},"
    ) as caught:
        deteval.read(next(iter(contents)))
    assert caught.value.code == "unknown-format"


def test_a_long_read_shows_progress_on_either_side(files, monkeypatch):
    monkeypatch.setattr(json_files, "_LONG_TEXT", 100)
    monkeypatch.setattr(json_files, "_OBJECTS_PER_STEP", 10)
    files({name: [FOUND | {"image": str(n)} for n in range(20)] for name in ("gt.json", "dt.json")})
    steps = []
    with parallel.using(2, lambda *step: steps.append(step)):
        deteval.evaluate("gt.json", "dt.json")
    assert {("Reading gt.json", 20, 40), ("Reading dt.json", 20, 40)} <= set(steps)
