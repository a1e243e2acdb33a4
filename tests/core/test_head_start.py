"""The command line reads ahead exactly what it will ask for."""

import pytest

from deteval import parallel
from deteval.cli.head_start import read_ahead
from deteval.formats import ahead


@pytest.fixture
def started(tmp_path, monkeypatch):
    calls = []
    for name in ("gt.json", "dt.CSV", "out.json", "a=b.json"):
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
        ("eval gt.json dt.CSV", ["gt.json", "dt.CSV"]),
        ("eval --json out.json gt.json dt.CSV", ["gt.json", "dt.CSV"]),
        ("report gt.json --json=out.json dt.CSV --strict", ["gt.json", "dt.CSV"]),
        ("eval gt.json a=b.json", ["gt.json", "a=b.json"]),
        ("eval gt.json missing.json", ["gt.json"]),
        ("eval --threads=1 gt.json dt.CSV", []),
        ("eval gt.json dt.CSV --dt-format openimages", []),
        ("convert gt.json out.json", []),
        ("eval gt.json", []),
        ("", []),
    ],
)
def test_the_two_sides_are_found_among_the_flags(started, line, expected):
    assert started(line) == expected
