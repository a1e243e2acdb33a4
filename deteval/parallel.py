"""Runs kernels on threads, and reports how far they are.

A pool lives for one call only, so concurrent callers share nothing and a fork inherits none.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from numbers import Integral
from typing import TypeVar

from deteval.errors import InputError, shown

Item = TypeVar("Item")
Output = TypeVar("Output")
Other = TypeVar("Other")
Progress = Callable[[str, int, int], None]  # stage, steps done, steps in all

# Past this, threads spend their time waiting for the interpreter lock between kernels.
_MOST_DEFAULT_THREADS = 16

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)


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


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _threads.get() or min(cores or 1, _MOST_DEFAULT_THREADS)


def each(
    task: Callable[[Item], Output], items: Sequence[Item], stage: str | None = None
) -> Generator[Output, None, None]:
    """Yield ``task(item)`` in order, computed on threads a bounded distance ahead."""
    progress = _progress.get()
    for done, output in enumerate(_in_order(task, items), 1):
        if progress and stage:
            progress(stage, done, len(items))
        yield output


def run(
    task: Callable[[Item], Output], items: Sequence[Item], stage: str | None = None
) -> list[Output]:
    return list(each(task, items, stage))


def both(aside: Callable[[], Other], main: Callable[[], Output]) -> tuple[Other, Output]:
    """Two independent steps at once. Only `main` shows progress; if both fail, `aside` raises."""
    if thread_count() == 1:
        return aside(), main()
    context = copy_context()
    context.run(_progress.set, None)
    pool = ThreadPoolExecutor(1, "deteval")
    future = pool.submit(context.run, aside)
    pool.shutdown(wait=False)
    try:
        output = main()
    except Exception:
        future.result()
        raise
    return future.result(), output


def spans(count: int, size: int) -> list[tuple[int, int]]:
    """Cut ``range(count)`` into (start, stop) pieces; there is always at least one."""
    return [(start, min(start + size, count)) for start in range(0, max(count, 1), size)]


def _in_order(task: Callable[[Item], Output], items: Sequence[Item]) -> Iterator[Output]:
    threads = min(thread_count(), len(items))
    if threads <= 1:
        yield from map(task, items)
        return
    # A task that calls `each` itself stays on its own thread.
    pool = ThreadPoolExecutor(threads, "deteval", initializer=_threads.set, initargs=(1,))
    pending: deque[Future[Output]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(task, item))
            if len(pending) > 3 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
