"""The examples in the README, the manual and the docstrings run, and print what they show."""

import doctest
import importlib
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.surface import INTERNAL, python_names

import deteval

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
STATUSES = {"error:": 2, "Gate failed": 1, "Gate inconclusive": 3}  # by how a line starts
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "deteval").rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


def blocks(page):
    pattern = r"^```(python|console|toml|yaml)\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.M | re.S)


def run_console(block, cli):
    for session in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.M)[1:]:
        command, *shown = session.splitlines()
        program, *words = shlex.split(command, comments=True)
        if program == "python":
            subprocess.run([sys.executable, *words], check=True)
            continue
        assert program == "deteval", command
        run = cli(*words)
        statuses = (
            STATUSES[start] for start in STATUSES for line in shown if line.startswith(start)
        )
        assert run.status == next(statuses, 0), f"{command}\n{run.err}"
        printed = " ".join((run.err + run.out).replace(os.sep, "/").split())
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
        elif language == "toml":  # a file of settings, if its first line names it
            if named := re.match(r"# (\S+\.toml)\n", block):
                Path(named[1]).write_text(block, "utf-8")
        elif language == "yaml":  # the steps of a CI job
            for command in re.findall(r"run: (deteval .*)", block):
                run_console(f"$ {command}", cli)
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
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_docstrings(name):
    outcome = doctest.testmod(importlib.import_module(name), optionflags=FLAGS)
    assert outcome.attempted > 0
    assert outcome.failed == 0


def test_the_generated_parts_are_up_to_date():
    for path, text in runpy.run_path(ROOT / "docs" / "generate.py")["pages"]().items():
        assert path.read_text("utf-8") == text, "run docs/generate.py"


def test_the_readme_and_the_navigation_list_every_page():
    pages = {page.name for page in PAGES[1:]}
    in_readme = re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text("utf-8"))
    assert {*in_readme, "index.md"} == pages
    in_navigation = re.findall(r'"([\w-]+\.md)"', (ROOT / "zensical.toml").read_text("utf-8"))
    assert sorted(in_navigation) == sorted(pages)


def test_the_manual_stays_short():
    assert len(PAGES) <= 28
    assert sum(len(page.read_text("utf-8").split()) for page in PAGES) <= 30_000


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Build the site strictly. Zensical writes only inside a project, so it is given a copy."""
    project = tmp_path_factory.mktemp("site")
    shutil.copy(ROOT / "zensical.toml", project)
    shutil.copytree(ROOT / "docs", project / "docs")
    command = [sys.executable, "-m", "zensical", "build"]
    env = os.environ | {"PYTHONPATH": str(ROOT)}  # where the docstrings are
    run = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    return project / "build" / "site"


@pytest.mark.slow
def test_the_site_loads_nothing_from_another_host(site):
    for page in PAGES[1:]:
        html = (site / f"{page.stem}.html").read_text("utf-8")
        assert re.findall(r'<(?!a\s)\w+\s[^>]*(?:src|href)="(?:https?:)?//[^"]*', html) == []


@pytest.mark.slow
def test_the_reference_has_what_is_public(site):
    page = (site / "api.html").read_text("utf-8")
    headings = set(re.findall(r'<h\d id="(deteval[\w.]+)"', page))
    public = {line.partition("(")[0] for line in python_names(deteval, set())}
    in_prose = r"deteval\.(protocols\.\w+|compat\.(COCO|COCOeval|Params|mask)|__version__)"
    assert {name for name in public - headings if not re.fullmatch(in_prose, name)} == set()
    iou_type = re.search(r"<code>iou_type</code>.*?default:\s*<code>(.*?)</code>", page, re.S)
    assert iou_type[1] == "None"  # and not the first of its choices
    internal = tuple(f".{kind}.{member}" for kind in INTERNAL for member in INTERNAL[kind])
    assert [name for name in headings if name.endswith(internal)] == []
