"""Audit labels: rank the likely errors, score each image, and describe the set."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from deteval._analysis.audit.review_table import read_wrong_labels
from deteval._analysis.audit.suspects import (
    KINDS,
    LIKELY,
    Suspects,
    find_suspects,
    suspects_of_labels,
)
from deteval._analysis.comparable import joined_images, pair_objects
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._data import Annotations, Categorical, GroundTruth, Images, Origin, class_entries
from deteval._data.annotations import files_of
from deteval._data.id_tables import used_ids
from deteval._data.invalid_rows import refusing_invalid_rows
from deteval._data.regions import region_flags
from deteval._detection.scores import DetectionScores, as_deployed, rescored
from deteval._io.join.coordinates import in_pixels
from deteval._io.join.sizes import with_sizes
from deteval._io.options import ReadOptions
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray
from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding, InputError, emit_warnings, short_repr, suggest
from deteval._utils.files import PathLike, extension_of
from deteval._utils.outputs import REVIEW_TASK, guard
from deteval._utils.params import check_choice, check_count
from deteval._utils.records import json_fields, records
from deteval._utils.result import Result
from deteval._utils.text import fraction, pluralize
from deteval.protocols import COCO, Protocol
from deteval.protocols._published import RuleOptions
from deteval.protocols._stated import protocol_for

if TYPE_CHECKING:
    from deteval._analysis.audit.leaks import Leaks

SUSPECTS_SHOWN = 20
_FEW_OBJECTS = 10
_OVERHANG = 0.5  # the share of a box that may lie outside its image


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Result):
    """Likely errors in the labels, as `deteval.audit` returns them.

    The lists hold records in JSON types, whose keys are listed in docs/audit.md.

    Attributes
    ----------
    classes : list of dict
        Each class's counts of objects, images and sizes, and whether it is "rare".
    impossible : list of dict
        The boxes that have no area, are not finite, or lie mostly outside their image.
    warnings : tuple of Finding
        The warnings about the input.
    notes : tuple of str
        How the input was read.
    marked : list of dict or None
        What a reviewer marked as wrong labels, each with its "kind", "image_id" and "bbox".
        None without `review`.
    """

    classes: list[dict[str, Any]]
    impossible: list[dict[str, Any]]
    warnings: tuple[Finding, ...]
    notes: tuple[str, ...]
    marked: list[dict[str, Any]] | None = None
    _truth: GroundTruth
    _images: Images
    _results: Mapping[str, DetectionScores]
    _suspects: Suspects
    _leaks: Leaks | None = None
    _review: PathLike | None = None

    @property
    def leaks(self) -> list[dict[str, Any]] | None:
        """Each test picture's "file_name" that is a "copy_of" another. None without `against`."""
        return None if self._leaks is None else self._leaks.records

    @cached_property
    def mmap_without_leaks(self) -> float | None:
        """The first model's mmAP on the other images. None without a model or `against`."""
        return self.models[0].get("mmAP_without_leaks") if self.models else None

    @cached_property
    def suspects(self) -> list[dict[str, Any]]:
        """The likeliest first, each with its "kind", "suspicion", "image_id" and "bbox"."""
        truth, images = self._truth, self._images
        models = [result.matches.detections for result in self._results.values()]
        ids = [None] * len(truth) if truth.ids is None else truth.ids.tolist()

        def record(suspect: Any) -> dict[str, Any]:
            row, detection = suspect.object, suspect.detection_rows[suspect.best_model]
            detected = suggestion = None
            if detection >= 0:
                detected = _box_and_class(model := models[suspect.best_model], detection)
                suggestion = detected | {"score": float(model.score[detection])}
            return {
                "kind": KINDS[suspect.kind],
                "suspicion": suspect.suspicion,
                "image_id": images.ids[suspect.image],
                "file_name": images.file_names[suspect.image],
                "id": None if row < 0 else ids[row],
                **(detected if row < 0 and detected else _box_and_class(truth, row)),
                "suggestion": suggestion,
            }

        columns = (column.tolist() for column in self._suspects)
        return [record(Suspects(*values)) for values in zip(*columns, strict=True)]

    @cached_property
    def images(self) -> list[dict[str, Any]]:
        """Every image from the worst up, with a "quality" that falls from 1 with each suspect."""
        suspects, images = self._suspects, self._images
        worst, doubts = np.zeros(len(images)), np.ones(len(images))
        np.maximum.at(worst, suspects.image, suspects.suspicion)
        np.multiply.at(doubts, suspects.image, 1 - suspects.suspicion**4)
        quality = (1 - worst) * (1 + doubts) / 2
        quality[images.positions([box["image_id"] for box in self.impossible])] = 0
        order = np.argsort(quality, kind="stable").tolist()
        return records({
            "image_id": [images.ids[at] for at in order],
            "file_name": [images.file_names[at] for at in order],
            "quality": quality[order],
            "suspects": np.bincount(suspects.image, minlength=len(images))[order],
        })  # fmt: skip

    @cached_property
    def models(self) -> list[dict[str, Any]]:
        """Each model's "mmAP", and "mmAP_without_suspects", which leaves the likely ones out."""
        likely, listed = self._suspects.take(self._suspects.suspicion >= LIKELY), []
        first = next(iter(self._results.values()), None)
        for at, (name, result) in enumerate(self._results.items()):
            truth, detections = result.matches.truth, result.matches.detections
            objects = pair_objects(first or result, result, self._images)[
                likely.object[likely.object >= 0]
            ]
            truth = truth.take(~np.isin(np.arange(len(truth)), objects))
            detections = detections.take(
                ~np.isin(np.arange(len(detections)), likely.detection_rows[:, at])
            )
            without = rescored(result, truth, detections).mmap
            fields = {"name": name, "mmAP": result.mmap, "mmAP_without_suspects": without}
            if self._leaks is not None:
                fields["mmAP_without_leaks"] = self._leaks.mmap_without(result)
            listed.append(json_fields(fields))
        return listed

    def export(
        self,
        path: PathLike,
        format: Literal["cvat", "label-studio"] | None = None,
        *,
        top: int | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the images with suspects as a task for CVAT or Label Studio.

        The task has the boxes of those images. Over each suspect lies one more, of a class such
        as "CHECK missing", which the reviewer deletes. With `review`, the marked labels take the
        place of the suspects.

        Parameters
        ----------
        path : path
            The file. An earlier task is replaced, but not one that the tool has exported.
        format : {"cvat", "label-studio"}, optional
            By default "cvat" for a name that ends in .xml, and otherwise "label-studio".
        top : int, optional
            The number of suspects, from the likeliest. By default, all.
        overwrite : bool, default False
            Replace any other file too, but never an input.
        """
        from deteval._io.write import write, writer_for

        format = format or ("cvat" if extension_of(str(path)) == "xml" else "label-studio")
        check_choice(format, "format", ["cvat", "label-studio"])
        chosen = self._records()[: None if top is None else check_count(top, "top")]
        models = (result.matches.detections for result in self._results.values())
        guard(path, REVIEW_TASK, [*files_of(self._truth, *models), self._review], overwrite)
        task = _review_task(self._truth, chosen, self._images)
        if "unused_classes" not in writer_for(format, str(path))[1].holds:  # no loss to a review
            used = task.classes.with_ids(used_ids(task.label, task.classes.ids))
            task = task.reindex(task.images, used)
        write(task, path, format, overwrite=True)

    def _json(self) -> dict[str, Any]:
        lists = ("suspects", "images", "models", "classes", "impossible")
        keys = {name: getattr(self, name) for name in lists}
        if self.marked is not None:
            keys["marked"] = self.marked
        if self._leaks is not None:
            keys["leaks"] = self.leaks
            if self.models:
                keys["mmAP_without_leaks"] = self.mmap_without_leaks
        return keys

    def _records(self) -> list[dict[str, Any]]:
        return self.suspects if self.marked is None else self.marked

    def _blocks(self, top: int = SUSPECTS_SHOWN) -> Iterator[Block]:
        if self._leaks is not None:
            yield from self._leaks.blocks(self.models, top)
        if self.marked is not None:
            yield from _marked_blocks(self.marked, top)
            yield from self.notes
            return
        likely = [suspect for suspect in self.suspects if suspect["suspicion"] >= LIKELY]
        counts = Counter(suspect["kind"] for suspect in likely).most_common()
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts)
        objects = pluralize(sum(row["objects"] for row in self.classes), "object")
        yield (
            f"{objects} on {pluralize(len(self.images), 'image')}: "
            f"{pluralize(len(self.suspects), 'suspect')}, {len(likely):,} of them likely"
            + (f" ({kinds})." if kinds else ".")
        )
        for model in self.models if likely else ():
            yield (
                f"Without the likely ones, the mmAP of {model['name']} would be "
                f"{fraction(model['mmAP_without_suspects'])}, not {fraction(model['mmAP'])}."
            )
        if shown := self.suspects[:top]:
            header = [
                "suspicion",
                "kind",
                "image",
                "class",
                "box (x, y, width, height)",
                "detected",
            ]
            yield from ("", Table([header, *map(_suspect_cells, shown)], left=range(1, 6)))
        if self.impossible:
            yield from ("", f"{pluralize(len(self.impossible), 'box', 'boxes')} cannot be right:")
            for box in self.impossible[:top]:
                problem = box["problem"].replace("_", " ")
                yield f"  {box['place']}: {problem}, {_box_text(box['bbox'])}"
        if not self.models:
            keys = ["name", "objects", "images", "crowds", "small", "medium", "large"]
            rows = [
                [row["name"], *("-" if row[k] is None else f"{row[k]:,}" for k in keys[1:])]
                for row in self.classes
            ]
            yield from ("", Table([["class", *keys[1:]], *rows]))
        if rare := [row["name"] for row in self.classes if row["rare"]]:
            yield from ("", f"Too rare to be scored reliably ({len(rare):,}): {short_repr(rare)}.")
        yield ""
        if not self.models:
            yield "Missing, wrong, loose and spurious labels show only with a model's detections."
        yield from self.notes

    def _repr_html_(self) -> str:
        pairs = "" if self._leaks is None else self._leaks.pictures_as_html()
        return pairs + super()._repr_html_()

    def __repr__(self) -> str:
        count = len(self._suspects.kind)
        return f"<Audit: {pluralize(count, 'suspect')} in {pluralize(len(self._images), 'image')}>"


def audit(
    scored: DetectionScores
    | Sequence[DetectionScores]
    | Mapping[str, DetectionScores]
    | GroundTruth,
    *,
    review: PathLike | None = None,
    against: PathLike | None = None,
    images: PathLike | None = None,
    threads: int | None = None,
) -> Audit:
    """Rank the labels that are likely missing, of the wrong class, loose, spurious or repeated.

    The detections should be of images that the models did not train on: a model repeats the
    errors that it has learnt.

    Parameters
    ----------
    scored : DetectionResult, list or mapping of them, or GroundTruth
        Results of `deteval.evaluate` on one ground truth; what they agree on ranks highest.
        Ground truth alone, from `deteval.read`, is checked and described.
    review : path, optional
        The table of verdicts that the explorer downloads. Its wrong labels, whether or not they
        are suspects, are listed as `marked`, and are what `export` writes.
    against : str or path, optional
        The training pictures, whose copies among the test pictures are listed as `leaks`: the
        name of another split of the same data set, a data set, or a folder.
    images : path, optional
        The folder of the test pictures, for `against`. By default, it is the one that they were
        read with, or a usual place beside the labels.
    threads : int, optional
        The maximum number of threads. It does not affect the audit.

    Returns
    -------
    Audit
        The suspects, each image's quality, and a description of the set.

    Raises
    ------
    InputError
        If the results differ in their ground truth or protocol, the table is of other labels, or
        the pictures to compare are not found.
    """
    if images is not None and against is None:
        raise InputError(
            suggest("{} is used only to find leaks. Pass {} too.", "images", "against")
        )
    with parallel.using(threads):
        if isinstance(scored, GroundTruth):
            audited = audit_labels(scored, RuleOptions.parse(None, scored.metadata.iou_type))
        else:
            audited = _audit_results(_by_name(scored))
        if review is not None:
            audited = with_review(audited, review)
        if against is None:
            return audited
        audited, findings = with_leaks(audited, against, images)
    emit_warnings(findings)
    return audited


def with_review(audited: Audit, review: PathLike) -> Audit:
    """Add the labels that the explorer's table marks as wrong."""
    marked = read_wrong_labels(review, audited._truth, audited._images)
    return replace(audited, marked=marked, _review=review)


def with_leaks(
    audited: Audit, against: PathLike, images: PathLike | None
) -> tuple[Audit, tuple[Finding, ...]]:
    """Add the comparison with the training pictures. Return its warnings too, to be emitted."""
    from deteval._analysis.audit.leaks import find_leaks

    leaks = find_leaks(audited._truth, against, images)
    warnings, notes = (*audited.warnings, *leaks.findings), (*audited.notes, *leaks.notes)
    return replace(audited, warnings=warnings, notes=notes, _leaks=leaks), leaks.findings


def _audit_results(results: Mapping[str, DetectionScores]) -> Audit:
    listed, joined = list(results.values()), joined_images(results)
    truth, protocol = listed[0].matches.truth, listed[0].protocol
    images = truth.images.with_ids(joined.ids)
    # An object that only a detection past the cap finds is no spurious label.
    matched = [MatchesAtIou.of(as_deployed(one), None) for one in listed]
    suspects = find_suspects(matched, listed, images)
    return Audit(
        classes=_class_counts(truth, protocol), impossible=_impossible(truth, protocol),
        warnings=tuple(dict.fromkeys(finding for one in listed for finding in one.warnings)),
        notes=tuple(dict.fromkeys(note for one in listed for note in one.notes)),
        _truth=truth, _images=images, _results=results, _suspects=suspects,
    )  # fmt: skip


def _by_name(scored: Any) -> dict[str, DetectionScores]:
    if isinstance(scored, list | tuple):
        scored = {f"model {number}": result for number, result in enumerate(scored, 1)}
    named = scored if isinstance(scored, Mapping) else {"model": scored}
    if not named or not all(isinstance(result, DetectionScores) for result in named.values()):
        raise InputError(
            "audit takes results of deteval.evaluate(gt, dt), or the ground truth of "
            f"deteval.read(gt): got {short_repr(scored)}."
        )
    return {str(name): result for name, result in named.items()}


def audit_labels(labels: GroundTruth, rules: RuleOptions) -> Audit:
    """Check and describe ground truth alone, under the rules that the user chose."""
    if labels.normalised:  # sizes are counted in pixels
        labels = with_sizes(labels, ReadOptions(), labels.metadata.image_folders)
        labels = labels if labels.images.lack_size[labels.image].any() else in_pixels(labels)
    protocol = protocol_for(labels, rules, []).for_truth(labels)
    labels = labels.take(~region_flags(labels))
    with refusing_invalid_rows():
        protocol.geometry.require_pixels(labels, protocol)
        truth, repairs = protocol.geometry.prepare(labels, protocol)
    finite = truth.take(np.isfinite(truth.boxes).all(axis=1))
    metadata, suspects = labels.metadata, suspects_of_labels(finite, protocol)
    source = (
        (f"Read {labels.origin.name} as {metadata.description}.",) if metadata.description else ()
    )
    return Audit(
        classes=_class_counts(truth, protocol), impossible=_impossible(truth, protocol),
        warnings=(*metadata.findings, *repairs), notes=(*source, *metadata.notes),
        _truth=finite, _images=truth.images, _results={}, _suspects=suspects,
    )  # fmt: skip


def _impossible(truth: GroundTruth, protocol: Protocol) -> list[dict[str, Any]]:
    return [
        {
            "problem": problem,
            "image_id": truth.images.ids[truth.image[row]],
            "place": truth.location(row),
        }
        | _box_and_class(truth, row)
        for problem, flags in _impossible_boxes(truth, protocol).items()
        for row in np.flatnonzero(flags).tolist()
    ]


def _box_and_class(rows: Annotations, row: int) -> dict[str, Any]:
    label, box = rows.label[row], rows.boxes[row].tolist()
    bbox = [number if math.isfinite(number) else None for number in box]
    return {"bbox": bbox, "class_id": rows.classes.ids[label], "class": rows.classes.names[label]}


def _suspect_cells(suspect: dict[str, Any]) -> list[str]:
    suggestion, image = suspect["suggestion"], str(suspect["file_name"] or suspect["image_id"])
    detected = f"{suggestion['class']} {suggestion['score']:.2f}" if suggestion else ""
    suspicion = fraction(suspect["suspicion"], 2)
    return [
        suspicion,
        suspect["kind"],
        image,
        suspect["class"],
        _box_text(suspect["bbox"]),
        detected,
    ]


def _marked_blocks(marked: Sequence[dict[str, Any]], top: int) -> Iterator[Block]:
    images = pluralize(len({one["image_id"] for one in marked}), "image")
    yield f"The review marks {pluralize(len(marked), 'wrong label')} on {images}."
    rows = [
        [
            one["kind"],
            str(one["file_name"] or one["image_id"]),
            one["class"],
            _box_text(one["bbox"]),
        ]
        for one in marked[:top]
    ]
    if rows:
        header = ["kind", "image", "class", "box (x, y, width, height)"]
        yield from ("", Table([header, *rows], left=range(4)), "")


def _box_text(numbers: list[float | None]) -> str:
    return ", ".join("-" if number is None else f"{number:.4g}" for number in numbers)


def _impossible_boxes(truth: GroundTruth, protocol: Protocol) -> dict[str, BoolArray]:
    """Flag the rows with each problem. A row is flagged only for the first that it has."""
    corner, size = truth.boxes[:, :2], truth.boxes[:, 2:]
    is_finite = np.isfinite(truth.boxes).all(axis=1)
    has_area = is_finite & (size > 0).all(axis=1)
    frame = np.ones(2) if truth.normalised else truth.images.sizes[truth.image]
    with np.errstate(all="ignore"):
        inside = (np.fmin(corner + size, frame) - np.maximum(corner, 0)).clip(0) / size
        is_outside = has_area & (inside.prod(axis=1) < 1 - _OVERHANG)
    in_image = protocol.geometry.lies_in_image
    return {
        "not_finite": ~is_finite,
        "no_area": is_finite & ~has_area & in_image,
        "outside_image": is_outside & in_image,
    }


def _class_counts(truth: GroundTruth, protocol: Protocol) -> list[dict[str, Any]]:
    """Count each class's objects, images and crowds, and its objects by COCO's sizes if known."""
    n_classes, is_plain = len(truth.classes), ~truth.crowd

    def count(flags: BoolArray) -> Any:
        return np.bincount(truth.label[flags], minlength=n_classes)

    cells = np.unique((truth.label.astype(np.int64) * len(truth.images) + truth.image)[is_plain])
    sizes = {
        name: [None] * n_classes
        if truth.normalised or not protocol.by_size
        else count(is_plain & (truth.area >= low) & (truth.area < high))
        for name, low, high in COCO.area_ranges[1:]
    }
    return records({
        "id": truth.classes.ids,
        "name": truth.classes.names,
        "objects": count(is_plain),
        "images": np.bincount(cells // max(len(truth.images), 1), minlength=n_classes),
        "crowds": count(truth.crowd),
        **sizes,
        "rare": count(is_plain) < _FEW_OBJECTS,
    })  # fmt: skip


def _review_task(
    truth: GroundTruth, suspects: Sequence[dict[str, Any]], images: Images
) -> GroundTruth:
    """Return the suspects' images with an extra box on each, whose class says what to check."""
    flagged = images.with_ids(suspect["image_id"] for suspect in suspects)
    objects = truth.take(~region_flags(truth)).reindex(flagged, truth.classes)
    flags = [f"CHECK {suspect['kind']}" for suspect in suspects]
    names = [*truth.classes.names, *dict.fromkeys(flags)]
    label = np.r_[objects.label, [names.index(flag, len(truth.classes)) for flag in flags]]
    image = np.r_[objects.image, flagged.positions([suspect["image_id"] for suspect in suspects])]
    boxes = np.concatenate([objects.boxes, np.reshape([one["bbox"] for one in suspects], (-1, 4))])
    padding = np.zeros(len(suspects), bool)
    entries = {
        image_id: {key: fields[key] for key in ("file_name", "width", "height") if key in fields}
        for image_id, fields in zip(flagged.ids, flagged.fields, strict=True)
    }
    task = GroundTruth.build(
        Origin(truth.origin.name),
        Categorical(flagged.ids, image.astype(np.int32), entries, True),
        Categorical(range(len(names)), label.astype(np.int32), class_entries(names), True),
        boxes,
        crowd=np.r_[objects.crowd, padding],
        difficult=np.r_[objects.difficult, padding],
    )
    task = replace(task, normalised=truth.normalised)
    return task.with_metadata(image_folders=truth.metadata.image_folders)
