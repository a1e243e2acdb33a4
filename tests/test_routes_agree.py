"""Every way in gives one answer or one refusal.

Under COCO's protocol the answer is that of pycocotools. Under the others it is that of the files,
which tests/protocols and tests/detection/benchmarks hold to each protocol's own evaluator.
"""

import json
import math
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_mask
from support import benchmark_scenes
from support.reference import run_pycocotools

import deteval
from deteval import Detections, GroundTruth, InputError
from deteval._data.geometry import GEOMETRIES, get_geometry
from deteval._detection.scores import summarise
from deteval.protocols._published import BENCHMARKS, PROTOCOLS, resolve_protocol

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")

SIDE = 128
CLASSES = ["cat", "traffic light", "café"]
IMAGES = ["a", "bé", "c"]
FLAGS = [(0, 0), (False, 0), (0.0, 0), ("no", 0), (1, 1), (2, 1), (-1, 1), (True, 1), ("Yes", 1)]
POSE = np.c_[np.linspace(0, 1, 17), np.linspace(0, 1, 17) ** 2]  # reaches all sides of its box


def decomposed(name):
    return normalize("NFD", name)


CLASS_SPELLINGS = [str, str.upper, str.title, decomposed, lambda name: name.replace(" ", "_")]
IMAGE_SPELLINGS = [str, str.upper, decomposed, "{}.jpg".format, "val/{}.PNG".format]


@st.composite
def scenes(draw):
    """Clean rows, with the way that each side spells its names and a fault, if there is one."""
    box = st.tuples(*[st.sampled_from([0, 8, 16])] * 2, *[st.sampled_from([16, 32, 48, 104])] * 2)
    objects = [
        {"image": image, "label": label, "box": draw(box), "flag": draw(st.sampled_from(FLAGS)),
         "zero_area": draw(st.booleans())}
        for image in range(3) for label in range(3) for _ in range(draw(st.integers(1, 2)))
    ]  # fmt: skip
    found = [
        row | {"box": draw(st.just(row["box"]) | box), "score": draw(st.integers(1, 99)) / 100}
        for row in objects
    ]
    for rank, row in enumerate(found):  # how ties rank is a matter of ids, which differ by route
        row["score"] += rank / 10_000
    fault = draw(st.sampled_from([None] * 4 + ["not-a-flag", "non-finite"]))
    for rows in (objects, found):
        image, label = (draw(st.sampled_from(way)) for way in (IMAGE_SPELLINGS, CLASS_SPELLINGS))
        for row in rows:
            row |= {"file": image(IMAGES[row["image"]]), "name": label(CLASSES[row["label"]])}
    if fault == "not-a-flag":
        objects[-1]["flag"] = ("maybe", 0)
    if fault == "non-finite":
        found[-1]["score"] = math.nan
    return objects, found, fault


def shape_of(row, iou_type):
    """A shape that fills the row's box: its COCO key, its COCO value and its value as an array."""
    x, y, w, h = row["box"]
    if iou_type == "segm":
        mask = np.zeros((SIDE, SIDE), np.uint8, order="F")
        mask[y : y + h, x : x + w] = 1
        rle = coco_mask.encode(mask)
        return "segmentation", rle | {"counts": rle["counts"].decode()}, mask
    if iou_type == "keypoints":
        points = np.c_[POSE * (w, h) + (x, y), np.full(17, 2)]
        return "keypoints", points.ravel().tolist(), points
    corners = [x, y, x + w, y, x + w, y + h, x, y + h]
    return (
        ("segmentation", [corners], corners) if iou_type == "obb" else ("bbox", *[[x, y, w, h]] * 2)
    )


def area_of(row):
    return 0 if row["zero_area"] else row["box"][2] * row["box"][3]


