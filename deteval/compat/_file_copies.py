"""A private copy of a JSON file, which is made while the file is scanned.

A large file is copied to a temporary file without a name, so that it takes no memory unless it is
read again. The system removes that file with the last object that uses it, or with the process.
"""

from __future__ import annotations

import json
import locale
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from deteval._io.formats.coco.scanning import JsonText
from deteval._utils import parallel
from deteval._utils.blocks import PADDING
from deteval.compat._reference import require

_MOST_BYTES_IN_MEMORY = 1 << 24


class _LocalText(JsonText):
    """JSON in the encoding that `open` assumes, as pycocotools reads it."""

    def decode(self, start: int, stop: int) -> Any:
        return json.loads(str(self.read(start, stop), locale.getpreferredencoding(False)))


class CopiedText(_LocalText):
    """The text of a file as it was. It never changes, so deep copies share it."""

    content: bytes | mmap.mmap

    def __init__(self, name: str, size: int) -> None:
        self.name, self.size = name, size

    def read(self, start: int, stop: int) -> bytes:
        return self.content[start:stop]

    def window(self, start: int, length: int) -> memoryview:
        part = memoryview(self.content)[start : start + length]
        return memoryview(b"".join([part, bytes(PADDING)]))

    def __deepcopy__(self, memo: dict[int, Any]) -> CopiedText:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"content": self.content[:]}


@contextmanager
def copying(path: Any) -> Iterator[tuple[JsonText, CopiedText]]:
    """Give the text of a file, and a copy of it that is complete once the block has ended."""
    require(isinstance(path, str | os.PathLike) and os.path.isfile(path), "not a plain file")
    before = _version(path)
    text = _LocalText(path)
    copy = CopiedText(text.name, text.size)
    content = parallel.start(lambda: _copy_of(path))
    yield text, copy
    copy.content = content.result()
    require(_version(path) == before, f"{text.name} changed while it was read")
    is_plain = len(copy.content) == text.size and copy.read(0, 1) == text.read(0, 1)
    require(is_plain, f"{text.name} is compressed or has a byte-order mark")


def _version(path: Any) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _copy_of(path: Any) -> bytes | mmap.mmap:
    with open(path, "rb") as file:
        if os.path.getsize(path) > _MOST_BYTES_IN_MEMORY:
            # A container's temporary folder is often read-only or small.
            with suppress(OSError), tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(file, copy)
                copy.flush()
                return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
        file.seek(0)
        return file.read()
