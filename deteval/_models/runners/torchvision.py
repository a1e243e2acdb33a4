"""Runs a detector of torchvision, with the transforms and categories of its weights."""

from __future__ import annotations

import os
from argparse import Namespace
from pickle import UnpicklingError
from typing import TYPE_CHECKING, Any

from deteval._models.runner import (
    MIN_SCORE,
    NetworkInput,
    Runner,
    RunOptions,
    import_package,
    torch_device,
)
from deteval._utils.errors import InputError, short_repr, suggest

if TYPE_CHECKING:
    from PIL.Image import Image


def load(target: str, options: RunOptions) -> Runner:
    models = import_package("torchvision", "torch torchvision").models
    name, _, source = target.partition(":")
    if name not in (detectors := models.list_models(models.detection)):
        raise InputError(
            f"torchvision has no detector {short_repr(name)}: use {', '.join(detectors)}."
        )
    device, published = torch_device(options.device), models.get_model_weights(name)
    if (source or "DEFAULT") in published.__members__:
        weights = published[source or "DEFAULT"]
        network, categories = models.get_model(name, weights=weights), weights.meta["categories"]
    elif os.path.isfile(path := os.path.expanduser(source)):
        weights = published.DEFAULT
        try:
            network, categories = _from_file(name, path, weights.meta["categories"])
        except (UnpicklingError, RuntimeError, AttributeError) as error:
            raise InputError(
                f"{source} is no state dict of {name} as torchvision builds it. Run a changed or "
                "pickled model through file.py:factory.",
                "model-failed",
            ) from error
    else:
        raise InputError(
            f"{short_repr(source)} is neither a file nor one of the weights of {name}: "
            f"{', '.join(published.__members__)}."
        )
    return _Detector(network.to(device).eval(), weights.transforms(), categories, device, options)


def _from_file(name: str, path: str, categories: list[str]) -> tuple[Any, list[str]]:
    """Load a state dict. If it has another number of classes, their names are not known."""
    import torch
    from torchvision.models import get_model

    with torch.serialization.safe_globals([Namespace]):  # torchvision's scripts save their flags
        state = torch.load(path, map_location="cpu", weights_only=True)
    for key in ("model", "state_dict", "model_state_dict"):  # where training scripts put it
        state = state.get(key, state)
    network = get_model(name, weights=None, weights_backbone=None)
    # The layers whose outputs differ in number are those that have some for each class.
    counts = [
        len(categories) * len(state[key]) // len(tensor)
        for key, tensor in network.state_dict().items()
        if key in state and "head" in key and state[key].shape[:1] != tensor.shape[:1]
    ]
    if counts:
        network = get_model(name, weights=None, weights_backbone=None, num_classes=counts[0])
    network.load_state_dict(state)
    return network, [] if counts else categories


class _Detector(Runner):
    def __init__(
        self, network: Any, transforms: Any, categories: list[str], device: str, options: RunOptions
    ) -> None:
        self.network, self.device, self._transforms = network, device, transforms
        self.class_names = dict(enumerate(categories))
        heads = getattr(network, "roi_heads", network)
        heads.score_thresh = MIN_SCORE if options.min_score is None else options.min_score
        if getattr(heads, "mask_predictor", None):
            self.iou_type = "segm"
        elif getattr(heads, "keypoint_predictor", None):
            self.iou_type = "keypoints"
        if size := options.input_size:
            resizing = network.transform
            if resizing.fixed_size and resizing.fixed_size != (size, size):
                problem = f"This model takes only inputs of {resizing.fixed_size[0]} pixels. "
                raise InputError(problem + suggest("Leave out {}.", "input_size"))
            resizing.max_size = round(resizing.max_size * size / resizing.min_size[-1])
            resizing.min_size = (size,)

    def network_input(self, picture: Image) -> NetworkInput:
        return NetworkInput(([self._transforms(picture).to(self.device)],))

    def run(self, pictures: list[Image]) -> list[Any]:
        tensors = [self._transforms(picture).to(self.device) for picture in pictures]
        outputs = self._timed(lambda: self.network(tensors))
        for output in outputs:
            if "masks" in output:  # probabilities, which torchvision's own evaluation cuts here
                output["masks"] = output["masks"][:, 0] > 0.5
        return outputs
