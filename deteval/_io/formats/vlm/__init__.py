"""The answers of vision-language models. Each model is a format, with a syntax and a scale."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from deteval._data import Annotations, Conventions
from deteval._io.format import Format, Source
from deteval._io.formats.vlm import syntax
from deteval._io.formats.vlm.syntax import Dialect
from deteval._io.options import SourceOptions
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import Hint, InputError, Log, suggest
from deteval._utils.text import pluralize

_STEP = 28  # Qwen2.5-VL's input has sides that are multiples of this
_LEAST_PIXELS, _MOST_PIXELS = 3136, 12_845_056  # as the models' own settings have them
_MOST_IN_TRANSFORMERS = 1_003_520


def _format_of(model: Dialect, is_named: Callable[[Source], bool] = lambda source: True) -> Format:
    """Make a model's format. `is_named` tells apart models whose answers look alike."""

    def read(source: Source, options: SourceOptions) -> Annotations:
        from deteval._io.formats.vlm.reader import read_answers

        return read_answers(source, options, model)

    def sniff(source: Source, options: SourceOptions) -> bool:
        return re.search(model.marks, source.sample) is not None and is_named(source)

    conventions = Conventions("id", free_text_labels=True)
    summary = f"{model.title}'s answers"
    return Format(read, sniff, conventions, has_detections=lambda source: True, summary=summary)


def input_sizes(
    sizes: FloatArray, log: Log, min_pixels: float | None = None, max_pixels: float | None = None
) -> FloatArray:
    """Compute the width and height to which Qwen2.5-VL's processor resizes each image."""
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
    """Tell whether the records' `model` is of this version. Refuse records that name none."""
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


_QWEN2_MARKS = rb"\|box_start\||[^\d\s(),] ?\(\d+, ?\d+\), ?\(\d+, ?\d+\)"
_FLORENCE_MARKS = (
    rb"loc_\d+(>|\\u003e)|"
    rb"""<(OD|\w+_(DETECTION|GROUNDING|CAPTION|PROPOSAL|SEGMENTATION))>\\?["']\s*:"""
)
_MOONDREAM_MARKS = (
    rb'objects\\?"\s*:\s*\[\s*\{(\s*\\?"[xy]_m(in|ax)\\?"\s*:\s*[01]\b[-.\de]*\s*+,?){4}\s*\}'
)
_QWEN3 = Dialect("Qwen3-VL", partial(syntax.parse_items, key="bbox_2d"), rb"""["']bbox_2d\\?["']""")
_QWEN2_5 = _QWEN3._replace(title="Qwen2.5-VL", grid=None, resize=input_sizes)
_parse_gemini = partial(syntax.parse_items, key="box_2d")

QWEN2 = _format_of(Dialect("Qwen2-VL", syntax.parse_qwen2, _QWEN2_MARKS))
QWEN2_5 = _format_of(_QWEN2_5, partial(_names_model, b"2"))
QWEN3 = _format_of(_QWEN3, partial(_names_model, b"3"))
GEMINI = _format_of(Dialect("Gemini", _parse_gemini, rb"""["']box_2d\\?["']""", box_format="yxyx"))
PALIGEMMA = _format_of(
    Dialect("PaliGemma", syntax.parse_paligemma, rb"loc\d{4}(>|\\u003e)", 1024, "yxyx")
)
# Each of Florence's tokens stands for the centre of its cell.
FLORENCE = _format_of(Dialect("Florence-2", syntax.parse_florence, _FLORENCE_MARKS, offset=0.5))
DEEPSEEK = _format_of(
    Dialect("DeepSeek-VL2", syntax.parse_deepseek, rb"\|/ref\|.{1,13}\|det\|", 999)
)
MOONDREAM = _format_of(Dialect("Moondream", syntax.parse_moondream, _MOONDREAM_MARKS, 1))
