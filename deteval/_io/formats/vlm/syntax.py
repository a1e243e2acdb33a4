"""Parses one answer of a vision-language model. There is a function for each syntax.

Unlike supervision's parsers, these read a JSON item that has no list round it, and a PaliGemma box
that is followed by a mask's tokens. Unlike Florence-2's processor, they keep fractions of a pixel,
and letters outside ASCII. An outline counts as the box round it, and boxes are not clipped.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from deteval._utils.choices import BoxFormat

_OBJECT = re.compile(r"\{(?:[^{}]++|\{[^{}]*+\})*+\}")
_UNCLOSED = re.compile(r"\{[^{}]*+\Z|\}\s*+,?\s*+\Z")
_EMPTY_LIST = re.compile(r"\[\s*+\]")
_STRINGS = r"""[ur]?'(?:\\.|[^'\\])*+'|[ur]?"(?:\\.|[^"\\])*+"|"""
# Strings, comments, constants, numbers and punctuation: all that an item in Python's syntax has.
_LITERAL = re.compile(rf"(?s)(?:{_STRINGS}#[^\r\n]*+|True|False|None|[-+\s\d.eE,:(){{}}\[\]])*+")
_BACKSLASH = re.compile(r"""(\\[\r\n\\'"abfnrtvxNuU0-3]|\\[4-7](?![0-7]{2}))|\\""")
_LABELS = ("label", "class", "category", "name")
_SCORES = ("confidence", "score")
_MAX_LITERAL = 2000  # characters of one item in Python's syntax
_MAX_PRINTED_RESULT = 1 << 20  # characters of all of Florence-2's result
_MAX_DEPTH = 6
_MALFORMED = (ValueError, TypeError, LookupError, OverflowError, RecursionError)
_QWEN_BOX = re.compile(r"\( ?(-?\d{1,9}), ?(-?\d{1,9}) ?\), ?\( ?(-?\d{1,9}), ?(-?\d{1,9}) ?\)")
_QWEN_QUAD = re.compile(r"<(?:\|quad_start\||quad)>([-\d(), ]*+)(<(?:\|quad_end\||/quad)>)?")
_QWEN_REFERENCE = re.compile(r"<\|object_ref_start\|>([^<]*+)")
_QWEN_TOKEN = re.compile(r"<\|\w++\|>|</?(?:ref|box)>")
_PALIGEMMA_RUN = re.compile(r"(?:<loc\d{4}>)++")
# A mask's tokens may follow the box. Decoding them needs the model's own weights.
_PALIGEMMA_BOX = re.compile(r"(?<!\d>)" + r"<loc(\d{4})>" * 4 + r"(?:<seg\d{3}>)*+ *+([^;<\r\n]++)")
_PALIGEMMA_CUT_OFF = re.compile(r"<(?:loc|seg)\d*+>?\s*+\Z|<[a-z]{0,2}\Z")
_FLORENCE_RUN = re.compile(r"((?:<loc_\d{1,4}>)++)")
# An outline stands in <poly>. Segmentation tasks leave that out, and put <sep> between its parts.
_FLORENCE_POLYGON = re.compile(r"<poly>((?:<loc_\d{1,4}>|<sep>)*+)(</poly>)?")
_FLORENCE_PARTS = re.compile(r"(?:<loc_\d{1,4}>|<sep>)++")
_FLORENCE_TOKEN = re.compile(r"<[^<>]{1,40}>")
_DEEPSEEK_BOX = re.compile(r"\[" + ",".join([r"\s*+(-?\d{1,9}(?:\.\d++)?)\s*+"] * 4) + r"\]")
_MOONDREAM_CORNERS = ("x_min", "y_min", "x_max", "y_max")


class ParsedAnswer(NamedTuple):
    """The boxes of one answer, and what could not be read of it."""

    numbers: Sequence[Any] = ()  # four for each box, as numbers or as their digits
    labels: Sequence[str] = ()  # empty for a box that has none
    scores: Sequence[Any] = ()  # for each box or, if any lacks one, for none
    n_dropped: int = 0  # items that could not be read as a box
    is_cut_off: bool = False
    is_understood: bool = True  # it has boxes, or says in its syntax that there are none
    in_pixels: bool = False  # the numbers are pixels, even if the model has a grid


