"""The column reader agrees with the json module, on values and on what is malformed."""

import json
import math
import struct
import subprocess
import sys
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.json_twin import MALFORMED, assert_agreement, by_json_module, by_scanner

import deteval
from deteval import InputError
from deteval._data.geometry import GEOMETRIES
from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.prefetch import prefetch
from deteval._io.formats.coco.scanning import fields_wanted
from deteval._utils import blocks, parallel

NUMBERS = st.one_of(
    st.floats().map(json.dumps),
    st.floats(-700, 700, width=32).map(json.dumps),
    st.integers(-(10**22), 10**22).map(str),
    st.from_regex(r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,25})?([eE][+-]?[0-9]{1,3})?", fullmatch=True),
)
TEXTS = st.builds(
    json.dumps,
    st.text(max_size=6) | st.sampled_from(["}, {", '"}, {"image_id": 1', "\\", "}]"]),
    ensure_ascii=st.booleans(),
)
IDS = st.integers(0, 5).map(str) | st.integers(-(2**70), 2**70).map(str) | TEXTS | st.just("7.0")
SPACE = st.sampled_from(["", "", " ", "\n  ", "\r\n\t"])


def arrays(items, **sizes):
    return st.builds(
        lambda parts, gap: f"[{gap}{f'{gap},{gap}'.join(parts)}{gap}]",
        st.lists(items, **sizes),
        SPACE,
    )


def objects(pairs):
    return st.builds(
        lambda items, gap: "{" + ",".join(f"{gap}{k}{gap}:{gap}{v}{gap}" for k, v in items) + "}",
        pairs,
        SPACE,
    )


ANYTHING = st.recursive(
    NUMBERS | TEXTS | st.sampled_from(["null", "true", "false"]),
    lambda inner: (
        arrays(inner, max_size=3) | objects(st.lists(st.tuples(TEXTS, inner), max_size=2))
    ),
    max_leaves=5,
)
RLE = st.builds(
    '{{"size": [4, 5], "counts": {}}}'.format,
    st.text("0a\\o<", max_size=12).map(json.dumps) | arrays(st.integers(0, 9).map(str)),
)
USUAL = {
    '"bbox"': arrays(NUMBERS, min_size=4, max_size=4),
    '"score"': NUMBERS,
    '"sc\\u006fre"': NUMBERS,
    '"area"': NUMBERS | st.just("null"),
    '"id"': IDS,
    '"iscrowd"': st.sampled_from(["0", "1", "true", "false", "null", "1.0"]),
    '"keypoints"': arrays(NUMBERS, max_size=6),
    '"segmentation"': arrays(arrays(NUMBERS, max_size=6), max_size=2) | RLE,
    '"note"': ANYTHING,
}
FIELDS = st.sampled_from(list(USUAL)).flatmap(lambda key: st.tuples(st.just(key), USUAL[key]))
ODD_FIELDS = st.tuples(st.sampled_from([*USUAL, '"image_id"']), ANYTHING)


def records(fields):
    return objects(
        st.builds(
            lambda image, label, more: [('"image_id"', image), ('"category_id"', label), *more],
            IDS, IDS, st.lists(fields, max_size=5),
        ).flatmap(st.permutations)
    )  # fmt: skip


def documents(fields):
    results = arrays(records(fields), max_size=6)
    data_sets = st.builds(
        '{{"info": {}, "annotations": {}, "x": [{{}}, {{}}]}}'.format, ANYTHING, results
    )
    return (results | data_sets).map(lambda text: text.encode("utf-8", "surrogatepass"))


