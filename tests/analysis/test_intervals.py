from typing import get_args

import numpy as np
import pytest
from support.awkward import evaluate_awkward
from support.detectors import simulate
from support.scenes import random_scene, with_keypoints, with_masks

import deteval
from deteval._analysis.intervals import Resampler, Resampling, scored_classes
from deteval._detection.matching.matcher import match_joined
from deteval._detection.scores import summarise
from deteval._utils.choices import Interpolation
from deteval.protocols import COCO, PROTOCOLS

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")

RULES = {name: each.derive(iou_type="bbox") for name, each in PROTOCOLS.items()}
RULES |= {rule: COCO.derive(interpolation=rule) for rule in get_args(Interpolation)}
RULES |= {
    "half a group": PROTOCOLS["openimages"].derive(group_weight=0.5),
    "one class": COCO.derive(class_agnostic=True),
    "two words": COCO.derive(iou_thresholds=np.arange(10, 90, 2) / 100),
    "low cap": COCO.derive(max_dets=2),
    "small only": COCO.derive(area_ranges=[("small", 0, 1024)]),
    "masks": COCO.derive(iou_type="segm"),
    "keypoints": COCO.derive(iou_type="keypoints"),
}


def really_resampled(truth, detections, ids, copies):
    """New files, in which the copies of an image have neighbouring ids."""
    times = dict(zip(ids, copies.tolist(), strict=True))

    def repeated(records, key):
        return [
            each | {key: each[key] * 100 + copy}
            for each in records
            for copy in range(times[each[key]])
        ]

    objects = [
        each | {"id": n} for n, each in enumerate(repeated(truth["annotations"], "image_id"), 1)
    ]
    resampled = truth | {"images": repeated(truth["images"], "id"), "annotations": objects}
    return resampled, repeated(detections, "image_id")


@pytest.mark.parametrize("name", RULES)
@pytest.mark.slow
def test_equals_really_resampling_and_scoring_again(name, monkeypatch):
    monkeypatch.setattr("deteval._analysis.intervals.MIN_IMAGES_OF_CLASS", 0)  # so all are drawn
    protocol, vanished = RULES[name], 0
    for seed in range(4):
        scene = random_scene(seed, images=8, classes=8 if seed % 2 else 2)
        shaped = {"masks": with_masks, "keypoints": with_keypoints}.get(name)
        truth, detections = shaped(scene, seed) if shaped else scene
        if seed == 2:  # nothing but ties
            detections = [each | {"score": 0.5} for each in detections]
        result = evaluate_awkward(truth, detections, protocol)
        images, classes = result.matches.truth.images, scored_classes(result)
        model = Resampler(result, images, classes)
        for resample in range(4):
            copies = Resampling(seed=seed).copies(resample, len(images))
            again = evaluate_awkward(
                *really_resampled(truth, detections, images.ids, copies), protocol
            )
            by_class = again.ap[again.classes.positions(classes)].mean(axis=1)
            expected = [again.mmap, again.mmap, again.map_at(0.5), *by_class]
            np.testing.assert_allclose(model.statistics(copies), expected, rtol=0, atol=1e-12)
            vanished += np.isnan(by_class).sum()
    assert vanished or name == "one class"


def test_copies_of_an_image_repeat_its_tied_detections_in_turn():
    # A true positive, then a false positive of equal score. Drawn twice: TP, FP, TP, FP, with
    # precisions 1 and 2/3 at the TPs. Weighting each detection would give TP, TP, FP, FP, and AP 1.
    truth = deteval.GroundTruth.from_arrays([1], [1], [[0, 0, 10, 10]])
    boxes = [[0, 0, 10, 10], [50, 50, 60, 60]]
    result = deteval.evaluate(
        truth, deteval.Detections.from_arrays([1, 1], [1, 1], boxes, [0.5, 0.5]), "voc12"
    )
    model = Resampler(result, truth.images, [1])
    assert model.mmap(np.array([2], np.int32)) == pytest.approx((1 + 2 / 3) / 2)


def test_intervals_depend_on_the_seed_and_not_on_the_threads(demo):
    result = deteval.evaluate(*demo)
    one, three = (deteval.intervals(result, resamples=100, threads=n).to_dict() for n in (1, 3))
    assert one == three
    assert deteval.intervals(result, resamples=100, seed=1).to_dict()["mmAP"] != one["mmAP"]
    low, high = deteval.intervals(result, resamples=100, confidence=0.5).mmap
    assert one["mmAP"][0] < low < result.mmap < high < one["mmAP"][1]


def test_an_interval_is_widened_on_one_side_by_the_bias():
    draws = np.arange(1.0, 200)  # the 5th and 195th of 199 are the ends; the median is 100
    assert Resampling().interval(100, draws) == pytest.approx((5, 195))
    assert Resampling().interval(90, draws) == pytest.approx((-5, 195))
    assert Resampling().interval(110, np.append(draws, [np.nan])) == pytest.approx((5, 205))


@pytest.mark.slow
def test_95_percent_intervals_cover_about_95_percent():
    protocol = COCO.derive(area_ranges={}, iou_thresholds=[0.5, 0.75])

    def models(seed):
        a, rng = simulate(seed, images=60, classes=4), np.random.default_rng([seed, 1])
        b = a.but(
            score=a.score + rng.normal(0, 0.1, a.score.shape),
            dt_boxes=a.dt_boxes * rng.normal(1, 0.01, a.dt_boxes.shape),
        ).keep(rng.random(len(a.score)) < 0.9)
        return [summarise(match_joined(*each.sides(), protocol)) for each in (a, b)]

    # The true values are means over test sets of this size, taken from sets that are not resampled.
    score, other = np.mean([[each.mmap for each in models(1000 + n)] for n in range(400)], axis=0)
    covered = []
    for seed in range(150):
        a, b = models(seed)
        own = deteval.intervals(a, resamples=100, seed=seed, threads=1).mmap
        paired = deteval.compare(a, b, resamples=100, seed=seed, threads=1).interval
        covered.append([own.low <= score <= own.high, paired.low <= other - score <= paired.high])
    # Of 150 trials at 95%, the share has a standard deviation of 1.8%.
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.04)


@pytest.mark.slow
def test_eval_gives_intervals(cli, demo):
    expected = deteval.intervals(deteval.evaluate(*demo), resamples=200, seed=3)
    flags = ("--resamples", 200, "--seed", 3)
    written = cli("eval", *demo, *flags, "--json", "-").json
    whole = written | written["intervals"]  # the header and the notes are written only once
    assert {key: whole[key] for key in expected.to_dict()} == expected.to_dict()
    text = cli("eval", *demo, *flags, "--per-class").out
    assert "{:.4f} to {:.4f}".format(*expected.mmap) in text
    assert "AP of person" in text
    assert "95% intervals, from 1,000 resamples" in cli("eval", *demo, "--interval").out
    assert "intervals" not in cli("eval", *demo, "--json", "-").json
