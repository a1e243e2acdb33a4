"""Exact, fast evaluation of object detectors. Start with `evaluate`."""

from __future__ import annotations

from importlib import import_module
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

from deteval._utils.version import __version__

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
        tracking,
    )
    from deteval._analysis.audit.audit import Audit, audit
    from deteval._analysis.comparison.compare import compare
    from deteval._analysis.comparison.leaderboard import Leaderboard
    from deteval._analysis.comparison.result import Comparison
    from deteval._analysis.diagnosis.diagnose import diagnose
    from deteval._analysis.diagnosis.result import Diagnosis
    from deteval._analysis.diff.diff import diff
    from deteval._analysis.diff.result import Diff
    from deteval._analysis.explanation import Explanation
    from deteval._analysis.intervals import Intervals, intervals
    from deteval._analysis.requirements.result import Check
    from deteval._analysis.thresholds import Thresholds, thresholds
    from deteval._analysis.tuning.apply import apply
    from deteval._analysis.tuning.tune import Tuning, tune
    from deteval._api.analyses import explain, leaderboard
    from deteval._api.check import check
    from deteval._api.evaluate import evaluate
    from deteval._api.predict import predict
    from deteval._api.result import DetectionResult
    from deteval._api.saving import load
    from deteval._data.annotations import Detections, GroundTruth
    from deteval._io.read import read
    from deteval._io.write import write
    from deteval._report.gallery import Gallery
    from deteval._report.page import Report, write_report
    from deteval._utils.errors import InputError, InputWarning
    from deteval.evaluator import Evaluator
    from deteval.protocols import Protocol

__all__ = [
    "Audit",
    "Check",
    "Comparison",
    "DetectionResult",
    "Detections",
    "Diagnosis",
    "Diff",
    "Evaluator",
    "Explanation",
    "Gallery",
    "GroundTruth",
    "InputError",
    "InputWarning",
    "Intervals",
    "Leaderboard",
    "Protocol",
    "Report",
    "Thresholds",
    "Tuning",
    "__version__",
    "aggregate",
    "apply",
    "audit",
    "check",
    "classification",
    "compare",
    "compat",
    "cost",
    "curves",
    "diagnose",
    "diff",
    "distributed",
    "evaluate",
    "explain",
    "intervals",
    "leaderboard",
    "load",
    "matching",
    "panoptic",
    "plots",
    "predict",
    "protocols",
    "read",
    "semantic",
    "thresholds",
    "tracking",
    "tune",
    "write",
    "write_report",
]

# Names are imported on first use, so that a command pays only for what it runs.
# Those of `__all__` that are not listed here are modules.
_HOMES = {
    "Audit": "_analysis.audit.audit",
    "Check": "_analysis.requirements.result",
    "Comparison": "_analysis.comparison.result",
    "DetectionResult": "_api.result",
    "Detections": "_data.annotations",
    "Diagnosis": "_analysis.diagnosis.result",
    "Diff": "_analysis.diff.result",
    "Evaluator": "evaluator",
    "Explanation": "_analysis.explanation",
    "GroundTruth": "_data.annotations",
    "InputError": "_utils.errors",
    "InputWarning": "_utils.errors",
    "Intervals": "_analysis.intervals",
    "Leaderboard": "_analysis.comparison.leaderboard",
    "Protocol": "protocols",
    "Gallery": "_report.gallery",
    "Report": "_report.page",
    "Thresholds": "_analysis.thresholds",
    "Tuning": "_analysis.tuning.tune",
    "apply": "_analysis.tuning.apply",
    "audit": "_analysis.audit.audit",
    "check": "_api.check",
    "compare": "_analysis.comparison.compare",
    "diagnose": "_analysis.diagnosis.diagnose",
    "diff": "_analysis.diff.diff",
    "evaluate": "_api.evaluate",
    "explain": "_api.analyses",
    "intervals": "_analysis.intervals",
    "leaderboard": "_api.analyses",
    "load": "_api.saving",
    "predict": "_api.predict",
    "read": "_io.read",
    "thresholds": "_analysis.thresholds",
    "tune": "_analysis.tuning.tune",
    "write": "_io.write",
    "write_report": "_report.page",
}


# Python looks in the current folder first, so there the source hides an installed copy.
if PathFinder.find_spec("_boxes", [f"{__path__[0]}/_data/shapes"]) is None:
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
