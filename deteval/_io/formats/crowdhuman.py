"""CrowdHuman's ``.odgt``: a line for each image, with `gtboxes` or with `dtboxes`."""

from __future__ import annotations

import numpy as np

from deteval._data import Annotations
from deteval._data.regions import as_regions
from deteval._io.format import Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import FileMetadata
from deteval._io.parsers.json_files import CONVENTIONS, read_image_records
from deteval._utils.errors import InputError, Log, short_repr

_PERSON = {"person": {"name": "person", "synonyms": ["person", "pedestrian"]}}


def read(source: Source, options: SourceOptions) -> Annotations:
    # A file of results may hold a copy of the ground truth too.
    key = "dtboxes" if options.is_detections and source.has_keys("dtboxes") else "gtboxes"
    images = read_image_records(source, [key])
    objects, image = images.objects(["extra"])
    is_region, log = np.zeros(len(objects), bool), Log([], [])
    if key == "gtboxes" and len(objects):
        words, codes = objects.factorize("tag")
        if "" in words:
            place = objects.location(int(np.argmax(codes == words.index(""))))
            message = f"{place} has no tag. Give it person or, for an ignore region, mask."
            raise InputError(message, "missing-field")
        if others := [word for word in words if word.lower() not in ("person", "1", "mask")]:
            log.notes.append(
                f"Boxes with the tags {short_repr(others)} are ignore regions, as CrowdHuman's "
                "rules make of every tag but person."
            )
        is_region = np.array([word.lower() not in ("person", "1") for word in words])[codes]
        is_region |= "ignore" in objects.columns and objects.flags("ignore")
    if "fbox" in objects.columns:  # the full body, which is the box that is scored
        objects = objects.changed({"bbox": objects.column("fbox"), "fbox": None})
    objects = objects.changed({"tag": None, "ignore": None})
    stated = FileMetadata(False, lists_images=True, box_format="xywh", only_class=_PERSON)  # type: ignore[arg-type]
    rows = images.rows(objects, image, options, "CrowdHuman", stated).with_log(log)
    return as_regions(rows.with_metadata(lists_every_image=True), is_region)


FORMAT = Format(
    read,
    lambda source, options: source.has_keys("gtboxes dtboxes"),
    CONVENTIONS._replace(protocol="crowdhuman"),
    fields="ID gtboxes dtboxes tag fbox vbox hbox extra",
    has_detections=lambda source: source.has_keys("dtboxes"),
    summary="CrowdHuman's `.odgt`",
)
