"""Makes detections of a model's answers, and counts whatever could not be read.

The answers are in JSON records with an image and an `answer`, or in a file for each image.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from deteval._data import Annotations, Categorical, Id, Metadata, parse_ids, size_fields
from deteval._io.files.folders import STRAY, image_ids
from deteval._io.format import Source
from deteval._io.formats.vlm.syntax import Dialect, ParsedAnswer
from deteval._io.options import SourceOptions
from deteval._io.parsers.column_names import HEIGHTS, IMAGE_FILES, IMAGE_IDS, WIDTHS
from deteval._io.parsers.json_files import origin_of_records, records_in, texts_of, values_in
from deteval._io.parsers.unscored import with_equal_scores
from deteval._io.tables.table import ListTable, factorize
from deteval._utils import parallel
from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.decoding import parse_values_in
from deteval._utils.errors import InputError, Log, short_repr
from deteval._utils.text import pluralize

_ANSWERS = (
    "answer", "response", "output", "prediction", "completion", "generated_text", "output_text",
    "model_output", "raw_output", "result", "text", "content",
)  # fmt: skip
_HAS_ANSWER = re.compile(
    rf'\s*\[?\s*\{{.*?"({"|".join(_ANSWERS)}|suffix)"\s*:', re.DOTALL | re.IGNORECASE
)
# A data set for fine-tuning, or a benchmark's file, holds the true answer under such a name.
_TRUE_ANSWER = re.compile(
    r"(?i)suffix|truth|true|(\b|_)gt(\b|_)|target|reference|solution|label|expected|gold"
)
_PROMPTS = ("prefix", "prompt", "question", "input", "instruction", "messages", "conversations")
_PREDICTED = re.compile("pred|output|response|generat|answer", re.IGNORECASE)
_IMAGE_OF_LINE = re.compile(
    rf'(?im)^\{{.*?"(?:{"|".join((*IMAGE_IDS, *IMAGE_FILES))})"\s*:\s*("[^"]*"|\d+)'
)
_ANSWERS_PER_STEP = 1024
_QUERIES = ("label", "class", "category", "object", "query")  # a record's word for all its boxes


class Answers(NamedTuple):
    table: ListTable  # a row for each answer, with any other fields of its record
    values: list[Any]
    images: list[Id]


def _find_answers(source: Source, marks: bytes, is_truth: bool, log: Log) -> Answers:
    """Collect the answers and their images. `marks` is the pattern of the model's syntax."""
    if source.kind == "object":
        by_file, paths = [_records_in([source.data]) or []], []
    else:
        texts = [(p, text) for p, text in texts_of(source) if not _is_stray(p, text, marks)]
        by_file, paths = [_records_of_file(*file) for file in texts], [path for path, _ in texts]
    records = list(chain.from_iterable(by_file))
    origin = origin_of_records(source, paths, list(map(len, by_file)), "answer")
    table = ListTable.of_records(
        origin,
        records,
        whole={key for r in records[:1] if type(r) is dict for key in r} | {"answer"},
    )
    if not records:
        return Answers(table, [], [])
    column = table.find(*IMAGE_IDS, *IMAGE_FILES, "id")
    if paths and len(records) == len(paths) and (column is None or len(paths) > 1):
        images: list[Id] = list(image_ids(source.name, paths))
    else:
        images = table.row_ids(table.require("image", *IMAGE_IDS) if column is None else column)
    return Answers(table, _answer_column(table, marks, is_truth, log), images)


def _is_stray(path: str, text: str, marks: bytes) -> bool:
    name = os.path.basename(path)
    is_known = STRAY.fullmatch(name) or name.lower().startswith("prompt")
    return bool(is_known) and re.search(marks, text.encode()) is None


