"""Open Images' CSV files: a table of normalised boxes, in which `IsGroupOf` marks a group."""

from __future__ import annotations

from functools import partial

from deteval._data import Conventions
from deteval._io.format import Format
from deteval._io.formats import csv

FORMAT = Format(
    partial(csv.read, title="Open Images CSV"),
    lambda source, options: {"imageid", "labelname"} <= source.load(csv.header_keys),
    Conventions(class_key="any", crowds_are_groups=True, protocol="openimages"),
    also_means=("csv",),
    summary="Open Images CSV",
)
