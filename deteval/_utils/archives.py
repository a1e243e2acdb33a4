"""Packed input: gzip files, and paths such as ``export.zip/labels/a.txt`` that lead into a zip.

Nothing is unpacked to disk, so messages name the path that the user knows.
"""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import IO, TYPE_CHECKING, NamedTuple, cast

from deteval._utils.errors import InputError, short_repr

if TYPE_CHECKING:
    import zipfile

GZIP_MARK = b"\x1f\x8b"
MAX_UNPACKED_BYTES = 1 << 32
_ALWAYS_ALLOWED_BYTES = 1 << 28
_MAX_RATIO = 200  # labels shrink to a tenth or so; only padding shrinks further than this
_MAX_DEPTH = 100
_UTF8_FLAG, _HEADER_BYTES, _DIRECTORY_ENTRY = 1 << 11, 30, b"PK\x01\x02"
_ZIP = re.compile(r"\.zip(?=[/\\]|$)", re.IGNORECASE)


class Listing(NamedTuple):
    folders: list[str]
    files: list[str]


class Archive:
    """An open zip file. Its members are named by their path within it, and its root by ""."""

    def __init__(self, path: str, content: bytes | None = None) -> None:
        """`content` stands in for the file, if that has been read already."""
        import zipfile

        self.path = path
        with _reporting_damage(path):
            self._zip = zipfile.ZipFile(path if content is None else io.BytesIO(content))
            _check_directory(self._zip)
        self.members: dict[str, zipfile.ZipInfo] = {}
        self.listings = {"": Listing([], [])}
        size = os.path.getsize(path) if content is None else len(content)
        self._room, self._unpacked = _allowance(size), set[str]()
        for member in self._zip.infolist():
            parts = [part for part in re.split(r"[/\\]", _name_of(member)) if part not in ("", ".")]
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


def _name_of(member: zipfile.ZipInfo) -> str:
    """Return a member's name. Many tools write UTF-8 without the flag that says so."""
    if not member.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode("utf-8")
    return member.filename


def _check_directory(archive: zipfile.ZipFile) -> None:
    """Compare the directory, which has no checksum, with the header of each member.

    A member whose name or entry is damaged would otherwise never be opened, and so never be missed.
    """
    file = cast(IO[bytes], archive.fp)
    for member in archive.infolist():
        name = member.orig_filename.encode("utf-8" if member.flag_bits & _UTF8_FLAG else "cp437")
        file.seek(member.header_offset + _HEADER_BYTES)
        has_name = file.read(len(name)).replace(b"\\", b"/") == name.replace(b"\\", b"/")
        if not has_name or _DIRECTORY_ENTRY in member.extra + member.comment:
            raise ValueError(f"its directory is damaged at {short_repr(member.filename)}")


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

    unpacked, limit = io.BytesIO(), _allowance(len(content))
    if limit < int.from_bytes(content[-4:], "little") <= 1032 * len(content):  # its stated size
        raise _too_large(path)
    with _reporting_damage(path), gzip.open(io.BytesIO(content)) as stream:
        while piece := stream.read(1 << 22):
            unpacked.write(piece)
            if unpacked.tell() > limit:
                raise _too_large(path)
    return unpacked.getvalue()


def gunzip_start(start: bytes) -> bytes:
    """Unpack the first bytes of a gzip file. The result is empty if they are damaged."""
    import zlib

    with suppress(zlib.error):
        return zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(start, len(start))
    return b""


def _allowance(packed_bytes: int) -> int:
    return min(MAX_UNPACKED_BYTES, max(_ALWAYS_ALLOWED_BYTES, _MAX_RATIO * packed_bytes))


def _too_large(path: str) -> InputError:
    return InputError(
        f"{path} unpacks to more than the limit: 4 GiB or, past 256 MiB, {_MAX_RATIO} times its "
        "own size. If you trust it, unpack it first.",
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
