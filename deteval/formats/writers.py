"""Ground truth and detections as the files of another format."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any
from xml.sax.saxutils import escape

import numpy as np

from deteval._utils.arrays import offsets_of
from deteval._utils.files import csv_text
from deteval.align.pairing import has_names, names_of
from deteval.data.annotations import Annotations, Detections, GroundTruth
from deteval.data.ids import Id
from deteval.data.tables import Classes, Images, Table
from deteval.errors import InputError, short_repr
from deteval.formats.coco.writer import detection_objects, ground_truth_object
from deteval.formats.folders import without_image_extension
from deteval.shapes.boxes import box_areas, convert_boxes

Files = dict[str, str]  # the text of each file of a folder, by name

_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def coco_numbers(table: Table, others: Sequence[Id] = ()) -> dict[Id, int]:
    """A whole number for each id, in the same order; then for the `others` that it lacks."""
    ids = [*table.ids, *(each for each in others if each not in table.index)]
    start = max((each for each in ids if isinstance(each, int)), default=0) + 1
    texts = [each for each in ids if isinstance(each, str)]
    numbers: dict[Id, int] = {each: each for each in ids if isinstance(each, int)}
    return numbers | {each: number for number, each in enumerate(texts, start)}


def coco_text(rows: Annotations, truth: GroundTruth | None = None) -> str:
    """COCO JSON. Detections are a plain list if they have only ids, or are numbered as `truth`."""
    images, classes = rows.images, rows.classes
    if (
        isinstance(rows, Detections)
        and truth is None
        and not (has_names(classes) or any(images.file_names))
    ):
        return json.dumps(detection_objects(rows))
    image_ids = coco_numbers(images if truth is None else truth.images, images.ids)
    class_ids = coco_numbers(classes if truth is None else truth.classes, classes.ids)
    image_entries: dict[Id, dict[str, Any]] = {}
    for each, entry in zip(images.ids, images.fields, strict=True):
        own = dict(entry)
        # The name is all that is left to join by, and one in a label file may be stale.
        if isinstance(each, str) and not _is_called(own.get("file_name"), each, rows):
            own["file_name"] = each
        for key in own.keys() & {"pos_category_ids", "neg_category_ids"}:
            own[key] = [class_ids.get(label, label) for label in own[key]]
        image_entries[image_ids[each]] = own
    class_entries: dict[Id, dict[str, Any]] = {
        class_ids[each]: {**entry, "name": name}
        for each, name, entry in zip(classes.ids, classes.names, classes.fields, strict=True)
    }
    rows = rows.reindex(
        Images.of((), image_entries), Classes.of((), class_entries),
        [image_ids[each] for each in images.ids], [class_ids[each] for each in classes.ids],
    )  # fmt: skip
    if isinstance(rows, GroundTruth):
        return json.dumps(ground_truth_object(rows))
    assert isinstance(rows, Detections)
    records = detection_objects(rows)
    if truth is not None:
        return json.dumps(records)
    return json.dumps(
        {
            "images": [{**entry, "id": each} for each, entry in image_entries.items()],
            "categories": [{**entry, "id": each} for each, entry in class_entries.items()],
            "annotations": [{"id": n, **record} for n, record in enumerate(records, 1)],
        }
    )


def yolo_files(rows: Annotations) -> Files:
    """One file an image, and ``classes.txt``. The sizes are known, or the rows normalised."""
    classes = rows.classes
    by_position = has_names(classes) or any(str(each).startswith("-") for each in classes.ids)
    indices = range(len(classes)) if by_position else classes.names
    numbers = convert_boxes(rows.boxes, "xywh", "cxcywh")
    if not rows.normalised:
        numbers /= np.tile(rows.images.sizes, 2)[rows.image]
    if isinstance(rows, Detections):
        numbers = np.column_stack([numbers, rows.score])
    lines = [
        f"{indices[label]} {' '.join(map(repr, own))}\n"
        for label, own in zip(rows.label.tolist(), numbers.tolist(), strict=True)
    ]
    stems = _stems(rows, reserved=["classes"])
    files = dict(
        zip((f"{stem}.txt" for stem in stems), _grouped(lines, rows.image, len(stems)), strict=True)
    )
    if by_position:
        files["classes.txt"] = "".join(f"{' '.join(name.split())}\n" for name in classes.names)
    return files


def voc_files(truth: GroundTruth) -> Files:
    """One XML file an image."""
    names = [_xml_text(name) for name in truth.classes.names]
    corners = convert_boxes(truth.boxes, "xywh", "xyxy").tolist()
    objects = [
        f"  <object>\n    <name>{names[label]}</name>\n    <difficult>{difficult:d}</difficult>\n"
        f"    <bndbox>{_elements(('xmin', 'ymin', 'xmax', 'ymax'), box)}</bndbox>\n  </object>\n"
        for label, difficult, box in zip(
            truth.label.tolist(), truth.difficult.tolist(), corners, strict=True
        )
    ]
    images, files = truth.images, {}
    grouped = _grouped(objects, truth.image, len(images))
    for stem, name, size, own in zip(
        _stems(truth), names_of(images), images.sizes, grouped, strict=True
    ):
        sides = _elements(("width", "height", "depth"), [*size.tolist(), 3.0])
        files[f"{stem}.xml"] = (
            f"<annotation>\n  <filename>{_xml_text(name)}</filename>\n"
            + ("" if np.isnan(size).any() else f"  <size>{sides}</size>\n")
            + f"{own}</annotation>\n"
        )
    return files


def voc_result_files(detections: Detections) -> Files:
    """The devkit's results: one file a class."""
    # In quotes, a name such as "photo 1" is not taken for a name and a number.
    stems = [
        '"' + stem.replace('"', '""') + '"' if re.search(r'[\s,;|"#]', stem) else stem
        for stem in _stems(detections)
    ]
    corners = convert_boxes(detections.boxes, "xywh", "xyxy")
    numbers = np.column_stack([detections.score, corners]).tolist()
    lines = [
        f"{stems[image]} {' '.join(map(_short, own))}\n"
        for image, own in zip(detections.image.tolist(), numbers, strict=True)
    ]
    names = _file_names(detections.classes.names, "class")
    grouped = _grouped(lines, detections.label, len(names))
    return {f"comp4_det_test_{name}.txt": own for name, own in zip(names, grouped, strict=True)}


