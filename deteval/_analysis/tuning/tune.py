"""Tune post-processing on some images, and measure it on the others."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np

from deteval._analysis.comparison.result import Difference
from deteval._analysis.image_groups import Groups, group_images
from deteval._analysis.intervals import Resampler, Resampling
from deteval._analysis.operating_points import Counts, Goal, checked_goal, counts_by_image, describe
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._analysis.thresholds import thresholds_by_groups
from deteval._analysis.tuning import steps
from deteval._analysis.tuning.isotonic import ScoreMap, Targets
from deteval._analysis.tuning.settings import ClassSettings, InputSettings, Settings, settings_text
from deteval._data.annotations import files_of
from deteval._detection.matching.suppression import plain_overlap
from deteval._detection.scores import DetectionScores, as_deployed, rescored
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, json_number
from deteval._utils.display import Block, Table
from deteval._utils.errors import Accept, Finding, InputError, Log, emit_warnings
from deteval._utils.files import PathLike
from deteval._utils.outputs import SETTINGS, guard, write_text
from deteval._utils.params import check_choice, check_fraction
from deteval._utils.records import json_fields
from deteval._utils.result import Result
from deteval._utils.text import fraction, pluralize
from deteval.classification._counts import ratio

# Whether suppression reaches across classes, in each of the ways that are tried.
_SCOPES = {"auto": (False, True), "class": (False,), "all": (True,), "none": ()}
_CHANGES = {"mmAP": "mmAP", "f1": "F1", "squared_error": "the calibration"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tuning(Result):
    """Settings of post-processing and their effect, as `deteval.tune` returns them.

    Attributes
    ----------
    settings : dict
        What `deteval.apply` takes, in JSON types. The keys are listed in docs/thresholds.md.
    before, after : dict
        On the held-out images: "mmAP" without cuts, "mmAP_with_cuts", "f1", "precision", "recall"
        and "ece". Before, the detections are as given, with the best single cut.
    changes : dict
        For "mmAP", "f1" and the scores' "squared_error", a `Difference` with its `delta`,
        `interval` and `verdict`. The confidence holds for the three together.
    goal : Goal
        What the cuts were chosen for.
    is_reached : bool
        Whether the goal was met on the images for tuning, as for `deteval.thresholds`.
    groups : Groups
        The images that were kept together. Their `count` is that of the images, if none were.
    calibrate : str
        What calibrated scores stand for. "ece" is LaECE for "iou", and otherwise D-ECE.
    n_tuned, n_held_out : int
        The number of images in each part.
    warnings : tuple of Finding
        The warnings of the result, and those of the tuning.
    notes : tuple of str
        How the input was read.
    """

    settings: dict[str, Any]
    before: dict[str, float]
    after: dict[str, float]
    changes: dict[str, Difference]
    goal: Goal
    is_reached: bool
    groups: Groups
    calibrate: str
    n_tuned: int
    n_held_out: int
    warnings: tuple[Finding, ...]
    notes: tuple[str, ...]
    _inputs: tuple[str, ...] = ()

    @property
    def helps(self) -> bool:
        """Whether the held-out images show a gain in any of the `changes`."""
        return any(change.verdict == "better" for change in self.changes.values())

    @property
    def conclusion(self) -> str:
        """The verdicts as a sentence."""
        if self.groups.by and all(np.isnan(one.interval.low) for one in self.changes.values()):
            return "Inconclusive: too few groups of images are held out to judge the settings."
        better, worse = (
            " and ".join(
                _CHANGES[key] for key, change in self.changes.items() if change.verdict == kind
            )
            for kind in ("better", "worse")
        )
        loss = f" They make {worse} worse." if worse else ""
        for name, goal in (("precision", self.goal.precision), ("recall", self.goal.recall)):
            if goal is not None and self.after[name] < goal:
                loss += f" Held-out {name} is {self.after[name]:.4f}, short of {goal:g}."
        if better:
            return f"On the held-out images, the settings improve {better}.{loss}"
        return f"Nothing helps: the settings do not clearly beat one common threshold.{loss}"

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the settings as JSON, whole or not at all.

        Parameters
        ----------
        path : path
            The file. Earlier settings are replaced.
        overwrite : bool, default False
            Replace any other file too, but never an input.
        """
        guard(path, SETTINGS, self._inputs, overwrite)
        write_text(path, settings_text(self.settings))

    def _json(self) -> dict[str, Any]:
        return {
            "helps": self.helps,
            "before": json_fields(self.before),
            "after": json_fields(self.after),
            "changes": {key: change.to_dict() for key, change in self.changes.items()},
            "goal": asdict(self.goal),
            "reached": self.is_reached,
            **self.groups.to_dict(),
            "calibrate": self.calibrate,
            "images": {"tuned": self.n_tuned, "held_out": self.n_held_out},
            "settings": self.settings,
        }

    def _records(self) -> list[dict[str, Any]]:
        changes = self.changes | {"ece": self.changes["squared_error"]}
        verdicts = {key: change.verdict for key, change in changes.items()}
        return [
            {"score": key, "before": before, "after": self.after[key], "verdict": verdicts.get(key)}
            for key, before in self.before.items()
        ]

    def _blocks(self) -> Iterator[Block]:
        error = "LaECE" if self.calibrate == "iou" else "D-ECE"
        titles = {"mmAP_with_cuts": "mmAP with thresholds", "f1": "F1"}
        titles["ece"] = f"calibration error ({error})"
        rows = [
            [titles.get(key, key), fraction(before), fraction(after), verdict or ""]
            for key, before, after, verdict in (row.values() for row in self._records())
        ]
        yield from (self.conclusion, "", Table(list(self._steps()), (0, 1), has_header=False), "")
        yield from (Table([["held-out images", "before", "after", "verdict"], *rows], (0, 3)), "")
        yield (
            f"Tuned on {pluralize(self.n_tuned, 'image')}, and measured on {self.n_held_out:,} "
            "others. Before, the detections are as given, with one common threshold."
        )
        if self.groups.by is not None:
            yield f"The images were divided and resampled as {self.groups.description}."
        yield from self.notes

    def _steps(self) -> Iterator[list[str]]:
        """Describe each step of the settings in a row."""
        classes, (iou, across) = self.settings["classes"], self.settings["suppression"].values()
        scope = "across classes" if across else "within each class"
        yield ["suppression", "none" if iou is None else f"above an overlap of {iou:g}, {scope}"]
        count = sum(entry["calibration"] is not None for entry in classes)
        meaning = "its IoU" if self.calibrate == "iou" else "its chance of being correct"
        effect = (
            f"in {pluralize(count, 'class', 'classes')}, a detection's score predicts {meaning}"
        )
        yield ["calibration", effect if count else "none"]
        if chosen := sorted({entry["cut"] for entry in classes} - {None}):
            extent = f"to {chosen[-1]:g} by class" if len(chosen) > 1 else "in every class"
            yield ["thresholds", f"{chosen[0]:g} {extent}, for {describe(self.goal)}"]
        else:
            yield ["thresholds", "none"]

    def __repr__(self) -> str:
        moves = (f"{k} {self.before[k]:.4f} to {self.after[k]:.4f}" for k in ("mmAP", "f1", "ece"))
        return f"<Tuning: {', '.join(moves)}>"


