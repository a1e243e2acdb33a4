"""Copies files of detections with some records left out and new scores, and nothing else changed.

There is one filter for each container: lines of text, JSON and Parquet. Each finds the scores that
the format's reader gave, so it needs to know no format, and gives up where it cannot find them.
"""

from __future__ import annotations

import io
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Detections
from deteval._data.ranking import group_rows
from deteval._io.format import Source
from deteval._io.formats import kind_of
from deteval._io.formats.coco.scanning import JsonText, scan_keys
from deteval._io.parsers.column_names import HEADERS, SCORES
from deteval._io.parsers.json_files import values_in
from deteval._io.parsers.text_files import read_text_rows
from deteval._io.tables.header import Header, column_key, find_header
from deteval._io.tables.numbers import parse_number, shortest
from deteval._io.writers.lines import join_cells
from deteval._utils.arrays import BoolArray, FloatArray, offsets_of
from deteval._utils.decoding import read_text
from deteval._utils.errors import InputError, suggest
from deteval._utils.files import is_folder, read_bytes, reporting_os_errors, without_gz
from deteval._utils.outputs import atomic_folder, atomic_write, write_text

_SCORE_KEYS = [*map(column_key, SCORES), "detectionscore"]
_SAMPLE_LINES = 200
_QUOTED = r'=?"(?:[^"]|"")*+"'
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|$)")
Content = str | bytes


class _NotFoundError(Exception):
    """The rows cannot be matched to the records of their files."""


class _Rows(NamedTuple):
    """The detections of one file, and what becomes of them."""

    numbers: NDArray[Any]  # of their lines or rows, from 1
    old_scores: FloatArray
    new_scores: FloatArray
    kept: BoolArray

    def listed(self) -> Iterator[tuple[int, float, float, bool]]:
        return zip(*(column.tolist() for column in self), strict=True)


def filtered_files(
    source: Source, rows: Detections, scores: FloatArray, kept: BoolArray, input_path: str
) -> dict[str, Content]:
    """Return the new content of each file of `source`, whose detections are `rows`.

    The list of class names is among the files, if it lies in the folder `input_path`.
    """
    origin = rows.origin.take(np.arange(len(rows)))
    columns: Any = (origin.numbers, rows.score, scores, kept)
    by_path = dict.fromkeys(source.paths, np.arange(0))  # the rows of each file
    if (names := rows.metadata.names_file) and is_folder(input_path):
        name = os.path.relpath(names, input_path)
        if not name.startswith(os.pardir) and os.path.abspath(names) not in map(
            os.path.abspath, by_path
        ):
            by_path[names] = np.arange(0)
    try:
        if source.kind not in _FILTERS or (len(rows) and not rows.metadata.has_scores):
            raise _NotFoundError
        if origin.file is None:
            by_path[source.path] = np.arange(len(rows))
        else:
            order, starts = group_rows(origin.file.astype(np.int32), len(origin.files))
            by_path |= zip(origin.files, np.split(order, starts[1:-1]), strict=True)
        filter_file = _FILTERS[source.kind](source, rows)
        return {
            path: filter_file(path, _Rows._make(column[at] for column in columns))
            if len(at)
            else read_bytes(path)
            for path, at in by_path.items()
        }
    except _NotFoundError:
        problem = f"{source.name} is in the {rows.metadata.format} format, which cannot be "
        advice = suggest("filtered. To convert it, pass {}, or another format.", to="coco")
        raise InputError(problem + advice) from None


def is_one_file(files: dict[str, Content], input_path: str, out: str) -> bool:
    """Tell whether the copy is a single file. A folder with one file may become either."""
    return len(files) == 1 and (not is_folder(input_path) or kind_of(out) == kind_of(*files))


def write_files(files: dict[str, Content], input_path: str, out: str) -> None:
    """Write the files to `out`, at the places that they have in `input_path`."""
    if is_one_file(files, input_path, out):
        (content,) = files.values()
        if isinstance(content, str) or out != without_gz(out):
            write_text(out, content if isinstance(content, str) else content.decode())
        else:
            with atomic_write(out) as file:
                file.write(content)
        return
    with atomic_folder(out) as draft:
        for path, content in files.items():
            name = os.path.relpath(without_gz(path), input_path)
            if name.startswith(os.pardir + os.sep):
                raise InputError(
                    f"{path} lies outside {input_path}. Give the folder that holds it."
                )
            os.makedirs(os.path.dirname(target := os.path.join(draft, name)), exist_ok=True)
            is_text = isinstance(content, str)
            with open(target, "wb") as file:
                file.write(content.encode("utf-8", "backslashreplace") if is_text else content)  # type: ignore[union-attr,arg-type]


