"""Runs a model of Ultralytics, as weights or as any export, with its predictor."""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from deteval._models.runner import MIN_SCORE, NetworkInput, Runner, RunOptions, import_package
from deteval._utils.errors import InputError, suggest

if TYPE_CHECKING:
    from PIL.Image import Image

_IOU_TYPES = {"detect": "bbox", "segment": "segm", "pose": "keypoints", "obb": "obb"}
_SUPPRESSION_MS = 2000  # the least time that Ultralytics allows the suppression of one batch


def load(target: str, options: RunOptions) -> Runner:
    path = os.path.expanduser(target)
    # Ultralytics would download a file that is absent, and give a YAML file random weights.
    if not os.path.exists(path):
        raise InputError(f"{target} does not exist. Give the file of the weights, or an export.")
    if path.lower().endswith((".yaml", ".yml")):
        raise InputError(f"{target} holds no weights. Give a trained model, such as best.pt.")
    return _Predictor(_import_offline().YOLO(os.path.abspath(path)), path, options)


def _import_offline() -> Any:
    """Import Ultralytics so that it installs no package and sends no statistics."""
    os.environ.setdefault("YOLO_OFFLINE", "true")
    ultralytics = import_package("ultralytics", "ultralytics")
    # The caller may have imported it already, and then it has read its variables.
    checks: Any = import_module("ultralytics.utils.checks")
    checks.AUTOINSTALL = False
    import_module("ultralytics.utils.events").events.enabled = False
    return ultralytics


class _Predictor(Runner):
    def __init__(self, model: Any, path: str, options: RunOptions) -> None:
        from PIL import Image

        settings = {
            "conf": MIN_SCORE if options.min_score is None else options.min_score,
            "device": options.device,
            "retina_masks": True,  # at the picture's size, not the network's
            "verbose": False,
        }
        if options.input_size:
            settings["imgsz"] = options.input_size
        # This sets the predictor up. A stream that is never read runs nothing.
        model.predict(Image.new("RGB", (32, 32)), stream=True, **settings)
        self._predictor, backend = model.predictor, model.predictor.model
        if model.task not in _IOU_TYPES:
            raise InputError(f"{path} is no detector: its task is {model.task}.", "model-failed")
        self.iou_type, self.class_names = _IOU_TYPES[model.task], backend.names
        self.device = str(backend.device)
        if backend.format == "pt":
            self.network = backend.model
        elif backend.format == "onnx":
            self.network = path
        is_fixed = backend.format != "pt" and not backend.dynamic
        self._fixed_batch = backend.batch if is_fixed else None
        # Ultralytics would take the export's size without a word.
        if is_fixed and options.input_size and options.input_size != max(size := backend.imgsz):
            problem = f"{path} was exported for inputs of {size[1]} by {size[0]} pixels. "
            raise InputError(problem + suggest("Leave out {}.", "input_size"))

    def network_input(self, picture: Image) -> NetworkInput:
        self._predictor.setup_source([picture] * (self._fixed_batch or 1))
        return NetworkInput((self._predictor.preprocess(self._predictor.dataset.im0),))

    def run(self, pictures: list[Image]) -> list[Any]:
        """Give it Pillow's images, which it turns to BGR itself."""
        results, size = [], self._fixed_batch or len(pictures)
        for start in range(0, len(pictures), size):
            results += self._run_batch(pictures[start : start + size])
        self.network_seconds += sum(result.speed["inference"] for result in results) / 1000
        return results

    def _run_batch(self, batch: list[Image]) -> list[Any]:
        """Run one batch, and again each picture that the suppression may have run out of time for.

        Ultralytics leaves such pictures empty, but always finishes the first of a batch.
        """
        padding = batch[-1:] * ((self._fixed_batch or len(batch)) - len(batch))
        results: list[Any] = self._predictor(batch + padding)
        is_late = sum(result.speed["postprocess"] for result in results) >= _SUPPRESSION_MS
        return [
            self._run_batch([picture])[0] if is_late and index and not len(result) else result
            for index, (picture, result) in enumerate(zip(batch, results, strict=False))
        ]
