"""Runs of which a part is lost or misread are refused, and odd but sound ones are not."""

from dataclasses import replace

import numpy as np
import pytest
from support.mistakes import MISTAKES, SEED, generated, through_files, write_files

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def partly(mistake, is_spoilt):
    def plant(given):
        boxes = MISTAKES[mistake][0](given).dt_boxes
        chosen = is_spoilt(given.dt_image)[:, None]
        return replace(given, dt_boxes=np.where(chosen, boxes, given.dt_boxes))

    return plant


BROKEN = {
    "a third normalised": (partly("fractions", lambda image: image % 3 == 0), "mixed-coordinates"),
    "two normalised": (partly("fractions", lambda image: image < 2), "mixed-coordinates"),
    "most normalised": (partly("fractions", lambda image: image > 8), "mixed-coordinates"),
    "half as corners": (partly("corners", lambda image: image >= 40), "mixed-coordinates"),
    "half as centres": (partly("centres", lambda image: image % 2 == 0), "mixed-coordinates"),
    "half in percent": (partly("percent", lambda image: image < 40), "mixed-coordinates"),
    "a lost shard": (lambda s: s.keep(s.dt_image // 10 != 3), "few-images"),
    "one rank of four": (lambda s: s.keep(s.dt_image % 4 != 1), "few-images"),
    "two ranks of eight": (lambda s: s.keep(s.dt_image % 8 > 1), "few-images"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_partly_broken_run_gets_no_score_and_is_no_baseline(cli, tmp_path, name):
    plant, code = BROKEN[name]
    given = generated(SEED, images=80)
    gt, dt = write_files(given, tmp_path)
    sound = dt.rename(tmp_path / "sound.json")
    write_files(plant(given), tmp_path)
    for words in (["eval", gt, dt], ["compare", gt, dt, sound, "--max-drop", 0.01]):
        run = cli(*words)
        assert (run.status, run.out) == (2, "")
        assert run.err.endswith(f"--accept {code}\n")


@pytest.mark.parametrize("seed", range(SEED, SEED + 25))
def test_a_model_that_ignores_the_image_gets_its_score(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def central(count):
        x, y, width, height = ((0.5 + 0.08 * rng.normal(size=(count, 4))) * [640, 480, 640, 480]).T
        return np.c_[x - width / 2, y - height / 2, width, height]

    given = generated(seed, True, images=20, objects=2, classes=2)
    queries = central(30)
    # The worst case: the nearer a query is to the usual object, the lower its score.
    scores = np.abs(queries - [160, 120, 320, 240]).sum(axis=1) / 1000
    untrained = replace(
        given,
        boxes=central(len(given.boxes)),
        dt_image=np.arange(20).repeat(30),
        dt_label=np.tile(rng.integers(1, 3, 30), 20),
        dt_boxes=np.tile(queries, (20, 1)) + rng.normal(size=(600, 4)),
        score=np.tile(scores, 20) + 1e-4 * rng.random(600),
    )
    assert not through_files(untrained, tmp_path).is_withheld


@pytest.mark.parametrize("lowest", [0, 0.8])
def test_exact_boxes_with_varied_scores_are_no_copied_labels(tmp_path, lowest):
    given = generated(SEED)
    scores = np.random.default_rng(SEED).uniform(lowest, 1, len(given.label))
    both = given.add(dt_image=given.image, dt_label=given.label, dt_boxes=given.boxes, score=scores)
    assert not deteval.evaluate(*write_files(both, tmp_path)).warnings


def test_a_model_that_calls_everything_a_class_without_objects(tmp_path):
    given = generated(0, images=3, objects=3, classes=3, recall=1)
    labels = np.where(np.arange(len(given.label)) % 3, 2, 3)
    given = replace(given, label=labels, dt_label=np.ones_like(given.dt_label))
    assert not through_files(given, tmp_path).is_withheld
