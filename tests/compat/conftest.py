"""Run one script on pycocotools and on `deteval.compat`, and compare everything observable."""

import copy
import re
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from pycocotools import coco, cocoeval, mask
from support.fallbacks import fallbacks  # noqa: F401
from support.scenes import random_scene, with_keypoints, with_masks, write_scene

from deteval import InputWarning, compat

ORIGINAL = SimpleNamespace(COCO=coco.COCO, COCOeval=cocoeval.COCOeval, mask=mask)


def assert_same(ours, theirs, place="result"):
    if isinstance(theirs, cocoeval.Params):
        ours, theirs = vars(ours), vars(theirs)
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs), place
        for key in theirs.keys() - {"date"}:
            assert_same(ours[key], theirs[key], f"{place}[{key!r}]")
    elif isinstance(theirs, list | tuple):
        assert (type(ours), len(ours)) == (type(theirs), len(theirs)), place
        for number, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{place}[{number}]")
    elif isinstance(theirs, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), place
        assert ours.tobytes() == theirs.tobytes(), place
    else:
        assert ours == theirs or (ours != ours and theirs != theirs), place


@pytest.fixture
def both(capsys):
    """`script(api, *inputs)` must return, print and raise the same on both."""

    def run(script, *inputs, raises=False):
        seen = []
        for api in (ORIGINAL, compat):
            capsys.readouterr()
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                try:
                    value, error = script(api, *copy.deepcopy(inputs)), None
                except Exception as raised:
                    if not raises:
                        raise
                    value, error = None, (type(raised), str(raised))
            printed = re.sub(r"t=\d+\.\d\ds", "t=", capsys.readouterr().out)
            seen.append({"error": error, "value": value, "printed": printed})
        assert_same(seen[1], seen[0])
        ours = [str(item.message) for item in caught if item.category is InputWarning]
        return SimpleNamespace(**seen[1], codes=[text[1 : text.index("]")] for text in ours])

    return run


@pytest.fixture
def accepting_shared_ids(monkeypatch):
    """As `install(accept=...)`, which would also replace the classes that are the oracle."""
    monkeypatch.setattr(compat.cocoeval, "accepted_codes", {"duplicate-annotation-id"})


@pytest.fixture
def scene():
    def make(seed=1, iou_type="bbox", **size):
        add_shapes = {"segm": with_masks, "keypoints": with_keypoints}.get(iou_type)
        boxes = random_scene(seed, **{"images": 6, "classes": 2} | size)
        return add_shapes(boxes, seed) if add_shapes else boxes

    return make


@pytest.fixture(params=["files", "dicts"])
def opened(request, tmp_path):
    """`opened(api, truth, results)` gives the two `COCO` objects, from files or from dicts."""

    def load(api, truth, results):
        if request.param == "files":
            truth, results = map(str, write_scene(tmp_path, truth, results))
            dataset = api.COCO(truth)
        else:
            dataset = api.COCO()
            dataset.dataset = truth
            dataset.createIndex()
        return dataset, dataset.loadRes(results)

    load.reads_files = request.param == "files"
    return load


@pytest.fixture
def scored(fallbacks):  # noqa: F811
    """Run the three steps and return all that they store."""

    def score(run, summary=True, **params):
        vars(run.params).update(copy.deepcopy(params))
        run.evaluate()
        run.accumulate()
        if summary:
            run.summarize()
        if isinstance(run, compat.COCOeval) and "accumulate" not in fallbacks.allowed:
            assert {"evalImgs", "ious", "_gts"}.isdisjoint(vars(run))
        names = "eval", "stats", "params", "_paramsEval", "evalImgs", "ious"
        return copy.deepcopy({name: getattr(run, name) for name in names})

    return score
