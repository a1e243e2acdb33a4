"""Finds the pictures that are copies of others, in spite of resizing, compression and turns.

Every picture is decoded once, to a small grey thumbnail. A k-d tree over a descriptor of the
thumbnails gives each picture a few candidates, and the likeliest are decoded again and compared
in detail.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy import ndimage
from scipy.spatial import KDTree

from deteval._io.sidecars.image_headers import safe_formats
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, OffsetArray
from deteval._utils.files import is_file, open_stream

Pixels = NDArray[np.uint8]
Levels = NDArray[np.float32]

_BATCH = 32  # the pictures that a thread takes at a time

SIDE = 32  # of a thumbnail
_DEGREES = 7  # of the polynomials along each axis that describe a thumbnail
_SHADING = 3  # the lowest degrees, which a gradient or a vignette has too
_MIN_DETAIL = 1.0  # in grey levels; a picture with less beyond its shading is blank

_RADIUS = 0.3  # how far a copy's descriptor, which has length 1, may lie from its original's
# A copy differs a little along every axis, so the search may skip cells that are far along a few.
_SEARCH_SLACK = 4.0
_CANDIDATES = 8
_MIN_CORRELATION = 0.9  # of thumbnails
_COMPARED_IN_DETAIL = 3

_DETAIL_SIDE = 128
_MAX_CONTRAST_RATIO = 1.7
_MIN_DETAIL_CORRELATION = 0.8
_NOISE_LEVELS = 12.0  # what compression may change in a flat region
_EDGE_SHARE = 0.5  # of the local range of levels, by which resampling may change an edge

# What was done to the original, in the order of `_orientations`.
ORIENTATIONS = (
    "same",
    "turned left",
    "turned half",
    "turned right",
    "flipped left to right",
    "flipped and turned left",
    "flipped upside down",
    "flipped and turned right",
)


class Thumbnails(NamedTuple):
    paths: Sequence[str]
    pixels: Pixels  # of shape (pictures, SIDE, SIDE); black where a picture is unreadable
    is_readable: BoolArray
    descriptors: Levels
    is_blank: BoolArray


class Copy(NamedTuple):
    original: int  # its position among the originals
    orientation: str
    similarity: float  # the correlation of the grey levels


def open_reduced(path: str, side: int, mode: str = "L") -> Image.Image | None:
    """Decode a picture to a square, skipping detail where the format allows. None if that fails.

    Its ``info`` has the "size" of the file's picture.
    """
    # Pillow's decoders raise errors of many types on damaged files.
    with suppress(Exception):
        if is_file(path):  # opening a pipe would wait for ever
            with open_stream(path) as file, Image.open(file, formats=safe_formats()) as image:
                image.info["size"] = image.size
                # A JPEG's reduced size is rounded up, and the box leaves that margin out.
                _, box = image.draft(mode, (side, side)) or (None, None)
                reduced = _with_mode(image, mode)
                return reduced.resize((side, side), Image.Resampling.BILINEAR, box, 4.0)
    return None


def open_upright(path: str, side: int, mode: str = "L") -> Image.Image | None:
    """Do as `open_reduced`, and turn the picture as its EXIF data says, unless that is damaged."""
    if (image := open_reduced(path, side, mode)) is not None:
        with suppress(Exception):
            ImageOps.exif_transpose(image, in_place=True)
    return image


def _with_mode(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # more than 8 bits, as in thermal and medical pictures
        values = np.nan_to_num(np.asarray(image, np.float32))
        values -= values.min()
        stretched = Image.fromarray((values * (255 / (values.max() or 1))).astype(np.uint8))
        stretched.info = image.info
        image = stretched
    image.info.pop("transparency", None)  # Pillow warns when a palette loses it
    return image if image.mode == mode else image.convert(mode)


def read_thumbnails(paths: Sequence[str], stage: str) -> Thumbnails:
    """Decode and describe pictures on threads. EXIF is not needed, as a turn hides no copy."""
    pixels, is_readable = np.zeros((len(paths), SIDE, SIDE), np.uint8), np.zeros(len(paths), bool)

    def read(batch: tuple[int, int]) -> tuple[Levels, BoolArray]:
        for at in range(*batch):
            if (image := open_reduced(paths[at], SIDE)) is not None:
                pixels[at], is_readable[at] = np.asarray(image), True
        return describe(pixels[slice(*batch)])

    batches = parallel.map_all(read, parallel.chunks(len(paths), _BATCH), stage)
    descriptors, is_blank = map(np.concatenate, zip(*batches, strict=True))
    return Thumbnails(paths, pixels, is_readable, descriptors, is_blank)


# Orthonormal polynomials, one in each column. A flip changes only the signs of the odd ones.
_BASIS = np.linalg.qr(np.vander(np.linspace(-1, 1, SIDE - 2), _DEGREES, True)).Q.astype(np.float32)


def describe(pixels: Pixels) -> tuple[Levels, BoolArray]:
    """Return each thumbnail's descriptor, and whether it is blank.

    The descriptor does not change with brightness, contrast, flips or quarter turns.
    """
    inner = pixels[:, 1:-1, 1:-1]  # a JPEG's last blocks are padded, which taints its border
    levels = inner - inner.mean(axis=(1, 2), keepdims=True, dtype=np.float32)
    terms = np.abs(_BASIS.T @ levels @ _BASIS)
    shading = np.square(terms[:, :_SHADING, :_SHADING]).sum(axis=(1, 2))
    is_blank = np.square(levels).sum(axis=(1, 2)) - shading < (_MIN_DETAIL * len(_BASIS)) ** 2
    # Photographs have weaker terms at higher degrees. Evening them out spreads the descriptors.
    terms *= np.add.outer(np.arange(_DEGREES), np.arange(_DEGREES))
    # A quarter turn swaps the two terms of each pair, so they are put in order of size.
    swapped, is_upper = terms.transpose(0, 2, 1), ~np.tri(_DEGREES, dtype=bool)
    ordered = np.where(is_upper, np.maximum(terms, swapped), np.minimum(terms, swapped))
    return _unit(ordered.reshape(len(pixels), _DEGREES**2)), is_blank


def _unit(vectors: Levels) -> Levels:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-6), np.float32)


def nearest(descriptors: Levels, originals: Levels) -> OffsetArray:
    """Return the positions of the originals near each descriptor, padded with -1."""
    # A tree cannot split equal points, so it gets only the first of them.
    distinct = np.array(
        list({row.tobytes(): at for at, row in reversed(list(enumerate(originals)))}.values()), int
    )
    tree, positions = KDTree(originals[distinct]), np.append(distinct, -1)

    def search(batch: tuple[int, int]) -> OffsetArray:
        queries = descriptors[slice(*batch)]
        _, rows = tree.query(queries, _CANDIDATES, _SEARCH_SLACK, distance_upper_bound=_RADIUS)
        return np.asarray(positions[rows])

    batches = parallel.chunks(len(descriptors), 32 * _BATCH)
    return np.concatenate(parallel.map_all(search, batches, "Searching for copies"))


def find_copies(pictures: Thumbnails, originals: Thumbnails) -> dict[int, Copy]:
    """Return the original of each picture that has one, by the picture's position."""
    queried, indexed = np.flatnonzero(~pictures.is_blank), np.flatnonzero(~originals.is_blank)
    neighbours = nearest(pictures.descriptors[queried], originals.descriptors[indexed])

    def original_of(row: int) -> Copy | None:
        at, candidates = queried[row], indexed[neighbours[row][neighbours[row] >= 0]]
        alike = _correlations(pictures.pixels[at], originals.pixels[candidates]).max(axis=1)
        likeliest = np.argsort(-alike, kind="stable")[:_COMPARED_IN_DETAIL]
        candidates = candidates[likeliest[alike[likeliest] >= _MIN_CORRELATION]]
        picture = open_upright(pictures.paths[at], _DETAIL_SIDE) if len(candidates) else None
        for candidate in candidates.tolist():
            original = open_upright(originals.paths[candidate], _DETAIL_SIDE)
            if picture and original and (outcome := _compare(picture, original)):
                return Copy(candidate, *outcome)
        return None

    rows = np.flatnonzero(neighbours[:, 0] >= 0).tolist()
    copies = zip(rows, parallel.imap(original_of, rows, "Comparing candidates"), strict=True)
    return {int(queried[row]): copy for row, copy in copies if copy}


