"""Profile an ONNX file, a torch module, or a model that is named as `deteval.predict` takes it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from deteval._models.names import ModelName, is_model_name, parse_model
from deteval._models.runner import Runner as Detector
from deteval._models.runner import RunOptions, reporting_failures
from deteval._models.runners.factory import _Callable as FactoryModel
from deteval._models.runners.factory import forgetting_imports, import_factory
from deteval._utils.errors import InputError, emit_warnings, suggest
from deteval._utils.extras import import_extra
from deteval._utils.params import require_count
from deteval.cost._backends import inspecting
from deteval.cost._detector_cost import count_pass, feed_of, loading
from deteval.cost._inputs import Feed, Input, InputShapes, error_summary
from deteval.cost._result import Inspection, Profile
from deteval.cost._timing import WARMUP, Latency, Runner, measure_latency

_PICTURE = (640, 640)  # the size of the made-up picture from which a detector makes its input


@forgetting_imports()
def profile(
    model: Any,
    input_shape: InputShapes | None = None,
    *,
    input_dtype: str | Sequence[str] | None = None,
    inputs: Any = None,
    frames: int | None = None,
    warmup: int = WARMUP,
    runs: int | None = None,
    threads: int | None = None,
    provider: str | None = None,
    device: str | None = None,
    input_size: int | None = None,
) -> Profile:
    """Count a model's parameters, operations and memory access, and time its forward pass.

    Parameters
    ----------
    model : path, str or torch.nn.Module
        An ONNX file, a module, or a name such as "hf:facebook/detr-resnet-50",
        "ultralytics:best.pt", "torchvision:ssd300_vgg16" or "file.py:factory". A module runs in
        eval mode on its current device, and its state is restored afterwards.
    input_shape : sequence of int, list of them, or dict of them, optional
        The shape of each input, including the batch dimension, in order or by name. An ONNX file
        needs it only if it has dynamic dimensions. The inputs are filled with seeded noise in
        [0, 1), or with zeros if they are not floating point. A named detector's default is the
        input that it makes of a square picture.
    input_dtype : str or list of str, optional
        For torch only: one data type for all inputs or one for each, such as "int64". The default
        is the type of the weights.
    inputs : array, tensor, tuple or dict, optional
        Real inputs to use instead of `input_shape`, for models whose work depends on the values.
        A tuple holds positional arguments, and a dict holds arguments by name.
    frames : int, optional
        The number of images in one pass. The default is the first dimension of the first input.
    warmup : int, default 5
        The number of untimed passes before the timed ones.
    runs : int, optional
        The number of timed passes, with the same default as in `measure_latency`. With 0,
        the model is counted but not timed.
    threads : int, optional
        The number of CPU threads that the runtime may use.
    provider : str, optional
        For ONNX only: the execution provider of onnxruntime to time. The default is
        "CPUExecutionProvider".
    device : str, optional
        For a named model only: where it runs. The default is the accelerator, if there is one.
    input_size : int, optional
        For a named model only: the size to which it scales pictures, in place of its own.

    Returns
    -------
    Profile
        The counts for the whole batch, in total and by layer, and the latency.

    Raises
    ------
    InputError
        If the model cannot be read or does not run on the inputs. Pickled checkpoints are refused,
        because loading one can run arbitrary code.
    """
    require_count("frames", frames, optional=True)
    require_count("warmup", warmup, 0)
    require_count("runs", runs, 0, optional=True)
    require_count("threads", threads, optional=True)
    feed = Feed.of(input_shape, input_dtype, inputs)
    options = RunOptions(device, input_size)
    name = parse_model(model) if isinstance(model, str) and is_model_name(model) else None
    if name:
        model = _open(name, options)
    elif options != RunOptions():
        advice = suggest("{} and {} are for named models", "device", "input_size")
        raise InputError(
            advice
            + ", such as ultralytics:best.pt. "
            + suggest("See {} and {}.", "provider", "input_shape")
        )
    inspect = _inspecting_detector if isinstance(model, Detector) else inspecting
    with inspect(model, feed, threads, provider) as (result, runner):
        frames = int(frames or result.frames)
        latency = _timed(runner, frames, warmup, runs) if runner and runs != 0 else None
    emit_warnings(result.warnings)
    layers = tuple(layer for layer in result.layers if not layer.is_free)
    title = name.text if name else result.model
    return replace(result, model=title, frames=frames, layers=layers, latency=latency)


def _timed(runner: Runner, frames: int, warmup: int, runs: int | None) -> Latency:
    try:
        timed = measure_latency(
            runner.call, frames=frames, warmup=warmup, runs=runs, synchronize=runner.synchronize
        )
    except Exception as error:  # the user's code can raise anything
        raise InputError(
            f"The model ran once, but failed while it was timed: {type(error).__name__}: "
            f"{error_summary(error)}. " + suggest("With {} it is only counted.", runs=0)
        ) from error
    return replace(timed, hardware=runner.hardware, runtime=runner.runtime, threads=runner.threads)


def _open(name: ModelName, options: RunOptions) -> Any:
    """Load a named model. A factory may give a torch module, or a model that takes pictures."""
    if name.runner != "factory":
        with loading([name], options) as load:
            return load(name)
    torch = import_extra("torch", "torch")
    with reporting_failures(f"Cannot build {name.text}"):
        model = import_factory(name.target)
        if not isinstance(model, torch.nn.Module):
            model = model(**{key: value for key, value in asdict(options).items() if value})
    if isinstance(model, torch.nn.Module):
        return model
    if not callable(model):
        raise InputError(
            f"{name.text} gave a {type(model).__name__}. It must return a torch.nn.Module, or a "
            "callable that takes a list of Pillow images."
        )
    return FactoryModel(model, name.target, options.device)


@contextmanager
def _inspecting_detector(
    detector: Detector, feed: Feed, threads: int | None, provider: str | None
) -> Iterator[Inspection]:
    """Count a detector's network. By default its input is what the maker makes of a picture."""
    from PIL import Image

    pixels = np.random.default_rng(0).integers(0, 256, (*_PICTURE, 3), np.uint8)
    picture, is_fed = Image.fromarray(pixels), bool(feed.shapes or feed.values)
    if detector.network is not None:
        if not is_fed and (given := detector.network_input(picture)):
            feed = feed_of(detector, given)
        with inspecting(detector.network, feed, threads, provider) as inspection:
            yield inspection
        return
    if not isinstance(detector, FactoryModel):
        raise InputError(
            "Only weights and ONNX files are counted: profile those that this was exported from. "
            "deteval tradeoff times any export."
        )
    if is_fed or provider:
        raise InputError(
            "This factory's model takes pictures, and makes its network's input itself. "
            + suggest(
                "Leave out {}, or return the torch module.",
                "provider" if provider else "input_shape",
            )
        )
    from deteval.cost._torch_model import call_runner, using_threads

    with using_threads(threads):
        with reporting_failures("The model does not run on a picture"):
            detector([picture.copy()])  # it may build its network on the first call
            counted = count_pass(detector, picture)
        if not counted.parameters:
            raise InputError(
                "The model ran no PyTorch module with weights, so there is nothing to count. "
                "deteval tradeoff times any model."
            )
        inputs = (Input("picture", pixels.shape, pixels.dtype.name),)
        yield replace(counted, inputs=inputs), call_runner(lambda: detector([picture.copy()]))
