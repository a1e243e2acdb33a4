"""Reads text files as rows of any width, without titles, comments and stray files."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Attributes, Categorical, GroundTruth, parse_ids
from deteval._data.id_tables import encode_integers
from deteval._io.files.folders import STRAY, image_ids
from deteval._io.files.unread_files import copied_files
from deteval._io.format import Source
from deteval._io.options import SourceOptions
from deteval._io.tables.cells import Cells, is_word, split_files
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, OffsetArray, offsets_of
from deteval._utils.decoding import not_utf8
from deteval._utils.errors import Finding, InputError, short_repr, suggest
from deteval._utils.files import read_bytes
from deteval._utils.text import pluralize

DEVKIT_NAME = re.compile(r"(comp\d.*?_)?det_[a-z]+\d*_(.+)", re.IGNORECASE)
_DOTA_HEADER = re.compile(r"(imagesource|gsd|acquisition dates):", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#([A-Z][A-Z/0]+[!?]|N/A|#{3,})[\s,;|]+[-.\d#]")
_SAMPLE_ROWS = 200
_FILES_PER_STEP = 1024
_STARTS_NUMBER = np.isin(np.arange(256), list(b"0123456789+-."))


class TextRows(NamedTuple):
    cells: Cells
    stems: list[str]  # of the label files, empty ones too; `cells.origin.file` indexes them
    findings: tuple[Finding, ...]

    @property
    def n_files(self) -> str:
        return pluralize(len(self.stems), "file")

    def image_by_file(self) -> Categorical:
        """Return each row's image, where there is one file per image."""
        return Categorical(self.stems, np.asarray(self.cells.origin.file))

    def class_by_file(self) -> Categorical:
        """Return each row's class, where there is one file per class."""
        return self.image_by_file()._replace(ids=parse_ids(list(map(_class_of, self.stems))))


def split_text(source: Source) -> tuple[Cells, list[bytes]]:
    """Split every line but the comments into cells. Also return each file's content."""
    name, paths = source.name, source.paths
    contents = []
    for path in paths:
        contents.append(read_bytes(path))
        if len(contents) % _FILES_PER_STEP == 0:
            parallel.report("Reading files", len(contents), len(paths))
    for path, content in zip(paths, contents, strict=True):
        if b"\0" in content[:8] and not STRAY.fullmatch(os.path.basename(path)):
            raise not_utf8(path, content)
    separators = _separators(contents)
    contents = [_with_plain_numbers(content, separators) for content in contents]
    cells = split_files(name, paths, contents, separators)
    is_comment = cells.initials() == ord("#")
    for row in np.flatnonzero(is_comment).tolist():
        if _SPREADSHEET_ERROR.match(cells.line(row)):  # a damaged row, which its reader refuses
            is_comment[row] = False
    return cells.without(is_comment), contents


def read_text_rows(source: Source) -> TextRows:
    name, paths, (cells, contents) = source.name, source.paths, split_text(source)
    findings: list[Finding] = []
    numeric = _has_numbers(cells)
    if not numeric.all():
        cells, findings = _without_prose(cells, numeric)
        if list(paths) == [name] and not cells.origin.files:
            raise InputError(
                f"{name} holds no boxes. Give the folder of label files; a list of classes goes "
                + suggest("to {} or {}.", "gt_names", "dt_names"),
                "unknown-format",
            )
    files, by_path = cells.origin.files, dict(zip(paths, contents, strict=True))
    stems = image_ids(name, files)
    findings += copied_files(
        files, stems, lambda a, b: b"" != by_path[files[a]] == by_path[files[b]]
    )
    return TextRows(cells, stems, tuple(findings))


def number_columns(cells: Cells, start: Any, count: int) -> FloatArray:
    """Return `count` numbers of each row, from column `start` on."""
    return np.column_stack([cells.numbers(start + n, "a coordinate") for n in range(count)])