def as_coco(rows, iou_type, clean=False, first_id=1):
    """A data set. Its ids start at `first_id`, so that only names can join two of them."""
    records = [
        {"id": at + 1, "image_id": row["image"] + first_id, "category_id": row["label"] + first_id,
         "bbox": list(row["box"])}
        | dict([shape_of(row, iou_type)[:2]])
        | ({"score": row["score"]} if "score" in row else
           {"iscrowd": row["flag"][clean], "area": area_of(row), "num_keypoints": 17})
        for at, row in enumerate(rows)
    ]  # fmt: skip
    files = {row["image"] + first_id: row["file"] for row in rows}
    names = {row["label"] + first_id: row["name"] for row in rows}
    return {
        "info": {},
        "images": [
            {"id": k, "file_name": v, "width": SIDE, "height": SIDE} for k, v in files.items()
        ],
        "categories": [{"id": k, "name": v} for k, v in names.items()],
        "annotations": records,
    }


def as_frame(rows):
    return pd.DataFrame(
        {"file_name": row["file"], "class": row["name"]}
        | dict(zip(("left", "top", "width", "height"), row["box"], strict=True))
        | ({"score": row["score"]} if "score" in row else
           {"iscrowd": str(row["flag"][0]), "area": area_of(row)})
        for row in rows
    )  # fmt: skip


def as_sample(rows, iou_type):
    sample = {"labels": [row["name"] for row in rows], "boxes": [row["box"] for row in rows]}
    sample[get_geometry(iou_type).key] = [shape_of(row, iou_type)[2] for row in rows]
    if "score" in rows[0]:
        return sample | {"scores": [row["score"] for row in rows]}
    return sample | {"iscrowd": [row["flag"][0] for row in rows], "area": [*map(area_of, rows)]}


def as_columns(objects, found, iou_type):
    targets, predictions = as_sample(objects, iou_type), as_sample(found, iou_type)
    targets["crowd"] = targets.pop("iscrowd")
    return (
        GroundTruth.from_arrays([row["file"] for row in objects], box_format="xywh", **targets),
        Detections.from_arrays([row["file"] for row in found], box_format="xywh", **predictions),
    )


def routes(objects, found, iou_type, folder):
    """For each way in, a function that scores the scene."""
    protocol = resolve_protocol("coco", iou_type)
    documents = as_coco(objects, iou_type), as_coco(found, iou_type, first_id=11)

    def saved(extension, write, contents):
        paths = [folder / f"{side}.{extension}" for side in ("gt", "dt")]
        for path, content in zip(paths, contents, strict=True):
            write(content, path)
        return paths

    def json_files():
        return saved("json", lambda value, path: path.write_text(json.dumps(value)), documents)

    def in_batches():
        evaluator = deteval.Evaluator(protocol, "xywh", rules={"zero_area": "keep"})
        for image in range(3):
            own = [[row for row in rows if row["image"] == image] for rows in (found, objects)]
            evaluator.update(*([as_sample(rows, iou_type)] for rows in own))
        result = evaluator.compute()
        if result._withheld:  # which is how a loop refuses what the predictions caused
            raise InputError(result._withheld, result.warnings[0].code)
        return result

    inputs = {
        "JSON files": json_files,
        "read": lambda: [deteval.read(path, iou_type=iou_type) for path in json_files()],
        "COCO dicts": lambda: documents,
        "arrays": lambda: as_columns(objects, found, iou_type),
    }
    if iou_type == "bbox":  # tables hold boxes only
        frames = as_frame(objects), as_frame(found)
        inputs["data frames"] = lambda: frames
        inputs["CSV files"] = lambda: saved(
            "csv", lambda frame, path: frame.to_csv(path, index=False, na_rep="nan"), frames
        )
    return {
        **{
            name: lambda make=make: deteval.evaluate(*make(), protocol)
            for name, make in inputs.items()
        },
        "Evaluator": in_batches,
        "match": lambda: summarise(deteval.matching.match(*inputs["arrays"](), protocol)),
    }


