"""The json module as the twin of the COCO scanner."""

import json

import numpy as np

from deteval import InputError
from deteval._data import Images
from deteval._io.format import Source
from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.reader import read_document
from deteval._io.formats.coco.records import ID_COLUMNS, LOWEST_PLAIN_ID

EVERYTHING = _scan.SCORE | _scan.ANNOTATION | _scan.KEYPOINTS | _scan.SEGMENTATION
MALFORMED, REFUSED, TOO_DEEP = "malformed", "refused", "too deep"


def columns_of(document):
    """Comparable columns: floats as their bits, ids as the values that they stand for."""
    if document.records is None:
        return None
    spelled = [None, *document.records.spelled]
    columns = {"images": images_of(document)}
    for name, column in document.records.columns.items():
        if name in ID_COLUMNS:
            codes = column.tolist()
            columns[name] = [c if c >= LOWEST_PLAIN_ID else spelled[c - _scan.NO_ID] for c in codes]
        else:
            exact = np.ascontiguousarray(column)
            columns[name] = (exact.view(np.uint64) if exact.dtype == float else exact).tolist()
    return columns


def images_of(document):
    """A data set's images in a fixed order. Their columns must say what their dicts say."""
    listed = (document.sections or {}).get("images")
    if isinstance(listed, Images):
        one_by_one = tuple(listed.fields[row] for row in range(len(listed)))
        assert listed.ids == tuple(sorted(entry["id"] for entry in one_by_one))
        assert listed.ids == tuple(entry["id"] for entry in listed.fields)
        plain = Images(listed.ids, one_by_one)
        assert listed.field_names == plain.field_names
        np.testing.assert_array_equal(listed.sizes, plain.sizes)
        listed = list(one_by_one)
    return sorted(map(repr, listed)) if isinstance(listed, list) else repr(listed)


def by_scanner(path, wanted=EVERYTHING):
    try:
        return columns_of(read_document(Source("file", "json", [path]), wanted))
    except InputError as error:
        verdicts = {"malformed-json": MALFORMED, "encoding": MALFORMED, "too-deep": TOO_DEEP}
        return verdicts.get(error.code, REFUSED)


def json_or_lines(text):
    """One value or, if the first is a result, all those that follow each other, as a list."""
    decode, values, rest = json.JSONDecoder().raw_decode, [], text.strip(" \t\r\n")
    while rest or not values:
        value, end = decode(rest)
        values.append(value)
        rest = rest[end:].lstrip(" \t\r\n")
    first = values[0]
    is_result = isinstance(first, dict) and "image_id" in first
    if is_result and not isinstance(first.get("annotations"), list):
        return values
    return json.loads(text)


def by_json_module(text, wanted=EVERYTHING):
    try:
        value = json_or_lines(text.decode("utf-8-sig", "surrogatepass"))
    except (ValueError, RecursionError):
        return MALFORMED
    try:
        if not isinstance(value, list | dict):
            return REFUSED
        return columns_of(read_document(Source("file", "object", data=value), wanted))
    except InputError:
        return REFUSED


def assert_agreement(path, text, wanted=EVERYTHING):
    path.write_bytes(text)
    ours, theirs = by_scanner(path, wanted), by_json_module(text, wanted)
    if ours == TOO_DEEP:
        assert text.count(b"[") + text.count(b"{") > _scan.MAX_NESTING - 3, text
        return
    if ours == REFUSED and text.count(b'"annotations"') > 1:
        return  # the json module never looks at the first of two lists, which may be the bad one
    # A file with two faults may be refused for a wrong field that comes before its broken syntax.
    assert ours == theirs or (ours, theirs) == (REFUSED, MALFORMED), text
