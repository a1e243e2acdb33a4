"""Holds the predictions or the targets of images in order of arrival, as columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Attributes, Categorical, Classes, Id, Metadata, Origin, Rows
from deteval._data.geometry.base import Geometry
from deteval._data.id_tables import look_up
from deteval._data.origin import ARRAYS
from deteval._data.padding import find_padding, padding_note
from deteval._data.shapes.base import Shapes
from deteval._io.parsers.unscored import with_equal_scores
from deteval._io.per_image.padded_labels import PROCESSED_SIZE, check_padded_labels
from deteval._utils.arrays import BoolArray, IndexArray, OffsetArray, is_missing, offsets_of
from deteval._utils.choices import BoxFormat
from deteval._utils.errors import Finding, InputError, short_repr
from deteval._utils.states import packed, unpacked
from deteval._utils.text import pluralize

CLASS_LISTS = frozenset(("neg_category_ids", "pos_category_ids", "not_exhaustive_category_ids"))
NO_CLASS = "(no class)"  # the label of rows from a model that gives none
CONVENTIONS = ARRAYS._replace(lends_names=True)
_ALWAYS_OF_IMAGE = CLASS_LISTS | {"size", "orig_size", "image_size", PROCESSED_SIZE}


@dataclass(frozen=True, eq=False)
class ImageColumns:
    """The predictions or the targets of some images. Its arrays are never written to."""

    counts: OffsetArray  # the number of rows of each image, which follow those of the one before
    class_ids: tuple[Id, ...]
    label: IndexArray  # into `class_ids`
    columns: Mapping[str, NDArray[Any]]  # boxes (xywh) and score, or boxes, area and the flags
    shapes: Shapes | None
    image_ids: Sequence[Id | None]
    fields: Sequence[Mapping[str, Any]]  # each image's other keys
    names: Mapping[Id, str] = field(default_factory=dict)  # that a framework gave its labels
    n_padding: int = 0  # rows that were left out
    had_scores: bool = False  # even as targets, which keep none; it is not stored

    def __len__(self) -> int:
        return len(self.counts)

    @classmethod
    def concatenate(cls, parts: Sequence[ImageColumns]) -> ImageColumns:
        if len(parts) == 1:
            return parts[0]
        # Joined as they are, the labels of all parts can be recoded in one step.
        every_id = list(chain.from_iterable(part.class_ids for part in parts))
        classes = Classes.of(every_id)
        starts = offsets_of(np.array([len(part.class_ids) for part in parts])).tolist()
        label = np.concatenate([part.label + at for part, at in zip(parts, starts, strict=False)])
        shapes = [part.shapes for part in parts if part.shapes is not None]
        return cls(
            np.concatenate([part.counts for part in parts]),
            classes.ids,
            look_up(classes.positions(every_id), label),
            {
                key: np.concatenate([part.columns[key] for part in parts])
                for key in parts[0].columns
            },
            type(shapes[0]).concatenate(shapes) if shapes else None,
            [image_id for part in parts for image_id in part.image_ids],
            [entry for part in parts for entry in part.fields],
            {key: name for part in parts for key, name in part.names.items()},
            sum(part.n_padding for part in parts),
            any(part.had_scores for part in parts),
        )

    @property
    def lacks_scores(self) -> bool:
        """Whether these are predictions, of which there are some, and none has a score."""
        score = self.columns.get("score", np.empty(0))
        return bool(len(score) and is_missing(score[:1])[0] and is_missing(score).all())

    @property
    def file_names(self) -> list[str | None]:
        names = (entry.get("file_name") for entry in self.fields)
        return [name if isinstance(name, str) else None for name in names]

    def identities(self) -> list[Id] | None:
        """Return the images' ids, or else their file names. Return None if both are incomplete."""
        for names in (self.image_ids, self.file_names):
            if None not in names:
                return list(names)  # type: ignore[arg-type]
        return None

    def without_images(self, images: Sequence[int]) -> ImageColumns:
        kept = np.ones(len(self), bool)
        kept[images] = False
        rest = self._with_rows(np.flatnonzero(kept.repeat(self.counts)), self.counts[kept])
        image_ids, fields = (list(compress(one, kept)) for one in (self.image_ids, self.fields))
        return replace(rest, image_ids=image_ids, fields=fields)  # type: ignore[arg-type]

    def without_label(self, label: Id | None) -> ImageColumns:
        return self._with_rows_where(self.label != self.class_ids.index(label))

    def without_padding(self) -> ImageColumns:
        """Leave out the rows that only fill a batch, and count them."""
        boxes, score = self.columns["boxes"], self.columns.get("score")
        if not len(padding := find_padding(self.class_ids, self.label, boxes, score, self.shapes)):
            return self
        kept = np.ones(len(self.label), bool)
        kept[padding] = False
        return replace(self._with_rows_where(kept), n_padding=len(padding))

    def _with_rows_where(self, kept: BoolArray) -> ImageColumns:
        starts = self._starts
        fields = [
            {
                key: list(compress(value, kept[start:stop]))
                if _is_by_row(key, value, stop - start)
                else value
                for key, value in entry.items()
            }
            for entry, start, stop in zip(self.fields, starts, starts[1:], strict=False)
        ]
        counts = np.diff(offsets_of(kept)[starts])
        return replace(self._with_rows(np.flatnonzero(kept), counts), fields=fields)

    def _with_rows(self, rows: NDArray[Any], counts: OffsetArray) -> ImageColumns:
        used, label = np.unique(self.label[rows], return_inverse=True)
        return replace(
            self,
            counts=counts,
            class_ids=tuple(self.class_ids[index] for index in used),
            label=label.astype(np.int32),
            columns={name: column.take(rows, axis=0) for name, column in self.columns.items()},
            shapes=None if self.shapes is None else self.shapes.take(rows),
        )

    @cached_property
    def _starts(self) -> list[int]:
        return list(offsets_of(self.counts).tolist())

    def content(self, image: int) -> list[Any]:
        """Return one image's rows in a form that compares equal between batches."""
        rows = slice(*self._starts[image : image + 2])
        labels = [self.class_ids[index] for index in self.label[rows].tolist()]
        content = [labels, *(column[rows].tobytes() for column in self.columns.values())]
        if self.shapes is not None and labels:
            shapes = self.shapes.take(np.arange(rows.start, rows.stop))
            content += [shapes.bounds().tobytes(), shapes.areas().tobytes()]
        return content

    def differing(self, pairs: Sequence[tuple[int, int]]) -> list[int]:
        """Return the first image of each pair whose rows differ."""
        return [one for one, other in pairs if self.content(one) != self.content(other)]

    def differing_beyond_rounding(self, pairs: Sequence[tuple[int, int]]) -> list[int]:
        """Do as `differing`, but let two runs of one model differ in their last digits."""

        def agree(*images: int) -> bool:
            one, other = (slice(*self._starts[image : image + 2]) for image in images)
            return np.array_equal(self.label[one], self.label[other]) and all(
                np.allclose(column[one], column[other], rtol=1e-3, atol=1e-5, equal_nan=True)
                for column in self.columns.values()
            )

        return [one for one, other in pairs if not agree(one, other)]

    def build(
        self,
        kind: type[Rows],
        name: str,
        ids: Sequence[Id],
        box_format: BoxFormat,
        in_batch: bool = False,
    ) -> Rows:
        """Build the rows on images of these `ids`. With `in_batch`, messages say ``targets[3]``."""
        sample = np.arange(len(self), dtype=np.int32).repeat(self.counts)
        first_rows = offsets_of(self.counts)[:-1].astype(np.int32).repeat(self.counts)
        origin = Origin(name, numbers=np.arange(1, len(sample) + 1, dtype=np.int32) - first_rows)
        if in_batch:
            samples = tuple(f"{name}[{index}]" for index in range(len(self)))
            origin = replace(origin, files=samples, file=sample)
        of_images, of_rows = self._split_fields()
        columns: dict[str, Any] = dict(self.columns)
        is_truth = "area" in columns
        entries = dict(zip(ids, of_images, strict=True)) if is_truth or any(of_images) else None
        named = {key: {"name": str(self.names[key])} for key in self.class_ids if key in self.names}
        notes = (padding_note(self.n_padding, name),) if self.n_padding else ()
        findings = check_padded_labels(self.fields, sample, columns["boxes"])
        has_classes = self.class_ids != (NO_CLASS,)
        rows = kind.build(
            origin,
            Categorical(ids, sample, entries, complete=is_truth),
            Categorical(self.class_ids, self.label, named or None),
            metadata=Metadata(
                box_format=box_format, notes=notes, findings=findings, has_classes=has_classes
            ),
            conventions=CONVENTIONS,
            shapes=self.shapes,
            stated_area=columns.pop("area", None),
            attributes=Attributes(of_rows.copy if of_rows else None),
            **columns,
        )
        return with_equal_scores(rows, rows.location(0)) if self.lacks_scores else rows

    def _split_fields(self) -> tuple[Sequence[Mapping[str, Any]], dict[str, list[Any]]]:
        """Split the fields into those of the images, and those that have a value for each row."""
        pairs = list(zip(self.fields, self.counts.tolist(), strict=True))
        by_row = [
            key
            for key in sorted(set[str]().union(*self.fields))
            if all(_is_by_row(key, entry[key], count) for entry, count in pairs if key in entry)
        ]
        columns = {
            key: [value for entry, count in pairs for value in entry.get(key, [None] * count)]
            for key in by_row
        }
        if not any(self.fields):
            return self.fields, columns
        of_images = [
            {key: _single(key, v) for key, v in entry.items() if key not in columns}
            for entry in self.fields
        ]
        return of_images, columns

    def to_state(self) -> dict[str, Any]:
        """Return the state to store. Renaming a column or a field of a shape needs a migration."""
        return {
            "counts": packed(self.counts),
            "class_ids": list(self.class_ids),
            "label": packed(self.label),
            "columns": {name: packed(column) for name, column in self.columns.items()},
            "shapes": {} if self.shapes is None else self.shapes.to_state(),
            "image_ids": list(self.image_ids),
            "fields": list(self.fields),
            "names": [[key, self.names[key]] for key in self.class_ids if key in self.names],
            "n_padding": self.n_padding,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], geometry: Geometry) -> ImageColumns:
        shapes = geometry.shape_type.from_state(state["shapes"]) if geometry.shape_type else None
        counts, label = unpacked(state["counts"]), unpacked(state["label"])
        columns = {name: unpacked(column) for name, column in state["columns"].items()}
        return cls(
            counts, tuple(state["class_ids"]), label, columns, shapes,
            state["image_ids"], state["fields"], dict(state["names"]), state.get("n_padding", 0),
        )  # fmt: skip


