"""Choose and apply post-processing: suppression, a calibration of the scores, and cuts."""
