"""Where pycocotools is surprising, or stricter than deteval's own readers."""

import json
import math

import numpy as np
import pytest

from deteval import InputError, compat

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


@pytest.mark.usefixtures("accepting_shared_ids")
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
def test_a_quirk_warns_where_it_changes_a_score(
    objects, params, ap, codes, both, boxes, opened, fallbacks
):
    if opened.reads_files and codes == ["duplicate-annotation-id"]:
        fallbacks.expect(reading="share an id")

    truth = data_set(*(OBJECT | each for each in objects))
    seen = both(boxes, truth, [BOX | {"score": 0.9}], params)
    assert seen.value["stats"][0] == pytest.approx(ap)
    assert seen.codes == codes


def objects_in_a_row(count):
    return [OBJECT | {"id": at + 1, "bbox": [20 * at, 0, 10, 10]} for at in range(count)]


@pytest.mark.parametrize("repeats", [2, 3])
def test_shared_ids_are_refused_above_one_in_a_hundred(repeats, both, boxes, opened, fallbacks):
    truth, results = data_set(*objects_in_a_row(200)), [BOX | {"score": 0.9}]
    for annotation in truth["annotations"][:repeats]:
        annotation["id"] = 200
    if repeats == 3:
        with pytest.raises(InputError, match=r"3 of 200 .*install\(accept=") as refusal:
            boxes(compat, truth, results, {})
        assert refusal.value.code == "duplicate-annotation-id"
        return
    fallbacks.allow("reading")
    assert both(boxes, truth, results, {}).codes == ["duplicate-annotation-id"]


def test_annotations_that_are_listed_twice_are_not_refused(both, boxes, fallbacks):
    fallbacks.allow("reading")
    truth = data_set(*objects_in_a_row(5), *objects_in_a_row(5))
    both(boxes, truth, [BOX | {"score": 0.9}], {})


def test_shared_ids_are_refused_where_a_method_is_overridden(opened):
    class Custom(compat.COCOeval):
        def _prepare(self):
            super()._prepare()

    truth = data_set(*(one | {"id": 1} for one in objects_in_a_row(5)))
    with pytest.raises(InputError, match="4 of 5"):
        Custom(*opened(compat, truth, [BOX | {"score": 0.9}]), "bbox").evaluate()


def test_what_install_accepts_ends_with_it(boxes, fallbacks):
    fallbacks.allow("reading")
    truth = data_set(*(one | {"id": 1} for one in objects_in_a_row(2)))
    with compat.install():
        with (
            compat.install(accept=["duplicate-annotation-id"]),
            pytest.warns(UserWarning, match="share"),
        ):
            assert boxes(compat, truth, [BOX | {"score": 0.9}], {})["stats"][0] == 0
        with pytest.raises(InputError, match="1 of 2"):
            boxes(compat, truth, [BOX | {"score": 0.9}], {})


@pytest.mark.usefixtures("accepting_shared_ids")
@pytest.mark.parametrize("seed", range(4))
def test_zero_and_shared_ids_in_a_whole_scene(seed, both, boxes, scene, opened, fallbacks):
    truth, results = scene(seed)
    for number, each in enumerate(truth["annotations"]):
        each["id"] = number % (3 + 9 * seed)
    ids = [record["id"] for record in truth["annotations"]]
    if opened.reads_files and len(set(ids)) < len(ids):
        fallbacks.expect(reading="share an id")
    both(boxes, truth, results, {})


def test_unsorted_recalls(both, boxes, scene, fallbacks):
    fallbacks.expect(accumulate="recThrs does not ascend")

    seen = both(boxes, *scene(), {"recThrs": np.array([0.1, 1, 0])})
    assert seen.codes == ["unsorted-recalls"]