def ragged_numbers(cells: Cells, start: int, spare: Any = 0) -> tuple[FloatArray, OffsetArray]:
    """Concatenate each row's numbers from column `start` on, without its last `spare`."""
    counts = np.maximum(cells.width - start - spare, 0)
    offsets = offsets_of(counts)
    columns = np.arange(offsets[-1]) - np.repeat(offsets[:-1] - start, counts)
    by_number = cells.take(np.repeat(np.arange(len(cells)), counts))
    return by_number.numbers(columns, "a coordinate"), offsets


def is_number(cells: Cells, column: object) -> BoolArray:
    """Whether each row's cell is a number or, at least, starts like one."""
    return ~is_word(cells.plain_numbers(column)) | _STARTS_NUMBER[cells.initials(column)]


def quoted(cells: Cells, row: int) -> str:
    """Return a row's location and text, for a message."""
    return f"{cells.origin.location(row)}: {short_repr(cells.line(row))}"


def named_after_classes(stems: Sequence[str], words: Sequence[str], truth: GroundTruth) -> bool:
    """Whether most files are named after classes, and no row starts with one."""
    names = set(truth.classes.names)
    of_classes = sum(_class_of(stem) in names and not stem.isdigit() for stem in stems)
    return of_classes > len(stems) / 2 and names.isdisjoint(words)


def _class_of(stem: str) -> str:
    """Return the class that a file of results is named after."""
    match = DEVKIT_NAME.fullmatch(stem)
    return match[2] if match else re.sub(r"(?i)^task[12]_", "", stem)


def require(cells: Cells, valid: BoolArray, expected: str) -> None:
    if not valid.all():
        row = int(valid.argmin())
        raise InputError(
            f"{cells.origin.location(row)}: found {short_repr(cells.line(row))}, but expected "
            f"{expected}.",
            "malformed-row",
        )


def _separators(contents: Sequence[bytes]) -> str:
    """Choose the separators. A comma is one, unless it stands inside the numbers."""
    for content in filter(lambda content: b"," in content, contents):
        for line in content[:2000].splitlines():
            if len(re.findall(rb"\d+", line)) >= 4 and not line.startswith(b"#"):
                fields = re.split(rb"[\s;|]+", line.strip())
                numbers = sum(bool(re.fullmatch(rb"[-+.,\de]*\d", field)) for field in fields)
                if numbers >= 4:
                    return ";|"
                if line.count(b",") >= 3:
                    return ";,"
    return ";|"


def _with_plain_numbers(content: bytes, separators: str) -> bytes:
    """Remove a spreadsheet's quotes and, beside decimal commas, its points for thousands."""
    if b'"' in content:
        content = re.sub(rb'"(-?[\d.]++)"', rb"\1", content)
    if b"," in content and "," not in separators and re.search(rb"\d,\d", content):
        ungrouped = re.sub(rb"(?<![\w.,])([1-9]\d{0,2})\.(\d{3})(?![\w.])", rb"\1\2", content)
        return content if re.search(rb"\d\.\d", ungrouped) else ungrouped
    return content


def _has_numbers(cells: Cells) -> BoolArray:
    """Flag the rows with coordinates. Every layout has numbers third and fourth from the end."""
    third, fourth = np.maximum(cells.width - 3, 0), np.maximum(cells.width - 4, 0)
    return (cells.width >= 4) & is_number(cells, third) & (is_number(cells, fourth) | (fourth == 0))


