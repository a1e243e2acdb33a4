"""What panoptic and semantic segmentation share: images in which each pixel is a number."""
