"""Makes a format of a model's syntax. The reader is imported only if the syntax is found."""

from __future__ import annotations

import re
from collections.abc import Callable

from deteval._data import Annotations, Conventions
from deteval._io.format import Format, Source
from deteval._io.formats.vlm.model import Model
from deteval._io.options import SourceOptions


def answer_format(model: Model, is_meant: Callable[[Source], bool] = lambda source: True) -> Format:
    """`is_meant` tells apart models whose answers look alike."""

    def read(source: Source, options: SourceOptions) -> Annotations:
        from deteval._io.formats.vlm.reader import read_answers

        return read_answers(source, options, model)

    def sniff(source: Source, options: SourceOptions) -> bool:
        return re.search(model.marks, source.sample) is not None and is_meant(source)

    conventions = Conventions("id", free_text_labels=True)
    return Format(read, sniff, conventions, has_detections=lambda source: True)