def _records_of_file(path: str, text: str) -> list[Any]:
    """Return a file's records. A file without any is one answer, as text or as JSON."""
    # Lines that name different images are JSON Lines, even if they are damaged.
    is_lines = len(set(_IMAGE_OF_LINE.findall(text, 0, 1 << 16))) > 1
    if (is_lines or _HAS_ANSWER.match(text, 0, 1 << 16)) and (
        records := _records_in(values_in(text, path))
    ):
        return records
    if text.lstrip().startswith(("[", "{", '"')):
        with suppress(ValueError, RecursionError):
            values = list(parse_values_in(text))
            return _records_in(values) or [{"answer": values[0] if len(values) == 1 else values}]
    return [{"answer": text}]


def _records_in(values: list[Any]) -> list[Any] | None:
    """Return the records with answers, also from a mapping by image name, or else None."""
    records = records_in(values)
    if not records or type(records[0]) is not dict:
        return None
    keys = {key.lower() for key in map(str, records[0])}
    is_item = any(key.endswith("box_2d") for key in keys)
    if _names_several_images(records):  # then they are not one answer, whatever their fields
        has_corners = ("x_min" in str(record.get("objects")) for record in records)  # Moondream's
        is_answer = is_item or (keys.isdisjoint((*_ANSWERS, "suffix")) and any(has_corners))
        return [record | {"answer": record} for record in records] if is_answer else records
    if not keys.isdisjoint((*_ANSWERS, "suffix")):
        return None if is_item else records
    names = list(records[0])
    is_mapping = len(records) == 1 and type(values[0]) is dict and not any(map(_is_field, names))
    return [{"image": name, "answer": records[0][name]} for name in names] if is_mapping else None


def _names_several_images(records: list[Any]) -> bool:
    key = next((key for key in records[0] if str(key).lower() in (*IMAGE_IDS, *IMAGE_FILES)), None)
    if key is None or any(type(record) is not dict for record in records):
        return False
    first = records[0][key]
    return type(first) in (str, int) and any(record.get(key, first) != first for record in records)


def _is_field(key: Any) -> bool:
    """Tell whether a key is a field of an answer, and not an image's name or number."""
    return not re.search(r"\.\w{3,4}$|\d{2}|^\d$", str(key))


def _answer_column(table: ListTable, marks: bytes, is_truth: bool, log: Log) -> list[Any]:
    """Return the field with the model's answers or, for the ground truth, with the true ones."""

    def present(names: Sequence[str]) -> list[str]:
        return [table.columns[at] for name in names if (at := table.peek(name)) is not None]

    def with_boxes(names: Iterable[str]) -> list[str]:
        samples = {name: list(islice(filter(_is_filled, table.values(name)), 50)) for name in names}
        texts = {name: json.dumps(sample, default=str) for name, sample in samples.items()}
        return [name for name, text in texts.items() if re.search(marks, text.encode())]

    usual, true = present(_ANSWERS), list(filter(_TRUE_ANSWER.search, table.columns))
    names = (with_boxes(true) if is_truth else []) or with_boxes(usual)
    # A model's answers may hold no box. Only a field as vague as `text` may be something else.
    names = names or [name for name in usual if name.lower() not in ("text", "content")][:1]
    if not names:
        known = {*usual, *true, *present(_PROMPTS)}
        unknown = [name for name in table.columns if name not in known]
        others = with_boxes(unknown)
        if len(others) > 1:
            problem = f"has boxes in each of {short_repr(others)}. Rename the one to read `answer`"
            raise InputError(f"{table.name} {problem}.", "missing-field")
        # The true answers must not stand in for those of a model that found nothing.
        empty = [] if is_truth else list(filter(_PREDICTED.search, unknown))
        names = others or [*usual, *empty, *present(["suffix"])][:1]
        if names and names[0] not in usual:
            log.notes.append(f"The answers of {table.name} were read from {short_repr(names[0])}.")
    if not names:
        problem = f"has no field named answer; its fields are {short_repr(list(table.columns))}"
        raise InputError(f"{table.name} {problem}.", "missing-field")
    if len(names) > 1:
        message = f"{table.name} has boxes in each of {short_repr(names)}, and the first was read."
        log.warn("several-columns", f"{message} Keep only the model's answer.", len(table))
    return table.values(names[0])


