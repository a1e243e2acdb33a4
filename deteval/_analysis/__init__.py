"""Analyses of a result: errors, score thresholds and intervals. They start from its matches."""

# The defaults of the bootstrap. They are here so that the help text can show them without NumPy.
RESAMPLES, SEED, CONFIDENCE = 1000, 0, 0.95
