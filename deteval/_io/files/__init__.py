"""Finds the labels behind a path, and the format that they are in."""