class Dialect(NamedTuple):
    """The syntax and the scale of a family of models."""

    title: str
    parse: Callable[[Any], ParsedAnswer]  # takes text, or the JSON values that were saved of it
    marks: bytes  # a pattern that shows its syntax, also where that is escaped in a JSON string
    grid: int | None = 1000  # what the image's sides count as; None for pixels of the model's input
    box_format: BoxFormat = "xyxy"
    offset: float = 0  # added to each number on the grid
    # Without a grid: from the images' sizes and the least and most pixels, the input's sizes.
    resize: Callable[..., Any] | None = None


def as_text(answer: Any) -> str:
    """Return an answer's text. It may have been saved in a list, as decoders return it."""
    if type(answer) is list and all(type(part) is str for part in answer):
        return "\n".join(answer)
    return answer if type(answer) is str else repr(answer)


def parse_items(answer: Any, key: str) -> ParsedAnswer:
    """Parse the JSON items that have four numbers under `key`.

    The JSON may be wrapped in prose, malformed or cut off.
    """
    if type(answer) is not dict and not _is_list_of_items(answer):
        text = as_text(answer).rpartition("</think>")[2]  # boxes in the reasoning do not count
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


def _plain_items(items: list[Any], key: str) -> ParsedAnswer:
    """Parse well-formed items quickly. Raise one of `_MALFORMED` for any others."""
    boxes, labels = list(map(itemgetter(key), items)), list(map(itemgetter("label"), items))
    numbers = list(chain.from_iterable(boxes))
    if not math.isfinite(sum(numbers)) or set(map(len, boxes)) - {4} or type(items) is not list:
        raise ValueError("a box is not four numbers")
    for name in _SCORES:
        if items and name in items[0]:
            return ParsedAnswer(numbers, labels, list(map(float, map(itemgetter(name), items))))
    return ParsedAnswer(numbers, labels)


def _items_in_text(text: str, key: str) -> ParsedAnswer:
    items = [item for match in _OBJECT.findall(text) for item in _items_in(_decoded(match))]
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


def _decoded(text: str, max_length: int = _MAX_LITERAL) -> Any:
    """Parse one object in JSON's or Python's syntax. Return an empty one if it is in neither."""
    import ast

    with suppress(*_MALFORMED):
        return json.loads(text)
    # Python's parser would warn of an escape that it does not know, and of code such as `1if`.
    if len(text) <= max_length and _LITERAL.fullmatch(text):
        literal = _BACKSLASH.sub(lambda known: known[1] or r"\\", text)
        with suppress(*_MALFORMED, SyntaxError, MemoryError):
            # Python 3.11 fails here if a finalizer or another thread uses `ast` just then.
            with suppress(SystemError):
                return ast.literal_eval(literal)
            return ast.literal_eval(literal)
    return {}


