"""What goes to the terminal: results, messages and the progress bar."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from deteval._utils import parallel
from deteval._utils.errors import Hint, InputError, option_wording
from deteval._utils.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.5  # quicker work shows no bar


def as_flag(hint: Hint) -> str:
    """An option as it is typed in the shell, such as ``--max-dets 1 10 300``."""
    from shlex import quote

    option, value = hint
    if option == "rules":
        return " ".join(f"--rule {name}={str(to).lower()}" for name, to in value.items())
    values = [] if value is None or value is True else value if type(value) is list else [value]
    if isinstance(value, dict):
        values = [f"{old}={new}" for old, new in value.items()]
    return " ".join([f"--{option.replace('_', '-')}", *(quote(str(one)) for one in values)])


@contextmanager
def options_as_flags() -> Iterator[None]:
    """Make errors, warnings and notes name flags instead of Python's keywords."""
    before = option_wording.set(as_flag)
    try:
        yield
    finally:
        option_wording.reset(before)


def print_message(kind: str, message: str) -> None:
    _Bar.clear()
    print(f"{kind}: {printable(message)}", file=sys.stderr, flush=True)


def print_lines(*lines: str) -> None:
    """Print lines of a result; users' text in them must have passed `printable`."""
    _Bar.clear()
    if sys.stdout is None:
        raise InputError("Cannot print the result: standard output is closed.", "file")
    try:
        print(*lines, sep="\n", flush=True)
    except BrokenPipeError:
        raise  # the reader has seen enough, which is no error
    except OSError as error:
        raise InputError(f"Cannot write to standard output: {error.strerror}.", "file") from error


class _Bar:
    """One bar on standard error, for whichever stage is running."""

    showing: Progress | None = None
    lock = threading.Lock()

    def __init__(self) -> None:
        self._start = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() - self._start < _QUIET_SECONDS:
            return
        with _Bar.lock:  # both inputs are read at once
            self._show(stage, done, total)

    def _show(self, stage: str, done: int, total: int) -> None:
        if _Bar.showing is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            _Bar.showing = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            _Bar.showing.add_task(printable(stage), total=total)
            _Bar.showing.start()
        (task,) = _Bar.showing.task_ids
        _Bar.showing.update(task, description=printable(stage), completed=done, total=total)

    @classmethod
    def clear(cls) -> None:
        if cls.showing is not None:
            cls.showing.stop()
            cls.showing = None


@contextmanager
def progress_bar() -> Iterator[None]:
    """Show the progress of long work, if standard error is a terminal."""
    try:
        with parallel.using(progress=_Bar() if sys.stderr.isatty() else None):
            yield
    finally:
        _Bar.clear()
