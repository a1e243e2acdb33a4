"""The real MeanAveragePrecision, with and without `install()`."""

import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch
from pycocotools import mask
from support.fallbacks import fallbacks  # noqa: F401
from support.reference import run_pycocotools
from support.scenes import random_scene, with_masks, write_scene
from torchmetrics.detection import mean_ap

from deteval import compat


@pytest.fixture(autouse=True)
def torchvision(monkeypatch):
    """A stand-in where torchvision is absent. The metric uses only its `box_convert`."""

    def box_convert(boxes, in_fmt, out_fmt):
        assert in_fmt == out_fmt
        return boxes.clone()

    if find_spec("torchvision") is None:
        monkeypatch.setattr(mean_ap, "_TORCHVISION_AVAILABLE", True)
        ops = SimpleNamespace(box_convert=box_convert)
        monkeypatch.setitem(sys.modules, "torchvision", SimpleNamespace(ops=ops))
        monkeypatch.setitem(sys.modules, "torchvision.ops", ops)


def per_image(dataset, **columns):
    for image in dataset.imgs:
        records = dataset.imgToAnns[image]
        bitmaps = [torch.tensor(mask.decode(dataset.annToRLE(each))).bool() for each in records]
        yield {
            "boxes": torch.tensor([each["bbox"] for each in records]).float().reshape(-1, 4),
            "masks": torch.stack(bitmaps)
            if records
            else torch.zeros((0, 96, 103), dtype=torch.bool),
            "labels": torch.tensor([each["category_id"] for each in records], dtype=torch.int64),
            **{
                name: torch.tensor([each[key] for each in records]) for name, key in columns.items()
            },
        }


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
@pytest.mark.parametrize("iou_type", ["bbox", "segm", ("bbox", "segm")])
@pytest.mark.parametrize(
    "options",
    [
        {"class_metrics": True},
        {"extended_summary": True},
        {"average": "micro", "class_metrics": True},
        {"iou_thresholds": [0.3, 0.5], "max_detection_thresholds": [1, 3, 5]},
    ],
)
def test_results_are_identical(iou_type, options):
    loaded = run_pycocotools(*with_masks(random_scene(3), 3))
    targets = list(per_image(loaded.cocoGt, iscrowd="iscrowd", area="area"))
    predictions = list(per_image(loaded.cocoDt, scores="score"))

    def compute():
        metric = mean_ap.MeanAveragePrecision("xywh", iou_type, **options)
        metric.update(predictions, targets)
        return metric.compute()

    expected = compute()
    with compat.install():
        found = compute()
    assert max(value for name, value in expected.items() if name.endswith("map_50")) > 0
    assert found.keys() == expected.keys()
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_files_are_converted_alike(tmp_path):
    dt, gt = map(str, write_scene(tmp_path, *with_masks(random_scene(3), 3))[::-1])
    convert = mean_ap.MeanAveragePrecision().coco_to_tm
    expected = convert(dt, gt, ["bbox", "segm"])
    with compat.install():
        torch.testing.assert_close(convert(dt, gt, ["bbox", "segm"]), expected, rtol=0, atol=0)
