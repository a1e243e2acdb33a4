"""DeepSeek-VL2: a label in ``<|ref|>`` and its boxes in ``<|det|>``, on a grid of 999."""

from __future__ import annotations

import re
from itertools import chain
from typing import Any

from deteval._io.formats.vlm.format import answer_format
from deteval._io.formats.vlm.model import Model, Parsed, as_text

_BOX = re.compile(r"\[" + ",".join([r"\s*+(-?\d{1,9}(?:\.\d++)?)\s*+"] * 4) + r"\]")


def parse(answer: Any) -> Parsed:
    text = as_text(answer)
    numbers: list[str] = []
    labels: list[str] = []
    n_dropped = 0
    for part in text.split("<|ref|>")[1:]:
        label, _, listed = part.partition("<|/ref|>")
        boxes = _BOX.findall(listed := listed.partition("<|/det|>")[0])
        numbers += chain.from_iterable(boxes)
        labels += [label] * len(boxes)
        n_dropped += max(listed.count("]") - 1 - len(boxes), 0)
    is_cut_off = text.rfind("<|ref|>") > text.rfind("<|/det|>")
    return Parsed(numbers, labels, (), n_dropped, is_cut_off, "<|ref|>" in text or not text.strip())


FORMAT = answer_format(Model("DeepSeek-VL2", parse, rb"\|/ref\|.{1,13}\|det\|", 999))
