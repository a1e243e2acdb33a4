"""Scoring of scenes that are awkward on purpose, and so look like a user's mistakes."""

from functools import partial

import deteval

# Random scenes repeat boxes exactly, leave images out, and list no absent classes.
AWKWARD = ("copied-labels", "duplicate-detection", "few-images", "no-negative-labels")
evaluate_awkward = partial(deteval.evaluate, accept=AWKWARD)
