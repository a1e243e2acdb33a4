"""Answers that list their boxes as JSON, which may be wrapped in prose, spoilt or cut off."""

from __future__ import annotations

import json
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

from deteval._io.formats.vlm.model import Parsed, as_text

_OBJECT = re.compile(r"\{(?:[^{}]++|\{[^{}]*+\})*+\}")
_UNCLOSED = re.compile(r"\{[^{}]*+\Z|\}\s*+,?\s*+\Z")
_EMPTY_LIST = re.compile(r"\[\s*+\]")
_LABELS = ("label", "class", "category", "name")
_SCORES = ("confidence", "score")
_MAX_LITERAL = 2000  # characters of one item in Python's syntax
_MAX_DEPTH = 6
_MALFORMED = (ValueError, TypeError, LookupError, OverflowError, RecursionError)


def parse_items(answer: Any, key: str) -> Parsed:
    """The items of an answer that have four numbers under `key`."""
    if type(answer) is not dict and not _is_list_of_items(answer):
        text = as_text(answer).rpartition("</think>")[2]  # a draft is no answer
        with suppress(*_MALFORMED):  # the usual case
            whole = json.loads(text[text.index("[") : text.rindex("]") + 1])
            if len(whole) == text.count(key):
                return _plain_items(whole, key)
        return _items_in_text(text, key)
    with suppress(*_MALFORMED):
        return _plain_items(answer if type(answer) is list else answer["boxes"], key)
    items = list(_items_in(answer))
    return _checked_items(items, key)._replace(is_understood=bool(items) or "[]" in repr(answer))


def _is_list_of_items(answer: Any) -> bool:
    return type(answer) is list and (not answer or type(answer[0]) is not str)


def _plain_items(items: list[Any], key: str) -> Parsed:
    """Items that are all in order. Any other raises an error."""
    boxes, labels = list(map(itemgetter(key), items)), list(map(itemgetter("label"), items))
    numbers = list(chain.from_iterable(boxes))
    if not math.isfinite(sum(numbers)) or set(map(len, boxes)) - {4} or type(items) is not list:
        raise ValueError("a box is not four numbers")
    for name in _SCORES:
        if items and name in items[0]:
            return Parsed(numbers, labels, list(map(float, map(itemgetter(name), items))))
    return Parsed(numbers, labels)


def _items_in_text(text: str, key: str) -> Parsed:
    items = [item for found in _OBJECT.findall(text) for item in _items_in(_decoded(found))]
    has_open_list = text.count("[") > text.count("]")
    is_cut_off = (has_open_list or text.count("{") > text.count("}")) and (
        key in text or _UNCLOSED.search(text) is not None
    )
    parsed = _checked_items(items, key)
    n_mentioned = len(re.findall(rf"{key}['\"]?\s*:", text)) - is_cut_off
    return parsed._replace(
        n_dropped=max(parsed.n_dropped, n_mentioned - len(parsed.labels)),
        is_cut_off=is_cut_off,
        is_understood=bool(items or is_cut_off or _EMPTY_LIST.search(text)),
    )


def _decoded(text: str) -> Any:
    """One object, in JSON's syntax or in Python's. An empty one if it is in neither."""
    import ast

    with suppress(*_MALFORMED):
        return json.loads(text)
    with suppress(*_MALFORMED, SyntaxError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of escapes that Python does not know
        return ast.literal_eval(text) if len(text) <= _MAX_LITERAL else {}
    return {}


def _items_in(value: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    """The objects in a value, without those that only wrap a list of others."""
    inner = value.values() if type(value) is dict else value if type(value) is list else ()
    lists = [part for part in inner if type(part) is list and (not part or type(part[0]) is dict)]
    if type(value) is dict and (not lists or not value.keys().isdisjoint(_LABELS)):
        yield value
    elif depth < _MAX_DEPTH:
        for part in lists if type(value) is dict else inner:
            yield from _items_in(part, depth + 1)


def _checked_items(items: list[dict[str, Any]], key: str) -> Parsed:
    numbers: list[float] = []
    labels, scores = [], []
    for item in items:
        with suppress(*_MALFORMED):
            box = list(map(float, item[key]))
            if len(box) == 4 and math.isfinite(sum(box)) and type(item[key]) in (list, tuple):
                numbers += box
                labels.append(next((item[name] for name in _LABELS if name in item), ""))
                scores.append(float(item.get(_SCORES[0], item.get(_SCORES[1]))))  # type: ignore[arg-type]
    has_scores = len(scores) == len(labels)
    return Parsed(numbers, labels, scores if has_scores else (), len(items) - len(labels))
