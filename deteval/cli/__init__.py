"""The command line."""

from __future__ import annotations

import gc
import os
import sys
from typing import NoReturn

from deteval.cli.commands import main

__all__ = ["main", "run"]


def run() -> NoReturn:
    """Run the program, in a process of its own."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = main(owns_process=True)
    except KeyboardInterrupt:
        status = 130
    if status not in (0, 1, 3):
        os._exit(status)  # neither wait for kernels, nor flush again what could not be written
    gc.freeze()  # spares the collector a last walk over every module
    sys.exit(status)