def test_a_detection_with_id_zero_leaves_its_object_free(both, scored, fallbacks):
    fallbacks.expect_inherited("an id below 1")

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
PLAIN_RLE = {"size": [96, 103], "counts": [9888]}
# The geometry, 0 for the ground truth or 1 for the results, the field, and its value.
# These are scored by the engine, unless pycocotools refuses to load them.
ODD_FOR_THE_ENGINE = [
    *[("bbox", 0, "iscrowd", each) for each in (True, 1.0)],
    ("bbox", 0, "area", -1),
    *[("bbox", 0, "id", each) for each in (GONE, -3)],
    *[("bbox", 1, "bbox", each) for each in (GONE, [], [0, 0, 9], ["0", 0, 9, 9], [9, 9, -5, -5])],
    ("bbox", 1, "score", 1),
    *[("bbox", side, key, each) for side in (0, 1) for key in ("image_id", "category_id")
      for each in (GONE, "1", 12345, 1.5)],
    *[("segm", side, "segmentation", PLAIN_RLE) for side in (0, 1)],
    ("segm", 1, "segmentation", GONE),
    ("segm", 0, "bbox", GONE),
    ("keypoints", 0, "num_keypoints", 0),
]  # fmt: skip
# For these, `evaluate` is left to pycocotools.
ODD_FOR_PYCOCOTOOLS = [
    *[("bbox", 0, "iscrowd", each) for each in (GONE, None, "0", 2)],
    *[("bbox", 0, "area", each) for each in (GONE, None, "5", math.nan)],
    *[("bbox", 0, "id", each) for each in ("a", "7", 1.5)],
    *[("bbox", 0, "bbox", each) for each in (GONE, [], [0, 0, 9], ["0", 0, 9, 9], [9, 9, -5, -5])],
    *[("bbox", side, "bbox", each) for side in (0, 1)
      for each in ([0, 0, 9, 9, 1], (0, 0, 9, 9), [0, 0, math.inf, 9])],
    *[("bbox", 1, "score", each) for each in (GONE, None, "0.5", math.nan, math.inf, [0.5])],
    ("bbox", 1, "caption", "a cat"),
    ("segm", 0, "segmentation", GONE),
    *[("segm", side, "segmentation", each) for side in (0, 1)
      for each in (None, [], [[0, 0, 9, 9]], [0, 0, 9, 0, 9, 9], [[0, 0, 9, 0, 9, 9, 4]],
                   [[0, 0, 9, 0, 9, 9], [1, 1]], SMALL_RLE)],
    *[("keypoints", side, "keypoints", each) for side in (0, 1) for each in (GONE, [], [1, 1, 1])],
    *[("keypoints", 0, "num_keypoints", each) for each in (GONE, None)],
    ("keypoints", 0, "bbox", GONE),
    *[(kind, 0, "area", GONE) for kind in ("segm", "keypoints")],
]  # fmt: skip


@pytest.mark.parametrize(
    ("iou_type", "side", "key", "value"), ODD_FOR_THE_ENGINE + ODD_FOR_PYCOCOTOOLS
)
def test_an_odd_field_has_pycocotools_outcome(
    iou_type, side, key, value, both, scene, opened, scored, fallbacks
):
    fallbacks.allow("COCO", "loadRes", "reading")
    becomes_list = isinstance(value, tuple) and opened.reads_files
    if (iou_type, side, key, value) in ODD_FOR_PYCOCOTOOLS and not becomes_list:
        fallbacks.expect(evaluate="")
        fallbacks.allow("accumulate")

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


@pytest.mark.parametrize(
    ("size", "reason"),
    [
        ({}, "KeyError"),
        ({"width": 103.0, "height": 96.0}, "odd image size"),
        ({"width": 9, "height": 9}, "the mask's height"),
    ],
)
def test_odd_image_sizes(size, reason, both, scene, opened, scored, fallbacks):
    fallbacks.expect(evaluate=reason)
    fallbacks.allow("accumulate")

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
def test_odd_files(form, side, both, scene, scored, tmp_path, fallbacks):
    if form not in ("indented", "decoy"):
        fallbacks.expect(**{("COCO", "loadRes")[side]: ""})

    paths = [tmp_path / "gt.json", tmp_path / "dt.json"]
    for number, content in enumerate(scene()):
        paths[number].write_bytes((TEXTS[form] if number == side else json.dumps)(content).encode())

    def script(api):
        truth = api.COCO(paths[0])
        return scored(api.COCOeval(truth, truth.loadRes(str(paths[1])), "bbox"))

    assert (both(script, raises=True).error is None) == (form in ("indented", "decoy"))


def test_mistaken_calls(both, demo, tmp_path, fallbacks):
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
        lambda api: api.COCO(demo[0]).loadRes(demo[1]),  # a Path
        lambda api: api.COCO(demo[0]).absent,
        lambda api: evaluated(api).summarize(),
    ):
        assert both(script, raises=True).error
    both(with_listed_thresholds, raises=True)  # an error from NumPy 2.4 on, and none before

    fallbacks.expect(COCO="not a plain file", evaluate="", accumulate="")
    for script in (
        lambda api: api.COCO(tmp_path / "absent.json"),
        lambda api: api.COCOeval(api.COCO(demo[0]), None, "bbox").evaluate(),
        lambda api: api.COCOeval(api.COCO(demo[0]), None, "bbox").accumulate(),
        lambda api: evaluated(api, iouType="boxes"),
    ):
        assert both(script, raises=True).error
