"""The settings of post-processing, and their JSON file."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np

from deteval._analysis.tuning.isotonic import ScoreMap
from deteval._data import Id, as_id
from deteval._detection.matching.suppression import plain_overlap
from deteval._utils.choices import BoxFormat
from deteval._utils.decoding import parse_json, read_text
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import PathLike, reporting_os_errors
from deteval._utils.states import require_known_version
from deteval.protocols import COCO, Protocol

KIND, SCHEMA = "deteval post-processing", 2
MAX_BYTES = 1 << 27


class ClassSettings(NamedTuple):
    id: Id  # as the detector writes it
    name: str
    calibration: ScoreMap | None
    threshold: float | None


class InputSettings(NamedTuple):
    """What the user stated about the detector's output when tuning."""

    format: str | None = None  # the only one that `box_format` holds for
    box_format: BoxFormat | None = None
    classes_by_id: bool = False


@dataclass(frozen=True, eq=False)
class Settings:
    rules: Protocol  # how suppression measures overlap, and whether across classes
    suppression: float | None
    classes: tuple[ClassSettings, ...]
    default_threshold: float | None
    input: InputSettings

    def to_dict(self) -> dict[str, Any]:
        rules = self.rules.to_dict()
        return {
            "kind": KIND,
            "schema": SCHEMA,
            "input": self.input._asdict(),
            "geometry": {
                key: rules[key] for key in ("iou_type", *self.rules.geometry.specific_rules)
            },
            "suppression": {"iou": self.suppression, "across_classes": self.rules.class_agnostic},
            "default_cut": self.default_threshold,
            "classes": [
                {"id": key, "name": name, "cut": threshold, "calibration": _points(calibration)}
                for key, name, calibration, threshold in self.classes
            ],
        }


def settings_text(settings: Mapping[str, Any]) -> str:
    """Return JSON with one line for each key and each class, so that it is easy to edit."""
    lines = [f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in settings.items() if k != "classes"]
    classes = ",\n".join(f"    {json.dumps(entry)}" for entry in settings["classes"])
    return "{\n" + ",\n".join([*lines, f'  "classes": [\n{classes}\n  ]']) + "\n}\n"


def read_settings(source: PathLike | Mapping[str, Any]) -> Settings:
    """Read settings and check every field, since people edit these files."""
    name, document = "The settings", source
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        with reporting_os_errors("read", name):
            if os.path.getsize(name) > MAX_BYTES:
                message = f"{name} is past the limit of {MAX_BYTES >> 20} MiB for settings."
                raise InputError(f"{message} Give the settings first.", "too-large")
        document = parse_json(read_text(name), name)
    if not isinstance(document, Mapping) or document.get("kind") != KIND:
        problem = (
            f'{name}: "kind" is not "{KIND}". Give what deteval tune wrote, as the first input.'
        )
        raise InputError(problem, "bad-settings")
    require_known_version(name, document.get("schema"), SCHEMA)
    try:
        return _settings(document)
    except InputError as error:
        raise InputError(f"{name}: {error}", "bad-settings") from None


def _settings(document: Mapping[str, Any]) -> Settings:
    if document["schema"] == 1:
        document = {"input": InputSettings()._asdict(), **document}
    keys = "kind schema input geometry suppression default_cut classes"
    _require_keys(document, "the file", keys)
    suppression = _require_keys(document["suppression"], "suppression", "iou across_classes")
    iou, across = _number(suppression["iou"], "suppression.iou"), suppression["across_classes"]
    _require(iou is None or 0 <= iou <= 1, "suppression.iou", iou, "from 0 to 1, or null")
    _require(isinstance(across, bool), "suppression.across_classes", across, "true or false")
    geometry, listed = document["geometry"], document["classes"]
    _require(isinstance(geometry, Mapping), "geometry", geometry, "an object")
    _require(isinstance(listed, list), "classes", listed, "a list")
    classes = tuple(_class(entry, f"classes[{at}]") for at, entry in enumerate(listed))
    ids = [entry.id for entry in classes]
    _require(len(set(ids)) == len(ids), "the list of class ids", ids, "free of repeats")
    rules = plain_overlap(COCO.derive(**geometry), across)
    default = _number(document["default_cut"], "default_cut")
    return Settings(rules, iou, classes, default, _input(document["input"]))


def _input(entry: Any) -> InputSettings:
    stated = InputSettings(**_require_keys(entry, "input", " ".join(InputSettings._fields)))
    box_formats, by_id = get_args(BoxFormat), stated.classes_by_id
    is_known = stated.box_format in (None, *box_formats)
    _require(is_known, "input.box_format", stated.box_format, f"{', '.join(box_formats)} or null")
    _require(isinstance(by_id, bool), "input.classes_by_id", by_id, "true or false")
    return stated


def _class(entry: Any, place: str) -> ClassSettings:
    _require_keys(entry, place, "id name cut calibration")
    key, points, calibration = as_id(entry["id"]), entry["calibration"], None
    _require(key is not None, f"{place}.id", entry["id"], "a whole number or text")
    if points is not None:
        inner = f"{place}.calibration"
        scores, values = (
            _require_keys(points, inner, "scores values")[k] for k in ScoreMap._fields
        )
        are_lists = isinstance(scores, list) and isinstance(values, list)
        is_valid = are_lists and len(scores) == len(values) > 0 and None not in scores + values
        _require(is_valid, inner, points, "two lists of as many numbers")
        calibration = ScoreMap(
            *(np.array([_number(n, inner) for n in c]) for c in (scores, values))
        )
        _require(bool((np.diff(scores) > 0).all()), f"{inner}.scores", scores, "rising")
    assert key is not None
    return ClassSettings(
        key, str(entry["name"]), calibration, _number(entry["cut"], f"{place}.cut")
    )


def _points(calibration: ScoreMap | None) -> dict[str, list[float]] | None:
    return calibration and {key: column.tolist() for key, column in calibration._asdict().items()}


def _number(value: Any, place: str) -> float | None:
    is_number = type(value) in (int, float) and abs(value) <= sys.float_info.max
    _require(is_number or value is None, place, value, "a number, without quotes")
    return None if value is None else float(value)


def _require_keys(value: Any, place: str, keys: str) -> Any:
    _require(isinstance(value, Mapping), place, value, "an object")
    expected = keys.split()
    _require(
        set(value) == set(expected), f"the list of keys of {place}", list(value), str(expected)
    )
    return value


def _require(holds: bool, place: str, value: object, expected: str) -> None:
    if not holds:
        raise InputError(f"{place} is {short_repr(value)}; it must be {expected}.")