def _is_by_row(key: str, value: Any, count: int) -> bool:
    return type(value) is list and len(value) == count and key not in _ALWAYS_OF_IMAGE


def _single(key: str, value: Any) -> Any:
    """Unwrap a list of one element, since a tensor of that size stands for a number."""
    return value[0] if type(value) is list and len(value) == 1 and key not in CLASS_LISTS else value


def mixed_ids(ids: Sequence[Id | None], name: str) -> InputError:
    return InputError(
        f"{name}[{ids.index(None)}] has no 'image_id', but others have. Give every "
        "image one, or none.",
        "mixed-image-ids",
    )


def swapped_sides() -> InputError:
    """Return the error for scores that stand on the wrong side."""
    return InputError(
        "The targets have scores, and the predictions have no 'scores'. The predictions come first "
        "in update, and second in evaluate. If they are in that order, remove the targets' scores.",
        "missing-field",
    )


def reused_id(image_id: Id, count: int, name: str, advice: str) -> Finding:
    """Report that `count` images came again with other rows. `name` is what the rows are."""
    message = (
        f"The image_id {short_repr(image_id)} came again with other {name} "
        f"({pluralize(count, 'image')} in all), and only the first arrival of an id can count."
    )
    return Finding("image-id-reused", f"{message} {advice}", count)


def repeats_in(ids: Sequence[Id]) -> list[tuple[int, int]]:
    """Pair the index of each repeat of an image with that of its first arrival."""
    first: dict[Id, int] = {}
    return [(at, first[key]) for at, key in enumerate(ids) if first.setdefault(key, at) != at]
