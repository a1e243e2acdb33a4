"""Qwen-VL. Version 2 answers in tokens. The later ones answer alike in JSON, on other scales."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np

from deteval._io.format import Source
from deteval._io.formats.vlm.format import answer_format
from deteval._io.formats.vlm.json_items import parse_items
from deteval._io.formats.vlm.model import Model, Parsed, as_text
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import Hint, InputError, Log, suggest
from deteval._utils.text import pluralize

_BOX = re.compile(r"\( ?(-?\d{1,9}), ?(-?\d{1,9}) ?\), ?\( ?(-?\d{1,9}), ?(-?\d{1,9}) ?\)")
_REFERENCE = re.compile(r"<\|object_ref_start\|>([^<]*+)")
_TOKEN = re.compile(r"<\|\w++\|>|</?(?:ref|box)>")
_STEP = 28  # the input's sides are multiples of this
_LEAST_PIXELS, _MOST_PIXELS = 3136, 12_845_056  # as the models' own settings have them
_MOST_IN_TRANSFORMERS = 1_003_520


def parse_tokens(answer: Any) -> Parsed:
    """``cat(x1,y1),(x2,y2)``, with or without the special tokens. A label holds until the next."""
    text = as_text(answer)
    *parts, rest = _BOX.split(text)
    labels, label = [], ""
    for before in parts[::5]:
        named = _REFERENCE.findall(before) or [_TOKEN.sub("", before).rpartition("\n")[2]]
        labels.append(label := named[-1].strip(" ,;:") or label)
    n_dropped = sum(
        before.count("<|box_end|>") > (at > 0) for at, before in enumerate([*parts[::5], rest])
    )
    del parts[::5]
    is_cut_off = re.search(r"\([-\d, ]*+(\),?)?\Z|<\|object_ref_start\|>", rest) is not None
    is_understood = bool(labels) or is_cut_off or not _TOKEN.sub("", text).strip()
    return Parsed(parts, labels, (), n_dropped, is_cut_off, is_understood)


def input_sizes(
    sizes: FloatArray, log: Log, min_pixels: float | None = None, max_pixels: float | None = None
) -> FloatArray:
    """The width and height to which Qwen2.5-VL's processor resizes each image."""
    least, most = min_pixels or _LEAST_PIXELS, max_pixels or _MOST_PIXELS
    rounded, pixels = np.round(sizes / _STEP) * _STEP, sizes.prod(axis=1, keepdims=True)
    shrunk = np.maximum(np.floor(sizes / np.sqrt(pixels / most) / _STEP), 1) * _STEP
    grown = np.ceil(sizes * np.sqrt(least / pixels) / _STEP) * _STEP
    area = rounded.prod(axis=1, keepdims=True)
    if max_pixels is None and (count := int((area > _MOST_IN_TRANSFORMERS).sum())):
        message = (
            f"The boxes are in pixels of Qwen2.5-VL's input, which was taken to have at most "
            f"{most:,} pixels. Many runs allow fewer, which would matter for "
            f"{pluralize(count, 'image')}. Give each answer its max_pixels, or its input_width and "
        )
        advice = suggest("input_height, or pass {}.", "dt_input_size")
        log.warn("assumed-input-size", message + advice, count)
    return np.where(area > most, shrunk, np.where(area < least, grown, rounded))


def _names_model(version: bytes, source: Source) -> bool:
    """Whether the records' `model` is of this version. If they name none, the user has to."""
    named = set(re.findall(rb'(?i)"model\w*"\s*:\s*"[^"]*?qwen[-_ ]?(2[._]?5|3)', source.sample))
    if len({name[:1] for name in named}) != 1:
        hints = Hint("dt_format", "qwen2.5-vl"), Hint("dt_format", "qwen3-vl")
        raise InputError(
            f"{source.name} holds answers with bbox_2d. Qwen2.5-VL gives those in pixels of its "
            "resized input, and Qwen3-VL on a grid of 1000; the text does not say which. "
            + suggest("Pass {} or {}.", *hints),
            "ambiguous-model",
        )
    return named.pop().startswith(version)


_JSON = Model("Qwen3-VL", partial(parse_items, key="bbox_2d"), rb"""["']bbox_2d\\?["']""")
_TOKENS = Model(
    "Qwen2-VL", parse_tokens, rb"\|box_start\||[^\d\s(),] ?\(\d+, ?\d+\), ?\(\d+, ?\d+\)"
)
VERSION_2 = answer_format(_TOKENS)
VERSION_2_5 = answer_format(
    _JSON._replace(title="Qwen2.5-VL", grid=None, resize=input_sizes),
    partial(_names_model, b"2"),
)
VERSION_3 = answer_format(_JSON, partial(_names_model, b"3"))
