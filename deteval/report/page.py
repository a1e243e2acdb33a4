"""Write one HTML file with a result, its diagnosis and, for two models, their comparison."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import PurePath
from typing import Any

import jinja2
import numpy as np

from deteval._utils import parallel
from deteval._utils.files import PathLike, write_text
from deteval._utils.params import check_count
from deteval.analysis.bootstrap import MIN_IMAGES_OF_CLASS
from deteval.analysis.comparison import Comparison, compare
from deteval.analysis.diagnosis import Diagnosis, diagnose
from deteval.analysis.error_types import NAMES
from deteval.analysis.groups import SliceSource
from deteval.analysis.score_thresholds import Thresholds, describe, thresholds
from deteval.analysis.summary_text import MEANINGS
from deteval.data import Classes, Id
from deteval.errors import Finding, InputError, Message, emit_warnings, pluralize, short_repr
from deteval.report import chart_style, figures
from deteval.report.gallery import Gallery
from deteval.result import DetectionResult
from deteval.version import JSON_HEADER, __version__

MAX_LISTED_CLASSES = 2000
MAX_WORST_IMAGES = 200


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report:
    """An HTML page and the results that it shows.

    Attributes
    ----------
    html : str
        The complete page, with its styles, scripts and pictures embedded.
    names : tuple of str
        The name of each model.
    diagnoses : tuple of Diagnosis
        The result of :func:`deteval.diagnose` for each model.
    thresholds : tuple of Thresholds
        The result of :func:`deteval.thresholds` for each model.
    comparison : Comparison or None
        The result of :func:`deteval.compare`, or None if there is only one model.
    warnings : tuple of Finding
        All warnings that the page lists, from the evaluation onwards.
    """

    html: str
    names: tuple[str, ...]
    diagnoses: tuple[Diagnosis, ...]
    thresholds: tuple[Thresholds, ...]
    comparison: Comparison | None
    warnings: tuple[Finding, ...]

    def to_dict(self) -> dict[str, Any]:
        """Convert the results behind the page to types that JSON can hold.

        Returns
        -------
        dict
            The JSON document of ``deteval report``. Under "models", it has the "name", "eval",
            "diagnose" and "thresholds" of each model. "compare" is None for a single model.
        """
        models = zip(self.names, self.diagnoses, self.thresholds, strict=True)
        return {
            **JSON_HEADER,
            "models": [
                {
                    "name": name,
                    "eval": diagnosis.result.to_dict(),
                    "diagnose": diagnosis.to_dict(),
                    "thresholds": score_thresholds.to_dict(),
                }
                for name, diagnosis, score_thresholds in models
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
    """Write a self-contained HTML report on one detector, or on two with their comparison.

    The page opens offline. Its numbers are those of :func:`deteval.diagnose`,
    :func:`deteval.thresholds` and :func:`deteval.compare`.

    Parameters
    ----------
    path : path or None
        The file to write. With None, the page is only returned, as :attr:`Report.html`.
    result : DetectionResult
        The result of :func:`deteval.evaluate`. In a comparison, this is model A.
    other : DetectionResult, optional
        Model B, evaluated on the same ground truth under the same protocol. The page then shows
        what B fixed and what it broke.
    images : path, optional
        The folder of pictures. Without it, boxes are drawn on blank frames.
    title : str, optional
        The title of the page. The default is made from the names of the models.
    names : list of str, optional
        One name per model. The default is the name of each detections file.
    top : int, default 12
        How many of the worst images to show, at most 200.
    score : float, optional
        The score threshold for precision, recall, the confusion matrix and the worst images. The
        default is the threshold with the best F1 over all classes.
    precision, recall : float, optional
        The precision or recall that the recommended score thresholds must reach, as in
        :func:`deteval.thresholds`.
    beta : float, default 1.0
        The beta of the F-score that the recommended thresholds maximise, if neither or both of
        `precision` and `recall` are given.
    by_bound : bool, default False
        Require the lower confidence bound, not only the estimate, to reach `precision` or `recall`.
    slice_by : str or list of str, optional
        Image fields, or columns of `slices`, by which images are grouped and scored separately.
    slices : path or mapping, optional
        A CSV file with a column of images and columns of groups, or the group of each image.
    min_score : float, optional
        In a comparison, the lowest score at which a detection counts as finding an object. By
        default any score counts.
    resamples : int, default 1000
        The number of bootstrap resamples of the images in a comparison.
    seed : int, default 0
        The seed of the bootstrap, and of the cross-validation of the thresholds.
    confidence : float, default 0.95
        The level of the comparison's intervals and of the thresholds' lower bounds.
    strict : bool, default False
        Raise an error instead of a warning, for example about a missing picture.
    threads : int, optional
        The number of threads. The default depends on the available cores.

    Returns
    -------
    Report
        The page and the results that it shows.

    Examples
    --------
    >>> from deteval import evaluate
    >>> gt = {"annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}]}
    >>> dt = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 8], "score": 0.9}]
    >>> report = write_report(None, evaluate(gt, dt), title="Baseline")
    >>> "<title>Baseline</title>" in report.html
    True
    """
    results = [result] if other is None else [result, other]
    if (top := check_count(top, "top")) > MAX_WORST_IMAGES:
        raise InputError(f"top must be at most {MAX_WORST_IMAGES}: got {top:,}.")
    if names is not None and (isinstance(names, str) or len(names) != len(results)):
        raise InputError(
            f"names must list {pluralize(len(results), 'name')}: got {short_repr(names)}."
        )

    def analyse(model: DetectionResult) -> tuple[Thresholds, Diagnosis]:
        return parallel.run_both(
            lambda: thresholds(
                model, precision=precision, recall=recall, beta=beta, by_bound=by_bound,
                confidence=confidence, seed=seed, strict=strict,
            ),
            lambda: diagnose(model, score=score, slice_by=slice_by, slices=slices, strict=strict),
        )  # fmt: skip

    with parallel.using(threads):
        recommended, diagnoses = zip(*map(analyse, results), strict=True)
        comparison = None if other is None else compare(
            result, other, iou=diagnoses[0].iou, min_score=min_score,
            resamples=resamples, seed=seed, confidence=confidence, strict=strict,
        )  # fmt: skip
        tables = [model.classes for model in results]
        entries = {key: entry for t in tables for key, entry in zip(t.ids, t.fields, strict=True)}
        classes = Classes.of((), entries)
        gallery = Gallery(diagnoses, comparison, classes, top, images)
    emit_warnings(gallery.warnings, strict=strict)
    sources = (*results, *diagnoses, *recommended, *([comparison] if comparison else []), gallery)
    warnings = tuple(dict.fromkeys(finding for source in sources for finding in source.warnings))
    names = tuple(map(str, names)) if names else _file_names(results)
    listed = _listed_classes(results)
    html = _template().render(
        title=title or " against ".join(reversed(names)),
        models=list(map(_model_context, names, diagnoses, recommended, repeat(listed))),
        listed=listed,
        truth=PurePath(result.matches.truth.origin.name).name,
        protocol=result.protocol,
        comparison=comparison,
        classes=classes,
        gallery=gallery,
        warnings=warnings,
        notes=list(dict.fromkeys(note for model in results for note in model.notes)),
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
        html=html, names=names, diagnoses=diagnoses, thresholds=recommended, comparison=comparison,
        warnings=warnings,
    )  # fmt: skip


def _listed_classes(results: Sequence[DetectionResult]) -> set[Id]:
    """The classes that get rows of their own: those with the most objects, then detections."""
    listed: set[Id] = set()
    for result in results:
        order = np.lexsort((-result.n_detections, -result.n_objects))[:MAX_LISTED_CLASSES]
        listed.update(result.classes.ids[at] for at in order.tolist())
    return listed


def _file_names(results: Sequence[DetectionResult]) -> tuple[str, ...]:
    """Name each model by the shortest end of its detections' path that is unique."""
    paths = [PurePath(result.matches.detections.origin.name).parts for result in results]
    for length in range(1, max(map(len, paths)) + 1):
        names = tuple(str(PurePath(*parts[-length:])) for parts in paths)
        if len(set(names)) == len(names):
            return names
    return ("model A", "model B")[: len(results)]


