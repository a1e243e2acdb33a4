"""`compare` and `check` on trackers.

In fixtures/clips, seven clips have two people each. The old tracker switches an id once in every
clip and twice in three of them, which is 10 times. The new one switches once in all.
"""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

import deteval
from deteval import InputError, InputWarning
from deteval.tracking import evaluate

CLIPS = Path(__file__).parents[2] / "fixtures" / "clips"
GT, OLD, NEW = (CLIPS / f"{name}.csv" for name in ("gt", "old", "new"))
HEADER = "sequence,frame,track_id,class,x,y,width,height\n"


@pytest.fixture(scope="module")
def pair():
    return evaluate(GT, OLD), evaluate(GT, NEW)


def rewritten(folder, change):
    """Copy the clips, with each row replaced by the rows that `change` gives for it."""
    for path in (GT, OLD, NEW):
        header, *rows = path.read_text().splitlines(keepends=True)
        (folder / path.name).write_text(header + "".join(change(row, path) for row in rows))
    return [folder / path.name for path in (GT, OLD, NEW)]


def test_the_interval_of_switches_is_about_students(pair):
    switches = deteval.compare(*pair, resamples=5000).metrics["IDSW"]
    assert (switches.a, switches.b, switches.verdict) == (10, 1, "better")
    by_clip = [-1, -2, -1, -1, -1, -2, -1]
    low, high = 7 * np.array(stats.ttest_1samp(by_clip, 0).confidence_interval())
    assert switches.interval == pytest.approx((low, high), abs=1.5)


def test_the_gate_gives_the_exit_status_and_its_comment_can_be_replaced(cli, tmp_path):
    comment = tmp_path / "comment.md"
    flags = "--max-drop", 0.01, "--markdown", comment, "--json", "-"
    passed = cli("compare", GT, OLD, NEW, "--track", *flags)
    assert (passed.status, passed.json["verdict"], passed.json["groups"]) == (0, "better", 7)
    failed = cli("compare", GT, NEW, OLD, "--protocol", "plain", *flags)
    assert (failed.status, failed.json["headline"]["name"]) == (1, "HOTA")
    assert "Gate failed" in comment.read_text()
    assert str(CLIPS) not in comment.read_text()


def test_an_empty_baseline_lets_no_tracker_pass(cli, tmp_path):
    (empty := tmp_path / "empty.csv").write_text(HEADER)
    run = cli(
        "compare", GT, empty, NEW, "--track", "--max-drop", 0.01, "--accept", "missing-results"
    )
    assert (run.status, "It has no tracks" in run.err) == (2, True)


def test_boxes_with_ids_are_compared_as_detections_by_default(cli):
    assert cli("compare", GT, OLD, NEW, "--json", "-").json["headline"]["name"] == "mmAP"


def test_four_sequences_decide_nothing(cli):
    flags = "--track", "--sequences", "clip[1-4]", "--max-drop", 0.5, "--json", "-"
    run = cli("compare", GT, OLD, NEW, *flags)
    assert (run.status, run.json["interval"]) == (3, [None, None])
    assert [warning["code"] for warning in run.json["warnings"]] == ["few-groups"]


def test_the_three_copies_of_a_mot17_video_are_no_more_evidence_than_one(pair, tmp_path):
    def copies(row, _):
        return "".join(row.replace(",", f"-{name},", 1) for name in ("DPM", "FRCNN", "SDP"))

    gt, old, new = rewritten(tmp_path, copies)
    tripled = deteval.compare(evaluate(gt, old), evaluate(gt, new))
    assert tripled.interval == pytest.approx(deteval.compare(*pair).interval)


def test_a_lost_class_fails_a_gate_that_the_headline_passes(tmp_path):
    def with_a_dog(row, path):
        is_dog = row.split(",")[1:3] == ["1", "1"] and path != NEW
        return row + (row.replace(",1,person", ",99,dog") if is_dog else "")

    gt, old, new = rewritten(tmp_path, with_a_dog)
    change = deteval.compare(evaluate(gt, old), evaluate(gt, new), max_drop=0.5)
    assert [one["outcome"] for one in change.to_dict()["conditions"]] == ["pass", "fail"]
    each = {"metric": "IDF1", "class": "each", "max_drop": 0.1}
    checked = deteval.check(gt, new, baseline=old, require=[each]).to_dict()["requirements"]
    assert {one["class"]: one["verdict"] for one in checked} == {"dog": "fail", "person": "pass"}


def test_what_was_scored_differently_is_refused(pair, demo, tmp_path):
    gt, _, new = rewritten(tmp_path, lambda row, _: "" if row.startswith("clip2,3,") else row)
    for other in (evaluate(gt, new), evaluate(GT, NEW, sequences="clip1"), deteval.evaluate(*demo)):
        with pytest.raises(InputError) as refusal:
            deteval.compare(pair[0], other)
        assert refusal.value.code == "not-comparable"