def outcome_of(score):
    try:
        return np.nan_to_num(list(score().metrics.values()), nan=-1).tolist()
    except InputError as error:
        # A table cannot tell a NaN from an empty cell.
        return {"missing-score": "non-finite"}.get(error.code, error.code)


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints", "obb"])  # what COCO files hold
@settings(max_examples=40, phases=[Phase.generate])  # shrinking a scene takes minutes
@given(scene=scenes())
def test_one_answer_or_one_refusal(iou_type, scene, tmp_path):
    objects, found, expected = scene
    if expected is None:
        reference = "bbox" if iou_type == "obb" else iou_type  # these polygons are their boxes
        truth, results = (as_coco(rows, reference, clean=True) for rows in (objects, found))
        stats = run_pycocotools(truth, results["annotations"], reference).stats
        expected = pytest.approx(stats.tolist(), abs=1e-12)
    outcomes = {
        name: outcome_of(run) for name, run in routes(objects, found, iou_type, tmp_path).items()
    }
    assert {name: found for name, found in outcomes.items() if found != expected} == {}


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(
        processes=False, n_workers=1, set_as_default=False, **loopback
    ) as client:
        yield client


def write_plain(folder, iou_type):
    """Write a seeded scene of three classes as Parquet, which holds every geometry."""
    rng, key = np.random.default_rng(0), get_geometry(iou_type).key
    boxes = np.c_[rng.integers(0, 60, (60, 2)), rng.integers(20, 60, (60, 2))]
    image, label = rng.integers(1, 9, 60), rng.integers(0, 3, 60)
    names, about = np.array(CLASSES), {"box_format": "xywh"}

    def shapes(boxes):
        if iou_type == "box3d":
            return {"boxes": boxes, key: [[x, y, 0, w, h, 2, 0.1] for x, y, w, h in boxes]}
        kind = "segm" if iou_type == "boundary" else iou_type
        return {"boxes": boxes, key: [shape_of({"box": box}, kind)[2] for box in boxes.tolist()]}

    truth = GroundTruth.from_arrays(
        image, names[label], crowd=np.arange(60) < 3, **shapes(boxes), **about
    )
    moved, mistaken = boxes + rng.integers(0, 5, (60, 4)), (label + (rng.random(60) < 0.2)) % 3
    detections = Detections.from_arrays(
        image, names[mistaken], scores=rng.random(60), **shapes(moved), **about
    )
    for rows, name in ((truth, "gt"), (detections, "dt")):
        deteval.write(rows, folder / f"{name}.parquet", "parquet")
    return folder / "gt.parquet", folder / "dt.parquet"


def predictions_of(rows, iou_type):
    """Each image's detections as a training loop holds them."""
    key, shapes, predictions = get_geometry(iou_type).key, rows.shapes, {}
    for image, image_id in enumerate(rows.images.ids):
        at = np.flatnonzero(rows.image == image)
        labels = rows.classes.names if rows.classes.has_names else rows.classes.ids
        sample = {"scores": rows.score[at], "labels": [labels[one] for one in rows.label[at]]}
        sample |= {name: column[at] for name, column in rows.attributes.items()}
        if iou_type in ("segm", "boundary", "obb"):  # these fill their boxes
            kind, boxes = (
                "obb" if iou_type == "obb" else "segm",
                rows.boxes[at].astype(int).tolist(),
            )
            sample[key] = [shape_of({"box": box}, kind)[2] for box in boxes]
        elif iou_type != "bbox":
            sample[key] = (shapes.points if iou_type == "keypoints" else shapes.values)[at]
        if np.isfinite(rows.boxes).all():
            sample["boxes"] = rows.boxes[at]
        predictions[image_id] = sample
    return predictions


