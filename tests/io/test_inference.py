"""A layout that one input leaves open is inferred from the other, without reading files again."""

import os
import sys
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")

IMAGES = range(12)
_counters = []


def _count_open(event, arguments):
    if _counters and event == "open" and isinstance(arguments[0], str | os.PathLike):
        _counters[-1][os.path.abspath(arguments[0])] += 1


sys.addaudithook(_count_open)  # a hook cannot be removed, so it is idle without a counter


@contextmanager
def counting_opens():
    _counters.append(Counter())
    try:
        yield _counters[-1]
    finally:
        _counters.pop()


def boxes_of(image):
    """Two boxes (xywh) that lie so far inside the image that their corners may be centres."""
    random = np.random.default_rng(image)
    return np.hstack([random.integers(150, 400, (2, 2)), random.integers(40, 100, (2, 2))]).tolist()


def centred(box):
    return [box[0] + box[2] / 2, box[1] + box[3] / 2, *box[2:]]


def labels(folder, line_of):
    return {
        f"{folder}/im{n}.txt": "\n".join(" ".join(map(str, line_of(box))) for box in boxes_of(n))
        for n in IMAGES
    }


def table(name, header, line_of):
    lines = [f"im{n},cat,{line_of(box)}" for n in IMAGES for box in boxes_of(n)]
    return {name: "\n".join([f"image,class,{header}", *lines])}


TRUTH = table("gt.csv", "x,y,w,h", lambda box: ",".join(map(str, box)))


def test_a_table_is_opened_no_more_often_than_with_a_stated_layout(files):
    contents = TRUTH | table("dt.csv", "score,bbox", lambda box: f'0.9,"{centred(box)}"')
    files(contents)
    gt, dt = "gt.csv", "dt.csv"
    with counting_opens() as if_stated:
        deteval.evaluate(gt, dt, dt_box_format="cxcywh")
    with counting_opens() as if_inferred:
        result = deteval.evaluate(gt, dt)
    assert result.mmap == pytest.approx(1)  # the detections are the objects
    assert any('dt_box_format="cxcywh"' in note for note in result.notes)
    paths = [os.path.abspath(path) for path in contents]
    assert all(if_stated[path] for path in paths)
    assert [if_inferred[path] for path in paths] == [if_stated[path] for path in paths]


def test_label_files_are_opened_once_for_all_candidates(files):
    contents = TRUTH | labels("dt", lambda box: ["cat", 0.9, *centred(box)])
    files(contents)
    with counting_opens() as opens:
        result = deteval.evaluate("gt.csv", "dt", dt_format="text")
    assert result.mmap == pytest.approx(1)
    assert {opens[os.path.abspath(name)] for name in contents if name.startswith("dt")} == {1}


def test_the_note_names_a_layout_of_the_ground_truth(files):
    detections = table("dt.csv", "score,x,y,w,h", lambda box: ",".join(map(str, [0.9, *box])))
    files(labels("gt", lambda box: ["cat", *centred(box)]) | detections)
    result = deteval.evaluate("gt", "dt.csv")
    assert result.mmap == pytest.approx(1)
    assert any('gt_box_format="cxcywh"' in note for note in result.notes)


def test_two_open_layouts_that_fit_alike_are_refused(files):
    # Both as corners and both as centres, the boxes agree.
    files(labels("gt", lambda box: ["cat", *box]) | labels("dt", lambda box: ["cat", 0.9, *box]))
    with pytest.raises(deteval.InputError) as caught:
        deteval.evaluate("gt", "dt")
    assert caught.value.code == "assumed-layout"
