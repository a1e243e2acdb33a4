"""One Parquet file, read a column at a time, so that unused ones cost no time or memory."""

from __future__ import annotations

from typing import Any, Self

import pyarrow as pa

# The public module is this reader, plus imports of every cloud file system and of ssl, which take
# longer than reading half a million rows.
from pyarrow._parquet import ParquetReader

from deteval._utils import parallel

_BUFFER_BYTES = 1 << 16  # without a buffer, a column's bytes are first read whole


class ParquetFile:
    """Stands in for an Arrow table. Text comes dictionary-encoded."""

    def __init__(self, path: str) -> None:
        self._file = pa.OSFile(path)
        reader = ParquetReader()
        reader.open(self._file)
        self._metadata, self.schema = reader.metadata, reader.schema_arrow
        self.column_names = self.schema.names
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        self._rows = max(sum(group.num_rows for group in groups), self._metadata.num_rows)
        self._texts = [
            index
            for index in range(self._metadata.num_columns)
            if self._metadata.schema.column(index).physical_type == "BYTE_ARRAY"
        ]

    def __len__(self) -> int:
        return self._rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def column(self, index: int) -> Any:
        return self._checked(self._reader().read_column(index))

    def whole(self) -> Any:
        return self._checked(self._reader().read_all(use_threads=parallel.thread_count() > 1))

    def _checked(self, values: Any) -> Any:
        """pyarrow stops at a damaged count of rows, and says nothing."""
        values.validate()
        if len(values) != len(self):
            raise pa.ArrowInvalid(f"found {len(values):,} of {len(self):,} rows. Write it again.")
        return values

    def _reader(self) -> Any:
        """A new one, since threads may share the file but not a reader."""
        reader = ParquetReader()
        reader.open(
            self._file, metadata=self._metadata, read_dictionary=self._texts,
            buffer_size=_BUFFER_BYTES,
        )  # fmt: skip
        return reader


def read_whole(path: str) -> Any:
    with ParquetFile(path) as file:
        return file.whole()
