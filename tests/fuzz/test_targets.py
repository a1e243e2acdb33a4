"""The fuzz targets hold on their seeds, and on every input that once broke one."""

import pytest
from support.fuzz_targets import SEEDS, TARGETS

FINDINGS = {"json": [], "records": [], "rle": [], "text": []}


@pytest.mark.parametrize(
    ("name", "data"),
    [(name, data) for name in TARGETS for data in (*SEEDS[name], *FINDINGS[name])],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_target(name, data):
    TARGETS[name](data)
