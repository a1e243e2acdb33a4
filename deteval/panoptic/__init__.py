"""Panoptic segmentation: PQ, SQ and RQ, by the rules of COCO's panopticapi."""

from deteval.panoptic._result import PanopticResult
from deteval.panoptic.evaluation import Evaluator, evaluate

__all__ = ["Evaluator", "PanopticResult", "evaluate"]
