"""Semantic segmentation: the classification of pixels, scored by mIoU and its relatives."""

from deteval.semantic._result import SemanticResult
from deteval.semantic.evaluation import Evaluator, evaluate

__all__ = ["Evaluator", "SemanticResult", "evaluate"]
