"""Count the pixels of label maps, from files or from a training loop."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from deteval._data.label_maps.accumulator import Accumulator, Arrivals, checksum
from deteval._data.label_maps.batches import ImagePair, paired
from deteval._data.label_maps.pixels import LabelMap, as_labels, count_pairs
from deteval._data.label_maps.totals import Totals, sum_totals, total_of
from deteval._io.options import checked_class_map
from deteval._utils import parallel
from deteval._utils.errors import Accept, InputError, Log, emit_warnings, suggest
from deteval._utils.files import PathLike
from deteval._utils.ids import Id
from deteval._utils.training_loops import enforce_in_loop
from deteval.semantic._labels import Ignore, LabelRules, renumbering, require_few
from deteval.semantic._numbering import check_numbering
from deteval.semantic._result import SemanticResult, scores_of
from deteval.semantic._soft_maps import binarised, check_soft_maps, checked_threshold


class Evaluator(Accumulator):
    """Scores semantic segmentation batch by batch, and keeps only counts of pixels.

    Parameters
    ----------
    names : int, list, mapping or path, optional
        The classes: their number, their names from label 0 up, a mapping from label to name, or a
        file of names. Any other true label is then an error. By default, the labels that occur.
    ignore : int, list of int, None or "auto", default "auto"
        Pixels with such a true label are left out. "auto" is 255, unless `names` run up to it or
        the truth has only 0 and 255: then 255 is a binary mask's object, and so is a predicted 1.
    reduce_zero_label : bool, default False
        ADE20K's convention: true label 0 is left out, and the other true labels are lowered by 1.
    strict : bool, default False
        Raise an `InputError` instead of issuing a warning.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.

    Examples
    --------
    >>> evaluator = Evaluator(names=["road", "car"])
    >>> evaluator.update([[[0, 0, 1, 1]]], [[[0, 1, 1, 255]]])
    >>> evaluator.compute()
    <SemanticResult: mIoU 0.5000, 1 image>
    """

    def __init__(
        self,
        *,
        names: Any = None,
        ignore: Ignore = "auto",
        reduce_zero_label: bool = False,
        strict: bool = False,
        accept: Accept = None,
    ) -> None:
        self._labels = labels = LabelRules.parse(names, ignore, reduce_zero_label)
        super().__init__(
            labels,
            names=labels.names,
            ignore=sorted(labels.ignored) if labels.ignore_is_stated else "auto",
            reduce_zero_label=labels.reduce_zero_label,
            strict=strict,
            accept=accept,
        )

    def update(self, predictions: Any, targets: Any, *, image_ids: Any = None) -> None:
        """Add some images. If one is refused, none is added.

        Parameters
        ----------
        predictions, targets : array, tensor, list or mapping
            Each pixel's class: one image of shape (height, width), a batch with a first axis, or
            a list, stream or mapping of images.
        image_ids : list, array or tensor, optional
            An id for each image, unique in the data set. An image that comes again counts once,
            also across ranks. The keys of a mapping serve as ids too.
        """
        batch = Arrivals()
        for truth, predicted, places, image_id in _label_maps(targets, predictions, image_ids):
            totals = _count(truth, predicted, places, self._labels, in_loop=True)
            if image_id is None:
                batch.unnamed.add(totals)
            else:
                batch.add_named(image_id, totals, checksum(truth), checksum(predicted))
        self._add_batch(batch)

    def compute(self, *, gather: bool | None = None, group: Any = None) -> SemanticResult:
        """Score all that has arrived. The state stays, so updates may go on.

        Parameters
        ----------
        gather : bool, optional
            Score the images of all ranks of ``torch.distributed``, each of which must make this
            call. False scores this rank's alone. With several ranks, one of the two is required.
        group : ProcessGroup, optional
            The ranks to gather, if not all. It implies `gather`.

        Returns
        -------
        SemanticResult
            The metrics of all pixels together. They are NaN if a warning says that they would be
            wrong, as when the two sides number their classes differently.
        """
        totals, findings = self._gathered(gather, group)
        result = _result(totals, self._labels, Log([], findings), in_loop=True)
        warnings, why_undefined = enforce_in_loop(result.warnings, self._accept)
        if why_undefined:
            undefined = np.full(len(result.labels), math.nan)
            result = replace(
                result,
                metrics=dict.fromkeys(result.metrics, math.nan),
                class_metrics=dict.fromkeys(result.class_metrics, undefined),
            )
        emit_warnings(warnings, strict=self._strict, accept=self._accept)
        return replace(result, warnings=warnings)

    @staticmethod
    def _upgraded(state: Mapping[str, Any]) -> dict[str, Any]:
        """Version 1 counted lowered labels, and all ignored pixels under (None, None)."""
        settings = state["settings"]
        ignored_label = settings["ignore"] or 0
        counts = [
            ((ignored_label if truth is None else truth + settings["reduce_zero_label"], label), n)
            for (truth, label), n in state["counts"]
        ]
        return Accumulator._upgraded(state) | {"counts": counts}


def evaluate(
    gt: Any,
    dt: Any,
    *,
    names: Any = None,
    ignore: Ignore = "auto",
    reduce_zero_label: bool = False,
    threshold: int | None = None,
    class_map: Mapping[Id, Id] | None = None,
    dt_class_map: Mapping[int, int] | None = None,
    image_list: PathLike | Sequence[Id] | None = None,
    strict: bool = False,
    accept: Accept = None,
    threads: int | None = None,
) -> SemanticResult:
    """Score predicted label maps against true ones.

    Parameters
    ----------
    gt, dt : path, array, tensor, list or mapping
        Two folders of grey or palette images, which are paired by name, or two such files. Or
        images in memory, as `Evaluator.update` takes them.
    names : int, list, mapping or path, optional
        The classes: their number, their names from label 0 up, a mapping from label to name, or a
        file of names. Any other true label is then an error. By default, the labels that occur.
    ignore : int, list of int, None or "auto", default "auto"
        Pixels with such a true label are left out. "auto" is 255, unless `names` run up to it or
        the truth has only 0 and 255: then 255 is a binary mask's object, and so is a predicted 1.
    reduce_zero_label : bool, default False
        ADE20K's convention: true label 0 is left out, and the other true labels are lowered by 1.
    threshold : int, optional
        Score soft maps as binary masks: a predicted grey level of at least this, such as 128, is
        the object. So is a true level above half of the highest.
    class_map : mapping, optional
        Rename classes on both sides, by name or number. Those of one new name are merged.
    dt_class_map : mapping of int to int, optional
        Renumber the predictions alone, before anything else.
    image_list : path or list, optional
        The images of the folders that count: their names, or a file with one on each line.
    strict : bool, default False
        Raise an `InputError` instead of issuing a warning.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.
    threads : int, optional
        For reading files. By default one per core, up to 16.

    Returns
    -------
    SemanticResult
        The metrics of all pixels together.

    Examples
    --------
    >>> evaluate([[0, 1, 1, 255]], [[0, 0, 1, 1]]).metrics["mIoU"]
    0.5
    """
    rules, log = LabelRules.parse(names, ignore, reduce_zero_label), Log([], [])
    rules = replace(rules, predicted_labels=renumbering(dt_class_map))
    merges = checked_class_map(class_map)
    names_of_classes = rules.names
    if threshold is not None:
        threshold = checked_threshold(threshold, rules)
        rules = replace(rules, names=None)  # any grey level may occur until it is applied
    if isinstance(gt, str | os.PathLike) and isinstance(dt, str | os.PathLike):
        with parallel.using(threads):
            totals, rules = _count_files(os.fspath(gt), os.fspath(dt), image_list, rules, log)
    elif image_list is not None:
        raise InputError(suggest("{} is for folders. Pass only those images.", "image_list"))
    else:
        totals = sum_totals(
            _count(truth, predicted, places, rules)
            for truth, predicted, places, _ in _label_maps(gt, dt)
        )
    if threshold is not None:
        rules = replace(rules, names=names_of_classes)
        counts, rules = binarised(totals.counts, threshold, rules, log)
        totals = Totals(counts, totals.n_images)
    result = _result(totals, rules, log, merges, is_binarised=threshold is not None)
    return replace(result, warnings=emit_warnings(result.warnings, strict=strict, accept=accept))


def _count_files(
    gt: str, dt: str, image_list: Any, rules: LabelRules, log: Log
) -> tuple[Totals, LabelRules]:
    """Count two folders or files. Also return the rules, which a known data set completes."""
    from deteval._data.label_maps.images import ColourImageError, read_labels
    from deteval.semantic._data_sets import reading_for
    from deteval.semantic._files import paired_files

    files = paired_files(gt, dt, image_list, log)
    reading = reading_for([truth for truth, _ in files], rules)
    # Which labels a data set's classes have shows only when all are counted.
    counting = replace(rules, names=None) if reading else rules

    def count(paths: tuple[str, str]) -> Totals:
        return _count(read_labels(paths[0]), read_labels(paths[1]), paths, counting)

    try:
        totals = total_of(count, files)
    except ColourImageError as error:
        # A published data set's rules need its labels' numbers.
        if reading:
            raise
        from deteval.semantic._colours import count_colours

        return count_colours(files, rules, log, error)
    if reading:
        counts, rules = reading(totals.counts, rules, log)
        totals = Totals(counts, totals.n_images)
        _check_labels(totals, (gt, dt), rules)
        log.findings.extend(totals.findings.values())
        totals.findings.clear()
    return totals, rules


def _count(
    truth: LabelMap,
    prediction: LabelMap,
    places: tuple[str, str],
    rules: LabelRules,
    *,
    in_loop: bool = False,
) -> Totals:
    """Count one image's pixels by their labels as stored, whose meaning depends on all images."""
    totals, pairs = Totals(n_images=1), count_pairs(truth, prediction, places)
    if rules.predicted_labels:
        for (label, predicted), pixels in pairs.items():
            totals.counts[label, rules.predicted_labels.get(predicted, predicted)] += pixels
    else:
        totals.counts.update(pairs)
    _check_labels(totals, places, rules, in_loop=in_loop)
    return totals


