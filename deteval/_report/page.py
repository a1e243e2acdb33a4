"""Write one HTML file with a result, its diagnosis and, for two models, their comparison."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from deteval._analysis.comparison.result import Comparison
from deteval._analysis.diagnosis.groups import SliceSource
from deteval._analysis.diagnosis.result import Diagnosis
from deteval._analysis.requirements.result import Check
from deteval._analysis.thresholds import Thresholds
from deteval._data.annotations import files_of
from deteval._detection.scores import DetectionScores
from deteval._report import markup
from deteval._report.analyses import PageSettings, analyse, model_names
from deteval._report.explorer.budget import Embedded, embed
from deteval._report.explorer.data import Explorer
from deteval._report.explorer.packing import pack
from deteval._report.pictures import PictureFolder
from deteval._utils import parallel
from deteval._utils.display import Block
from deteval._utils.errors import Accept, Finding, emit_warnings, short_repr, suggest
from deteval._utils.files import PathLike
from deteval._utils.outputs import REPORT, guard, write_text
from deteval._utils.records import json_fields
from deteval._utils.result import Result
from deteval._utils.text import pluralize

_DETECTIONS_PER_MB = 60_000  # of all models together, which fills about half of the file
_LEAST_FOR_SCENES = 300_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Result):
    """An HTML page and the results that it shows.

    `to_dict` has each model's "name", "eval", "diagnose" and "thresholds" under "models", and the
    comparison under "compare".

    Attributes
    ----------
    html : str
        The complete page, with its styles, scripts and pictures embedded.
    names : tuple of str
        The name of each model.
    diagnoses : tuple of Diagnosis
        The result of `deteval.diagnose` for each model.
    thresholds : tuple of Thresholds
        The result of `deteval.thresholds` for each model.
    comparison : Comparison or None
        The result of `deteval.compare`, or None if there is only one model.
    warnings : tuple of Finding
        All warnings that the page lists, from the evaluation onwards.
    """

    html: str
    names: tuple[str, ...]
    diagnoses: tuple[Diagnosis, ...]
    thresholds: tuple[Thresholds, ...]
    comparison: Comparison | None
    warnings: tuple[Finding, ...]
    notes = ()

    def _json(self) -> dict[str, Any]:
        models = zip(self.names, self.diagnoses, self.thresholds, strict=True)
        return {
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
        }

    def _records(self) -> list[dict[str, Any]]:
        results = (diagnosis.result for diagnosis in self.diagnoses)
        return [
            json_fields({"model": name, **result.metrics})
            for name, result in zip(self.names, results, strict=True)
        ]

    def _blocks(self) -> list[Block]:
        return [self.comparison.conclusion if self.comparison else self.diagnoses[0].summary[0]]

    def __repr__(self) -> str:
        return f"<Report of {' and '.join(self.names)}: {len(self.html) / 1e6:.2f} MB>"


def write_report(
    path: PathLike | None,
    result: DetectionScores,
    other: DetectionScores | None = None,
    *,
    images: PathLike | None = None,
    title: str | None = None,
    names: Sequence[str] | None = None,
    check: Check | None = None,
    top: int = PageSettings.top,
    score: float | None = None,
    precision: float | None = None,
    recall: float | None = None,
    beta: float = PageSettings.beta,
    by_bound: bool = False,
    slice_by: str | Sequence[str] = (),
    slices: SliceSource | None = None,
    resamples: int = PageSettings.resamples,
    seed: int = PageSettings.seed,
    confidence: float = PageSettings.confidence,
    group_by: str | None = None,
    strict: bool = False,
    accept: Accept = None,
    threads: int | None = None,
    max_size: float = PageSettings.max_size,
    overwrite: bool = False,
) -> Report:
    """Write a self-contained HTML report on one detector, or on two with their comparison.

    The page opens offline, and leads from every count to its objects. Its numbers are those of
    `deteval.diagnose`, `deteval.thresholds` and `deteval.compare`.

    Parameters
    ----------
    path : path or None
        The file to write. With None, the page is only returned, as `Report.html`.
    result : DetectionResult
        The result of `deteval.evaluate`. In a comparison, this is model A.
    other : DetectionResult, optional
        Model B, evaluated on the same ground truth under the same protocol. The page then shows
        what B fixed and what it broke.
    images : path, optional
        The folder of pictures. Without it, boxes are drawn on blank frames.
    title : str, optional
        The title of the page. The default says what was evaluated, on how many images.
    names : list of str, optional
        One name per model. The default is the name of each detections file.
    check : Check, optional
        The result of `deteval.check` for the same model, whose verdicts then stand on the first
        screen. With two models, check B, with A as the baseline.
    top : int, default 12
        How many pictures to show at a time, at most 200.
    score : float, optional
        The score threshold at which the page opens. The default is the one that is recommended
        for all classes together, of model A. In a comparison, it is also the lowest score at which
        an object counts as found.
    precision, recall : float, optional
        The precision or recall that the recommended score thresholds must reach, as in
        `deteval.thresholds`.
    beta : float, default 1.0
        The beta of the F-score that the recommended thresholds maximise, if neither or both of
        `precision` and `recall` are given.
    by_bound : bool, default False
        Require the lower confidence bound, not only the estimate, to reach `precision` or `recall`.
    slice_by : str or list of str, optional
        Image fields, or columns of `slices`, by which images are grouped and scored separately.
    slices : path or mapping, optional
        A CSV file with a column of images and columns of groups, or the group of each image.
    resamples : int, default 1000
        The number of bootstrap resamples of the images in a comparison.
    seed : int, default 0
        The seed of the bootstrap, and of the cross-validation of the thresholds.
    confidence : float, default 0.95
        The level of the comparison's intervals and of the thresholds' lower bounds.
    group_by : str, optional
        The field of the images whose groups are kept together, such as a patient, or "none". By
        default their sequences, if they have any; a few are divided into blocks of frames.
    strict : bool, default False
        Raise an error instead of a warning, for example about a missing picture.
    accept : list of str, optional
        The codes of refusals that are to be warnings instead, as for `deteval.evaluate`.
    threads : int, optional
        The number of threads. The default depends on the available cores.
    max_size : float, default 9
        The size of the file in MB, from 1 to 500. Shapes and pictures are added until it is
        reached, and the page says what was left out.
    overwrite : bool, default False
        Let `path` replace any file but an input. By default it replaces only an earlier report.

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
    settings = PageSettings.from_keywords(locals())
    results = [result] if other is None else [result, other]
    if path is not None:
        sides = (
            rows for model in results for rows in (model.matches.truth, model.matches.detections)
        )
        guard(path, REPORT, files_of(*sides), overwrite)
    report = make_report(results, settings)
    if path is not None:
        write_text(path, report.html)
    return report


