"""Decides whether a folder's unread, empty and copied files change the score."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from deteval._data import Annotations, Detections, GroundTruth, Id, Rows, used_ids
from deteval._io.files.unread_files import FileFinding
from deteval._io.join.pairing import pair_images
from deteval._utils.errors import Finding, InputError, Log, short_repr, suggest
from deteval._utils.text import pluralize


def resolve_odd_files(
    as_read: GroundTruth,
    truth: GroundTruth,
    detections: Detections,
    log: Log,
    *,
    is_listed: bool,
    drop_invalid: bool,
) -> tuple[GroundTruth, Detections]:
    """Make refusals of the findings about files that matter, or leave those files out.

    `truth` is `as_read` with all its images, and `is_listed` says whether a list chose them. An
    image whose labels are lost is left out of both inputs. Lost detections stay missed objects.
    """
    for at, finding in enumerate(log.findings):
        if not isinstance(finding, FileFinding):
            continue
        is_truth = any(finding is other for other in as_read.metadata.findings)
        stems = finding.stems
        if is_listed:
            stems = tuple(_images_named(truth, stems))
        owner, other = (as_read, detections) if is_truth else (detections, truth)
        stems = _stems_that_matter(finding, stems, owner, other)
        outcome: str = ""
        if stems and not drop_invalid:
            outcome = f" That changes the score, as on the image {short_repr(stems[0])}. "
            outcome += suggest("To leave such files out, pass {}.", drop_invalid=True)
        elif stems and is_truth:
            truth, detections = _without_images(truth, stems), _without_images(detections, stems)
            outcome = f" Left out of both inputs: {pluralize(len(stems), 'image')}."
        elif stems:
            detections = _without_images(detections, stems if finding.kind == "copied" else ())
            outcome = f" Left out: {pluralize(len(stems), 'file')}."
        tolerated = drop_invalid or not stems
        log.findings[at] = Finding(
            finding.code, finding.message + outcome, finding.count, tolerated
        )
    return truth, detections


def _stems_that_matter(
    finding: FileFinding, stems: Sequence[str], owner: Annotations, other: Annotations
) -> tuple[str, ...]:
    """Return the images whose score the files change. `owner` is the input that has the files."""
    if finding.kind == "empty":
        return tuple(stems)
    in_other = _images_named(other, stems)
    if finding.kind == "copied":  # if both inputs have the image, there is such a picture
        return tuple(stem for stem in stems if stem not in in_other)
    with_rows, in_owner = set(used_ids(other.image, other.images.ids)), _images_named(owner, stems)
    return tuple(
        stem for stem, key in in_other.items() if key in with_rows and stem not in in_owner
    )


def _images_named(rows: Annotations, stems: Iterable[str]) -> dict[str, Id]:
    """Map each file stem that names one of the rows' images to the id of that image."""
    stems = list(stems)
    try:
        paired = pair_images(rows, stems, are_stems=True).ids
    except InputError:  # some stem may be either of two images, so only exact ids count
        paired = [stem if stem in rows.images.index else None for stem in stems]
    return {stem: key for stem, key in zip(stems, paired, strict=True) if key is not None}


def _without_images(rows: Rows, stems: Iterable[str]) -> Rows:
    left_out = set(_images_named(rows, stems).values())
    return rows.reindex(rows.images.with_ids(set(rows.images.ids) - left_out), rows.classes)
