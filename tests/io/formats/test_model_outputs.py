"""Detectors' own files, detections without scores, and a model's output given as the labels."""

import gzip
import json
import random
import zipfile
from pathlib import Path

import pytest

import deteval
from deteval import InputError

BOXES = [[10, 20, 30, 40], [200, 10, 50, 20], [100, 300, 20, 60], [400, 200, 80, 30]]
DATA_SET = {
    "images": [{"id": 1, "file_name": "a.jpg", "width": 1000, "height": 500}],
    "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
}


def coco(boxes, scores=None, key="score"):
    rows = [{"id": n, "image_id": 1, "category_id": 1, "bbox": b} for n, b in enumerate(boxes, 1)]
    for row, score in zip(rows, scores or (), strict=False):
        row[key] = score
    return {"x.json": DATA_SET | {"annotations": rows}}


def csv(boxes, scores=None, key="score"):
    rows = [["a.jpg", "cat", *box, *(scores or [])[at : at + 1]] for at, box in enumerate(boxes)]
    header = ["image", "class", "left", "top", "width", "height", *([key] if scores else [])]
    return {"x.csv": "".join(",".join(map(str, row)) + "\n" for row in [header, *rows])}


def voc(boxes, scores=None):
    objects = [
        f"<object><name>cat</name>{f'<score>{scores[at]}</score>' if scores else ''}<bndbox>"
        f"<xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
        "</bndbox></object>"
        for at, (x, y, w, h) in enumerate(boxes)
    ]
    return {"a.xml": f"<annotation>{''.join(objects)}</annotation>"}


def dota(boxes):
    rows = [f"{x} {y} {x + w} {y} {x + w} {y + h} {x} {y + h} cat 0\n" for x, y, w, h in boxes]
    return {"a.txt": "".join(rows)}


@pytest.fixture
def pair(files):
    """Write two inputs of one file each, and return their paths."""

    def write(gt, dt):
        sides = {"gt": gt, "dt": dt}
        written = {f"{side}/{name}": v for side in sides for name, v in sides[side].items()}
        files(written)
        return list(written)

    return write


@pytest.mark.parametrize("form", [coco, csv, voc, dota])
def test_detections_without_scores_get_precision_and_recall(cli, pair, form):
    gt, dt = pair(form(BOXES), form([*BOXES[:2], [700, 50, 30, 30]]))
    run = cli("eval", gt, dt, "--json", "-")
    assert (run.status, "no-scores" in run.err) == (0, True)
    counts = run.json["unranked"]
    assert (counts["precision"], counts["recall"]) == pytest.approx((2 / 3, 2 / 4))
    assert cli("eval", gt, gt, "--json", "-").json["unranked"]["f1"] == 1


@pytest.mark.parametrize("form", [coco, csv, voc])
def test_swapped_inputs_are_refused(cli, pair, form):
    run = cli("eval", *pair(form(BOXES, [0.9, 0.8, 0.7, 0.6]), form(BOXES)))
    assert (run.status, "ground truth first" in run.err) == (2, True)


@pytest.mark.parametrize("scores", [[None, 0.5, 0.4, 0.3], [0.5, 0.4, None, 0.3]])
def test_one_missing_score_is_an_invalid_row(cli, pair, scores):
    run = cli("eval", *pair(coco(BOXES), coco(BOXES, scores)))
    assert (run.status, "there is no score" in run.err) == (2, True)


@pytest.mark.parametrize("form", [coco, csv])
def test_scores_under_an_unknown_name_are_not_passed_over(cli, pair, form):
    run = cli("eval", *pair(form(BOXES), form(BOXES, [0.9, 0.8, 0.7, 0.6], "certainty")))
    assert (run.status, "'certainty' may hold the scores" in run.err) == (2, True)


@pytest.mark.parametrize("form", [coco, csv, voc])
def test_a_models_output_is_no_ground_truth(cli, pair, form):
    detections = form(BOXES, [0.9, 0.8, 0.7, 0.6])
    paths = pair(form(BOXES, [0.9, 0.5, 0.02, 0.001]), detections)
    run = cli("eval", *paths)
    assert (run.status, "is the output of a model" in run.err) == (2, True)
    assert cli("eval", *paths, "--accept", "model-as-truth", "--json", "-").json["mmAP"] == 1
    proposed = pair(form(BOXES, [0.9, 0.5, 0.4, 0.3]), detections)
    assert cli("eval", *proposed, "--json", "-").json["mmAP"] == 1


@pytest.mark.parametrize("name", ["best.pt", "model.onnx"])
def test_a_model_is_not_its_detections(cli, pair, name):
    run = cli("eval", *pair(coco(BOXES), {name: "\x08\x07weights"}))
    assert (run.status, "is a model" in run.err) == (2, True)


