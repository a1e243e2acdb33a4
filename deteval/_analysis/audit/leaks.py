"""The test pictures that are copies of training pictures, with their text and their pictures."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from PIL import Image

from deteval._analysis.audit.copies import (
    Copy,
    Thumbnails,
    find_copies,
    open_upright,
    read_thumbnails,
)
from deteval._analysis.audit.picture_files import pictures_of_test, pictures_of_training
from deteval._data import GroundTruth
from deteval._detection.scores import DetectionScores, rescored
from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding, InputError, Log, short_repr
from deteval._utils.files import PathLike
from deteval._utils.text import fraction, pluralize, printable

_PAIRS_PICTURED, _PICTURED_SIDE = 12, 128


@dataclass(frozen=True)
class Leaks:
    """What a comparison with the training pictures found."""

    records: list[dict[str, Any]]
    paths: list[tuple[str, str]]  # of each record's two pictures
    compared: int  # the test pictures
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]

    def mmap_without(self, result: DetectionScores) -> float:
        """Score again without the leaked images. The score is NaN if no object is left."""
        if not self.records:
            return result.mmap
        truth, detections = result.matches.truth, result.matches.detections
        leaked = {leak["image_id"] for leak in self.records}
        kept = truth.images.with_ids(key for key in truth.images.ids if key not in leaked)
        return rescored(
            result, truth.reindex(kept, truth.classes), detections.reindex(kept, truth.classes)
        ).mmap

    def blocks(self, models: Sequence[dict[str, Any]], top: int) -> Iterator[Block]:
        count = len(self.records)
        are_copies = "is a copy of a training picture"
        if count > 1:
            are_copies = "are copies of training pictures"
        leaked = f"{count:,}" if count else "none"
        yield f"Of {pluralize(self.compared, 'test picture')}, {leaked} {are_copies}."
        for model in models if count else ():
            yield (
                f"Without the leaks, the mmAP of {model['name']} would be "
                f"{fraction(model['mmAP_without_leaks'])}, not {fraction(model['mmAP'])}."
            )
        rows = [
            [leak["file_name"], leak["copy_of"], leak["orientation"], fraction(leak["similarity"])]
            for leak in self.records[:top]
        ]
        if rows:
            header = ["test picture", "copy of", "orientation", "similarity"]
            yield from ("", Table([header, *rows], left=range(3)))
        if count > top:
            yield f"The JSON has the other {count - top:,}."
        yield ""

    def pictures_as_html(self) -> str:
        """Return the first pairs side by side, for a notebook."""
        return "".join(
            '<figure class="tex2jax_ignore mathjax_ignore" style="display:inline-block;margin:8px">'
            f"{' '.join(map(_picture_as_html, paths))}<figcaption>"
            f"{escape(printable(leak['file_name']))} and {escape(printable(leak['copy_of']))}"
            "</figcaption></figure>"
            for leak, paths in zip(self.records[:_PAIRS_PICTURED], self.paths, strict=False)
        )


def _picture_as_html(path: str) -> str:
    if (image := open_upright(path, _PICTURED_SIDE, "RGB")) is None:
        return ""
    encoded = io.BytesIO()
    # A new image has none of the file's comments or locations.
    Image.frombytes("RGB", image.size, image.tobytes()).save(encoded, "JPEG")
    data = base64.b64encode(encoded.getvalue()).decode()
    return f'<img alt="" src="data:image/jpeg;base64,{data}">'


def find_leaks(truth: GroundTruth, against: PathLike, images: PathLike | None) -> Leaks:
    """Compare the pictures of the ground truth with those of a split, a data set or a folder."""
    for keyword, value in {"against": against, "images": images or ""}.items():
        if not isinstance(value, str | os.PathLike):
            raise InputError(f"{keyword} must be a name or a path: got {short_repr(value)}.")
    paths, log = pictures_of_test(truth, images), Log([], [])
    training = pictures_of_training(against, truth, list(paths.values()))
    files = {
        key: (name or os.path.basename(paths.get(key, str(key))), paths.get(key))
        for key, name in zip(truth.images.ids, truth.images.file_names, strict=True)
    }
    test = _read(list(files.values()), "test", log)
    train = _read(list(training.files.items()), "training", log)
    copies = find_copies(test, train) | _same_files(test, train)
    log.notes.append(
        f"The test pictures were compared with the "
        f"{pluralize(int(train.is_readable.sum()), 'picture')} of {training.title}."
    )
    if blank := int((test.is_blank & test.is_readable).sum()):
        log.notes.append(
            f"Too nearly blank to be told from others: {pluralize(blank, 'test picture')}."
        )
    ids, names, leaked = truth.images.ids, list(training.files), sorted(copies.items())
    records = [
        {
            "image_id": ids[at],
            "file_name": files[ids[at]][0],
            "copy_of": names[copy.original],
            "orientation": copy.orientation,
            "similarity": copy.similarity,
        }
        for at, copy in leaked
    ]
    pairs = [(test.paths[at], train.paths[copy.original]) for at, copy in leaked]
    return Leaks(records, pairs, int(test.is_readable.sum()), tuple(log.findings), tuple(log.notes))


def _read(files: Sequence[tuple[str, str | None]], side: str, log: Log) -> Thumbnails:
    """Read pictures, given their names and paths, and report those that cannot be compared."""
    thumbnails = read_thumbnails([path or "" for _, path in files], f"Reading {side} pictures")
    unusable = [name for (name, _), ok in zip(files, thumbnails.is_readable, strict=True) if not ok]
    problem = (
        f"Missing or unreadable: {len(unusable):,} of {pluralize(len(files), f'{side} picture')}, "
        f"{short_repr(unusable)}. "
    )
    if len(unusable) == len(files):
        advice = "Check that they are whole, and of a common format such as JPEG or PNG."
        raise InputError(problem + advice, "no-images")
    if unusable:
        advice = "Leaks among them go unnoticed, so restore them."
        log.warn("picture-unusable", problem + advice, len(unusable))
    return thumbnails


def _same_files(test: Thumbnails, train: Thumbnails) -> dict[int, Copy]:
    """Pair the blank pictures that are one file on both sides, which their pixels cannot show."""
    test_rows, train_rows = (
        {
            os.path.realpath(side.paths[at]): at
            for at in (side.is_blank & side.is_readable).nonzero()[0].tolist()
        }
        for side in (test, train)
    )
    shared = test_rows.keys() & train_rows.keys()
    return {test_rows[path]: Copy(train_rows[path], "same", 1.0) for path in shared}
