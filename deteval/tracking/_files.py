"""Pairs the files of formats that have one file per video, so that each video is read alone.

Memory then follows the longest video, and a missing file can be told from an empty one.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from deteval._io.files.folders import STRAY
from deteval._io.files.identify import open_source, read_source
from deteval._io.format import Source
from deteval._io.formats.mot import has_bare_tracks
from deteval._io.options import ReadOptions, Role, SourceOptions
from deteval._utils.errors import Hint, InputError, Log, Message, short_repr, suggest
from deteval._utils.files import HeldFile, is_folder, list_folder, read_bytes, without_gz
from deteval._utils.text import pluralize

_SAMPLED_FILES, _SAMPLED_LINES = 20, 200
_FRAME_ZERO = re.compile(rb"(?m)^0+(\.0*)?[,; \t]")


class Batch(NamedTuple):
    """Two inputs that are read and joined together: all that was given, or one video's files."""

    gt: Any
    dt: Any
    options: ReadOptions
    name: str | None = None  # of the one video
    length: int | None = None  # in frames, if KITTI's list of sequences states it
    is_shifted: bool = False  # some video of the run has shown that frames count from 0
    is_missing: bool = False  # the tracker has no file for the video

    def open(self, data: Any) -> Any:
        """Return an input in a form whose parsed text is freed once it has been read."""
        return _source(data) if self.name else data


def list_batches(
    gt: Any, dt: Any, options: ReadOptions, patterns: Sequence[str] | None, log: Log
) -> list[Batch]:
    options = replace(
        options,
        gt_format=options.gt_format or _bare_format(gt, "gt", options),
        dt_format=options.dt_format or _bare_format(dt, "dt", options),
    )
    whole = [Batch(gt, dt, options)]
    if not (truth := _VideoFiles.of(gt, "gt", options)):
        return whole
    if not (tracker := _VideoFiles.of(dt, "dt", options, truth.format)):
        return whole
    if len(truth.paths) > 1 and (options.image_list or options.images or options.image_sizes):
        return whole  # these name the frames of all videos at once
    names, outputs = chosen_sequences(list(truth.paths), patterns), tracker.paths
    if len(truth.paths) == 1 == len(outputs):
        if list(outputs) != names and is_folder(tracker.source.name):
            log.notes.append(
                f"Each side has one video, so the tracker's {short_repr(*outputs)} was scored "
                f"against {short_repr(*names)}, although their names differ."
            )
        outputs = dict(zip(names, outputs.values(), strict=True))
    elif not is_folder(tracker.source.name) and outputs.keys() <= set(names):
        names = list(outputs)  # one file was given for one sequence of many
    for title, side in (("Ground truth", truth), ("Tracker", tracker)):
        read_as = f"{side.description} in {pluralize(len(side.paths), 'file')}"
        log.notes.extend(
            [f"{title}: {side.source.name}, read as {read_as}.", *side.source.log.notes]
        )
        log.findings.extend(side.source.log.findings)
    sources = truth.source.name, tracker.source.name
    check_sequences(list(truth.paths), names, list(outputs), sources, log)
    options = replace(
        options,
        gt_format=options.gt_format or truth.format,
        dt_format=options.dt_format or tracker.format,
    )
    is_shifted = False
    if len(names) > 1 and options.dt_image_offset is None:
        options = replace(options, dt_image_offset=_frame_offset(truth, tracker, log))
        is_shifted = bool(options.dt_image_offset)
    lengths = _listed_lengths(truth.source.name)
    return [
        Batch(
            truth.paths[name],
            outputs.get(name) or HeldFile.of(f"{name}.txt", b""),
            options,
            name,
            lengths.get(name),
            is_shifted,
            name not in outputs,
        )
        for name in names
    ]


def chosen_sequences(names: Sequence[str], patterns: Sequence[str] | None) -> list[str]:
    """Return the names that are asked for, literally or by a pattern."""
    chosen = set() if patterns else set(names)
    for pattern in patterns or ():
        if not (named := [name for name in names if name == pattern or fnmatchcase(name, pattern)]):
            problem = f" names {short_repr(pattern)}, but there are {short_repr(list(names))}."
            raise InputError(Message(Hint("sequences"), problem))
        chosen.update(named)
    return [name for name in names if name in chosen]


