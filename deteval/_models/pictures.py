"""Finds the pictures that a model is run on, and decodes them while it runs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.Image import open as open_image  # Ultralytics replaces Pillow's with one of its own

from deteval._data import Id
from deteval._data.names import IMAGE_EXTENSIONS, VIDEO_EXTENSIONS
from deteval._io.files.folders import files_in
from deteval._io.files.splits import DEFAULT_SPLIT
from deteval._io.formats.yolo.dataset import find_split
from deteval._io.sidecars.class_names import read_yaml
from deteval._io.sidecars.images import image_files
from deteval._utils import parallel
from deteval._utils.archives import archive_of
from deteval._utils.errors import InputError, suggest
from deteval._utils.extras import import_extra
from deteval._utils.files import PathLike, extension_of, is_folder, open_stream

Picture = tuple[dict[str, Any], Image.Image]  # the fields of an image, and its pixels


@dataclass(frozen=True)
class Pictures:
    """Files of pictures, in the order in which they are run."""

    names: tuple[str, ...]
    paths: tuple[str, ...]
    side_paths: tuple[str, ...] = ()  # the files that list them

    @classmethod
    def of(cls, paths_by_name: Mapping[str, str], *side_paths: str) -> Self:
        # A model may change the working folder while the next pictures are decoded.
        paths = tuple(map(os.path.abspath, paths_by_name.values()))
        return cls(tuple(paths_by_name), paths, side_paths)

    def __len__(self) -> int:
        return len(self.paths)

    def read(self, start: int = 0) -> Iterator[Picture]:
        """Yield the pictures from this index on. Threads decode a few ahead."""
        decoded = parallel.imap(open_picture, self.paths[start:])
        for name, picture in zip(self.names[start:], decoded, strict=True):
            yield {"file_name": name}, picture

    def stamps(self, start: int, stop: int) -> list[Any]:
        """Return values that change when any of these pictures is replaced, moved or removed."""
        return [*self.names[start:stop], *map(file_stamp, self.paths[start:stop])]

    def ids(self, count: int) -> list[Id]:
        """Return the pictures' names, as numbers if they are such, as in COCO.

        Any other number could be taken for the id that the labels have given to another picture.
        """
        stems = (os.path.splitext(os.path.basename(name))[0] for name in self.names)
        numbers: list[Id] = [int(stem) for stem in stems if stem.isdecimal() and len(stem) < 16]
        return numbers if len(set(numbers)) == count else list(self.names)


class Video(Pictures):
    """The frames of one video, which count from 0."""

    def __len__(self) -> int:
        """Return the number of frames that the file states, which may be off, or 0."""
        with self._reading() as container:
            stream = container.streams.video[0]
            seconds = (container.duration or 0) / 1e6
            return stream.frames or round(seconds * (stream.average_rate or 0))

    def read(self, start: int = 0) -> Iterator[Picture]:
        with self._reading() as container:
            container.streams.video[0].thread_type = "AUTO"
            for number, frame in islice(enumerate(container.decode(video=0)), start, None):
                upright = frame.to_image().rotate(frame.rotation, expand=True)
                yield {"sequence": self.names[0], "frame": number}, upright

    def stamps(self, start: int, stop: int) -> list[Any]:
        return [start, stop, *super().stamps(0, 1)]

    def ids(self, count: int) -> list[Id]:
        # A number could be taken for the id that the labels have given to another frame.
        return [f"{self.names[0]}/frame_{number:06d}" for number in range(count)]

    @contextmanager
    def _reading(self) -> Iterator[Any]:
        av = import_extra("av", "video")
        try:
            with av.open(os.path.abspath(self.paths[0])) as container:
                yield container
        except (av.FFmpegError, IndexError) as error:
            reason = getattr(error, "strerror", "it has no pictures")
            message = f"Cannot read the video {self.paths[0]}: {reason}."
            raise InputError(message, "unreadable-picture") from error


def find_pictures(images: PathLike, split: str | None = None) -> Pictures:
    """Find the pictures of a folder, of one split of a data.yaml, or of a video."""
    path = os.fspath(images)
    name, extension = os.path.basename(path), extension_of(path)
    if not is_folder(path) and not os.path.exists(path):
        raise InputError(f"{path} does not exist.", "file")
    if extension in ("yaml", "yml"):
        pictures = _of_split(path, split or DEFAULT_SPLIT)
    elif split is not None:
        advice = suggest("Give the data set's data.yaml, or leave out {}.", "split")
        raise InputError(f"{path} names no splits. " + advice, "unknown-split")
    elif is_folder(path):
        pictures = Pictures.of(image_files(path))
    elif extension in VIDEO_EXTENSIONS:
        return Video.of({os.path.splitext(name)[0]: path})
    else:
        pictures = Pictures.of({name: path} if extension in IMAGE_EXTENSIONS else {})
    if not pictures.paths:
        raise InputError(
            f"No picture was found in {path}. Give a folder of pictures, a data.yaml whose split "
            "has some, or a video.",
            "no-images",
        )
    return pictures


def _of_split(path: str, name: str) -> Pictures:
    """Name a split's pictures by their place below the folder that holds them all."""
    split = find_split(path, _settings(path), name)
    folders = [os.path.abspath(folder) for folder in split.image_folders]
    paths = split.listed or [
        picture for folder in filter(is_folder, folders) for picture in image_files(folder).values()
    ]
    root = os.path.commonpath(folders or [path])
    named = {os.path.relpath(picture, root).replace(os.sep, "/"): picture for picture in paths}
    return Pictures.of(named, path, *split.lists)


