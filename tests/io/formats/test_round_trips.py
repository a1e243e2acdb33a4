"""What `convert` writes is read back as the same boxes."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from support.inputs import load
from support.reference import run_pycocotools

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")

CLASS_NAMES = ["cat", "traffic light", "=sum(1)", "a,b;c", 'say "é"', "<b>&", "猫", "no", "10 euro"]
if os.name == "nt":  # where the other two cannot name a class's file
    CLASS_NAMES = [name for name in CLASS_NAMES if name not in ('say "é"', "<b>&")]
STEMS = ["000123", "7", "a b", "é", "x.rf.1", "photo 1", "-1", "train", "a,b"]
KEPT_FLAGS = {"yolo": (), "voc": ("difficult",)}


@st.composite
def scenes(draw):
    names = draw(st.lists(st.sampled_from(CLASS_NAMES), min_size=1, max_size=4, unique=True))
    stems = draw(st.lists(st.sampled_from(STEMS), min_size=1, max_size=4, unique=True))
    row = {
        "image_id": st.integers(1, len(stems)),
        "category_id": st.integers(1, len(names)),
        "bbox": st.tuples(*[st.floats(0, 200)] * 2, *[st.floats(2, 200)] * 2),
    }
    flags = {"iscrowd": st.integers(0, 1), "difficult": st.integers(0, 1)}
    tables = {
        "images": [
            {"id": n, "file_name": f"{stem}.jpg", "width": 400 + n, "height": 500}
            for n, stem in enumerate(stems, 1)
        ],
        "categories": [{"id": n, "name": name} for n, name in enumerate(names, 1)],
    }
    return [
        tables | {"annotations": draw(st.lists(st.fixed_dictionaries(row | own), min_size=1))}
        for own in (flags, {"score": st.floats(0.001, 0.999)})
    ]


def listed(rows, columns):
    """Each row's image and class by name, and its numbers, in the order of the images."""
    images = [name.removesuffix(".jpg") for name in rows.images.names]
    keys = [(images[i], rows.classes.names[c]) for i, c in zip(rows.image, rows.label, strict=True)]
    order = sorted(range(len(rows)), key=keys.__getitem__)
    numbers = np.column_stack([rows.boxes, *(getattr(rows, name) for name in columns)])
    return [keys[row] for row in order], numbers[order], sorted(images)


@pytest.mark.parametrize("target", ["coco", "yolo", "voc", "csv", "parquet"])
@settings(max_examples=25)
@given(scene=scenes())
def test_both_sides_come_back(target, scene):
    with tempfile.TemporaryDirectory() as scratch:
        written = [Path(scratch, name) for name in ("gt", "dt")]
        for content, out in zip(scene, written, strict=True):
            source = Path(scratch, "source.json")
            source.write_text(json.dumps(content))
            deteval.write(deteval.read(source), out, target)
        sizes = {each["file_name"]: (each["width"], each["height"]) for each in scene[0]["images"]}
        options = {"image_sizes": sizes, "dt_format": "yolo"} if target == "yolo" else {}
        back = load(*written, **options)
    flags = KEPT_FLAGS.get(target, ("crowd", "difficult", "area"))
    for before, after, columns in zip(load(*scene), back, (flags, ("score",)), strict=False):
        if target in KEPT_FLAGS and isinstance(before, deteval.GroundTruth):
            before = before.take(~before.crowd)
        keys, numbers, images = listed(before, columns)
        assert listed(after, columns)[::2] == (keys, images)
        exact = target not in KEPT_FLAGS
        np.testing.assert_allclose(listed(after, columns)[1], numbers, 0, 0 if exact else 1e-9)


def test_pycocotools_scores_what_was_converted(cli, fixtures, tmp_path):
    gt, dt = tmp_path / "gt.json", tmp_path / "dt.json"
    source = fixtures / "formats"
    assert cli("convert", source / "voc", gt, "--to", "coco").status == 0
    assert cli("convert", source / "yolo_dt", dt, "--to", "coco", "--gt", gt).status == 0
    assert all(isinstance(each, int) for each in COCO(gt).getImgIds())
    oracle = run_pycocotools(json.loads(gt.read_text()), json.loads(dt.read_text()))
    assert deteval.evaluate(source / "voc", source / "yolo_dt").mmap == pytest.approx(
        oracle.stats[0]
    )


def test_convert_says_what_is_lost_and_replaces_nothing(cli, fixtures, tmp_path):
    source, out = fixtures / "formats" / "voc", tmp_path / "labels"
    assert cli("convert", source, out, "--to", "yolo", "--strict").status == 2
    assert not out.exists()
    run = cli("convert", source, out, "--to", "yolo", "--json", "-")
    assert (run.json["kind"], run.json["boxes"]) == ("ground truth", 4)
    assert "cannot hold the difficult flag" in run.err
    assert "exists already" in cli("convert", source, out, "--to", "voc").err
    assert "is an input" in cli("convert", out, out / "a.txt", "--to", "csv").err
    assert "--image-sizes" in cli("convert", out, tmp_path / "gt.json", "--to", "coco").err
    assert [each.name for each in tmp_path.iterdir()] == ["labels"]


def test_parquet_of_a_later_version_is_refused(demo, tmp_path):
    from pyarrow import parquet

    path = tmp_path / "dt.parquet"
    deteval.write(deteval.read(demo[1]), path, "parquet")
    table = parquet.read_table(path)
    parts = tmp_path / "parts"
    parts.mkdir()
    parquet.write_table(table[:50], parts / "0.parquet", row_group_size=20)
    parquet.write_table(table[50:], parts / "1.parquet")
    assert deteval.evaluate(demo[0], parts).metrics == deteval.evaluate(*demo).metrics
    parquet.write_table(table.replace_schema_metadata({"deteval": '{"schema": 4}'}), path)
    with pytest.raises(deteval.InputError, match="format version 4"):
        deteval.evaluate(demo[0], path)


@pytest.mark.skipif(os.name != "nt", reason="these names are fit for a file elsewhere")
@pytest.mark.parametrize("image", ["12:30.jpg", "what?.jpg", "NUL.jpg"])
def test_a_name_that_windows_does_not_allow_is_refused(image, tmp_path):
    rows = deteval.GroundTruth.from_arrays([image], ["cat"], [[0, 0, 9, 9]])
    with pytest.raises(deteval.InputError, match="not fit"):
        deteval.write(rows, tmp_path / "labels", "dota")
