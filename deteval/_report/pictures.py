"""Find and open the pictures of a set, and shrink them for a page."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from deteval._data import GroundTruth, Id
from deteval._io.join.pairing import pair_images
from deteval._io.sidecars.image_headers import safe_formats
from deteval._io.sidecars.images import image_files
from deteval._utils.errors import InputError
from deteval._utils.files import PathLike, is_file, open_stream

# The longer edge in pixels and the JPEG quality, tried in order until a picture is small enough.
_JPEG_STEPS = ((1280, 78), (1024, 70), (800, 62), (640, 55), (512, 50), (400, 45), (240, 40))


@dataclass(frozen=True)
class Picture:
    """The address of a picture, with a description of anything that is wrong with it."""

    url: str | None = None
    size: tuple[int, int] | None = None  # of the original, after any EXIF rotation
    problem: str | None = None


class Opened(NamedTuple):
    image: Image.Image | None = None  # upright and in RGB; it may be smaller than `size`
    size: tuple[int, int] | None = None
    problem: str | None = None


class PictureFolder:
    """A folder of pictures. Names are looked up in its listing, and never opened as paths."""

    def __init__(self, folder: PathLike, truth: GroundTruth, ids: Sequence[Id]) -> None:
        files, self._root = image_files(os.fspath(folder)), os.path.realpath(folder)
        names = dict(zip(truth.images.ids, truth.images.names, strict=True))
        self._paths = {key: files[names[key]] for key in ids if names.get(key) in files}
        self._not_found = "no picture of this name was found"
        if len(self._paths) < len(ids):
            try:
                paired = zip(pair_images(truth, list(files)).ids, files.values(), strict=True)
                self._paths = {key: path for key, path in paired if key is not None} | self._paths
            except InputError as ambiguous:
                self._not_found = f"no picture has exactly this name. {ambiguous}".removesuffix(".")
        self._sizes = dict(zip(truth.images.ids, truth.images.sizes.tolist(), strict=True))

    def open(self, image_id: Id, side: int) -> Opened:
        """Open a picture that will be shown `side` pixels long, so a decoder may skip detail."""
        if (path := self._paths.get(image_id)) is None:
            return Opened(problem=self._not_found)
        if not Path(os.path.realpath(path)).is_relative_to(self._root) or not is_file(path):
            return Opened(problem="the picture is a link out of the folder, or no plain file")
        try:
            with open_stream(path) as file, Image.open(file, formats=safe_formats()) as image:
                return _upright(image, self._sizes.get(image_id, [np.nan] * 2), side)
        except Exception:  # Pillow's decoders raise errors of many types on damaged files
            return Opened(problem="the picture cannot be read")


def open_in(folders: Iterable[PictureFolder], image_id: Id, side: int) -> Opened:
    """Open a picture in the first folder that has it. Otherwise, say why the last has not."""
    opened = Opened()
    for folder in folders:
        if (opened := folder.open(image_id, side)).image:
            break
    return opened


def _upright(image: Image.Image, annotated_size: list[float], side: int) -> Opened:
    size = image.size
    image.draft("RGB", (side, side))
    upright = ImageOps.exif_transpose(image)
    if upright.size != image.size:
        if tuple(annotated_size) == size:  # it was annotated without the rotation
            upright = image
        else:
            size = size[::-1]
    if upright.mode.startswith(("I", "F")):  # more than 8 bits, as in thermal and medical pictures
        values = np.nan_to_num(np.asarray(upright, np.float32))
        levels = (values - values.min()) * (255 / (np.ptp(values) or 1))
        upright = Image.fromarray(levels.astype(np.uint8))
    upright = upright.convert("RGB")
    upright.info.clear()  # a shared picture must not leak comments or locations
    problem = None
    if abs(np.log(annotated_size[0] / annotated_size[1] * size[1] / size[0])) > 0.02:
        problem = (
            f"the picture is {size[0]} by {size[1]} pixels, but was annotated as "
            f"{annotated_size[0]:g} by {annotated_size[1]:g}"
        )
    return Opened(upright, size, problem)


def embedded(folder: PictureFolder, image_id: Id, max_bytes: int) -> Picture:
    """Encode a picture as a JPEG data URL, of at most `max_bytes` if that is possible."""
    image, size, problem = folder.open(image_id, _JPEG_STEPS[0][0])
    if image is None:
        return Picture(problem=problem)
    for side, quality in _JPEG_STEPS:
        if len(encoded := as_jpeg(image, side, quality)) <= max_bytes:
            break
    return Picture(data_url(encoded), size, problem)


def data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def as_jpeg(image: Image.Image, side: int, quality: int) -> bytes:
    """Encode an image, after shrinking it in place if its longer side is above `side`."""
    image.thumbnail((side, side), Image.Resampling.BILINEAR)
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=quality)
    return encoded.getvalue()
