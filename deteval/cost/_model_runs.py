"""Run, score, count and time several models on the pictures of one ground truth."""

from __future__ import annotations

import gc
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from deteval._analysis.audit.picture_files import pictures_of_test
from deteval._analysis.comparable import checked_model, with_advice
from deteval._data import Classes, Detections, GroundTruth, Id, Images
from deteval._detection.pipeline import ScoringOptions, evaluate_quietly
from deteval._detection.saving import save
from deteval._detection.scores import DetectionScores
from deteval._io.inference import read_ground_truth
from deteval._io.join.selection import class_ids
from deteval._io.join.side_files import complete_truth
from deteval._io.options import ReadOptions
from deteval._models.names import FORMS, ModelName, parse_model
from deteval._models.pictures import Pictures, open_picture
from deteval._models.prediction import run_model
from deteval._models.runner import Runner, RunOptions, reporting_failures
from deteval._models.runners.factory import forgetting_imports
from deteval._utils import parallel
from deteval._utils.errors import Finding, InputError, Log, emit_warnings, short_repr, suggest
from deteval._utils.files import is_folder
from deteval._utils.outputs import SAVED_RESULT, Inputs, Kind, guard, write_text
from deteval._utils.text import csv_text, pluralize
from deteval.cost._detector_cost import count_detector, loading, time_detector
from deteval.cost._model_table import SAVED_SUFFIX, metric_of, numbered
from deteval.cost._ranking import Candidate
from deteval.cost._timing import Conditions

SAMPLE = 20  # the pictures on which a model is counted and timed
_TABLE = "models.csv"
_COLUMNS = ("model", "eval", "GFLOPs", "latency (ms)", "parameters (M)", "size (MB)")
_MODEL_TABLE = Kind("a table of models", re.escape(",".join(_COLUMNS).encode()) + rb"\s")
OPTION_IS_SHARED = (
    " Here that would apply to every model. If only this one needs it, score it alone, save the "
    "result, and name the saved results in a table."
)


class ModelRun(NamedTuple):
    """What was measured of one model. The model itself is no longer in memory."""

    candidate: Candidate
    metric: str
    scores: DetectionScores
    uncounted: str  # why a count is unknown
    device: str | None
    timing: Conditions | None


@dataclass(frozen=True)
class RunPlan:
    """How every model is run, scored and timed."""

    running: RunOptions
    batch: int
    warmup: int
    runs: int | None
    accuracy: str | None
    scoring: dict[str, Any]  # keywords of `evaluate`


class LabelledSet(NamedTuple):
    """What must be known of the ground truth before a model runs."""

    paths: dict[str, str]  # of every image that will be scored, by its name in the ground truth
    classes: Classes


def parse_models(texts: Sequence[str]) -> dict[str, ModelName]:
    """Parse all names at once, so that a slip in the last does not wait for the others to run."""
    if others := [text for text in texts if not isinstance(text, str)]:
        raise InputError(
            f"A model is given by its name, not as {short_repr(others[0])}. The forms are {FORMS}."
        )
    names = [parse_model(text) for text in texts]
    for name in names:
        needs_file = name.runner == "ultralytics" or ".py:" in name.target
        if needs_file and name.path is None:
            raise InputError(f"Cannot load {name.text}: its file does not exist.")
    return dict(zip(numbered(texts), names, strict=True))


def labelled_pictures(gt: Any, options: ScoringOptions) -> LabelledSet:
    """Find the picture of every image that will be scored, or raise."""
    reading = options.joining
    with parallel.using(options.threads):
        read = read_ground_truth(gt, options.rules.protocol.iou_type, reading, options.drop_invalid)
    truth = read if isinstance(read, GroundTruth) else read.any_rows()
    if reading.images is None and truth.images.declared is None:
        # A picture without objects needs no file of labels, but its false positives count.
        beside = filter(is_folder, truth.metadata.image_folders)
        reading = replace(reading, images=next(beside, None))
    truth = complete_truth(truth, reading, reading.gt_names, Log([], []))[0]
    try:
        paths = pictures_of_test(truth, reading.images)
    except InputError as error:
        if error.code != "no-images":
            raise
        paths = {}
    names = dict(zip(truth.images.ids, truth.images.names, strict=True))
    if missing := [name for key, name in names.items() if key not in paths]:
        place = f" in {os.fspath(reading.images)}" if reading.images else ""
        advice = suggest("Pass {} with their folder.", "images")
        if paths:
            advice = suggest("Add them, or pass {} with the images to score.", "image_list")
        raise InputError(
            f"No picture was found{place} for {len(missing):,} of the "
            f"{pluralize(len(names), 'image')} of {truth.origin.name}: {short_repr(missing)}. "
            + advice,
            "no-images",
        )
    return LabelledSet({name: paths[key] for key, name in names.items()}, truth.classes)


