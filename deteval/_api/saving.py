"""`deteval.load`, which opens a saved result."""

from __future__ import annotations

import os

from deteval._api.result import DetectionResult
from deteval._detection.saving import load_scores
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import PathLike


def load(path: PathLike) -> DetectionResult:
    """Open a result that `DetectionResult.save` or ``deteval eval`` has saved.

    The file holds only JSON and arrays of numbers, so opening it runs none of its content.

    Parameters
    ----------
    path : path
        The file. The inputs that it was made from are not needed.

    Returns
    -------
    DetectionResult
        The result with all its matches, warnings and notes. The warnings are not issued again.

    Raises
    ------
    InputError
        If the file is no saved result, is damaged, or is in a newer format than this version reads.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load takes the path of a saved result: got {short_repr(path)}.")
    return DetectionResult._of(load_scores(os.fspath(path)))