def _orientations(squares: Pixels) -> Pixels:
    """Stack the eight turns and flips of each square, along a new axis before its own two."""
    sides = squares, squares[..., ::-1]
    return np.stack([np.rot90(side, turns, (-2, -1)) for side in sides for turns in range(4)], -3)


def _correlations(picture: Pixels, originals: Pixels) -> Levels:
    """Correlate a picture with each orientation of each original."""
    return np.asarray(_standardised(_orientations(originals)) @ _standardised(picture))


def _standardised(squares: Pixels | Levels) -> Levels:
    levels = squares.reshape(*squares.shape[:-2], squares.shape[-1] ** 2).astype(np.float32)
    return _unit(levels - levels.mean(axis=-1, keepdims=True))


def _compare(picture: Image.Image, original: Image.Image) -> tuple[str, float] | None:
    """Return the orientation and similarity of a copy, or None if these are different scenes."""
    # The smaller picture limits the detail that both can have.
    side = int(np.clip(min(*picture.info["size"], *original.info["size"]) // 2, 16, _DETAIL_SIDE))
    one, other = (
        np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))
        for image in (picture, original)
    )
    correlations = _correlations(one, other)
    best = int(correlations.argmax())
    is_resized = sorted(picture.info["size"]) != sorted(original.info["size"])
    if not _is_same_scene(one, _orientations(other)[best], is_resized):
        return None
    return ORIENTATIONS[best], round(float(correlations[best]), 4)


