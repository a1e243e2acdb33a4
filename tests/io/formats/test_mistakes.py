"""Files that are not what they seem, and paths that are nearly right."""

import json

import pytest

import deteval
from deteval import InputError

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")

BOXES = ["0 0.2 0.2 0.1 0.1", "0 0.7 0.7 0.1 0.1"]


def folder(home, name, lines, file="a.txt"):
    (home / name).mkdir(parents=True)
    (home / name / file).write_text("\n".join(lines))
    return str(home / name)


def codes(result):
    return [each.code for each in result.warnings]


@pytest.mark.parametrize(
    ("ends", "warned"), [(("1", "2"), True), (("87", "45"), False), (("0.9 1", "0.8 2"), False)]
)
def test_track_ids(tmp_path, ends, warned):
    found = folder(tmp_path, "dt", map(" ".join, zip(BOXES, ends, strict=True)))
    result = deteval.evaluate(folder(tmp_path, "gt", BOXES), found)
    assert result.mmap == pytest.approx(1)
    assert ("no-scores" in codes(result)) == warned


@pytest.mark.parametrize(
    ("file", "line"),
    [("a.txt", "5 0 10 5 5 10 0 5 ship 0"), ("Task1_ship.txt", "a 0.9 5 0 10 5 5 10 0 5")],
)
def test_dota_converts_with_its_outlines(cli, tmp_path, file, line):
    out = tmp_path / "out.json"
    run = cli("convert", folder(tmp_path, "in", [line], file), out, "--to", "coco", "--json", "-")
    assert deteval.read(out).boxes.tolist() == [[0, 0, 10, 10]]
    assert len(deteval.read(out, iou_type="obb").shapes) == 1
    assert not run.json["warnings"]
    assert "protocol" not in str(run.json["notes"])


def test_paths_that_are_nearly_right(tmp_path):
    labels = folder(tmp_path, "set/labels/val", BOXES)
    images = folder(tmp_path, "set/images/val", [], "a.jpg")
    (tmp_path / "set/data.yaml").write_text(json.dumps({"val": "images/val", "names": ["cat"]}))
    other = folder(tmp_path, "dt", [f"{BOXES[0]} 0.9"], "b.txt")
    for truth, advice in [
        (tmp_path / "set", "val split"),
        (images, "may be in .*labels"),
        (tmp_path / "set/data.yaml", "val split"),
    ]:
        with pytest.raises(InputError, match=advice):
            deteval.evaluate(truth, other)
    (tmp_path / "empty").mkdir()
    assert "no-label-files" in codes(deteval.evaluate(labels, tmp_path / "empty"))


def test_a_list_of_classes_is_no_file_of_detections(cli, fixtures):
    run = cli("eval", fixtures / "formats" / "voc", fixtures / "formats" / "classes.txt")
    assert (run.status, "holds no boxes" in run.err) == (2, True)


@pytest.mark.parametrize(("name", "target"), [("a.CSV", "coco"), ("a.json", "parquet")])
def test_convert_refuses_the_extension_of_another_format(cli, demo, tmp_path, name, target):
    run = cli("convert", demo[0], tmp_path / name, "--to", target)
    assert (run.status, list(tmp_path.iterdir())) == (2, [])


@pytest.mark.parametrize(
    ("case", "code"),
    [("category-ids-off-by-one", "class-offset"), ("xyxy-as-xywh", "box-format")],
)
def test_convert_refuses_detections_that_do_not_fit_their_ground_truth(
    cli, fixtures, tmp_path, case, code
):
    folder = fixtures / "cases" / case
    words = folder / "dt.json", tmp_path / "dt.json", "--to", "coco", "--gt", folder / "gt.json"
    assert cli("convert", *words).status == 2
    assert list(tmp_path.iterdir()) == []
    assert f"[{code}]" in cli("convert", *words, "--accept", code, "unknown-class").err
