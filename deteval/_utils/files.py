"""Opens files, pipes and the members of archives for reading."""

from __future__ import annotations

import codecs
import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO, Any

from deteval._utils.archives import GZIP_MARK, Listing, gunzip, gunzip_start, in_archive
from deteval._utils.errors import InputError

PathLike = str | os.PathLike[str]
RESULT_MEMBER, _FIRST_NAME_IN_ZIP = "deteval-result.json", 30
_HEAD_BYTES = 1 << 11
_HIDDEN = (".", "~$", "__MACOSX")
_read: list[set[str]] = []  # not a context variable, because files are read on other threads too


@contextmanager
def recording_reads() -> Iterator[None]:
    """Note the files that a command reads, so that none of its outputs can replace one."""
    _read.append(set())
    try:
        yield
    finally:
        _read.pop()


def files_read() -> set[str]:
    """Return the paths that have been read inside `recording_reads`."""
    return _read[-1] if _read else set()


@contextmanager
def reporting_os_errors(action: str, path: PathLike) -> Iterator[None]:
    """Turn a failure of the operating system into an InputError that names the file."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot {action} {os.fspath(path)}: {reason}.", "file") from error


class HeldFile(str):
    """A path together with its content, which stands in for the file."""

    content: bytes

    @classmethod
    def of(cls, path: str, content: bytes) -> HeldFile:
        held = cls(path)
        held.content = content
        return held


def is_pipe(source: Any) -> bool:
    """Whether an input is the path of something that can be read only once."""
    if isinstance(source, HeldFile) or not isinstance(source, str | os.PathLike):
        return False
    return not os.path.isfile(source) and not os.path.isdir(source) and os.path.exists(source)


def hold(path: str) -> HeldFile:
    """Read a file, and return its path with its content."""
    return path if isinstance(path, HeldFile) else HeldFile.of(path, read_bytes(path))


def hold_if_pipe(source: Any) -> Any:
    """Return a pipe's path with its content. Any other input is returned as it is."""
    return hold(os.fspath(source)) if is_pipe(source) else source


def hold_if_packed(path: str) -> str:
    """Return the path, with its content unless that can be read from the disk as it is."""
    if isinstance(path, HeldFile):
        return path
    files_read().add(path)
    if os.path.isfile(path):
        with reporting_os_errors("read", path), open(path, "rb", buffering=0) as file:
            if file.read(len(GZIP_MARK)) != GZIP_MARK:
                return path
    return hold(path)


def open_binary(path: PathLike) -> io.BufferedIOBase:
    """Open a file so that it can seek, and move past its byte-order mark, if it has one."""
    path = hold_if_packed(os.fspath(path))
    file = io.BytesIO(path.content) if isinstance(path, HeldFile) else open(path, "rb")  # noqa: SIM115
    if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        file.seek(0)
    return file


def open_stream(path: str) -> AbstractContextManager[IO[bytes]]:
    """Open a file or a member of an archive without unpacking it, to read only its start."""
    files_read().add(path)
    return inside[0].open(inside[1]) if (inside := in_archive(path)) else open(path, "rb")


def read_bytes(path: str) -> bytes:
    """A file's content: unpacked, and without a byte-order mark."""
    if isinstance(path, HeldFile):
        return path.content.removeprefix(codecs.BOM_UTF8)
    files_read().add(path)
    try:
        with open(path, "rb", buffering=0) as file:
            content = file.readall()
    except OSError:
        if (inside := in_archive(path)) is None:
            with reporting_os_errors("read", path):  # too slow to enter for each of many files
                raise
        content = inside[0].read(inside[1])
    if content.startswith(GZIP_MARK):
        content = gunzip(path, content)
    return content.removeprefix(codecs.BOM_UTF8)


def is_saved_result(path: str) -> bool:
    """Whether a file is a saved result, whose first member has a name of its own."""
    if isinstance(path, HeldFile):
        head = path.content
    elif os.path.isfile(path):
        with reporting_os_errors("read", path), open(path, "rb", buffering=0) as file:
            head = file.read(_HEAD_BYTES)
        head = gunzip_start(head) if head.startswith(GZIP_MARK) else head
    else:
        return False
    return head.startswith(b"PK") and head.startswith(RESULT_MEMBER.encode(), _FIRST_NAME_IN_ZIP)


def is_folder(path: str) -> bool:
    """Whether a path is a folder, a zip file, or a folder in one."""
    return inside[1] in inside[0].listings if (inside := in_archive(path)) else os.path.isdir(path)


def is_file(path: str) -> bool:
    return inside[1] in inside[0].members if (inside := in_archive(path)) else os.path.isfile(path)


def list_folder(path: str) -> Listing:
    """The names in a folder, in order, without those that are hidden."""
    if inside := in_archive(path):
        folders, files = inside[0].listings.get(inside[1], ([], []))
    else:
        folders, files = [], []
        with reporting_os_errors("read", path), os.scandir(path) as entries:
            for entry in entries:
                (folders if entry.is_dir() else files).append(entry.name)
    return Listing(
        *(sorted(n for n in names if not n.startswith(_HIDDEN)) for names in (folders, files))
    )


def without_gz(path: str) -> str:
    return path[:-3] if path[-3:].lower() == ".gz" else path


def extension_of(path: str) -> str:
    """Return the extension in lower case. That of ``a.json.gz`` is "json"."""
    return without_gz(path).rpartition(".")[2].lower()
