"""Counts of models that take pictures, for `tradeoff` and `profile`."""

from pathlib import Path

import pytest
from support.painted import enter_set

NETWORKS = """
import numpy as np, torch
from finders import Finder


class Convolving(Finder):
    def __init__(self, channels, spectrum=False):
        super().__init__()
        self.network, self.spectrum = torch.nn.Conv2d(3, channels, 1), spectrum

    def find(self, picture):
        maps = self.network(torch.tensor(np.asarray(picture)).permute(2, 0, 1)[None] / 255)
        if self.spectrum:
            torch.fft.fft2(maps)
        return super().find(picture)


small = lambda: Convolving(2)
large = lambda: Convolving(5)
spectral = lambda: Convolving(1, spectrum=True)
"""


@pytest.fixture(autouse=True)
def painted(tmp_path, monkeypatch):
    # Every fourth picture is wide, so a sample of every second would have none or half of them.
    enter_set(tmp_path, monkeypatch, sizes=[(32, 32), (32, 32), (32, 32), (160, 32)] * 10)
    Path("networks.py").write_text(NETWORKS)


def test_operations_are_those_of_the_mean_picture(cli):
    models = "networks.py:large", "networks.py:small"
    report = cli("tradeoff", "gt.json", *models, "--runs", 1, "--json", "-").json
    small, large = report["models"]
    assert (small["flops"], large["flops"]) == (2 * 64 * 32 * 3 * 2, 2 * 64 * 32 * 3 * 5)
    assert (small["parameters"], large["parameter_bytes"]) == (8, 4 * 20)
    assert (report["cost"], report["frontier"]) == ("flops", ["networks.py:small"])
    assert (small["verdict"], large["verdict"]) == ("best", "equal")


def test_a_lower_bound_is_an_unknown_cost(cli):
    models = "networks.py:spectral", "networks.py:large", "finders:perfect"
    flags = "--max-flops", "1G", "--runs", 0, "--json", "-"
    report = cli("tradeoff", "gt.json", *models, *flags).json
    assert (report["best"], report["frontier"]) == ("networks.py:large", ["networks.py:large"])
    assert [model["parameters"] for model in report["models"]] == [20, 4, None]
    missing = [one["message"] for one in report["warnings"] if one["code"] == "missing-figure"]
    assert len(missing) == 2
    assert "fft" in missing[0]


def test_profile_gives_a_factorys_model_a_square_picture(cli):
    report = cli("profile", "networks.py:small", "--runs", 2, "--json", "-").json
    assert (report["macs"], report["parameters"]) == (640 * 640 * 3 * 2, 8)
    assert set(Path("calls.txt").read_text().split()) == {"640"}
    assert "nothing to count" in cli("profile", "finders:perfect").err
    assert "takes pictures" in cli("profile", "networks.py:small", "--input-shape", 1, 3).err
