"""Writes files and folders, whole or not at all, and guards what is there already.

The guard has three rules. No output replaces what was read. A result replaces only an earlier
result of its kind. Converted data replaces nothing that differs from it. The user can lift the
last two with `overwrite`.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from deteval._utils import parallel
from deteval._utils.archives import GZIP_MARK, archive_of
from deteval._utils.errors import InputError, suggest
from deteval._utils.files import (
    RESULT_MEMBER,
    PathLike,
    files_read,
    reporting_os_errors,
    without_gz,
)

Inputs = Iterable[PathLike | None]
_HEAD_BYTES = 1 << 20
_NUMBER = rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


class Kind(NamedTuple):
    """A kind of result file, and a pattern that matches how deteval starts one."""

    title: str
    start: bytes


RESULT_JSON = Kind("a result in JSON", rb'\{\s*"schema": \d+,\s*"version": "')
SAVED_RESULT = Kind("a saved result", rb"PK.{28}" + re.escape(RESULT_MEMBER.encode()))
SETTINGS = Kind("a file of settings", rb'\{\s*"kind": "deteval post-processing"')
CLASS_TABLE = Kind("a table of classes", rb"id,name,(objects,detections|samples|pixels|isthing),")
RANKING = Kind("a ranking", rb"model,mmAP,mAP50,([^,\n]*,)?low,high,verdict\s")
ROW_TABLE = Kind(
    "a table of matches",
    rb"image_id,file_name,"
    rb"(width,height,objects,detections|class_id,class_name,(score,status|missed,ignored)),",
)
COMMENT = Kind("a comment", rb"\*\*.* resamples of ")
VERDICTS = Kind("a table of verdicts", rb"\*\*Gate \w+: of [\d,]+ requirements?, ")
JUNIT = Kind("a JUnit report", rb'<\?xml[^>]*>\s*<testsuites name="deteval check"')
REPORT = Kind("a report", rb'\s*<!DOCTYPE html>.{0,1000}<meta name="generator" content="deteval ')
GALLERY_MARK = "a gallery by deteval"
GALLERY = Kind("a gallery", rb".{0,200}" + GALLERY_MARK.encode())
CHART_MARK = "drawn by deteval"
CHART = Kind("a chart", rb".*" + CHART_MARK.encode())
# A task that comes back from the labelling tool starts otherwise, and holds somebody's work.
REVIEW_TASK = Kind(
    "a task for review",
    rb"(<\?xml[^>]*>\s*<annotations>\s*<version>1.1</version>\s*<meta>\s*<task>\s*<labels|"
    rb'\[\{"data": )(.*[">]CHECK [a-z]|(?!.*(<image |"result")))|\[\]\Z',
)


def guard(path: PathLike, kind: Kind, inputs: Inputs = (), overwrite: bool = False) -> None:
    """Raise unless a result of this kind may be written to `path`."""
    if not _would_replace(path):
        return
    sources = [source for source in inputs if source]
    _refuse_inputs(path, sources)
    is_empty = not os.path.getsize(path)  # as mktemp leaves it
    if overwrite or is_empty or re.match(kind.start, _head(path) or b"", re.DOTALL):
        return
    if any(os.path.isdir(source) and _is_within(path, source) for source in sources):
        raise InputError(
            f"{os.fspath(path)} is an input, or lies in one, and would be overwritten. Choose "
            "another name.",
            "output-exists",
        )
    raise _exists(path, f"is not {kind.title} that deteval wrote")


@contextmanager
def guarded_data(path: str, inputs: Inputs = (), overwrite: bool = False) -> Iterator[str]:
    """Give the path to write converted data to, as a file or a folder. It ends up at `path`."""
    is_folder = os.path.isdir(path)
    if not (_files_in(path) if is_folder else _would_replace(path)):
        yield path
        return
    _refuse_inputs(path, inputs)
    target = os.path.realpath(path)
    with reporting_os_errors("write", path), _draft_in(os.path.dirname(target)) as folder:
        yield (draft := os.path.join(folder, os.path.basename(path.rstrip("/" + os.sep) or "_")))
        if os.path.isdir(draft) != is_folder:
            needed = "folder" if os.path.isdir(draft) else "file"
            message = f"{path} exists already, and is no {needed}. Choose another name."
            raise InputError(message, "output-exists")
        if _have_same_content(draft, target):
            return
        if is_folder:
            _check_only_labels(path, draft)
        if not overwrite and (is_folder or os.stat(target).st_size):
            raise _exists(path, "differs from what would be written")
        if is_folder:
            _move_in(draft, target, _files_in(target))
        else:
            _replace_file(draft, target)


def _would_replace(path: PathLike) -> bool:
    """Whether writing would replace a file. A pipe or an open log is written through instead."""
    return os.path.isfile(path) and _open_descriptor(path) is None


def _exists(path: PathLike, reason: str) -> InputError:
    problem = f"{os.fspath(path)} exists already, and {reason}. "
    advice = suggest("Choose another name, or pass {}.", overwrite=True)
    return InputError(problem + advice, "output-exists")


def _refuse_inputs(path: PathLike, inputs: Inputs = ()) -> None:
    """Raise if `path` is, or holds, one of the inputs or a file that the command has read."""
    is_folder, stat = os.path.isdir(path), os.stat(path)
    for source in {*(os.fspath(one) for one in inputs if one), *files_read()}:
        with suppress(OSError, ValueError):  # rows in memory have a phrase in place of a path
            source = archive_of(source) or source
            is_same = os.path.samestat(os.stat(source), stat)
            if is_same or (is_folder and _is_within(source, path)):
                break
    else:
        return
    raise InputError(
        f"{os.fspath(path)} {'is' if is_same else 'holds'} an input, and would be overwritten. "
        "Choose another name.",
        "output-exists",
    )


def _is_within(path: PathLike, folder: PathLike) -> bool:
    return os.path.realpath(path).startswith(os.path.join(os.path.realpath(folder), ""))


def _head(path: PathLike) -> bytes | None:
    """Read how a file starts. That of a Parquet file is taken to be its columns' names."""
    import gzip

    with suppress(OSError, EOFError, ValueError), open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
        file.seek(0)
        if head.startswith(GZIP_MARK):
            return gzip.open(file).read(_HEAD_BYTES)
        if head.startswith(b"PAR1"):
            from pyarrow import parquet

            return ",".join(parquet.read_schema(file).names).encode()
        return head
    return None


