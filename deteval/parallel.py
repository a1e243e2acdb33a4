"""Runs kernels on threads, and reports how far they are.

Threads live for one call only, so concurrent callers share nothing and a fork inherits none.
`concurrent.futures` would serve, but importing it takes a twentieth of a whole run on COCO.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from numbers import Integral
from queue import SimpleQueue
from typing import Generic, TypeVar

from deteval.errors import InputError, shown

Item = TypeVar("Item")
Output = TypeVar("Output")
Other = TypeVar("Other")
Progress = Callable[[str, int, int], None]  # stage, steps done, steps in all

# Past this, threads spend their time waiting for the interpreter lock between kernels.
_MOST_DEFAULT_THREADS = 16

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)
_core_is_free: ContextVar[threading.Event | None] = ContextVar("core_is_free", default=None)


class Task(Generic[Output]):
    """A call that one thread runs, and whose outcome any thread can wait for."""

    def __init__(self, call: Callable[[], Output]) -> None:
        self._call = call
        self._done = threading.Event()
        self._error: BaseException | None = None

    def run(self) -> None:
        try:
            self._output = self._call()
        except BaseException as error:
            self._error = error
        self._done.set()

    def result(self) -> Output:
        self._done.wait()
        if self._error is not None:
            raise self._error
        return self._output


def start(call: Callable[[], Output]) -> Task[Output]:
    """Begin a step beside the caller's own, showing no progress; with one thread, run it now."""
    task = Task(call)
    if thread_count() == 1:
        task.run()
        task.result()
    else:
        context = copy_context()
        context.run(_progress.set, None)
        threading.Thread(target=context.run, args=(task.run,), name="deteval").start()
    return task


@contextmanager
def using(threads: int | None = None, progress: Progress | None = None) -> Iterator[None]:
    """Set the number of threads and the progress callback; None keeps the present one."""
    if threads is not None and (not isinstance(threads, Integral) or threads < 1):
        raise InputError(f"threads must be a whole number of at least 1, not {shown(threads)}.")
    threads_before = _threads.set(threads or _threads.get())
    progress_before = _progress.set(progress or _progress.get())
    try:
        yield
    finally:
        _threads.reset(threads_before)
        _progress.reset(progress_before)


@contextmanager
def sparing_a_core(until: threading.Event) -> Iterator[None]:
    """Leave one core to another thread, until that sets the event."""
    before = _core_is_free.set(until)
    try:
        yield
    finally:
        _core_is_free.reset(before)


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    spared = (is_free := _core_is_free.get()) is not None and not is_free.is_set()
    return _threads.get() or min(max((cores or 1) - spared, 1), _MOST_DEFAULT_THREADS)


def progress() -> Progress | None:
    return _progress.get()


def each(
    task: Callable[[Item], Output], items: Sequence[Item], stage: str | None = None
) -> Generator[Output, None, None]:
    """Yield ``task(item)`` in order, computed on threads a bounded distance ahead."""
    report = progress()
    for done, output in enumerate(_in_order(task, items), 1):
        if report and stage:
            report(stage, done, len(items))
        yield output


def run(
    task: Callable[[Item], Output], items: Sequence[Item], stage: str | None = None
) -> list[Output]:
    return list(each(task, items, stage))


def both(aside: Callable[[], Other], main: Callable[[], Output]) -> tuple[Other, Output]:
    """Two independent steps at once. If both fail, it is `aside` that raises."""
    return beside(start(aside), main)


def beside(task: Task[Other], main: Callable[[], Output]) -> tuple[Other, Output]:
    """:func:`both`, for a step that is already under way."""
    try:
        output = main()
    except Exception:
        task.result()
        raise
    return task.result(), output


def spans(count: int, size: int) -> list[tuple[int, int]]:
    """Cut ``range(count)`` into (start, stop) pieces; there is always at least one."""
    return [(first, min(first + size, count)) for first in range(0, max(count, 1), size)]


def _in_order(task: Callable[[Item], Output], items: Sequence[Item]) -> Iterator[Output]:
    for index, item in enumerate(items):
        if thread_count() > 1 and index < len(items) - 1:  # a spared core may come free midway
            yield from _on_threads(task, items[index:])
            return
        yield task(item)


def _on_threads(task: Callable[[Item], Output], items: Sequence[Item]) -> Iterator[Output]:
    threads = min(thread_count(), len(items))
    waiting: SimpleQueue[Task[Output] | None] = SimpleQueue()
    abandoned = threading.Event()

    def work() -> None:
        _threads.set(1)  # a task that calls `each` itself stays on its own thread
        while (own := waiting.get()) is not None and not abandoned.is_set():
            own.run()

    pending: deque[Task[Output]] = deque()
    try:
        for _ in range(threads):
            threading.Thread(target=work, name="deteval", daemon=True).start()
        for item in items:
            pending.append(Task(partial(task, item)))
            waiting.put(pending[-1])
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        abandoned.set()
        for _ in range(threads):
            waiting.put(None)
