"""One HTML file that holds a result, its diagnosis and, of two models, their comparison."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import jinja2

from deteval._utils import parallel
from deteval._utils.files import PathLike, write_text
from deteval._utils.params import check_count
from deteval.analysis.bootstrap import MIN_IMAGES_OF_CLASS
from deteval.analysis.comparison import Comparison, compare
from deteval.analysis.diagnosis import Diagnosis, diagnose
from deteval.analysis.error_types import NAMES
from deteval.analysis.image_groups import SliceSource
from deteval.analysis.score_thresholds import Thresholds, describe, thresholds
from deteval.analysis.summary_text import MEANINGS
from deteval.data.tables import Classes
from deteval.errors import InputError, Message, pluralize, short_repr
from deteval.findings import Finding, emit_warnings
from deteval.report import chart_style, figures
from deteval.report.gallery import Gallery
from deteval.result import DetectionResult
from deteval.version import JSON_HEADER, __version__

MAX_WORST_IMAGES = 200


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report:
    """A page, and the results that it shows, one of each a model."""

    html: str
    names: tuple[str, ...]
    diagnoses: tuple[Diagnosis, ...]
    thresholds: tuple[Thresholds, ...]
    comparison: Comparison | None
    warnings: tuple[Finding, ...]  # all that the page lists

    def to_dict(self) -> dict[str, Any]:
        models = zip(self.names, self.diagnoses, self.thresholds, strict=True)
        return {
            **JSON_HEADER,
            "models": [
                {
                    "name": name,
                    "eval": found.result.to_dict(),
                    "diagnose": found.to_dict(),
                    "thresholds": cuts.to_dict(),
                }
                for name, found, cuts in models
            ],
            "compare": self.comparison and self.comparison.to_dict(),
            "warnings": [finding.to_dict() for finding in self.warnings],
        }

    def __repr__(self) -> str:
        return f"<Report of {' and '.join(self.names)}: {len(self.html) / 1e6:.2f} MB>"


def write_report(
    path: PathLike | None,
    result: DetectionResult,
    other: DetectionResult | None = None,
    *,
    images: PathLike | None = None,
    title: str | None = None,
    names: Sequence[str] | None = None,
    top: int = 12,
    score: float | None = None,
    precision: float | None = None,
    recall: float | None = None,
    beta: float = 1.0,
    by_bound: bool = False,
    slice_by: str | Sequence[str] = (),
    slices: SliceSource | None = None,
    min_score: float | None = None,
    resamples: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
    strict: bool = False,
    threads: int | None = None,
) -> Report:
    """Write one HTML file that opens offline.

    Parameters
    ----------
    path : path or None
        With None nothing is written; the page is :attr:`Report.html`.
    result, other : DetectionResult
        With `other`, `result` is model A, and the page says what B fixed and what it broke.
    images : path, optional
        The folder of pictures. Without it, boxes are drawn on blank frames.
    title : str, optional
    names : list of str, optional
        One a model. By default, the names of the detections' files.
    top : int, default 12
        How many of the worst images are shown.
    score, slice_by, slices
        As for :func:`deteval.diagnose`.
    precision, recall, beta, by_bound
        As for :func:`deteval.thresholds`.
    min_score, resamples
        As for :func:`deteval.compare`.
    seed, confidence
        Serve both.
    strict : bool, default False
        Refuse what would get a warning, such as a missing picture.
    """
    results = [result] if other is None else [result, other]
    if (top := check_count(top, "top")) > MAX_WORST_IMAGES:
        raise InputError(f"top must be at most {MAX_WORST_IMAGES}: got {top:,}.")
    if names is not None and (isinstance(names, str) or len(names) != len(results)):
        raise InputError(
            f"names must list {pluralize(len(results), 'name')}: got {short_repr(names)}."
        )

    def analyse(each: DetectionResult) -> tuple[Thresholds, Diagnosis]:
        return parallel.run_both(
            lambda: thresholds(
                each, precision=precision, recall=recall, beta=beta, by_bound=by_bound,
                confidence=confidence, seed=seed, strict=strict,
            ),
            lambda: diagnose(each, score=score, slice_by=slice_by, slices=slices, strict=strict),
        )  # fmt: skip

    with parallel.using(threads):
        cuts, diagnoses = zip(*map(analyse, results), strict=True)
        comparison = None if other is None else compare(
            result, other, iou=diagnoses[0].iou, min_score=min_score,
            resamples=resamples, seed=seed, confidence=confidence, strict=strict,
        )  # fmt: skip
        tables = [each.classes for each in results]
        entries = {key: entry for t in tables for key, entry in zip(t.ids, t.fields, strict=True)}
        classes = Classes.of((), entries)
        gallery = Gallery(diagnoses, comparison, classes, top, images)
    emit_warnings(gallery.warnings, strict=strict)
    sources = (*results, *diagnoses, *cuts, *([comparison] if comparison else []), gallery)
    warnings = tuple(dict.fromkeys(finding for each in sources for finding in each.warnings))
    called = tuple(map(str, names)) if names else _file_names(results)
    html = _template().render(
        title=title or " against ".join(reversed(called)),
        models=[_model(*each) for each in zip(called, diagnoses, cuts, strict=True)],
        truth=PurePath(result.matches.truth.origin.name).name,
        protocol=result.protocol,
        comparison=comparison,
        classes=classes,
        gallery=gallery,
        warnings=warnings,
        notes=list(dict.fromkeys(note for each in results for note in each.notes)),
        script_data={
            "classes": classes.names,
            "errors": NAMES,
            "minScore": comparison and comparison.min_score,
            "images": gallery.to_script(),
        },
    )
    if path is not None:
        write_text(path, html)
    return Report(
        html=html, names=called, diagnoses=diagnoses, thresholds=cuts, comparison=comparison,
        warnings=warnings,
    )  # fmt: skip


def _file_names(results: Sequence[DetectionResult]) -> tuple[str, ...]:
    """The shortest ends of the detections' paths that tell them apart."""
    paths = [PurePath(each.matches.detections.origin.name).parts for each in results]
    for length in range(1, max(map(len, paths)) + 1):
        names = tuple(str(PurePath(*parts[-length:])) for parts in paths)
        if len(set(names)) == len(names):
            return names
    return ("model A", "model B")[: len(results)]


