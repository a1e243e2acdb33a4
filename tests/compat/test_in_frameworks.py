"""Long lists of results, single cells, and data loaders: the paths that frameworks take."""

import copy
import json
import multiprocessing
import pickle
from itertools import product

import numpy as np
import pytest
from support.fallbacks import EVAL_IMGS_EXIST
from support.inputs import NEEDS_POSIX

from deteval import compat
from deteval.compat.coco import lazy_annotations_of

GEOMETRIES = ["bbox", "segm", "keypoints"]


@pytest.fixture
def every_list_is_long(monkeypatch):
    monkeypatch.setattr("deteval.compat.coco._LONG_LIST", 1)


def indexed(api, dataset):
    coco = api.COCO()
    coco.dataset = dataset
    coco.createIndex()
    return coco


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("iou_type", GEOMETRIES)
def test_a_long_list_is_completed_only_when_it_is_read(
    seed, iou_type, every_list_is_long, both, scene, scored
):
    def script(api, truth, results):
        coco, before = indexed(api, truth), copy.deepcopy(results)
        found = coco.loadRes(results)
        run = scored(api.COCOeval(coco, found, iou_type))
        assert (results == before) if api is compat else "id" in results[0]
        for record in results:  # an edit through the caller's own list still counts
            record["score"] = 1 - record["score"]
        again = scored(api.COCOeval(coco, found, iou_type))
        assert found.anns[1] is results[0]
        return run, again, [(record["id"], record["area"]) for record in results]

    both(script, *scene(seed, iou_type))


ODD = {
    "float32": lambda rows: rows[1].update(
        bbox=[np.float32(side + 0.1) for side in rows[1]["bbox"]]
    ),
    "array": lambda rows: rows[1].update(bbox=np.array(rows[1]["bbox"], float)),
    "five numbers": lambda rows: [row["bbox"].append(0) for row in rows],
    "no box": lambda rows: rows[1].pop("bbox"),
    "text": lambda rows: rows[1].update(score="0.5"),
    "unknown image": lambda rows: rows[1].update(image_id=-7),
    "NumPy's ids": lambda rows: rows[1].update(image_id=np.int64(rows[1]["image_id"])),
    "caption": lambda rows: rows[0].update(caption="a cat"),
}


@pytest.mark.parametrize("change", ODD)
def test_an_odd_record_gives_what_pycocotools_gives(
    change, every_list_is_long, both, scene, fallbacks
):
    fallbacks.allow("loadRes", "reading", "evaluate", "accumulate")
    truth, results = scene()
    ODD[change](results)

    def script(api, truth, results):
        coco = indexed(api, truth)
        run = api.COCOeval(coco, coco.loadRes(results), "bbox")
        run.evaluate()
        run.accumulate()
        return run.eval

    if change == "no box":  # the same error, but from `evaluate`, so after other printed lines
        with pytest.raises(KeyError, match="bbox"):
            script(compat, truth, results)
    else:
        both(script, truth, results, raises=True)


@pytest.mark.parametrize("seed", range(12))
def test_single_cells_and_their_sum(seed, both, scene, fallbacks, monkeypatch):
    """Ids of 0 and below bring out pycocotools' quirks."""
    fallbacks.expect(accumulate=EVAL_IMGS_EXIST)
    iou_type = GEOMETRIES[seed % 3]

    def script(api, truth, results):
        for number, record in enumerate(truth["annotations"]):
            record["id"] = number
        coco = indexed(api, truth)
        found = coco.loadRes(results)
        for record in results:
            record["id"] -= 20 * (seed % 2)
        found.createIndex()
        run = api.COCOeval(coco, found, iou_type)
        params = run.params
        params.maxDets = [1, 3, 8]
        run._prepare()
        overlap = run.computeOks if iou_type == "keypoints" else run.computeIoU
        run.ious = {cell: overlap(*cell) for cell in product(params.imgIds, params.catIds)}
        cells = product(params.catIds, params.areaRng, params.imgIds)
        run.evalImgs = [run.evaluateImg(image, label, area, 8) for label, area, image in cells]
        run._paramsEval = copy.deepcopy(params)
        if api is compat:
            assert run._arrays_from_entries(params) is not None
        run.accumulate()
        return run.ious, run.evalImgs, run.eval, truth["annotations"]

    both(script, *scene(seed, iou_type, images=10))


def test_one_image_of_a_large_set_goes_cell_by_cell(both, scene, fallbacks):
    fallbacks.expect(evaluate="one batch")

    def script(api, truth, results):
        coco = indexed(api, truth)
        run = api.COCOeval(coco, coco.loadRes(results), "bbox")
        run.params.imgIds = [results[0]["image_id"]]
        run.evaluate()
        return run.evalImgs, run.cocoDt.dataset["categories"], run.cocoDt.cats

    both(script, *scene(images=100))


def test_a_pickle_from_before_images_were_deferred(demo):
    coco = compat.COCO(demo[0])
    assert coco.imgs
    del coco._deferred.images, coco._deferred.imgs
    opened = copy.deepcopy(pickle.loads(pickle.dumps(coco)))
    assert opened.dataset == json.loads(demo[0].read_text())
    assert opened.loadRes(str(demo[1])).getImgIds() == opened.getImgIds() == list(coco.imgs)


def exit_with_whether_it_is_unread(coco):
    raise SystemExit(lazy_annotations_of(coco) is not None)


@NEEDS_POSIX
def test_a_worker_gets_annotations_that_are_parsed_already(demo):
    forked, pickled = compat.COCO(demo[0]), compat.COCO(demo[0])
    assert lazy_annotations_of(copy.deepcopy(pickled)) is not None
    assert lazy_annotations_of(sent := pickle.loads(pickle.dumps(pickled))) is None
    assert sent.dataset == json.loads(demo[0].read_text())
    assert lazy_annotations_of(forked) is not None
    context = multiprocessing.get_context("fork")
    worker = context.Process(target=exit_with_whether_it_is_unread, args=(forked,))
    worker.start()
    worker.join()
    assert worker.exitcode == 0
