"""Open Images' CSV files: a table of normalised boxes, in which `IsGroupOf` marks a group."""

from __future__ import annotations

from functools import partial

from deteval.data import Conventions
from deteval.formats import csv
from deteval.formats.base import Format

FORMAT = Format(
    partial(csv.read, title="Open Images CSV"),
    lambda source, options: {"imageid", "labelname"} <= source.load(csv.header_keys),
    Conventions(class_key="any", crowds_are_groups=True, protocol="openimages"),
    also_means=("csv",),
)
