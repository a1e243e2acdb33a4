"""Exact, fast evaluation of object detectors. Start with `evaluate`."""

from __future__ import annotations

from importlib import import_module
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

from deteval.version import __version__

if TYPE_CHECKING:
    from deteval import (
        aggregate,
        classification,
        compat,
        cost,
        curves,
        distributed,
        matching,
        panoptic,
        plots,
        protocols,
        semantic,
    )
    from deteval.analysis.bootstrap import intervals
    from deteval.analysis.comparison import compare
    from deteval.analysis.diagnosis import diagnose
    from deteval.analysis.explanation import explain
    from deteval.analysis.leaderboard import leaderboard
    from deteval.analysis.score_thresholds import thresholds
    from deteval.data.annotations import Detections, GroundTruth
    from deteval.errors import InputError, InputWarning
    from deteval.evaluation import evaluate
    from deteval.evaluator import Evaluator
    from deteval.label_errors.audit import audit
    from deteval.protocols import Protocol
    from deteval.reading import read
    from deteval.report.page import write_report
    from deteval.result import DetectionResult
    from deteval.saving import load
    from deteval.tuning.applying import apply
    from deteval.tuning.tuning import tune
    from deteval.writing import write

__all__ = [
    "DetectionResult",
    "Detections",
    "Evaluator",
    "GroundTruth",
    "InputError",
    "InputWarning",
    "Protocol",
    "__version__",
    "aggregate",
    "apply",
    "audit",
    "classification",
    "compare",
    "compat",
    "cost",
    "curves",
    "diagnose",
    "distributed",
    "evaluate",
    "explain",
    "intervals",
    "leaderboard",
    "load",
    "matching",
    "panoptic",
    "plots",
    "protocols",
    "read",
    "semantic",
    "thresholds",
    "tune",
    "write",
    "write_report",
]

# Names are imported on first use, so that a command pays only for what it runs.
# Those of `__all__` that are not listed here are modules.
_HOMES = {
    "DetectionResult": "result",
    "Detections": "data.annotations",
    "Evaluator": "evaluator",
    "GroundTruth": "data.annotations",
    "InputError": "errors",
    "InputWarning": "errors",
    "Protocol": "protocols",
    "apply": "tuning.applying",
    "audit": "label_errors.audit",
    "compare": "analysis.comparison",
    "diagnose": "analysis.diagnosis",
    "evaluate": "evaluation",
    "explain": "analysis.explanation",
    "intervals": "analysis.bootstrap",
    "leaderboard": "analysis.leaderboard",
    "load": "saving",
    "read": "reading",
    "thresholds": "analysis.score_thresholds",
    "tune": "tuning.tuning",
    "write": "writing",
    "write_report": "report.page",
}


# Python looks in the current folder first, so there the source hides an installed copy.
if PathFinder.find_spec("_boxes", [f"{__path__[0]}/shapes"]) is None:
    raise ImportError(
        f"Python found deteval's source in {__path__[0]}, and its kernels are not built. Start "
        "Python in another folder to use an installed copy, or build this one with "
        "'pip install -e .'."
    )


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"deteval.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"deteval.{name}")
    raise AttributeError(f"module 'deteval' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
