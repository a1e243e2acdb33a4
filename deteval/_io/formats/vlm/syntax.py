"""Parses one answer of a vision-language model. There is a function for each syntax."""

from __future__ import annotations

import json
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from deteval._utils.choices import BoxFormat

_OBJECT = re.compile(r"\{(?:[^{}]++|\{[^{}]*+\})*+\}")
_UNCLOSED = re.compile(r"\{[^{}]*+\Z|\}\s*+,?\s*+\Z")
_EMPTY_LIST = re.compile(r"\[\s*+\]")
_LABELS = ("label", "class", "category", "name")
_SCORES = ("confidence", "score")
_MAX_LITERAL = 2000  # characters of one item in Python's syntax
_MAX_DEPTH = 6
_MALFORMED = (ValueError, TypeError, LookupError, OverflowError, RecursionError)
_QWEN_BOX = re.compile(r"\( ?(-?\d{1,9}), ?(-?\d{1,9}) ?\), ?\( ?(-?\d{1,9}), ?(-?\d{1,9}) ?\)")
_QWEN_REFERENCE = re.compile(r"<\|object_ref_start\|>([^<]*+)")
_QWEN_TOKEN = re.compile(r"<\|\w++\|>|</?(?:ref|box)>")
_PALIGEMMA_RUN = re.compile(r"(?:<loc\d{4}>)++")
# A mask's tokens may follow the box. Decoding them needs the model's own weights.
_PALIGEMMA_BOX = re.compile(r"(?<!\d>)" + r"<loc(\d{4})>" * 4 + r"(?:<seg\d{3}>)*+ *+([^;<\r\n]++)")
_PALIGEMMA_CUT_OFF = re.compile(r"<(?:loc|seg)\d*+>?\s*+\Z|<[a-z]{0,2}\Z")
_FLORENCE_RUN = re.compile(r"((?:<loc_\d{1,4}>)++)")
_FLORENCE_TOKEN = re.compile(r"<[^<>]{1,40}>")
_DEEPSEEK_BOX = re.compile(r"\[" + ",".join([r"\s*+(-?\d{1,9}(?:\.\d++)?)\s*+"] * 4) + r"\]")
_MOONDREAM_CORNERS = ("x_min", "y_min", "x_max", "y_max")


class Parsed(NamedTuple):
    """What one answer says."""

    numbers: Sequence[Any] = ()  # four for each box, as numbers or as their digits
    labels: Sequence[str] = ()  # empty for a box that has none
    scores: Sequence[Any] = ()  # for each box or, if any lacks one, for none
    n_dropped: int = 0  # the items that are no box
    is_cut_off: bool = False
    is_understood: bool = True  # it has boxes, or says in its syntax that there are none
    in_pixels: bool = False  # whatever the model's grid


class Model(NamedTuple):
    title: str
    parse: Callable[[Any], Parsed]  # takes text, or the JSON values that were saved of it
    marks: bytes  # a pattern that shows its syntax, also where that is escaped in a JSON string
    grid: int | None = 1000  # what the image's sides count as; None for pixels of the model's input
    box_format: BoxFormat = "xyxy"
    offset: float = 0  # added to each number on the grid
    # Without a grid: from the images' sizes and the least and most pixels, the input's sizes.
    resize: Callable[..., Any] | None = None


def as_text(answer: Any) -> str:
    """The text of an answer that may have been saved as a list of one, as decoders return it."""
    if type(answer) is list and all(type(part) is str for part in answer):
        return "\n".join(answer)
    return answer if type(answer) is str else repr(answer)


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


def parse_qwen2(answer: Any) -> Parsed:
    """``cat(x1,y1),(x2,y2)``, with or without the special tokens. A label holds until the next."""
    text = as_text(answer)
    *parts, rest = _QWEN_BOX.split(text)
    labels, label = [], ""
    for before in parts[::5]:
        named = _QWEN_REFERENCE.findall(before) or [_QWEN_TOKEN.sub("", before).rpartition("\n")[2]]
        labels.append(label := named[-1].strip(" ,;:") or label)
    n_dropped = sum(
        before.count("<|box_end|>") > (at > 0) for at, before in enumerate([*parts[::5], rest])
    )
    del parts[::5]
    is_cut_off = re.search(r"\([-\d, ]*+(\),?)?\Z|<\|object_ref_start\|>", rest) is not None
    is_understood = bool(labels) or is_cut_off or not _QWEN_TOKEN.sub("", text).strip()
    return Parsed(parts, labels, (), n_dropped, is_cut_off, is_understood)


