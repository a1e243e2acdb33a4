"""Analyses of a result: errors, score thresholds and intervals. All read its match table."""
