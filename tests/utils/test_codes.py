"""The table of codes is complete, and refusals and `accept` follow from it."""

import ast
from pathlib import Path

import pytest

import deteval
from deteval._utils.codes import CODES, ERROR, INVALID_ROW, REFUSAL
from deteval._utils.errors import Finding, emit_warnings

ROOT = Path(__file__).parents[2]
NODES = [
    node
    for path in (ROOT / "deteval").rglob("*.py")
    if path.name != "codes.py"
    for node in ast.walk(ast.parse(path.read_text("utf-8")))
]
# Where a code stands among the arguments of what carries one.
PLACE = {"InputError": 1, "Finding": 0, "warn": 0, "InvalidRows": 0}


def texts_in(nodes):
    constants = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def test_the_table_has_every_code_of_the_source_and_no_other():
    arguments = []
    for call in (node for node in NODES if isinstance(node, ast.Call)):
        name = ast.unparse(call.func)
        if name != "warnings.warn" and (place := PLACE.get(name.rpartition(".")[2])) is not None:
            arguments += call.args[place : place + 1]
    assert texts_in(arguments) - CODES.keys() == set()
    assert CODES.keys() - texts_in(NODES) == set()


@pytest.mark.parametrize("name", [name for name, code in CODES.items() if code.effect is REFUSAL])
def test_a_refusal_ends_with_its_code_and_can_be_accepted(name):
    with pytest.raises(deteval.InputError) as refusal:
        emit_warnings([Finding(name, "It is wrong.")], accept=["equal-scores"])
    assert str(refusal.value).endswith(f'accept=["{name}"]')
    with pytest.warns(deteval.InputWarning, match=name):
        emit_warnings([Finding(name, "It is wrong.")], accept=[name], strict=True)


def test_an_error_cannot_be_accepted():
    for name in (name for name, code in CODES.items() if code.effect in (ERROR, INVALID_ROW)):
        with pytest.raises(deteval.InputError, match="Cannot accept"):
            emit_warnings([], accept=[name])


def test_a_misspelt_code_is_refused_with_the_nearest(cli, demo):
    run = cli("eval", *demo, "--accept", "box-fromat")
    assert run.status == 2
    assert "The nearest is box-format" in run.err


def test_an_accepted_refusal_stays_accepted_in_a_saved_result(cli, fixtures, tmp_path):
    paths = [fixtures / "cases" / "xyxy-as-xywh" / name for name in ("gt.json", "dt.json")]
    saved = tmp_path / "run.deteval"
    refused = cli("eval", *paths, "--save", saved)
    assert (refused.status, refused.out, saved.exists()) == (2, "", False)
    assert refused.err.rstrip().endswith("--accept box-format")

    assert cli("eval", "--accept", "box-format", *paths, "--save", saved).status == 0
    again = cli("eval", saved, "--json", "-")
    assert [warning["code"] for warning in again.json["warnings"]] == ["box-format"]
