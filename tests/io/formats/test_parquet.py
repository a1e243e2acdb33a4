"""Parquet as other programs write it, and as disks damage it."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from deteval import InputError, evaluate

# Each image has one object, and a detection that covers 0.82 of it: a hit at 7 of 10 thresholds.
IMAGES = range(1, 51)
TRUTH = {"annotations": [{"image_id": n, "category_id": 1, "bbox": [n, 0, 10, 10]} for n in IMAGES]}
ROWS = [
    {"image_id": n, "class_id": 1, "left": n, "top": 0, "w": 10.0, "h": 8.2, "score": 1 / n}
    for n in IMAGES
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "dt.parquet"


@pytest.mark.parametrize("ids", [pa.int8(), pa.uint64(), pa.float64(), pa.string()])
@pytest.mark.parametrize("options", [{}, {"row_group_size": 7, "compression": "zstd"}])
def test_types_groups_and_nested_neighbours_change_nothing(path, ids, options):
    table = pa.Table.from_pylist([{"about": {"a": "x", "b": [1, 2, 3]}, **row} for row in ROWS])
    table = table.set_column(1, "image_id", table["image_id"].cast(ids))
    parquet.write_table(table, path, **options)
    assert evaluate(TRUTH, path).mmap == pytest.approx(0.7)


def test_a_column_that_is_not_needed_is_not_read(path):
    parquet.write_table(pa.Table.from_pylist([{"crop": b"pixels", **row} for row in ROWS]), path)
    size = parquet.read_metadata(path).row_group(0).column(0).total_compressed_size
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * size + content[4 + size :])
    with pytest.raises((OSError, pa.ArrowException)):
        parquet.read_table(path)
    assert evaluate(TRUTH, path).mmap == pytest.approx(0.7)


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
def test_a_damaged_footer_gives_an_error_or_every_row(path):
    parquet.write_table(pa.Table.from_pylist(ROWS), path, store_schema=False)
    content = np.fromfile(path, np.uint8)
    # The footer counts rows in several places, as twice their number.
    counts = np.flatnonzero(content == 2 * len(ROWS))
    outcomes = set()
    for place in counts[counts >= len(content) - 8 - content[-8:-4].view("<u4")[0]]:
        for count in (1, 20, 120):
            damaged = content.copy()
            damaged[place] = count
            damaged.tofile(path)
            try:
                outcomes.add(int(evaluate(TRUTH, path).n_detections.sum()))
            except InputError:
                outcomes.add("refused")
    assert outcomes == {len(ROWS), "refused"}
