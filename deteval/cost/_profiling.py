"""Profile an ONNX file or a torch module, which may be named as ``package.module:factory``."""

from __future__ import annotations

import importlib
import os
import re
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from deteval._utils.errors import InputError, emit_warnings, suggest
from deteval._utils.extras import import_extra
from deteval._utils.files import reporting_os_errors
from deteval.cost._inputs import Feed, InputShapes, error_summary
from deteval.cost._result import Inspection, Profile
from deteval.cost._timing import WARMUP, Latency, Runner, measure_latency, require_count

# The first bytes of a zip archive, as torch.save writes, and of pickles of protocols 2 to 5.
_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_USE_A_FACTORY = (
    "Export the model to ONNX, or write a function that builds it and name that: "
    "package.module:factory."
)
_FACTORY = re.compile(r"(.+\.py|[\w.]+):[\w.]+")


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
) -> Profile:
    """Count a model's parameters, operations and memory access, and time its forward pass.

    Parameters
    ----------
    model : path or torch.nn.Module
        An ONNX file or a module. A module runs in eval mode on its current device, and its state
        is restored afterwards.
    input_shape : sequence of int, list of them, or dict of them, optional
        The shape of each input, including the batch dimension, in order or by name. An ONNX file
        needs it only if it has dynamic dimensions. The inputs are filled with seeded noise in
        [0, 1), or with zeros if they are not floating point.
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
    require_count("frames", frames, 1)
    require_count("warmup", warmup, 0)
    require_count("runs", runs, 0)
    require_count("threads", threads, 1)
    feed = Feed.of(input_shape, input_dtype, inputs)
    with _inspecting(model, feed, threads, provider) as (result, runner):
        frames = int(frames or result.frames)
        latency = _timed(runner, frames, warmup, runs) if runner and runs != 0 else None
    emit_warnings(result.warnings)
    layers = tuple(layer for layer in result.layers if not layer.is_free)
    return replace(result, frames=frames, layers=layers, latency=latency)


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


def _inspecting(
    model: Any, feed: Feed, threads: int | None, provider: str | None
) -> AbstractContextManager[Inspection]:
    """Choose the back end. The model can be timed until the returned context ends."""
    if isinstance(model, str | os.PathLike):
        _refuse_checkpoint(Path(model))
        import_extra("onnx", "onnx")
        import_extra("onnxruntime", "onnx")
        from deteval.cost._onnx_model import inspect_file

        return nullcontext(inspect_file(Path(model), feed, threads, provider))
    torch = sys.modules.get("torch")  # a caller with a torch module has already imported torch
    if torch is None or not isinstance(model, torch.nn.Module):
        raise InputError(
            f"Cannot profile a {type(model).__name__}: a model is a torch.nn.Module or the path of "
            "an ONNX file. Any callable can be timed with deteval.cost.measure_latency."
        )
    if provider:
        raise InputError("A provider is for ONNX files. A torch module runs where its weights are.")
    from deteval.cost._torch_model import inspecting_module

    return inspecting_module(model, feed, threads)


def _refuse_checkpoint(path: Path) -> None:
    with reporting_os_errors("read", path), path.open("rb") as file:
        start = file.read(10)
    if start.startswith(_PICKLE_STARTS) or path.suffix.lower() in (".pkl", ".pickle"):
        raise InputError(
            f"{path} looks like a pickled checkpoint. It is not opened, since unpickling can run "
            f"any code. {_USE_A_FACTORY}",
            "pickle",
        )
    if path.suffix.lower() == ".safetensors":
        raise InputError(f"{path} holds weights, but not the model's layers. {_USE_A_FACTORY}")


def is_factory_name(text: str) -> bool:
    """Return whether the text names a factory, and not an existing file."""
    return bool(_FACTORY.fullmatch(text)) and not os.path.exists(text)


def build_module(text: str) -> Any:
    """Import and call the factory, after adding its folder (or the current one) to ``sys.path``."""
    torch = import_extra("torch", "torch")
    module, _, name = text.rpartition(":")
    folder = Path()
    if module.endswith(".py"):
        folder, module = Path(module).parent, Path(module).stem
    sys.path.insert(0, str(folder.resolve()))
    try:
        model = attrgetter(name)(importlib.import_module(module))
        if not isinstance(model, torch.nn.Module):
            model = model()
    except Exception as error:  # the user's code can raise anything
        raise InputError(
            f"Cannot build {text}: {type(error).__name__}: {error_summary(error)}. "
            "Name a function or class that takes no arguments, in a module that imports from the "
            "current folder."
        ) from error
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"{text} gave a {type(model).__name__}. It must return a torch.nn.Module.")
    return model
