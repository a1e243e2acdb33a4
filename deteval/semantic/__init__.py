"""Semantic segmentation: the classification of pixels, scored by mIoU and its relatives."""

from deteval.semantic.evaluation import Evaluator, evaluate
from deteval.semantic.result import SemanticResult

__all__ = ["Evaluator", "SemanticResult", "evaluate"]
