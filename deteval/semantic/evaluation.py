"""Count the pixels of label maps, from files or from a training loop."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from numbers import Integral
from typing import Any

from numpy.typing import NDArray

from deteval._utils import parallel
from deteval._utils.params import check_count
from deteval.classification.samples import MAX_MATRIX_CLASSES
from deteval.errors import InputError, Log, emit_warnings, pluralize, short_repr, suggest
from deteval.formats import sidecars
from deteval.label_maps.batches import paired
from deteval.label_maps.pixels import as_labels, count_pairs, require_same_size
from deteval.label_maps.totals import Accumulator, Totals, total_of
from deteval.semantic.result import SemanticResult, scores_of

_USUAL_IGNORE = 255


class Evaluator(Accumulator):
    """Scores semantic segmentation batch by batch, in memory that does not grow with the images.

    Parameters
    ----------
    names : int, list, mapping or path, optional
        The classes: their number, their names from label 0 up, a mapping from label to name, or a
        file of names. Any other true label is then an error. By default, the labels that occur.
    ignore : int or None, default 255
        Pixels with this true label are left out.
    reduce_zero_label : bool, default False
        ADE20K's convention: true label 0 is left out, and the other true labels are lowered by 1.
    strict : bool, default False
        Raise an `InputError` instead of issuing a warning.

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
        ignore: int | None = _USUAL_IGNORE,
        reduce_zero_label: bool = False,
        strict: bool = False,
    ) -> None:
        if ignore is not None and not isinstance(ignore, Integral):
            raise InputError(f"ignore must be a whole number or None: got {short_repr(ignore)}.")
        self._names, self._ignore = _class_names(names), None if ignore is None else int(ignore)
        self._lowered, self._strict = bool(reduce_zero_label), strict
        super().__init__(
            names=self._names, ignore=self._ignore, reduce_zero_label=self._lowered, strict=strict
        )

    def update(self, predictions: Any, targets: Any) -> None:
        """Add some images. If one is refused, none is added.

        Parameters
        ----------
        predictions, targets : array, tensor, list or mapping
            Each pixel's class: one image of shape (height, width), a batch with a first axis, or
            a list, stream or mapping of images.
        """
        added = Totals()
        for truth, found, names in paired(
            _images(targets, "targets"), _images(predictions, "predictions")
        ):
            added.add(self._count(_image(truth, names[0]), _image(found, names[1]), names))
        self._totals.add(added)

    def compute(self, *, gather: bool | None = None, group: Any = None) -> SemanticResult:
        """Score all that has arrived. The state stays, so updates may go on.

        Parameters
        ----------
        gather : bool, optional
            Score the images of all ranks of ``torch.distributed``, each of which must make this
            call. By default only this rank's are scored, with a warning that False turns off.
        group : ProcessGroup, optional
            The ranks to gather, if not all. It implies `gather`.

        Returns
        -------
        SemanticResult
            The metrics of all pixels together.
        """
        totals, findings = self._gathered(gather, group)
        return self._result(totals, Log([], findings))

    def _count(self, truth: NDArray[Any], found: NDArray[Any], names: tuple[str, str]) -> Totals:
        require_same_size(truth, found, names)
        totals, known, ignore = Totals(n_images=1), self._names, self._ignore
        for label, said, pixels in zip(
            *(c.tolist() for c in count_pairs(truth, found)), strict=True
        ):
            if label == ignore or (self._lowered and label == 0):
                totals.counts[None, None] += pixels
                continue
            if (
                (label - self._lowered < 0)
                if known is None
                else (label - self._lowered not in known)
            ):
                raise self._out_of_range(names[0], label)
            is_class = (said >= 0 and said != ignore) if known is None else said in known
            if not is_class and said != ignore:
                raise self._out_of_range(names[1], said)
            if not is_class and not totals.findings:
                message = f"{names[1]} predicts {said}, which is no class, where the truth has one."
                totals.warn("no-class-predicted", f"{message} Such pixels count as missed.")
            totals.counts[label - self._lowered, said if is_class else None] += pixels
        return totals

    def _out_of_range(self, name: str, label: int) -> InputError:
        known = "0 or more" if self._names is None else f"among {short_repr(list(self._names))}"
        return InputError(
            f"{name} has the label {label}, which is not {known}. "
            + suggest("Check {}, {} and {}.", "names", "ignore", "reduce_zero_label"),
            "label-out-of-range",
        )

    def _result(self, totals: Totals, log: Log) -> SemanticResult:
        pixels = Counter(totals.counts)
        n_ignored, seen = pixels.pop((None, None), 0), set(chain.from_iterable(pixels)) - {None}
        labels = sorted(seen if self._names is None else self._names)
        _require_few(len(labels))
        if n_ignored:
            log.notes.append(f"Left out for their true label: {pluralize(n_ignored, 'pixel')}.")
        if n_ignored and self._ignore == _USUAL_IGNORE and not self._lowered and seen <= {0}:
            log.warn(
                "binary-masks",
                "The only labels are 0 and 255, and 255 was ignored. If it marks the objects, "
                + suggest("set {} to none.", "ignore"),
            )
        elif self._looks_shifted(pixels):
            log.warn(
                "label-offset",
                "Far more pixels would be right if the true labels were 1 lower. If 0 is not a "
                + suggest("class, as in ADE20K, pass {}.", reduce_zero_label=True),
            )
        names = self._names or {}
        result = SemanticResult(
            labels=tuple(labels), classes=tuple(names.get(label, label) for label in labels),
            n_images=totals.n_images, warnings=(*log.findings, *totals.warnings()),
            notes=tuple(log.notes), **scores_of(pixels, labels),
        )  # fmt: skip
        emit_warnings(result.warnings, strict=self._strict)
        return result

    def _looks_shifted(self, pixels: Mapping[Any, int]) -> bool:
        right = sum(count for (truth, said), count in pixels.items() if said == truth)
        lower = {truth: count for (truth, said), count in pixels.items() if said == truth - 1}
        is_clear = sum(lower.values()) > max(3 * right, sum(pixels.values()) / 3)
        return is_clear and len(lower) > 1 and not self._lowered