def _model_context(
    name: str, diagnosis: Diagnosis, recommended: Thresholds, listed: set[Id]
) -> dict[str, Any]:
    """Return what the templates need to know about one model."""
    result, scores = diagnosis.result, diagnosis.result.matches.detections.score
    rows = zip(result.per_class(), diagnosis.per_class(), strict=True)
    return {
        "name": name,
        "result": result,
        "diagnosis": diagnosis,
        "thresholds": recommended,
        "goal": describe(recommended.goal),
        "classes": [(row, kept) for row, kept in rows if row["objects"] or row["detections"]],
        "curves": figures.precision_recall(diagnosis, listed),
        "by_threshold": figures.by_threshold(result),
        "confusion": figures.confusion_grid(diagnosis),
        "lowest": min(float(scores.min(initial=0)), diagnosis.score),
        "highest": max(float(scores.max(initial=1)), diagnosis.score),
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
        "amount": lambda value: f"{round(value, 2):,.12g}" if _is_defined(value) else "n/a",
        "pluralize": lambda value, *nouns: pluralize(int(value), *nouns),
    }
    environment.globals |= {
        "style": chart_style,
        "meanings": MEANINGS,
        "min_images": MIN_IMAGES_OF_CLASS,
        "version": __version__,
    }
    return environment.get_template("page.html")
