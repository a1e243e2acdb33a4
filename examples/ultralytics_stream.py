"""Score an Ultralytics model on a YOLO data set, without writing its predictions to disk.

python ultralytics_stream.py yolo11n.pt data.yaml images/val
"""

import sys

from ultralytics import YOLO

import deteval

weights, data_yaml, images = sys.argv[1:]
# AP needs the doubtful detections too, so the least confidence is set low.
predictions = YOLO(weights).predict(images, conf=0.001, stream=True, verbose=False)
result = deteval.evaluate(data_yaml, predictions)
print(result, f"\nmmAP = {result.mmap}")
