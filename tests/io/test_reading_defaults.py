"""Input that is easily misread gets its right score, or a refusal whose advice leads to it.

The right score is pycocotools', for the same boxes as plain COCO records.
"""

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from support.inputs import codes
from support.reference import run_pycocotools

import deteval
from deteval._io.files.identify import read_source
from deteval._io.options import SourceOptions

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")

NAMES = {1: "cat", 2: "dog"}
WIDTH, HEIGHT = 640, 480
IMAGES = range(1, 21)


def scene():
    """Each image has a cat and a dog, a detection near each, and a false one."""
    random = np.random.default_rng(0)
    objects, detections = [], []
    for image in IMAGES:
        for label in (1, 2, None):
            box = np.r_[random.integers(100, 300, 2), random.integers(60, 140, 2)] * 1.0
            record = {"image_id": image, "category_id": label or 1}
            objects += [record | {"bbox": box.tolist()}] if label else []
            near = (box + random.integers(-6, 7, 4)).tolist()
            detections.append(record | {"bbox": near, "score": round(random.random(), 6)})
    return objects, detections


OBJECTS, DETECTIONS = scene()


def on(rows, images):
    return [row for row in rows if row["image_id"] in images]


def image_entries(images, scale=1):
    size = {"width": WIDTH * scale, "height": HEIGHT * scale}
    return [{"id": image, "file_name": f"im{image}.jpg", **size} for image in images]


def dataset(objects=OBJECTS, images=IMAGES):
    return {
        "images": image_entries(images),
        "categories": [{"id": key, "name": name} for key, name in NAMES.items()],
        "annotations": [
            row | {"id": n, "iscrowd": 0, "area": row["bbox"][2] * row["bbox"][3]}
            for n, row in enumerate(on(objects, images), 1)
        ],
    }


def reference(objects=OBJECTS, detections=DETECTIONS, images=IMAGES):
    stats = run_pycocotools(dataset(objects, images), on(detections, images)).stats
    return pytest.approx(stats[0], abs=1e-9)


def corners(row):
    x, y, width, height = row["bbox"]
    return [x, y, x + width, y + height]


def name_of(row):
    return row.get("name") or NAMES[row["category_id"]]


def table(rows, class_column="class", **constants):
    header = ["image", class_column, "xmin", "ymin", "xmax", "ymax", *constants]
    header += ["score"] if "score" in rows[0] else []
    lines = [
        [f"im{row['image_id']}", name_of(row), *corners(row), *constants.values(), row.get("score")]
        for row in rows
    ]
    return "\n".join(",".join(map(str, line[: len(header)])) for line in [header, *lines])


def per_image(folder, rows, extension, content):
    images = sorted({row["image_id"] for row in rows})
    return {f"{folder}/im{n}.{extension}": content(on(rows, [n])) for n in images}


def voc(rows):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    objects = (f"<object><name>{name_of(r)}</name>{box.format(*corners(r))}</object>" for r in rows)
    name = f"<filename>im{rows[0]['image_id']}.jpg</filename>"
    return f"<annotation>{name}{''.join(objects)}</annotation>"


def lines_of(numbers):
    return lambda rows: "\n".join(" ".join(map(str, numbers(row))) for row in rows)


def yolo_numbers(row, size=(WIDTH, HEIGHT)):
    x, y, width, height = row["bbox"]
    box = np.array([x + width / 2, y + height / 2, width, height]) / np.tile(size, 2)
    return [row["category_id"], *box.tolist(), *([row["score"]] if "score" in row else [])]


def scaled(rows, factor):
    return [row | {"bbox": [factor * number for number in row["bbox"]]} for row in rows]


@pytest.fixture
def score(cli):
    """The mmAP of the command line. Without flags, `evaluate` must give the same."""

    def run(gt, dt, *flags):
        outcome = cli("eval", gt, dt, *flags, "--json", "-")
        assert outcome.status == 0, outcome.err
        assert flags or deteval.evaluate(gt, dt).mmap == outcome.json["mmAP"]
        return outcome.json["mmAP"]

    return run


@pytest.fixture
def refusal(cli):
    """The message of a refusal with this code, which `--accept` must turn into a warning."""

    def run(code, gt, dt):
        with pytest.raises(deteval.InputError) as caught:
            deteval.evaluate(gt, dt)
        assert caught.value.code == code
        outcome = cli("eval", gt, dt)
        assert (outcome.status, outcome.out) == (2, "")
        assert outcome.err.strip().endswith(f"--accept {code}")
        assert code in codes(deteval.evaluate(gt, dt, accept=[code, "few-images"]))
        return outcome.err

    return run


