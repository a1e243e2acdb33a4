"""Profile a model, whichever runtime it is for."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from deteval._utils.files import reporting_os_errors
from deteval.cost.inputs import Feed, reason
from deteval.cost.layers import Inspection, Runner
from deteval.cost.result import Profile
from deteval.cost.timing import WARMUP, Latency, measure_latency, require_count
from deteval.errors import InputError, import_extra
from deteval.findings import emit_warnings

# The first bytes of a zip archive, as torch.save writes, and of pickles of protocols 2 to 5.
_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_USE_A_FACTORY = (
    "Export the model to ONNX, or write a function that builds it and name that: "
    "package.module:factory."
)


def profile(
    model: Any,
    input_shape: Sequence[int]
    | Sequence[Sequence[int]]
    | Mapping[Any, Sequence[int]]
    | None = None,
    *,
    input_dtype: str | Sequence[str] | None = None,
    inputs: Any = None,
    frames: int | None = None,
    warmup: int = WARMUP,
    runs: int | None = None,
    threads: int | None = None,
    provider: str | None = None,
) -> Profile:
    """Count a model's parameters, operations and memory traffic, and time its forward pass.

    Parameters
    ----------
    model : path of an ONNX file, or torch.nn.Module
        A module runs in eval mode on the device where it is, and is left as it was.
    input_shape : shape, list of shapes, or dict from input names to shapes
        With the batch dimension. An ONNX file needs it only for dynamic dimensions.
    input_dtype : str or list of str, optional
        For torch: "int64", say. By default the type of the weights.
    inputs : array or tensor, tuple of arguments, or dict of them by name, optional
        Real inputs, in place of `input_shape`, for work that depends on the values.
    frames : int, optional
        The images in one pass, if that is not the first dimension of the first input.
    warmup, runs : int, optional
        As in :func:`measure_latency`. With ``runs=0`` the model is counted but not timed.
    threads : int, optional
        The runtime's CPU threads.
    provider : str, default "CPUExecutionProvider"
        For ONNX: the execution provider of onnxruntime that is timed.

    Returns
    -------
    Profile
        Its counts are for the whole batch.
    """
    require_count("frames", frames, 1)
    require_count("warmup", warmup, 0)
    require_count("runs", runs, 0)
    require_count("threads", threads, 1)
    feed = Feed.of(input_shape, input_dtype, inputs)
    with _inspecting(model, feed, threads, provider) as found:
        frames = int(frames or found.frames)
        latency = _timed(found.runner, frames, warmup, runs) if found.runner and runs != 0 else None
    emit_warnings(found.findings)
    return Profile(
        model=Path(model).name if isinstance(model, str | os.PathLike) else type(model).__name__,
        inputs=tuple(found.inputs),
        frames=frames,
        layers=tuple(layer for layer in found.layers if not layer.is_free),
        buffer_bytes=found.buffer_bytes,
        latency=latency,
        warnings=tuple(found.findings),
    )


def _timed(runner: Runner, frames: int, warmup: int, runs: int | None) -> Latency:
    try:
        timed = measure_latency(
            runner.call, frames=frames, warmup=warmup, runs=runs, synchronize=runner.synchronize
        )
    except Exception as error:  # the user's code can raise anything
        raise InputError(
            f"The model ran once, but failed while it was timed: {type(error).__name__}: "
            f"{reason(error)}. With --runs 0 it is only counted."
        ) from error
    return replace(timed, hardware=runner.hardware, runtime=runner.runtime, threads=runner.threads)


def _inspecting(
    model: Any, feed: Feed, threads: int | None, provider: str | None
) -> AbstractContextManager[Inspection]:
    if isinstance(model, str | os.PathLike):
        _refuse_checkpoint(Path(model))
        import_extra("onnx", "onnx")
        import_extra("onnxruntime", "onnx")
        from deteval.cost.onnx_model import inspecting_file

        return inspecting_file(Path(model), feed, threads, provider)
    torch = sys.modules.get("torch")  # whoever has a module has imported it
    if torch is None or not isinstance(model, torch.nn.Module):
        raise InputError(
            f"Cannot profile a {type(model).__name__}: a model is a torch.nn.Module or the path of "
            "an ONNX file. Any callable can be timed with deteval.cost.measure_latency."
        )
    if provider:
        raise InputError("A provider is for ONNX files. A torch module runs where its weights are.")
    from deteval.cost.torch_model import inspecting_module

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
