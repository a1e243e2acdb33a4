"""Gemini: a JSON list of `box_2d`, with y before x, on a grid of 1000."""

from __future__ import annotations

from functools import partial

from deteval._io.formats.vlm.format import answer_format
from deteval._io.formats.vlm.json_items import parse_items
from deteval._io.formats.vlm.model import Model

MODEL = Model(
    "Gemini", partial(parse_items, key="box_2d"), rb"""["']box_2d\\?["']""", box_format="yxyx"
)
FORMAT = answer_format(MODEL)
