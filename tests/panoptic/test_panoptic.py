import json
import os
import pickle
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from support.label_maps import patches, plain_rim

import deteval
from deteval import panoptic

CATEGORIES = [{"id": key, "isthing": int(key < 3), "name": f"class {key}"} for key in (1, 2, 3)]
IDS = [0, 1, 2, 300, 70_000, 2**24 - 1]


def scene(seed):
    rng = np.random.default_rng(seed)
    ids = patches(rng, IDS)
    moved = np.roll(ids, rng.integers(-2, 3, 2), (0, 1))
    moved = np.where(patches(rng, [0, 0, 1], count=3), patches(rng, [0, 5, 6]), moved)
    classes = dict(zip([*IDS, 5, 6], rng.integers(1, 4, 8).tolist(), strict=True))

    def side(labels, crowds):
        listed = [
            {"id": key, "category_id": classes[key], "iscrowd": int(rng.random() < crowds)}
            for key in np.unique(labels[labels > 0]).tolist()
        ]
        return {"segmentation": labels, "segments_info": listed}

    return side(ids, 0.25), side(moved, 0)


def plain_counts(truth, found, ratio):
    counts, void = Counter(), truth["segmentation"] == 0
    wanted, said = (
        [(s, side["segmentation"] == s["id"]) for s in side["segments_info"]]
        for side in (truth, found)
    )

    def iou(one, other):
        return (one & other).sum() / ((one | other) & ~void).sum()

    used = set()
    for segment, mask in (pair for pair in wanted if not pair[0]["iscrowd"]):
        category, outcome = segment["category_id"], "fn"
        for other, other_mask in (pair for pair in said if pair[0]["category_id"] == category):
            value = iou(mask, other_mask)
            if ratio:
                value = min(value, iou(plain_rim(mask, ratio), plain_rim(other_mask, ratio)))
            if value > 0.5:
                used.add(other["id"])
                counts[category, "iou_sum"] += value
                outcome = "tp"
        counts[category, outcome] += 1
    for segment, mask in (pair for pair in said if pair[0]["id"] not in used):
        crowds = [
            m for s, m in wanted if s["iscrowd"] and s["category_id"] == segment["category_id"]
        ]
        counts[segment["category_id"], "fp"] += (
            np.any([void, *crowds[-1:]], axis=0)[mask].mean() <= 0.5
        )
    return counts


def write_files(folder, scenes):
    for name, images in zip(("gt", "dt"), zip(*scenes, strict=True), strict=True):
        (folder / name).mkdir()
        entries = []
        for at, image in enumerate(images):
            colours = np.dstack([image["segmentation"] >> shift & 255 for shift in (0, 8, 16)])
            picture = Image.fromarray(colours.astype(np.uint8))
            picture.convert("RGBA" if at % 2 else "RGB").save(folder / name / f"{at}.png")
            entries.append(
                {"image_id": at, "file_name": f"{at}.png", "segments_info": image["segments_info"]}
            )
        (folder / f"{name}.json").write_text(
            json.dumps({"annotations": entries, "categories": CATEGORIES})
        )
    return folder / "gt.json", folder / "dt.json"


@pytest.mark.parametrize("boundary", [False, True])
@pytest.mark.parametrize("name", ["panoptic_coco_2", "panoptic_edges"])
def test_public_samples(data, cli, name, boundary):
    expected = json.loads((data / name / "expected.json").read_text())["metrics"]
    paths = data / name / "gt.json", data / name / "dt.json"
    shown = cli("panoptic", *paths, *["--boundary"] * boundary, "--strict", "--json", "-").json
    names = {"TP": "tp", "FP": "fp", "FN": "fn", "IoU_sum": "iou_sum", "PQ": "PQ"}
    ours = {
        f"class/{row['id']}/{key}": row[own]
        for row in shown["classes"]
        for key, own in names.items()
    }
    ours |= shown["metrics"]
    wanted = {
        k.removeprefix("boundary/"): v
        for k, v in expected.items()
        if k.startswith("boundary/") == boundary
    }
    assert {key: ours[key] for key in wanted} == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize("ratio", [None, 0.05])
def test_random_scenes_agree_with_a_plain_twin_by_every_route(tmp_path, ratio):
    scenes = list(map(scene, range(40)))
    expected = sum((plain_counts(*sides, ratio) for sides in scenes), Counter())
    first, second = (panoptic.Evaluator(CATEGORIES, boundary_ratio=ratio) for _ in range(2))
    for at, (truth, found) in enumerate(scenes):
        (first, second)[at % 2].update([tuple(found.values())], [truth])
    for result in (
        panoptic.evaluate(*write_files(tmp_path, scenes), boundary_ratio=ratio, strict=True),
        panoptic.evaluate(*zip(*scenes, strict=True), categories=CATEGORIES, boundary_ratio=ratio),
        first.merge(pickle.loads(pickle.dumps(second))).compute(),
    ):
        rows = result.per_class()
        counts = {
            (row["id"], key): row[key] for row in rows for key in ("tp", "fp", "fn", "iou_sum")
        }
        assert counts == pytest.approx(dict(expected), abs=1e-12)
        quality, segmentation, recognition = (result.metrics[key] for key in ("PQ", "SQ", "RQ"))
        is_noticeable = round(quality, 4) != round(segmentation * recognition, 4)
        assert any("not for their means" in note for note in result.notes) == is_noticeable