def _line_filter(source: Source, rows: Detections) -> Callable[[str, _Rows], Content]:
    """Find out how the lines are split, and in which cell they hold the score."""
    if rows.origin.file is not None:
        gaps, named = source.load(read_text_rows).cells.gaps.decode(), None
    else:
        header = find_header(source.name, read_bytes(source.path)[: 1 << 20], HEADERS)
        gaps, named = header.separator, Header(source.name, header.names).peek(*SCORES)
    if " " in gaps:
        gaps = re.escape(gaps + "\t")
        cell = re.compile(rf"[{gaps}]*+({_QUOTED}|[^{gaps}\r\n]+)")
    else:
        gaps = re.escape(gaps)
        cell = re.compile(rf"(?:(?<![^\r\n])|{gaps}) *+({_QUOTED}|[^{gaps}\r\n]*)[^{gaps}\r\n]*")
    if named is not None:
        return partial(_filter_lines, cell, [named])
    # Lines of polygons differ in length, so a place may also be counted from the end.
    votes, paths = Counter[int](), {path: path for path in source.paths}
    step = len(rows) // _SAMPLE_LINES + 1
    sample, opened = rows.take(np.arange(0, len(rows), step)), None
    for row, score in enumerate(sample.score.tolist()):
        file = sample.origin.file
        path = source.path if file is None else paths[sample.origin.files[file[row]]]
        if path != opened:
            opened, starts = path, _line_starts(text := read_text(path))
        cells = _cells_at(cell, text, starts[sample.origin.numbers[row] - 1])  # type: ignore[index]
        places = [at for at, match in enumerate(cells) if _is_number(match[1], score)]
        votes.update([*places, *(at - len(cells) for at in places)])
    return partial(_filter_lines, cell, [place for place, _ in votes.most_common()], votes=votes)


def _filter_lines(
    cell: re.Pattern[str],
    places: Sequence[int],
    path: str,
    rows: _Rows,
    votes: Counter[int] | None = None,
) -> str:
    """Copy a text file. `places` are the cells that may hold a line's score, likeliest first."""
    text = read_text(path)
    # A line with only a number counts the lines that follow, and would no longer be true.
    has_counts = votes is not None and re.search(r"(?m)^\d+[ \t\r]*$", text)
    if has_counts or len(set(rows.numbers.tolist())) < len(rows.numbers):
        raise _NotFoundError
    starts, copied = _line_starts(text), 0
    has_decimal_commas = (
        "," not in cell.pattern and re.search(r"\d,\d", text) and not re.search(r"\d\.\d", text)
    )
    parts = [_byte_order_mark(path)]
    for number, old, new, is_kept in sorted(rows.listed()):
        cells = _cells_at(cell, text, start := starts[number - 1])
        fitting = [
            at for at in places if -len(cells) <= at < len(cells) and _is_number(cells[at][1], old)
        ]
        if not fitting:
            raise _NotFoundError
        score = cells[fitting[0]]
        if not is_kept:
            parts.append(text[copied:start])
            copied = _LINE.match(text, cells[-1].end()).end()  # type: ignore[union-attr]
        elif new != old:
            if votes and any(
                votes[at] == votes[fitting[0]] and cells[at] is not score for at in fitting
            ):
                raise _NotFoundError
            written = shortest(new).replace(".", ",") if has_decimal_commas else shortest(new)
            parts += text[copied : score.start(1)], written
            copied = score.end(1)
    return "".join([*parts, text[copied:]])


def _byte_order_mark(path: str) -> str:
    """Return the mark by which a spreadsheet knows that a file is UTF-8, if the file has it."""
    if not os.path.isfile(path):
        return ""
    with reporting_os_errors("read", path), open(path, "rb") as file:
        return "\ufeff" if file.read(3) == "\ufeff".encode() else ""


def _line_starts(text: str) -> list[int]:
    return [0, *accumulate(map(len, _LINE.findall(text)))]


