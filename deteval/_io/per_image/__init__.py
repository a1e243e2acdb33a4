"""Predictions and targets in memory, one object for each image: dicts, or a framework's own."""