@pytest.mark.parametrize(
    ("keys", "verdict"),
    [
        ({"metric": "IDSW", "max": 10}, "pass"),
        ({"metric": "IDSW", "max": 9, "class": "Person"}, "fail"),
        ({"metric": "IDSW", "max": 10, "by_bound": True}, "inconclusive"),
        ({"metric": "IDSW", "max": 20, "by_bound": True}, "pass"),
        ({"metric": "IDSW", "max_drop": 2}, "fail"),
        ({"metric": "IDSW", "max_drop": 9}, "inconclusive"),
        ({"metric": "IDSW", "max_drop": 15}, "pass"),
        ({"metric": "IDF1", "max_drop": 0.01}, "fail"),
        ({"metric": "HOTA", "min": 0, "class": "cat"}, "inconclusive"),
    ],
)
def test_requirements_of_the_worse_tracker(pair, keys, verdict):
    assert deteval.check(None, pair[0], baseline=pair[1], require=[keys]).gate == verdict


def test_no_switch_in_the_sample_does_not_prove_that_there_are_none():
    perfect = evaluate(GT, GT)
    bound = {"metric": "IDSW", "max": 1, "by_bound": True}
    assert deteval.check(None, perfect, require=[bound]).gate == "inconclusive"


def test_a_bound_needs_five_videos():
    floor = {"metric": "HOTA", "min": 0.1, "by_bound": True}
    with pytest.warns(InputWarning, match="few-groups"):
        assert deteval.check(GT, NEW, require=[floor], sequences="clip1").gate == "inconclusive"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metric": "HOTA", "min": 60}, "fraction"),
        ({"metric": "HOTA", "min": 0.6, "score": 0.5}, "Leave out score"),
        ({"metric": "hota", "min": 0.6}, "'HOTA'"),
    ],
)
def test_a_malformed_requirement_is_named_by_its_place(keys, message):
    with pytest.raises(InputError, match=f"Requirement 2: .*{message}"):
        deteval.check(GT, NEW, require=[{"metric": "mmAP", "min": 0}, keys])


def test_one_settings_file_serves_detection_and_tracking(cli, files):
    tables = [("IDSW", "max = 0"), ("AP50", "min = 0.5"), ("HOTA", "max_drop = 0.01")]
    required = "".join(f'[[require]]\nmetric = "{name}"\n{limit}\n' for name, limit in tables)
    files({"deteval.toml": f'gt = "gt.csv"\nprotocol = "plain"\n{required}'})
    shutil.copy(GT, "gt.csv")
    run = cli("check", NEW, "--baseline", OLD, "--json", "out.json", "--junit", "out.xml")
    rows = json.loads(Path("out.json").read_text())["requirements"]
    verdicts = [(row["metric"], row["verdict"]) for row in rows]
    assert (run.status, verdicts) == (1, [("IDSW", "fail"), ("AP50", "pass"), ("HOTA", "pass")])
    assert ElementTree.parse("out.xml").getroot().attrib["failures"] == "1"
    assert cli("track", NEW, "--json", "-").json["metrics"]["IDSW"] == 1
    assert cli("eval", NEW).status == 0


class Sample:
    """Some videos of a large result, drawn with replacement, as the result of a small test set."""

    protocol, class_names, notes, warnings = "plain", ("person",), (), ()

    def __init__(self, population, drawn):
        self.population, self.picks = population, np.eye(len(population.sequence_names))[drawn]
        self.sequence_names = tuple(map(str, range(len(drawn))))

    def resampled(self, metric, copies, class_name=None):
        return self.population.resampled(metric, copies @ self.picks)

    def metrics_of(self, class_name=None):
        return self

    def __getitem__(self, metric):
        return float(self.resampled(metric, np.ones(len(self.picks))))


def equal_trackers(folder, n_videos=40):
    """Videos of unequal size and difficulty. Each has a twin in which the trackers are swapped."""
    rng, rows = np.random.default_rng(0), ([HEADER], [HEADER], [HEADER])
    for video in range(n_videos):
        shape, difficulty = (int(rng.lognormal(1.3, 0.6)) + 1, 12), rng.uniform(0.03, 0.2)
        sides = [(np.ones(shape, bool), np.zeros(shape, int))]
        for rate in difficulty * rng.lognormal(0, 0.4, 2):
            sides.append((rng.random(shape) > rate, (rng.random(shape) < rate).cumsum(axis=1)))
        for twin, order in enumerate(([0, 1, 2], [0, 2, 1])):
            for lines, (is_seen, switches) in zip(rows, (sides[at] for at in order), strict=True):
                lines += (
                    f"v{video}t{twin},{frame},{100 * track + switches[track, frame]},person,"
                    f"{50 * track},0,40,90\n"
                    for track, frame in np.argwhere(is_seen)
                )
    for name, lines in zip("gab", rows, strict=True):
        (folder / f"{name}.csv").write_text("".join(lines))
    return [evaluate(folder / "g.csv", folder / f"{name}.csv") for name in "ab"]


@pytest.mark.filterwarnings("ignore:.*few-groups")
@pytest.mark.slow
def test_equal_trackers_seldom_get_a_verdict_on_seven_videos(tmp_path):
    population, rng = equal_trackers(tmp_path), np.random.default_rng(1)
    assert population[0].metrics == pytest.approx(population[1].metrics)
    changes = [
        deteval.compare(*(Sample(one, drawn) for one in population), resamples=200, seed=seed)
        for seed, drawn in enumerate(rng.integers(80, size=(200, 7)))
    ]
    assert np.mean([np.isnan(change.interval.low) for change in changes]) < 0.05
    for metric in ("HOTA", "MOTA", "IDF1", "IDSW"):
        verdicts = [change.metrics[metric].verdict for change in changes]
        assert np.isin(verdicts, ["better", "worse"]).mean() <= 0.07, metric
