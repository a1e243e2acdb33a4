"""The public sets, each in the formats that it was published in."""

import json
from itertools import product

import pytest
from support.inputs import load

import deteval

pytestmark = pytest.mark.filterwarnings("error::deteval.InputWarning")

TRUTHS = ["voc_xml", "coco_cvat_export.json", "coco_v2.json", "cvat.xml", "labelme", "yolo",
          "openimages.csv"]  # fmt: skip
DETECTIONS = ["abs_xyxy", "abs_xywh", "rel_cxcywh", "coco.json"]


def expected(folder, protocol):
    results = json.loads((folder / "expected.json").read_text())["results"]
    return next(each["values"] for each in results if each.get("protocol") == protocol)


@pytest.fixture(scope="module")
def sizes(data):
    images = json.loads((data / "voc_100_multiformat/gt/coco_v2.json").read_text())["images"]
    return {image["file_name"]: (image["width"], image["height"]) for image in images}


@pytest.mark.parametrize(("gt", "dt"), list(product(TRUTHS, DETECTIONS)))
def test_every_pairing_of_layouts_gives_the_value_of_pycocotools(data, sizes, gt, dt):
    folder = data / "voc_100_multiformat"
    normalised = gt in ("yolo", "openimages.csv")
    result = deteval.evaluate(
        folder / "gt" / gt, folder / "dt" / dt, image_sizes=sizes if normalised else None
    )
    # Rounding moves some normalised boxes off a threshold that they met exactly.
    tolerance = 1e-3 if normalised or dt == "rel_cxcywh" else 1e-12
    assert result.metrics == pytest.approx(expected(folder, "coco"), abs=5 * tolerance)
    assert result.mmap == pytest.approx(expected(folder, "coco")["AP"], abs=tolerance)
    assert (result.n_images, result.n_objects.sum(), result.n_detections.sum()) == (100, 273, 452)


@pytest.mark.parametrize("gt", ["yolo", "openimages.csv"])
@pytest.mark.parametrize("dt", ["rel_cxcywh", "coco.json"])  # which lacks two images
def test_unknown_sizes_leave_only_the_size_ranges_undefined(data, gt, dt):
    folder = data / "voc_100_multiformat"
    result = deteval.evaluate(folder / "gt" / gt, folder / "dt" / dt)
    assert result.mmap == pytest.approx(expected(folder, "coco")["AP"], abs=1e-3)
    assert set(result.undefined) == {"APs", "APm", "APl", "ARs", "ARm", "ARl"}


@pytest.mark.parametrize(
    ("gt", "options"),
    [("labels", {}), ("data.yaml", {}), (".", {}), ("labels", {"dt_class_offset": 1})],
)
def test_ultralytics_predictions(data, gt, options):
    folder = data / "yolo_teeth_51"
    result = deteval.evaluate(
        folder / gt, folder / "predictions.json", image_sizes=folder / "image_sizes.csv", **options
    )
    assert result.metrics == pytest.approx(expected(folder, "coco"), abs=1e-12)
    assert result.classes.names[0] == "Canine (13)"
    assert any("numbered from 1" in note for note in result.notes) == (not options)


def test_text_files_give_the_published_voc_values(data):
    folder = data / "voc_indoor_85"
    result = deteval.evaluate(folder / "gt", folder / "dt", "voc12")
    assert result.mmap == pytest.approx(expected(folder, "voc")["all_point"]["mAP"], abs=1e-12)
    folder = data / "voc_toy_7"
    result = deteval.evaluate(folder / "gt", folder / "dt", "voc12", iou=0.3)
    assert result.mmap == pytest.approx(0.2456866804, abs=1e-10)


def test_a_table_and_devkit_results(data):
    folder = data / "voc_yolox_2151"
    sides = folder / "gt.csv", folder / "dt"
    truth, detections, *_ = load(*sides, image_list=folder / "images.txt")
    counts = len(truth.images), len(truth), truth.difficult.sum(), len(detections)
    assert counts == (2151, 6136, 1024, 109_842)
    assert deteval.evaluate(*sides, "voc12").mmap == pytest.approx(0.8415, abs=5e-5)


@pytest.mark.parametrize(
    ("name", "dt"), [("openimages_1000", "dt_synthetic.csv"), ("openimages_unit_3", "dt.csv")]
)
def test_open_images(data, name, dt):
    folder = data / name
    results = json.loads((folder / "expected.json").read_text())["results"]
    value = next(each for each in results if each["params"]["group_of_weight"] == 1)["values"]
    result = deteval.evaluate(
        folder / "boxes.csv", folder / dt, "openimages", image_labels=folder / "image_labels.csv"
    )
    assert result.mmap == pytest.approx(value["mAP"], abs=1e-9)