def _is_same_scene(picture: Pixels, original: Pixels, is_resized: bool) -> bool:
    """Whether the fine structure agrees, and no place differs, as one with another object would."""
    # Resizing may shift edges and alias textures, so then they are compared more coarsely.
    blur, reach = (1.2, 5) if is_resized else (0.7, 3)
    one, other = (
        ndimage.gaussian_filter(pixels.astype(np.float32), blur) for pixels in (picture, original)
    )
    if max(one.std(), other.std()) > _MAX_CONTRAST_RATIO * min(one.std(), other.std()):
        return False
    # Brightening clips the highlights, so only one of the two may be a function of the other.
    for source, target in ((other, one), (one, other)):
        toned = _toned_like(source, target)
        fine = [_standardised(at - ndimage.uniform_filter(at, 7)) for at in (toned, target)]
        edges = np.minimum(*(ndimage.morphological_gradient(at, reach) for at in (toned, target)))
        # A saturated colour cannot get brighter, so a place may lag by the whole change of tone.
        allowed = _NOISE_LEVELS + _EDGE_SHARE * edges + np.abs(toned - source)
        is_explained = np.abs(toned - target) <= allowed
        if is_explained.all() and fine[0] @ fine[1] >= _MIN_DETAIL_CORRELATION:
            return True
    return False


def _toned_like(source: Levels, target: Levels) -> Levels:
    """Apply the change of brightness, contrast and gamma that brings a picture nearest another."""
    # Rare levels follow the curve of the common ones, or else it would explain a small object away.
    common = np.clip(source, *np.percentile(source, [1, 99]))
    scaled = (common - common.mean()) / max(float(common.std()), 1.0)
    powers = np.vander(scaled.ravel(), 4)
    beyond = source - common
    weights = np.linalg.lstsq(powers.T @ powers, powers.T @ (target - beyond).ravel(), None)[0]
    return np.asarray(np.clip((powers @ weights).reshape(source.shape) + beyond, 0, 255))
