"""Packed input: gzip files, and paths such as ``export.zip/labels/a.txt`` that lead into a zip.

Nothing is unpacked to disk, so messages name the path that the user knows.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, NamedTuple

from deteval._utils.errors import InputError, short_repr

GZIP_MARK = b"\x1f\x8b"
MAX_UNPACKED_BYTES = 1 << 32
_ALWAYS_ALLOWED_BYTES = 1 << 28
_MAX_RATIO = 200  # labels shrink to a tenth or so; only padding shrinks further than this
_MAX_DEPTH = 100
_ZIP = re.compile(r"\.zip(?=[/\\]|$)", re.IGNORECASE)


class Listing(NamedTuple):
    folders: list[str]
    files: list[str]


class Archive:
    """An open zip file. Its members are named by their path within it, and its root by ""."""

    def __init__(self, path: str) -> None:
        import zipfile

        self.path = path
        with _reporting_damage(path):
            self._zip = zipfile.ZipFile(path, metadata_encoding="utf-8")
        self.members: dict[str, zipfile.ZipInfo] = {}
        self.listings = {"": Listing([], [])}
        self._room, self._unpacked = _allowance(os.path.getsize(path)), set[str]()
        for member in self._zip.infolist():
            parts = [part for part in re.split(r"[/\\]", member.filename) if part not in ("", ".")]
            if len(parts) > _MAX_DEPTH:
                message = f"{path} nests folders more than {_MAX_DEPTH} deep, which is the limit."
                raise InputError(message, "too-deep")
            is_file = bool(parts) and not member.filename.endswith(("/", "\\"))
            listing = self._listing_of(parts[:-1] if is_file else parts)
            if is_file:
                if self.members.setdefault("/".join(parts), member) is not member:
                    twice = short_repr(member.filename)
                    raise InputError(f"{path} holds {twice} twice. Pack it again.", "file")
                listing.files.append(parts[-1])

    def _listing_of(self, parts: list[str]) -> Listing:
        if (name := "/".join(parts)) not in self.listings:
            self._listing_of(parts[:-1]).folders.append(parts[-1])
            self.listings[name] = Listing([], [])
        return self.listings[name]

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        import zipfile

        if (member := self.members.get(name)) is None:
            raise InputError(f"{self.path} holds no file {short_repr(name)}.", "file")
        with _reporting_damage(os.path.join(self.path, name)):
            # The other methods cannot be stopped at the size that the archive states.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise NotImplementedError("it is compressed by another method than deflate")
            stream = self._zip.open(member)
        with stream:
            yield stream

    def read(self, name: str) -> bytes:
        with self.open(name) as stream, _reporting_damage(os.path.join(self.path, name)):
            size = self.members[name].file_size
            if name not in self._unpacked:
                if size > self._room:
                    raise _too_large(self.path)
                self._room -= size
                self._unpacked.add(name)
            return stream.read(size + 1)  # reaching the end makes it test the checksum


def in_archive(path: str) -> tuple[Archive, str] | None:
    """The zip file that a path leads into, and the rest of the path. None for any other path."""
    if (archive := archive_of(path)) is None:
        return None
    if (rest := os.path.normpath(f".{path[len(archive) :]}")).startswith(os.pardir):
        return None
    state = os.stat(archive)
    opened = _opened(archive, (state.st_ino, state.st_size, state.st_mtime_ns, os.getpid()))
    return opened, "" if rest == os.curdir else rest.replace(os.sep, "/")


def archive_of(path: str) -> str | None:
    """The start of a path that names a zip file."""
    if ".zip" not in path.lower():
        return None
    return next(filter(os.path.isfile, (path[: end.end()] for end in _ZIP.finditer(path))), None)


@lru_cache(maxsize=2)  # one for each input
def _opened(path: str, version: tuple[int, ...]) -> Archive:
    """`version` keeps a changed file, or a forked process, from getting an old handle."""
    return Archive(path)


def gunzip(path: str, content: bytes) -> bytes:
    import gzip
    import io

    unpacked, limit = io.BytesIO(), _allowance(len(content))
    if limit < int.from_bytes(content[-4:], "little") <= 1032 * len(content):  # its stated size
        raise _too_large(path)
    with _reporting_damage(path), gzip.open(io.BytesIO(content)) as stream:
        while piece := stream.read(1 << 22):
            unpacked.write(piece)
            if unpacked.tell() > limit:
                raise _too_large(path)
    return unpacked.getvalue()


def _allowance(packed_bytes: int) -> int:
    return min(MAX_UNPACKED_BYTES, max(_ALWAYS_ALLOWED_BYTES, _MAX_RATIO * packed_bytes))


def _too_large(path: str) -> InputError:
    return InputError(
        f"{path} unpacks to more than the limit: 4 GiB or, past 256 MiB, {_MAX_RATIO} times its "
        "own size. If it is sound, unpack it first.",
        "too-large",
    )


@contextmanager
def _reporting_damage(path: str) -> Iterator[None]:
    import zipfile
    import zlib

    try:
        yield
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        reason = "it needs a password" if "password" in str(error) else str(error).rstrip(".")
        message = f"Cannot unpack {path}: {reason}. Unpack it first, or download it again."
        raise InputError(message, "file") from error
