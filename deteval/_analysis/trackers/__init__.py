"""Compares trackers, and measures what is required of them, by resampling their sequences."""
