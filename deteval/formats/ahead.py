"""Lets the command line read its files on idle cores while NumPy is still being imported.

What is read ahead must not be the first to import NumPy before :func:`wait_for_start_up`. It may
ask for the :func:`result` of a call that was started before it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

from deteval import parallel

Output = TypeVar("Output")
Call = tuple[Any, ...]  # a function and its arguments

_READER = "deteval ahead"
_tasks: dict[Call, parallel.Task[Any]] = {}
_watchers: dict[Call, parallel.Progress | None] = {}
_started_up = threading.Event()
_started_up.set()


def start(*calls: Call) -> None:
    """Make these calls in turn, in the background. One that is never asked for is only wasted."""
    tasks = {call: parallel.Task(partial(_run, call)) for call in calls}
    _tasks.update(tasks)
    _started_up.clear()

    def work() -> None:
        while tasks:
            tasks.pop(next(iter(tasks))).run()

    threading.Thread(target=work, name=_READER, daemon=True).start()


def result(function: Callable[..., Output], *arguments: Hashable) -> Output:
    """``function(*arguments)``, which may be under way. What was read ahead is handed over once."""
    if threading.current_thread().name != _READER:  # else start-up may still be going on
        _started_up.set()
    call = (function, *arguments)
    if (task := _tasks.pop(call, None)) is None:
        return function(*arguments)
    _watchers[call] = parallel.progress()
    return task.result()


def wait_for_start_up() -> None:
    """Two threads that import the same packages at once can see them half loaded."""
    _started_up.wait()


def _run(call: Call) -> Any:
    def relay(stage: str, done: int, total: int) -> None:
        if watcher := _watchers.get(call):
            watcher(stage, done, total)

    with parallel.using(progress=relay), parallel.sparing_a_core(until=_started_up):
        return call[0](*call[1:])