def _model(name: str, found: Diagnosis, cuts: Thresholds) -> dict[str, Any]:
    result, scores = found.result, found.result.matches.detections.score
    rows = zip(result.per_class(), found.per_class(), strict=True)
    return {
        "name": name,
        "result": result,
        "found": found,
        "cuts": cuts,
        "goal": describe(cuts.goal),
        "classes": [each for each in rows if each[0]["objects"] or each[0]["detections"]],
        "curves": figures.precision_recall(found),
        "by_threshold": figures.by_threshold(result),
        "confusion": figures.confusion_grid(found),
        "lowest": min(float(scores.min(initial=0)), found.score),
        "highest": max(float(scores.max(initial=1)), found.score),
    }


def _is_defined(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def _number(value: float | None, style: str = ".3f") -> str:
    return format(value, style).replace("-", "\N{MINUS SIGN}") if _is_defined(value) else "n/a"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        finalize=lambda value: str(value) if isinstance(value, Message) else value,
        loader=jinja2.PackageLoader("deteval.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.tests["known"] = _is_defined
    environment.filters |= {
        "number": _number,
        "numbered": enumerate,
        "signed": lambda value: _number(value, "+.3f"),
        "tally": lambda value: f"{round(value, 2):,.12g}" if _is_defined(value) else "n/a",
        "pluralize": lambda value, *nouns: pluralize(int(value), *nouns),
    }
    environment.globals |= {
        "style": chart_style,
        "meanings": MEANINGS,
        "fewest_images": MIN_IMAGES_OF_CLASS,
        "version": __version__,
    }
    return environment.get_template("page.html")
