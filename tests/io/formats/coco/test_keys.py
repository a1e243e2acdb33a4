"""The scan of the records' keys and places, which spares parsing a file that has no attributes."""

import json

import numpy as np
import pytest

import deteval
from deteval._io.format import WINDOW_BYTES
from deteval._io.formats.coco.reader import _has_other_keys
from deteval._io.formats.coco.scanning import scan_keys

RECORD = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 0.5}


@pytest.mark.parametrize("indent", [None, 1])
def test_keys_scores_and_places_equal_those_of_the_json_module(indent, tmp_path):
    scores = np.random.default_rng(0).random(30_000).tolist()  # several blocks
    records = [{"a": {"score": 1, "b": '}, {"'}, **RECORD, "score": score} for score in scores]
    records[12_345]["é"] = None
    text = json.dumps({"annotations": records}, indent=indent, ensure_ascii=False).encode()
    (path := tmp_path / "dt.json").write_bytes(text)
    scanned = scan_keys(str(path))
    assert scanned.keys == set().union(*records)
    assert np.frombuffer(scanned.contents()["score"]).tolist() == scores
    spans = np.frombuffer(scanned.contents()["spans"], np.int64)
    places = np.cumsum([scanned.first, *spans])[:-1].reshape(-1, 4).tolist()
    assert [json.loads(text[start:end]) for start, _, _, end in places] == records
    assert [float(text[start:end]) for _, start, end, _ in places] == scores


@pytest.mark.parametrize("keys", [["note"], ["é\n"], [f"key{n}" for n in range(70)]])
def test_the_attributes_of_a_single_record_are_read(keys, tmp_path):
    records = [RECORD] * 5000 + [RECORD | dict.fromkeys(keys, "x")] + [RECORD] * 5000
    (tmp_path / "dt.json").write_text(json.dumps(records))
    attributes = deteval.read(tmp_path / "dt.json").attributes
    assert {key: attributes[key][5000] for key in attributes} == dict.fromkeys(keys, "x")


def test_two_windows_spell_no_key_together():
    windows = [b'"image'.rjust(WINDOW_BYTES), b'ore": 0.5'.ljust(WINDOW_BYTES)] * 4
    assert _has_other_keys(windows, set()) is None