def table_columns(rows: Annotations) -> dict[str, list[Any]]:
    """One row a box; then, for each image without one, a row that has only the image."""
    images, classes = rows.images, rows.classes
    bare = np.flatnonzero(np.bincount(rows.image, minlength=len(images)) == 0)
    image = np.concatenate([rows.image, bare]).tolist()
    of_images: dict[str, Sequence[Any]] = {"image_id": _one_type(images.ids)}
    if any(images.file_names):
        of_images["file_name"] = images.file_names
    if not np.isnan(images.sizes).all():
        for key, sides in zip(
            ("image_width", "image_height"), images.sizes.T.tolist(), strict=True
        ):
            of_images[key] = [None if np.isnan(side) else side for side in sides]
    of_classes: dict[str, Sequence[Any]] = {"class_id": _one_type(classes.ids)}
    if has_names(classes):
        of_classes["class_name"] = classes.names
    label = rows.label.tolist()
    of_boxes = {key: [own[each] for each in label] for key, own in of_classes.items()}
    of_boxes |= zip(("left", "top", "width", "height"), rows.boxes.T.tolist(), strict=True)
    if isinstance(rows, Detections):
        of_boxes["score"] = rows.score.tolist()
    elif isinstance(rows, GroundTruth):
        of_boxes["area"] = rows.area.tolist()
        for key, flags in (
            ("iscrowd", rows.crowd),
            ("difficult", rows.difficult),
            ("ignore", rows.ignore),
        ):
            of_boxes[key] = flags.astype(int).tolist()
    return {key: [own[each] for each in image] for key, own in of_images.items()} | {
        key: own + [None] * len(bare) for key, own in of_boxes.items()
    }


