"""Find the labels that are likely wrong, with or without detections."""
