"""Runs kernels on threads, and reports their progress.

Each call has its own thread pool, so concurrent callers share nothing and a fork inherits none.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import TypeVar

from deteval._utils.errors import InputError, short_repr

Item = TypeVar("Item")
Output = TypeVar("Output")
Other = TypeVar("Other")
Progress = Callable[[str, int, int], None]  # stage, steps done, steps in all

# Past this, threads spend their time waiting for the interpreter lock between kernels.
_MAX_DEFAULT_THREADS = 16

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def using(threads: int | None = None, progress: Progress | None = None) -> Iterator[None]:
    """Set the number of threads and the progress callback. None keeps the current setting."""
    if threads is not None and (not isinstance(threads, Integral) or threads < 1):
        raise InputError(
            f"threads must be a whole number of at least 1, not {short_repr(threads)}."
        )
    threads_before = _threads.set(threads or _threads.get())
    progress_before = _progress.set(progress or _progress.get())
    try:
        yield
    finally:
        _threads.reset(threads_before)
        _progress.reset(progress_before)


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _threads.get() or min(cores or 1, _MAX_DEFAULT_THREADS)


def progress() -> Progress | None:
    return _progress.get()


def report(stage: str, done: int, total: int) -> None:
    if callback := progress():
        callback(stage, done, total)


def background(threads: int | None, progress: Progress | None = None, size: int = 1) -> Executor:
    """A pool of `size` threads, whose tasks may use `threads` in turn."""
    return ThreadPoolExecutor(size, "deteval", _configure, (threads, progress))


def _configure(threads: int | None, progress: Progress | None) -> None:
    _threads.set(threads)
    _progress.set(progress)


def start(call: Callable[[], Output], *, with_progress: bool = False) -> Future[Output]:
    """Run `call` on another thread. If only one is allowed, run it now."""
    if thread_count() == 1:
        future: Future[Output] = Future()
        future.set_result(call())
        return future
    pool = background(thread_count(), progress() if with_progress else None)
    future = pool.submit(call)
    pool.shutdown(wait=False)
    return future


def run_both(first: Callable[[], Other], second: Callable[[], Output]) -> tuple[Other, Output]:
    """Run two independent steps at once. If both fail, the error of `first` is raised."""
    return run_beside(start(first), second)


def run_beside(first: Future[Other], second: Callable[[], Output]) -> tuple[Other, Output]:
    """Like `run_both`, for a first step that has already been started."""
    try:
        output = second()
    except Exception:
        first.result()
        raise
    return first.result(), output


def imap(
    task: Callable[[Item], Output], items: Sequence[Item], stage: str | None = None
) -> Generator[Output, None, None]:
    """Yield ``task(item)`` in order. Threads work a few items ahead, which bounds the memory."""
    threads = min(thread_count(), len(items))
    outputs = map(task, items) if threads <= 1 else _on_threads(task, items, threads)
    for done, output in enumerate(outputs, 1):
        if stage:
            report(stage, done, len(items))
        yield output


def map_all(
    task: Callable[[Item], Output], items: Sequence[Item], stage: str | None = None
) -> list[Output]:
    return list(imap(task, items, stage))


def chunks(count: int, size: int) -> list[tuple[int, int]]:
    """Cut ``range(count)`` into (start, stop) pieces. There is always at least one."""
    return [(first, min(first + size, count)) for first in range(0, max(count, 1), size)]


def _on_threads(
    task: Callable[[Item], Output], items: Sequence[Item], threads: int
) -> Iterator[Output]:
    pool = background(1, size=threads)  # a task that calls `imap` itself stays on its own thread
    pending: deque[Future[Output]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(task, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