def _check_labels(
    totals: Totals, places: tuple[str, str], rules: LabelRules, *, in_loop: bool = False
) -> None:
    """Refuse a label out of range, except a predicted one in a loop, which counts as missed."""
    valid_truth, valid_predictions = rules.valid_labels
    for label, predicted in totals.counts:
        if (label in valid_truth and predicted in valid_predictions) or rules.is_ignored(label):
            continue
        if not rules.is_listed(label - rules.reduce_zero_label):
            raise rules.out_of_range(places[0], label, in_loop=in_loop)
        if rules.is_class(predicted):
            continue
        if not (in_loop or rules.may_be_predicted(predicted)):
            raise rules.out_of_range(places[1], predicted, in_loop=in_loop)
        if not totals.findings:
            message = (
                f"{places[1]} predicts {predicted}, which is no class, where the truth has one."
            )
            totals.warn("no-class-predicted", f"{message} Such pixels count as missed.")


def _result(
    totals: Totals,
    rules: LabelRules,
    log: Log,
    class_map: Mapping[Id, Id] | None = None,
    *,
    in_loop: bool = False,
    is_binarised: bool = False,
) -> SemanticResult:
    """Score the counts. The result's warnings may include refusals, and none is issued yet."""
    rules = rules.for_grey_classes(totals.counts, log)
    pixels = rules.by_class(totals.counts, log, in_loop=in_loop)
    seen = (label for label in chain.from_iterable(pixels) if label is not None)
    names = rules.names or {label: label for label in seen}
    require_few(len(names))
    if class_map:
        from deteval.semantic._merging import merged

        pixels, names = merged(pixels, names, class_map, log)
    labels = sorted(names)
    if pixels and (soft := check_soft_maps(totals.counts, rules, in_loop=in_loop)):
        log.findings.append(soft)
    else:
        takes_map = not (in_loop or is_binarised)
        log.findings.extend(
            check_numbering(totals.counts, pixels, rules, totals.n_images, takes_map=takes_map)
        )
    # A predicted 255 that looked like no class in its image may have turned out to be the object.
    if any(predicted is None for _, predicted in pixels):
        log.findings.extend(totals.warnings())
    return SemanticResult(
        labels=tuple(labels),
        classes=tuple(names[label] for label in labels),
        n_images=totals.n_images,
        warnings=tuple(log.findings),
        notes=tuple(log.notes),
        **scores_of(pixels, labels),
    )


