"""Recognises a model's file by its name, without opening it."""

from __future__ import annotations

import os
import re
import shlex

from deteval._utils.errors import InputError
from deteval._utils.files import extension_of

_ULTRALYTICS = frozenset(("pt", "onnx", "engine", "torchscript", "tflite", "mlpackage"))


def has_runner(text: str) -> bool:
    """Tell whether the text is a MODEL of `predict`, and no file."""
    has_form = re.fullmatch(r"(hf|ultralytics|torchvision):[^/].*|.+\.py:\w+", text)
    return bool(has_form) and not os.path.exists(text)


def runnable_name(path: str) -> str | None:
    """Return the likeliest MODEL that runs this file or folder, or None if it is no model."""
    extension = extension_of(path)
    if extension in _ULTRALYTICS:
        return shlex.quote(f"ultralytics:{path}")
    if extension == "pth":
        return shlex.quote(f"torchvision:NAME:{path}")
    if extension in ("py", "ckpt"):
        return shlex.quote(f"{path if extension == 'py' else 'file.py'}:factory")
    folder = (os.path.dirname(path) or os.curdir) if extension == "safetensors" else path
    if os.path.isfile(os.path.join(folder, "preprocessor_config.json")):
        return shlex.quote(f"hf:{folder}")
    return None


def model_as_detections(path: str) -> InputError:
    """Return the error for a model's file that was given in place of its detections."""
    name = shlex.quote(path) if has_runner(path) else runnable_name(path)
    command = f"deteval predict {name or 'file.py:factory'} IMAGES -o dt.json"
    return InputError(
        f"{path} is a model, by its name, and not its detections. If you trust it, run "
        f"`{command}`, where IMAGES is a folder of pictures or a data.yaml. Then give dt.json.",
        "unknown-format",
    )
