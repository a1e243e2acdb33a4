"""Panoptic segmentation: PQ, SQ and RQ, by the rules of COCO's panopticapi."""

from deteval.panoptic.evaluation import Evaluator, evaluate
from deteval.panoptic.result import PanopticResult

__all__ = ["Evaluator", "PanopticResult", "evaluate"]
