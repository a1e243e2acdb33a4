"""Each target takes any bytes, and fails if our parser and an independent one disagree."""

import csv
import io
import json
import math
import re
import tempfile
from contextlib import suppress
from itertools import chain
from pathlib import Path
from unittest import mock

import numpy as np
from pycocotools import mask as coco_mask

from deteval import InputError
from deteval._data.label_maps.pixels import LabelMap, count_pairs
from deteval._data.label_maps.png import decode_png
from deteval._data.shapes.masks import Masks, encode_bitmap
from deteval._data.shapes.polygons import Polygons
from deteval._io.formats.coco.scanning import JsonText, scan_keys
from deteval._io.formats.nuscenes.reader import TEXT, JsonColumns
from deteval._io.tables import cells
from deteval._io.tables import csv as table_module
from deteval._io.tables.csv import TextTable
from deteval._io.tables.header import HeaderRow
from deteval._utils import blocks, parallel
from support import png_files
from support.json_twin import EVERYTHING, assert_agreement, json_or_lines
from support.label_maps import plain_pair_counts
from support.masks import assert_like_bitmaps, undrawn_masks

SCRATCH = tempfile.TemporaryDirectory()
JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?|NaN|-?Infinity")


def coco_json(data):
    """The first byte chooses the size of blocks and the fields that are read."""
    setting, text = (data or b"\0")[0], data[1:]
    if len(text) > 4000:  # the json module has no limit on nesting, but one on digits
        return
    size = [16, 61, 300, 1 << 20][setting & 3]
    with (
        parallel.using(1),
        mock.patch.multiple(blocks, BLOCK_BYTES=size, _OVERHANG=24),
    ):
        assert_agreement(Path(SCRATCH.name, "file.json"), text, setting >> 2 & EVERYTHING)
        if (scanned := scan_keys(str(Path(SCRATCH.name, "file.json")))) is not None:
            value = json_or_lines(text.decode("utf-8-sig", "surrogatepass"))
            records = value["annotations"] if isinstance(value, dict) else value
            assert scanned.keys == set().union(*records), data


def plain_runs(text):
    """The run lengths in a compressed RLE, or None if it is malformed."""
    runs, value, groups = [], 0, 0
    for byte in text:
        if not 48 <= byte < 112 or groups == 8:
            return None
        value, groups = value | (byte - 48 & 31) << 5 * groups, groups + 1
        if not byte - 48 & 32:
            value -= (byte - 48 >> 4 & 1) << 5 * groups
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = groups = 0
    return None if groups or min(runs, default=0) < 0 else runs