def tune(
    result: DetectionScores,
    *,
    precision: float | None = None,
    recall: float | None = None,
    beta: float = 1.0,
    by_bound: bool = False,
    suppress: Literal["auto", "class", "all", "none"] = "auto",
    calibrate: Literal["iou", "precision", "none"] = "iou",
    held_out: float = 0.5,
    confidence: float = 0.95,
    seed: int = 0,
    group_by: str | None = None,
    strict: bool = False,
    accept: Accept = None,
    threads: int | None = None,
) -> Tuning:
    """Choose a suppression threshold, a calibration of the scores, and a cut for each class.

    A step that does not help on the images for tuning is left out. As in `deteval.thresholds`,
    no cap on detections applies unless it was chosen.

    Parameters
    ----------
    result : DetectionResult
        The result of `deteval.evaluate` on raw or lightly filtered detections.
    precision, recall, beta, by_bound : optional
        The goal of the cuts, as for `deteval.thresholds`. By default, the best F1.
    suppress : {"auto", "class", "all", "none"}, default "auto"
        Try suppression within each class, across all classes, both ways ("auto") or not at all.
    calibrate : {"iou", "precision", "none"}, default "iou"
        What a score should predict: the detection's IoU with its object, or its chance to be a hit.
    held_out : float, default 0.5
        The share of the images that are kept from tuning, to measure its effect.
    confidence : float, default 0.95
        The level of the verdicts, and of the bounds of `by_bound`.
    seed : int, default 0
        The seed that divides and resamples the images.
    group_by : str, optional
        The field of the images whose groups are kept together, such as a patient, or "none". By
        default their sequences, if they have any; a few are divided into blocks of frames.
    strict : bool, default False
        Raise an `InputError` instead of issuing a warning.
    accept : list of str, optional
        The codes of warnings that `strict` lets pass.
    threads : int, optional
        The maximum number of threads. It does not affect the settings.

    Returns
    -------
    Tuning
        The settings, with the scores before and after on the held-out images.

    Raises
    ------
    InputError
        If an argument is out of range, the detections have no scores, or fewer than two images
        have objects.
    """
    goal, log = checked_goal(Goal(precision, recall, beta, by_bound, confidence)), Log([], [])
    check_choice(suppress, "suppress", list(_SCOPES))
    check_choice(calibrate, "calibrate", ["iou", "precision", "none"])
    resampling = Resampling(seed=seed, confidence=1 - (1 - confidence) / len(_CHANGES))
    target = "iou" if calibrate == "iou" else "precision"
    with parallel.using(threads):
        result = as_deployed(result)
        groups = group_images([result.matches], result.matches.truth.images, group_by)
        is_held = _hold_out(result, groups, check_fraction(held_out, "held_out"), seed)
        known, unseen = _part(result, ~is_held), _part(result, is_held)
        known_groups = groups.take(~is_held)
        resampling = resampling.with_groups(
            groups.take(is_held), unseen, unseen.matches.truth.images
        )
        suppression = steps.choose_suppression(known, _SCOPES[suppress], goal.beta)
        thinned = suppression.of(known)
        maps = {} if calibrate == "none" else steps.choose_maps(thinned, target, known_groups)
        chosen = thresholds_by_groups(steps.with_maps(thinned, maps), goal, known_groups, seed=seed)
        log.findings.extend(one for one in chosen.warnings if one != known_groups.too_few())
        thresholds, default = steps.class_thresholds(chosen, log)

        thinned = suppression.of(unseen)
        before = _Measured(
            unseen,
            np.full(len(thresholds), steps.single_threshold(known, goal, known_groups)),
            target,
        )
        after = _Measured(steps.with_maps(thinned, maps), thresholds, target)
        changes = _changes(before, after, thinned.matches.detections.score, resampling, log)
    emit_warnings(log.findings, strict=strict, accept=accept)
    rules = plain_overlap(result.protocol, suppression.across_classes)
    classes = _class_settings(result, maps, thresholds)
    detections = result.matches.detections
    is_numbered, box_format = detections.before_join.is_numbered, detections.before_join.box_format
    stated = InputSettings(box_format and detections.metadata.format, box_format, is_numbered)
    return Tuning(
        settings=Settings(rules, suppression.iou, classes, json_number(default), stated).to_dict(),
        before=before.scores, after=after.scores, changes=changes, goal=goal, calibrate=calibrate,
        _inputs=files_of(result.matches.truth, result.matches.detections),
        is_reached=chosen.is_reached, groups=groups,
        n_tuned=known.n_images, n_held_out=unseen.n_images,
        warnings=(*result.warnings, *log.findings), notes=result.notes,
    )  # fmt: skip