def check_sequences(
    labelled: Sequence[str],
    scored: Sequence[str],
    tracked: Sequence[str],
    sources: tuple[str, str],
    log: Log,
) -> None:
    """Refuse sequences without any output, and note the output that has no ground truth."""
    if tracked and set(labelled).isdisjoint(tracked):
        raise InputError(
            f"The two sides share no sequence. {sources[0]} has {short_repr(list(labelled))}, and "
            f"{sources[1]} has {short_repr(list(tracked))}. Give both the same names.",
            "no-shared-images",
        )
    if len(scored) < len(labelled):
        log.notes.append(f"Of {len(labelled):,} sequences, {short_repr(list(scored))} were scored.")
    if unlabelled := sorted(set(tracked).difference(labelled)):
        log.notes.append(f"Left out, for want of ground truth: {short_repr(unlabelled)}.")
    if missing := sorted(set(scored).difference(tracked)):
        message: str = (
            f"{sources[1]} has no output for {len(missing):,} of the "
            f"{pluralize(len(scored), 'sequence')} of {sources[0]}, {short_repr(missing)}, so all "
            "their objects count as missed. Run the tracker on them. Where it finds nothing, give "
            "it an empty file."
        )
        if present := sorted(set(scored).intersection(tracked)):
            message += suggest(" To score only the others, pass {}.", sequences=present)
        log.warn("missing-results", message, len(missing))


class _VideoFiles(NamedTuple):
    source: Source
    paths: dict[str, str]  # by the video's name
    format: str
    description: str
    first_frame: int = 1  # by the format

    @classmethod
    def of(
        cls, data: Any, role: Role, options: ReadOptions, if_empty: str | None = None
    ) -> _VideoFiles | None:
        """List an input's files if a sample shows that each holds a video, and else return None."""
        if not isinstance(data, str | os.PathLike):
            return None
        reading = SourceOptions.of(role, "bbox", options)
        if (source := open_source(data, reading)).kind != "txt":
            return None
        paths = [path for path in source.paths if not STRAY.fullmatch(os.path.basename(path))]
        paths = paths or list(source.paths)
        lines = [
            line
            for path in paths[:: len(paths) // _SAMPLED_FILES + 1]
            for line in _source(path).head.splitlines()[:-1][:_SAMPLED_LINES]
            or _source(path).head.splitlines()
        ]
        by_name = dict(zip(map(_video_name, paths), paths, strict=True))
        if len(by_name) < len(paths):
            return None
        if not lines:
            return cls(source, by_name, if_empty, "empty text") if if_empty else None
        with suppress(InputError):  # reading the whole input reports it, with its true place
            sample = _source(HeldFile.of(paths[0], b"\n".join(lines)))
            metadata = read_source(sample, reading).metadata
            if metadata.first_frame is not None:
                title = metadata.description.split(" in ")[0]
                return cls(source, by_name, metadata.format, title, metadata.first_frame)
        return None


def _bare_format(data: Any, role: Role, options: ReadOptions) -> str | None:
    """Name the format of MOT text with six columns, whose commas tell it from other labels."""
    if not isinstance(data, str | os.PathLike):
        return None
    if (source := open_source(data, SourceOptions.of(role, "bbox", options))).kind != "txt":
        return None
    for path in source.paths:
        if not STRAY.fullmatch(os.path.basename(path)) and (head := _source(path).head.strip()):
            is_bare = head.splitlines()[0].count(b",") == 5 and has_bare_tracks(_source(path))
            return "mot" if is_bare else None
    return None


def _frame_offset(truth: _VideoFiles, tracker: _VideoFiles, log: Log) -> int | None:
    """Tell how the frames are counted where one video shows it, since others may lack frame 0."""
    if not any(_FRAME_ZERO.search(_source(path).head) for path in tracker.paths.values()):
        return None
    texts = map(read_bytes, truth.paths.values())
    if truth.first_frame == 0 or any(map(_FRAME_ZERO.search, texts)):
        return 0
    log.notes.append(
        "The tracker counts its frames from 0, and the ground truth from 1, so they were moved by "
        + suggest("one. {} takes the numbers as they are.", dt_image_offset=0)
    )
    return -1


def _source(path: str) -> Source:
    return Source(path, "txt", [path])


def _video_name(path: str) -> str:
    stem = os.path.splitext(without_gz(os.path.abspath(path)))[0].replace(os.sep, "/")
    return os.path.basename(stem.removesuffix("/gt/gt"))


def _listed_lengths(path: str) -> dict[str, int]:
    """Read the sequences' lengths from KITTI's seqmaps, which lie beside the folder of labels."""
    labels = os.path.abspath(path if is_folder(path) else os.path.dirname(path))
    if not is_folder(folder := os.path.dirname(labels)) or os.path.basename(labels) != "label_02":
        return {}
    names = (name for name in list_folder(folder).files if ".seqmap.train" in name)
    text = b"\n".join(read_bytes(os.path.join(folder, name)) for name in names)
    rows = re.findall(r"(?m)^(\S+) empty 0+ ([0-9]{1,9})\s*$", text.decode(errors="replace"))
    return {name: int(length) for name, length in rows}