class SavedRuns:
    """A folder with each model's saved result, and a table that names them beside the costs."""

    def __init__(self, folder: str, names: Sequence[str], inputs: Inputs, overwrite: bool) -> None:
        self._folder, self._overwrite, self._rows = folder, overwrite, list[list[object]]()
        # Some file systems ignore case, and a file's name has at most 255 bytes.
        stems = (re.sub(r"[\W_]+", "-", name.lower())[-50:].strip("-") for name in names)
        files = (re.sub(r" \((\d+)\)", r"_\1", stem) + SAVED_SUFFIX for stem in numbered(stems))
        self._files = dict(zip(names, files, strict=True))
        kinds = dict.fromkeys(self._files.values(), SAVED_RESULT) | {_TABLE: _MODEL_TABLE}
        inputs = list(inputs)
        for file, kind in kinds.items():
            require_writable(path := os.path.join(folder, file))
            guard(path, kind, inputs, overwrite)

    def add(self, run: ModelRun) -> None:
        """Keep a model at once, so that it is not lost if a later one fails."""
        model, file = run.candidate, self._files[run.candidate.name]
        save(run.scores, os.path.join(self._folder, file), self._overwrite)
        sizes = model.parameters / 1e6, model.parameter_bytes / 1e6
        self._rows.append([model.name, file, model.flops / 1e9, model.latency_ms, *sizes])
        write_text(os.path.join(self._folder, _TABLE), csv_text(_COLUMNS, self._rows))


def require_writable(path: str) -> None:
    """Raise now if a file cannot be written, and not after the models have run."""
    existing = os.path.abspath(path)
    while not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    is_the_file = existing == os.path.abspath(path)
    if os.path.isdir(existing) == is_the_file:
        problem = "it is a folder" if is_the_file else f"{existing} is no folder"
        raise InputError(f"Cannot write {path}: {problem}. Choose another name.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"Cannot write {path}: {existing} is read-only. Choose another place.")


class _SharedClassMap:
    """A class map for several models, of which each may have its own names for the classes.

    Scoring refuses an entry that neither input has. Here, it is enough that any model has it.
    """

    def __init__(self, options: ReadOptions, labelled: Classes) -> None:
        self._renames = dict(options.class_map or {})
        self._of_models = {old for old in self._renames if not class_ids(labelled, old)}
        if options.dt_names is not None or options.dt_class_offset is not None:
            self._of_models.clear()  # these options give all models the same classes
        self._unused = set(self._of_models)

    def for_model(self, classes: Classes, *, is_last: bool) -> dict[Id, Id] | None:
        """Return the entries for this model. The last also gets those that no model had."""
        absent = {old for old in self._of_models if not class_ids(classes, old)}
        self._unused &= absent
        left_out = absent - self._unused if is_last else absent
        return {old: new for old, new in self._renames.items() if old not in left_out} or None


def run_models(
    gt: Any, names: dict[str, ModelName], labelled: LabelledSet, plan: RunPlan
) -> Iterator[ModelRun]:
    """Measure one model after the other. Each is freed, and may be refused, before the next."""
    emitted: set[Finding] = set()
    renames = _SharedClassMap(ScoringOptions.parse(**plan.scoring).reading, labelled.classes)

    def score(detections: Detections, title: str) -> DetectionScores:
        class_map = renames.for_model(detections.classes, is_last=title == list(names)[-1])
        keywords: dict[str, Any] = plan.scoring | {"class_map": class_map}
        scores = evaluate_quietly(gt, detections, **keywords)
        if len(names) > 1:
            scores = with_advice(scores, OPTION_IS_SHARED, set())
        accept = plan.scoring.get("accept")
        scores = checked_model(scores, title, accept)
        new = [finding for finding in scores.warnings if finding not in emitted]
        emitted.update(emit_warnings(new, strict=plan.scoring.get("strict", False), accept=accept))
        return scores

    with loading(list(names.values()), plan.running) as load:
        for title, name in names.items():
            with forgetting_imports():
                run = _measure(load(name), title, labelled.paths, plan, score)
            gc.collect()  # networks have cycles of references, and two may not fit into memory
            yield run


def _measure(
    runner: Runner,
    title: str,
    paths: dict[str, str],
    plan: RunPlan,
    score: Callable[[Detections, str], DetectionScores],
) -> ModelRun:
    detections = run_model(runner, Pictures.of(paths), title, batch=plan.batch)
    scores = score(detections, title)
    metric, accuracy = metric_of(scores.to_dict(), plan.accuracy or "mmAP", title)
    # The timed pictures are decoded beforehand, so that no other thread competes with the model.
    pictures = [open_picture(paths[name]) for name in _sample(detections.images)]
    with reporting_failures(f"Cannot measure {title}"):
        counts = count_detector(runner, pictures)
        costs: dict[str, Any] = counts.costs
        candidate, timing = Candidate(title, accuracy, **costs), None
        if plan.runs != 0:
            latency, share = time_detector(runner, pictures, plan.batch, plan.warmup, plan.runs)
            candidate = replace(
                candidate, latency_ms=latency.median_ms, fps=latency.fps, network_share=share
            )
            n_timed = min(len(pictures), plan.batch * len(latency.times_ms))
            timing = Conditions(latency.hardware, plan.batch, n_timed)
    return ModelRun(candidate, metric, scores, counts.reason, runner.device, timing)


def _sample(images: Images) -> list[str]:
    """Choose pictures whose shapes stand for all, since the shape decides a network's input."""
    names, (width, height) = images.names, images.sizes.T
    by_shape, count = np.lexsort((width, width / height)), min(SAMPLE, len(names))
    middles = (2 * np.arange(count) + 1) * len(names) // (2 * count)
    return [names[at] for at in sorted(by_shape[middles])]
