"""Real trackers' objects score as the same tracks do when they are written as MOT text."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import untrained

from deteval import tracking

EXAMPLE = Path(__file__).parents[2] / "examples" / "ultralytics_track.py"
pytestmark = pytest.mark.filterwarnings("ignore")


def write_mot(path, rows):
    lines = (f"{f},{i},{x},{y},{u - x},{v - y},1,{c},1\n" for f, i, (x, y, u, v), c in rows)
    path.write_text("".join(lines))
    return path


def test_the_example_scores_ultralytics_track(tmp_path):
    import cv2
    import torch
    from ultralytics import YOLO

    pictures = untrained.pictures(tmp_path / "images")
    weights = untrained.yolo(tmp_path, pictures)
    saved = torch.load(weights, weights_only=False)
    for branch in saved["model"].model[-1].cv3:  # a tracker needs confident boxes, here of people
        branch[-1].bias.data[:3] = torch.tensor([-0.5, -20, -20])
    torch.save(saved, weights)
    size = untrained.WIDTH, untrained.HEIGHT
    writer = cv2.VideoWriter(
        video := str(tmp_path / "clip.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 5, size
    )
    for frame in range(8):
        writer.write(np.asarray(pictures[frame // 4]))
    writer.release()
    rows = [
        (frame, int(track), box, 1)
        for frame, one in enumerate(YOLO(weights).track(video, stream=True, verbose=False), 1)
        if one.boxes.id is not None
        for track, box in zip(one.boxes.id.tolist(), one.boxes.xyxy.tolist(), strict=True)
    ]
    # The true tracks are the tracker's own, with every third left out and the others cut in two.
    objects = [(f, i + 1000 * (f > 2), box, c) for f, i, box, c in rows if i % 3]
    truth = write_mot(tmp_path / "gt.txt", objects)
    expected = tracking.evaluate(truth, write_mot(tmp_path / "dt.txt", rows)).metrics
    assert (expected["CLR_TP"], expected["Dets"]) == (len(objects), len(rows))
    assert 0.1 < expected["HOTA"] < 0.9
    command = [sys.executable, EXAMPLE, weights, video, truth]
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert float(re.findall(r"HOTA = (\S+)", run.stdout)[0]) == pytest.approx(expected["HOTA"])


def test_supervision_without_its_unconfirmed_boxes(tmp_path):
    import supervision as sv

    box, stray = [10, 10, 50, 90], [200, 10, 240, 90]
    truth = write_mot(tmp_path / "gt.txt", [(frame, 1, box, 1) for frame in range(1, 6)])
    frames = [
        sv.Detections(
            np.array([box, stray], float),
            confidence=np.array([0.9, 0.4]),
            class_id=np.array([0, 0]),
            tracker_id=np.array([track, -1]),
        )
        for track in (4, 4, 7, 7)
    ]
    result = tracking.evaluate(truth, [sv.Detections.empty(), *frames])
    assert [result.metrics[name] for name in ("CLR_TP", "CLR_FP", "CLR_FN")] == [4, 0, 1]
    assert result.to_pandas()[["kind", "frame", "dt_id"]].values.tolist() == [["switch", 4, 7]]
