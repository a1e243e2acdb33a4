"""Count and time a loaded detector on pictures."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from deteval._models.names import ModelName
from deteval._models.runner import NetworkInput, Runner, RunOptions, import_package
from deteval.cost._backends import inspecting
from deteval.cost._inputs import Feed, Key
from deteval.cost._quantities import COSTS, FLOPS, PARAMETERS, SIZE, lower_bounds
from deteval.cost._result import Profile
from deteval.cost._timing import Latency, time_calls

if TYPE_CHECKING:
    from PIL.Image import Image


class Counts(NamedTuple):
    """A detector's costs by their keys, with NaN for each that is unknown, and the reason."""

    costs: dict[str, float]
    reason: str = ""


@contextmanager
def loading(
    names: Sequence[ModelName], options: RunOptions
) -> Iterator[Callable[[ModelName], Runner]]:
    """Give a function that loads each of these models with the same number of PyTorch's threads.

    Ultralytics changes that number for the whole process, so the order of the models would decide
    how fast they are. A factory is the user's own code, and may choose another number.
    """
    if any(name.runner != "factory" for name in names):
        import_package("torch", "torch")
    if (torch := sys.modules.get("torch")) is None:
        yield lambda name: name.load(options)
        return
    restore = partial(torch.set_num_threads, torch.get_num_threads())

    def load(name: ModelName) -> Runner:
        restore()
        runner = name.load(options)
        if name.runner != "factory":
            restore()
        return runner

    try:
        yield load
    finally:
        restore()


def feed_of(runner: Runner, given: NetworkInput) -> Feed:
    """Turn the arguments of a runner's network into the input of a profile."""
    values: dict[Key, object] = dict(enumerate(given.args))
    if isinstance(runner.network, str):  # onnxruntime takes arrays
        values = {key: tensor.cpu().numpy() for key, tensor in enumerate(given.args)}
    return Feed({}, {}, values | dict(given.kwargs.items()))


def count_detector(runner: Runner, pictures: Sequence[Image]) -> Counts:
    """Count the parameters, and the mean operations for one of these pictures."""
    profiles = list(_profiles(runner, pictures))
    costs = {cost.key: math.nan for cost in COSTS.values()}
    if not profiles or not all(one.parameters and one.flops for one in profiles):
        return Counts(costs, "Only PyTorch modules and Ultralytics' ONNX files can be counted.")
    costs[FLOPS.key] = fmean(one.flops / one.frames for one in profiles)
    costs[PARAMETERS.key] = max(one.parameters for one in profiles)
    costs[SIZE.key] = max(one.parameter_bytes for one in profiles)
    findings = dict.fromkeys(finding for one in profiles for finding in one.warnings)
    partial_counts = [finding for finding in findings if lower_bounds([finding.code])]
    costs |= dict.fromkeys(lower_bounds(one.code for one in partial_counts), math.nan)
    return Counts(costs, " ".join(one.message for one in partial_counts))


def _profiles(runner: Runner, pictures: Sequence[Image]) -> Iterator[Profile]:
    """Count one pass for each picture: that of the network, or all that a factory's model does."""
    by_shape: dict[tuple[int, ...], Profile] = {}  # to open an ONNX file takes longer than a pass
    for picture in pictures:
        if runner.network is None:
            if runner.iou_type is None and "torch" in sys.modules:
                yield count_pass(runner, picture)
        elif given := runner.network_input(picture):
            shape = tuple(given.args[0].shape) if isinstance(runner.network, str) else ()
            if not shape or shape not in by_shape:
                with inspecting(runner.network, feed_of(runner, given)) as (counted, _):
                    by_shape[shape] = counted
            yield by_shape[shape]


def count_pass(runner: Runner, picture: Image) -> Profile:
    """Count what PyTorch does while a factory's model runs on a picture."""
    from deteval.cost._torch_model import count_call

    return count_call(lambda: runner([picture.copy()]))


def time_detector(
    runner: Runner, pictures: Sequence[Image], batch: int, warmup: int, runs: int | None
) -> tuple[Latency, float]:
    """Time batches from decoded pictures to detections. Also return the network's share of that."""
    endless = cycle(pictures)

    def calls() -> Iterator[Callable[[], object]]:
        while True:  # a model may draw on its pictures, or shrink them in place
            yield partial(runner, [picture.copy() for picture in islice(endless, batch)])

    for call in islice(calls(), warmup):
        call()
    before = runner.network_seconds
    latency = time_calls(calls(), batch, warmup, runs)
    in_network = 1000 * (runner.network_seconds - before)
    return latency, in_network / sum(latency.times_ms) if in_network else math.nan
