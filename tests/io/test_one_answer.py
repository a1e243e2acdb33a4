"""Scores and thresholds stay the same when their input is converted, saved or filtered."""

import csv
import json

import numpy as np
import pytest

import deteval
from deteval._io.format import get_format
from deteval._io.formats import FORMATS
from deteval.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")

SAME_WRITER = ("voc-results", "yolo-segment", "yolo-pose")
WRITERS = [name for name in FORMATS if get_format(name).writer and name not in SAME_WRITER]
# Three labelled classes, one that is listed but has no objects, and one that nobody labelled.
NAMES = {"words": ["cat", "dog", "bird", "fish", "kite"], "numbers": ["0", "1", "10", "2", "3"]}
N_IMAGES, N_BACKGROUND = 24, 4


def run(*words):
    assert main(list(map(str, words))) == 0


def write_scene(folder, seed, names, lists_unused=False):
    """Write gt.json and dt.csv. Return the detections that count, as (score, is a hit)."""
    rng, objects, rows, counted = np.random.default_rng(seed), [], [], []
    for image in range(N_IMAGES):
        for label, name in enumerate(names):
            x, y = 100 * label + int(rng.integers(5, 30)), int(rng.integers(5, 100))
            found = [(300, rng.uniform(0, 0.7), False)] if rng.random() < 0.5 else []
            if label < 3 and image >= N_BACKGROUND:
                box = {"bbox": [x, y, 48, 64], "area": 48 * 64, "id": len(objects) + 1}
                objects.append({"image_id": image, "category_id": label, **box})
                found += [(y + 3, rng.uniform(0.3, 1), True)] if rng.random() < 0.8 else []
            rows += [[f"im{image:02}.jpg", name, score, x, top, 48, 64] for top, score, _ in found]
            counted += [one[1:] for one in found if label < 3 + lists_unused]
    size = {"width": 512, "height": 512}
    truth = {
        "images": [{"id": n, "file_name": f"im{n:02}.jpg", **size} for n in range(N_IMAGES)],
        "categories": [{"id": n, "name": names[n]} for n in range(3 + lists_unused)],
        "annotations": objects,
    }
    (folder / "gt.json").write_text(json.dumps(truth))
    with open(folder / "dt.csv", "w", newline="") as file:
        csv.writer(file).writerows([["file_name", "class_name", "score", *"xywh"], *rows])
    sizes = "".join(f"im{n:02}.jpg,512,512\n" for n in range(N_IMAGES))
    (folder / "sizes.csv").write_text("image,width,height\n" + sizes)
    return counted


def answer(gt, dt, **options):
    result = deteval.evaluate(gt, dt, image_sizes="sizes.csv", **options)
    chosen = deteval.thresholds(result, precision=0.8, folds=0).overall
    return [result.mmap, chosen.threshold[0], chosen.precision[0], chosen.recall[0]]


def by_counting(counted):
    """The threshold, precision and recall with the most recall at a precision of 0.8."""
    score, is_hit = np.array(sorted(counted, reverse=True)).T
    precision = is_hit.cumsum() / np.arange(1, len(score) + 1)
    last = np.flatnonzero((precision >= 0.8) & (is_hit > 0))[-1]
    return [score[last], precision[last], is_hit[: last + 1].sum() / (N_IMAGES - N_BACKGROUND) / 3]


def converted(source, name):
    extension = get_format(name).writer.extension
    target = f"{source.partition('.')[0]}_{name}" + (f".{extension}" if extension else "")
    run("convert", source, target, "--to", name, "--image-sizes", "sizes.csv")
    return target


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("lists_unused", [False, True])
@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize("name", WRITERS)
def test_converted_labels_give_the_same_answer(tmp_path, name, names, lists_unused):
    counted = write_scene(tmp_path, WRITERS.index(name), NAMES[names], lists_unused)
    expected, options = answer("gt.json", "dt.csv"), {}
    assert expected[1:] == pytest.approx(by_counting(counted))
    if lists_unused and "unused_classes" not in get_format(name).writer.holds:
        options = {"gt_names": NAMES[names][:4]}  # as the warning of the conversion advises
    if name == "dota" and names == "numbers":  # lines of ten numbers may be many formats
        options["gt_format"] = name
    target = converted("gt.json", name)
    assert answer(target, "dt.csv", **options) == pytest.approx(expected)
    if not options:
        assert answer(converted(target, "coco"), "dt.csv") == pytest.approx(expected)
    deteval.evaluate(target, "dt.csv", image_sizes="sizes.csv", **options).save("run.deteval")
    assert answer("run.deteval", "dt.csv") == pytest.approx(expected)
    loaded = deteval.thresholds(deteval.load("run.deteval"), precision=0.8)
    assert loaded.threshold == pytest.approx(expected[1])


@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize("name", [name for name in WRITERS if name != "dota"])  # it needs outlines
def test_converted_and_filtered_detections_give_the_same_answer(tmp_path, name, names):
    write_scene(tmp_path, 20 + WRITERS.index(name), NAMES[names])
    expected, target = answer("gt.json", "dt.csv"), converted("dt.csv", name)
    assert answer("gt.json", target) == pytest.approx(expected)
    result = deteval.evaluate("gt.json", "dt.csv")
    deteval.tune(result, suppress="none", calibrate="none").save("settings.json")
    filtered, flags = f"kept_{target}", ["--to", name, "--image-sizes", "sizes.csv", "--no-cuts"]
    run("apply", "settings.json", "dt.csv", filtered, *flags)
    assert answer("gt.json", filtered) == pytest.approx(expected)


@pytest.mark.parametrize("protocol", ["visdrone", "voc12", "coco"])
@pytest.mark.parametrize("name", ["coco", "csv", "parquet"])
def test_converted_ignore_regions_stay_regions(tmp_path, name, protocol):
    for folder in ("labels", "results"):
        (tmp_path / folder).mkdir()
    for n in range(10):
        (tmp_path / f"labels/{n}a.txt").write_text("10,10,50,50,1,4,0,0\n200,200,99,99,0,0,0,0\n")
        lines = f"220,220,30,30,0.9{n},4,-1,-1\n10,10,50,51,0.5{n},4,-1,-1\n"
        (tmp_path / f"results/{n}a.txt").write_text(lines)
    sizes = "".join(f"{n}a,640,480\n" for n in range(10))
    (tmp_path / "sizes.csv").write_text("image,width,height\n" + sizes)
    result = deteval.evaluate(converted("labels", name), "results", protocol=protocol)
    assert result.to_dict()["headline"]["value"] == pytest.approx(1)
