"""Decides which detection matches which object, at each IoU threshold."""
