"""Flags where users put them, and one line where they are wrong."""

import pytest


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
        ("eval", ["--conf", "0.25"], "pass --rule score_floor=S"),
        ("diagnose", ["--min-score", "0.25"], "pass --score or --rule"),
        ("eval", ["--perclass"], "nearest flag is --per-class"),
        ("eval", ["--\x1b[2J"], "unrecognized arguments: --\\x1b"),
        ("evaluate", [], "invalid choice"),
    ],
)
def test_a_wrong_flag_gets_one_line(cli, demo, command, flags, said):
    run = cli(command, *demo, *flags)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert said in run.err
