"""What the commands print and write for data sets as people keep them."""

import json
import sys

import pytest
from PIL import Image

import deteval
from deteval._analysis.short_paths import PathShortener, shortest_endings
from deteval.cli.output import emit

BOX = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 40]}


def coco(name="cat", file_name="a.jpg", **fields):
    return {
        "images": [{"id": 1, "file_name": file_name, "width": 100, "height": 100, "crowdIndex": 0}],
        "categories": [{"id": 1, "name": name}],
        "annotations": [BOX | {"id": 1, "area": 1600, **fields}],
    }


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A COCO file, and a YOLO data set with one medium object and one background image."""
    monkeypatch.chdir(tmp_path)
    for name in ("images/val", "labels/val", "found"):
        (tmp_path / name).mkdir(parents=True)
    for stem in "ab":
        Image.new("RGB", (100, 80)).save(f"images/val/{stem}.jpg")
    (tmp_path / "labels/val/a.txt").write_text("0 0.7 0.7 0.5 0.5\n")
    (tmp_path / "found/a.txt").write_text("0 0.7 0.7 0.5 0.52 0.9\n0 0.1 0.1 0.1 0.1 0.45\n")
    (tmp_path / "data.yaml").write_text("val: images/val\nnames: [cat]\n")
    (tmp_path / "gt.json").write_text(json.dumps(coco()))
    return tmp_path


def test_the_table_of_images_has_background_images_and_follows_the_score(folder):
    table = deteval.evaluate("data.yaml", "found").to_pandas("images", score=0.5)
    columns = table[["file_name", "width", "height", "detections"]]
    assert columns.to_numpy().tolist() == [["a.jpg", 100, 80, 1], ["b.jpg", 100, 80, 0]]


def test_an_audit_of_yolo_labels_counts_by_size(cli, folder):
    (row,) = json.loads(cli("audit", "data.yaml", "--json", "-").out)["classes"]
    assert [row[size] for size in ("small", "medium", "large")] == [0, 1, 0]


@pytest.mark.parametrize(
    "flags", [["--iou-type", "keypoints", "--sigmas", *["0.07"] * 14], ["--protocol", "crowdpose"]]
)
def test_an_audit_of_labels_takes_the_rules(cli, folder, flags):
    (folder / "gt.json").write_text(json.dumps(coco(keypoints=[20, 20, 2] * 14, num_keypoints=14)))
    assert cli("audit", "gt.json", *flags).status == 0


def test_a_report_without_pictures_says_how_to_add_them(cli, folder):
    assert "--images" in cli("report", "data.yaml", "found").out
    assert "--images" not in cli("report", "data.yaml", "found", "--images", "images/val").out


@pytest.mark.parametrize(
    ("to", "name"), [("yolo", "README.txt"), ("yolo", "notes.txt"), ("voc", "project.xml")]
)
def test_overwriting_removes_old_labels_and_nothing_else(cli, folder, to, name):
    (folder / "old.json").write_text(json.dumps(coco(file_name="old.jpg")))
    assert cli("convert", "old.json", "out", "--to", to).status == 0
    (other := folder / "out" / name).write_text("<p>Labelled in 2024, 3 rounds.</p>\n")
    run = cli("convert", "gt.json", "out", "--to", to, "--overwrite")
    assert (run.status, name in run.err, other.exists()) == (2, True, True)
    other.unlink()
    assert cli("convert", "gt.json", "out", "--to", to, "--overwrite").status == 0
    assert not list((folder / "out").glob("old.*"))


@pytest.mark.parametrize(
    ("name", "to"), [("x.parquet.gz", "parquet"), ("labels.zip", "yolo"), ("x.zip", "coco")]
)
def test_no_output_is_named_like_an_archive_that_it_is_not(cli, folder, name, to):
    run = cli("convert", "gt.json", name, "--to", to)
    assert (run.status, "is no name for" in run.err, (folder / name).exists()) == (2, True, False)


@pytest.mark.parametrize(("is_terminal", "shown"), [(True, "a\\x1b[2J\n"), (False, "a\x1b[2J\n")])
def test_control_characters_are_spelled_out_on_a_terminal(capsys, monkeypatch, is_terminal, shown):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    emit("-", "a\x1b[2J\r\n")
    assert capsys.readouterr().out == shown


def test_a_report_spells_out_control_characters():
    result = deteval.evaluate(coco("a\x1b[2J\u202eb"), [BOX | {"score": 0.9}])
    html = deteval.write_report(None, result).html
    assert ("\x1b" in html, "\u202e" in html, "a\\x1b[2J\\u202eb" in html) == (False, False, True)


def test_the_signature_of_a_url_is_removed():
    url = "https://h.example/ward/im1.jpg?expires=9&sig=SEC/RET"
    assert shortest_endings([url]) == ["im1.jpg"]
    shorten = PathShortener([])
    for quoted in (url, "https://h.example/w...9&sig=SECRET", "https://h.example/w...SECRET"):
        assert "RET" not in shorten(f"The image '{quoted}' has no size.")


@pytest.mark.parametrize("as_records", [False, True])
def test_a_roboflow_class_with_the_name_of_the_dummy_category(folder, as_records):
    truth = coco()
    truth["categories"] = [
        {"id": 0, "name": "cat", "supercategory": "none"},
        {"id": 1, "name": "cat", "supercategory": "cat"},
    ]
    (folder / "found/a.txt").write_text("0 0.3 0.3 0.4 0.404 0.9\n")
    arrays = deteval.Detections.from_arrays([1], [0], [[10, 10, 50, 50.4]], [0.9])
    assert deteval.evaluate(truth, arrays if as_records else "found").mmap == pytest.approx(1)
