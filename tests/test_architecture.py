"""The rules of docs/architecture.md that can be read off the source."""

import ast
import re
import shutil
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import get_args

import pytest

import deteval
from deteval._data.geometry import GEOMETRIES
from deteval._io.formats import FORMATS
from deteval._utils.choices import BenchmarkName, MeansName

PACKAGE = Path(__file__).parents[1] / "deteval"
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py*")
    if path.suffix in (".py", ".pyi")
}
TREES = {module: ast.parse(path.read_text("utf-8")) for module, path in MODULES.items()}


def documented_layers():
    """The height of each package, from the tree in docs/architecture.md."""
    page = (PACKAGE.parent / "docs" / "architecture.md").read_text("utf-8")
    rows = re.findall(
        r"^\| (`.*?) \|", page.partition("## The tree")[2].partition("\n## ")[0], re.M
    )
    return {name: -at for at, row in enumerate(rows) for name in re.findall(r"`(\w+)[/.]", row)}


def imports_of(tree):
    """The modules that one imports: at the top, inside a function, or only for types."""
    for node in ast.walk(tree):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        for name in (
            name.removeprefix("deteval.") for name in names if name.startswith("deteval.")
        ):
            yield name if name in MODULES else name.rpartition(".")[0] or "__init__"


def package_graph(trees):
    graph = {}
    for module, tree in trees.items():
        package = module.partition(".")[0]
        imported = {name.partition(".")[0] for name in imports_of(tree)}
        graph.setdefault(package, set()).update(imported - {package})
    return graph


def test_imports_run_downwards():
    layers = documented_layers() | {"__init__": 1, "__main__": 1}
    graph = package_graph(TREES)
    assert graph.keys() == layers.keys()
    assert [(a, b) for a in graph for b in graph[a] if layers[b] > layers[a]] == []


def test_packages_form_no_cycle():
    graph = package_graph(TREES)
    assert set(TopologicalSorter(graph).static_order()) == graph.keys()


def test_a_lazy_import_upwards_is_seen_as_a_cycle():
    lazy = {"_io.advice": ast.parse("def advise():\n    import deteval._detection.pipeline")}
    with pytest.raises(CycleError):
        TopologicalSorter(package_graph(TREES | lazy)).prepare()


def test_modules_form_no_cycle():
    graph = {module: set(imports_of(tree)) for module, tree in TREES.items()}
    assert set(TopologicalSorter(graph).static_order()) == graph.keys()


def test_only_public_modules_lack_an_underscore():
    public = {name for name in MODULES if not re.search(r"(^|\.)_", name) and name[:3] != "cli"}
    stored_or_documented = {
        "compat.coco", "compat.cocoeval", "compat.mask", "evaluator", "integrations",
        "integrations.huggingface", "integrations.torchmetrics", "panoptic.evaluation",
        "semantic.evaluation",
    }  # fmt: skip
    assert public - set(deteval.__all__) == stored_or_documented


def test_the_folder_of_formats_holds_only_formats():
    entries = {name.split(".")[2] for name in MODULES if name.startswith("_io.formats.")}
    assert entries == {re.split("[.:]", home)[0] for home, *_ in FORMATS.values()}


def test_only_the_command_line_changes_the_warning_filters():
    calls = [
        f"{module}, line {node.lineno}"
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and module != "cli.commands"
        if node.attr in ("catch_warnings", "filterwarnings", "simplefilter")
    ]
    assert calls == []


def comparisons(tree):
    """Each comparison's text, and the constants in it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare | ast.MatchValue):
            constants = (inner.value for inner in ast.walk(node) if isinstance(inner, ast.Constant))
            yield ast.unparse(node), set(constants)


@pytest.mark.parametrize(
    ("names", "about"),
    [
        (FORMATS, r"format|target|\bto\b|conventions"),
        (GEOMETRIES, r"(?i)iou_?type|geometry"),
        (dict.fromkeys(get_args(MeansName) + get_args(BenchmarkName)), r"summary"),
    ],
    ids=["format", "geometry", "summary"],
)
def test_no_code_tests_the_name_of_a_plug(names, about):
    found = [
        f"{module}: {text}"
        for module, tree in TREES.items()
        for text, constants in comparisons(tree)
        if constants & names.keys() and re.search(about, text)
    ]
    assert found == []


def test_only_the_command_line_spells_flags():
    found = [
        f"{module}, line {node.lineno}"
        for module, tree in TREES.items()
        for docstrings in [{node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}]
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and node not in docstrings and module[:3] != "cli"
        if not module.endswith("codes")  # whose remedies are the manual's
        if re.search(r"(?<!-)--[a-z]{2}", str(node.value))
    ]
    assert found == []


def modules_after(program, *arguments):
    command = [sys.executable, "-c", f"import sys; {program}; print('\\n', *sys.modules)"]
    run = subprocess.run([*command, *arguments], capture_output=True, text=True, check=True)
    return set(run.stdout.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("program", "most"),
    [
        ("import deteval; deteval.evaluate(*sys.argv[1:])", 112),
        ("import deteval.cli; deteval.cli.main(['eval', *sys.argv[1:], '--no-config'])", 122),
    ],
    ids=["evaluate", "eval"],
)
def test_scoring_coco_files_loads_no_more_modules_than_it_needs(program, most, demo):
    """Imports are half of a small run. Import on use what only other input needs."""
    libraries = (
        "import argparse, concurrent.futures.thread, contextvars, dataclasses, json, locale, mmap, "
        "numpy.typing, signal, struct, unicodedata, gc; argparse.ArgumentParser(add_help=False)"
    )
    loaded = modules_after(program, *demo) - modules_after(libraries)
    ours = {name for name in loaded if name.partition(".")[0] == "deteval"}
    assert {name for name in loaded - ours if "cython" not in name} == set()
    assert len(ours) <= most, sorted(ours)


def test_importing_the_unbuilt_source_says_what_to_do(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "deteval", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    program = "import sys; sys.path.insert(0, sys.argv[1]); import deteval"
    run = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert "Start Python in another folder" in run.stderr