def _hold_out(result: DetectionScores, groups: Groups, share: float, seed: int) -> BoolArray:
    """Flag the images of a share of the groups with objects, and of those without."""
    table = MatchesAtIou.of(result, None).table
    truth, detections, rng = table.truth, table.detections, np.random.default_rng(seed)
    if not detections.metadata.has_scores or not len(detections):
        raise InputError(f"{detections.origin.name} has no scores to tune.", "missing-score")
    has_objects = np.bincount(truth.image[table.counted[0]], minlength=len(truth.images)) > 0
    if (count := int(has_objects.sum())) < 2 or share in (0, 1):
        raise InputError(
            f"A share of {share:g} of {pluralize(count, 'image')} with objects leaves none to "
            "tune on, or none to measure on. Give more images, and hold out a part of them."
        )
    is_filled = np.bincount(groups.of_image, has_objects) > 0
    if is_filled.sum() < 2:  # the two ends of a single group are the least alike
        last_known = np.flatnonzero(has_objects)[-1 - _n_held(share, count)]
        return np.arange(len(has_objects)) > last_known
    is_held, filled = np.zeros(groups.count, bool), rng.permutation(np.flatnonzero(is_filled))
    is_held[filled[: _n_held(share, len(filled))]] = True
    empty = rng.permutation(np.flatnonzero(~is_filled))
    is_held[empty[: round(share * len(empty))]] = True
    return is_held[groups.of_image]


