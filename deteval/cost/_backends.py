"""Choose how a model is counted: as an ONNX file or as a torch module."""

from __future__ import annotations

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from deteval._utils.errors import InputError
from deteval._utils.extras import import_extra
from deteval._utils.files import reporting_os_errors
from deteval._utils.model_files import runnable_name
from deteval.cost._inputs import Feed
from deteval.cost._result import Inspection

# The first bytes of a zip archive, as torch.save writes, and of pickles of protocols 2 to 5.
_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_USE_A_FACTORY = (
    "Export the model to ONNX, or write a function that builds it and name that: "
    "package.module:factory."
)


def inspecting(
    model: Any, feed: Feed, threads: int | None = None, provider: str | None = None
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
    name = runnable_name(str(path))
    advice = f"If you trust it, give the model as {name}." if name else _USE_A_FACTORY
    if start.startswith(_PICKLE_STARTS) or path.suffix.lower() in (".pkl", ".pickle"):
        raise InputError(
            f"{path} looks like a pickled checkpoint. It is not opened, since unpickling can run "
            f"any code. {advice}",
            "pickle",
        )
    if path.suffix.lower() == ".safetensors":
        raise InputError(f"{path} holds weights, but not the model's layers. {advice}")