# Some classes of each benchmark's scene, and a renaming under which it is still scored.
CHOICES = {
    "kitti": (["Car"], {"Cyclist": "Pedestrian"}),
    "nuscenes": (["car", "bicycle"], {"truck": "car"}),
    "crowdhuman": (["walker"], {"person": "walker"}),
    "citypersons": (["pedestrian"], {"rider": "pedestrian"}),
    "widerface": (["head"], {"face": "head"}),
    "visdrone": (["people"], {"pedestrian": "people"}),
    "crowdpose": (["walker"], {"person": "walker"}),
}
CASES = [
    *((name, rules.iou_type) for name, rules in (PROTOCOLS | BENCHMARKS).items()),
    *(("coco", iou_type) for iou_type in GEOMETRIES if iou_type != "bbox"),
    ("ultralytics", "obb"),
    ("lvis", "segm"),
]


@pytest.mark.parametrize(("name", "iou_type"), CASES)
def test_every_protocol_and_geometry_with_chosen_and_merged_classes(
    name, iou_type, client, tmp_path
):
    from deteval.distributed import evaluate as on_cluster

    if name in BENCHMARKS:
        data_set = name.removesuffix("-loose")
        paths = getattr(benchmark_scenes, f"write_{data_set}")(tmp_path, 0)
        classes, class_map = CHOICES[data_set]
    else:
        paths, classes, class_map = write_plain(tmp_path, iou_type), ["cat"], {"café": "cat"}
    protocol, saved = resolve_protocol(name, iou_type), tmp_path / "run.deteval"
    predictions = predictions_of(deteval.read(paths[1], None, iou_type, scored=True), iou_type)
    if name == "crowdpose":  # a list of results does not name the images without detections
        predictions = {
            image: {"keypoints": [], "scores": [], "labels": []} for image in range(1, 41)
        } | predictions
    as_files = {"zero_area": protocol.zero_area, "detection_area": protocol.detection_area}
    accept = ["no-negative-labels"]
    deteval.evaluate(*paths, protocol, accept=accept).save(saved)

    def numbers(result):
        return np.nan_to_num([result.mmap, *result.metrics.values()], nan=-1).tolist()

    choices = [{}, {"class_map": class_map}, {"class_map": class_map, "classes": classes}]
    if classes[0] not in class_map.values():
        choices.append({"classes": classes})
    for choice in choices:
        options = choice | {"accept": accept}
        result = deteval.evaluate(*paths, protocol, **options)
        result.save(tmp_path / "chosen.deteval")
        evaluator = deteval.Evaluator(protocol, "xywh", truth=paths[0], rules=as_files, **options)
        evaluator.update(predictions)
        results = {
            "Evaluator": evaluator.compute(),
            "loaded": deteval.load(tmp_path / "chosen.deteval"),
            "saved as input": deteval.evaluate(saved, saved, protocol, **options),
            "Dask": on_cluster(*paths, protocol, scheduler=client, partitions=2, **options),
        }
        assert 0 < result.headline.value < 1
        expected = pytest.approx(numbers(result), abs=1e-12)
        assert {route: numbers(one) for route, one in results.items()} == dict.fromkeys(
            results, expected
        )


def test_kitti_sees_vans_in_a_loop_where_only_cars_are_chosen():
    """A van that is detected as a car is no false positive, so 45 cars give an AP of 1."""
    boxes = [[100, 100, 200, 200], [400, 100, 500, 200]]
    target = {"boxes": boxes, "labels": ["Car", "Van"], "occluded": [0, 0], "truncated": [0, 0]}
    moved = (np.array(boxes) + 1).tolist()
    sides = [{"boxes": moved, "labels": ["Car", "Car"], "scores": [0.5, 0.9]}] * 45, [target] * 45
    evaluator = deteval.Evaluator("kitti", classes=["Car"])
    evaluator.update(*sides)
    whole = deteval.evaluate(*sides[::-1], "kitti", classes=["Car"])
    assert evaluator.compute().headline == whole.headline == ("Car/bbox/moderate/R40", 1, False)
