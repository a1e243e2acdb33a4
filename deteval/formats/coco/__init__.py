"""COCO JSON, from files and from memory."""

from collections.abc import Mapping, Sequence
from typing import Any

from deteval._utils.files import PathLike

CocoSource = PathLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]
