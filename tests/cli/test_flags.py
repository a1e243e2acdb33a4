"""Flags where users put them, and one line where they are wrong."""

import json

import pytest

from deteval.cli.commands import COMMANDS


@pytest.mark.parametrize(
    "flags", [["--iou", "0.5", ".75"], ["--max-dets", "1", "5", "--iou", "0.6"]]
)
def test_lists_of_numbers_may_stand_anywhere(cli, demo, flags):
    gt, dt = demo
    last = cli("eval", gt, dt, *flags, "--json", "-").json
    assert last["protocol"]["iou_thresholds"] in ([0.5, 0.75], [0.6])
    assert cli("eval", *flags, gt, dt, "--json", "-").json == last
    assert cli("eval", "--json", "-", gt, *flags, dt).json == last


@pytest.mark.parametrize(
    ("command", "flags", "said"),
    [
        ("eval", ["--iou", "0.5:0.95"], "each number by itself"),
        ("eval", ["--iou", "0,5"], "decimal point"),
        ("eval", ["--conf", "0.25"], "pass --score"),
        ("diagnose", ["--min-score", "0.25"], "pass --score"),
        ("compare", ["--min-score", "0.25"], "pass --score"),
        ("eval", ["--dt-format", "cvat-xml"], "The nearest is cvat."),
        ("eval", ["--dt-format", "parket"], "The nearest is parquet."),
        ("eval", ["--perclass"], "nearest flag is --per-class"),
        ("eval", ["--\x1b[2J"], "unrecognized arguments: --\\x1b"),
        ("evaluate", [], "invalid choice"),
    ],
)
def test_a_wrong_flag_gets_one_line(cli, demo, command, flags, said):
    run = cli(command, *demo, *flags)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert said in run.err


def test_a_score_leaves_out_what_a_filtered_file_lacks(cli, demo, tmp_path):
    gt, dt = demo
    kept = [each for each in json.loads(dt.read_text()) if each["score"] >= 0.6]
    (filtered := tmp_path / "kept.json").write_text(json.dumps(kept))
    expected = cli("eval", gt, filtered, "--json", "-").json["metrics"]
    assert expected != cli("eval", gt, dt, "--json", "-").json["metrics"]
    assert cli("eval", gt, dt, "--score", 0.6, "--json", "-").json["metrics"] == expected
    cli("eval", gt, dt, "--save", saved := tmp_path / "run.deteval")
    assert cli("eval", saved, "--score", 0.6, "--json", "-").json["metrics"] == expected


@pytest.mark.parametrize(
    ("words", "rule"),
    [
        ("eval demo/gt.json demo/dt.json", "--rule=score_floor="),
        ("explain demo/gt.json demo/dt.json", "--rule=score_floor="),
        ("thresholds demo/gt.json demo/dt.json", "--rule=score_floor="),
        ("audit demo/gt.json demo/dt.json", "--rule=score_floor="),
    ],
)
def test_a_score_is_the_rule_score_floor(cli, fixtures, monkeypatch, words, rule):
    monkeypatch.chdir(fixtures)
    plain, by_flag, by_rule = (
        cli(*words.split(), *flag, "--json", "-").json
        for flag in ([], ["--score=0.7"], [f"{rule}0.7"])
    )
    assert plain != by_flag == by_rule


@pytest.mark.parametrize("flags", ["--score nan", "--score 0.2 --rule score_floor=0.3"])
def test_a_score_that_is_unclear_is_refused(cli, demo, flags):
    run = cli("eval", *demo, *flags.split())
    assert (run.status, "--score" in run.err) == (2, True)


def test_help_lists_each_command_once_under_a_job(cli):
    sections = cli("--help").out.split("\n\n")
    rows = [line.split()[0] for text in sections[2:-1] for line in text.splitlines()[1:]]
    assert rows == list(COMMANDS)
    assert sections[2].startswith("get a score:\n  eval ")
