"""Multi-object tracking: HOTA, CLEAR and Identity, by the rules of TrackEval."""

from deteval.tracking._evaluation import evaluate
from deteval.tracking._result import TrackingResult

__all__ = ["TrackingResult", "evaluate"]
