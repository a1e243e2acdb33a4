"""Files that come with the labels: class names, image lists, image sizes and image labels."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    """The readers are imported on use, since most runs need none of them."""
    module = "class_names" if name in ("read_names", "starts_with_header") else "images"
    return getattr(import_module(f"{__name__}.{module}"), name)
