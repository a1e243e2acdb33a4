"""Whatever is edited, copied or deleted between two calls, the next call sees it."""

import copy
import errno
import json
import pickle

import pytest
from support.fallbacks import EVAL_IMGS_EXIST
from support.scenes import write_scene

from deteval import compat
from deteval._utils import parallel
from deteval.compat import _file_copies


def shrink(annotations):
    for each in list(annotations)[::2]:
        each["bbox"][2] /= 2


def replace_data_set(coco):
    coco.dataset = {**coco.dataset, "annotations": coco.dataset["annotations"][::2]}
    coco.createIndex()


EDITS = {
    "dataset": lambda coco: shrink(coco.dataset["annotations"]),
    "anns": lambda coco: shrink(coco.anns.values()),
    "loadAnns": lambda coco: shrink(coco.loadAnns(coco.getAnnIds())),
    "a shallow copy": lambda coco: shrink(copy.copy(coco).anns.values()),
    "imgToAnns": lambda coco: coco.imgToAnns.pop(next(iter(coco.imgToAnns))),
    "assigned imgToAnns": lambda coco: setattr(coco, "imgToAnns", {}),
    "indexed again": replace_data_set,
}


@pytest.mark.parametrize("edited", [0, 1])
@pytest.mark.parametrize("edit", EDITS)
def test_edits_between_evaluations(edit, edited, both, scene, opened, scored):
    def script(api, *inputs):
        cocos = opened(api, *inputs)
        run = api.COCOeval(*cocos, "bbox")
        run.evaluate()
        EDITS[edit](cocos[edited])
        run.accumulate()
        return run.eval, run.evalImgs, run.ious, scored(run)

    before, _, _, after = both(script, *scene()).value
    assert (before["precision"] != after["eval"]["precision"]).any()


IMAGE_EDITS = {
    "none": lambda coco: None,
    "imgs": lambda coco: coco.imgs.pop(next(reversed(coco.imgs))),
    "assigned imgs": lambda coco: setattr(coco, "imgs", dict.fromkeys(coco.getImgIds()[::-1])),
    "a shallow copy": lambda coco: copy.copy(coco).imgs.update({-1: {"id": -1}}),
    "the list": lambda coco: coco.dataset["images"].pop(),
    "one image": lambda coco: coco.loadImgs(coco.getImgIds())[0].update(note="edited"),
}


@pytest.mark.parametrize("is_early", [False, True])
@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("edit", IMAGE_EDITS)
def test_edits_of_images_before_or_after_loading_results(
    edit, as_list, is_early, both, scene, tmp_path
):
    def script(api, truth, results):
        truth["images"].append({"id": 10**6})
        paths = write_scene(tmp_path, truth, results)
        coco = api.COCO(paths[0])
        IMAGE_EDITS[edit if is_early else "none"](coco)
        found = coco.loadRes(results if as_list else str(paths[1]))
        IMAGE_EDITS["none" if is_early else edit](coco)
        return [(one.getImgIds(), one.imgs, one.dataset["images"]) for one in (found, coco)]

    both(script, *scene())


@pytest.mark.parametrize("extra", [{"id": 1.0}, {"id": "a"}, {"id": 7}, {"name": "no id"}, 3])
def test_unusual_images(extra, both, scene, tmp_path, fallbacks):
    fallbacks.allow("COCO")

    def script(api, truth, results):
        truth["images"] += [{"id": 7, "name": "first"}, extra]
        coco = api.COCO(write_scene(tmp_path, truth, results)[0])
        return list(map(repr, coco.getImgIds())), coco.imgs, coco.dataset

    both(script, *scene(), raises=True)


def test_a_data_set_counts_only_once_it_is_indexed(both, scene, opened, scored):
    def script(api, *inputs):
        run = api.COCOeval(*opened(api, *inputs), "bbox")
        run.cocoGt.dataset = {"annotations": []}
        return scored(run)

    assert both(script, *scene()).value["stats"][0] > 0


@pytest.mark.parametrize("name", ["imgIds", "catIds", "maxDets", "areaRng", "recThrs"])
@pytest.mark.parametrize("passed", [False, True])
def test_params_edited_before_accumulate(name, passed, both, scene, opened, fallbacks):
    if name != "recThrs":
        fallbacks.expect(accumulate="params changed")

    def script(api, *inputs):
        run = api.COCOeval(*opened(api, *inputs), "bbox")
        run.evaluate()
        params = copy.deepcopy(run.params) if passed else run.params
        setattr(params, name, getattr(params, name)[1:])
        run.accumulate(params if passed else None)
        return run.eval

    both(script, *scene())


