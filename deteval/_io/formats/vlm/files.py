"""Finds the answers: in JSON records with an image and an `answer`, or in a file for each image."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from deteval._data import Id, Origin
from deteval._io.files.folders import STRAY, image_ids
from deteval._io.format import Source
from deteval._io.parsers.column_names import IMAGE_FILES, IMAGE_IDS
from deteval._io.parsers.json_files import records_in, texts_of, values_in
from deteval._io.tables.lists import ListTable
from deteval._utils.decoding import parse_values_in
from deteval._utils.errors import InputError, Log, short_repr

_ANSWERS = (
    "answer", "response", "output", "prediction", "completion", "generated_text", "output_text",
    "model_output", "raw_output", "result", "text", "content",
)  # fmt: skip
_HAS_ANSWER = re.compile(rf'\s*\[?\s*\{{.*?"({"|".join(_ANSWERS)})"\s*:', re.DOTALL | re.IGNORECASE)


class Answers(NamedTuple):
    table: ListTable  # a row for each answer, with any other fields of its record
    values: list[Any]
    images: list[Id]


def find_answers(source: Source, marks: bytes, log: Log) -> Answers:
    """`marks` is the pattern of the model's syntax."""
    if source.kind == "object":
        by_file, paths = [_records_in([source.data]) or []], []
    else:
        texts = [(p, text) for p, text in texts_of(source) if not _is_stray(p, text, marks)]
        by_file, paths = [_records_of_file(*file) for file in texts], [path for path, _ in texts]
    records, origin = [record for some in by_file for record in some], Origin(source.name, "record")
    if len(source.paths) > 1:
        file = np.arange(len(paths), dtype=np.int32).repeat(list(map(len, by_file)))
        origin = Origin.in_files(source.name, "answer", paths, file)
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
        found = table.ids(table.require("image", *IMAGE_IDS) if column is None else column)
        images = [found.ids[code] for code in found.codes.tolist()]
    return Answers(table, _answer_column(table, marks, log), images)


def _is_stray(path: str, text: str, marks: bytes) -> bool:
    name = os.path.basename(path)
    is_known = STRAY.fullmatch(name) or name.lower().startswith("prompt")
    return bool(is_known) and re.search(marks, text.encode()) is None


def _records_of_file(path: str, text: str) -> list[Any]:
    """A file that holds no records is one answer, as text or as the JSON that it is."""
    if _HAS_ANSWER.match(text, 0, 1 << 16) and (records := _records_in(values_in(text, path))):
        return records
    if text.lstrip().startswith(("[", "{", '"')):
        with suppress(ValueError, RecursionError):
            values = list(parse_values_in(text))
            return _records_in(values) or [{"answer": values[0] if len(values) == 1 else values}]
    return [{"answer": text}]


def _records_in(values: list[Any]) -> list[Any] | None:
    """Records with answers, or a mapping from each image's name to its answer. Else None."""
    records = records_in(values)
    if not records or type(records[0]) is not dict:
        return None
    if not set(_ANSWERS).isdisjoint(key.lower() for key in map(str, records[0])):
        return None if any(str(key).endswith("box_2d") for key in records[0]) else records
    names = list(records[0])
    is_mapping = len(records) == 1 and type(values[0]) is dict and not any(map(_is_field, names))
    return [{"image": name, "answer": records[0][name]} for name in names] if is_mapping else None


def _is_field(key: Any) -> bool:
    """Whether a key is a word of an answer, and not an image's name or number."""
    return not re.search(r"\.\w{3,4}$|\d{2}|^\d$", str(key))


def _answer_column(table: ListTable, marks: bytes, log: Log) -> list[Any]:
    """The first of the usual fields. Files for a benchmark may hold the right answer too."""
    names = [table.columns[at] for name in _ANSWERS if (at := table.peek(name)) is not None]
    if not names:
        problem = f"has no field named answer; its fields are {short_repr(list(table.columns))}"
        raise InputError(f"{table.name} {problem}.", "missing-field")
    if len(names) > 1:
        samples = {name: json.dumps(table.values(name)[:50], default=str) for name in names}
        names = [name for name in names if re.search(marks, samples[name].encode())] or names[:1]
    if len(names) > 1:
        message = f"{table.name} has boxes in each of {short_repr(names)}, and the first was read."
        log.warn("several-columns", f"{message} Keep only the model's answer.", len(table))
    return table.values(names[0])
