"""Every pair in fixtures/cases has the outcome that its expected.json states."""

import json
import warnings
from pathlib import Path

import pytest

import deteval
from deteval._utils.errors import InputWarning

CASES = sorted(path.parent for path in Path(__file__).parents[3].glob("fixtures/cases/*/gt.json"))
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def expected_of(case):
    return json.loads((case / "expected.json").read_text())


def assert_mentions(text, case):
    text = text.replace(str(case), "").lower()  # a folder's name gives its fault away
    assert [each for each in expected_of(case).get("mentions", []) if each not in text] == []


def test_the_cases_are_there():
    assert len(CASES) >= 26


@every_case
def test_command(cli, case):
    expected = expected_of(case)
    caps = ["--max-dets", *expected["max_dets"]] if "max_dets" in expected else []
    words = ["eval", case / "gt.json", case / "dt.json", *caps, "--json", "-"]
    if expected["outcome"] == "refusal":
        refused = cli(*words)
        assert (refused.status, refused.out) == (2, "")
        assert refused.err.endswith(f"--accept {expected['code']}\n")
        words += ["--accept", expected["code"]]
    run = cli(*words)
    assert_mentions(run.err, case)
    if expected["outcome"] == "error":
        assert (run.status, run.out) == (2, "")
        return
    assert run.status == 0
    assert list(run.json["metrics"].values()) == pytest.approx(expected["stats"], abs=1e-12)
    warned = expected["outcome"] != "scores"
    assert bool(run.json["warnings"]) == bool(run.err) == warned
    if expected["outcome"] != "refusal":
        assert cli(*words, "--strict").status == (2 if warned else 0)


@pytest.mark.parametrize(
    "case", [each for each in CASES if each.name != "truncated-results"], ids=lambda each: each.name
)
def test_objects_in_memory(case):
    expected = expected_of(case)
    sides = [json.loads((case / name).read_text("utf-8-sig")) for name in ("gt.json", "dt.json")]
    if expected["outcome"] in ("error", "refusal"):
        with pytest.raises(deteval.InputError) as refusal:
            deteval.evaluate(*sides)
        assert_mentions(str(refusal.value), case)
    if expected["outcome"] == "error":
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        caps, code = expected.get("max_dets"), expected.get("code")
        result = deteval.evaluate(*sides, max_dets=caps, accept=code)
    assert [each.category for each in caught] == [InputWarning] * len(result.warnings)
    assert bool(result.warnings) == (expected["outcome"] != "scores")
    assert_mentions(" ".join(each.message for each in result.warnings), case)
