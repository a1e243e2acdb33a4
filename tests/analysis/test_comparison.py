import json
import math

import numpy as np
import pytest
from support.scenes import write_scene

import deteval
from deteval import Detections, GroundTruth, InputError

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
BOX = [0, 0, 10, 10]


@pytest.fixture(scope="module")
def files(demo):
    return (*demo, demo[1].with_name("dt_b.json"))


def finder(truth, images, labels=None, score=0.9, **options):
    """A model that finds the box on each of the images."""
    count = len(images)
    found = Detections.from_arrays(images, labels or [1] * count, [BOX] * count, [score] * count)
    return deteval.evaluate(truth, found, "voc12", accept="few-images", **options)


def one_box_each(images):
    return GroundTruth.from_arrays(list(images), [1] * len(images), [BOX] * len(images))


def test_a_worked_example():
    # Without false positives AP is recall: 20 of 40, then 30 of 40.
    truth = one_box_each(range(40))
    result = deteval.compare(finder(truth, range(20)), finder(truth, range(2, 32), score=0.7))
    assert (result.mmap.a, result.mmap.b, result.delta) == (0.5, 0.75, 0.25)
    # A mean of 40 values, of which 12 are 1 and 2 are -1: its standard error is 0.085.
    assert result.interval == pytest.approx((0.25 - 0.166, 0.25 + 0.166), abs=0.03)
    assert (result.verdict, result.gate) == ("better", None)
    assert [each["image_id"] for each in result.newly_found.to_list()] == list(range(20, 32))
    assert [(each["image_id"], each["score"]) for each in result.newly_lost.to_list()] == [
        (0, 0.9),
        (1, 0.9),
    ]
    assert [(each.newly_found, each.newly_lost) for each in result.classes] == [(12, 2)]
    strict = deteval.compare(result.a, result.b, score=0.9)
    assert (len(strict.newly_found), len(strict.newly_lost)) == (0, 20)


def test_swapping_the_models_mirrors_the_result(files):
    a, b = (deteval.evaluate(files[0], each) for each in files[1:])
    forth, back = deteval.compare(a, b, resamples=100), deteval.compare(b, a, resamples=100)
    assert forth.delta == b.mmap - a.mmap == -back.delta
    assert back.interval == pytest.approx((-forth.interval.high, -forth.interval.low))
    assert (forth.verdict, back.verdict) == ("better", "worse")
    assert forth.newly_found.to_list() == back.newly_lost.to_list()
    same = deteval.compare(a, a, resamples=100, max_drop=0)
    assert (same.interval, same.verdict, same.gate) == ((0, 0), "equal", "pass")


@pytest.mark.slow
def test_tables_that_differ_are_paired_by_id():
    ids, labels = list(range(10, 50)), [5, 7] * 20
    found = [([1, *ids[:25]], [5, *labels[:25]]), ([99, 10, *ids[5:]], [7, 2, *labels[5:]])]
    listed = GroundTruth.from_arrays(ids, labels, [BOX] * 40, images=[1, *ids, 99])
    expected = deteval.compare(*(finder(listed, *each) for each in found)).to_dict()
    bare = GroundTruth.from_arrays(ids, labels, [BOX] * 40)
    shuffled = bare.take(np.random.default_rng(0).permutation(40))
    a, b = finder(bare, *found[0]), finder(shuffled, *found[1])
    assert a.matches.truth.images.ids != b.matches.truth.images.ids
    assert a.classes.ids != b.classes.ids
    remarks = {"warnings": [], "notes": []}
    assert deteval.compare(a, b).to_dict() | remarks == expected | remarks


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_ground_truth_that_went_through_single_precision_is_the_same(order):
    boxes = np.random.default_rng(0).uniform([0, 0, 300, 300], [290, 290, 600, 600], (40, 4))
    images, labels = np.arange(40) // 2, np.ones(40, int)
    found = Detections.from_arrays(images[::2], labels[::2], boxes[::2], [0.9] * 20)

    def scored(boxes):
        return deteval.evaluate(GroundTruth.from_arrays(images[order], labels, boxes[order]), found)

    exact = deteval.evaluate(GroundTruth.from_arrays(images, labels, boxes), found)
    result = deteval.compare(exact, scored(boxes.astype(np.float32)), resamples=100)
    assert (result.delta, len(result.newly_found), len(result.newly_lost)) == (0, 0, 0)
    with pytest.raises(InputError, match="different ground truth"):
        deteval.compare(exact, scored(boxes + 0.01))


def test_results_that_cannot_be_compared_are_refused():
    a = finder(one_box_each(range(5)), [1])
    for other, cause in [
        (finder(one_box_each(range(6)), [1]), "different ground truth"),
        (finder(one_box_each(range(1, 6)), [1]), "different ground truth"),
        (finder(one_box_each(range(5)), [1], iou=0.7), "iou_thresholds"),
        ("dt.json", "deteval.evaluate"),
    ]:
        with pytest.raises(InputError, match=cause):
            deteval.compare(a, other)


@pytest.mark.slow
def test_too_little_data_gives_no_interval():
    truth = one_box_each([1])
    with pytest.warns(deteval.InputWarning, match="few-images-to-resample"):
        result = deteval.compare(finder(truth, [1]), finder(truth, [1]), max_drop=0.1)
    assert (result.delta, result.gate) == (0, "inconclusive")
    assert result.to_dict()["interval"] == [None, None]
    truth = GroundTruth.from_arrays(range(19), [1] * 10 + [2] * 9, [BOX] * 19)
    enough, rare = deteval.compare(finder(truth, []), finder(truth, [1])).classes
    assert not math.isnan(enough.ap.interval.low)
    assert math.isnan(rare.ap.interval.low)


def test_the_gate_and_its_edges(cli, files):
    gt, worse, better = files
    run = ("compare", gt, better, worse, "--resamples", 100)
    plain = cli(*run, "--json", "-")
    low, high = plain.json["interval"]
    assert (plain.status, plain.json["verdict"], plain.json["schema"]) == (0, "worse", 1)
    for drop, status, word in [
        (-low, 0, "passed"),
        (-low - 1e-9, 3, "inconclusive"),
        (-high, 3, "inconclusive"),
        (-high - 1e-9, 1, "failed"),
    ]:
        gated = cli(*run, "--max-drop", repr(drop))
        assert gated.status == status
        assert f"Gate {word}" in gated.out


@pytest.mark.parametrize(
    "flags",
    ["--max-drop 1", "--max-drop -0.1", "--max-drop nan", "--resamples 0", "--resamples 999999999",
     "--seed -1", "--confidence 95", "--score nan", "--json - --markdown"],
)  # fmt: skip
def test_bad_flags_get_one_message(cli, files, flags):
    run = cli("compare", *files, *flags.split())
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)


def test_markdown_keeps_names_as_text_and_no_input_is_overwritten(cli, files, tmp_path):
    truth = json.loads(files[0].read_text())
    truth["categories"][0]["name"] = "a|b `c` <b>@all\n# d"
    gt, dt = write_scene(tmp_path, truth, [])
    run = cli("compare", gt, dt, files[2], "--iou", 0.75, "--resamples", 100, "--markdown")
    assert run.out.startswith("**B is better than A")
    assert r"| `` a\|b `c` <b>@all\n# d `` |" in run.out
    assert "at IoU 0.75" in run.out
    assert "mAP@0.5" not in run.out
    assert cli("compare", gt, dt, files[2], "--markdown", dt).status == 2
    assert dt.read_text() == "[]"
