"""What every entry of the registry of formats must do, and that one module adds an entry."""

import json
import pickle
import re
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import deteval
from deteval import Detections, GroundTruth, InputError
from deteval.formats import FORMATS, format_named, get_format
from deteval.formats.base import FEATURES
from deteval.formats.detect import detect_format, open_source
from deteval.formats.options import SourceOptions

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def parquet_bytes(**row):
    pq.write_table(pa.Table.from_pylist([row]), file := BytesIO())
    return file.getvalue()


# One box in each format: (25, 25) to (75, 50) on an image of 100 by 100 pixels.
BOX = [25, 25, 50, 25]
CORNERS = {"xmin": 25, "ymin": 25, "xmax": 75, "ymax": 50}
RECORD = {"image_id": 1, "category_id": 1, "bbox": BOX}
XML_BOX = "".join(f"<{key}>{value}</{key}>" for key, value in CORNERS.items())
SAMPLES = {
    "coco": ("gt", "a.json", {"annotations": [RECORD]}),
    "ultralytics": ("dt", "a.json", [RECORD | {"image_id": "a", "file_name": "a.jpg", "score": 1}]),
    "labelme": ("gt", "set/a.json", {
        "imagePath": "a.jpg",
        "shapes": [{"label": "cat", "shape_type": "rectangle", "points": [[25, 25], [75, 50]]}],
    }),
    "cvat": ("gt", "a.xml", '<annotations><image id="0" name="a.jpg">'
             '<box label="cat" xtl="25" ytl="25" xbr="75" ybr="50"/></image></annotations>'),
    "voc": ("gt", "set/a.xml",
            f"<annotation><object><name>cat</name><bndbox>{XML_BOX}</bndbox></object></annotation>"),
    "openimages": ("gt", "a.csv", "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,.25,.75,.25,.5\n"),
    "csv": ("gt", "a.csv", "image,class,xmin,ymin,xmax,ymax\na,cat,25,25,75,50\n"),
    "parquet": ("gt", "a.parquet", parquet_bytes(image="a", label="cat", **CORNERS)),
    "dota": ("gt", "set/a.txt", "25 25 75 25 75 50 25 50 cat 0\n"),
    "voc-results": ("dt", "set/comp4_det_test_cat.txt", "a 0.9 25 25 75 50\n"),
    "yolo": ("gt", "set/a.txt", "0 0.5 0.375 0.5 0.25\n"),
    "yolo-segment": ("gt", "set/a.txt", "0 .25 .25 .75 .25 .75 .5\n"),
    "yolo-pose": ("gt", "set/a.txt", "0 0.5 0.375 0.5 0.25 0.3 0.3 2 0.6 0.4 2\n"),
    "text": ("gt", "set/a.txt", "cat 25 25 50 25\n"),
}  # fmt: skip
WRITABLE = [name for name in FORMATS if get_format(name).writer]


@pytest.fixture(params=FORMATS)
def sample(request, tmp_path):
    """The format's name, its side, the path to give, and the file there."""
    role, name, content = SAMPLES[request.param]
    file = tmp_path / name
    file.parent.mkdir(exist_ok=True)
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return request.param, role, tmp_path / name.partition("/")[0], file


def read_sample(name, role, path):
    layout = {"gt_box_format": "xywh"} if name == "text" else {}  # one line cannot show it
    return deteval.read(path, name, scored=role == "dt", **layout)


def test_it_reads_the_box_and_leaves_the_file_alone(sample):
    name, role, path, file = sample
    before = file.read_bytes()
    rows = read_sample(name, role, path)
    assert isinstance(rows, Detections if role == "dt" else GroundTruth)
    assert (rows.boxes * (100 if rows.normalised else 1)).tolist() == [BOX]
    assert rows.metadata.description
    assert str(path) in rows.location(0)
    assert not rows.boxes.flags.writeable
    assert file.read_bytes() == before
    assert dict(pickle.loads(pickle.dumps(rows)).attributes).keys() == rows.attributes.keys()


def test_it_is_detected_unless_it_must_be_named(sample):
    name, role, path, _ = sample
    format, options = get_format(name), SourceOptions(role)
    detected = detect_format(open_source(path, options), options)
    assert (detected == name) == bool(format.sniff or format.is_fallback or name == "parquet")


@pytest.mark.parametrize("content", [b"{<\x00\xff", b"[[1]]", b"<a>1</a>", b"1 2\n3\n"])
def test_it_refuses_other_content_by_the_name_of_the_file(sample, content):
    name, role, path, file = sample
    file.write_bytes(content)
    try:
        rows = read_sample(name, role, path)
    except InputError as error:
        said = str(error)
    else:  # a file of notes may lie among labels
        said = " ".join(finding.message for finding in rows.metadata.findings)
    assert str(path) in said


@pytest.mark.parametrize("name", FORMATS)
def test_its_names_lead_to_it_and_it_is_documented(name, fixtures):
    aliases = get_format(name).aliases.split()
    assert {format_named(word) for word in (name, name.upper(), *aliases)} == {name}
    assert set(get_format(name).also_means) <= FORMATS.keys()
    page = (fixtures.parent / "docs" / "formats.md").read_text()
    assert re.search(rf"^\| [^|]*`{name}`", page, re.MULTILINE)


@pytest.mark.parametrize("name", WRITABLE)
def test_what_it_writes_it_reads(name, fixtures, tmp_path):
    writer, original = get_format(name).writer, deteval.read(fixtures / "formats" / "voc")
    assert set(writer.holds) <= set(FEATURES)
    path = tmp_path / (f"out.{writer.extension}" if writer.extension else "out")
    deteval.write(original, path, name)
    detections, sizes = fixtures / "formats" / "dt.csv", fixtures / "formats" / "sizes.csv"
    before, after = (deteval.evaluate(gt, detections, image_sizes=sizes) for gt in (original, path))
    np.testing.assert_array_equal(after.ap, before.ap)


def test_one_module_and_one_line_add_a_format(monkeypatch, cli, fixtures, tmp_path):
    monkeypatch.setitem(FORMATS, "toy", ("support.toy_format:FORMAT", "toy"))
    gt, dt = tmp_path / "gt.toy", tmp_path / "dt.toy"
    gt.write_text("TOY\na.jpg|Cat|0|0|10|10\n")
    dt.write_text("TOY\na|cat|0|0|10|8|0.9\n")
    result = deteval.evaluate(gt, dt)
    assert result.mmap == pytest.approx(0.7)  # an IoU of 0.8 passes seven of the ten thresholds
    assert "read as toy text" in result.notes[0]
    assert cli("eval", gt, dt, "--dt-format", "toy", "--json", "-").json["mmAP"] == result.mmap
    assert cli("convert", dt, tmp_path / "dt.csv", "--to", "csv").status == 0
    assert cli("convert", tmp_path / "dt.csv", tmp_path / "back.toy", "--to", "toy").status == 0
    assert deteval.evaluate(gt, tmp_path / "back.toy").mmap == result.mmap
