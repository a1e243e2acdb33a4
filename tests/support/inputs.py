"""Inputs as the engine gets them, for tests of reading and joining alone."""

from collections import namedtuple

from deteval.align import align
from deteval.formats.detect import read_pair

Loaded = namedtuple("Loaded", "truth detections notes findings")


def load(gt, dt, **options):
    truth, detections, log = align(*read_pair(gt, dt, "bbox", options), options)
    return Loaded(truth, detections, *log)
