"""Decides when two names of a class or of an image mean the same."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar
from unicodedata import normalize

from deteval._utils.errors import Finding, short_repr
from deteval._utils.ids import Id

Name = TypeVar("Name", bound=Id)

IMAGE_EXTENSIONS = frozenset(
    "avif bmp dcm dng gif heic jfif jp2 jpe jpeg jpg mpo pfm pgm png ppm tif tiff webp".split()  # noqa: SIM905
)
VIDEO_EXTENSIONS = frozenset(("avi", "m4v", "mkv", "mov", "mp4", "mpeg", "mpg", "webm", "wmv"))
# What tools add to a name: further extensions, as in a.png.jpg, and Roboflow's _jpg.rf.HASH.
_ADDED = re.compile(rf"(\.({'|'.join(IMAGE_EXTENSIONS)})|(_[a-z]{{3,4}})?\.rf\.[0-9a-z]{{16,}})+$")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
_FILLER = re.compile(r"^(an? (photo|picture|image) of\s+)?((an?|the)\s+)?|\.$")


def other_spellings(names: Iterable[Name]) -> dict[Name, Name]:
    """Map each name that repeats an earlier one in another Unicode form to that earlier one.

    An accent may be part of its letter or follow it. The two look alike, and are always one name.
    """
    first: dict[str, Name] = {}
    return {
        name: earlier
        for name in names
        if isinstance(name, str) and not name.isascii()
        if (earlier := first.setdefault(normalize("NFC", name), name)) != name
    }


def other_cases(names: Iterable[str]) -> dict[str, str]:
    """Map each name that repeats an earlier one, but for its case or a full stop, to that one.

    In one or two letters, case has a meaning, as in chess or in handwriting.

    >>> other_cases(["cat", "Cat.", "K", "k"])
    {'Cat.': 'cat'}
    """
    first: dict[str, str] = {}
    return {
        name: earlier
        for name in names
        if len(name) > 2
        if (earlier := first.setdefault(fold_case(name).rstrip("."), name)) != name
    }


def fold_case(name: str) -> str:
    """Remove differences of letter case, Unicode form and padding."""
    return normalize("NFKC", name).strip().casefold()


def class_key(name: str) -> str:
    """Return the key by which class names are joined if they have no exact partner.

    >>> class_key("Traffic Light") == class_key("traffic_light")
    True
    """
    return re.sub(r"[\s_-]+", "", fold_case(name))


def similar_labels(labels: Iterable[object]) -> Iterator[Finding]:
    """Warn of the first two labels that differ only in letter case, padding or a full stop."""
    spellings: dict[str, object] = {}
    for label in labels:
        key = fold_case(str(label)).rstrip(".")
        if (first := spellings.setdefault(key, label)) != label:
            yield Finding(
                "similar-labels",
                f"{short_repr(first)} and {short_repr(label)} were scored as different classes. "
                "If they are one, spell them alike.",
            )
            return


def shared_names(names: Iterable[str]) -> Iterator[Finding]:
    """Warn if several classes have the same name."""
    for name, count in Counter(names).most_common(1):
        if count > 1:
            yield Finding(
                "similar-labels",
                f"{count:,} classes have the name {short_repr(name)}, and were scored apart. If "
                "they are one, give them one id.",
            )


def bare_label(label: str) -> str:
    """Strip a language model's label of its letter case, article and full stop.

    >>> bare_label("A photo of the Dog.")
    'dog'
    """
    return _FILLER.sub("", fold_case(label).strip("\"'*")).strip()


def without_image_extension(name: str) -> str:
    stem, _, extension = name.rpartition(".")
    return stem if stem and extension.lower() in IMAGE_EXTENSIONS else name


def without_video_extension(name: str) -> str:
    stem, _, extension = name.rpartition(".")
    return stem if stem and extension.lower() in VIDEO_EXTENSIONS else name


def image_path(name: str) -> str:
    """Return an image's name with its folders, but without its extension."""
    return without_image_extension(normalize("NFC", name).replace("\\", "/"))


def image_stem(name: str) -> str:
    return image_path(name).rpartition("/")[2]


def _unquoted(name: str) -> str:
    """Decode a name that a labelling tool took from a URL, as with %20 for a space."""
    if "%" not in name:
        return name
    from urllib.parse import unquote

    return unquote(name, errors="surrogateescape")


def _folder_and_stem(name: str) -> str:
    return "/".join(image_path(_unquoted(name)).split("/")[-2:])


def image_folder(name: str) -> str:
    """Return the name of an image's folder, or "" if it has none."""
    return _folder_and_stem(name).rpartition("/")[0]


def _flattened(name: str) -> str:
    """Ultralytics' validator saves the detections of a/1.jpg as a_1.txt. MOT adds img1."""
    path = image_path(_unquoted(name))
    return path.replace("/labels/", "/images/").replace("/img1/", "/").replace("/", "_")


def _loose_stem(name: str) -> str:
    stem = image_stem(_unquoted(name)).casefold()
    stem = _ADDED.sub("", stem) if "." in stem else stem
    number = stem.removeprefix("frame").lstrip("_-")
    return number.lstrip("0") if number.isdigit() and stem[0] not in "_-" else stem


def _plain_stem(name: str) -> str:
    """On upload, Roboflow and Label Studio replace blanks and punctuation."""
    return re.sub(r"[\W_]+", "_", _loose_stem(name)).strip("_")


def _before_upload(name: str) -> str:
    return _plain_stem(_UPLOAD_PREFIX.sub("", name.replace("\\", "/").rpartition("/")[2]))


Key = Callable[[str], str]
_KEYS: list[Key] = [
    str,
    image_path,
    _flattened,
    _folder_and_stem,
    image_stem,
    _loose_stem,
    _plain_stem,
]
# What two image names must share to be joined, from the strictest to the loosest: a key for each.
# Label Studio's prefix is taken off one name only, since a date looks like it.
IMAGE_KEYS: list[tuple[Key, Key]] = [
    *zip(_KEYS, _KEYS, strict=True),
    (_before_upload, _plain_stem),
    (_plain_stem, _before_upload),
]


def may_be_same_image(one: Id, other: Id) -> bool:
    return one == other or _loose_stem(str(one)) == _loose_stem(str(other))
