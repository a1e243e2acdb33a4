"""Shifts the detections' class ids, by a given offset or as Ultralytics numbered them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from deteval._data import Classes, Detections, GroundTruth, Id, class_entries
from deteval._io.box_sample import BoxSample
from deteval._io.join.pairing import pair_classes
from deteval._utils.errors import Hint, InputError, Log, Message, short_repr, suggest

# COCO's 80 classes have ids up to 90, with these left out.
_COCO_GAPS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
_COCO_INDEX = {value: n for n, value in enumerate(i for i in range(1, 91) if i not in _COCO_GAPS)}
_NUMBERINGS: dict[str, Callable[[int], int]] = {
    "from 0": lambda value: value,
    "from 1": lambda value: value - 1,
    "by COCO's ids": lambda value: _COCO_INDEX.get(value, -1),
}
_OFFSETS = Hint("dt_class_offset", 1), Hint("dt_class_offset", 0)


def _renumbered(rows: Detections, ids: Sequence[Id]) -> Detections:
    """Give each class of the rows a new id."""
    old = rows.classes
    table = Classes.of(ids, dict(zip(ids, old.fields, strict=True)))
    classes = table if old.declared is not None else Classes(table.ids, table.fields)
    new_id = dict(zip(old.ids, ids, strict=True))
    names = tuple((new_id.get(key, key), name) for key, name in rows.metadata.class_names)
    return rows.reindex(rows.images, classes, class_ids=ids).with_metadata(class_names=names)


def shift_classes(detections: Detections, offset: int) -> Detections:
    ids = detections.classes.ids
    numbers = [int(value) for value in ids if str(value).removeprefix("-").isdecimal()]
    if len(numbers) < len(ids):
        problem = f" needs class numbers, but {detections.origin.name} has {short_repr(ids)}."
        raise InputError(Message(Hint("dt_class_offset"), problem))
    return _renumbered(detections, [value - int(offset) for value in numbers])


def may_be_indices(truth: GroundTruth, detections: Detections, has_list: bool) -> bool:
    """Whether bare class ids meet a list of classes that counts from 0."""
    key, classes = truth.conventions.class_key, detections.classes
    # Where the rows hold names, it was the caller's list that numbered them.
    counts_from_0 = has_list or key == "index" or (key == "name" and 0 in truth.classes.index)
    return (
        counts_from_0
        and detections.conventions.class_key == "id"
        and bool(len(detections) and len(truth))
        and not any(classes.fields)
        and all(isinstance(class_id, int) for class_id in classes.ids)
    )


def skips_dummy(truth: GroundTruth, detections: Detections) -> bool:
    """Whether the detections number their classes without Roboflow's category 0.

    Its COCO export starts with the others' supercategory, which its YOLO export leaves out.
    """
    known, numbered = truth.classes, detections.classes
    if (
        len(known) < 2
        or known.ids[0] != 0
        or known.fields[1].get("supercategory") != known.names[0]
    ):
        return False
    is_numbered = all(isinstance(value, int) for value in numbered.ids) and not any(numbered.fields)
    if detections.conventions.class_key != "index" or not is_numbered or (truth.label == 0).any():
        return False
    votes: Counter[int] = Counter()
    for (class_id, label), count in _overlapping_classes(truth, detections).items():
        votes[known.index[class_id] - int(numbered.ids[label])] += count
    return votes[1] >= votes[0] and max(map(int, numbered.ids), default=len(known)) < len(known) - 1


def renumber_as_indices(
    truth: GroundTruth, detections: Detections, names: Mapping[Id, str] | None, log: Log
) -> Detections:
    """Number the detections' classes as indices into a YOLO list.

    The inputs share their images. `names` is the detections' list, if not the ground truth's.
    """
    ids = [value for value in detections.classes.ids if isinstance(value, int)]
    numberings: dict[tuple[int, ...], str] = {}
    for title, index in _NUMBERINGS.items():
        indices = tuple(map(index, ids))
        if title == "from 0" or min(indices) >= 0:
            numberings.setdefault(indices, title)
    listed = names or (truth.classes.index if truth.classes.declared is not None else None)
    possible = [value for value in numberings if listed and all(i in listed for i in value)]
    possible = possible or list(numberings)
    reason = "no other numbering fits the classes"
    if len(possible) > 1:
        pairs = _overlapping_classes(truth, detections)
        votes = {}
        for indices in possible:
            table = Classes.of(indices, class_entries(names) if names else None)
            paired = dict(zip(table.ids, pair_classes(truth, table).ids, strict=True))
            votes[indices] = sum(n for (a, b), n in pairs.items() if paired[indices[b]] == a)
        possible.sort(key=votes.__getitem__, reverse=True)
        best, second = votes[possible[0]], votes[possible[1]]
        # Numberings that differ only in rare classes can be distinguished only by those.
        disputed = sum(n for (_, b), n in pairs.items() if possible[0][b] != possible[1][b])
        if best - second <= disputed / 5:
            raise InputError(
                f"{detections.origin.name} has class ids from {min(ids)} to {max(ids)}, and its "
                "boxes do not show whether the first class is 0 or 1. "
                + suggest("Pass {} (as recent Ultralytics versions write it) or {}.", *_OFFSETS),
                "ambiguous-classes",
            )
        reason = f"{best:,} of {pairs.total():,} sampled boxes on objects then have their class"
    note = f"The detections' classes are numbered {numberings[possible[0]]}: {reason}. "
    log.notes.append(note + suggest("{} overrides this.", "dt_class_offset"))
    return _renumbered(detections, possible[0])


def _overlapping_classes(truth: GroundTruth, detections: Detections) -> Counter[tuple[Id, int]]:
    """Count the sampled pairs of an object's class id and the label of the detection on it."""
    predicted, actual = BoxSample.for_classes(truth, detections).class_pairs()
    class_ids = map(truth.classes.ids.__getitem__, actual.tolist())
    return Counter(zip(class_ids, predicted.tolist(), strict=True))
