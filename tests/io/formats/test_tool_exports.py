"""Exports of labelling tools, and answers of language models, as their makers write them."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest

import deteval
from deteval import InputError
from deteval._io.parsers.labelling_tools import box_index

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
BOX = [20, 10, 60, 40]  # in an image of 200 by 100
CORNERS = 'xtl="20" ytl="10" xbr="80" ybr="50"'
SIZE = "<original_size><width>200</width><height>100</height></original_size>"


def detections(*images):
    """A table with `BOX` on each image. The later ones score higher."""
    lines = (f"{image},cat,{0.1 + at / 100},20,10,80,50\n" for at, image in enumerate(images))
    return "image,class,score,xmin,ymin,xmax,ymax\n" + "".join(lines)


def coco(*names, **fields):
    images = [
        {"id": n, "file_name": name, "width": 200, "height": 100} for n, name in enumerate(names)
    ]
    objects = [
        {"id": n + 1, "image_id": n, "category_id": 1, "bbox": BOX, "area": 2400, **fields}
        for n in range(len(names))
    ]
    return {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "cat"}]}


def json_lines(*records):
    return "\n".join(map(json.dumps, records))


def frame_range(start, stop, step=1):
    step = f"<frame_filter>step={step}</frame_filter>"
    return f"<start_frame>{start}</start_frame><stop_frame>{stop}</stop_frame>{step}"


def track(frames, more=""):
    boxes = "".join(f'<box frame="{frame}" outside="0" {CORNERS}/>' for frame in frames)
    return f'<track id="0" label="cat" {more}>{boxes}</track>'


def cvat(meta, body):
    return f"<annotations><meta>{meta}</meta>{body}</annotations>"


@pytest.mark.parametrize(
    ("meta", "frames", "n_images", "expected"),
    [
        (f"<job>{frame_range(2, 4)}</job>", [2, 3, 4], 3, 1),
        (f"<task>{frame_range(0, 6, 2)}</task>", [0, 2, 4, 6], 4, 1),
        # The last frame was seen, and is empty. Its detection ranks above the three right ones.
        (f"<task>{frame_range(0, 6, 2)}</task>", [0, 2, 4], 4, 3 / 4),
        # The range lacks frames with boxes, so it is out of date.
        (f"<task>{frame_range(0, 2)}</task>", range(7), 7, 1),
    ],
)
def test_only_the_frames_that_cvat_showed_are_scored(files, meta, frames, n_images, expected):
    files({"gt.xml": cvat(meta + SIZE, track(frames)), "dt.csv": detections(*range(7))})
    result = deteval.evaluate("gt.xml", "dt.csv")
    assert (result.n_images, result.mmap) == (n_images, pytest.approx(expected))


def test_a_cvat_project_numbers_the_frames_of_a_subset_through(files):
    tasks = "".join(
        f"<task><id>{n}</id><name>v{n}</name><subset>{subset}</subset>{frame_range(0, 2, 2)}</task>"
        for n, subset in enumerate(["Test", "Test", "Train"])
    )
    tracks = track([0, 2], 'task_id="0"') + track([4, 6], 'task_id="1"') + track([0], 'task_id="2"')
    project = cvat(f"<project><tasks>{tasks}</tasks></project>", tracks)
    files({"gt.xml": project, "dt.csv": detections(*range(7))})
    result = deteval.evaluate("gt.xml", "dt.csv", split="Test")
    assert (result.n_images, result.mmap) == (4, pytest.approx(1))


def test_an_absurd_range_of_frames_is_refused(files):
    files({"gt.xml": cvat(f"<task>{frame_range(0, 10**12)}</task>", track([0]))})
    with pytest.raises(InputError, match="stop_frame"):
        deteval.read("gt.xml")


def test_the_frame_that_ends_a_skeletons_track_is_no_object(files):
    point = '<points label="{}" outside="{}" points="20,10"/>'.format
    frames = enumerate([point(1, 0) + point(2, 1), point(1, 1) + point(2, 1)])
    skeletons = "".join(f'<skeleton frame="{n}">{points}</skeleton>' for n, points in frames)
    files({"gt.xml": cvat("", f'<track label="cat">{skeletons}</track>')})
    assert len(deteval.read("gt.xml", iou_type="keypoints")) == 1


@pytest.mark.parametrize("names", [["a.jpg"], ["/data/a.png"], ["Train/a.jpg", "Test/a.jpg"]])
def test_subsets_that_share_a_name_are_told_apart_by_the_split(files, names):
    images = '<image name="a.jpg" subset="Train"/>'
    images += f'<image name="a.jpg" subset="Test"><box label="cat" {CORNERS}/></image>'
    files({"gt.xml": cvat("", images), "dt.csv": detections(*names)})
    if len(names) == 1:
        with pytest.raises(InputError, match='split="Test"'):
            deteval.evaluate("gt.xml", "dt.csv")
    result = deteval.evaluate("gt.xml", "dt.csv", split="Test")
    assert (result.n_images, result.mmap) == (1, pytest.approx(1))


IN_PERCENT = {"x": 10, "y": 10, "width": 30, "height": 40}
ORIGINAL = {"original_width": 200, "original_height": 100}


def studio_result(x=10, **more):
    value = IN_PERCENT | {"x": x, "rectanglelabels": ["cat"]}
    return [{"from_name": "label", "value": value, "score": 0.9, **ORIGINAL, **more}]


def studio_task(image="a.jpg", annotation=(), **more):
    annotation = {"result": studio_result()} | dict(annotation)
    return {"data": {"image": image}, "annotations": [annotation], **more}


@pytest.mark.parametrize(
    "tasks",
    [
        [studio_task(predictions=[11])],
        [studio_task(predictions=[11]), studio_task("b.jpg", predictions=[{"result": []}])],
        [studio_task(annotation={"result": studio_result(origin="prediction-changed")})],
    ],
)
def test_corrected_annotations_do_not_pass_for_predictions(files, tasks):
    files({"export.json": tasks})
    with pytest.raises(InputError, match=r"task 1 .* cannot be read as detections"):
        deteval.evaluate("export.json", "export.json")


def test_a_prediction_is_found_in_the_annotation_that_began_as_it(files):
    parent = {"prediction": {"id": 11, "result": studio_result(x=60)}}
    files({"export.json": [studio_task(annotation=parent, predictions=[11])]})
    assert deteval.read("export.json", scored=True).boxes.tolist() == [[120, 10, 60, 40]]


ONE, OTHER = IN_PERCENT | ORIGINAL, IN_PERCENT | ORIGINAL | {"x": 50}
CAT, DOG = {"labels": ["cat"]}, {"labels": ["dog"]}


@pytest.mark.parametrize(
    ("controls", "expected"),
    [
        ({"bbox": [ONE, OTHER], "label": [OTHER | DOG, ONE | CAT]}, ["cat", "dog"]),
        ({"label": [ONE | CAT], "quality": [ONE | {"rating": 3}]}, ["cat"]),
        ({"bbox": [ONE, ONE], "label": [ONE | CAT, ONE | DOG]}, ["cat", "dog"]),
        ({"bbox": [ONE, OTHER], "animal": ["cat", "dog"]}, ["cat", "dog"]),
        ({"bbox": [ONE], "choice": "cat"}, ["cat"]),
        ({"bbox": [ONE, OTHER], "transcription": ["Stop", "Exit"]}, ["object", "object"]),
    ],
)
def test_several_controls_describe_one_region_in_json_min(files, controls, expected):
    files({"gt.json": [{"image": "a.jpg", "annotator": 1, "annotation_id": 1, **controls}]})
    rows = deteval.read("gt.json")
    assert [rows.classes.names[label] for label in rows.label] == expected
    assert rows.boxes[0].tolist() == BOX


@pytest.mark.parametrize(
    "address",
    [
        "/storage-data/uploaded/?filepath=upload/1/0a1b2c3d-a.jpg",
        "/tasks/1/presign/?fileuri=" + base64.urlsafe_b64encode(b"s3://pets/day/a.jpg").decode(),
        "https://studio.example/tasks/1/resolve/?fileuri=gs://pets/a.jpg",
    ],
)
def test_addresses_in_cloud_storage_name_their_image(files, address):
    files({"gt.json": [studio_task(address)], "dt.csv": detections("a.jpg")})
    assert deteval.evaluate("gt.json", "dt.csv").mmap == pytest.approx(1)


@pytest.mark.parametrize(("left", "width"), [(0, 352), (-0.5, 353)])
def test_no_number_of_a_written_prediction_exceeds_100(files, cli, left, width):
    truth = coco("a.jpg")
    truth["images"][0]["width"] = 352
    box = {"image_id": 0, "category_id": 1, "bbox": [left, 0, width, 50], "score": 0.9}
    files({"gt.json": truth, "dt.json": [box]})
    run = cli("convert", "dt.json", "out.json", "--to", "label-studio", "--gt", "gt.json")
    value = json.loads(Path("out.json").read_text())[0]["predictions"][0]["result"][0]["value"]
    assert [value[key] for key in IN_PERCENT] == [0, 0, 100, 50]
    assert ("clipped" in run.err) == (left < 0)


def test_supervisely_data_sets_are_read_at_any_depth(files):
    corners = {"exterior": [[20, 10], [79, 49]]}
    objects = [{"classTitle": "cat", "geometryType": "rectangle", "points": corners}]
    document = {"size": {"width": 200, "height": 100}, "objects": objects}
    paths = "day/ann/a", "day/datasets/dusk/ann/b", "day/datasets/dusk/datasets/fog/ann/c"
    files({f"project/{path}.jpg.json": document for path in paths})
    files({"dt.csv": detections("a.jpg", "b.jpg", "c.jpg")})
    result = deteval.evaluate("project", "dt.csv")
    assert (result.n_objects.sum(), result.mmap) == (3, pytest.approx(1))


def test_roboflows_client_names_the_image_in_each_prediction(files):
    box = {"x": 50, "y": 30, "width": 60, "height": 40, "confidence": 0.9, "class": "cat"}
    lists = [], [box | {"image_path": "b.jpg"}], [box | {"image_path": "a.jpg"}]
    responses = [{"predictions": one, "image": {"width": "200", "height": "100"}} for one in lists]
    files({"gt.json": coco("a.jpg", "b.jpg"), "dt.json": responses})
    assert deteval.evaluate("gt.json", "dt.json").mmap == pytest.approx(1)


def via_3(xy, z=(), kind=3):
    return {
        "project": {"vid_list": ["7"]},
        "attribute": {"1": {"aname": "animal", "type": kind, "options": {"0": "dog", "1": "cat"}}},
        "file": {"4": {"fname": "a.jpg"}},
        "view": {"7": {"fid_list": [4]}},
        "metadata": {"7_a": {"vid": "7", "z": z, "xy": xy, "av": {"1": "1"}}},
    }


@pytest.mark.parametrize("kind", [2, 3, 4])  # checkboxes, radio buttons, a list
@pytest.mark.parametrize(
    ("xy", "box"),
    [
        ([2, *BOX], BOX),
        (list(map(str, [2, *BOX])), BOX),
        ([3, 50, 30, 5], [45, 25, 10, 10]),
        ([4, 50, 30, 30, 20], BOX),
        ([7, 20, 10, 80, 10, 50, 50], BOX),
        ([8, 20, 30, 40, 10, 80, 20, 60, 50], BOX),
        ([9, 53, 34, 45, 30, 50, 25], [45, 25, 10, 10]),
    ],
)
def test_the_shapes_of_via_3(files, xy, box, kind):
    files({"gt.json": via_3(xy, kind=kind)})
    rows = deteval.read("gt.json")
    assert (rows.classes.names, list(rows.images.names)) == (("cat",), ["a.jpg"])
    np.testing.assert_allclose(rows.boxes, [box])


def test_regions_of_via_3_in_a_video_are_refused(files):
    files({"gt.json": via_3([2, *BOX], z=[1.5])})
    with pytest.raises(InputError, match="seconds"):
        deteval.read("gt.json")


def tokens(*numbers):
    return "".join(f"<loc_{number}>" for number in numbers)


OUTLINE = tokens(100, 100, 250, 100, 400, 100, 400, 500, 250, 500, 100, 500)
QUAD = "<|object_ref_start|>cat<|object_ref_end|><|quad_start|>(100,100),(400,100),(400,500)"
IN_PIXELS = {"polygons": [[[20, 10, 80, 10, 80, 50]]], "polygons_labels": ["cat"]}
CATS = {"bboxes": [[20, 10, 80, 50]] * 200, "labels": ["cat"] * 199 + ["cat's bowl"]}


@pytest.mark.parametrize(
    ("answer", "n_true", "n_false"),
    [
        (f"</s><s>cat<poly>{OUTLINE}</poly></s>", 1, 0),
        (
            f"cat{tokens(100, 100, 400, 100, 200, 200)}<sep>{tokens(100, 500, 400, 500, 200, 400)}",
            1,
            0,
        ),
        (f"cat<poly>{OUTLINE}</poly>cat<poly>{OUTLINE}", 1, 0),
        ({"<OPEN_VOCABULARY_DETECTION>": {"bboxes": [], "bboxes_labels": [], **IN_PIXELS}}, 1, 0),
        (QUAD + ",(100,500)<|quad_end|>", 1, 0),
        (QUAD + ",(100,500)<|quad_end|>" + QUAD, 1, 0),
        (str({"<OD>": CATS}), 1, 199),
    ],
    ids=["poly", "parts", "cut-poly", "processed", "quad", "cut-quad", "printed"],
)
def test_outlines_and_printed_results_of_language_models(files, answer, n_true, n_false):
    files({"gt.json": coco("a.jpg"), "dt.jsonl": json_lines({"image": "a.jpg", "answer": answer})})
    counts = deteval.evaluate("gt.json", "dt.jsonl", max_dets=300).unranked
    assert (counts["tp"], counts["fp"]) == (n_true, n_false)


LOCATED = "<loc0100><loc0100><loc0500><loc0400> cat"


@pytest.mark.parametrize("field", ["prediction", "pred", "model_a"])
def test_one_file_holds_the_true_answers_and_the_models(files, field):
    answers = {"a.jpg": LOCATED, "b.jpg": ""}
    records = ({"image": image, "suffix": LOCATED, field: text} for image, text in answers.items())
    files({"run.jsonl": json_lines(*records)})
    counts = deteval.evaluate("run.jsonl", "run.jsonl").unranked
    assert (counts["tp"], counts["fp"], counts["fn"]) == (1, 0, 1)


def test_the_true_answers_do_not_stand_in_for_empty_ones(files):
    files({"run.jsonl": json_lines(*({"image": n, "suffix": LOCATED, "pred": ""} for n in "ab"))})
    assert len(deteval.read("run.jsonl", scored=True)) == 0


@pytest.mark.parametrize("damaged", ["# run 3\n{}", "```json\n{}\n```", '{}\n{{"image": "c'])
def test_damaged_json_lines_are_not_one_answer(files, damaged):
    lines = json_lines(*({"image": image, "pred": LOCATED} for image in "ab"))
    files({"run.jsonl": damaged.format(lines)})
    with pytest.raises(InputError, match="JSON"):
        deteval.read("run.jsonl")


def test_items_that_name_their_images_are_not_one_answer(files):
    item = {"box_2d": [100, 100, 500, 400], "label": "cat"}
    files({"gt.json": coco("a.jpg", "b.jpg")})
    files({"dt.json": [item | {"image": "a.jpg"}, item | {"image": "b.jpg"}]})
    assert deteval.evaluate("gt.json", "dt.json").mmap == pytest.approx(1)


@pytest.mark.parametrize(
    ("labelled", "detected"),
    [
        (["caf%C3%A9%201.jpg"], ["/data/café 1.png"]),
        (["day%201/a.jpg", "day%202/a.jpg"], ["/data/day 1/a.jpg", "/data/day 2/a.jpg"]),
        (["a b.jpg", "a%20b.jpg"], ["a%20b.jpg", "a b.jpg"]),
    ],
)
def test_names_from_urls_join_the_files_names(files, labelled, detected):
    files({"gt.json": coco(*labelled), "dt.csv": detections(*detected)})
    assert deteval.evaluate("gt.json", "dt.csv").mmap == pytest.approx(1)


def test_a_segmentation_may_list_its_points_in_pairs(files):
    truth = coco("a.jpg", "b.jpg", "c.jpg", segmentation=[[20, 10], [80, 10], [80, 50], [20, 50]])
    flat = [[20, 10, 80, 10, 80, 50, 20, 50]]
    truth["annotations"][1]["segmentation"] = flat
    outline = {"category_id": 1, "score": 0.9, "segmentation": flat}
    files({"gt.json": truth, "dt.json": [outline | {"image_id": n} for n in range(3)]})
    assert deteval.evaluate("gt.json", "dt.json", iou_type="segm").mmap == pytest.approx(1)


def test_the_index_of_boxes_agrees_with_a_look_at_each():
    rng = np.random.default_rng(0)
    starts = rng.integers(-40, 40, (200, 2))
    boxes = np.hstack([starts, starts + rng.integers(0, 40, (200, 2))]) / 4
    boxes[0] = np.nan
    index = box_index.BoxIndex()
    for row, corners in enumerate(boxes.tolist()):
        index.add(row, corners)
    for point in rng.integers(-40, 80, (300, 2)) / 4:
        expected = np.flatnonzero(((boxes[:, :2] <= point) & (point <= boxes[:, 2:])).all(axis=1))
        assert sorted(index.containing(*point.tolist())) == expected.tolist()


@pytest.mark.parametrize("count", [200, 2000])
def test_each_loose_point_is_compared_with_a_few_boxes(files, monkeypatch, count):
    places = [(n % 50 * 20, n // 50 * 20) for n in range(count)]
    drawn = [("head", "rectangle", [[x, y], [x + 15, y + 15]]) for x, y in places]
    drawn += [("nose", "point", [[x + 5, y + 5]]) for x, y in places]
    shapes = [{"label": label, "shape_type": kind, "points": xy} for label, kind, xy in drawn]
    files({"a.json": {"shapes": shapes}})
    calls, contains = [], box_index._contains
    monkeypatch.setattr(box_index, "_contains", lambda *args: calls.append(1) or contains(*args))
    assert len(deteval.read("a.json", iou_type="keypoints")) == count
    assert count <= len(calls) <= 4 * count
