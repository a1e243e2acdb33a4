"""The entry points that return a `DetectionResult`, and that class."""
