"""Keeps each finished batch in a file, so that a run that was stopped can go on.

The file starts with a line that holds its format version, and a digest of the model and the
options. Each batch follows as its length, its checksum and its state, which holds no pickle.
"""

from __future__ import annotations

import hashlib
import json
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from deteval._data.geometry import get_geometry
from deteval._io.per_image.columns import ImageColumns
from deteval._models.batches import Batch
from deteval._models.pictures import Pictures
from deteval._utils.files import reporting_os_errors
from deteval._utils.states import state_to_bytes, states_from_bytes

VERSION = 1
_PREFIX = struct.Struct("<QI")


class Journal:
    """The journal of the run that writes `output`. It is a hidden file beside that."""

    def __init__(self, output: str, settings: Any, pictures: Pictures) -> None:
        folder, name = os.path.split(os.path.realpath(output))
        self.path, self._pictures = os.path.join(folder, f".{name}.journal"), pictures
        self._output, self.n_kept = output, 0  # the pictures that it has the detections of
        digest = hashlib.sha256(json.dumps(settings, default=str).encode()).hexdigest()
        self._header = f"deteval journal {VERSION} {digest}\n".encode()

    def read(self) -> list[Batch]:
        """Return the batches of an earlier run, up to the first whose pictures have changed.

        Whatever follows them is cut off. A journal of other settings, or of another format
        version, is started anew.
        """
        batches, end = [], len(self._header)
        with reporting_os_errors("write", self._output):
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            with open(self.path, "a+b") as file:
                file.seek(0)
                if file.read(end) != self._header:
                    self.clear()
                    return []
                for batch in self._sound_batches(file):
                    batches.append(batch)
                    end = file.tell()
                file.truncate(end)
        return batches

    def clear(self) -> None:
        with reporting_os_errors("write", self._output), open(self.path, "wb") as file:
            file.write(self._header)
        self.n_kept = 0

    def add(self, batch: Batch) -> None:
        stop = self.n_kept + len(batch.columns)
        content = state_to_bytes(
            {
                "pictures": self._pictures.stamps(self.n_kept, stop),
                "iou_type": batch.iou_type,
                "columns": batch.columns.to_state(),
            }
        )
        with reporting_os_errors("write", self._output), open(self.path, "ab") as file:
            file.write(_PREFIX.pack(len(content), self._checksum(content)) + content)
        self.n_kept = stop

    def remove(self) -> None:
        with suppress(OSError):
            os.remove(self.path)

    def _checksum(self, content: bytes) -> int:
        """Cover the header too, in case a run of another model writes to the same file."""
        return zlib.crc32(content, zlib.crc32(self._header))

    def _sound_batches(self, file: BinaryIO) -> Iterator[Batch]:
        size = os.fstat(file.fileno()).st_size
        # The last batch may be written in part, and a listed picture may be gone.
        with suppress(struct.error, FileNotFoundError):
            while True:
                length, checksum = _PREFIX.unpack(file.read(_PREFIX.size))
                if self._checksum(content := file.read(min(length, size))) != checksum:
                    return
                (state,) = states_from_bytes(memoryview(content))
                columns = ImageColumns.from_state(state["columns"], get_geometry(state["iou_type"]))
                stop = self.n_kept + len(columns)
                if state["pictures"] != self._pictures.stamps(self.n_kept, stop):
                    return
                self.n_kept = stop
                yield Batch(columns, state["iou_type"])
