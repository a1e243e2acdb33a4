import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import deteval

PACKAGE = Path(deteval.__file__).parent
FLOORS = [
    {"version", "errors", "findings", "choices", "_utils"},
    {"data", "shapes", "geometry", "protocols"},
    {
        "formats",
        "tabular",
        "align",
        "validation",
        "diagnostics",
        "checks",
        "matching",
        "curves",
        "aggregate",
    },
    {"result", "scoring", "evaluation", "evaluator", "classification", "cost"},
    {"analysis"},
    {"report", "plots", "compat", "distributed"},
    {"cli", "__main__", "__init__"},
]
FLOOR_OF = {room: floor for floor, rooms in enumerate(FLOORS) for room in rooms}
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.removeprefix("deteval.") for name in names if name.startswith("deteval."))


def test_imports_run_downwards():
    upwards = [
        f"{module} imports {name}"
        for module, path in MODULES.items()
        for name in imports_of(path)
        if FLOOR_OF[name.split(".")[0]] > FLOOR_OF[module.split(".")[0]]
    ]
    assert upwards == []


def test_modules_form_no_cycle():
    def home(name):
        return name if name in MODULES else name.rpartition(".")[0]

    plain = {name for name, path in MODULES.items() if path.name != "__init__.py"}
    graph = {module: set(map(home, imports_of(MODULES[module]))) & plain for module in plain}
    assert set(TopologicalSorter(graph).static_order()) == plain


def test_scoring_coco_files_loads_nothing_heavy(demo):
    program = "import sys, deteval; deteval.evaluate(*sys.argv[1:]); print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", program, *demo], capture_output=True, text=True, check=True
    )
    heavy = {"PIL", "dask", "jinja2", "matplotlib", "pyarrow", "pycocotools", "rich", "shapely",
             "torch", "yaml"}  # fmt: skip
    assert "numpy" in run.stdout.split()
    assert heavy.isdisjoint(run.stdout.split())
