"""A model whose score is known to be wrong is neither compared, ranked nor reported on."""

import json
from dataclasses import replace

import pytest

import deteval
from deteval._detection.scores import without_scores

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
GATE = ["--max-drop", 0.01, "--resamples", 50]


@pytest.fixture
def gt(demo, files):
    """The baseline has corners where COCO has sizes, and the candidate is far worse than it."""
    rows = json.loads(demo[1].read_text())
    corners = [
        row | {"bbox": [x, y, x + width, y + height]}
        for row in rows
        for x, y, width, height in [row["bbox"]]
    ]
    contents = {"misread.json": corners, "worse.json": rows[::2], "good.json": rows}
    files({name: json.dumps(content) for name, content in contents.items()})
    return demo[0]


@pytest.fixture
def misread(gt):
    """As a saved result of version 1 opens: its warning has not been accepted."""
    result = deteval.evaluate(gt, "misread.json", accept="box-format")
    findings = (replace(one, tolerated=one.code != "box-format") for one in result.warnings)
    return replace(result, warnings=tuple(findings))


@pytest.mark.parametrize(
    "words",
    [
        "compare misread.json worse.json --max-drop 0.01 --markdown out.md --csv out.csv",
        "compare good.json worse.json misread.json --json out.json --plots out",
        "report worse.json misread.json -o out.html",
        "view misread.json worse.json --port 0",
    ],
)
def test_a_command_refuses_before_it_prints_or_writes(cli, gt, tmp_path, words):
    command, *rest = words.split()
    if command == "view":
        pytest.importorskip("deteval._report.server")
    run = cli(command, gt, *rest)
    assert (run.status, run.out, list(tmp_path.glob("out*"))) == (2, "", [])
    assert all(text in run.err for text in ("misread.json", "would apply to every model"))
    assert run.err.endswith("--accept box-format\n")


def test_one_model_gets_no_advice_about_others(cli, gt):
    run = cli("report", gt, "misread.json")
    assert (run.status, "every model" in run.err) == (2, False)
    assert cli("report", gt, "misread.json", "--accept", "box-format").status == 0


def test_following_the_advice_makes_the_gate_fail(cli, gt):
    assert (
        cli("eval", gt, "misread.json", "--dt-box-format", "xyxy", "--save", "a.deteval").status
        == 0
    )
    assert cli("compare", gt, "a.deteval", "worse.json", *GATE).status == 1


@pytest.mark.parametrize("is_accepted", [False, True])
def test_no_gate_passes_on_a_saved_baseline_that_was_misread(
    cli, gt, misread, tmp_path, is_accepted
):
    baseline = deteval.evaluate(gt, "misread.json", accept="box-format") if is_accepted else misread
    baseline.save("a.deteval")
    deteval.evaluate(gt, "worse.json").save("b.deteval")
    for models in (["a.deteval", "b.deteval"], [gt, "a.deteval", "worse.json"]):
        run = cli("compare", *models, *GATE, "--csv", "out.csv")
        assert (run.status, run.out, (tmp_path / "out.csv").exists()) == (2, "", False)
        assert cli("compare", *models, *GATE, "--accept", "box-format").status == 0
    with pytest.raises(deteval.InputError, match="The gate cannot rest on model A"):
        deteval.compare(deteval.load("a.deteval"), deteval.load("b.deteval"), max_drop=0.01)


FUNCTIONS = {
    "compare": lambda a, b, **more: deteval.compare(a, b, resamples=50, **more),
    "leaderboard": lambda a, b, **more: deteval.leaderboard(None, {"a": a, "b": b}, **more),
    "write_report": lambda a, b, **more: deteval.write_report(None, a, b, resamples=50, **more),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_function_refuses_unless_the_code_is_accepted(gt, misread, function):
    good = deteval.evaluate(gt, "good.json")
    for pair in ((misread, good), (good, misread)):
        with pytest.raises(deteval.InputError) as raised:
            function(*pair)
        assert raised.value.code == "box-format"
    assert "box-format" in [
        one.code for one in function(misread, good, accept="box-format").warnings
    ]
    with pytest.raises(deteval.InputError, match=r"model.*no scores.*the classes are offset"):
        function(without_scores(good, "the classes are offset"), good, accept="class-offset")


def test_a_leaderboard_says_that_an_option_is_shared(gt):
    with pytest.raises(deteval.InputError, match="would apply to every model") as raised:
        deteval.leaderboard(gt, {"a": "good.json", "b": "misread.json"})
    assert [hint.option for hint in raised.value.hints] == ["dt_box_format", "accept"]
