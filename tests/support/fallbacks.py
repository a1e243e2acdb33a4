"""Fails a test when `deteval.compat` takes a slower path that the test did not announce.

Without this, a broken engine would go unnoticed: the drop-in would fall back to pycocotools, and
the test would compare pycocotools with itself. Import `fallbacks` into a module or a conftest to
apply it to every test there.

The steps are "COCO" and "loadRes" (the file is not scanned), "reading" (the engine reads dicts
in place of scanned columns), and "evaluate" and "accumulate" (the inherited code runs).
"""

import logging

import pytest

EVAL_IMGS_EXIST = "evalImgs exists"


class Fallbacks(logging.Handler):
    def __init__(self):
        super().__init__()
        self.allowed, self.missing = {}, set()

    def expect(self, **reasons):
        """These steps must fall back, each for a reason that contains the given text."""
        self.allowed |= reasons
        self.missing |= set(reasons)

    def expect_inherited(self, reason):
        """`evaluate` must fall back for this reason, and therefore `accumulate` too."""
        self.expect(evaluate=reason, accumulate=EVAL_IMGS_EXIST)

    def allow(self, *steps):
        """These steps may fall back for any reason."""
        self.allowed |= dict.fromkeys(steps, "")

    def emit(self, record):
        step, reason = record.args
        if step not in self.allowed or self.allowed[step] not in str(reason):
            self.missing.clear()  # one failure is enough
            # `except Exception` does not catch this, so it reaches pytest from any depth.
            pytest.fail(f"unexpected fallback: {record.getMessage()}")
        self.missing.discard(step)


@pytest.fixture(autouse=True)
def fallbacks(caplog):
    logger, watcher = logging.getLogger("deteval.compat"), Fallbacks()
    caplog.set_level(logging.INFO, logger.name)
    logger.addHandler(watcher)
    yield watcher
    logger.removeHandler(watcher)
    assert not watcher.missing, "these steps were expected to fall back"
