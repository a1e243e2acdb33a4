"""Runs a test module as the two ranks of a distributed job."""

import json
import os
import subprocess
import sys


def reports_of_two_ranks(script, folder, variables):
    """What each rank wrote to RANK.json. `variables(rank)` adds to its environment."""
    shared = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ranks = [
        subprocess.Popen([sys.executable, script, rank, folder], env=shared | variables(rank))
        for rank in "01"
    ]
    try:
        assert [each.wait(120) for each in ranks] == [0, 0]
    finally:
        for each in ranks:
            each.kill()
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in "01"]
