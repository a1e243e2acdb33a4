"""Writing results to files: whole or not at all, and with users' text kept as text."""

from __future__ import annotations

import csv
import io
import math
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

from deteval.errors import InputError

PathLike = str | os.PathLike[str]
# If both sides imported at once and failed, one would see a half-loaded module and not the cause.
_importing = threading.Lock()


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


@contextmanager
def loading_pyarrow() -> Iterator[None]:
    """Recent releases of pyarrow need NumPy 2, and do not tell pip so."""
    try:
        with _importing:
            yield
    except ImportError as error:
        raise InputError(
            f"Parquet needs pyarrow, which does not load ({error}). Install NumPy 2 or an older "
            "pyarrow.",
            "missing-extra",
        ) from error


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only once it is complete."""
    with reporting_os_errors("write", path):
        if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe
            with open(path, "wb") as stream:
                yield stream
            return
        target = os.path.realpath(path)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        draft = os.path.join(os.path.dirname(target), f".{os.urandom(6).hex()}.partial")
        try:
            with open(draft, "xb") as file:
                yield file
            if os.path.exists(target):
                os.chmod(draft, os.stat(target).st_mode)
            os.replace(draft, target)
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft)


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table as CSV. None and NaN are empty cells."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerows([_cell(value) for value in row] for row in (header, *rows))
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return spreadsheet_text(value)
    return None if isinstance(value, float) and math.isnan(value) else value