@pytest.fixture(params=[40, 1 << 20], ids=["many blocks", "one block"])
def path(request, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", request.param)
    monkeypatch.setattr(blocks, "_OVERHANG", 24)
    return tmp_path / "dt.json"


@pytest.mark.slow
@settings(max_examples=60)
@given(documents(FIELDS))
def test_values_agree_to_the_bit(path, text):
    path.write_bytes(text)
    expected = by_json_module(text)
    assert isinstance(expected, dict)
    assert by_scanner(path) == expected


@settings(max_examples=40)
@given(documents(FIELDS | ODD_FIELDS))
def test_fields_of_any_type_agree(path, text):
    assert_agreement(path, text)


SOUND = (
    '{"images": [{"id": 1, "é": "😀\\u00e9\\n"}], '
    '"annotations": [{"image_id": 1, "category_id": "a",'
    ' "bbox": [0, -1.5, 2e3, 10.25], "x": [[1.5, -0, 20], {"k": [true, null, -Infinity]}]},\n'
    '{"image_id": 10, "category_id": 2, "score": NaN, "iscrowd": 1, "keypoints": [1, 2], '
    '"segmentation": {"size": [2, 3], "counts": "0\\\\a"}}]}'
).encode()


@pytest.mark.slow
@settings(max_examples=400)
@given(st.integers(0, len(SOUND)), st.integers(0, 2), st.sampled_from(
    [b"", *(bytes([byte]) for byte in b'{}[],:"\\ 0-+.eE1nu\0\n\x0b\x80\xc0\xff')]
))  # fmt: skip
def test_both_refuse_the_same_damage(path, place, removed, inserted):
    text = SOUND[:place] + inserted + SOUND[place + removed :]
    assert_agreement(path, text)
    assert_agreement(path, text, wanted=0)


def test_every_truncation_is_malformed(path):
    for length in range(len(SOUND)):
        path.write_bytes(SOUND[:length])
        assert by_scanner(path) == MALFORMED, length


def prefetched(path):
    with parallel.using(2):
        return prefetch("", str(path), "bbox")[1]


def read_detections(path):
    return deteval.read(path, "coco", scored=True)


def test_numbers_at_and_beside_rounding_boundaries(tmp_path):
    rng = np.random.default_rng(0)
    texts = []
    with localcontext(prec=80):
        for value in np.exp(rng.uniform(-60, 45, 6000)).tolist():
            halfway = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
            texts += [repr(value), f"{halfway:.17e}", f"{halfway:.18e}", f"{halfway:f}"]
    texts += [str(2**53 + 1), "9007199254740993.0", "5e-324", "1e-400", "1e400", "-0.0", "0e9"]
    for group in (texts[:-4], texts[-4:]):  # the last are out of the scanner's own range
        rows = ",".join(f'{{"image_id": 1, "category_id": 1, "score": {text}}}' for text in group)
        (tmp_path / "dt.json").write_text(f"[{rows}]")
        expected = b"".join(struct.pack("d", float(text)) for text in group)
        assert read_detections(tmp_path / "dt.json").score.tobytes() == expected


def test_usual_records_never_leave_the_scanner(tmp_path, monkeypatch):
    monkeypatch.setattr("deteval._io.formats.coco.reader.convert_irregular", None)
    (tmp_path / "dt.json").write_bytes(SOUND)
    assert by_scanner(tmp_path / "dt.json")["category_id"] == ["a", 2]


@pytest.mark.parametrize("note", ["plain", '"}, {"image_id": 1, "category_id": 1}, {"'])
def test_prefetched_blocks_change_nothing(path, note):
    rows = [
        {"image_id": n, "category_id": 1, "score": n, "x": [note, {}, {}][: 1 + n % 3]}
        for n in range(60)
    ]
    path.write_text(json.dumps(rows))
    assert read_detections(prefetched(path)).score.tolist() == list(range(60))


def test_an_error_in_a_prefetch_is_raised_where_the_file_is_wanted(path):
    path.write_text('[{"image_id": 1, "category_id": 1, "score": "high"}]')
    with pytest.raises(InputError, match=r"record 1 .* score is 'high'"):
        read_detections(prefetched(path))


def test_json_lines_equal_the_list(path, demo):
    rows = json.loads(demo[1].read_text())[:30]
    path.write_text("".join(json.dumps(row) + "\r\n\r\n" for row in rows))
    assert by_scanner(path) == by_json_module(json.dumps(rows).encode())


def test_nesting_is_limited(tmp_path):
    def nested(depth):
        note = "[" * depth + "]" * depth
        (tmp_path / "dt.json").write_text(f'[{{"image_id": 1, "category_id": 1, "x": {note}}}]')
        return read_detections(tmp_path / "dt.json")

    assert len(nested(_scan.MAX_NESTING - 5)) == 1
    with pytest.raises(InputError, match="nest more than 200 deep"):
        nested(1_000_000)


def test_files_are_scanned_before_numpy_is_imported(demo):
    program = """
import sys
from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.prefetch import prefetch
from deteval._utils import parallel
with parallel.using(2):
    truth, detections = prefetch(*sys.argv[1:], "bbox")
print(bool(truth.take(_scan.ANNOTATION) and detections.take(_scan.SCORE)), "numpy" in sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", program, *demo], capture_output=True, text=True)
    assert run.stdout.split() == ["True", "False"], run.stderr


@pytest.mark.parametrize("iou_type", sorted(GEOMETRIES.keys() - {"box3d"}))
def test_the_early_scan_reads_the_fields_that_the_reader_asks_for(iou_type, demo):
    with parallel.using(2):
        truth, _ = prefetch(*map(str, demo), iou_type)
    assert truth.take(fields_wanted(GEOMETRIES[iou_type][1], False)) is not None
