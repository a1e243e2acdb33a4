"""Compares two sets of boxes, neither of which has to be the ground truth."""
