"""One of the explorer's lists as crops with captions, for a notebook or a file."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from deteval._data import Id
from deteval._data.annotations import files_of
from deteval._detection.scores import DetectionScores
from deteval._io.join.selection import chosen_classes
from deteval._report import markup
from deteval._report.analyses import PageSettings
from deteval._report.explorer.data import Explorer
from deteval._report.explorer.evidence import Evidence, Explainer
from deteval._report.explorer.listing import KINDS, Fate, Listing, RowList
from deteval._report.one_image import COLOURS, CROP, Overlay, draw_crop, font
from deteval._report.palette import INK, MUTED
from deteval._report.pictures import as_jpeg, data_url, open_in
from deteval._utils import parallel
from deteval._utils.errors import Finding, InputError, emit_warnings, short_repr, suggest
from deteval._utils.files import PathLike, extension_of
from deteval._utils.outputs import GALLERY, GALLERY_MARK, atomic_write, guard, write_text
from deteval._utils.params import check_count
from deteval._utils.text import pluralize, printable

_PICTURE_SIDE = 4096  # a small object needs the detail
_QUALITY = 85
_COLUMNS, _GAP, _TEXT_HEIGHT, _LETTERS = 4, 16, 14, 44  # of a saved picture
_PAGE = f"""<!DOCTYPE html>
<meta charset="utf-8"><meta name="generator" content="{GALLERY_MARK}">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>Gallery</title>
<body style="font-family:system-ui,sans-serif">
"""


class Card(NamedTuple):
    """One object or detection of a gallery."""

    name: str  # its class and, for a detection, its score
    verdict: str
    why: str
    image: str
    picture: Image.Image


@dataclass(frozen=True, eq=False, repr=False)
class Gallery:
    """The first errors of one kind. A notebook shows it, and `print` gives its captions.

    Attributes
    ----------
    title : str
        The kind, as the explorer words it.
    summary : str
        How many are shown, and at which thresholds.
    total : int
        How many there are of the kind, in the chosen classes.
    cards : tuple
        Those that are shown, each with a ``name``, a ``verdict`` and ``why``, the name of its
        ``image``, and its crop as ``picture``, a Pillow image.
    """

    title: str
    summary: str
    total: int
    cards: tuple[Card, ...]
    _inputs: tuple[str, ...]

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the gallery as a web page without scripts, or as one picture.

        Parameters
        ----------
        path : path
            A name that ends in ``.html`` or ``.png``. An earlier gallery is replaced.
        overwrite : bool, default False
            Replace any other file too, but never an input.
        """
        if (extension := extension_of(os.fspath(path))) not in ("html", "png"):
            raise InputError(f"End the gallery's name, {os.fspath(path)}, in .html or .png.")
        guard(path, GALLERY, self._inputs, overwrite)
        if extension == "html":
            write_text(path, _PAGE + self._repr_html_())
            return
        mark = PngImagePlugin.PngInfo()
        mark.add_text("Creator", GALLERY_MARK)
        with atomic_write(path) as file:
            self._sheet().save(file, "PNG", pnginfo=mark)

    def __repr__(self) -> str:
        lines = (f"{one.image}: {one.name}. {one.verdict} ({one.why})" for one in self.cards)
        return "\n".join(map(printable, [self.title, self.summary, *lines]))

    def _repr_html_(self) -> str:
        urls = (data_url(as_jpeg(card.picture, CROP[0], _QUALITY)) for card in self.cards)
        cards = list(zip(self.cards, urls, strict=True))
        return markup.render("notebook_gallery.html", gallery=self, cards=cards)

    def _sheet(self) -> Image.Image:
        """Lay the cards out in rows, each above its captions."""

        def wrapped(texts: Sequence[str], letters: int) -> list[str]:
            return [line for text in texts for line in textwrap.wrap(printable(text), letters)]

        columns, line = min(max(len(self.cards), 1), _COLUMNS), _TEXT_HEIGHT + 4
        heading = wrapped([self.title, self.summary], columns * _LETTERS)
        captions = [wrapped(card[:4], _LETTERS) for card in self.cards]
        width, top = CROP[0] + _GAP, 2 * _GAP + len(heading) * line
        height = CROP[1] + _GAP + max(map(len, captions), default=0) * line
        size = _GAP + columns * width, top + -(-len(self.cards) // columns) * height
        sheet = Image.new("RGB", size, "white")
        pen, letters = ImageDraw.Draw(sheet), font(_TEXT_HEIGHT)
        pen.multiline_text((_GAP, _GAP), "\n".join(heading), INK, letters)
        for at, (card, lines) in enumerate(zip(self.cards, captions, strict=True)):
            x, y = _GAP + at % columns * width, top + at // columns * height
            sheet.paste(card.picture, (x, y))
            pen.multiline_text((x, y + CROP[1] + 4), "\n".join(lines), INK, letters)
        return sheet


def make_gallery(
    results: Sequence[DetectionScores],
    name: str,
    folder: PathLike | None,
    classes: Id | Sequence[Id] | None,
    n: int,
    score: float | None,
    iou: float | None,
) -> Gallery:
    """Make the gallery of the last result. One before it is its baseline."""
    _check_kind(name, has_baseline=len(results) == 2)
    kind, n = KINDS[name], check_count(n, "n")
    explorer = Explorer(results, PageSettings(score=score, trackers=[None] * len(results)))
    listing = Listing(explorer, explorer.score, iou)
    lists, scope = listing.of(name, len(results) - 1), ["all classes"]
    if classes is not None:
        chosen = chosen_classes(explorer.classes, classes, [])
        labels, scope = explorer.classes.positions(chosen.ids), [", ".join(chosen.names)]
        lists = [one._replace(rows=one.rows[np.isin(listing.labels(one), labels)]) for one in lists]
    if not kind.suspicions:  # no threshold changes those
        overlap = f"{explorer.protocol.geometry.overlap_name} {listing.states[0].matched.iou:g}"
        scope += [overlap, f"scores from {explorer.score:g}"]
    # As on the page, the lists take turns.
    singles = ([one._replace(rows=row) for row in one.rows[:n, None]] for one in lists)
    items = [item for turn in zip_longest(*singles) for item in turn if item][:n]
    cards = _cards(listing, items, folder, is_change=bool(kind.changes))
    total = sum(len(one.rows) for one in lists)
    sides = (rows for one in results for rows in (one.matches.truth, one.matches.detections))
    return Gallery(
        kind.heading,
        " \N{MIDDLE DOT} ".join([f"{len(items):,} of {total:,}" if total else "None", *scope]),
        total,
        tuple(cards),
        tuple(files_of(*sides)),
    )


def _check_kind(name: str, *, has_baseline: bool) -> None:
    if not isinstance(name, str) or name not in KINDS:
        lines = (f"  {key:<15} {kind.heading}" for key, kind in KINDS.items())
        raise InputError(
            f"There is no kind {short_repr(name)}. The kinds are:\n" + "\n".join(lines)
        )
    if KINDS[name].changes and not has_baseline:
        raise InputError(
            f"The kind {short_repr(name)} compares two models. Call gallery on the newer one's "
            "result, and pass the older one's as baseline."
        )


def _cards(
    listing: Listing, items: Sequence[RowList], folder: PathLike | None, *, is_change: bool
) -> list[Card]:
    """Make the card of each list of one row, and warn once of any pictures that are unusable."""
    explorer = listing.explorer
    explainers = [Explainer(listing, at) for at in range(len(explorer.models))]
    known = filter(os.path.isdir, explorer.models[0].table.truth.metadata.image_folders)
    folders = [explorer.picture_folder(one) for one in (known if folder is None else [folder])]

    def card(item: RowList) -> tuple[Card, str | None]:
        (row,), (image,) = item.rows.tolist(), listing.images(item).tolist()
        explainer, model = explainers[item.model], explorer.models[item.model]
        evidence = explainer.explain(item, row)
        verdict, why = evidence.verdict, evidence.why
        if is_change:
            verdict = f"{'AB'[item.model]}: {verdict}"
        if is_change and item.side == "objects":
            before = explainers[0].object(int(np.argmax(explorer.counterparts == row)))
            why += f". A: {before.verdict}; {before.why}"
        image_id = explorer.images.ids[image]
        picture = open_in(folders, image_id, _PICTURE_SIDE)
        layers = _layers(listing, item, evidence)
        crop = draw_crop(explorer.protocol.geometry, model.table.truth, image_id, picture, layers)
        name = explainer.name(item.side, row if item.side == "objects" else model.rows[row])
        return Card(name, verdict, why, explorer.image_names[image], crop), picture.problem

    made = parallel.map_all(card, items)
    if folder is not None and (faulty := [pair for pair in made if pair[1]]):
        message = (
            f"Of {pluralize(len(made), 'crop')}, {len(faulty):,} lack a fitting picture. For "
            f"{short_repr(faulty[0][0].image)}, {faulty[0][1]}. "
        )
        advice = suggest("Check the folder given with {}.", "images")
        emit_warnings([Finding("picture-unusable", message + advice, len(faulty))])
    return [card for card, _ in made]


def _layers(listing: Listing, item: RowList, evidence: Evidence) -> list[Overlay]:
    """Colour the rows as `show` does. The listed one comes last, so that it lies on top."""
    table, state = listing.explorer.models[item.model].table, listing.states[item.model]
    matches = state.matched.matches

    def object_colour(row: int) -> str:
        return COLOURS["missed"] if state.fates[row] < Fate.FOUND else INK

    def detection_colour(row: int) -> str:
        is_scored = matches.true_positive[row] or matches.false_positive[row]
        if not is_scored or table.detections.score[row] < listing.score:
            return MUTED
        return COLOURS["true positive" if matches.true_positive[row] else "false positive"]

    objects, detections = (
        [Overlay("", colour(row), side, np.array([row], np.int32)) for row in reversed(rows)]
        for colour, side, rows in (
            (object_colour, table.truth, evidence.objects),
            (detection_colour, table.detections, evidence.detections),
        )
    )
    return detections + objects if item.side == "objects" else objects + detections
