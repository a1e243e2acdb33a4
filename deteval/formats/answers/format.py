"""Makes a format of a model's syntax. The reader is imported only if the syntax is found."""

from __future__ import annotations

import re
from collections.abc import Callable

from deteval.data import Annotations, Conventions
from deteval.formats.answers.model import Model
from deteval.formats.base import Format, Source
from deteval.formats.options import SourceOptions


def answer_format(model: Model, is_meant: Callable[[Source], bool] = lambda source: True) -> Format:
    """`is_meant` tells apart models whose answers look alike."""

    def read(source: Source, options: SourceOptions) -> Annotations:
        from deteval.formats.answers.reader import read_answers

        return read_answers(source, options, model)

    def sniff(source: Source, options: SourceOptions) -> bool:
        return re.search(model.marks, source.sample) is not None and is_meant(source)

    conventions = Conventions("id", free_text_labels=True)
    return Format(read, sniff, conventions, has_detections=lambda source: True)
