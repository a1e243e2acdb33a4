"""What every entry of the registry of formats must do, and that one module adds an entry."""

import codecs
import gzip
import json
import pickle
import re
import sys
import warnings
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from support import toy_format
from support.format_samples import BOX, RECORD, SAMPLES, write_sample

import deteval
from deteval import Detections, GroundTruth, InputError
from deteval._io.files.identify import detect_format, open_source
from deteval._io.format import FEATURES, get_format
from deteval._io.formats import ALIASES, FORMATS, format_named
from deteval._io.options import SourceOptions

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


WRITABLE = [name for name in FORMATS if get_format(name).writer]


# These hold no image box as text. Each has tests of its own.
IN_FILES = [
    name for name in FORMATS if name not in ("per-image", "result", "nuscenes", "widerface-mat")
]


@pytest.fixture(params=IN_FILES)
def sample(request, tmp_path):
    """The format's name, its side, the path to give, and the file there."""
    role, _, content = SAMPLES[request.param]
    return request.param, role, *write_sample(tmp_path, request.param, content)


def read_sample(name, role, path, like=None):
    layout = (
        {"gt_box_format": "xywh"} if (like or name) in ("text", "kaggle") else {}
    )  # one line cannot show it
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


def test_it_is_read_on_the_sides_that_the_manual_lists(sample):
    name, role, path, _ = sample
    assert get_format(name).summary
    if get_format(name).only_role:
        assert role == get_format(name).only_role
        with pytest.raises(InputError, match="ive the ground truth first"):
            read_sample(name, "gt", path)
    elif name != "widerface":  # whose two sides have different columns
        assert len(read_sample(name, "dt" if role == "gt" else "gt", path)) == 1


def test_it_is_detected_unless_it_must_be_named(sample):
    name, role, path, _ = sample
    format, options = get_format(name), SourceOptions(role)
    detected = detect_format(open_source(path, options), options)
    assert (detected == name) == bool(format.sniff or format.is_fallback or name == "parquet")


def test_no_other_format_takes_it(sample):
    """Where two recognise a sample, the registry's order must give it to its own."""
    name, role, path, _ = sample
    for side in ("gt", "dt") if role == "gt" else (role,):
        detected = detect_format(open_source(path, SourceOptions(side)), SourceOptions(side))
        assert detected == ("yolo" if name.startswith("yolo-") else name)


RESAVED = {
    "mark": lambda content: codecs.BOM_UTF8 + content,
    "crlf": lambda content: content.replace(b"\n", b"\r\n") + b"\r\n\r\n",
    "cr": lambda content: content.replace(b"\n", b"\r"),
    "crlf in text mode": lambda content: content.replace(b"\n", b"\r\r\n"),  # as on Windows
    "gzip": gzip.compress,
}


@pytest.mark.slow
@pytest.mark.parametrize("resave", RESAVED)
def test_a_copy_that_was_saved_again_reads_alike(sample, resave):
    name, role, path, file = sample
    if name == "parquet" and resave != "gzip":
        return
    before = read_sample(name, role, path)
    file.write_bytes(RESAVED[resave](file.read_bytes()))
    after = read_sample(name if name.startswith("yolo-") else None, role, path, like=name)
    assert (after.boxes.tolist(), after.classes.ids) == (before.boxes.tolist(), before.classes.ids)


@pytest.mark.parametrize("respell", [bytes.upper, bytes.lower, bytes.title])
def test_a_copy_in_another_letter_case_is_not_misread(sample, respell):
    name, role, path, file = sample
    file.write_bytes(respell(file.read_bytes()))
    with suppress(InputError):
        rows = read_sample(name if name.startswith("yolo-") else None, role, path, like=name)
        is_named = "unreadable-answers" in [finding.code for finding in rows.metadata.findings]
        assert (rows.boxes * (100 if rows.normalised else 1)).tolist() == [BOX] * (not is_named)


