"""Finds the folders of pictures that lie beside a folder of labels."""

from __future__ import annotations

from deteval._io.files.folders import sibling_folder
from deteval._utils.files import is_folder

# Ultralytics' name comes first, and then that of Darknet and VOC.
_NAMES = ("images", "JPEGImages", "Images", "imgs", "img", "image", "pictures", "photos")


def image_folders_beside(labels: str) -> tuple[str, ...]:
    """Return the folders with a usual name that exist or, if none does, the most usual one."""
    folders = tuple(dict.fromkeys(sibling_folder(labels, "labels", name) for name in _NAMES))
    return tuple(filter(is_folder, folders)) or folders[:1]
