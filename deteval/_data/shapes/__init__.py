"""Boxes, masks, polygons and keypoints as flat arrays, and the arithmetic on them."""