def _files_in(folder: str) -> list[str]:
    """List the files in and below a folder, by relative path, without those that are hidden."""
    from pathlib import Path

    paths = (path.relative_to(folder) for path in Path(folder).rglob("*") if not path.is_dir())
    return sorted(str(path) for path in paths if not path.name.startswith("."))


def _have_same_content(one: str, other: str) -> bool:
    import filecmp

    if not os.path.isdir(one):
        return filecmp.cmp(one, other, shallow=False)
    names = _files_in(one)
    return names == _files_in(other) and filecmp.cmpfiles(one, other, names, False)[0] == names


def _check_only_labels(folder: str, draft: str) -> None:
    """Replacing a folder removes its files, so it may hold none of another kind, like pictures."""
    written = {(os.path.dirname(name), os.path.splitext(name)[1]) for name in _files_in(draft)}
    for name in _files_in(folder):
        is_like_written = (os.path.dirname(name), os.path.splitext(name)[1]) in written
        if not is_like_written or not _is_label_file(os.path.join(folder, name)):
            raise InputError(
                f"{folder} exists already, and holds other files than labels, such as {name}. "
                "Give a new or empty folder.",
                "output-exists",
            )


def _is_label_file(path: str) -> bool:
    """Whether a file is the list of classes, VOC's XML, or lines that are mostly numbers."""
    if os.path.basename(path) == "classes.txt" or (head := _head(path)) == b"":
        return True
    if head is None or path.endswith(".xml"):
        return bool(re.search(rb"<annotation[\s/>]", (head or b"")[:1000]))
    lines = head.splitlines()[: -1 if len(head) == _HEAD_BYTES else None]
    return all(
        sum(bool(re.fullmatch(_NUMBER, word)) for word in words) >= max(5, len(words) / 3)
        for words in map(bytes.split, lines)
        if words and not words[0].startswith((b"imagesource:", b"gsd:"))  # DOTA's header
    )


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of `path` only once it is complete."""
    with reporting_os_errors("write", path):
        if (descriptor := _open_descriptor(path)) is not None:
            # Replacing or reopening it would lose what a log holds already.
            for printed in filter(None, (sys.stdout, sys.stderr)):
                printed.flush()
            with open(descriptor, "wb", closefd=False) as stream:
                yield stream
            return
        if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe
            with open(path, "wb") as stream:
                yield stream
            return
        if os.path.exists(path):  # only now is it known which files of a folder were read
            _refuse_inputs(path)
        target = os.path.realpath(path)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        draft = _draft_name(os.path.dirname(target))
        try:
            with open(draft, "xb") as file:
                yield file
            _replace_file(draft, target)
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft)


@contextmanager
def atomic_folder(path: str) -> Iterator[str]:
    """Give a folder to fill. Its files then appear in `path`, all of them or none."""
    target = os.path.realpath(path)
    with reporting_os_errors("write", path):
        if os.path.exists(target) and not os.path.isdir(target):
            raise InputError(f"{path} is a file, and a folder is needed.", "output-exists")
        if not os.path.exists(target) and target.lower().endswith((".zip", ".tar", ".gz", ".tgz")):
            raise InputError(f"{path} is no name for a folder. Write the folder, then pack it.")
        is_filled_in_place = os.path.exists(target) and not _can_swap(target)
        with _draft_in(target if is_filled_in_place else os.path.dirname(target)) as draft:
            yield draft
            if is_filled_in_place:
                _move_in(draft, target)
                return
            if os.path.exists(target):
                os.chmod(draft, os.stat(target).st_mode)
                os.rmdir(target)
            os.rename(draft, target)


def _can_swap(folder: str) -> bool:
    """Whether a folder is empty, and nothing depends on its being this very one."""
    is_pinned = os.path.ismount(folder) or os.path.samefile(folder, os.curdir)
    return not is_pinned and not os.listdir(folder) and os.access(os.path.dirname(folder), os.W_OK)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text, which is compressed if the name ends in .gz."""
    write_pieces(path, [text.encode("utf-8", "backslashreplace")])