def rle(data):
    """Two bytes give a size. The rest is read both as an RLE and as the corners of a polygon."""
    height, width, text = 1 + (data or b"\0")[0] % 60, 1 + (data[1:] or b"\0")[0] % 60, data[2:]
    corners = np.frombuffer(text[: min(len(text), 80) // 4 * 4], np.int16) / 170
    corners = np.r_[corners, np.zeros(max(6 - len(corners), 0))]
    with parallel.using(1):
        drawn = undrawn_masks(Polygons.from_user([corners]), [[height, width]])
        (expected,) = coco_mask.frPyObjects([corners.tolist()], height, width)
        polygon = coco_mask.decode(expected)
        assert drawn.counts(0) == coco_mask.encode(polygon)["counts"].decode(), data
        assert_like_bitmaps(drawn, [polygon])
        for pixels in (polygon, np.ascontiguousarray(polygon)):  # by column, and by row
            assert encode_bitmap(pixels) == coco_mask.encode(polygon), data

        runs = plain_runs(text)
        fitted = sum(runs or ()) // height  # most texts would fill no mask of a given size
        for size in ([height, width], [height, min(fitted, 5000)], [min(sum(runs or ()), 9000), 1]):
            given = {"size": size, "counts": text}
            mask = Masks.from_user([given])
            if runs is None or sum(runs) != size[0] * size[1]:
                assert mask.areas()[0] == -1, data
            elif min(size):
                bitmap = np.repeat(np.arange(len(runs)) % 2, runs).astype(np.uint8)
                bitmap = bitmap.reshape(size, order="F")
                canonical = coco_mask.encode(np.asfortranarray(bitmap))
                assert_like_bitmaps(mask, [bitmap])
                assert encode_bitmap(np.ascontiguousarray(bitmap)) == canonical, data
                assert mask.areas()[0] == coco_mask.area(canonical), data
                assert mask.bounds()[0].tolist() == coco_mask.toBbox(canonical).tolist(), data
                assert mask.shared_areas([0], mask, [0]) == bitmap.sum(), data
                assert (
                    plain_runs(Masks.from_user([given | {"counts": runs}]).counts(0).encode())
                    == runs
                )
                if size == [height, width]:
                    assert mask.shared_areas([0], drawn, [0]) == (bitmap & polygon).sum(), data


def delimited_text(data):
    """The first byte chooses the separator and the size of blocks."""
    setting, text = (data or b"\0")[0], data[1:]
    separator, size = ",;\t "[setting & 3], [16, 1 << 20][setting >> 2 & 1]
    expected = plain_rows(text.decode(errors="replace"), separator)
    with parallel.using(1), mock.patch.multiple(blocks, BLOCK_BYTES=size, _OVERHANG=24):
        for read in (as_table, *([as_text_file] if separator == " " else [])):
            try:
                words, numbers = read(text, separator, expected)
            except InputError as error:
                if expected is not None and error.code != "encoding":
                    raise
                continue
            if expected is None:
                continue
            rows = [trimmed(list(row)) for row in zip(*words, strict=True) if any(row)]
            assert without_comments(rows) == without_comments(expected), data
            for word, value in zip(chain(*words), chain(*numbers), strict=True):
                if not math.isnan(value):
                    assert JSON_NUMBER.fullmatch(word), data
                    assert value == float(json.loads(word)), data


def as_table(text, separator, expected):
    """Each column's words, and its plain numbers."""
    (path := Path(SCRATCH.name, "file.csv")).write_bytes(text)
    marks = b" \t" if separator == " " else separator.encode()
    width = 6 if expected is None else 2 + sum(map(text.count, marks))
    header = HeaderRow(["x"] * width, separator, 0, 0, 0)
    table = TextTable(
        table_module.scan_rows(blocks.FileText(path), header, range(width), separate=[[1, 0]])
    )
    numbers = [table_module._column_of(table._parsed, each).tolist() for each in range(width)]
    with mock.patch.object(table_module, "FORMULA_GUARD", re.compile("$^")):
        return [table.text(column) for column in range(width)], numbers


def as_text_file(text, *_):
    with suppress(InputError):
        several = cells.split_files("folder", ["a", "b"], [text[:20], text[20:]], ";|")
        several.factorize(0, several.width - 1)
    found = cells.split_files("folder", ["a"], [text], "  ")
    columns = range(found.width.max(initial=0))
    words = [[texts[code] for code in codes] for texts, codes in map(found.factorize, columns)]
    return words, [found.plain_numbers(column).tolist() for column in columns]


def without_comments(rows):
    return [row for row in rows if len(row) > 1 or not row[0].startswith("#")]


def plain_rows(text, separator):
    """Rows by the csv module or str.split; None where quoting is such that readers may differ."""
    if separator == " ":
        if '"' in text:
            return None
        rows = [re.findall(r"[^ \t]+", line) for line in re.split(r"[\r\n]", text)]
    else:
        cell = rf'("([^"]|"")*"|[^"{separator}\r\n]*)'
        if not re.fullmatch(rf"{cell}([{separator}\r\n]{cell})*", text):
            return None
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    stripped = ([cell.strip() for cell in row] for row in rows)
    return [trimmed(row) for row in stripped if any(row)]


def trimmed(row):
    return row if row[-1] else trimmed(row[:-1])


def flat_records(data):
    """The first byte chooses the size of blocks, and whether the lists lie in an object."""
    setting, text = (data or b"\0")[0], data[1:].lstrip(b" \t\r\n")
    grouped, size = bool(setting & 1), [16, 1 << 20][setting >> 1 & 1]
    if len(text) > 4000 or not text.startswith(b"{" if grouped else b"["):
        return
    (path := Path(SCRATCH.name, "records.json")).write_bytes(text)
    with parallel.using(1), mock.patch.multiple(blocks, BLOCK_BYTES=size, _OVERHANG=24):
        try:
            records = JsonColumns(source := JsonText(path), 0, {"n": 1, "v": 2, "t": TEXT}, grouped)
            source.require_end(records.end)
        except InputError as error:
            records = None
            if error.code == "too-deep":
                return
    try:  # pairs keep the keys that repeat
        parsed = json.loads(text.decode(errors="surrogatepass"), object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        assert records is None, data
        return
    lists = [value for _, value in parsed] if grouped else [parsed]
    is_sound = all(type(each) is list and set(map(type, each)) <= {tuple} for each in lists)
    assert (records is not None) == is_sound, data
    if not is_sound or b"\\" in text:  # a key that is spelled with escapes is not looked for
        return
    rows = [dict(row) for each in lists for row in each]
    assert (len(records), records.groups) == (
        len(rows),
        [key for key, _ in parsed] if grouped else [],
    )
    assert records.group_sizes.tolist() == list(map(len, lists))[: len(records.groups)], data
    for key, read in (("n", records.numbers), ("v", records.numbers), ("t", records.words)):
        with suppress(InputError):
            values = [row.get(key) for row in rows]
            if key == "t":
                assert read(key) == [[*v, ""][0] if type(v) is list else v for v in values], data
            else:
                assert read(key).tolist() == np.array(values, float).tolist(), data


def png(data):
    """Three bytes choose the kind of file and its width. The rest are its rows, as if inflated.

    A byte of 224 or more repeats the pixel before it, so that short inputs have long runs.
    """
    kind, width, setting = data[:3].ljust(3, b"\0")
    (colour_type, depth), width = png_files.KINDS[kind % len(png_files.KINDS)], 1 + width
    row_bytes, step = png_files.row_layout(width, colour_type, depth)
    rows = bytearray()
    for byte in data[3:]:
        if len(rows) % (1 + row_bytes) == 0:
            rows.append(5 if byte == 200 else byte % 5)  # there is no filter 5
        elif byte < 224:
            rows.append(byte * 9 % 256)
        else:
            room = -len(rows) % (1 + row_bytes)
            rows += (rows[-step:] * 256)[: min(8 * (byte - 223) - setting % 8, room)]
    height = max(-(-len(rows) // (1 + row_bytes)), 1)
    rows = bytes(rows).ljust(height * (1 + row_bytes), b"\0")
    content = png_files.png_of(rows, width, height, colour_type, depth, 1 + (setting >> 3) * 9)
    decoded = decode_png(content, "file")
    assert (decoded is None) == (max(rows[:: 1 + row_bytes]) > 4), data
    if decoded is not None:
        assert np.array_equal(decoded.pixels.to_array(), png_files.stored_values(content)), data
        # The same bytes, as pixels of another size, go through the kernels for arrays.
        other = np.resize(
            np.frombuffer(rows, f"i{2 ** (setting % 3)}", len(rows) // 4), (height, width)
        )
        pairs = count_pairs(decoded.pixels, LabelMap.of(other, "other"), ("", ""))
        assert list(pairs.items()) == plain_pair_counts(decoded.pixels.to_array(), other), data
    assert decode_png(content[: len(content) * setting // 256], "file") is None, data


TARGETS = {
    "json": coco_json,
    "png": png,
    "records": flat_records,
    "rle": rle,
    "text": delimited_text,
}
SMOOTH_MASK = b"\x09\x0f346000000001O000000000000O100000M"  # long enough to be measured in fours
RECORDS = (
    b'[{"image_id": 1, "category_id": "a\\u00e9", "bbox": [0, -1.5, 2e3, 10.2500000000000001], '
    b'"score": 0.5, "id": 7, "area": null, "iscrowd": 1, "ignore": false, "difficult": 0}, '
    b'{"image_id": 2.0, "category_id": 2, "keypoints": [1, 2, NaN], "num_keypoints": 1, '
    b'"segmentation": {"size": [2, 3], "counts": "0\\\\a"}, "x": [[1.5, 20], {"k": "}, {"}]}, '
    b'{"image_id": 3, "category_id": 3, "segmentation": [[1, 2], [-Infinity]], "poly": [1, 2]}]'
)
IMAGES = b'[{"id": 7, "width": 64, "height": 4.5e1, "a": [{}]}, {"width": null, "id": 1}]'
SEEDS = {
    "json": [
        bytes([setting]) + text
        for setting in (0b111101, 0b001011)
        for text in (RECORDS, b'{"images": %b, "annotations": %b, "y": 1}' % (IMAGES, RECORDS))
    ],
    "png": [
        bytes([kind, width, 29 * kind % 256])
        + b"".join(bytes([row % 5, 7, 0, 0, 0, 228, 90, row, 3, 255, 255]) for row in range(12))
        for kind in range(len(png_files.KINDS))
        for width in (2, 70)
    ],
    "records": [
        b'\x00[{"n": 1.5, "v": [1, -2e3], "t": "a"}, '
        b'{"x": [{}], "t": ["b", "c"], "n": true, "v": [0, 0]}]',
        b'\x01{"a": [], "b": [{"n": 1, "v": [1, 2], "t": []}, '
        b'{"n": 2, "v": [3, 4], "t": "}, {"}], "c": []}',
    ],
    "rle": [b"\x09\x095X13jN_1", b"\x03\x02012321" + bytes(range(0, 250, 11)), SMOOTH_MASK],
    "text": [
        b'\x00image,class,x\r\n007,"a, ""b""\nc",1.5e3\n\n,,\n8,\xc3\xa9,-0.25,,\n',
        b"\x07cat 0.5  1 2\t3 4\n0 .5 1e400 NaN\r",
    ],
}
