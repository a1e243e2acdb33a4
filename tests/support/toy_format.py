"""A whole format in one module: a line ``TOY``, then ``image|class|x1|y1|x2|y2[|score]``."""

from pathlib import Path

import numpy as np

from deteval._data import Categorical, Metadata, Origin
from deteval._data.shapes.boxes import convert_boxes
from deteval._io.format import Format, Writer


def sniff(source, options):
    return source.head.startswith(b"TOY")


def read(source, options):
    lines = Path(source.path).read_text().splitlines()[1:]
    cells = np.array([line.split("|") for line in lines])
    images, classes = (np.unique(cells[:, at], return_inverse=True) for at in (0, 1))
    return options.kind.build(
        Origin(source.name),
        Categorical(images[0].tolist(), images[1]),
        Categorical(classes[0].tolist(), classes[1]),
        cells[:, 2:6].astype(float),
        "xyxy",
        Metadata("toy text"),
        score=cells[:, 6].astype(float) if cells.shape[1] > 6 else None,
    )


def write(rows, path, truth):
    names = np.take(rows.images.names, rows.image), np.take(rows.classes.names, rows.label)
    scores = [rows.score] if hasattr(rows, "score") else []
    cells = np.column_stack([*names, convert_boxes(rows.boxes, "xywh", "xyxy"), *scores])
    Path(path).write_text("\n".join(["TOY", *map("|".join, cells)]))


FORMAT = Format(read, sniff, writer=Writer(write, holds=(), extension="toy", coordinates="pixels"))
