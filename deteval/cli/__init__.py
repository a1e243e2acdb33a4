"""The command line."""

from __future__ import annotations

import gc
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from deteval.cli.commands import main
from deteval.cli.parser import BAD_INPUT

__all__ = ["main", "run"]


class _Stopped(BaseException):
    """A signal asks the program to end. Unwinding the stack removes any half-written output."""


def _stop(number: int, _: object) -> NoReturn:
    raise _Stopped(number)


def run() -> NoReturn:
    """Run the program, in a process of its own."""
    if sys.stdout is not None:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if sys.stderr is None:  # it was closed, and print() would use stdout instead
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), _stop)
    try:
        status = main(owns_process=True)
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except _Stopped as stopped:
        status = 128 + stopped.args[0]
    if status > 128:  # a signal or a closed pipe: do not wait for kernels that are still running
        os._exit(status)
    if status == BAD_INPUT:  # Python would try again to flush what could not be written
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError):
                stream.close()
    gc.freeze()  # spares the collector a last walk over every module
    sys.exit(status)
