"""nuScenes: the tables of the data set, and a file of results.

The reader, which needs pyarrow, is imported only for such files.
"""

from __future__ import annotations

import os

from deteval._data import Annotations, Conventions
from deteval._io.format import Format, Source
from deteval._io.options import SourceOptions
from deteval._utils.errors import InputError


def _are_tables(source: Source) -> bool:
    names = set(map(os.path.basename, source.paths))
    return not names.isdisjoint(("sample_annotation.json", "sample_data.json", "ego_pose.json"))


def sniff(source: Source, options: SourceOptions) -> bool:
    is_results = len(source.paths) == 1 and source.has_keys("results", "detection_name use_lidar")
    return is_results or _are_tables(source)


def read(source: Source, options: SourceOptions) -> Annotations:
    from deteval._io.formats.nuscenes.reader import read_results, read_tables

    if _are_tables(source) == options.is_detections:
        raise InputError(
            f"{source.name} is on the wrong side. Give the folder of nuScenes' tables first, such "
            "as v1.0-trainval, and then the file of results."
        )
    return read_results(source) if options.is_detections else read_tables(source)


FORMAT = Format(
    read,
    sniff,
    Conventions("id", "name", protocol="nuscenes"),
    ("boxes3d",),
    fields="results sample_token translation size rotation detection_name detection_score",
    has_detections=lambda source: not _are_tables(source),
    paths_below={"gt": r"v1\.0-[^/]+/[^/]+\.json"},
    summary="nuScenes' tables, or results",
)
