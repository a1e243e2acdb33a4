"""Each benchmark gives the numbers of its own evaluator, and fits the rest of the package."""

import json
import math
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from support import benchmark_scenes

import deteval
from deteval._data import Images
from deteval._detection.benchmarks import METRIC_SETS
from deteval._detection.matching.matcher import match_joined
from deteval._detection.scores import summarise
from deteval._utils.choices import BenchmarkName, MeansName
from deteval.protocols._published import BENCHMARKS

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
ONE_OF_EACH = [
    "kitti_three_classes", "nuscenes_synthetic", "crowdhuman_synthetic", "citypersons_synthetic",
    "wider_synthetic", "visdrone_synthetic",
]  # fmt: skip
OTHERS = [
    "kitti_car", "kitti_synthetic", "kitti_synthetic_2d_only", "nuscenes_synthetic_edges",
    "citypersons_synthetic_few_images",
]  # fmt: skip
each_benchmark = pytest.mark.parametrize("name", ONE_OF_EACH)


def close(expected):
    return pytest.approx(expected, rel=0, abs=1e-9)


def test_the_typed_choices_are_those_of_the_registries():
    assert list(METRIC_SETS) == [*get_args(MeansName), *get_args(BenchmarkName)]
    assert list(BENCHMARKS) == list(get_args(BenchmarkName))


@pytest.mark.parametrize("name", ONE_OF_EACH + OTHERS)
def test_public_samples(public, name):
    inputs, expected = public(name)
    result = deteval.evaluate(*inputs, strict=True)
    assert result.metrics == close(expected["metrics"])
    if name.startswith("nuscenes"):
        assert result.details == close(expected["details"])
    if name.startswith("crowdhuman"):
        assert [list(result.details.values())] == list(map(close, expected["details"].values()))


@pytest.mark.parametrize("seed", benchmark_scenes.SEEDS)
@pytest.mark.parametrize("protocol", ["nuscenes", "crowdpose"])
def test_recorded_scenes(fixtures, tmp_path, protocol, seed):
    expected = json.loads((fixtures / "oracles" / f"{protocol}.json").read_text())["scenes"][seed]
    result = deteval.evaluate(
        *getattr(benchmark_scenes, f"write_{protocol}")(tmp_path, seed), protocol
    )
    assert (result.metrics, result.details) == (
        close(expected["metrics"]),
        close(expected["details"]),
    )
    assert result.scorer.resampled(result.scorer.once) == close(result.headline.value)


def repeated(rows, images, copies):
    """The rows of each image once for each of its copies, on `images`, in which those adjoin."""
    chosen = np.repeat(np.arange(len(rows)), copies[rows.image])
    copy = np.concatenate([np.arange(count) for count in copies[rows.image]])
    first = np.cumsum(copies) - copies
    return replace(rows.take(chosen), images=images, image=first[rows.image[chosen]] + copy)


@each_benchmark
def test_a_resample_scores_as_a_set_with_repeated_images(public, name):
    table = deteval.evaluate(*public(name)[0]).matches
    rng, n_images = np.random.default_rng(0), len(table.truth.images)
    copies = rng.integers(0, 3, n_images).astype(np.int32)
    # Distinct scores leave no tie but that of a row's own copies. The extremes stay where they are.
    score = table.detections.score + rng.uniform(0, 1e-7, len(table.detections))
    copies[table.detections.image[[score.argmin(), score.argmax()]]] = 1
    detections = replace(table.detections, score=score)
    fields = tuple(table.truth.images.fields[at] for at in np.repeat(np.arange(n_images), copies))
    images = Images(tuple(range(len(fields))), fields)
    whole, drawn = (
        summarise(match_joined(*rows, table.protocol))
        for rows in (
            (table.truth, detections),
            [repeated(r, images, copies) for r in (table.truth, detections)],
        )
    )
    assert whole.scorer.resampled(copies) == close(drawn.headline.value) != whole.headline.value


@each_benchmark
def test_a_saved_result_keeps_its_numbers(public, name, tmp_path):
    result = deteval.evaluate(*public(name)[0])
    result.save(tmp_path / "run.deteval")
    assert deteval.load(tmp_path / "run.deteval").to_dict() == result.to_dict()


@pytest.mark.slow
@each_benchmark
def test_compare_follows_the_headline(public, name):
    (gt, dt, protocol), _ = public(name)
    found = deteval.read(dt, iou_type=BENCHMARKS[protocol].iou_type, scored=True)
    good, bad = (
        deteval.evaluate(gt, rows, protocol)
        for rows in (found, found.take(np.arange(0, len(found), 2)))
    )
    resampling = {"resamples": 40, "group_by": "none"}  # nuScenes' sample has too few scenes
    comparison = deteval.compare(good, bad, **resampling, max_drop=0.01)
    assert comparison.conclusion.startswith(f"B is worse than A: {good.headline.name} changes by")
    assert (comparison.headline.delta > 0) == good.headline.lower_is_better
    assert (comparison.gate, comparison.delta) == ("fail", bad.headline.value - good.headline.value)
    assert deteval.compare(bad, good, **resampling, max_drop=0.01).gate == "pass"
    low, high = deteval.intervals(good, **resampling).headline
    assert low < good.headline.value < high


@pytest.mark.slow
@each_benchmark
def test_every_command_runs_or_says_that_it_does_not_apply(public, cli, name, tmp_path):
    (*paths, protocol), expected = public(name)
    words = (*paths, "--protocol", protocol)
    shown = cli("eval", *words, "--per-class", "--resamples", 100).out
    headline = cli("eval", *words, "--json", "-").json["headline"]
    assert headline["value"] == close(expected["metrics"][headline["name"]])
    assert all(f"{value:.4f}" in shown for value in expected["metrics"].values())
    opening = f"{headline['name']} is {headline['value']:.3f}"
    assert cli("diagnose", *words).out.startswith(opening)
    assert cli("report", *words, "-o", tmp_path / "r.html").out.startswith(opening)
    assert cli("thresholds", *words).status == 0
    for run in (cli("explain", *words), cli("eval", *words, "--verify")):
        assert (run.status, "does not apply" in run.err) == (2, True)
    plain = cli("eval", *paths)
    assert f"--protocol {protocol}" in plain.out + plain.err


@each_benchmark
def test_no_detections_and_swapped_sides(public, name):
    (gt, dt, protocol), _ = public(name)
    nothing = deteval.read(dt, iou_type=BENCHMARKS[protocol].iou_type, scored=True).take([])
    headline = deteval.evaluate(gt, nothing, protocol).headline
    assert math.isnan(headline.value) or headline.value == headline.lower_is_better
    with pytest.raises(deteval.InputError):
        deteval.evaluate(dt, gt, protocol)


@pytest.mark.parametrize("protocol", ["kitti", "citypersons", "widerface", "nuscenes", "crowdpose"])
def test_files_of_another_benchmark_get_one_message(cli, demo, protocol):
    run = cli("eval", *demo, "--protocol", protocol)
    assert (run.status, run.err.count("\n")) == (2, 1)
