"""The command line reads ahead exactly what it will ask for."""

import json
import subprocess
import sys

import pytest

from deteval import parallel
from deteval.cli import main
from deteval.cli.head_start import read_ahead
from deteval.formats import ahead


@pytest.fixture
def started(tmp_path, monkeypatch):
    calls = []
    for name in ("gt.json", "dt.CSV", "out.json", "a=b.json", "dt.parquet"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ahead, "start", lambda *made: calls.extend(made))

    def paths(line):
        with parallel.using(2):
            read_ahead(line.split())
        return [call[1] for call in calls]

    return paths


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        # A table of detections is scanned, and then its columns are taken.
        ("eval gt.json dt.CSV", ["gt.json", "dt.CSV", "dt.CSV"]),
        ("eval --json out.json gt.json dt.CSV", ["gt.json", "dt.CSV", "dt.CSV"]),
        ("report gt.json --json=out.json dt.CSV --strict", ["gt.json", "dt.CSV", "dt.CSV"]),
        ("eval gt.json a=b.json", ["gt.json", "a=b.json"]),
        ("eval gt.json missing.json", ["gt.json"]),
        ("eval gt.json dt.parquet", ["gt.json", "dt.parquet"]),
        ("eval gt.json dt.parquet --iou-type segm", ["gt.json"]),
        ("eval gt.json dt.parquet --help", []),
        ("eval --threads=1 gt.json dt.CSV", []),
        ("eval gt.json dt.CSV --dt-format openimages", []),
        ("convert gt.json out.json", []),
        ("eval gt.json", []),
        ("", []),
    ],
)
def test_the_two_sides_are_found_among_the_flags(started, line, expected):
    assert started(line) == expected


@pytest.fixture(params=["csv", "parquet"])
def tables(request, demo, tmp_path):
    """The demo's files as tables."""
    gt, dt = (str(tmp_path / f"{side}.{request.param}") for side in ("gt", "dt"))
    assert main(["convert", str(demo[0]), gt, "--to", request.param]) == 0
    assert main(["convert", str(demo[1]), dt, "--to", request.param]) == 0
    return gt, dt


def test_what_is_read_ahead_of_a_table_is_all_used(tables):
    with parallel.using(2):
        read_ahead(["eval", *tables])
    assert tables[1] in {call[1] for call in ahead._tasks}
    assert main(["eval", *tables]) == 0
    assert ahead._tasks == {}


@pytest.mark.parametrize("flags", [[], ["--dt-box-format", "cxcywh"]])
def test_a_head_start_changes_nothing(tables, flags):
    command = [sys.executable, "-m", "deteval", "eval", *tables, *flags, "--json", "-"]
    with_it, without = (
        subprocess.run(command + more, capture_output=True, check=True)
        for more in ([], ["--threads", "1"])
    )
    assert json.loads(with_it.stdout) == json.loads(without.stdout)
    assert with_it.stderr == without.stderr


def test_a_pyarrow_that_does_not_load_is_named_with_its_cause(tmp_path):
    (tmp_path / "pyarrow.py").write_text("import time; time.sleep(0.1); raise ImportError('old')")
    (tmp_path / "boxes.parquet").touch()
    command = [sys.executable, "-m", "deteval", "eval", "boxes.parquet", "boxes.parquet"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 2
    assert run.stderr.startswith("error: Parquet needs pyarrow, which does not load (old).")
