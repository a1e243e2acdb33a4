"""The installed pycocotools, unmodified, as an oracle."""

import contextlib
import copy
import io

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def run_pycocotools(truth, detections, iou_type="bbox", **params):
    """The accumulated COCOeval; it is summarised too if no parameter is changed."""
    with contextlib.redirect_stdout(io.StringIO()):
        dataset = COCO()
        dataset.dataset = copy.deepcopy(truth)
        dataset.createIndex()
        run = COCOeval(dataset, dataset.loadRes(copy.deepcopy(detections)), iou_type)
        for name, value in params.items():
            setattr(run.params, name, value)
        run.evaluate()
        run.accumulate()
        if not params:
            run.summarize()
    return run


def with_nan(values):
    return np.where(np.asarray(values) == -1, np.nan, values)


def assert_same_arrays(result, oracle):
    """Every precision, recall and score, to the bit."""
    for name, ours in result.coco_arrays()._asdict().items():
        np.testing.assert_array_equal(ours, with_nan(oracle.eval[name]), err_msg=name)
    if len(oracle.stats):
        np.testing.assert_array_equal(list(result.metrics.values()), with_nan(oracle.stats))