def make_report(results: Sequence[DetectionScores], settings: PageSettings) -> Report:
    """Make the page of one or two results, without writing it."""
    max_size, images = settings.max_size, settings.images
    with parallel.using(settings.threads):
        explorer = Explorer(results, settings, int(max_size * _DETECTIONS_PER_MB) // len(results))
        names = model_names(results, settings.names)
        folder = None if images is None else explorer.picture_folder(images)
        packing = parallel.start(
            lambda: [("core", pack(explorer.core(names))), ("layers", pack(explorer.layers()))]
        )
        analyses = analyse(explorer.results, explorer.score, settings)
        slots = markup.whole_set(explorer, analyses, analyses.warnings)
        parts = packing.result()
        frame = markup.page(explorer, names, settings.title, folder is not None, slots)
        free_bytes = (int(max_size * 1e6) - len(frame)) * 3 // 4  # base64 adds a third
        free_bytes -= sum(len(part) for _, part in parts)
        embedded = embed(explorer, folder, max(free_bytes * 49 // 50, _LEAST_FOR_SCENES))
    findings = _picture_warnings(explorer, embedded)
    emit_warnings(findings, strict=settings.strict, accept=settings.accept)
    listed = (*analyses.warnings, *findings)
    if findings:
        slots = markup.whole_set(explorer, analyses, listed)
    parts += [("scenes", chunk) for chunk in embedded.chunks]
    left_out = _left_out(explorer, embedded, folder)
    html = markup.page(explorer, names, settings.title, folder is not None, slots, parts, left_out)
    return Report(
        html=html, names=names, diagnoses=analyses.diagnoses, thresholds=analyses.thresholds,
        comparison=analyses.comparison, warnings=listed,
    )  # fmt: skip


def _picture_warnings(explorer: Explorer, embedded: Embedded) -> list[Finding]:
    faulty = {at: picture.problem for at, picture in embedded.pictures.items() if picture.problem}
    if not faulty:
        return []
    first, problem = next(iter(faulty.items()))
    message = (
        f"Of the {pluralize(len(embedded.pictures), 'image')} in the report, {len(faulty):,} lack "
        f"a fitting picture. For {short_repr(explorer.image_names[first])}, {problem}. "
        + suggest("Check the folder given with {}.", "images")
    )
    return [Finding("picture-unusable", message, len(faulty))]


def _left_out(explorer: Explorer, embedded: Embedded, folder: PictureFolder | None) -> list[str]:
    """Describe what did not fit in the file."""
    n_images, sentences = len(explorer.images), []
    for letter, model in zip("AB", explorer.models, strict=False):
        if len(model.rows) < len(model.table.ranked):
            whose = f" of {letter}" if len(explorer.models) > 1 else ""
            sentences.append(
                f"It counts the {len(model.rows):,} highest-scoring of "
                f"{len(model.table.ranked):,} detections{whose}, so its own AP and its counts "
                f"below a score of {model.score[-1]:.3g} leave the others out. The figures of the "
                "whole set count all."
            )
    if embedded.n_scenes < n_images:
        sentences.append(f"It draws {embedded.n_scenes:,} of the {n_images:,} images.")
    if embedded.floor is not None:
        sentences.append(f"It draws few detections that score below {embedded.floor:.3g}.")
    if folder is not None and len(embedded.pictures) < n_images:
        n_pictures = sum(picture.url is not None for picture in embedded.pictures.values())
        sentences.append(f"It has the pictures of {n_pictures:,} of the {n_images:,} images.")
    return sentences
