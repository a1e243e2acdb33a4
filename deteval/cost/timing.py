"""How long a call takes, and on what."""

from __future__ import annotations

import math
import platform
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from deteval.errors import InputError, short_repr

WARMUP = 5
_MIN_RUNS, _MAX_RUNS, _ENOUGH_SECONDS = 20, 1000, 1.0


@dataclass(frozen=True)
class Latency:
    """The duration of each timed call, and the conditions of the measurement."""

    times_ms: tuple[float, ...]
    warmup: int
    frames: int  # in one call
    hardware: str
    runtime: str
    threads: int | None = None

    @property
    def median_ms(self) -> float:
        return float(np.median(self.times_ms))

    @property
    def p95_ms(self) -> float:
        """The 95th percentile, interpolated linearly."""
        return float(np.percentile(self.times_ms, 95))

    @property
    def fps(self) -> float:
        """Frames per second at the median; NaN for a call too short for the clock."""
        return 1000 * self.frames / self.median_ms if self.median_ms else math.nan

    def __repr__(self) -> str:
        return (
            f"<Latency median {self.median_ms:.3f} ms, p95 {self.p95_ms:.3f} ms, "
            f"{self.fps:.1f} FPS: {self.runtime} on {self.hardware}>"
        )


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
    call : callable without arguments
    frames : int, default 1
        The images that one call handles: the batch size.
    warmup : int, default 5
        Calls made before the timed ones.
    runs : int, optional
        Timed calls. By default at least 20, then more until a second has passed or 1000 are made.
    synchronize : callable, optional
        Waits for the device; it is called before the clock starts and before it stops.
        By default ``torch.cuda.synchronize``, if the program has used CUDA through torch.
    clock : callable, default time.perf_counter
        Gives the time in seconds.

    Examples
    --------
    >>> ticks = iter([0.0, 0.25, 1.0, 1.25])
    >>> measure_latency(lambda: None, frames=8, runs=2, clock=lambda: next(ticks)).fps
    32.0
    """
    require_count("frames", frames, 1)
    require_count("warmup", warmup, 0)
    require_count("runs", runs, 1)
    if not callable(call):
        raise InputError(
            f"Cannot time {short_repr(call)}: pass a function, as in lambda: model(x)."
        )
    wait = synchronize or _wait_for_cuda
    for _ in range(warmup):
        call()
    seconds: list[float] = []
    spent = 0.0
    while len(seconds) < (runs or (_MAX_RUNS if spent < _ENOUGH_SECONDS else _MIN_RUNS)):
        wait()
        start = clock()
        call()
        wait()
        seconds.append(clock() - start)
        spent += seconds[-1]
    hardware = processor()
    if cuda := _cuda_in_use():
        hardware += f", {cuda.get_device_name()}"
    runtime = f"Python {platform.python_version()}"
    return Latency(tuple(1000 * s for s in seconds), warmup, frames, hardware, runtime)


def require_count(name: str, value: object, least: int) -> None:
    """Refuse an option that is given but is no whole number of at least `least`."""
    if value is not None and not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(
            f"{name} must be a whole number of {least} or more, not {short_repr(value)}."
        )


def processor() -> str:
    with suppress(OSError):  # only Linux has it
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _cuda_in_use() -> Any:
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _wait_for_cuda() -> None:
    if cuda := _cuda_in_use():
        cuda.synchronize()
