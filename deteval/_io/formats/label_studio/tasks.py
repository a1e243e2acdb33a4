"""Label Studio's tasks: the image of each, and which of its annotations counts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from deteval._data.names import IMAGE_EXTENSIONS
from deteval._utils.errors import InputError, Log, short_repr
from deteval._utils.files import extension_of
from deteval._utils.text import pluralize

_IMAGE_KEYS = ("image", "img", "image_url", "ocr", "url")
_OF_ANNOTATION = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}


class Task(NamedTuple):
    image: str
    fields: dict[str, Any]  # the rest of its data
    annotations: list[Any]  # those that were not cancelled; or its predictions

    def chosen(self) -> Any:
        """The annotation that is marked as the ground truth, or else the latest."""
        if len(self.annotations) < 2:
            return self.annotations[0] if self.annotations else {}
        return max(
            reversed(self.annotations),
            key=lambda one: (bool(one.get("ground_truth")), str(one.get("updated_at") or "")),
        )


def tasks_of(records: list[Any], name: str, wants_predictions: bool) -> list[Task]:
    """One task per image. JSON-MIN has a record for each annotation, with its regions inline."""
    has_predictions = wants_predictions and any(map(_predictions, records))
    # In JSON-MIN, a record without the id that others have is of a task that nobody has done.
    absent_id = None if any(record.get("annotation_id") for record in records) else 0
    tasks: dict[tuple[str, Any], Task] = {}
    for number, record in enumerate(records, 1):
        if type(data := record.get("data")) is dict:
            given = record.get("annotations") or record.get("completions") or []
            given = _predictions(record) if has_predictions else given
        else:
            data = {key: value for key, value in record.items() if key not in _OF_ANNOTATION}
            is_annotated = record.get("annotation_id", absent_id) not in (None, "")
            given = [record | {"result": list(_inline_regions(record))}] * is_annotated
        key = _image_key(data, f"{name}, task {number}")
        fields = {k: v for k, v in data.items() if k != key and type(v) not in (list, dict)}
        kept = [one for one in given if not (one.get("was_cancelled") or one.get("skipped"))]
        task = Task(_image_name(data[key]), fields, kept)
        if (earlier := tasks.setdefault((task.image, record.get("id", number)), task)) is not task:
            earlier.annotations.extend(kept)
    return list(tasks.values())


def _predictions(record: Any) -> list[Any]:
    """An export may give only their ids."""
    return [one for one in record.get("predictions") or () if type(one) is dict]


def _inline_regions(record: Any) -> Iterator[dict[str, Any]]:
    for values in record.values():
        for value in values if type(values) is list else ():
            if type(value) is dict and not value.keys().isdisjoint(("x", "points", "rle")):
                sizes = {key: value.get(key) for key in ("original_width", "original_height")}
                yield {"value": value, "score": value.get("score"), **sizes}


def _image_key(data: dict[str, Any], location: str) -> str:
    """The user names the field that holds the image."""
    for key in _IMAGE_KEYS:
        if type(data.get(key)) is str:
            return key
    texts = [key for key, value in data.items() if type(value) is str]
    images = [key for key in texts if extension_of(_image_name(data[key])) in IMAGE_EXTENSIONS]
    if len(images or texts) != 1:
        problem = f"expected the path of one image, found the fields {short_repr(list(data))}"
        raise InputError(f"{location}: {problem}. Name its field `image`.", "missing-field")
    return (images or texts)[0]


def _image_name(address: str) -> str:
    """The path in an address such as /data/local-files/?d=a/1.jpg or s3://bucket/1.jpg?key=2."""
    if "?" not in address and "://" not in address:
        return unquote(address.removeprefix("/data/upload/"))
    parts = urlsplit(address)
    return parse_qs(parts.query.replace("+", "%2B")).get("d", [unquote(parts.path)])[0].lstrip("/")


def report_choices(tasks: list[Task], name: str, is_truth: bool, log: Log) -> None:
    """Say which tasks have several annotations."""
    undecided = [
        task.image
        for task in tasks
        if len(task.annotations) > 1 and not task.chosen().get("ground_truth")
    ]
    if undecided:
        message = (
            f"{name}: the image {short_repr(undecided[0])} has several "
            f"{'annotations' if is_truth else 'sets of predictions'}, and the latest was read "
            f"({pluralize(len(undecided), 'such image')}). Export only those to be scored."
        )
        log.warn("several-annotations", message, len(undecided))
