"""Small files as people really have them. Each folder's case.json says what must come of it."""

import json
from pathlib import Path

import pytest

CASES = sorted((Path(__file__).parents[2] / "fixtures" / "wild").glob("*/case.json"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_case(path, cli, monkeypatch):
    case = json.loads(path.read_text())
    expected = case["expect"]
    monkeypatch.chdir(path.parent)
    run = cli(*case["args"], "--json", "-")
    if "error_mentions" in expected:
        assert run.status == 2
        for word in expected["error_mentions"]:
            assert word.lower() in run.err.lower()
    else:
        assert run.status == 0, run.err
        scores = {"mmap": run.json["mmAP"], "map50": run.json["metrics"]["AP50"]}
        assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-6)