def test_entries_edited_before_accumulate(both, scene, opened, fallbacks):
    fallbacks.expect(accumulate=EVAL_IMGS_EXIST)

    def script(api, *inputs):
        run = api.COCOeval(*opened(api, *inputs), "bbox")
        run.evaluate()
        for entry in filter(None, run.evalImgs):
            entry["dtMatches"][:] = 0
        run.accumulate()
        return run.eval

    assert both(script, *scene()).value["precision"].max() == 0


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda run: pickle.loads(pickle.dumps(run))])
@pytest.mark.parametrize("bytes_in_memory", [0, 1 << 24])
def test_copies_at_every_step_with_the_files_gone(
    bytes_in_memory, clone, iou_type, both, scene, tmp_path, monkeypatch
):
    monkeypatch.setattr(_file_copies, "_MOST_BYTES_IN_MEMORY", bytes_in_memory)

    def script(api, *inputs):
        paths = write_scene(tmp_path, *inputs)
        truth = api.COCO(paths[0])
        paths[0].write_text("{}")
        results = clone(truth).loadRes(str(paths[1]))
        paths[1].unlink()
        run = clone(api.COCOeval(truth, results, iou_type))
        shrink(truth.anns.values())
        for step in ("evaluate", "accumulate", "summarize"):
            getattr(run, step)()
            run = clone(run)
        return run.eval, run.stats, run.evalImgs, run.ious, results.dataset

    both(script, *scene(2, iou_type))


def test_a_file_that_changes_while_it_is_read_is_read_again(
    scene, tmp_path, fallbacks, monkeypatch
):
    fallbacks.expect(COCO="changed while it was read")
    truth, results = scene()
    path, _ = write_scene(tmp_path, truth, results)
    shorter, copy_of = truth | {"annotations": truth["annotations"][:1]}, _file_copies._copy_of

    def replace_and_copy(path):
        with open(path, "r+") as file:  # in place, as the scanner still has it open
            file.write(json.dumps(shorter).ljust(path.stat().st_size + 1))
        return copy_of(path)

    monkeypatch.setattr(_file_copies, "_copy_of", replace_and_copy)
    with parallel.using(threads=1):
        assert compat.COCO(path).dataset == shorter


@pytest.mark.parametrize("folder", ["absent", "full"])
def test_a_large_file_is_scanned_without_room_for_its_copy(folder, demo, tmp_path, monkeypatch):
    def run_out_of_room(file, copy):
        copy.write(file.read(100))
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "full").mkdir()
    monkeypatch.setattr(_file_copies, "_MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / folder))
    monkeypatch.setattr("shutil.copyfileobj", run_out_of_room)
    truth = compat.COCO(demo[0])
    assert compat.coco.lazy_annotations_of(truth)
    assert truth.dataset == json.loads(demo[0].read_text())


@pytest.mark.parametrize("name", ["imgs", "anns", "imgToAnns", "catToImgs"])
def test_an_index_can_be_deleted_before_it_is_read(name, both, demo):
    def script(api):
        truth = api.COCO(demo[0])
        delattr(truth, name)
        truth.createIndex()
        return getattr(truth, name)

    assert both(script).value
    with pytest.raises(AttributeError):
        del compat.COCO(demo[0]).images


def test_single_cells_after_evaluate(both, scene, opened):
    def script(api, *inputs):
        run = api.COCOeval(*opened(api, *inputs), "segm")
        run.evaluate()
        cells = sorted(cell for cell, objects in run._gts.items() if objects)
        return [(run.computeIoU(*cell), run.evaluateImg(*cell, [0, 900], 3)) for cell in cells]

    assert both(script, *scene(2, "segm")).value


@pytest.mark.parametrize("method", ["getAnnIds", "loadAnns", "annToRLE", "createIndex"])
def test_overridden_methods_of_the_data_set(method, both, scene, scored, tmp_path, fallbacks):
    if method == "annToRLE":
        fallbacks.expect_inherited("annToRLE is overridden")
    if method == "createIndex":
        fallbacks.expect(COCO="createIndex is overridden")

    def script(api, *inputs):
        def override(self, *arguments, **named):
            if method == "createIndex":
                del self.dataset["annotations"][::2]
            if method == "annToRLE":
                arguments = [arguments[0] | {"segmentation": [[0, 0, 30, 0, 30, 30]]}]
            value = getattr(api.COCO, method)(self, *arguments, **named)
            return value[::2] if isinstance(value, list) else value

        paths = write_scene(tmp_path, *inputs)
        truth = type("Own", (api.COCO,), {method: override})(paths[0])
        return scored(api.COCOeval(truth, truth.loadRes(str(paths[1])), "segm"))

    both(script, *scene(2, "segm"))


@pytest.mark.parametrize("where", ["instance", "class", "mask module"])
def test_a_patched_overlap_is_used(where, both, scene, opened, scored, fallbacks):
    fallbacks.expect_inherited("a method is overridden")

    def script(api, *inputs):
        run = api.COCOeval(*opened(api, *inputs), "bbox")
        owner = {"instance": run, "class": api.COCOeval}.get(where)
        with pytest.MonkeyPatch.context() as patch:
            if owner is None:
                patch.setattr("pycocotools.mask.iou", lambda *_: [])
            else:
                patch.setattr(owner, "computeIoU", lambda *_: [])
            return scored(run)

    assert both(script, *scene()).value["stats"][0] == 0


def test_an_overridden_list_of_images_sees_the_annotations(both, demo, scored):
    def script(api):
        class Labelled(api.COCO):
            def getImgIds(self):
                return super().getImgIds() if self.dataset["annotations"] else []

        truth = Labelled(demo[0])
        return scored(api.COCOeval(truth, truth.loadRes(str(demo[1])), "bbox"))

    both(script)