def test_classes_and_instances_as_two_channels():
    # Two things of class 1, stuff of class 3 in two instances, and a void pixel.
    truth = np.array([[[1, 0]] * 3 + [[1, 1]] * 2 + [[3, 0], [3, 1], [255, 0]]])
    found = np.array([[[1, 5]] * 5 + [[3, 2]] * 3])
    metrics = panoptic.evaluate(truth, found, categories={1: True, 3: False}).metrics
    assert (metrics["PQ_things"], metrics["PQ_stuff"]) == pytest.approx((3 / 5 / 1.5, 1))


def test_areas_are_counted_and_a_wrong_one_is_named(tmp_path):
    truth, found = scene(0)
    before = panoptic.evaluate(truth, found, categories=CATEGORIES).metrics
    for segment in truth["segments_info"]:
        segment["area"] = 1
    with pytest.warns(deteval.InputWarning, match=r"area-differs.*0\.png"):
        after = panoptic.evaluate(*write_files(tmp_path, [(truth, found)]))
    assert after.metrics == pytest.approx(before, nan_ok=True)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda entries: entries.pop(), "has no entry for 1 of the 2 images"),
        (lambda entries: entries.append(entries[0] | {}), "lists the image 0 twice"),
        (lambda entries: entries[0]["segments_info"].pop(), "has pixels, but is not in"),
        (
            lambda entries: entries[0]["segments_info"].append({"id": 9, "category_id": 1}),
            "has no pixel",
        ),
        (lambda entries: entries[0]["segments_info"][0].update(category_id=9), "category 9"),
        (lambda entries: entries[0].update(file_name="../gt.json"), os.path.join("dt", "gt.json")),
        (lambda entries: entries[0].pop("file_name"), "needs image_id, file_name"),
    ],
)
def test_bad_predictions_get_one_message(tmp_path, cli, change, said):
    gt, dt = write_files(tmp_path, [scene(0), scene(1)])
    entries = json.loads(dt.read_text())["annotations"]
    change(entries)
    dt.write_text(json.dumps({"annotations": entries}))
    run = cli("panoptic", gt, dt)
    assert (run.status, run.err.count("\n"), said in run.err) == (2, 1, True), run.err


def test_another_folder_can_be_named(tmp_path, cli):
    gt, dt = write_files(tmp_path, [scene(0)])
    before = cli("panoptic", gt, dt, "--per-class").out
    (tmp_path / "dt").rename(tmp_path / "masks")
    assert "--dt-folder" in cli("panoptic", gt, dt).err
    assert cli("panoptic", gt, dt, "--per-class", "--dt-folder", tmp_path / "masks").out == before


def strip(ids, classes, **fields):
    listed = [{"id": key, "category_id": category, **fields} for key, category in classes.items()]
    return {"segmentation": [ids], "segments_info": listed}


def test_a_segment_that_resizing_removed_is_left_out_in_memory():
    image = strip([1, 1, 2, 2], {1: 1, 2: 2, 3: 1})
    assert panoptic.evaluate(image, image, categories=CATEGORIES, strict=True).metrics["PQ"] == 1
    with pytest.raises(deteval.InputError, match="segment 1 has no pixel"):
        panoptic.evaluate(strip([5, 5, 6, 6], {1: 1}), image, categories=CATEGORIES)


def test_segments_may_be_numbered_from_zero():
    truth, predicted = strip([1, 1, 2, 2], {1: 1, 2: 2}), strip([0, 0, 1, -1], {0: 1, 1: 2})
    result = panoptic.evaluate(truth, predicted, categories=CATEGORIES)
    assert result.class_metrics["PQ"][:2].tolist() == [1, 0]


def test_stuff_that_has_the_number_of_a_thing_is_refused():
    with pytest.raises(deteval.InputError, match="isthing=False"):
        panoptic.evaluate(
            strip([1], {1: 3}), strip([1], {1: 1}, isthing=False), categories=CATEGORIES
        )


def test_a_target_may_name_its_image():
    hit = strip([1, 1], {1: 1}) | {"image_id": 7}
    evaluator = panoptic.Evaluator(CATEGORIES)
    evaluator.update([hit, hit, strip([0, 0], {})], [hit, hit, hit | {"image_id": 8}])
    assert evaluator.compute().metrics["PQ"] == 1 / 1.5


def test_detectron2s_pair_without_a_list_has_the_class_in_each_id():
    segments = [{"id": 1, "category_id": 0}, {"id": 2, "category_id": 1}]
    truth, categories = [([[1, 1, 2, 2, 2, 2]], segments)], {0: False, 1: True}
    predicted = [([[0, 0, 1001, 1001, 1001, -1]], None)]
    assert panoptic.evaluate(truth, predicted, categories=categories).metrics["PQ"] == 7 / 8
    with pytest.raises(deteval.InputError, match="no list of segments_info"):
        panoptic.evaluate(truth, [(truth[0][0], None)], categories=categories)
