"""`deteval.read`, `deteval.write`, and the attributes of rows."""

import json
import shutil

import numpy as np
import pytest

import deteval
from deteval import Detections, GroundTruth, InputError, InputWarning
from deteval._io import inference

RECORD = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}
TABLE = "image,class,x1,y1,x2,y2,occluded,pose\na,cat,0,0,9,9,1,left\na,cat,5,5,9,9,0,rear\n"


def voc_object(occluded, pose):
    box = "<bndbox><xmin>0</xmin><ymin>0</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    return (
        f"<object><name>cat</name><occluded>{occluded}</occluded><pose>{pose}</pose>{box}</object>"
    )


WITH_ATTRIBUTES = {
    "gt.json": json.dumps({"annotations": [
        RECORD | {"occluded": 1, "pose": "left"}, RECORD | {"occluded": 0, "pose": "rear"},
    ]}),
    "gt.csv": TABLE,
    "gt.xml": f"<annotation>{voc_object(1, 'left')}{voc_object(0, 'rear')}</annotation>",
}  # fmt: skip


def test_rows_that_were_read_score_as_their_files_do(demo):
    truth, detections = map(deteval.read, demo)
    assert (type(truth), type(detections)) == (GroundTruth, Detections)
    expected = deteval.evaluate(*demo).ap
    for pair in [(truth, detections), (truth, demo[1]), (demo[0], detections)]:
        np.testing.assert_array_equal(deteval.evaluate(*pair).ap, expected)
    with pytest.raises(InputError, match="ground truth first"):
        deteval.evaluate(detections, truth)


@pytest.mark.parametrize("name", WITH_ATTRIBUTES)
def test_other_fields_are_attributes_that_follow_their_rows(name, tmp_path):
    (path := tmp_path / name).write_text(WITH_ATTRIBUTES[name])
    rows = deteval.read(path)
    assert {key: column.tolist() for key, column in rows.attributes.items()} == {
        "occluded": [1, 0],
        "pose": ["left", "rear"],
    }
    assert rows.take([1, 0]).take([0]).attributes["pose"].tolist() == ["rear"]


def test_attributes_are_not_taken_from_a_file_that_has_changed(tmp_path):
    (path := tmp_path / "gt.csv").write_text(TABLE)
    rows = deteval.read(path)
    path.write_text(TABLE.replace("left", "frontal"))
    with pytest.raises(InputError, match="has changed"):
        rows.attributes["pose"]


def test_boxes_are_converted_once():
    truth = GroundTruth.from_arrays([1], [1], [[10, 10, 50, 50]])
    found = Detections.from_arrays([1], [1], [[10, 10, 50, 50]], [0.9])
    assert deteval.evaluate(truth, found, dt_box_format="xyxy", strict=True).recall.min() == 1
    with pytest.raises(InputError, match="read as xyxy already"):
        deteval.evaluate(truth, found, dt_box_format="cxcywh")


def test_write_keeps_its_source_and_names_what_is_lost(demo, tmp_path):
    path = shutil.copy(demo[0], tmp_path / "gt.json")
    truth = deteval.read(path)
    with pytest.raises(InputError, match="is an input"):
        deteval.write(truth, path, "coco")
    assert path.read_bytes() == demo[0].read_bytes()
    with pytest.raises(InputError, match="can be read but not written"):
        deteval.write(truth, tmp_path / "out.json", "labelme")
    with pytest.warns(InputWarning, match="not-converted") as caught:
        deteval.write(truth, tmp_path / "labels", "yolo")
    assert any("so none is written" in str(warning.message) for warning in caught)


def test_compare_reads_its_ground_truth_once(demo, cli, monkeypatch):
    opened, open_source = [], inference.open_source

    def record(given, options):
        opened.append(options.role)
        return open_source(given, options)

    monkeypatch.setattr(inference, "open_source", record)
    assert cli("compare", *demo, demo[1].with_name("dt_b.json"), "--resamples", 100).status == 0
    assert sorted(opened) == ["dt", "dt", "gt"]


def two_images(file_names=("a.jpg", "b.jpg"), class_names=("cat", "dog")):
    size = {"width": 99, "height": 99}
    dataset = {
        "images": [{"id": at, "file_name": name, **size} for at, name in enumerate(file_names, 1)],
        "categories": [{"id": at, "name": name} for at, name in enumerate(class_names, 1)],
        "annotations": [RECORD, RECORD | {"image_id": 2, "category_id": 2}],
    }
    return deteval.read(dataset)


@pytest.mark.filterwarnings("ignore:.*not-converted")
@pytest.mark.parametrize("format", ["cvat", "label-studio", "yolo", "voc", "dota"])
def test_a_format_that_knows_images_by_name_refuses_a_repeated_one(format, tmp_path):
    with pytest.raises(InputError, match=r"'a(\.jpg)?'.*COCO, CSV (and|or) Parquet"):
        deteval.write(two_images(("a.jpg", "a.jpg")), tmp_path / "out", format)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", ["coco", "csv", "parquet"])
def test_a_format_with_ids_keeps_images_and_classes_of_one_name_apart(format, tmp_path):
    path = tmp_path / f"out.{format.replace('coco', 'json')}"
    deteval.write(two_images(("a.jpg", "a.jpg"), ("cat", "cat")), path, format)
    rows = deteval.read(path)
    assert (rows.image.tolist(), rows.label.tolist()) == ([0, 1], [0, 1])


@pytest.mark.parametrize(("format", "path"), [("cvat", "out.xml"), ("label-studio", "out.json")])
def test_label_files_that_state_one_picture_are_named_after_themselves(format, path, files):
    size = "<size><width>99</width><height>99</height></size>"
    text = f"<annotation><filename>a.png</filename>{size}{voc_object(0, 'left')}</annotation>"
    files({"gt/a.xml": text, "gt/b.xml": text})
    deteval.write(deteval.read("gt"), path, format)
    assert deteval.read(path).images.names == ["a.png", "b.png"]


@pytest.mark.parametrize("format", ["cvat", "label-studio", "voc", "dota"])
def test_classes_that_share_a_name_do_not_merge_in_silence(format, tmp_path):
    with pytest.warns(InputWarning) as caught:
        deteval.write(two_images(class_names=("cat", "cat")), tmp_path / "out", format)
    assert any("share a name become one: ['cat']" in str(one.message) for one in caught)
