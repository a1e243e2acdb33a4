"""Detection labels on their way through Hugging Face's `Trainer`.

`Trainer` takes the first axis of every tensor for the images. In a last batch of n images, short
of the batch size, it keeps the first n rows of each tensor, and so only n objects of each image.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deteval._utils.arrays import as_array
from deteval._utils.errors import Finding, InputError, short_repr
from deteval._utils.text import pluralize

_OF_OBJECTS = ("class_labels", "boxes", "area", "iscrowd")
_OF_IMAGE = ("image_id", "orig_size", "size")
_REMEDY = (
    " Call deteval.integrations.huggingface.keep_labels_whole(trainer) before evaluating, or "
    "choose a per_device_eval_batch_size that divides the number of images."
)


def pack(labels: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Turn one dict per image into one dict of tensors, each with a row per image."""
    import torch

    first = labels[0]
    if not isinstance(first, Mapping) or not {"class_labels", "boxes"} <= first.keys():
        raise InputError(
            "Each image's labels need class_labels and boxes, as the image processor gives them: "
            f"got {short_repr(first)}.",
            "missing-field",
        )
    device, counts = first["boxes"].device, [len(image["class_labels"]) for image in labels]
    packed = {"n_objects": torch.tensor(counts, device=device)}
    # All ranks must send the same keys in the same order and types, even for empty images.
    for key in filter(first.__contains__, _OF_OBJECTS):
        row, dtype = (4,) if key == "boxes" else (), torch.long
        if key in ("boxes", "area"):
            dtype = torch.float32
        packed[key] = torch.zeros(len(labels), max(*counts, 1), *row, dtype=dtype, device=device)
        for at, (image, count) in enumerate(zip(labels, counts, strict=True)):
            values = torch.as_tensor(image[key]).reshape(-1, *row)
            if len(values) != count:
                raise InputError(f"An image has {count:,} class_labels and {len(values):,} {key}.")
            packed[key][at, :count] = values
    for key in filter(first.__contains__, _OF_IMAGE):
        packed[key] = torch.stack([torch.as_tensor(image[key]).ravel() for image in labels]).to(
            device
        )
    return packed


def is_packed(labels: Any) -> bool:
    """Tell whether these labels come from `pack`."""
    return isinstance(labels, Mapping) and "n_objects" in labels


def unpack(packed: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Undo `pack`, after `Trainer` has gathered and perhaps joined the batches."""
    arrays = {key: as_array(values, key) for key, values in packed.items()}
    return [
        {key: rows[at, :count] if key in _OF_OBJECTS else rows[at] for key, rows in arrays.items()}
        for at, count in enumerate(arrays.pop("n_objects").tolist())
    ]


def has_lost_widths(targets: Any) -> bool:
    """Tell whether a batch of one image was truncated, which leaves only the image's height."""
    return len(targets) == 1 and np.shape(targets[0].get("orig_size")) == (1,)


def check_last_batch(targets: Any, batch_sizes: Sequence[int]) -> list[Finding]:
    """Report labels that were truncated, or that cannot be told from truncated ones."""
    if has_lost_widths(targets):
        message = "Trainer has truncated the labels of the last image, which cannot be scored."
        return [Finding("labels-cut", message + _REMEDY, 1)]
    size, labels = len(targets), [target.get("class_labels", ()) for target in targets]
    if size == 1 or max(map(len, labels)) != size:
        return []
    # An only batch may be short too, unless its labels were never tensors in a Trainer.
    is_only = len(batch_sizes) == 1 and _tensor_behind(labels[0]) is not None
    count = sum(len(image) == size and not _is_known_whole(image) for image in labels)
    if not count or not (is_only or size < max(batch_sizes)):
        return []
    message = (
        f"Trainer keeps only {size} objects for each image of a short last batch, and "
        f"{pluralize(count, 'image')} there came with just that many. Lost labels cannot be "
        "restored, and the scores would be wrong."
    )
    return [Finding("labels-cut", message + _REMEDY, count)]


def _tensor_behind(values: Any) -> Any:
    """Return the tensor that holds these values, or None."""
    tensor = values.base if isinstance(values, np.ndarray) else values
    return tensor if hasattr(tensor, "untyped_storage") else None


def _is_known_whole(values: Any) -> bool:
    """Return whether the labels are certain not to have been truncated.

    A truncated tensor is a view of a larger storage, until it is copied from an accelerator.
    """
    if (tensor := _tensor_behind(values)) is None:
        return False
    if tensor is not values:
        accelerate = sys.modules.get("accelerate")
        if accelerate is None or accelerate.PartialState().device.type != "cpu":
            return False
    return bool(tensor.untyped_storage().nbytes() == values.nbytes)
