"""Florence-2: labels and ``<loc_N>`` tokens on a grid of 1000, or a result in pixels."""

from __future__ import annotations

import json
import math
import re
from contextlib import suppress
from itertools import chain
from typing import Any

from deteval._io.formats.vlm.format import answer_format
from deteval._io.formats.vlm.model import Model, Parsed, as_text

_RUN = re.compile(r"((?:<loc_\d{1,4}>)++)")
_TOKEN = re.compile(r"<[^<>]{1,40}>")


def parse(answer: Any) -> Parsed:
    if type(answer) is str and answer.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):  # JSON, or what print() makes of the result
            answer = json.loads(answer if '"bboxes"' in answer else answer.replace("'", '"'))
    return _processed(answer) if type(answer) is dict else _tokens(as_text(answer))


def _tokens(text: str) -> Parsed:
    """Each four tokens are a box of the label before them."""
    *parts, rest = _RUN.split(text)
    numbers: list[str] = []
    labels: list[str] = []
    n_odd = remainder = 0
    for before, run in zip(parts[::2], parts[1::2], strict=True):
        cells = run[5:-1].split("><loc_")
        count, remainder = divmod(len(cells), 4)
        numbers += cells[: 4 * count] if remainder else cells
        labels += [_TOKEN.sub("", before) if "<" in before else before] * count
        n_odd += remainder > 0
    left = _TOKEN.sub("", rest).strip()
    is_cut_off = bool(parts and (remainder or left))
    n_dropped = n_odd - bool(remainder)
    return Parsed(numbers, labels, (), n_dropped, is_cut_off, bool(parts) or not left)


def _processed(answer: dict[str, Any]) -> Parsed:
    """``{"<OD>": {"bboxes": ..., "labels": ...}}``, with or without the task's name."""
    result: Any = answer if "bboxes" in answer else next(iter(answer.values()), None)
    with suppress(LookupError, TypeError, ValueError, AttributeError, OverflowError):
        boxes, labels = result["bboxes"], result.get("bboxes_labels") or result.get("labels") or []
        numbers = list(chain.from_iterable(boxes))
        scores = list(map(float, result.get("scores") or ()))
        is_sound = math.isfinite(sum(numbers)) and not set(map(len, boxes)) - {4}
        if is_sound and type(labels) is list and len(labels) == len(boxes):
            scores = scores if len(scores) == len(boxes) else []
            n_dropped = len(result.get("polygons") or ())
            return Parsed(numbers, labels, scores, n_dropped, in_pixels=True)
    return Parsed(is_understood=False)


_MARKS = rb"""loc_\d+(>|\\u003e)|<(OD|\w+_(DETECTION|GROUNDING|CAPTION|PROPOSAL))>\\?["']\s*:"""
MODEL = Model("Florence-2", parse, _MARKS, offset=0.5)  # a token stands for its cell's centre
FORMAT = answer_format(MODEL)
