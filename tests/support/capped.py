"""Runs a program in a process whose memory and time are capped."""

import os
import subprocess
import sys
import textwrap

import pytest

resource = pytest.importorskip("resource")
ONLY_ON_LINUX = pytest.mark.skipif(
    sys.platform != "linux", reason="uses Linux's limits and devices"
)
PREAMBLE = """
import warnings, numpy as np, deteval, deteval._utils.parallel
from deteval import Detections, GroundTruth, InputError
warnings.simplefilter("ignore", deteval.InputWarning)
"""


def capped(program, gigabytes=1.5):
    """What a program prints, under caps on address space and processor time."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (int(gigabytes * 2**30),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (90, 90))

    source = (
        PREAMBLE
        + "with deteval._utils.parallel.using(2):\n"
        + textwrap.indent(textwrap.dedent(program), "  ")
    )
    run = subprocess.run(
        [sys.executable, "-c", source],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"},
        preexec_fn=limit, capture_output=True, text=True, check=False,
    )  # fmt: skip
    assert run.returncode == 0, run.stderr
    return run.stdout.split()