def _label_maps(targets: Any, predictions: Any, image_ids: Any = None) -> Iterator[ImagePair]:
    """Pair the images of a batch, and convert each to a `LabelMap`."""
    for pair in paired(_images(targets, "targets"), _images(predictions, "predictions"), image_ids):
        yield pair._replace(
            target=_image(pair.target, pair.places[0]),
            prediction=_image(pair.prediction, pair.places[1]),
        )


def _images(images: Any, name: str) -> Any:
    """Return the images as a batch, which for a single image has the length 1."""
    if isinstance(images, Mapping | Iterator):
        return images
    if isinstance(images, list | tuple) and not (images and getattr(images[0], "ndim", None) == 1):
        is_rows = (
            bool(images)
            and isinstance(images[0], list | tuple)
            and not any(map(_has_items, images[0]))
        )
        return [images] if is_rows else images
    values = as_labels(images, name)
    if values.ndim == 3 and values.shape[2] in (3, 4) and min(values.shape[:2]) > 8:
        raise InputError(
            f"{name} has the shape of a colour image, {values.shape}. Give each pixel's class.",
            "colour-image",
        )
    return values[None] if values.ndim <= 2 else values


def _has_items(value: Any) -> bool:
    return isinstance(value, list | tuple) or bool(getattr(value, "ndim", 0))


def _image(image: Any, name: str) -> LabelMap:
    values = as_labels(image, name)
    values = values[0] if values.ndim == 3 and len(values) == 1 else values
    if values.ndim != 2:
        raise InputError(
            f"{name} must have the shape (height, width): got {values.shape}. If it has scores for "
            "each class, take their argmax.",
            "bad-image",
        )
    return LabelMap.of(values, name)
