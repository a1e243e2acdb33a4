#!/usr/bin/env python3
"""Score a set from protocol_workloads.py with nuscenes-devkit, and print its numbers as JSON.

usage: nuscenes_devkit.py SET_DIR        (in an environment with the devkit)

The devkit knows a split by the names of its scenes, so the scenes are first given those of "val".
"""

import json
import math
import sys
import tempfile
from pathlib import Path

ERRORS = {"trans": "ATE", "scale": "ASE", "orient": "AOE", "vel": "AVE", "attr": "AAE"}


def score(root: Path) -> dict[str, dict[str, float]]:
    from nuscenes import NuScenes
    from nuscenes.eval.common.config import config_factory
    from nuscenes.eval.detection.evaluate import DetectionEval
    from nuscenes.utils.splits import val

    path = root / "v1.0-trainval" / "scene.json"
    scenes = zip(json.loads(path.read_text()), val, strict=False)
    path.write_text(json.dumps([scene | {"name": name} for scene, name in scenes]))
    tables = NuScenes("v1.0-trainval", str(root), verbose=False)
    with tempfile.TemporaryDirectory() as scratch:
        rules, results = config_factory("detection_cvpr_2019"), str(root / "results.json")
        found = (
            DetectionEval(tables, rules, results, "val", scratch, False).evaluate()[0].serialize()
        )
    metrics = {"mAP": found["mean_ap"], "NDS": found["nd_score"]}
    metrics |= {f"m{name}": found["tp_errors"][f"{key}_err"] for key, name in ERRORS.items()}
    details = {}
    for label, by_distance in found["label_aps"].items():
        details[f"{label}/AP"] = found["mean_dist_aps"][label]
        details |= {f"{label}/AP@{distance}": ap for distance, ap in by_distance.items()}
        errors = found["label_tp_errors"][label]
        details |= {f"{label}/{name}": errors[f"{key}_err"] for key, name in ERRORS.items()}
    return {"metrics": metrics, "details": {k: v for k, v in details.items() if not math.isnan(v)}}


if __name__ == "__main__":
    print(json.dumps(score(Path(sys.argv[1]))))