def _cells_at(cell: re.Pattern[str], text: str, position: int) -> list[re.Match[str]]:
    """Split the line that starts at `position`. A cell in quotes may hold line breaks."""
    cells: list[re.Match[str]] = []
    for match in cell.finditer(text, position):
        if match.start() != position:
            break
        cells.append(match)
        position = match.end()
    return cells


def _is_number(word: str, number: float) -> bool:
    word = word.strip("=\"' \t")
    return parse_number(word) == number or parse_number(word, ",") == number


def _spliced_coco(path: str, rows: _Rows) -> bytes | None:
    """Copy the text of COCO's records without parsing them. Return None for any other JSON."""
    scanned = scan_keys(path)
    if not scanned or not scanned.keys >= {"image_id", "score"} or not rows.kept.any():
        return None
    columns = scanned.contents()
    if not np.array_equal(np.frombuffer(columns["score"]), rows.old_scores):
        return None
    # Each record has four pieces: up to its score, the score, the rest, and the gap to the next.
    starts = scanned.first + offsets_of(np.append(np.frombuffer(columns["spans"], np.int64), 0))
    file, nothing, first = JsonText(path), len(starts) - 2, 4 * np.flatnonzero(rows.kept)
    is_new = (rows.new_scores != rows.old_scores)[rows.kept]
    old_score = np.where(is_new, nothing, first + 1)
    new_score = np.where(is_new, rows.new_scores[rows.kept], np.nan)
    gap = np.append(first[:-1] + 3, nothing)
    text, copy = file.window(0, file.size), io.BytesIO()
    copy.write(text[: starts[0]])
    copy.writelines(join_cells([first, old_score, new_score, first + 2, gap], text, starts))
    copy.write(bytes(text[starts[-3] : file.size]).rstrip() + b"\n")
    return copy.getvalue()


def _filter_json(path: str, rows: _Rows) -> Content:
    """Copy JSON or JSON Lines, whose detections are objects with a score, in lists at any depth."""
    if spliced := _spliced_coco(path, rows):
        return spliced
    text = read_text(path)
    values = values_in(text, path)
    is_dataset = len(values) == 1 and isinstance(values[0], dict) and "annotations" in values[0]
    lists = list(_lists_of_records(values[0]["annotations"] if is_dataset else values))
    decisions = rows.listed()
    for records, key in lists:
        kept = []
        for record in records:
            if record.get(key) not in (None, ""):  # without a score, it names an empty image
                _, old, new, is_kept = next(decisions, (0, np.nan, np.nan, False))
                if not _is_number(str(record[key]), old):
                    raise _NotFoundError
                if not is_kept:
                    continue
                if new != old:
                    record[key] = new
            kept.append(record)
        records[:] = kept
    if next(decisions, None):
        raise _NotFoundError
    indent = re.match(r"\s*[\[{]\r?\n([ \t]+)", text) if len(values) == 1 else None
    dump = partial(json.dumps, ensure_ascii=False, indent=indent[1] if indent else None)
    return "".join(dump(value) + "\n" for value in values) or "[]\n"


def _lists_of_records(value: Any) -> Iterator[tuple[list[Any], str]]:
    """Find the outermost lists of objects that have scores, each with the key of its scores."""
    if isinstance(value, list) and value and all(type(item) is dict for item in value):
        keys = {column_key(key): key for key in set().union(*value)}
        if (key := next((keys[key] for key in _SCORE_KEYS if key in keys), None)) is not None:
            # Label Studio's regions may have parts in records of their own.
            if any("result" in item or "parentID" in item for item in value):
                raise _NotFoundError
            yield value, key
            return
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            yield from _lists_of_records(item)


def _filter_parquet(path: str, rows: _Rows) -> bytes:
    from deteval._io.tables.arrow import filtered_parquet

    scores = None if np.array_equal(rows.new_scores, rows.old_scores) else rows.new_scores
    return filtered_parquet(path, rows.numbers - 1, rows.kept, SCORES, scores)


_FILTERS: dict[str, Callable[[Source, Detections], Callable[[str, _Rows], Content]]] = {
    "txt": _line_filter,
    "csv": _line_filter,
    "json": lambda source, rows: _filter_json,
    "parquet": lambda source, rows: _filter_parquet,
}