IMAGE = "Enter Image Path: data/a.jpg: Predicted in 9.1 milli-seconds.\n"
CAT = "tabby cat: 90%\t(left_x:   -2   top_y:   20   width:   30   height:   40)\n"


def test_darknet_prints_further_classes_without_their_box(files):
    files({"r.log": f" seen 64\n{IMAGE}{CAT}dog: 31%\nEnter Image Path: "})
    rows = deteval.read("r.log")
    assert [rows.classes.names[label] for label in rows.label] == ["tabby cat", "dog"]
    assert (rows.score.tolist(), rows.boxes.tolist()) == ([0.9, 0.31], [[-2, 20, 30, 40]] * 2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (IMAGE + "dog: 31%\n", "line 2.*-ext_output"),
        (IMAGE + CAT[:-9], "line 2.*not a whole detection"),
        ("Objects:\n" + CAT, "line 2.*no image"),
    ],
)
def test_darknet_output_that_cannot_be_scored(files, text, words):
    files({"r.txt": text})
    with pytest.raises(InputError, match=words):
        deteval.read("r.txt")


def test_megadetector_with_a_failed_image(files):
    hit = {"category": "1", "conf": 0.9, "bbox": [0.01, 0.04, 0.03, 0.08]}
    images = [{"file": "b.jpg", "failure": "no access"}, {"file": "a.jpg", "detections": [hit]}]
    files({"md.json": {"info": {}, "detection_categories": {"1": "cat"}, "images": images}})
    files({"gt.csv": "image,class,x1,y1,x2,y2\na.jpg,cat,.01,.04,.04,.12\nb.jpg,cat,0,0,.5,.5\n"})
    result = deteval.evaluate("gt.csv", "md.json")
    assert result.mmap == pytest.approx(51 / 101)
    assert any("failed on 1 image" in note for note in result.notes)


def test_mmdetection_lists_of_unequal_length(files):
    files({"p/a.json": {"labels": [0], "scores": [0.9, 0.8], "bboxes": [[1, 2, 3, 4]]}})
    with pytest.raises(InputError, match=r"scores .* one value for each box"):
        deteval.read("p")


@pytest.mark.parametrize(
    "line",
    [
        "my pictures/a.jpg,cat,{x},{y},{w},{h},{s}",
        "a.jpg cat {s} {x} {y} {w} {h}",
        "a.jpg\t{s}\tcat\t{x}\t{y}\t{w}\t{h}",
        "a.jpg;1;{x};{y};{w};{h};{s}",
        "a.jpg {x} {y} {w} {h} {s} 1",
    ],
)
def test_a_whole_table_in_one_text_file(cli, pair, line):
    rows = [line.format(x=x, y=y, w=w, h=h, s=1 - x / 1000) for x, y, w, h in BOXES[:3]]
    run = cli("eval", *pair(coco(BOXES), {"all.txt": "\n".join(rows)}), "--json", "-")
    assert run.status == 0, run.err
    assert run.json["mmAP"] == pytest.approx(76 / 101)


def test_all_objects_of_a_picture_on_one_line(files):
    files({"val.txt": "a.jpg 10,20,40,60,1 200,10,250,30,0\nb.jpg\nc.jpg 5,6,9,12,1\n"})
    rows = deteval.read("val.txt", gt_box_format="xyxy")
    assert rows.images.ids == ("a.jpg", "b.jpg", "c.jpg")
    assert (rows.image.tolist(), rows.label.tolist()) == ([0, 0, 2], [1, 0, 1])
    assert rows.boxes.tolist() == [*BOXES[:2], [5, 6, 4, 6]]
    assert "line 3" in rows.location(2)


@pytest.mark.parametrize("ids", [(1, 2), (1, 1), (7, None), (None, 1), (0, 0)])
def test_tracked_oriented_boxes_against_a_data_yaml(cli, files, ids):
    corners = ["0 .1 .2 .3 .1 .4 .3 .2 .4", "0 .5 .6 .7 .5 .8 .7 .6 .8"]
    files({"data.yaml": "val: images/val\nnames: [cat]"})
    for name, row, track in zip("ab", corners, ids, strict=True):
        files(
            {
                f"labels/val/{name}.txt": row,
                f"dt/{name}.txt": f"{row} 0.8 {track}".removesuffix("None"),
            }
        )
    run = cli("eval", "data.yaml", "dt", "--iou-type", "obb", "--json", "-")
    assert run.status == 0, run.err
    assert run.json["mmAP"] == 1


def test_names_from_a_hugging_face_config(files):
    files({"config.json": {"id2label": {"0": "dog", "1": "cat"}}, "gt/a.txt": "1 .5 .5 .2 .2"})
    assert deteval.read("gt", gt_names="config.json").classes.names == ("dog", "cat")


