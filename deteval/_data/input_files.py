"""Lists the files that rows were read from, for the guard of outputs."""

from __future__ import annotations

from deteval._data.annotations import Annotations


def files_of(*inputs: Annotations) -> tuple[str, ...]:
    """Return the files and folders of these inputs, with the files that named their classes."""
    return tuple(
        path
        for rows in inputs
        for path in (rows.origin.name, *rows.origin.files, rows.metadata.names_file)
        if path
    )
