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