def label_studio(image, is_done, is_minimal):
    size = {"original_width": WIDTH, "original_height": HEIGHT}
    values = [
        dict(zip(("x", "y", "width", "height"), percent.tolist(), strict=True))
        | {"rectanglelabels": [name_of(row)]}
        for row in on(OBJECTS, [image] if image != 1 else [])
        for percent in [100 * np.array(row["bbox"]) / np.tile([WIDTH, HEIGHT], 2)]
    ]
    data = {"image": f"im{image}.jpg"}
    if is_minimal:
        done = {"annotation_id": image, "label": [value | size for value in values]}
        return data | (done if is_done else {})
    results = [{"from_name": "label", "value": value, **size} for value in values]
    return {"data": data, "annotations": [{"result": results}] if is_done else []}


@pytest.mark.parametrize("is_minimal", [False, True])
def test_tasks_that_nobody_has_done_are_left_out(files, score, is_minimal):
    tasks = [label_studio(image, image <= 12, is_minimal) for image in IMAGES]
    listed = "\n".join(f"im{image}.jpg" for image in range(1, 15))
    files({"gt.json": tasks, "dt.csv": table(DETECTIONS), "list.txt": listed})
    labelled = on(OBJECTS, range(2, 13))  # the first has an empty annotation
    assert score("gt.json", "dt.csv") == reference(labelled, images=range(1, 13))
    with_list = score("gt.json", "dt.csv", "--image-list", "list.txt")
    assert with_list == reference(labelled, images=range(1, 15))


