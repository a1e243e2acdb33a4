"""The command line: a process of its own, set up to be quick before a command is loaded."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command in this process, and return its exit status."""
    from deteval.cli.commands import run_command

    return run_command(list(sys.argv[1:] if argv is None else argv))


def run() -> NoReturn:
    """The program."""
    try:
        _prepare_process(sys.argv[1:])
        status = main()
    except KeyboardInterrupt:
        status = 130
    except SystemExit as stop:
        if stop.code != 2 or sys.argv[1:2] == ["profile"]:
            raise
        status = 2  # a mistyped command, whose files may still be being read ahead
    # After a failure, neither wait for kernels nor flush again what could not be written. A plain
    # `eval` has flushed all, and loaded nothing that tidies up at exit.
    untidy = any(word.startswith(("--scheduler", "--plots", "--verify")) for word in sys.argv)
    if status not in (0, 1, 3) or (sys.argv[1:2] == ["eval"] and not untidy):
        os._exit(status)
    gc.freeze()  # spares the collector a last walk over every module
    sys.exit(status)


def _prepare_process(words: list[str]) -> None:
    gc.set_threshold(100_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if words[:1] == ["profile"]:  # which times the user's own code, as it would run
        return
    # NumPy would otherwise start a spinning thread for each core, for algebra that is never used.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A thread that is back from a kernel would wait 5 ms for its turn: longer than most take.
    sys.setswitchinterval(1e-4)
