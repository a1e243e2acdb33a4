"""Where pycocotools is surprising, or stricter than deteval's own readers."""

import json
import math

import numpy as np
import pytest

GONE = object()
BOX = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}
OBJECT = BOX | {"id": 1, "area": 100, "iscrowd": 0}


def data_set(*annotations):
    return {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": list(annotations)}


@pytest.fixture
def boxes(opened, scored):
    def script(api, truth, results, params):
        return scored(api.COCOeval(*opened(api, truth, results), "bbox"), **params)

    return script


@pytest.mark.parametrize(
    ("objects", "params", "ap", "codes"),
    [
        ([{}], {}, 1, []),
        ([{"id": 0}], {}, 0, ["annotation-id-zero"]),
        ([{}, {"id": 0, "bbox": [50, 50, 10, 10]}], {}, 51 / 101, []),
        ([{}, {"bbox": [50, 50, 10, 10]}], {}, 0, ["duplicate-annotation-id"]),
        ([{"ignore": 1}], {}, 1, ["ignore-flag"]),
        ([{"ignore": 1, "iscrowd": 1}], {}, -1, []),
        ([{}], {"maxDets": [1, 10, 300]}, -1, ["headline-cap-missing"]),
    ],
)
def test_a_quirk_warns_where_it_changes_a_score(objects, params, ap, codes, both, boxes):
    truth = data_set(*(OBJECT | each for each in objects))
    seen = both(boxes, truth, [BOX | {"score": 0.9}], params | {"engine": True})
    assert seen.value["stats"][0] == pytest.approx(ap)
    assert seen.codes == codes


@pytest.mark.parametrize("seed", range(4))
def test_zero_and_shared_ids_in_a_whole_scene(seed, both, boxes, scene):
    truth, results = scene(seed)
    for number, each in enumerate(truth["annotations"]):
        each["id"] = number % (3 + 9 * seed)
    both(boxes, truth, results, {"engine": True})


def test_unsorted_recalls(both, boxes, scene):
    seen = both(boxes, *scene(), {"recThrs": np.array([0.1, 1, 0])})
    assert seen.codes == ["unsorted-recalls"]


def test_a_detection_with_id_zero_leaves_its_object_free(both, scored):
    def script(api):
        sides = api.COCO(), api.COCO()
        twins = [OBJECT | {"id": number, "score": 0.9} for number in (0, 1)]
        for side, annotations in zip(sides, ([dict(OBJECT)], twins), strict=True):
            side.dataset = data_set(*annotations)
            side.createIndex()
        return scored(api.COCOeval(*sides, "bbox"))

    seen = both(script)
    assert seen.value["stats"][8] == 2
    assert seen.codes == ["detection-id-zero"]


SMALL_RLE = {"size": [4, 4], "counts": "0`0"}
ODD_FIELDS = [
    *[("bbox", 0, "iscrowd", each) for each in (GONE, None, "0", 2, True, 1.0)],
    *[("bbox", 0, "area", each) for each in (GONE, None, "5", math.nan, -1)],
    *[("bbox", 0, "id", each) for each in (GONE, "a", "7", -3, 1.5)],
    *[("bbox", side, "bbox", each) for side in (0, 1)
      for each in (GONE, [], [0, 0, 9], [0, 0, 9, 9, 1], ["0", 0, 9, 9], [9, 9, -5, -5],
                   (0, 0, 9, 9), [0, 0, math.inf, 9])],
    *[("bbox", 1, "score", each) for each in (GONE, None, "0.5", math.nan, math.inf, [0.5], 1)],
    *[("bbox", side, key, each) for side in (0, 1) for key in ("image_id", "category_id")
      for each in (GONE, "1", 12345, 1.5)],
    ("bbox", 1, "caption", "a cat"),
    *[("segm", side, "segmentation", each) for side in (0, 1)
      for each in (GONE, None, [], [[0, 0, 9, 9]], [0, 0, 9, 0, 9, 9], [[0, 0, 9, 0, 9, 9, 4]],
                   [[0, 0, 9, 0, 9, 9], [1, 1]], SMALL_RLE, {"size": [96, 103], "counts": [9888]})],
    *[("keypoints", side, "keypoints", each) for side in (0, 1) for each in (GONE, [], [1, 1, 1])],
    *[("keypoints", 0, "num_keypoints", each) for each in (GONE, None, 0)],
    *[(kind, 0, key, GONE) for kind in ("segm", "keypoints") for key in ("bbox", "area")],
]  # fmt: skip


@pytest.mark.parametrize(("iou_type", "side", "key", "value"), ODD_FIELDS)
def test_an_odd_field_has_pycocotools_outcome(
    iou_type, side, key, value, both, scene, opened, scored
):
    def script(api, *sides):
        run = api.COCOeval(*opened(api, *sides), iou_type)
        return scored(run, summary=False, iouThrs=np.array([0.5]), recThrs=[0, 0.5])

    for seed, row in ((2, 0), (3, -1)):  # the first result decides how all are completed
        truth, results = scene(seed, iou_type, images=2, classes=1, most_detections=8)
        record = (truth["annotations"], results)[side][row]
        record[key] = value
        if value is GONE:
            del record[key]
        both(script, truth, results, raises=True)


@pytest.mark.parametrize("size", [{}, {"width": 103.0, "height": 96.0}, {"width": 9, "height": 9}])
def test_odd_image_sizes(size, both, scene, opened, scored):
    truth, results = scene(2, "segm")
    truth["images"] = [{"id": each["id"], **size} for each in truth["images"]]
    both(lambda api, *s: scored(api.COCOeval(*opened(api, *s))), truth, results, raises=True)


TEXTS = {
    "indented": lambda value: json.dumps(value, indent=2).replace("\n", "\r\n"),
    "byte order mark": lambda value: "\ufeff" + json.dumps(value),
    "cut off": lambda value: json.dumps(value)[:-9],
    "twice": lambda value: json.dumps(value) * 2,
    "lines": lambda value: "\n".join(map(json.dumps, value)),
    "empty": lambda value: "",
    "wrapped": lambda value: json.dumps({"annotations": value}),
    "decoy": lambda value: json.dumps(value).replace(
        "{", '{"decoy": {"annotations": [' + json.dumps(OBJECT) + "]}, ", 1
    ),
}


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("form", TEXTS)
def test_odd_files(form, side, both, scene, scored, tmp_path):
    paths = [tmp_path / "gt.json", tmp_path / "dt.json"]
    for number, content in enumerate(scene()):
        paths[number].write_bytes((TEXTS[form] if number == side else json.dumps)(content).encode())

    def script(api):
        truth = api.COCO(paths[0])
        return scored(api.COCOeval(truth, truth.loadRes(str(paths[1])), "bbox"))

    assert (both(script, raises=True).error is None) == (form in ("indented", "decoy"))


def test_mistaken_calls(both, demo, tmp_path):
    def evaluated(api, **params):
        truth = api.COCO(demo[0])
        run = api.COCOeval(truth, truth.loadRes(str(demo[1])), "bbox")
        vars(run.params).update(params)
        run.evaluate()
        return run

    def with_listed_thresholds(api):
        run = evaluated(api, iouThrs=[0.5, 0.75])
        run.accumulate()
        run.summarize()

    for script in (
        lambda api: api.COCO(tmp_path / "absent.json"),
        lambda api: api.COCO(demo[0]).loadRes(demo[1]),  # a Path
        lambda api: api.COCO(demo[0]).absent,
        lambda api: api.COCOeval(api.COCO(demo[0]), None, "bbox").evaluate(),
        lambda api: api.COCOeval(api.COCO(demo[0]), None, "bbox").accumulate(),
        lambda api: evaluated(api).summarize(),
        lambda api: evaluated(api, iouType="boxes"),
    ):
        assert both(script, raises=True).error
    both(with_listed_thresholds, raises=True)  # an error from NumPy 2.4 on, and none before
