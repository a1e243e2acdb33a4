"""The fuzz targets hold on their seeds, and on every input that once broke one."""

import pytest
from support import fuzz_readers, fuzz_targets

TARGETS = fuzz_targets.TARGETS | fuzz_readers.TARGETS
SEEDS = fuzz_targets.SEEDS | fuzz_readers.SEEDS
FINDINGS = {
    "saved": [SEEDS["saved"][0].replace(b'"<f8"', b'",f8"')],
    "json": [b'={"annotations": [{"id": 1}], "annotations": []}'],
}


@pytest.mark.parametrize(
    ("name", "data"),
    [(name, data) for name in TARGETS for data in (*SEEDS[name], *FINDINGS.get(name, ()))],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_target(name, data):
    TARGETS[name](data)