def test_gzipped_names_beside_gzipped_labels(files):
    texts = {"gt/classes.txt.gz": b"dog\ncat", "gt/a.txt.gz": b"1 .5 .5 .2 .2"}
    files({name: gzip.compress(text) for name, text in texts.items()})
    assert deteval.read("gt").classes.names == ("dog", "cat")


@pytest.mark.parametrize("val", ["", "val: images/val\n"])
def test_a_data_set_with_only_a_test_split(cli, files, val):
    files({"data.yaml": f"{val}test: images/test\nnames: [cat]", "dt/a.txt": "0 .5 .5 .2 .2 .9"})
    files({"labels/test/a.txt": "0 .5 .5 .2 .2"})
    assert "--split test" in cli("eval", "data.yaml", "dt").err
    run = cli("eval", "data.yaml", "dt", "--split", "test", "--json", "-")
    assert run.json["mmAP"] == pytest.approx(1)


def test_a_renamed_label_file_is_refused_unless_its_image_has_another(cli, files):
    row = "0 .5 .5 .2 .2"
    files({"gt/a.txt": row, "gt/b.txt.bak": row, "dt/a.txt": f"{row} .9", "dt/b.txt": f"{row} .8"})
    run = cli("eval", "gt", "dt")
    assert (run.status, "unread-files" in run.err) == (2, True)
    files({"gt/b.txt": row})
    assert cli("eval", "gt", "dt", "--strict", "--json", "-").json["mmAP"] == 1


@pytest.mark.parametrize(
    ("first", "other"),
    [
        ("#DIV/0!,25,50,25,1,4,0,1", "25,25,50,25,1,4,0,1"),
        ("cat n/a 25 10 20", "cat 25 25 10 20"),
        ("a.jpg,cat,n/a,25,10,20", "a.jpg,cat,25,25,10,20"),
    ],
)
def test_a_damaged_first_row_is_no_comment_and_no_title(files, first, other):
    files({"gt/a.txt": "\n".join([first, other, other, other])})
    with pytest.raises(InputError, match="line 1"):
        deteval.evaluate("gt", [])


def test_crowdhuman_tags(files):
    for name, tag in (("empty.odgt", ""), ("head.odgt", "head")):
        files({name: json.dumps({"ID": "a", "gtboxes": [{"tag": tag, "fbox": BOXES[0]}]})})
    with pytest.raises(InputError, match="has no tag"):
        deteval.read("empty.odgt")
    assert "['head'] are ignore regions" in deteval.read("head.odgt").metadata.notes[0]


def test_a_gzipped_saved_result(cli, pair):
    deteval.evaluate(*pair(coco(BOXES), coco(BOXES[:2], [0.9, 0.8]))).save("r.deteval")
    Path("r.gz").write_bytes(gzip.compress(Path("r.deteval").read_bytes()))
    assert deteval.load("r.gz").mmap == pytest.approx(51 / 101)
    assert cli("eval", "r.gz", "--json", "-").json["mmAP"] == pytest.approx(51 / 101)


def test_saved_masks_are_no_oriented_boxes(cli, files):
    row = {"image_id": 1, "category_id": 1, "segmentation": [[10, 20, 30, 10, 40, 30, 20, 40]]}
    deteval.evaluate(
        DATA_SET | {"annotations": [row]}, [row | {"score": 0.9}], iou_type="segm"
    ).save("r.deteval")
    run = cli("eval", "r.deteval", "--iou-type", "obb")
    assert (run.status, "Give the original files" in run.err) == (2, True)


@pytest.mark.parametrize("encoding", ["cp437", "utf-8"])
def test_a_zip_whose_names_lack_the_utf8_flag(files, encoding):
    name = "résumé".encode(encoding)
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("X" * len(name) + ".txt", "0 .5 .5 .2 .2")
    Path("a.zip").write_bytes(Path("a.zip").read_bytes().replace(b"X" * len(name), name))
    assert deteval.read("a.zip").images.ids == ("résumé",)


def test_a_flipped_bit_in_a_zips_directory_is_refused_or_harmless(files):
    with zipfile.ZipFile("a.zip", "w") as archive:
        for name in "abc":
            archive.writestr(f"{name}.txt", "0 .5 .5 .2 .2")
    content = Path("a.zip").read_bytes()
    bits = range(8 * content.index(b"PK\1\2"), 8 * len(content))
    for bit in random.Random(0).sample(bits, 300):
        damaged = bytearray(content)
        damaged[bit // 8] ^= 1 << bit % 8
        Path(path := f"{bit}.zip").write_bytes(damaged)
        try:
            rows = deteval.read(path)
        except InputError:
            continue
        assert (rows.images.ids, len(rows)) == (("a", "b", "c"), 3), bit
