from pathlib import Path

import numpy as np
import pytest
from support.scenes import write_scene

from deteval import compat
from deteval.compat import _per_image as per_image

GEOMETRIES = ["bbox", "segm", "keypoints"]


@pytest.mark.parametrize("iou_type", GEOMETRIES)
@pytest.mark.parametrize("seed", range(6))
def test_everything_equals_pycocotools(seed, iou_type, both, scene, opened, scored, monkeypatch):
    monkeypatch.setattr(per_image, "_PAIRS_PER_SEARCH", 40)
    crowded = {"images": 2, "classes": 1, "most_detections": 200} if seed == 5 else {}

    def script(api, *sides):
        return scored(api.COCOeval(*opened(api, *sides), iou_type))

    assert both(script, *scene(seed, iou_type, **crowded)).codes == []


@pytest.mark.parametrize("seed", [2, 3])  # without and with boxes of their own
@pytest.mark.parametrize(
    ("truth", "results", "iou_type"),
    [("segm", "segm", "bbox"), ("keypoints", "keypoints", "bbox"), ("segm", "bbox", "segm")],
)
def test_results_of_another_geometry(
    seed, truth, results, iou_type, both, scene, opened, scored, fallbacks
):
    if opened.reads_files and iou_type == "segm":  # `loadRes` makes polygons from the boxes
        fallbacks.expect(reading="no segmentation")

    def script(api, *sides):
        return scored(api.COCOeval(*opened(api, *sides), iou_type))

    both(script, scene(seed, truth)[0], scene(seed, results)[1])


@pytest.mark.parametrize("iou_type", GEOMETRIES)
def test_the_usual_path_builds_no_dicts(iou_type, scene, tmp_path):
    paths = write_scene(tmp_path, *scene(2, iou_type))
    truth = compat.COCO(paths[0])
    results = truth.loadRes(str(paths[1]))
    run = compat.COCOeval(truth, results, iou_type)
    run.evaluate()
    run.accumulate()
    run.summarize()
    assert truth.loadCats(truth.getCatIds())
    assert iou_type == "segm" or (truth._deferred.images and results._deferred.images)
    assert truth.loadImgs(truth.getImgIds())
    assert compat.coco.lazy_annotations_of(truth)
    assert compat.coco.lazy_annotations_of(results)


ON_THE_ENGINE = {
    "no classes": {"useCats": 0},
    "unsorted thresholds": {"iouThrs": np.array([0.75, 0.5, 0.75, 0, 1])},
    "many thresholds": {"iouThrs": np.linspace(0.05, 0.95, 37)},
    "float32 grids": {
        "iouThrs": np.linspace(0.5, 0.95, 10, dtype=np.float32),
        "recThrs": np.linspace(0, 1, 101, dtype=np.float32),
    },
    "unsorted caps": {"maxDets": [100, 2, 2, 1]},
    "low caps": {"maxDets": [1, 2, 3]},
    "own recalls": {"recThrs": [-1, 0, 0.3, 0.3, 1, 2]},
    "own ranges": {"areaRng": [[0, 500], [0, 500], [500, np.inf]]},
    "useSegm": {"useSegm": 0},
}
INHERITED = {  # with the reason for falling back
    "cap 0": ({"maxDets": [0, 1, 100]}, "max_dets must be"),
    "threshold above 1": ({"iouThrs": np.array([0.5, 50])}, "IoU thresholds must be"),
    "empty range": ({"areaRng": [[0, 1e10], [9, 1]]}, "area_ranges must"),
    "no images": ({"imgIds": []}, "no image or no class"),
    "no categories": ({"catIds": []}, "no image or no class"),
    "useCats 2": ({"useCats": 2}, "useCats is neither"),
}


@pytest.mark.parametrize("name", [*ON_THE_ENGINE, *INHERITED])
def test_edited_params(name, both, scene, opened, scored, fallbacks):
    if name in INHERITED:
        fallbacks.expect_inherited(INHERITED[name][1])

    def script(api, *sides):
        run = api.COCOeval(*opened(api, *sides), "bbox")
        params = INHERITED[name][0] if name in INHERITED else ON_THE_ENGINE[name]
        return scored(run, summary=False, **params)

    both(script, *scene(3))