def write_pieces(path: PathLike, pieces: Iterable[bytes]) -> None:
    """Do as `write_text`, for text that is encoded already and comes in pieces."""
    if without_gz(os.fspath(path)) != os.fspath(path):
        import gzip

        pieces = [gzip.compress(b"".join(pieces), 6, mtime=0)]
    with atomic_write(path) as file:
        file.writelines(pieces)


def write_folder(path: str, files: Mapping[str, str]) -> None:
    """Write a folder from the text of each file, by its relative path."""
    with atomic_folder(path) as draft:
        for subfolder in set(map(os.path.dirname, files)):
            os.makedirs(os.path.join(draft, subfolder), exist_ok=True)
        for done, (name, text) in enumerate(files.items(), 1):
            with open(os.path.join(draft, name), "wb") as file:
                file.write(text.encode("utf-8", "backslashreplace"))
            parallel.report("Writing", done, len(files))


def _draft_name(folder: str) -> str:
    return os.path.join(folder, f".{os.urandom(6).hex()}.partial")


@contextmanager
def _draft_in(folder: str) -> Iterator[str]:
    """Make a hidden folder, and remove it afterwards with whatever is left in it."""
    import shutil

    draft = _draft_name(folder)
    try:
        os.makedirs(draft)
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _replace_file(draft: str, target: str) -> None:
    if os.path.exists(target):
        os.chmod(draft, os.stat(target).st_mode)
    os.replace(draft, target)


def _move_in(draft: str, target: str, stale: Iterable[str] = ()) -> None:
    """Move the draft's files into the target, and the stale ones out. An interrupt undoes it."""
    names = _files_in(draft)
    replaced = [name for name in names if os.path.isfile(os.path.join(target, name))]
    with _draft_in(target) as earlier:
        moves = [(name, target, earlier) for name in {*replaced, *stale}]
        moves += [(name, draft, target) for name in names]
        started = 0
        try:
            for started, (name, source, destination) in enumerate(moves, 1):  # noqa: B007
                _move(name, source, destination)
        except BaseException:
            for name, source, destination in reversed(moves[:started]):
                if not os.path.lexists(os.path.join(source, name)):
                    _move(name, destination, source)
            raise


def _move(name: str, source: str, destination: str) -> None:
    if os.path.dirname(name):
        os.makedirs(os.path.join(destination, os.path.dirname(name)), exist_ok=True)
    os.rename(os.path.join(source, name), os.path.join(destination, name))


def _open_descriptor(path: PathLike) -> int | None:
    """Find the descriptor that a path such as /dev/stdout or /dev/fd/3 stands for."""
    name = os.path.basename(path)
    for descriptor in (int(name), 1, 2) if name.isdecimal() and len(name) < 9 else (1, 2):
        with suppress(OSError):
            # On Windows, all pipes and devices have the number 0.
            if (stat := os.stat(path)).st_ino and os.path.samestat(os.fstat(descriptor), stat):
                return descriptor
    return None