def label_files(images: PathLike, split: str | None) -> list[str]:
    """List the labels of all splits, if the pictures are those of a data.yaml."""
    path, folders = os.fspath(images), list[str]()
    if document := _settings(path):
        for name in {"train", "test", DEFAULT_SPLIT, split or DEFAULT_SPLIT}:
            with suppress(InputError):  # the data set has no such split
                folders += find_split(path, document, name).label_folders
    files = (
        file for folder in filter(is_folder, set(folders)) for file in files_in(folder, deep=True)
    )
    return [file for file in files if extension_of(file) == "txt"]


def listed_classes(images: PathLike) -> dict[int, str]:
    """Return the names of the classes by number, if the pictures are those of a data.yaml."""
    names = _settings(os.fspath(images)).get("names")
    pairs = (
        enumerate(names)
        if isinstance(names, list)
        else names.items()
        if isinstance(names, dict)
        else ()
    )
    return {int(key): str(name) for key, name in pairs if str(key).isdecimal()}


def _settings(path: str) -> dict[str, Any]:
    """Read a data.yaml. Any other path has no settings."""
    document = read_yaml(path) if extension_of(path) in ("yaml", "yml") else None
    return document if isinstance(document, dict) else {}


def open_picture(path: str) -> Image.Image:
    """Decode a picture as RGB, upright as its EXIF says."""
    Image.init()
    formats = [name for name in Image.OPEN if name != "EPS"]  # which would start Ghostscript
    try:
        with open_stream(path) as file:
            picture: Image.Image = open_image(file, formats=formats)
            picture.load()
            ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I;16") or (picture.mode, picture.format) == ("I", "PNG"):
            # Pillow would make all above 255 white. OpenCV, too, keeps the upper 8 bits.
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        elif picture.mode in ("I", "F"):
            raise ValueError("its pixels have 32 bits, and their range is not known")
        return picture if picture.mode == "RGB" else picture.convert("RGB")
    except Exception as error:  # Pillow's decoders raise errors of many types on damaged files
        reason = getattr(error, "strerror", None) or error
        if isinstance(error, UnidentifiedImageError):
            reason = "it is damaged, or of a format that Pillow does not read"
        message = f"Cannot read the picture {path}: {reason}. Replace or remove it, and run again."
        raise InputError(message, "unreadable-picture") from error


def file_stamp(path: str) -> list[Any]:
    """Return a file's place, size and time of change."""
    stat = os.stat(archive_of(path) or path)
    return [os.path.abspath(path), stat.st_size, stat.st_mtime_ns]