def test_it_reads_from_a_zip_file(sample, tmp_path):
    name, role, path, file = sample
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(file, f"export/{file.relative_to(tmp_path)}")
        archive.writestr("__MACOSX/export/._a.txt", b"\0\5")
    packed = read_sample(name, role, tmp_path / "export.zip")
    assert packed.boxes.tolist() == read_sample(name, role, path).boxes.tolist()
    assert "export.zip" in packed.location(0)
    assert dict(packed.attributes).keys() == read_sample(name, role, path).attributes.keys()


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
def test_its_names_lead_to_it(name):
    aliases = [alias for alias, meant in ALIASES.items() if meant == name]
    assert {format_named(word) for word in (name, name.upper(), *aliases)} == {name}
    assert set(get_format(name).also_means) <= FORMATS.keys()


def test_the_page_on_converting_lists_exactly_the_writers(fixtures):
    text = (fixtures.parent / "docs" / "converting.md").read_text("utf-8")
    first_cells = " ".join(re.findall(r"^\| (`\w[^|]*)\|", text, re.MULTILINE))
    assert sorted(re.findall("`(.+?)`", first_cells)) == sorted(WRITABLE)


HELD = {
    "sizes": lambda rows: rows.images.sizes.tolist(),
    "unused_classes": lambda rows: sorted(rows.classes.names),
    "area": lambda rows: rows.area.tolist(),
    **{
        flag: lambda rows, flag=flag: getattr(rows, flag).tolist()
        for flag in ("crowd", "ignore", "difficult")
    },
}


@pytest.mark.parametrize("name", WRITABLE)
def test_what_it_says_it_holds_comes_back_and_the_rest_is_named(name, tmp_path):
    writer = get_format(name).writer
    assert set(writer.holds) <= set(FEATURES)
    extras = [{"iscrowd": 1}, {"ignore": 1}, {"difficult": 1}, {"area": 7}]
    images = [{"id": n, "file_name": f"{n}a.jpg", "width": 128, "height": 64 * n} for n in (1, 2)]
    original = deteval.read({
        "images": images,
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "unused"}],
        "annotations": [RECORD | {"bbox": [8 * n, 8, 32, 16]} | e for n, e in enumerate(extras)],
    })  # fmt: skip
    path = tmp_path / (f"out.{writer.extension}" if writer.extension else "out")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", deteval.InputWarning)
        deteval.write(original, path, name)
    assert len(caught) == len(HELD.keys() - set(writer.holds))
    back = deteval.read(path)
    original = original if "crowd" in writer.holds else original.take(~original.crowd)
    assert (
        back.boxes * ([128, 64] * 2 if back.normalised else np.ones(4))
    ).tolist() == original.boxes.tolist()
    assert len(back.images) == 2
    for feature in HELD.keys() & set(writer.holds):
        assert HELD[feature](back) == HELD[feature](original), feature


def test_one_module_and_one_line_add_a_format(monkeypatch, cli, fixtures, tmp_path):
    monkeypatch.setitem(sys.modules, "deteval._io.formats.toy", toy_format)
    monkeypatch.setitem(FORMATS, "toy", ("toy:FORMAT", "toy"))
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


ODD_VALUES = [None, True, -1, 1e308, 10**400, "", "x", [], [[]], [1], {}, {"a": None}]


def spoilt(value):
    """Copies of a JSON value in which one part is absent, or something else."""
    yield from ODD_VALUES
    if isinstance(value, dict):
        for key, inner in value.items():
            yield {name: part for name, part in value.items() if name != key}
            yield from (value | {key: changed} for changed in spoilt(inner))
    elif isinstance(value, list) and value:
        yield from ([changed, *value[1:]] for changed in spoilt(value[0]))
        yield from ([*value, odd] for odd in ODD_VALUES)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [n for n in IN_FILES if not isinstance(SAMPLES[n][2], str | bytes)]
)
def test_spoilt_json_is_read_or_refused_without_a_traceback(name, files):
    role, file, content = SAMPLES[name]
    for value in spoilt(content):
        files({file: json.dumps(value)})
        for format in (name, None):
            with suppress(InputError):
                rows = deteval.read(file, format, scored=(role == "dt") if format else None)
                assert all(len(column) == len(rows) for column in rows.attributes.values())