@pytest.mark.parametrize("use_cats", [0, 1])
@pytest.mark.parametrize("iou_type", GEOMETRIES)
@pytest.mark.parametrize("repeats", [0, 1])
def test_unsorted_and_unknown_ids(
    repeats, iou_type, use_cats, both, scene, opened, scored, fallbacks
):
    if not use_cats and iou_type == "keypoints":
        fallbacks.expect_inherited("keypoints are scored without classes")
    elif not use_cats and repeats:
        fallbacks.expect_inherited("lists an id twice")
        if opened.reads_files:
            fallbacks.expect(reading="lists an id twice")

    def script(api, *sides):
        run = api.COCOeval(*opened(api, *sides), iou_type)
        images, classes = run.params.imgIds, [999, *run.params.catIds[::-1]]
        ids = {"imgIds": [*images[:0:-1], 5000, images[2]], "catIds": classes + classes * repeats}
        return scored(run, useCats=use_cats, **ids), scored(run)

    both(script, *scene(4, iou_type))


def test_text_ids(both, scene, opened, scored):
    truth, results = scene()
    for each in truth["images"]:
        each["id"] = f"image {each['id']}"
    for each in (*truth["annotations"], *results):
        each["image_id"] = f"image {each['image_id']}"
    both(lambda api, *s: scored(api.COCOeval(*opened(api, *s), "bbox")), truth, results)


def test_results_as_an_array(both, scene, tmp_path, scored):
    truth, results = scene()
    rows = np.float32([[r["image_id"], *r["bbox"], r["score"], r["category_id"]] for r in results])

    def script(api):
        dataset = api.COCO(write_scene(tmp_path, truth, [])[0])
        seen = scored(api.COCOeval(dataset, dataset.loadRes(rows), "bbox"))
        return seen["eval"], seen["evalImgs"]

    both(script)


@pytest.mark.parametrize("iou_type", GEOMETRIES)
@pytest.mark.parametrize("seed", [2, 3])
def test_the_dicts_are_pycocotools(seed, iou_type, both, scene, opened):
    def script(api, truth, results):
        names = "dataset", "anns", "imgs", "cats", "imgToAnns", "catToImgs"
        sides = opened(api, truth, results)
        for side in sides:
            first = side.dataset["annotations"][0]
            assert side.anns[first["id"]] is first is side.imgToAnns[first["image_id"]][0]
            assert side.imgs[side.dataset["images"][0]["id"]] is side.dataset["images"][0]
            assert type(side) is api.COCO
        return [[getattr(side, name) for name in names] for side in sides], results

    both(script, *scene(seed, iou_type))


RECORDED_CASES = sorted(Path(__file__).parents[2].glob("fixtures/cases/*/"))
RECORDED_FALLBACKS = {
    "duplicate-annotation-ids": {"reading": "share an id"},
    "empty-results": {"loadRes": "has no list of records"},
    "gt-without-annotations": {"COCO": "has no annotations"},
    "image-id-type-mismatch": {"loadRes": "unknown image"},
    "missing-area": {"reading": "has no area", "evaluate": "area is missing"},
    "missing-score": {"evaluate": "score"},
    "nan-score": {"evaluate": "score", "accumulate": ""},
    "negative-box-size": {"evaluate": "box", "accumulate": ""},
    "truncated-results": {"loadRes": "truncated"},
    "unknown-image-id": {"loadRes": "unknown image"},
    "utf8-bom": {"COCO": "byte-order mark"},
}


@pytest.mark.usefixtures("accepting_shared_ids")
@pytest.mark.parametrize("case", RECORDED_CASES, ids=lambda case: case.name)
def test_every_recorded_case(case, both, scored, fallbacks):
    fallbacks.expect(**RECORDED_FALLBACKS.get(case.name, {}))

    def script(api):
        truth = api.COCO(case / "gt.json")
        return scored(api.COCOeval(truth, truth.loadRes(str(case / "dt.json")), "bbox"))

    outcome = both(script, raises=True)
    if case.name == "clean-baseline":
        assert outcome.error is None
    if case.name == "empty-results":
        assert outcome.error[0] is IndexError
    if case.name == "duplicate-annotation-ids":
        assert outcome.codes == ["duplicate-annotation-id"]


def test_the_named_cases_are_recorded():
    assert {"clean-baseline", *RECORDED_FALLBACKS} <= {case.name for case in RECORDED_CASES}
