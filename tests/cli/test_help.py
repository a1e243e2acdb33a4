"""The help is short, its examples run, and the tables that they print fit the screen."""

import importlib
import re
import shlex
import shutil
from glob import glob
from pathlib import Path

import pytest
from rich.cells import cell_len
from support.workspace import LONG, write_workspace

from deteval.cli.commands import COMMANDS, parser_of

TEXTS = {name: importlib.import_module(f"deteval.cli.{name}").EXAMPLES for name in COMMANDS}
EXAMPLES = re.findall(r"^  deteval (.*)", "\n".join(TEXTS.values()), re.M)
NEEDS_A_FRAMEWORK = re.compile(r" (hf|ultralytics|torchvision|models\.zoo):")
IS_A_GATE = re.compile("^check|--max-drop|--min-kept")
# The tables that no example prints.
MORE_TABLES = [
    "eval gt.json dt.json --per-class --resamples 100 --score 0.3",
    "eval gt.json dt.json --protocol voc12 --per-class",
    "compare gt.json runs/a.json runs/*_.json --per-class --resamples 100",
    f"classify a.csv --against {LONG}.csv",
    "classify predictions.csv --per-class --against predictions.csv",
    "diff gt.json gt.json --per-class",
    "track tracks_gt.csv tracks_dt.csv --per-class",
    "compare tracks_gt.csv tracks_dt.csv tracks_dt.csv --track",
    "tradeoff gt.json my_model.py:build --images val2017 --runs 1 --accept box-format",
    "check gt.json dt.json --config long.toml",
]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    write_workspace(folder := tmp_path_factory.mktemp("workspace"))
    return folder


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_the_examples_first_and_fits_a_screen(cli, command):
    run = cli(command, "--help")
    lines = run.out.splitlines()
    assert (run.status, lines[2], "--help-all" in lines[-1]) == (0, "examples:", True)
    assert len(lines) <= 50
    assert max(map(len, lines)) <= 80
    assert cli(command, "some.json", "-h").out == run.out


@pytest.mark.parametrize("command", COMMANDS)
def test_help_all_describes_every_flag(cli, command):
    text = cli(command, "--help-all").out
    assert max(map(len, text.splitlines())) <= 80
    listed = re.findall(r"^  (--[\w-]+)(?:, (-\w))?", text, re.M)
    flags = {flag for action in parser_of(command)._actions for flag in action.option_strings}
    assert {flag for pair in listed for flag in pair if flag} == flags


def test_a_path_after_two_dashes_is_no_request_for_help(cli, demo):
    assert "Cannot read --help" in cli("eval", "--", demo[0], "--help").err


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("--verison", "The nearest is --version."),
        ("--per-class eval a b", "give the command first"),
        ("eval a b -help", "the nearest flag is --help)"),
        ("eval a b --helpall", "the nearest flag is --help-all"),
        ("eval --protocl voc07 a b", "the nearest flag is --protocol"),
    ],
)
def test_a_mistyped_flag_gets_the_nearest(cli, words, advice):
    run = cli(*words.split())
    assert (run.status, run.out, advice in run.err) == (2, "", True)


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES + MORE_TABLES, ids=lambda line: line[:70])
def test_an_example_runs_and_its_tables_fit(example, cli, workspace, tmp_path, monkeypatch):
    command, *words = shlex.split(example)
    if NEEDS_A_FRAMEWORK.search(example):  # tests/with_frameworks runs such models
        assert parser_of(command).parse_command(words).model
        return
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "copy"))
    monkeypatch.setattr("deteval._report.server.serve", lambda application, listener: None)
    if command == "check":
        settings = TEXTS["check"].split("\n\n")[1].partition(":\n")[2]
        Path("deteval.toml").write_text(settings)
        Path("long.toml").write_text(settings.replace("person", f"car_{LONG}"))
    if command == "view":
        words += ["--port", "0"]  # the usual one may be taken
    run = cli(command, *(path for word in words for path in sorted(glob(word)) or [word]))
    assert run.status in ((0, 1, 3) if IS_A_GATE.search(example) else (0,)), run.err
    if "--json -" not in example:
        rows = [line for line in run.out.splitlines() if "  " in line]  # prose has single spaces
        assert [row for row in rows if cell_len(row) > 100] == []