@pytest.mark.parametrize(("factor", "warned"), [(0.5, []), (1, ["size-mismatch"])])
def test_stated_sizes_scale_the_boxes_if_they_then_fit_better(files, score, factor, warned):
    halved = table(scaled(DETECTIONS, factor), image_width=WIDTH // 2, image_height=HEIGHT // 2)
    files({"gt.json": dataset(), "dt.csv": halved})
    assert score("gt.json", "dt.csv") == reference()
    assert codes(deteval.evaluate("gt.json", "dt.csv")) == warned


def test_a_pair_of_coco_files_is_not_scaled(files, score, refusal):
    halved = dataset(scaled(DETECTIONS, 0.5)) | {"images": image_entries(IMAGES, 0.5)}
    files({"gt.json": dataset(), "dt.json": halved})
    assert "--dt-input-size 320" in refusal("resized-boxes", "gt.json", "dt.json")
    literal = score("gt.json", "dt.json", "--accept", "resized-boxes")
    assert literal == reference(detections=scaled(DETECTIONS, 0.5))
    assert score("gt.json", "dt.json", "--dt-input-size", 320, 240) == reference()


@pytest.mark.parametrize("iou_type", ["bbox", "obb", "keypoints"])
def test_labelme_ignore_is_a_region_for_every_class(files, iou_type):
    shapes = [
        {"label": "__ignore__", "points": [[100, 100], [300, 100], [300, 300], [100, 300]]},
        {"label": "cat", "shape_type": "rectangle", "points": [[10, 10], [50, 50]]},
        {"label": "1", "shape_type": "point", "points": [[20, 20]]},
    ]
    detections = [
        {"image_id": "a", "category_id": "cat", "bbox": [at, at, 40, 40], "score": at / 200}
        | {"segmentation": [[at, at, at + 40, at, at + 40, at + 40, at, at + 40]]}
        | {"keypoints": [at + 10, at + 10, 1]}
        for at in (10, 150)
    ]
    files({"gt/a.json": {"shapes": shapes}})
    sigmas = [0.1] if iou_type == "keypoints" else None
    result = deteval.evaluate("gt", detections, iou_type=iou_type, sigmas=sigmas)
    assert (result.mmap, result.classes.names) == (pytest.approx(1), ("cat",))


def test_track_ids_are_no_scores(files, score):
    tracked = [row | {"score": track} for track, row in enumerate(DETECTIONS, 1)]
    files({"gt.json": dataset()} | per_image("dt", tracked, "txt", lines_of(yolo_numbers)))
    unscored = [row | {"score": 1} for row in DETECTIONS]
    assert score("gt.json", "dt") == reference(detections=unscored)
    assert codes(deteval.evaluate("gt.json", "dt")) == ["no-scores"]
    assert list(deteval.read("dt", scored=True).attributes["track_id"][:3]) == [1, 2, 3]
    assert score("gt.json", "dt", "--dt-score-position", "last") == reference(detections=tracked)
    assert not deteval.evaluate("gt.json", "dt", dt_score_position="last").warnings


def test_a_rotation_is_refused_unless_it_changes_no_box(files, score, refusal):
    turned = [OBJECTS[0] | {"attributes": {"rotation": 90}}, *OBJECTS[1:]]
    files({"gt.json": dataset(turned), "dt.json": DETECTIONS, "dt.csv": table(DETECTIONS)})
    refusal("unread-rotation", "gt.json", "dt.json")
    assert score("gt.json", "dt.json", "--accept", "unread-rotation") == reference()
    files({"gt.csv": table(OBJECTS, angle=30), "half.csv": table(OBJECTS, angle=180)})
    refusal("unread-rotation", "gt.csv", "dt.csv")
    assert score("half.csv", "dt.csv") == reference()


def renamed(rows, names):
    return [row | {"name": names[row["category_id"]]} for row in rows]


def test_no_shared_class_is_refused(files, score, refusal):
    # Boxes that lie on no object cannot show which class is which.
    astray = [row | {"bbox": [0, 0, 30, 30]} for row in DETECTIONS[::3]]
    other = {1: "Katze", 2: "Hund"}
    files({"gt.csv": table(OBJECTS), "gt.json": dataset(), "none.json": []})
    files({"dt.csv": table(renamed(astray, other)), "good.csv": table(renamed(DETECTIONS, other))})
    files({"dt.json": [row | {"category_id": 7} for row in astray]})
    assert "--class-map" in refusal("no-shared-classes", "gt.csv", "dt.csv")
    assert "--dt-class-offset" in refusal("no-shared-classes", "gt.json", "dt.json")
    assert score("gt.csv", "good.csv", "--class-map", "Katze=cat", "Hund=dog") == reference()
    assert score("gt.csv", "dt.csv", "--rule", "class_agnostic=true") == 0
    assert score("gt.json", "dt.json", "--class-map", "7=1") == 0
    assert score("gt.json", "none.json") == 0


def test_a_name_of_another_id_is_refused(files, score, refusal):
    swapped = [
        row | {"category_id": 3 - row["category_id"], "category_name": name_of(row)}
        for row in DETECTIONS[:4]
    ]
    files({"gt.json": dataset(images=[1, 2]), "dt.json": swapped, "names.txt": "1 dog\n2 cat"})
    message = refusal("class-names-differ", "gt.json", "dt.json")
    assert "--dt-names" in message
    assert "--dt-class-offset 0" in message
    by_name = score("gt.json", "dt.json", "--dt-names", "names.txt")
    assert by_name == reference(detections=DETECTIONS[:4], images=[1, 2])
    by_id = score("gt.json", "dt.json", "--dt-class-offset", 0)
    assert by_id == reference(detections=swapped, images=[1, 2])


def test_names_beside_ids_give_the_offset(files, score, refusal):
    shifted = [
        row | {"category_id": row["category_id"] - 1, "category_name": name_of(row)}
        for row in DETECTIONS[:3]
    ]
    files({"gt.json": dataset(images=[1]), "dt.json": shifted})
    assert "--dt-class-offset -1" in refusal("class-names-differ", "gt.json", "dt.json")
    assert score("gt.json", "dt.json", "--dt-class-offset", -1) == reference(images=[1])


def test_translated_names_with_the_same_ids_are_scored(files, score):
    categories = [{"id": 1, "name": "Katze"}, {"id": 2, "name": "Hund"}]
    files({"gt.json": dataset(), "dt.json": dataset(DETECTIONS) | {"categories": categories}})
    assert score("gt.json", "dt.json") == reference()


def test_spellings_of_one_class_are_merged(files, score):
    def mixed(rows, other):
        return [r | {"name": other(name_of(r))} if r["image_id"] % 3 == 0 else r for r in rows]

    files({"gt.csv": table(mixed(OBJECTS, str.title)), "dt.csv": table(DETECTIONS)})
    files({"upper.csv": table(mixed(DETECTIONS, str.upper))})
    assert score("gt.csv", "dt.csv") == reference()
    assert score("gt.csv", "upper.csv") == reference()
    result = deteval.evaluate("gt.csv", "dt.csv", strict=True)
    assert result.classes.names == ("cat", "dog")
    assert any("'Cat' and 'cat'" in note for note in result.notes)
    listed = deteval.evaluate("gt.csv", "dt.csv", gt_names=["cat", "dog", "Cat", "Dog"])
    assert len(listed.classes) == 4


@pytest.mark.parametrize("extension", ["csv", "parquet"])
@pytest.mark.parametrize("per_image_classes", [False, True])
def test_classes_in_an_unknown_column_are_refused(
    files, score, refusal, extension, per_image_classes
):
    objects = OBJECTS
    if per_image_classes:
        objects = [row | {"category_id": 1 + row["image_id"] % 2} for row in OBJECTS]
    files({"gt.csv": table(objects, "species"), "dt.csv": table(DETECTIONS, "species")})
    pyarrow.parquet.write_table(pyarrow.csv.read_csv("gt.csv"), "gt.parquet")
    gt = f"gt.{extension}"
    assert "'species'" in refusal("no-classes", gt, "dt.csv")
    pooled = ([row | {"category_id": 1} for row in rows] for rows in (OBJECTS, DETECTIONS))
    assert score(gt, "dt.csv", "--rule", "class_agnostic=true") == reference(*pooled)


def test_a_misspelt_class_map_is_refused(files, cli):
    files({"gt.json": dataset(), "dt.json": DETECTIONS})
    run = cli("eval", "gt.json", "dt.json", "--class-map", "cat=pet", "dogs=pet")
    assert run.status == 2
    assert "The nearest is 'dog'" in run.err


def test_an_open_layout_is_refused_only_if_it_changes_the_score(files, score, refusal):
    def text(rows):
        numbers = lines_of(lambda row: [name_of(row), row["score"], *row["bbox"]])
        return per_image("dt", rows, "txt", numbers)

    files({"gt.json": dataset(images=[1])} | text(on(DETECTIONS, [1])))
    assert "--dt-box-format xywh" in refusal("assumed-layout", "gt.json", "dt")
    assert score("gt.json", "dt", "--dt-box-format", "xywh") == reference(images=[1])
    read_before = read_source("dt", SourceOptions("dt"))
    result = deteval.evaluate("gt.json", read_before, dt_box_format="xywh", strict=True)
    assert result.mmap == reference(images=[1])
    files(text([row | {"bbox": [600, 450, 20, 20 + n]} for n, row in enumerate(DETECTIONS[:3])]))
    assert score("gt.json", "dt") == 0


@pytest.mark.parametrize(
    ("code", "odd"),
    [
        ("unread-files", {"gt/more/im20.xml": voc(on(OBJECTS, [20]))}),
        ("unread-files", {"gt/im20.xml.bz2": b"BZh"}),
        ("unread-files", {"gt/im20.xml": "<settings/>"}),
        ("empty-files", {"gt/im20.xml": ""}),
    ],
)
def test_labels_that_are_lost_are_refused(files, score, refusal, code, odd):
    others = range(1, 20)
    files(per_image("gt", on(OBJECTS, others), "xml", voc) | odd | {"dt.csv": table(DETECTIONS)})
    files({"list.txt": "\n".join(f"im{image}" for image in others)})
    assert "--drop-invalid" in refusal(code, "gt", "dt.csv")
    assert score("gt", "dt.csv", "--drop-invalid") == reference(images=others)
    assert score("gt", "dt.csv", "--image-list", "list.txt") == reference(images=others)
    assert score("gt", "dt.csv", "--accept", code) == reference(on(OBJECTS, others))


def test_unread_files_of_other_images_are_a_warning(files, score):
    files(per_image("gt", OBJECTS, "xml", voc) | {"dt.csv": table(DETECTIONS)})
    files({"gt/train/im99.xml": "<annotation/>", "gt/backup/im1.xml": "<annotation/>"})
    assert score("gt", "dt.csv") == reference()
    assert codes(deteval.evaluate("gt", "dt.csv")) == ["unread-files"]


def test_unread_detections_are_refused(files, score, refusal):
    others = on(DETECTIONS, range(1, 20))
    files({"gt.json": dataset()} | per_image("dt", others, "txt", lines_of(yolo_numbers)))
    files({"dt/late/im20.txt": "1 0.5 0.5 0.2 0.2 0.9"})
    refusal("unread-files", "gt.json", "dt")
    assert score("gt.json", "dt", "--drop-invalid") == reference(detections=others)


@pytest.mark.parametrize("side", ["gt", "dt"])
def test_a_copied_file_is_refused(files, score, refusal, side):
    content = per_image("gt", OBJECTS, "txt", lines_of(yolo_numbers))
    content |= per_image("dt", DETECTIONS, "txt", lines_of(yolo_numbers))
    files(content | {f"{side}/im1 (1).txt": content[f"{side}/im1.txt"]})
    refusal("copied-files", "gt", "dt")
    assert score("gt", "dt", "--drop-invalid") == reference()
    files({f"{both}/im1 (1).txt": content[f"{both}/im1.txt"] for both in ("gt", "dt")})
    assert deteval.evaluate("gt", "dt").n_images == 21  # the picture itself was copied


@pytest.mark.parametrize("unit", ["pixels", "fractions"])
def test_rows_in_the_other_unit_are_refused(files, score, refusal, unit):
    good, odd = DETECTIONS[:-3], DETECTIONS[-3:]
    if unit == "pixels":
        dt, content = "dt", per_image("dt", good, "txt", lines_of(yolo_numbers))
        content["dt/im20.txt"] = lines_of(lambda row: yolo_numbers(row, (1, 1)))(odd)
    else:
        dt, content = "dt.csv", {"dt.csv": table(good + scaled(odd, 1 / WIDTH))}
    files({"gt.json": dataset()} | content)
    assert "--drop-invalid" in refusal("mixed-coordinates", "gt.json", dt)
    assert score("gt.json", dt, "--drop-invalid") == reference(detections=good)
    result = deteval.evaluate("gt.json", read_source(dt, SourceOptions("dt")), drop_invalid=True)
    assert result.mmap == reference(detections=good)


def test_the_huge_box_of_an_untrained_model_is_scored(files, score):
    rows = [*DETECTIONS, DETECTIONS[-1] | {"bbox": [-2000, -2000, 4500, 4500], "score": 0.01}]
    files({"gt.json": dataset()} | per_image("dt", rows, "txt", lines_of(yolo_numbers)))
    assert score("gt.json", "dt") == reference(detections=rows)


@pytest.mark.parametrize("images", [range(1, 6), IMAGES])
def test_labels_for_few_images_are_refused(files, score, refusal, images):
    labelled = on(OBJECTS, range(1, 6))
    files({"gt.csv": table(labelled), "dt.csv": table(DETECTIONS)})
    files({f"images/im{image}.png": (WIDTH, HEIGHT) for image in images})
    files({"list.txt": "\n".join(f"im{image}" for image in images)})
    refusal("few-shared-images", "gt.csv", "dt.csv")
    for flags in (["--image-list", "list.txt"], ["--images", "images"]):
        assert score("gt.csv", "dt.csv", *flags) == reference(labelled, images=images)


def test_results_that_lack_images_are_refused(files, score, refusal):
    def kitti(row):
        numbers = [name_of(row), 0, 0, 0, *corners(row), 1, 1, 1, 0, 0, 9, 0]
        return [*numbers, row["score"]] if "score" in row else numbers

    some = range(1, 8)
    files(per_image("gt", OBJECTS, "txt", lines_of(kitti)) | {"gt/background.txt": ""})
    files(per_image("dt", on(DETECTIONS, some), "txt", lines_of(kitti)))
    files({"list.txt": "\n".join(f"im{image}" for image in some)})
    assert "--image-list" in refusal("missing-results", "gt", "dt")
    assert score("gt", "dt", "--image-list", "list.txt") == reference(images=some)
    files(per_image("dt", DETECTIONS, "txt", lines_of(kitti)))
    assert score("gt", "dt") == reference()  # only an image without objects has no entry


def test_a_line_that_is_cut_off_is_refused(files):
    files({"gt/a.txt": "0 0.5 0.5 0.2 0.2", "gt/b.txt": "0 0.4"})
    with pytest.raises(deteval.InputError, match=r"b\.txt, line 1"):
        deteval.read("gt")


def test_a_track_s_id_is_not_offered_as_the_class(files):
    files({"gt.csv": "sequence,frame,track_id,x1,y1,x2,y2\nclip,1,a,0,0,9,9\nclip,2,a,1,0,9,9\n"})
    assert deteval.read("gt.csv").metadata.findings == ()


@pytest.mark.parametrize(
    ("column", "known", "unknown", "offset", "told", "option"),
    [
        ("class", "cat", "zebra", None, "category 'zebra' is not", "class_map"),
        ("class_id", 0, 7, -1, "category 7, read as 8, is not", "dt_class_offset"),
    ],
)
def test_an_unknown_class_is_named_as_the_file_has_it(
    files, column, known, unknown, offset, told, option
):
    truth = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}],
    }
    rows = f"a.jpg,{known},0.9,0,0,9,9\na.jpg,{unknown},0.8,20,20,29,29\n"
    files({"dt.csv": f"image,{column},score,x1,y1,x2,y2\n{rows}"})
    (warning,) = deteval.evaluate(truth, "dt.csv", dt_class_offset=offset).warnings
    assert (told in warning.message, warning.hints[0].option) == (True, option)
