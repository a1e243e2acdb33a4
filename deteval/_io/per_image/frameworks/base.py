"""What a framework's object is converted to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from deteval._data import Id
from deteval._utils.arrays import BoolArray, as_array


class Converted(dict[str, Any]):
    """A dict whose boxes are corners in pixels, whatever box format the caller has named."""

    names: Mapping[Id, str] = {}  # of its labels

    def named(self, names: Mapping[Id, str]) -> Converted:
        self.names = names
        return self


def size_entries(height_and_width: Any) -> dict[str, int]:
    height, width = as_array(height_and_width, "the image's size").ravel().tolist()[:2]
    return {"width": width, "height": height}


def resized_mask(mask: Any, width: int, height: int) -> BoolArray:
    """A binary mask at another size: those pixels that are more than half inside."""
    from PIL import Image

    picture = Image.fromarray((np.asarray(mask) > 0.5).astype(np.float32))
    return np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR)) > 0.5
