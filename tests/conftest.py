import json
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support.inputs import write_files

from deteval.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
# These files sweep over many inputs, or run models. Other files test their subjects quickly.
SLOW_FILES = {
    "analysis/test_image_groups.py",
    "analysis/test_tuning.py",
    "api/test_saving.py",
    "cli/test_advice.py",
    "compat/test_edits.py",
    "compat/test_quirks.py",
    "cost/test_running_models.py",
    "data/test_masks_and_keypoints.py",
    "detection/checks/test_no_false_alarm.py",
    "detection/checks/test_planted_mistakes.py",
    "detection/checks/test_search.py",
    "io/formats/test_round_trips.py",
    "io/test_one_answer.py",
    "io/test_reading_defaults.py",
    "test_growth.py",
    "test_routes_agree.py",
}


@pytest.hookimpl(tryfirst=True)  # before -m selects by the marks
def pytest_collection_modifyitems(items):
    """Mark the slow files and the tests on public data or in browsers, and make all these strict.

    Users would see a library's warning about one of deteval's calls, so a slow test fails on it.
    `make test` does not, because it must pass with whatever versions a newcomer installs.
    """
    slow_paths = {Path(__file__).parent / name for name in SLOW_FILES}
    strict = pytest.mark.filterwarnings(
        r"error::DeprecationWarning:deteval\..*", r"error::FutureWarning:deteval\..*"
    )
    for item in items:
        if item.path in slow_paths or not {"data", "browsers"}.isdisjoint(item.fixturenames):
            item.add_marker("slow")
        if item.get_closest_marker("slow"):
            item.add_marker(strict, append=False)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which may not be kept in the project."""
    folder = Path(os.environ.get("DETEVAL_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the public data sets are not in {folder}; set DETEVAL_DATA")
    return folder


@pytest.fixture(scope="session")
def fixtures():
    return ROOT / "fixtures"


@pytest.fixture(scope="session")
def demo(fixtures):
    return fixtures / "demo" / "gt.json", fixtures / "demo" / "dt.json"


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run a command in this process."""

    def run(*words):
        capsys.readouterr()
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return Run(status, *capsys.readouterr())

    return run


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Write files into an empty folder, which becomes the current one."""
    monkeypatch.chdir(tmp_path)
    return partial(write_files, tmp_path)