def _without_prose(cells: Cells, numeric: BoolArray) -> tuple[Cells, list[Finding]]:
    """Leave out files without coordinates, and the titles above the rows of the others."""
    paths, file = cells.origin.files, np.asarray(cells.origin.file)
    first_numeric = np.full(len(paths), len(cells))
    np.minimum.at(first_numeric, file[numeric], np.flatnonzero(numeric))
    above = np.arange(len(cells)) < first_numeric[file]
    stray = np.zeros(len(paths), bool)
    doubtful = []
    for row in np.flatnonzero(above).tolist():
        index, line = file[row], cells.line(row)
        alone = first_numeric[index] == len(cells)
        if alone and STRAY.fullmatch(os.path.basename(paths[index])):
            stray[index] = True
        elif re.fullmatch(r"\S+([\s,;]+[-+.,\de]*\d)+\s*", line) and (
            cells.width[row] > 2 or re.fullmatch(r"\d+\s+\d*\.\d*\s*", line)
        ):
            above[row] = False  # a truncated or damaged row, which its reader refuses
        elif not alone and _is_like_row(cells, row, first_numeric[index]):
            above[row] = False
        elif (alone or line[:1].isdigit()) and not _DOTA_HEADER.match(line):
            doubtful.append(row)
    findings = []
    if doubtful:
        message = f"{quoted(cells, doubtful[0])} is not a class and a box"
        if not numeric.any():
            raise InputError(f"{message}, nor is any other line.", "unknown-format")
        message += f"; {pluralize(len(doubtful), 'such line')} went unread."
        findings.append(Finding("unread-lines", message, len(doubtful)))
    cells = cells.without(above)
    origin = replace(
        cells.origin,
        files=tuple(path for path, left in zip(paths, stray, strict=True) if not left),
        file=(np.cumsum(~stray, dtype=np.int32) - 1)[cells.origin.file],
    )
    return replace(cells, origin=origin), findings


def _is_like_row(cells: Cells, line: int, row: int) -> bool:
    """Whether a line has as many cells as a row, and numbers in all but two of them."""
    width = int(cells.width[line])
    numbers = is_number(cells.take(np.full(width, line)), np.arange(width))
    return width == cells.width[row] and numbers.sum() >= max(3, width - 2)


def usual_rows(source: Source) -> Cells:
    """Sample rows from all over the files, and keep those of the commonest length."""
    cells = source.load(read_text_rows).cells
    sample = cells.take(np.arange(0, len(cells), len(cells) // _SAMPLE_ROWS + 1))
    return sample.without(sample.width != np.bincount(sample.width, minlength=1).argmax())


def usual_numbers(source: Source, widths: Container[int]) -> FloatArray | None:
    """Return the columns of the `usual_rows`, if they are numbers and of one of these widths."""
    with suppress(InputError):  # a damaged row is for the reader to report
        sample = source.load(usual_rows)
        if len(sample) and int(sample.width[0]) in widths:
            is_numeric = np.all([is_number(sample, at) for at in range(sample.width[0])], axis=0)
            if is_numeric.mean() > 0.5:
                return number_columns(sample.without(~is_numeric), 0, sample.width[0]).T
    return None


def whole_numbers(cells: Cells, column: Any, name: str) -> NDArray[np.int64]:
    values = cells.numbers(column, name)
    require(
        cells, (np.abs(values) < 2**53) & (values == np.floor(values)), f"a whole number for {name}"
    )
    return values.astype(np.int64)


def numbered(values: NDArray[np.int64]) -> Categorical:
    distinct, codes = encode_integers(values)
    return Categorical(distinct.tolist(), codes)


def refuse_scores(cells: Cells, values: FloatArray, options: SourceOptions) -> None:
    """Refuse ground truth whose rows have scores, where it should have a flag or nothing."""
    if not options.is_detections and (is_score := np.abs(values) % 1 > 0).any():
        message = f"{quoted(cells, int(is_score.argmax()))} has a score, as detections do."
        raise InputError(f"{message} Give the ground truth first.", "malformed-row")


def number_attributes(cells: Cells, columns: Mapping[str, Any]) -> Attributes:
    """Turn the named columns into attributes, as integers where all values are whole."""
    values = {name: cells.numbers(column, name) for name, column in columns.items()}
    return Attributes(partial(_with_integers, values))


def _with_integers(columns: Mapping[str, FloatArray]) -> dict[str, NDArray[Any]]:
    with np.errstate(invalid="ignore"):
        whole = {name: column.astype(np.int64) for name, column in columns.items()}
    return {
        name: whole[name] if (whole[name] == column).all() else column
        for name, column in columns.items()
    }
