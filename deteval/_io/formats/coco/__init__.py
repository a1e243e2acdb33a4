"""COCO JSON, from files and from memory."""
