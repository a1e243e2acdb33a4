"""Shows why protocols give different scores for the same detections."""
