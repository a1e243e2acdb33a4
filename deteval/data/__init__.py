"""Ground truth and detections as columns, with the tables that name their images and classes."""