def _is_filled(value: Any) -> bool:
    return type(value) in (str, list, dict) and bool(value)


def read_answers(source: Source, options: SourceOptions, model: Dialect) -> Annotations:
    log = Log([], [])
    answers = _find_answers(source, model.marks, not options.is_detections, log)
    _refuse_several_models(answers)
    parsed = _parse_all(answers, model)
    answer = np.arange(len(parsed), dtype=np.int32).repeat([len(one.labels) for one in parsed])
    boxes = np.fromiter(
        map(float, chain.from_iterable(one.numbers for one in parsed)), float
    ).reshape(-1, 4)
    scores = np.fromiter(chain.from_iterable(one.scores for one in parsed), float)
    words, codes = _labels(answers.table, parsed, answer)
    # A box without a label is of no use, unless none has one.
    has_classes = words != [""]
    is_kept = np.array([bool(word) or not has_classes for word in words], bool)[codes]
    _report_losses(answers, parsed, answer[~is_kept], model, log)

    sizes = _sizes(answers.table, ("width", *WIDTHS), ("height", *HEIGHTS))
    box_format = options.box_format or model.box_format
    if box_format in ("xyxy", "yxyx"):  # models give the corners in either order
        boxes = np.hstack(
            [np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])]
        )
    normalised, resize = options.coordinates == "normalised", None
    if not options.coordinates:
        if model.offset:
            boxes += np.array([model.offset * (not one.in_pixels) for one in parsed])[answer, None]
        divisors, normalised = _divisors(answers, parsed, model, sizes)
        boxes /= np.tile(divisors[:, ::-1] if box_format[0] == "y" else divisors, 2)[answer]
        if model.resize and not normalised:
            resize = partial(model.resize, **_pixel_limits(answers.table))
    description = f"{model.title}'s answers ({pluralize(len(parsed), 'answer')})"
    metadata = Metadata(description, has_classes=has_classes, input_sizes=resize)
    has_scores = len(scores) == len(boxes)
    rows = options.kind.build(
        answers.table.origin.take(answer),
        Categorical(answers.images, answer, _image_entries(answers, sizes)),
        Categorical(parse_ids(words) if has_classes else ["object"], codes),
        boxes, box_format, metadata, normalised=normalised, score=scores if has_scores else None,
    ).with_log(log)  # fmt: skip
    if not is_kept.all():
        rows = rows.reindex(rows.images, rows.classes.with_ids(set(rows.classes.ids) - {""}))
    if has_scores or not len(rows):
        return rows
    unscored = next(at for at, one in enumerate(parsed) if len(one.scores) < len(one.labels))
    others = f"The {pluralize(len(scores), 'score')} of other answers went unused."
    return with_equal_scores(rows, answers.table.location(unscored), others if len(scores) else "")


def _parse_all(answers: Answers, model: Dialect) -> list[ParsedAnswer]:
    parsed: list[ParsedAnswer] = []
    for start, stop in parallel.chunks(len(answers.values), _ANSWERS_PER_STEP):
        parsed += map(model.parse, answers.values[start:stop])
        parallel.report("Reading answers", stop, len(answers.values))
    return parsed


def _refuse_several_models(answers: Answers) -> None:
    """Refuse two models for one image. One model may answer twice, as with a prompt per class."""
    if answers.table.peek("model") is None:
        return
    models: dict[Any, Any] = {}
    for row, (image, name) in enumerate(
        zip(answers.images, answers.table.values("model"), strict=True)
    ):
        if (earlier := models.setdefault(image, name)) != name:
            raise InputError(
                f"{answers.table.location(row)}: both {short_repr(earlier)} and {short_repr(name)} "
                f"answer for the image {short_repr(image)}. Give each model a file of its own.",
                "duplicate-image",
            )


def _labels(
    table: ListTable, parsed: Sequence[ParsedAnswer], answer: IndexArray
) -> tuple[list[str], IndexArray]:
    words, codes = factorize(list(chain.from_iterable(one.labels for one in parsed)))
    if words == [""] and (column := table.find(*_QUERIES)) is not None:
        words, of_answers = table.factorize(column)
        return words, of_answers[answer]
    return words, codes


