"""Scans a long run of records in blocks, on threads, so that memory does not grow with the file.

A thread has to guess where its block's first record starts, and a brace or a line break inside
quotes can fool it. So a block is used only if it starts exactly where the one before it ended;
any other is scanned again from there.
"""

from __future__ import annotations

import io
import mmap
import os
import re
import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from typing import Protocol, TypeVar

from deteval._utils import parallel
from deteval._utils.files import PathLike, open_binary

_HUGE_PAGE = 1 << 21
BLOCK_BYTES = _HUGE_PAGE - (1 << 15)  # with its overhang, a block fills one huge page
PADDING = 32  # the zero bytes that the kernels need after their text
_OVERHANG = 1 << 14  # read past a block's end, to finish its last record
# A token that a window cuts short fails no further than this from the window's end.
_LONGEST_CUT_TOKEN = 16


class FileText:
    """Reads any stretch of a file, from any thread, without holding the whole."""

    _file: io.BufferedIOBase | None = None

    def __init__(self, path: PathLike) -> None:
        self.name = os.fspath(path)
        # One open file for all threads: each system call makes a thread queue for the GIL again.
        self._file = open_binary(path)
        self._lock, self._reused = threading.Lock(), threading.local()
        self._origin = self._file.tell()  # places are counted from where the text starts
        self.size = self._file.seek(0, os.SEEK_END) - self._origin

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()

    def read(self, start: int, stop: int) -> bytes:
        return bytes(self.window(start, stop - start)[:-PADDING])

    def window(self, start: int, length: int) -> memoryview:
        """Up to `length` bytes, and the padding. The same thread's next call overwrites them."""
        length = max(min(length, self.size - start), 0)
        if len(getattr(self._reused, "buffer", b"")) < length + PADDING:
            self._reused.buffer = allocate(length + PADDING)  # reused, since new pages are slow
        window = self._reused.buffer[: length + PADDING]
        assert self._file is not None
        with self._lock:
            self._file.seek(self._origin + start)
            count = self._file.readinto(window[:length])
        window[count:] = bytes(len(window) - count)
        return window

    def cuts_short(self, start: int, length: int, offset: int) -> bool:
        """Whether what was found at `offset` in a window may be due to the window's end."""
        return start + length < self.size and offset >= length - _LONGEST_CUT_TOKEN


class Scanned(Protocol):
    reached: int  # how far into its window a scan got


Block = TypeVar("Block", bound=Scanned)


def scan_blocks(
    text: FileText,
    first: int,
    gap: re.Pattern[bytes],
    scan: Callable[[memoryview, int, int], Block],
) -> Generator[tuple[int, Block, float], None, None]:
    """For each block from the record at `first` on: where its window starts, what `scan` made of
    it, and about how many like it are to come.

    `gap` matches up to what may be the start of a record. ``scan(window, start, limit)`` takes
    records from `start` on until one ends past `limit`.
    """

    def scan_at(base: int, guess: bool) -> tuple[int, int, Block] | None:
        limit = BLOCK_BYTES - base % BLOCK_BYTES
        length = limit + _OVERHANG
        while not guess or length <= 4 * BLOCK_BYTES:
            window, start = text.window(base, length), 0
            if guess:
                if (found := gap.search(window)) is None:
                    break
                start = found.end()
            block = scan(window, start, limit)
            if not text.cuts_short(base, length, block.reached):
                return base + start, base, block
            length *= 2
        return None

    starts, position = range(first - first % BLOCK_BYTES, text.size + 1, BLOCK_BYTES), first
    stage = f"Reading {os.path.basename(text.name)}"
    # Threads start only after the first block, in which a short run ends, such as that of images.
    guesses = parallel.imap(partial(scan_at, guess=True), starts[1:], stage)
    with closing(guesses):
        for start, scanned in zip(starts, chain([None], guesses), strict=True):
            if position >= start + starts.step:  # one long record covered this block
                continue
            if scanned is None or scanned[0] != position:
                scanned = scan_at(position, guess=False)
            assert scanned is not None
            before, base, block = scanned
            position = base + block.reached
            yield base, block, (text.size - position) / max(position - before, starts.step)


class GrowableBuffer:
    """A column that grows block by block, in memory that NumPy can take over without a copy."""

    def __init__(self) -> None:
        self._space = memoryview(bytearray())
        self.size = 0

    def extend(self, size: int, blocks_left: float) -> memoryview:
        """Make room for `size` more bytes, which the caller fills."""
        start, self.size = self.size, self.size + size
        if self.size > len(self._space):
            space = allocate(int(1.25 * (self.size + blocks_left * size)))
            space[:start] = self._space[:start]
            self._space = space
        return self._space[start : self.size]

    @property
    def content(self) -> memoryview:
        return self._space[: self.size]


def allocate(size: int) -> memoryview:
    """Reserve at least `size` bytes. Pages that are never written cost no memory."""
    if size < _HUGE_PAGE // 2:
        return memoryview(mmap.mmap(-1, size + 1, access=mmap.ACCESS_COPY))
    pages = mmap.mmap(-1, size + -size % _HUGE_PAGE, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # as NumPy asks for them, where there are any
        pages.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(pages)
