"""YOLO: one text file per image with normalised coordinates, and the data set's YAML file."""
