"""The ways in which well-known libraries call pycocotools, each written anew from its steps."""

import copy
import pickle
from itertools import product

import numpy as np
import pytest
from support.fallbacks import EVAL_IMGS_EXIST
from support.scenes import write_scene

from deteval import compat

GEOMETRIES = ["bbox", "segm", "keypoints"]


def indexed(api, dataset):
    coco = api.COCO()
    coco.dataset = dataset
    coco.createIndex()
    return coco


def in_batches(api, truth, results, iou_type, load, evaluate):
    """Match batch by batch, one of them empty and one repeated, then join and accumulate."""
    truth["categories"] = [{"id": each["id"]} for each in truth["categories"]]
    dataset = copy.deepcopy(indexed(api, truth))
    run = api.COCOeval(dataset, iouType=iou_type)
    images, seen, blocks = np.array(dataset.getImgIds()), [], []
    for number, batch in enumerate([*np.split(images, 3), images[:2]]):
        records = [dict(each) for each in results if each["image_id"] in batch and number != 1]
        run.cocoDt = load(dataset, records) if records else api.COCO()
        run.params.imgIds = list(np.unique(batch))
        block = np.asarray(evaluate(run)).reshape(-1, len(run.params.areaRng), len(batch))
        blocks.append(pickle.loads(pickle.dumps(block)))
        seen += run.params.imgIds
    images, firsts = np.unique(seen, return_index=True)
    run.evalImgs = list(np.concatenate(blocks, axis=2)[..., firsts].flatten())
    run.params.imgIds = list(images)
    run._paramsEval = copy.deepcopy(run.params)
    run.accumulate()
    run.summarize()
    return run.stats, pickle.loads(pickle.dumps(run.eval))


@pytest.mark.parametrize("iou_type", GEOMETRIES)
def test_torchvision(iou_type, both, scene, fallbacks):
    fallbacks.expect(accumulate=EVAL_IMGS_EXIST)

    def evaluate(run):
        run.evaluate()
        assert "evalImgs" not in vars(run) or not isinstance(run, compat.COCOeval)
        return run.evalImgs

    def script(api, truth, results):
        for each in results if iou_type == "segm" else ():
            bitmap = api.mask.decode(each["segmentation"])[..., None]
            (each["segmentation"],) = api.mask.encode(np.asfortranarray(bitmap))
            assert isinstance(each["segmentation"]["counts"], bytes)
        return in_batches(api, truth, results, iou_type, api.COCO.loadRes, evaluate)

    assert both(script, *scene(2, iou_type)).value[0][0] > 0


@pytest.mark.parametrize("iou_type", GEOMETRIES)
def test_detr_and_older_torchvision(iou_type, both, scene, fallbacks):
    # DETR calls the per-image methods itself, so the engine never runs.
    fallbacks.expect(accumulate=EVAL_IMGS_EXIST)

    def evaluate(run):
        params = run.params
        assert params.useSegm is None
        run._prepare()
        overlap = run.computeOks if params.iouType == "keypoints" else run.computeIoU
        run.ious = {cell: overlap(*cell) for cell in product(params.imgIds, params.catIds)}
        cells = product(params.catIds, params.areaRng, params.imgIds)
        return [run.evaluateImg(i, c, area, params.maxDets[-1]) for c, area, i in cells]

    def script(api, truth, results):
        def load(dataset, records):
            coco = api.COCO()
            coco.imgs, coco.cats = dataset.imgs, dataset.cats
            for number, each in enumerate(records, 1):
                x, y, width, height = each["bbox"]
                (rle,) = api.mask.frPyObjects(np.float64([[x, y, width, height]]), 96, 103)
                each |= {"id": number, "area": api.mask.area(rle), "bbox": api.mask.toBbox(rle)}
                coco.anns[number] = each
                coco.imgToAnns[each["image_id"]].append(each)
            return coco

        return in_batches(api, truth, results, iou_type, load, evaluate)

    assert both(script, *scene(3, iou_type)).value[0][0] > 0


def test_detectron2_reads_the_data_set_and_sets_sigmas(both, scene, scored, tmp_path):
    def script(api, truth, results):
        dataset = api.COCO(str(write_scene(tmp_path, truth, [])[0]))
        classes = dataset.loadCats(sorted(dataset.getCatIds()))
        images = dataset.loadImgs(sorted(dataset.imgs))
        objects = copy.deepcopy([dataset.imgToAnns[each["id"]] for each in images])
        assert sum(map(len, objects)) == len(dataset.anns)
        run = api.COCOeval(dataset, dataset.loadRes(results), "keypoints")
        params = {"kpt_oks_sigmas": np.full(17, 0.2), "imgIds": sorted(dataset.imgs)[1:]}
        return classes, images, objects, scored(run, **params)

    both(script, *scene(3, "keypoints"))


def test_detectron2_replaces_summarize(both, scene, opened, scored):
    def script(api, *inputs):
        class Capped(api.COCOeval):
            def summarize(self):
                self.stats = self.eval["recall"][:, :, 0, 2].max(axis=1)

        return scored(Capped(*opened(api, *inputs), "bbox"), maxDets=[1, 10, 500])

    assert both(script, *scene()).codes == []


