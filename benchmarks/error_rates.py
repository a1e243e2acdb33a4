"""Measure how often verdicts are false, and how often a better model is found.

    python benchmarks/error_rates.py [--runs 300] [--cases NAME...]

Every run draws a new scene and new models. Equal models come from one distribution, so any verdict
of "better" or "worse" between them is false. In a video, the quality of a model's detections of
one object drifts from frame to frame, as an autoregressive process. All is seeded.
"""

import argparse
import warnings
from dataclasses import dataclass

import numpy as np

import deteval

RESAMPLES = 200


@dataclass(frozen=True)
class Case:
    clips: int
    frames: int = 1  # of each clip
    correlation: float = 0.0  # of a model's errors, from one frame to the next
    track_length: int = 40  # in frames
    objects: float = 3  # per image
    classes: int = 2
    tail: float = 0.0  # the frequency of the class of rank r is r ** -tail
    models: int = 2
    gain: float = 0.5  # of the better model, in standard deviations of a detection's quality


CASES = {
    "independent": Case(clips=150),
    "clips": Case(clips=20, frames=20, correlation=0.95),
    "few-clips": Case(clips=3, frames=200, correlation=0.9),
    "video": Case(clips=1, frames=600, correlation=0.9),
    "slow-drift": Case(clips=1, frames=600, correlation=0.98, track_length=200),
    "short-video": Case(clips=1, frames=180, correlation=0.95, track_length=90),
    "rare-pair": Case(clips=150, classes=40, tail=1.6, gain=1.0),
    "rare-classes": Case(clips=150, classes=40, tail=1.6, models=30, gain=1.0),
}


class Scene:
    """Objects that each stay in one place for the length of a track."""

    def __init__(self, case, rng):
        self.case, self.rng = case, rng
        length = min(case.track_length, case.frames)
        # In a long video, tracks begin at any time, so that no frame is a natural boundary.
        starts = 1 if length == case.frames else case.frames + length - 1
        count = rng.poisson(case.objects * case.clips * (1 if starts == 1 else starts / length))
        frame = case.frames - length - rng.integers(starts, size=(count, 1)) + np.arange(length)
        frame += length - 1 if starts > 1 else 0
        self.image = rng.integers(case.clips, size=(count, 1)) * case.frames + frame
        self.is_visible = (frame >= 0) & (frame < case.frames)
        share = np.arange(1, case.classes + 1) ** -case.tail
        self.label = rng.choice(case.classes, (count, 1), p=share / share.sum()).repeat(length, 1)
        self.boxes, self.ease = self.random_boxes(), rng.normal(0, 0.8, (count, 1))

    def random_boxes(self):
        count, length = self.image.shape
        corner, size = (self.rng.uniform(*ends, (count, 1, 2)) for ends in ((0, 600), (30, 90)))
        return np.concatenate([corner, corner + size], axis=2).repeat(length, 1)

    def drift(self, *shape):
        """Draw standard normal noise for each track and frame, correlated along the track."""
        noise, kept = self.rng.normal(size=(*self.image.shape, *shape)), self.case.correlation
        for frame in range(1, noise.shape[1]):
            noise[:, frame] = kept * noise[:, frame - 1] + (1 - kept**2) ** 0.5 * noise[:, frame]
        return noise

    def truth(self):
        """Return the ground truth as COCO data, with `video_id` and `frame_id` for videos."""
        case, seen = self.case, self.is_visible
        images = [{"id": key} for key in range(case.clips * case.frames)]
        for image in images if case.frames > 1 else ():
            image["video_id"], image["frame_id"] = divmod(image["id"], case.frames)
        boxes = self.boxes[seen]
        boxes[:, 2:] -= boxes[:, :2]
        rows = zip(
            self.image[seen].tolist(), self.label[seen].tolist(), boxes.tolist(), strict=True
        )
        annotations = [
            {"id": key, "image_id": image, "category_id": label, "bbox": box}
            for key, (image, label, box) in enumerate(rows, 1)
        ]
        categories = [{"id": key, "name": f"class {key}"} for key in range(case.classes)]
        return {"images": images, "annotations": annotations, "categories": categories}

    def detections(self, gain=0.0):
        """Draw a model: its misses, boxes, scores and false tracks all drift."""
        quality = self.ease + 0.7 * (self.drift() + gain)
        size = np.tile(self.boxes[..., 2:] - self.boxes[..., :2], 2)
        boxes = self.boxes + 0.07 * self.drift(4) * size * np.exp(-0.3 * quality)[..., None]
        alarm = self.drift() - 0.7
        hit, false = self.is_visible & (quality > -1.3), self.is_visible & (alarm > -1)
        return deteval.Detections.from_arrays(
            image_ids=np.r_[self.image[hit], self.image[false]],
            labels=np.r_[self.label[hit], self.rng.permutation(self.label)[false]],
            boxes=np.r_[boxes[hit], self.random_boxes()[false]],
            scores=1 / (1 + np.exp(-np.r_[quality[hit] + 1, alarm[false]])),
        )

    def results(self, gains):
        truth = self.truth()
        options = {"accept": "few-images", "threads": 1}  # a small scene may be lost for long
        return [deteval.evaluate(truth, self.detections(gain), **options) for gain in gains]


def one_run(case, seed, group_by=None):
    """Return the shares of false and of true verdicts, and whether the groups were too few."""
    gains = [case.gain, *[0] * case.models]
    better, *equal = Scene(case, np.random.default_rng(seed)).results(gains)
    options = {"resamples": RESAMPLES, "seed": seed, "group_by": group_by, "threads": 1}
    if case.models > 2:  # each of the equal models is truly a best one
        board = deteval.leaderboard(None, dict(enumerate(equal)), **options)
        gained = deteval.leaderboard(None, dict(enumerate([better, *equal[1:]])), **options)
        n_worse = len({str(key) for key in range(1, case.models)} - set(gained.top))
        return 1 - len(board.top) / case.models, n_worse / (case.models - 1), False
    false, true = (deteval.compare(equal[0], other, **options) for other in (equal[1], better))
    is_false = false.mmap.verdict in ("better", "worse")
    return is_false, true.mmap.verdict == "better", false.resampling.has_too_few_groups


def rates(case, runs, group_by=None):
    """Return the rate of false verdicts, the power, and the rate of too few groups."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", deteval.InputWarning)
        return np.mean([one_run(case, seed, group_by) for seed in range(runs)], axis=0).tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--group-by", help="none shows the rates of resampling single images")
    arguments = parser.parse_args()
    print(f"{'case':14}{'false verdicts':>16}{'power':>8}{'too few groups':>16}")
    for name in arguments.cases:
        case = CASES[name]  # a run of many models gives many verdicts, so fewer runs will do
        runs = arguments.runs if case.models == 2 else max(arguments.runs // 5, 1)
        false, power, undecided = rates(case, runs, arguments.group_by)
        print(f"{name:14}{false:16.1%}{power:8.1%}{undecided:16.1%}", flush=True)


if __name__ == "__main__":
    main()