def parse_paligemma(answer: Any) -> Parsed:
    """Parse boxes of four ``<locNNNN>`` tokens, each followed by its label."""
    text = as_text(answer)
    parts = _PALIGEMMA_BOX.split(text)
    labels = parts[5::6]
    del parts[5::6], parts[::5]
    is_cut_off, n_dropped = _PALIGEMMA_CUT_OFF.search(text, max(len(text) - 20, 0)) is not None, 0
    if text.count("<loc") != len(parts):
        n_dropped = max(len(_PALIGEMMA_RUN.findall(text)) - len(labels) - is_cut_off, 0)
    # With nothing to report, it only repeats the prompt.
    is_understood = "<loc" in text or not re.sub(r"<\w+>|(detect|segment) .*", "", text).strip()
    return Parsed(parts, labels, (), n_dropped, is_cut_off, is_understood)


def parse_florence(answer: Any) -> Parsed:
    """Parse labels with ``<loc_N>`` tokens, or the result in pixels that its processor makes."""
    if type(answer) is str and answer.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):  # JSON, or what print() makes of the result
            answer = json.loads(answer if '"bboxes"' in answer else answer.replace("'", '"'))
    return _florence_result(answer) if type(answer) is dict else _florence_tokens(as_text(answer))


def _florence_tokens(text: str) -> Parsed:
    """Each four tokens are a box of the label before them."""
    *parts, rest = _FLORENCE_RUN.split(text)
    numbers: list[str] = []
    labels: list[str] = []
    n_odd = remainder = 0
    for before, run in zip(parts[::2], parts[1::2], strict=True):
        cells = run[5:-1].split("><loc_")
        count, remainder = divmod(len(cells), 4)
        numbers += cells[: 4 * count] if remainder else cells
        labels += [_FLORENCE_TOKEN.sub("", before) if "<" in before else before] * count
        n_odd += remainder > 0
    left = _FLORENCE_TOKEN.sub("", rest).strip()
    is_cut_off = bool(parts and (remainder or left))
    n_dropped = n_odd - bool(remainder)
    return Parsed(numbers, labels, (), n_dropped, is_cut_off, bool(parts) or not left)


def _florence_result(answer: dict[str, Any]) -> Parsed:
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


def parse_deepseek(answer: Any) -> Parsed:
    """Parse labels in ``<|ref|>``, each with its boxes in ``<|det|>``."""
    text = as_text(answer)
    numbers: list[str] = []
    labels: list[str] = []
    n_dropped = 0
    for part in text.split("<|ref|>")[1:]:
        label, _, listed = part.partition("<|/ref|>")
        boxes = _DEEPSEEK_BOX.findall(listed := listed.partition("<|/det|>")[0])
        numbers += chain.from_iterable(boxes)
        labels += [label] * len(boxes)
        n_dropped += max(listed.count("]") - 1 - len(boxes), 0)
    is_cut_off = text.rfind("<|ref|>") > text.rfind("<|/det|>")
    return Parsed(numbers, labels, (), n_dropped, is_cut_off, "<|ref|>" in text or not text.strip())


def parse_moondream(answer: Any) -> Parsed:
    """Parse `objects` with normalised corners. Their label is in the answer's record."""
    with suppress(LookupError, TypeError, ValueError, OverflowError, RecursionError):
        objects = (json.loads(answer) if type(answer) is str else answer)["objects"]
        numbers = [float(box[corner]) for box in objects for corner in _MOONDREAM_CORNERS]
        if math.isfinite(sum(numbers)):
            return Parsed(numbers, [""] * len(objects))
    return Parsed(is_understood=False)
