"""Runs a detector of Hugging Face's transformers, with its image processor."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from deteval._models.runner import NetworkInput, Runner, RunOptions, import_package, torch_device
from deteval._utils.errors import InputError, short_repr

if TYPE_CHECKING:
    from PIL.Image import Image

_PACKAGES = "transformers timm torch torchvision"


def load(target: str, options: RunOptions) -> Runner:
    # Otherwise transformers reports its use, and asks the hub to convert old checkpoints.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    import_package("torch", _PACKAGES)
    transformers = import_package("transformers", _PACKAGES)
    device, source = torch_device(options.device), os.path.expanduser(target)
    network, loading = transformers.AutoModelForObjectDetection.from_pretrained(
        source, trust_remote_code=False, weights_only=True, output_loading_info=True
    )
    if missing := sorted(loading["missing_keys"]):  # transformers has filled them at random
        raise InputError(
            f"{target} is no trained {type(network).__name__}: it lacks the weights "
            f"{short_repr(missing)}. Run any other kind of model through file.py:factory.",
            "model-failed",
        )
    processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    return _Detector(network.to(device).eval(), processor, device, options)


class _Detector(Runner):
    def __init__(self, network: Any, processor: Any, device: str, options: RunOptions) -> None:
        self.network, self.device, self._processor = network, device, processor
        self.class_names = network.config.id2label
        self._min_score = options.min_score or 0.0  # these models give a fixed number of boxes
        self._resizing = {}
        if options.input_size:
            self._resizing["size"] = _scaled(dict(processor.size), options.input_size)

    def network_input(self, picture: Image) -> NetworkInput:
        return NetworkInput((), self._inputs([picture]))

    def run(self, pictures: list[Image]) -> list[Any]:
        inputs = self._inputs(pictures)
        outputs = self._timed(lambda: self.network(**inputs))
        sizes = [(picture.height, picture.width) for picture in pictures]
        return self._processor.post_process_object_detection(
            outputs, threshold=self._min_score, target_sizes=sizes
        )

    def _inputs(self, pictures: list[Image]) -> dict[str, Any]:
        inputs = self._processor(images=pictures, return_tensors="pt", **self._resizing)
        return dict(inputs.to(device=self.device, dtype=self.network.dtype))


def _scaled(size: dict[str, int | None], shortest: int) -> dict[str, int]:
    """Scale all lengths of a processor's size alike, so that the least becomes `shortest`."""
    lengths = {name: length for name, length in size.items() if length}
    least = min(lengths.values())
    return {name: round(length * shortest / least) for name, length in lengths.items()}