def evaluate(
    gt: Any,
    dt: Any,
    *,
    names: Any = None,
    ignore: int | None = _USUAL_IGNORE,
    reduce_zero_label: bool = False,
    strict: bool = False,
    threads: int | None = None,
) -> SemanticResult:
    """Score predicted label maps against true ones.

    Parameters
    ----------
    gt, dt : path, array, tensor, list or mapping
        Two folders of grey or palette PNGs, which are paired by name, or two such files. Or
        images in memory, as `Evaluator.update` takes them.
    names : int, list, mapping or path, optional
        The classes: their number, their names from label 0 up, a mapping from label to name, or a
        file of names. Any other true label is then an error. By default, the labels that occur.
    ignore : int or None, default 255
        Pixels with this true label are left out.
    reduce_zero_label : bool, default False
        ADE20K's convention: true label 0 is left out, and the other true labels are lowered by 1.
    strict : bool, default False
        Raise an `InputError` instead of issuing a warning.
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
    scorer = Evaluator(
        names=names, ignore=ignore, reduce_zero_label=reduce_zero_label, strict=strict
    )
    if not (isinstance(gt, str | os.PathLike) and isinstance(dt, str | os.PathLike)):
        scorer.update(dt, gt)
        return scorer.compute(gather=False)
    from deteval.label_maps.png import read_labels
    from deteval.semantic.files import paired_files

    def count(paths: tuple[str, str]) -> Totals:
        return scorer._count(read_labels(paths[0]), read_labels(paths[1]), paths)

    files = paired_files(os.fspath(gt), os.fspath(dt), log := Log([], []))
    with parallel.using(threads):
        return scorer._result(total_of(count, files), log)


def _class_names(names: Any) -> dict[int, int | str] | None:
    if names is None:
        return None
    if isinstance(names, Integral):
        _require_few(count := check_count(names, "names"))
        return {label: label for label in range(count)}
    is_stored = isinstance(names, Mapping) and all(key == name for key, name in names.items())
    given = dict(names) if is_stored else sidecars.read_names(names)
    if not given or not all(isinstance(label, int) for label in given):
        raise InputError(f"Names need whole numbers for their labels: got {short_repr(given)}.")
    return given


def _require_few(n_classes: int) -> None:
    if n_classes > MAX_MATRIX_CLASSES:
        raise InputError(
            f"There are {n_classes:,} classes, past the limit of {MAX_MATRIX_CLASSES:,}. Check "
            "that the pixels are classes, and not instances.",
            "too-large",
        )


def _images(given: Any, name: str) -> Any:
    """One image is made a batch, and a batch with an axis for one channel loses it."""
    if isinstance(given, Mapping | Iterator):
        return given
    if isinstance(given, list | tuple) and not (given and getattr(given[0], "ndim", None) == 1):
        is_rows = (
            bool(given)
            and isinstance(given[0], list | tuple)
            and not any(map(_has_items, given[0]))
        )
        return [given] if is_rows else given
    values = as_labels(given, name)
    if values.ndim == 3 and values.shape[2] in (3, 4) and min(values.shape[:2]) > 8:
        raise InputError(
            f"{name} has the shape of a colour image, {values.shape}. Give each pixel's class.",
            "colour-image",
        )
    return values[None] if values.ndim <= 2 else values


def _has_items(value: Any) -> bool:
    return isinstance(value, list | tuple) or bool(getattr(value, "ndim", 0))


def _image(given: Any, name: str) -> NDArray[Any]:
    values = as_labels(given, name)
    values = values[0] if values.ndim == 3 and len(values) == 1 else values
    if values.ndim != 2:
        raise InputError(
            f"{name} must have the shape (height, width): got {values.shape}. If it has scores for "
            "each class, take their argmax.",
            "bad-image",
        )
    return values