def _items_in(value: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    """Yield the objects in a value, except those that only wrap a list of others."""
    inner = value.values() if type(value) is dict else value if type(value) is list else ()
    lists = [part for part in inner if type(part) is list and (not part or type(part[0]) is dict)]
    if type(value) is dict and (not lists or not value.keys().isdisjoint(_LABELS)):
        yield value
    elif depth < _MAX_DEPTH:
        for part in lists if type(value) is dict else inner:
            yield from _items_in(part, depth + 1)


def _checked_items(items: list[dict[str, Any]], key: str) -> ParsedAnswer:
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
    return ParsedAnswer(numbers, labels, scores if has_scores else (), len(items) - len(labels))


def _box_around(numbers: Sequence[Any]) -> list[Any]:
    """Return the corners of the box round an outline, which is given as x, y, x, y and so on."""
    xs, ys = numbers[::2], numbers[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def _outlines_as_boxes(
    text: str, pattern: re.Pattern[str], box_syntax: str, incomplete: str
) -> str:
    """Rewrite each outline as the box round it, or as the start of a box if it is `incomplete`.

    The first group of `pattern` holds the numbers, and the second is the closing token.
    """

    def rewrite(match: re.Match[str]) -> str:
        numbers = list(map(int, re.findall(r"-?\d{1,9}", match[1])))
        is_whole = match[2] and len(numbers) >= 4 and len(numbers) % 2 == 0
        return box_syntax.format(*_box_around(numbers)) if is_whole else incomplete

    return pattern.sub(rewrite, text)


def parse_qwen2(answer: Any) -> ParsedAnswer:
    """Parse ``cat(x1,y1),(x2,y2)``, with any special tokens. A label holds until the next."""
    text = as_text(answer)
    if "quad" in text:
        text = _outlines_as_boxes(text, _QWEN_QUAD, "({},{}),({},{})<|box_end|>", "<|box_end|>")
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
    return ParsedAnswer(parts, labels, (), n_dropped, is_cut_off, is_understood)


def parse_paligemma(answer: Any) -> ParsedAnswer:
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
    return ParsedAnswer(parts, labels, (), n_dropped, is_cut_off, is_understood)


def parse_florence(answer: Any) -> ParsedAnswer:
    """Parse labels with ``<loc_N>`` tokens, or the result in pixels that its processor makes."""
    if type(answer) is str and answer.lstrip().startswith("{"):
        # It is JSON, or what print() makes of the result.
        answer = _decoded(answer.strip(), _MAX_PRINTED_RESULT) or answer
    return _florence_result(answer) if type(answer) is dict else _florence_tokens(as_text(answer))


def _florence_tokens(text: str) -> ParsedAnswer:
    """Read every four tokens as a box of the label before them, and an outline as its box."""
    if "<sep>" in text and "<poly>" not in text:
        text = _FLORENCE_PARTS.sub(r"<poly>\g<0></poly>", text)
    if "<poly>" in text:
        text = _outlines_as_boxes(text, _FLORENCE_POLYGON, "<loc_{}>" * 4, "<loc_0>")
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
    return ParsedAnswer(numbers, labels, (), n_dropped, is_cut_off, bool(parts) or not left)


def _florence_result(answer: dict[str, Any]) -> ParsedAnswer:
    """Read ``{"<OD>": {"bboxes": ..., "labels": ...}}``, with or without the task's name."""
    is_bare = "bboxes" in answer or "polygons" in answer
    result: Any = answer if is_bare else next(iter(answer.values()), None)
    with suppress(LookupError, TypeError, ValueError, AttributeError, OverflowError):
        labels = result.get("bboxes_labels") or result.get("labels") or []
        boxes = result.get("bboxes", []) if "polygons" in result else result["bboxes"]
        if polygons := result.get("polygons"):  # each is a list of its parts
            boxes = boxes + [_box_around(list(chain.from_iterable(parts))) for parts in polygons]
            labels = labels + result.get("polygons_labels", [])
        numbers = list(chain.from_iterable(boxes))
        scores = list(map(float, result.get("scores") or ()))
        is_valid = math.isfinite(sum(numbers)) and not set(map(len, boxes)) - {4}
        if is_valid and type(labels) is list and len(labels) == len(boxes):
            scores = scores if len(scores) == len(boxes) else []
            return ParsedAnswer(numbers, labels, scores, in_pixels=True)
    return ParsedAnswer(is_understood=False)


def parse_deepseek(answer: Any) -> ParsedAnswer:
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
    return ParsedAnswer(
        numbers, labels, (), n_dropped, is_cut_off, "<|ref|>" in text or not text.strip()
    )


def parse_moondream(answer: Any) -> ParsedAnswer:
    """Parse `objects` with normalised corners. Their label is in the answer's record."""
    with suppress(LookupError, TypeError, ValueError, OverflowError, RecursionError):
        objects = (json.loads(answer) if type(answer) is str else answer)["objects"]
        numbers = [float(box[corner]) for box in objects for corner in _MOONDREAM_CORNERS]
        if math.isfinite(sum(numbers)):
            return ParsedAnswer(numbers, [""] * len(objects))
    return ParsedAnswer(is_understood=False)