def test_detectron2_replaces_evaluate_and_accumulate(both, scene, opened):
    def script(api, *inputs):
        class Custom(api.COCOeval):
            def evaluate(self):
                self._prepare()
                cells = list(product(self.params.imgIds, self.params.catIds))
                self.sizes = [(len(self._gts[cell]), len(self._dts[cell])) for cell in cells]
                self.ious = {cell: self.computeIoU(*cell) for cell in cells}

            def accumulate(self):
                best = np.mean([np.max(each, initial=0) for each in self.ious.values()])
                precision = np.full((10, 101, 4, 4, 3), best)
                self.eval = {"precision": precision, "recall": precision[:, 0]}

        run = Custom(*opened(api, *inputs), "segm")
        run.evaluate()
        run.accumulate()
        run.summarize()
        return run.sizes, run.ious, run.stats

    both(script, *scene(2, "segm"))


def test_detectron2_replaces_the_overlap_for_rotated_boxes(both, scene, opened, scored, fallbacks):
    fallbacks.expect_inherited("a method is overridden")
    if opened.reads_files:
        fallbacks.expect(loadRes="unusual form")

    def script(api, truth, results):
        class Rotated(api.COCOeval):
            def computeIoU(self, *cell):
                found = sorted(self._dts[cell], key=lambda each: -each["score"])
                upright = [each["bbox"][4] == 0 for each in found]
                return np.outer(upright, np.ones(len(self._gts[cell])))

        for number, each in enumerate(results):
            each["bbox"].append(number % 2 * 45)
        return scored(Rotated(*opened(api, truth, results), "bbox"))

    both(script, *scene())


@pytest.mark.parametrize("use_cats", [0, 1])
def test_mmdetection(use_cats, both, scene, scored, tmp_path):
    def script(api, truth, results):
        class Aliased(api.COCO):
            def __init__(self, annotation_file=None):
                super().__init__(annotation_file=annotation_file)
                self.by_image, self.by_class = self.imgToAnns, self.catToImgs

        dataset = Aliased(annotation_file=str(write_scene(tmp_path, truth, [])[0]))
        dataset.cats = dict(sorted(dataset.cats.items()))
        dataset.dataset["categories"] = list(dataset.cats.values())
        classes = dataset.getCatIds([each["name"] for each in truth["categories"][:2]], [], [])
        images = dataset.getImgIds([], classes[:1])
        objects = copy.deepcopy(dataset.loadAnns(dataset.getAnnIds(images, [], [], None)))
        run = api.COCOeval(dataset, dataset.loadRes(results), "segm")
        params = {"catIds": classes, "imgIds": images, "maxDets": [100, 300, 1000]}
        return objects, dataset.by_class, scored(run, useCats=use_cats, **params)

    both(script, *scene(2, "segm"))


class InWorkers:
    def evaluate(self):
        params = self.params
        self.evalImgs = []
        for label in params.catIds:
            worker = pickle.loads(pickle.dumps(self))
            worker._prepare()
            cells = product(params.areaRng, params.imgIds)
            self.evalImgs += [worker.evaluateImg(i, label, area, 100) for area, i in cells]
        self._paramsEval = copy.deepcopy(params)

    def evaluateImg(self, image, label, area, cap):
        self.ious[image, label] = self.computeIoU(image, label)
        return super().evaluateImg(image, label, area, cap)


def test_mmdetection_in_workers(both, scene, opened, scored, monkeypatch, fallbacks):
    # The workers call the per-image methods, so the engine never runs. They are pickled copies in
    # this process, so `fallbacks` watches them too.
    fallbacks.expect(accumulate=EVAL_IMGS_EXIST)

    def script(api, *inputs):
        parallel = type("Parallel", (InWorkers, api.COCOeval), {})
        monkeypatch.setitem(globals(), "Parallel", parallel)  # where pickle looks for it
        return scored(parallel(*opened(api, *inputs), "bbox"))

    both(script, *scene())


def test_torchmetrics(both, scene, scored):
    def script(api, truth, results):
        place = {each["id"]: number for number, each in enumerate(truth["images"])}
        found = [each | {"id": n, "area": 1, "iscrowd": 0} for n, each in enumerate(results, 1)]
        cocos = [
            indexed(api, truth | {
                "images": [{"id": each} for each in place.values()],
                "annotations": [each | {"image_id": place[each["image_id"]]} for each in rows],
            })
            for rows in (truth["annotations"], found)
        ]  # fmt: skip
        for each in cocos[1].dataset["annotations"]:
            each["area"] = 2000 * each["score"]
        run = api.COCOeval(*cocos, iouType="bbox")
        run.params.iouThrs = np.float64(np.float32(run.params.iouThrs))
        run.params.recThrs = np.float64(np.float32(run.params.recThrs))
        whole = scored(run)
        return whole, [scored(run, catIds=[each]) for each in list(run.params.catIds)]

    both(script, *scene())
