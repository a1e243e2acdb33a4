"""Inputs as the engine gets them, for tests of reading and joining alone."""

import json
import os
from collections import namedtuple

import pytest
from PIL import Image

from deteval._io.files.identify import read_pair
from deteval._io.join import align
from deteval._io.options import ReadOptions

NEEDS_POSIX = pytest.mark.skipif(os.name == "nt", reason="needs forks, named pipes or links")
Loaded = namedtuple("Loaded", "truth detections notes findings")


def load(gt, dt, **options):
    options = ReadOptions.parse(options)
    truth, detections, log = align(*read_pair(gt, dt, "bbox", options), options)
    return Loaded(truth, detections, *log)


def write_files(folder, files):
    """Text, bytes or JSON by relative path. A pair of numbers stands for a picture of that size."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith((".png", ".jpg")):
            Image.new("L", tuple(content)).save(path)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")


def codes(result):
    return [finding.code for finding in result.warnings]