def table_text(rows: Annotations) -> str:
    columns = table_columns(rows)
    return csv_text(list(columns), zip(*columns.values(), strict=True))


def losses(rows: Annotations, target: str) -> Iterator[tuple[int, str, str]]:
    """What the target format cannot hold: how many, of what, and words to put that in."""
    images, classes = rows.images, rows.classes
    if target != "coco":
        plain = {"id", "file_name", "width", "height"}
        labelled = sum(
            any("category_ids" in key for key in entry.keys() - plain) for entry in images.fields
        )
        yield labelled, "image", "the image-level labels of {}"
    if target == "yolo" or (target == "voc" and isinstance(rows, Detections)):
        yield int((~np.isnan(images.sizes).any(axis=1)).sum()), "image", "the sizes of {}"
    if not isinstance(rows, GroundTruth):
        return
    if target in ("voc", "csv"):
        unused = np.bincount(rows.label, minlength=len(classes)) == 0
        yield int(unused.sum()), "class", "{} without objects"
    if target in ("yolo", "voc"):
        yield int(rows.crowd.sum()), "object", "the crowd flag of {}, to be scored like any other"
        yield int(rows.ignore.sum()), "object", "the ignore flag of {}"
        own_area = ~np.isclose(rows.area, box_areas(rows.boxes))
        yield int(own_area.sum()), "object", "the areas of {}, on which the size ranges depend"
    if target == "yolo":
        yield (
            int(rows.difficult.sum()),
            "object",
            "the difficult flag of {}, to be scored like any other",
        )


def _is_called(file_name: object, image: str, rows: Annotations) -> bool:
    if not isinstance(file_name, str) or not file_name:
        return False
    return rows.origin.file is None or _stem(file_name) == _stem(image)


def _stem(name: str) -> str:
    return without_image_extension(re.split(r"[/\\]", name)[-1])


def _stems(rows: Annotations, reserved: Sequence[str] = ()) -> Sequence[str]:
    """The name of each image's label file. One that was read from such a file keeps its name."""
    images = rows.images
    per_image = rows.origin.format in ("voc", "labelme", "yolo", "text")
    names = map(str, images.ids) if per_image else names_of(images)
    return _file_names([*map(_stem, names), *reserved], "image")[: len(images)]


def _file_names(names: Sequence[str], noun: str) -> Sequence[str]:
    counts = Counter(name.casefold() for name in names)  # as some file systems compare them
    for name in names:
        unfit = not name or name.startswith(".") or re.search(r"[/\\\x00-\x1f]", name)
        if unfit or counts[name.casefold()] > 1:
            raise InputError(
                f"The {noun} {short_repr(name)} cannot have a file of its own, since its name is "
                f"{'not fit for one' if unfit else 'taken'}. Rename it, or write "
                "COCO, CSV or Parquet."
            )
    return names


def _grouped(lines: Sequence[str], groups: Any, count: int) -> list[str]:
    ordered = [lines[row] for row in np.argsort(groups, kind="stable").tolist()]
    offsets = offsets_of(np.bincount(groups, minlength=count)).tolist()
    return ["".join(ordered[offsets[group] : offsets[group + 1]]) for group in range(count)]


def _one_type(ids: Sequence[Id]) -> Sequence[Id]:
    fits = all(isinstance(each, int) and abs(each) < 2**63 for each in ids)
    return ids if fits else [str(each) for each in ids]


def _short(number: float) -> str:
    return repr(number).removesuffix(".0")


def _elements(tags: Sequence[str], numbers: Sequence[float]) -> str:
    return "".join(
        f"<{tag}>{_short(each)}</{tag}>" for tag, each in zip(tags, numbers, strict=True)
    )


def _xml_text(text: str) -> str:
    return escape(_NOT_IN_XML.sub(" ", text))
