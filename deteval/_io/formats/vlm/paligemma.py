"""PaliGemma: four ``<locNNNN>`` tokens, with y before x on a grid of 1024, and then the label."""

from __future__ import annotations

import re
from typing import Any

from deteval._io.formats.vlm.format import answer_format
from deteval._io.formats.vlm.model import Model, Parsed, as_text

_RUN = re.compile(r"(?:<loc\d{4}>)++")
# A mask's tokens may follow the box. Decoding them needs the model's own weights.
_BOX = re.compile(r"(?<!\d>)" + r"<loc(\d{4})>" * 4 + r"(?:<seg\d{3}>)*+ *+([^;<\r\n]++)")
_CUT_OFF = re.compile(r"<(?:loc|seg)\d*+>?\s*+\Z|<[a-z]{0,2}\Z")


def parse(answer: Any) -> Parsed:
    text = as_text(answer)
    parts = _BOX.split(text)
    labels = parts[5::6]
    del parts[5::6], parts[::5]
    is_cut_off, n_dropped = _CUT_OFF.search(text, max(len(text) - 20, 0)) is not None, 0
    if text.count("<loc") != len(parts):
        n_dropped = max(len(_RUN.findall(text)) - len(labels) - is_cut_off, 0)
    # With nothing to report, it only repeats the prompt.
    is_understood = "<loc" in text or not re.sub(r"<\w+>|(detect|segment) .*", "", text).strip()
    return Parsed(parts, labels, (), n_dropped, is_cut_off, is_understood)


MODEL = Model("PaliGemma", parse, rb"loc\d{4}(>|\\u003e)", 1024, "yxyx")
FORMAT = answer_format(MODEL)
