"""The examples in the README, the manual and the docstrings run, and print what they show."""

import doctest
import importlib
import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "deteval").rglob("*.py"))
    if ">>> " in path.read_text()
]


def blocks(page):
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text(), re.M | re.S)


def run_console(block, cli):
    for session in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.M)[1:]:
        command, *shown = session.splitlines()
        program, *words = shlex.split(command, comments=True)
        assert program == "deteval", command
        run = cli(*words)
        assert run.status == 0, f"{command}\n{run.err}"
        printed = " ".join((run.err + run.out).split())
        for piece in (piece for line in shown for piece in line.split("...")):
            assert " ".join(piece.split()) in printed, f"{command}\n{run.err}{run.out}"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_page(page, cli, fixtures, tmp_path, monkeypatch):
    shutil.copytree(fixtures, tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT)
    names = {}
    for language, block in blocks(page):
        if language == "console":
            run_console(block, cli)
        elif ">>>" in block:
            example = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
            report = []
            doctest.DocTestRunner(optionflags=FLAGS).run(
                example, out=report.append, clear_globs=False
            )
            assert not report, "".join(report)
            names = example.globs
        else:
            exec(block, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_docstrings(name):
    outcome = doctest.testmod(importlib.import_module(name), optionflags=FLAGS)
    assert outcome.attempted > 0
    assert outcome.failed == 0