def _sizes(table: ListTable, widths: Sequence[str], heights: Sequence[str]) -> FloatArray:
    """Return a width and a height for each answer, which are NaN where its record has none."""
    width, height = table.find(*widths), table.find(*heights)
    if width is None or height is None:
        return np.full((len(table), 2), np.nan)
    sizes = np.column_stack([table.numbers(width), table.numbers(height)])
    return np.where((sizes > 0).all(axis=1, keepdims=True), sizes, np.nan)


def _divisors(
    answers: Answers, parsed: Sequence[ParsedAnswer], model: Dialect, sizes: FloatArray
) -> tuple[FloatArray, bool]:
    """Return what to divide each answer's x and y by, and whether that normalises them."""
    has_boxes = np.array([bool(one.labels) for one in parsed], bool)
    if model.grid is None:
        divisors = _sizes(answers.table, ["input_width"], ["input_height"])
        is_plain, needed = np.isnan(divisors[:, 0]), "input_width and input_height"
    else:
        is_plain, needed = np.array([one.in_pixels for one in parsed], bool), "width and height"
        divisors = np.where(is_plain[:, None], sizes, model.grid)
    if is_plain[has_boxes].all():
        return np.ones((len(parsed), 2)), False
    if (lacking := has_boxes & np.isnan(divisors[:, 0])).any():
        location = answers.table.location(int(lacking.argmax()))
        message = f"{location} is on another scale than other answers. Give it {needed}."
        raise InputError(message, "unknown-image-size")
    return divisors, True


def _pixel_limits(table: ListTable) -> dict[str, float]:
    limits: dict[str, float] = {}
    for name in ("min_pixels", "max_pixels"):
        values = set() if table.peek(name) is None else set(table.numbers(name).tolist())
        if len(values) > 1 or not all(0 < value < np.inf for value in values):
            problem = f"{name} must be one number above 0 in all records"
            raise InputError(f"{table.name}: {problem}. Or give input_width and input_height.")
        if values:
            limits[name] = values.pop()
    return limits


def _image_entries(answers: Answers, sizes: FloatArray) -> dict[Any, dict[str, Any]] | None:
    entries: dict[Any, dict[str, Any]] = {}
    for row in np.flatnonzero(~np.isnan(sizes[:, 0])).tolist():
        entries[answers.images[row]] = size_fields(*sizes[row].tolist())
    if (column := answers.table.peek(*IMAGE_FILES)) is not None:
        for image, name in zip(answers.images, answers.table.values(column), strict=True):
            if type(name) is str and name != image:
                entries[image] = entries.get(image, {}) | {"file_name": name}
    return entries or None


def _report_losses(
    answers: Answers,
    parsed: Sequence[ParsedAnswer],
    unlabelled: IndexArray,
    model: Dialect,
    log: Log,
) -> None:
    dropped = np.bincount(unlabelled, minlength=len(parsed)) + [one.n_dropped for one in parsed]
    of_all = f"of {pluralize(len(parsed), 'answer')}"

    def warn(code: str, counts: Sequence[int], problem: str) -> None:
        if total := sum(counts):
            row = next(row for row, count in enumerate(counts) if count)
            example = f"{answers.table.location(row)}: {short_repr(answers.values[row])}"
            log.warn(code, f"{example} {problem.format(f'{total:,}')}", total)

    problem = f"is not in {model.title}'s syntax, and counts as finding nothing ({{}} {of_all})."
    warn("unreadable-answers", [not one.is_understood for one in parsed], problem)
    problem = f"is truncated, so only its complete boxes count ({{}} {of_all}). Allow more tokens."
    warn("cut-off-answers", [one.is_cut_off for one in parsed], problem)
    problem = "has an item that lacks a label or four numbers, which was left out ({} in all)."
    warn("unreadable-boxes", dropped.astype(int).tolist(), problem)
