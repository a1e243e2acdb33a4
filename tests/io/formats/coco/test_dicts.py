"""The kernel for records in memory, beside its twin: the reader that goes value by value."""

import random
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pytest
from support.json_twin import EVERYTHING, columns_of

from deteval import InputError
from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.records import _ObjectReader, field_values, from_objects

GONE = object()
BLANKS = [GONE, None]
NUMBERS = [0.1, -3, 2**60 + 1, float("nan"), np.float32(0.1), np.float64(2.5), np.int32(7)]
FLAGS = [*BLANKS, 0, 1, 2.0, True, np.False_, float("nan")]
USUAL = {
    "image_id": [1, -5, 2**63 - 1, np.int64(9)],
    "category_id": [0, np.int32(3)],
    "id": [4, 5],
    "bbox": [*BLANKS, NUMBERS[:4], tuple(NUMBERS[3:]), np.arange(4, dtype=np.float32)],
    **{key: [*BLANKS, *NUMBERS] for key in ("score", "area", "num_keypoints")},
    **dict.fromkeys(("iscrowd", "ignore", "difficult"), FLAGS),
    "keypoints": [*BLANKS, [], NUMBERS[:6], tuple(NUMBERS), np.arange(5), [0.5] * 51],
    "segmentation": [
        *BLANKS,
        [],
        [NUMBERS, [], [1.5] * 300],
        {"size": [4, 5], "counts": "0`0"},
        {"counts": b"ab" * 200, "other": 1, "size": (np.int64(6), 7)},
        {"size": np.array([4, 5]), "counts": [3, 17]},
        {"size": [4, 5], "counts": "\u00e9"},
    ],
    "note": [GONE, "text", [1]],
}
UNUSUAL = [
    *[*BLANKS, True, 1.0, "7", "x", 2**63, -(2**63), 10**400, np.uint8(1), np.array(2.0), {}],
    *[[], [1, 2, 3], ["1", 2, 3, 4], [1, 2, None], [True] * 4, [[1, 2, 2]] * 3, np.eye(2)],
    *[[[1, "x"]], [(1, 2)], {"size": [4.0, 5.0], "counts": "0"}, {"size": [4], "counts": "0"}],
    *[{"size": [4, 5]}, {"counts": "0"}, {"size": [4, 5], "counts": "\ud800"}],
]
FIELDS = [EVERYTHING, EVERYTHING & ~_scan.ANNOTATION]


def usual_records(seed, count):
    rng, records = random.Random(seed), []
    for _ in range(count):
        keys = rng.sample(list(USUAL), len(USUAL)) if seed % 2 else USUAL
        pairs = [(key, rng.choice(USUAL[key])) for key in keys]
        records.append(rng.choice([dict, OrderedDict])(p for p in pairs if p[1] is not GONE))
    return records


def outcome(records, fields):
    try:
        read = from_objects(records, fields, str)
        return columns_of(SimpleNamespace(records=read, sections=None))
    except InputError as error:
        return error.code, error.message


def outcome_without(method, records, fields, replacement=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_ObjectReader, method, replacement)
        return outcome(records, fields)


def outcome_of_twin(records, fields):
    return outcome_without("usual_columns", records, fields, lambda *_: {})


@pytest.mark.parametrize("fields", FIELDS)
@pytest.mark.parametrize("seed", range(6))
def test_the_kernel_alone_reads_every_usual_form(seed, fields):
    records = usual_records(seed, 60 * seed)
    assert outcome_without("unusual_columns", records, fields) == outcome_of_twin(records, fields)


@pytest.mark.parametrize("fields", FIELDS)
@pytest.mark.parametrize("key", [*USUAL, "poly"])
def test_an_unusual_value_is_read_or_refused_as_without_the_kernel(key, fields):
    for seed, value in enumerate(UNUSUAL):
        records = usual_records(seed, 3)
        if key == "poly":  # which is not read if every record has a mask
            records[0]["segmentation"] = []
        records[seed % 3][key] = value
        if value is GONE:
            del records[seed % 3][key]
        assert outcome(records, fields) == outcome_of_twin(records, fields), value


def test_values_and_keys_of_records_with_many_fields():
    records = [{f"key{at}": (row, at) for at in range(row, 70)} | {7: row} for row in range(5)]
    keys = ["key0", "key3", "key69", 7, "absent"]
    assert field_values(records, keys) == {key: [r.get(key) for r in records] for key in keys}
    records = [record | {"image_id": 1, "category_id": 1} for record in records]
    assert from_objects(tuple(records), 0, str).keys == set().union(*records)


def test_a_record_that_is_no_mapping_is_named():
    records = [*usual_records(0, 2), [("image_id", 1), ("category_id", 1)]]
    assert outcome(records, EVERYTHING)[1].startswith("2: expected an object with image_id")
