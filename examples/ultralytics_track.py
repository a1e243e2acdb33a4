"""Score an Ultralytics tracker on a video, against true tracks such as MOTChallenge's gt.txt.

python ultralytics_track.py yolo11n.pt clip.mp4 gt.txt
"""

import sys

from ultralytics import YOLO

import deteval

weights, video, truth = sys.argv[1:]
tracks = YOLO(weights).track(video, stream=True, verbose=False)
result = deteval.tracking.evaluate(truth, tracks)
print(result, f"\nHOTA = {result.metrics['HOTA']}")