def _n_held(share: float, count: int) -> int:
    """Round a share of a count, and leave at least one on either side."""
    return min(max(round(share * count), 1), count - 1)


def _part(result: DetectionScores, chosen: BoolArray) -> DetectionScores:
    """Score the flagged images alone."""
    truth, detections = result.matches.truth, result.matches.detections
    images = truth.images.with_ids(truth.images.ids[at] for at in np.flatnonzero(chosen))
    objects = truth.reindex(images, truth.classes)
    return rescored(result, objects, detections.reindex(images, truth.classes))


class _Measured:
    """The scores on the held-out images, before and after the score thresholds are applied."""

    def __init__(self, result: DetectionScores, thresholds: FloatArray, target: str) -> None:
        matched, detections = MatchesAtIou.of(result, None), result.matches.detections
        filtered = rescored(
            result,
            detections=detections.take(~(detections.score < thresholds[matched.label])),
        )
        self.result, self.targets = result, Targets.of(matched, target)
        self.counts = counts_by_image(MatchesAtIou.of(filtered, None), -np.inf, beta=1.0)
        total = self.counts.total()
        self.scores = {
            "mmAP": result.mmap,
            "mmAP_with_cuts": filtered.mmap,
            "f1": float(total.f_beta[0]),
            "precision": float(total.precision[0]),
            "recall": float(total.recall[0]),
            "ece": self.targets.error(detections.score),
        }

    def f1(self, copies: IndexArray) -> FloatArray:
        counts = np.array([self.counts.tp, self.counts.fp, self.counts.fn])
        return Counts.of((counts * copies).sum(axis=1, keepdims=True), 1.0).f_beta


def _changes(
    before: _Measured, after: _Measured, raw: FloatArray, resampling: Resampling, log: Log
) -> dict[str, Difference]:
    """Bootstrap the changes. Calibration uses squared error, as ECE can fall by binning alone."""
    images, detections = before.result.matches.truth.images, after.result.matches.detections
    models = [Resampler(side.result, images, []) for side in (before, after)]
    log.findings.extend(resampling.findings(models[0].n_images_with_objects))
    image = detections.image[after.targets.rows]
    counted = np.bincount(image, minlength=len(images)).astype(float)
    errors = [
        np.bincount(image, after.targets.squared_errors(score), len(images))
        for score in (raw, detections.score)
    ]

    def statistics(side: int, copies: IndexArray) -> FloatArray:
        error = ratio((errors[side] * copies).sum(), (counted * copies).sum())
        return np.r_[models[side].mmap(copies), (before, after)[side].f1(copies), error]

    old, new = (statistics(side, np.ones(len(images), np.int32)).tolist() for side in (0, 1))
    draws = resampling.draw(lambda n: statistics(1, n) - statistics(0, n), len(images))
    draws = draws if models[0].has_interval[0] else draws[:0]
    changes = {
        key: Difference(old[at], new[at], resampling.interval(new[at] - old[at], draws[:, at]))
        for at, key in enumerate(_CHANGES)
    }
    return changes | {"squared_error": replace(changes["squared_error"], lower_is_better=True)}


def _class_settings(
    result: DetectionScores, maps: dict[int, ScoreMap], thresholds: FloatArray
) -> tuple[ClassSettings, ...]:
    """List the settings by the detector's own ids and names, not by the ground truth's."""
    detections, listed = result.matches.detections, []
    classes = detections.classes
    for detector_id, joined in detections.metadata.joined_classes or zip(
        classes.ids, classes.ids, strict=True
    ):
        if (at := classes.index.get(joined)) is not None:
            label = 0 if result.protocol.class_agnostic else at
            listed.append(
                ClassSettings(
                    detector_id,
                    detections.before_join.names.get(detector_id, classes.names[at]),
                    maps.get(label),
                    json_number(thresholds[label]),
                )
            )
    return tuple(listed)
