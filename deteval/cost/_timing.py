"""Measure the latency of a call, and record the hardware that it ran on."""

from __future__ import annotations

import math
import platform
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from deteval._utils.errors import InputError, short_repr
from deteval._utils.params import require_count
from deteval._utils.text import pluralize

WARMUP = 5
_MIN_RUNS, _MAX_RUNS, _ENOUGH_SECONDS = 20, 1000, 1.0


@dataclass(frozen=True)
class Latency:
    """The duration of each timed call, and the conditions of the measurement.

    Attributes
    ----------
    times_ms : tuple of float
        The duration of each timed call, in milliseconds.
    warmup : int
        The number of untimed calls that came first.
    frames : int
        The number of images that one call handles.
    hardware : str
        The name of the processor or accelerator.
    runtime : str
        The name and version of the software that ran the call.
    threads : int or None
        The number of CPU threads of the runtime, or None if it is unknown.
    """

    times_ms: tuple[float, ...]
    warmup: int
    frames: int
    hardware: str
    runtime: str
    threads: int | None = None

    @property
    def median_ms(self) -> float:
        """The median duration of a call."""
        return float(np.median(self.times_ms))

    @property
    def p95_ms(self) -> float:
        """The 95th percentile, interpolated linearly."""
        return float(np.percentile(self.times_ms, 95))

    @property
    def fps(self) -> float:
        """Frames per second at the median duration, or NaN if the clock measured zero."""
        return 1000 * self.frames / self.median_ms if self.median_ms else math.nan

    def __repr__(self) -> str:
        return (
            f"<Latency median {self.median_ms:.3f} ms, p95 {self.p95_ms:.3f} ms, "
            f"{self.fps:.1f} FPS: {self.runtime} on {self.hardware}>"
        )


@dataclass(frozen=True)
class Conditions:
    """How whole detectors were timed: on what hardware, and on how many real pictures."""

    hardware: str
    batch: int
    pictures: int

    @property
    def description(self) -> str:
        return (
            f"Timed end to end on {pluralize(self.pictures, 'decoded picture')}, "
            f"{self.batch} at a time, on {self.hardware}."
        )


@dataclass(frozen=True)
class Runner:
    """One forward pass, ready to be timed."""

    call: Callable[[], object]
    hardware: str
    runtime: str
    threads: int
    synchronize: Callable[[], object] = lambda: None


def measure_latency(
    call: Callable[[], object],
    *,
    frames: int = 1,
    warmup: int = WARMUP,
    runs: int | None = None,
    synchronize: Callable[[], object] | None = None,
    clock: Callable[[], float] = time.perf_counter,
) -> Latency:
    """Time any callable, such as a model with its pre- and post-processing.

    Parameters
    ----------
    call : callable
        The function to time. It is called without arguments.
    frames : int, default 1
        The number of images that one call handles, which is usually the batch size.
    warmup : int, default 5
        The number of untimed calls to make first.
    runs : int, optional
        The number of timed calls. By default there are at least 20, and then more until they
        have taken one second in total or 1000 have been made.
    synchronize : callable, optional
        A function that waits for the device. It is called before the clock starts and before it
        stops. The default is ``torch.cuda.synchronize`` if torch has initialised CUDA.
    clock : callable, default time.perf_counter
        A function that returns the time in seconds.

    Returns
    -------
    Latency
        The duration of each timed call, with the median and the frames per second.

    Examples
    --------
    >>> ticks = iter([0.0, 0.25, 1.0, 1.25])
    >>> measure_latency(lambda: None, frames=8, runs=2, clock=lambda: next(ticks)).fps
    32.0
    """
    require_count("frames", frames)
    require_count("warmup", warmup, 0)
    require_count("runs", runs, optional=True)
    if not callable(call):
        raise InputError(
            f"Cannot time {short_repr(call)}: pass a function, as in lambda: model(x)."
        )
    for _ in range(warmup):
        call()
    return time_calls(repeat(call), frames, warmup, runs, synchronize, clock)


def time_calls(
    calls: Iterator[Callable[[], object]],
    frames: int,
    warmup: int,
    runs: int | None,
    synchronize: Callable[[], object] | None = None,
    clock: Callable[[], float] = time.perf_counter,
) -> Latency:
    """Time calls after `warmup` others were made. Taking a call from `calls` is not timed."""
    wait = synchronize or _wait_for_cuda
    seconds: list[float] = []
    spent = 0.0
    while len(seconds) < (runs or (_MAX_RUNS if spent < _ENOUGH_SECONDS else _MIN_RUNS)):
        call = next(calls)
        wait()
        start = clock()
        call()
        wait()
        seconds.append(clock() - start)
        spent += seconds[-1]
    hardware = processor_name()
    if cuda := _cuda_in_use():
        hardware += f", {cuda.get_device_name()}"
    runtime = f"Python {platform.python_version()}"
    return Latency(tuple(1000 * s for s in seconds), warmup, frames, hardware, runtime)


def processor_name() -> str:
    with suppress(OSError):  # only Linux has this file
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _cuda_in_use() -> Any:
    """Return ``torch.cuda`` if the program has initialised it, and None otherwise."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _wait_for_cuda() -> None:
    if cuda := _cuda_in_use():
        cuda.synchronize()
