"""Columns that grow block by block, in memory that NumPy can later take over without a copy."""

from __future__ import annotations

import mmap
from contextlib import suppress

_HUGE_PAGE = 1 << 21


class GrowableBuffer:
    def __init__(self) -> None:
        self._space = memoryview(bytearray())
        self.size = 0

    def extend(self, size: int, blocks_left: float) -> memoryview:
        """Room for `size` more bytes, which the caller fills."""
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
    """At least `size` bytes. Pages that are never written cost no memory."""
    if size < _HUGE_PAGE // 2:
        return memoryview(mmap.mmap(-1, size + 1, access=mmap.ACCESS_COPY))
    pages = mmap.mmap(-1, size + -size % _HUGE_PAGE, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # as NumPy asks for them, where there are any
        pages.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(pages)
