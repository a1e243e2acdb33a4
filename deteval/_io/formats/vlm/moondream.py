"""Moondream: `objects` with normalised corners. Their label is in the answer's record."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from typing import Any

from deteval._io.formats.vlm.format import answer_format
from deteval._io.formats.vlm.model import Model, Parsed

_CORNERS = ("x_min", "y_min", "x_max", "y_max")


def parse(answer: Any) -> Parsed:
    with suppress(LookupError, TypeError, ValueError, OverflowError, RecursionError):
        objects = (json.loads(answer) if type(answer) is str else answer)["objects"]
        numbers = [float(box[corner]) for box in objects for corner in _CORNERS]
        if math.isfinite(sum(numbers)):
            return Parsed(numbers, [""] * len(objects))
    return Parsed(is_understood=False)


_MARKS = rb'objects\\?"\s*:\s*\[\s*\{(\s*\\?"[xy]_m(in|ax)\\?"\s*:\s*[01]\b[-.\de]*\s*+,?){4}\s*\}'
FORMAT = answer_format(Model("Moondream", parse, _MARKS, 1))
